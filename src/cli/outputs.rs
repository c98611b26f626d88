//! The files that a run writes as it goes, and at its end.

use std::path::{Path, PathBuf};

use clap::Args;
use stencilc::{Checked, PictureRange, SaveOptions, Simulation, Snapshots};
use stencilc_files::save::{Format, Interval, at_step};

use super::clashes::real_path;
use super::console::{self, Failure, Result};
use super::signals::Hold;
use super::values::{self, NamedFile};
use crate::saving::selection::split_names;

#[derive(Args)]
pub struct SaveFlags {
    /// Write a field, a list, an item f[3], a plane u[z=10], a window 'u[x=20..80 every 2]', a scalar or a record, as
    /// .npy, .nc, .zarr, .csv, .sgy, .vti, .png or .gif. Several may go to one .nc or .zarr
    #[arg(long, value_name = "NAME=FILE", value_parser = values::named_file)]
    pub save: Vec<NamedFile>,
    /// The scale of pictures: LOW..HIGH, or a percentile such as 99% [default: all values]
    #[arg(long, value_name = "RANGE", allow_hyphen_values = true)]
    range: Option<PictureRange>,
    /// The time between the samples of a .sgy, as in 0.002, 2ms or 500us
    #[arg(long, value_name = "SECONDS", value_parser = sample_interval)]
    sample_interval: Option<f64>,
}

fn sample_interval(text: &str) -> std::result::Result<f64, String> {
    let units = [("ms", 1e-3), ("us", 1e-6), ("µs", 1e-6), ("s", 1.0)];
    let mut number = text;
    let mut unit = 1.0;
    for (word, seconds) in units {
        if let Some(before) = text.strip_suffix(word) {
            number = before;
            unit = seconds;
            break;
        }
    }
    let Ok(count) = number.trim().parse::<f64>() else {
        return Err("write it as in 0.002, 2ms or 500us".to_owned());
    };
    Interval::from_seconds(unit * count)?;
    Ok(unit * count)
}

fn has_format(save: &NamedFile, test: impl Fn(Format) -> bool) -> bool {
    Format::of(&save.path).is_ok_and(test)
}

/// Whether `--every` applies to it.
fn takes_snapshots(save: &NamedFile) -> bool {
    at_step(&save.path, 0).is_some() || has_format(save, Format::grows)
}

impl SaveFlags {
    /// The command writes the `others` with the same options.
    pub fn check_usage(&self, has_every: bool, others: &[NamedFile]) -> Result {
        let any = |test: fn(Format) -> bool| {
            self.save
                .iter()
                .chain(others)
                .any(|save| has_format(save, test))
        };
        let has_segy = any(|format| format == Format::Segy);
        let lacking = |message: &str| Err(Failure::Usage(message.into()));
        if has_every && !self.save.iter().any(takes_snapshots) {
            return lacking(
                "--every needs a --save to a .nc, a .zarr or a .gif, or with {t} in its file name, as in u=u_{t}.png",
            );
        }
        if self.range.is_some() && !any(Format::is_picture) {
            return lacking("--range needs a --save to a .png or a .gif");
        }
        if self.sample_interval.is_some() && !has_segy {
            return lacking("--sample-interval needs a --save to a .sgy");
        }
        if has_segy && self.sample_interval.is_none() {
            console::warn(
                "without --sample-interval, a .sgy says 0, and many readers then assume 4 ms",
            );
        }
        Ok(())
    }

    /// Joins the flags that name one `.nc` or `.zarr`.
    fn by_file(&self) -> Vec<SavedFile<'_>> {
        let mut files: Vec<SavedFile> = Vec::new();
        for save in &self.save {
            let is_the_same = |file: &SavedFile| {
                has_format(save, Format::holds_several)
                    && real_path(file.path) == real_path(&save.path)
            };
            let place = files.iter().position(is_the_same).unwrap_or(files.len());
            if place == files.len() {
                files.push(SavedFile {
                    names: Vec::new(),
                    path: &save.path,
                });
            }
            let names = &mut files[place].names;
            for name in split_names(&save.name) {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        files
    }

    pub fn check(&self, checked: &Checked) -> stencilc::Result<()> {
        for file in self.by_file() {
            checked.check_save(&file.what(), file.path_at(0))?;
        }
        Ok(())
    }

    pub fn options(&self) -> SaveOptions {
        SaveOptions {
            range: self.range,
            sample_interval: self.sample_interval,
        }
    }

    /// Gets the files ready, and changes none.
    pub fn begin(&self, sim: &Simulation, has_every: bool) -> Result<Outputs<'_>> {
        let mut outputs = Outputs {
            periodic: Vec::new(),
            at_the_end: Vec::new(),
            options: self.options(),
            _hold: has_every.then(Hold::new),
        };
        for file in self.by_file() {
            if has_every {
                outputs.add_with_every(sim, file)?;
            } else {
                outputs.add_at_the_end(sim, file)?;
            }
        }
        Ok(outputs)
    }
}

