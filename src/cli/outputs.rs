//! The files that a run writes as it goes, and at its end.

use std::path::Path;

use clap::Args;
use stencilc::{Checked, PictureRange, SaveOptions, Simulation, Snapshots};
use stencilc_files::save::{Format, Interval, at_step};

use super::console::{self, Failure, Result};
use super::flags::real_path;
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
    let (number, unit) = units
        .iter()
        .find_map(|&(word, unit)| Some((text.strip_suffix(word)?, unit)))
        .unwrap_or((text, 1.0));
    let seconds = unit
        * number
            .trim()
            .parse::<f64>()
            .map_err(|_| "write it as in 0.002, 2ms or 500us")?;
    Interval::from_seconds(seconds).map(|_| seconds)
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
        let lacking = if has_every && !self.save.iter().any(takes_snapshots) {
            "--every needs a --save to a .nc, a .zarr or a .gif, or with {t} in its file name, as in u=u_{t}.png"
        } else if self.range.is_some() && !any(Format::is_picture) {
            "--range needs a --save to a .png or a .gif"
        } else if self.sample_interval.is_some() && !has_segy {
            "--sample-interval needs a --save to a .sgy"
        } else {
            if has_segy && self.sample_interval.is_none() {
                console::warn(
                    "without --sample-interval, a .sgy says 0, and many readers then assume 4 ms",
                );
            }
            return Ok(());
        };
        Err(Failure::Usage(lacking.into()))
    }

    /// The names that go to each file, as the library takes them.
    fn by_file(&self) -> Vec<(Vec<&str>, &Path)> {
        let mut files: Vec<(Vec<&str>, &Path)> = Vec::new();
        for save in &self.save {
            let is_the_same = |path: &Path| {
                has_format(save, Format::holds_several) && real_path(path) == real_path(&save.path)
            };
            let place = files
                .iter()
                .position(|(_, path)| is_the_same(path))
                .unwrap_or_else(|| {
                    files.push((Vec::new(), &save.path));
                    files.len() - 1
                });
            for name in split_names(&save.name) {
                if !files[place].0.contains(&name) {
                    files[place].0.push(name);
                }
            }
        }
        files
    }

    pub fn check(&self, checked: &Checked) -> stencilc::Result<()> {
        for (names, path) in self.by_file() {
            checked.check_save(
                &names.join(", "),
                at_step(path, 0).as_deref().unwrap_or(path),
            )?;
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
        for (mut names, path) in self.by_file() {
            let mut periodic = Vec::new();
            let mut waits = false;
            if has_every && at_step(path, 0).is_some() {
                periodic = std::mem::take(&mut names);
            } else if has_every && Format::of(path).is_ok_and(Format::grows) {
                let takes_frames = |name: &&str| {
                    sim.checked()
                        .select(name)
                        .is_ok_and(|own| !own.is_over_time())
                };
                (periodic, names) = names.into_iter().partition(takes_frames);
                // Records that have a file to themselves replace it each time.
                if periodic.is_empty() {
                    periodic = std::mem::take(&mut names);
                    waits = sim.is_first_rank() && path.exists();
                    waits = sim.checked().on_any_rank(waits);
                }
            }
            if !periodic.is_empty() {
                let snapshots = sim.snapshots(&periodic.join(", "), path, &outputs.options)?;
                outputs.periodic.push(Periodic {
                    snapshots,
                    path,
                    waits,
                });
            }
            if !names.is_empty() {
                sim.check_save_at_the_end(&names.join(", "), path)?;
                outputs.at_the_end.push((names.join(", "), path));
            }
        }
        Ok(outputs)
    }
}

/// Dropping them keeps the frames so far, except where those would replace the results of an earlier run.
pub struct Outputs<'a> {
    periodic: Vec<Periodic<'a>>,
    at_the_end: Vec<(String, &'a Path)>,
    options: SaveOptions,
    /// A snapshot may be under way at any time. It is last, so it outlasts them.
    _hold: Option<Hold>,
}

struct Periodic<'a> {
    snapshots: Snapshots,
    path: &'a Path,
    /// Whether a snapshot would replace the whole result of an earlier run with a part of this one's.
    waits: bool,
}

impl Outputs<'_> {
    pub fn take(&mut self, sim: &Simulation) -> stencilc::Result<()> {
        self.periodic
            .iter_mut()
            .filter(|file| !file.waits)
            .try_for_each(|file| file.snapshots.take(sim))
    }

    /// Puts all snapshots so far into their files, where a run that resumes from here expects them.
    pub fn publish(&mut self) -> stencilc::Result<()> {
        self.periodic
            .iter_mut()
            .try_for_each(|file| file.snapshots.wait())
    }

    /// Writes the state at the end of the run, and gives what went wrong. One file that cannot be written does not
    /// cost the others.
    pub fn finish(mut self, sim: &Simulation) -> Vec<Failure> {
        let _hold = Hold::new();
        let mut results = Vec::new();
        for Periodic { mut snapshots, .. } in std::mem::take(&mut self.periodic) {
            results.push(match snapshots.take(sim) {
                Ok(()) => snapshots.finish(),
                Err(failure) => snapshots.abandon().and(Err(failure)),
            });
        }
        for (names, path) in &self.at_the_end {
            results.push(sim.save_with(
                names,
                at_step(path, sim.step()).as_deref().unwrap_or(path),
                &self.options,
            ));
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