struct SavedFile<'a> {
    /// Each may have cuts, as in `u[z=10]`.
    names: Vec<&'a str>,
    /// It may have `{t}` in it.
    path: &'a Path,
}

impl SavedFile<'_> {
    /// As the library takes it.
    fn what(&self) -> String {
        self.names.join(", ")
    }

    fn path_at(&self, t: u64) -> PathBuf {
        at_step(self.path, t).unwrap_or_else(|| self.path.to_owned())
    }
}

/// Dropping them keeps the frames so far, except where those would replace the results of an earlier run.
pub struct Outputs<'a> {
    periodic: Vec<Periodic<'a>>,
    at_the_end: Vec<SavedFile<'a>>,
    options: SaveOptions,
    /// A snapshot may be under way at any time. This is the last field, so it outlasts them.
    _hold: Option<Hold>,
}

struct Periodic<'a> {
    snapshots: Snapshots,
    path: &'a Path,
    /// Whether it is written only at the end, because a snapshot would replace the whole result of an earlier run with
    /// a part of this one's.
    waits: bool,
}

impl<'a> Outputs<'a> {
    /// Decides which of a file's names `--every` applies to.
    fn add_with_every(&mut self, sim: &Simulation, file: SavedFile<'a>) -> Result {
        let path = file.path;
        if at_step(path, 0).is_some() {
            return self.add_periodic(sim, file, false);
        }
        if !Format::of(path).is_ok_and(Format::grows) {
            return self.add_at_the_end(sim, file);
        }
        let mut with_frames = SavedFile {
            names: Vec::new(),
            path,
        };
        let mut over_time = SavedFile {
            names: Vec::new(),
            path,
        };
        for name in file.names {
            if sim
                .checked()
                .select(name)
                .is_ok_and(|selection| !selection.is_over_time())
            {
                with_frames.names.push(name);
            } else {
                over_time.names.push(name);
            }
        }
        if with_frames.names.is_empty() {
            // Records that have a file to themselves replace it each time.
            let waits = sim
                .checked()
                .on_any_rank(sim.is_first_rank() && path.exists());
            return self.add_periodic(sim, over_time, waits);
        }
        self.add_periodic(sim, with_frames, false)?;
        if !over_time.names.is_empty() {
            self.add_at_the_end(sim, over_time)?;
        }
        Ok(())
    }

    fn add_periodic(&mut self, sim: &Simulation, file: SavedFile<'a>, waits: bool) -> Result {
        let snapshots = sim.snapshots(&file.what(), file.path, &self.options)?;
        self.periodic.push(Periodic {
            snapshots,
            path: file.path,
            waits,
        });
        Ok(())
    }

    fn add_at_the_end(&mut self, sim: &Simulation, file: SavedFile<'a>) -> Result {
        sim.check_save_at_the_end(&file.what(), file.path)?;
        self.at_the_end.push(file);
        Ok(())
    }

    pub fn take(&mut self, sim: &Simulation) -> stencilc::Result<()> {
        for file in &mut self.periodic {
            if !file.waits {
                file.snapshots.take(sim)?;
            }
        }
        Ok(())
    }

    /// Puts all snapshots so far into their files, where a run that resumes from here expects them.
    pub fn publish(&mut self) -> stencilc::Result<()> {
        for file in &mut self.periodic {
            file.snapshots.wait()?;
        }
        Ok(())
    }

    /// Writes the state at the end of the run, and gives what went wrong. One file that cannot be written does not
    /// cost the others. Afterwards no file is left.
    pub fn finish(&mut self, sim: &Simulation) -> Vec<Failure> {
        let _hold = Hold::new();
        let mut results = Vec::new();
        for Periodic { mut snapshots, .. } in self.periodic.drain(..) {
            results.push(match snapshots.take(sim) {
                Ok(()) => snapshots.finish(),
                Err(failure) => snapshots.abandon().and(Err(failure)),
            });
        }
        for file in self.at_the_end.drain(..) {
            results.push(sim.save_with(&file.what(), file.path_at(sim.step()), &self.options));
        }
        results
            .into_iter()
            .filter_map(|result| result.err())
            .map(Failure::from)
            .collect()
    }
}

impl Drop for Outputs<'_> {
    fn drop(&mut self) {
        for Periodic {
            snapshots, path, ..
        } in self.periodic.drain(..)
        {
            match snapshots.abandon() {
                Ok(true) => {}
                Ok(false) => console::warn(format_args!(
                    "{} keeps the results of the earlier run",
                    path.display()
                )),
                Err(failure) => Failure::from(failure).print(),
            }
        }
    }
}
