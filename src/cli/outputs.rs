//! The files that a run writes as it goes, and at its end.

use clap::Args;
use stencilc::{Checked, PictureRange, SaveOptions, Simulation, Snapshots};
use stencilc_files::save::{Format, Interval, at_step};

use super::console::{self, Failure, Result};
use super::signals::Hold;
use super::values::{self, NamedFile};

#[derive(Args)]
pub struct SaveFlags {
    /// Write a field, a list, an item f[3], a plane u[z=10], a window 'u[x=20..80 every 2]', a scalar or a record, as
    /// .npy, .nc, .zarr, .csv, .sgy, .vti, .png or .gif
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
    let (number, unit) =
        units.iter().find_map(|&(word, unit)| Some((text.strip_suffix(word)?, unit))).unwrap_or((text, 1.0));
    let seconds = unit * number.trim().parse::<f64>().map_err(|_| "write it as in 0.002, 2ms or 500us")?;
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
        let any = |test: fn(Format) -> bool| self.save.iter().chain(others).any(|save| has_format(save, test));
        let has_segy = any(|format| format == Format::Segy);
        let lacking = if has_every && !self.save.iter().any(takes_snapshots) {
            "--every needs a --save to a .nc, a .zarr or a .gif, or with {t} in its file name, as in u=u_{t}.png"
        } else if self.range.is_some() && !any(Format::is_picture) {
            "--range needs a --save to a .png or a .gif"
        } else if self.sample_interval.is_some() && !has_segy {
            "--sample-interval needs a --save to a .sgy"
        } else {
            if has_segy && self.sample_interval.is_none() {
                console::warn("without --sample-interval, a .sgy says 0, and many readers then assume 4 ms");
            }
            return Ok(());
        };
        Err(Failure::Usage(lacking.into()))
    }

    pub fn check(&self, checked: &Checked) -> stencilc::Result<()> {
        self.save
            .iter()
            .try_for_each(|save| checked.check_save(&save.name, at_step(&save.path, 0).as_ref().unwrap_or(&save.path)))
    }

    pub fn options(&self) -> SaveOptions {
        SaveOptions { range: self.range, sample_interval: self.sample_interval }
    }

    /// Starts the files that grow, if there is an `--every`.
    pub fn begin(&self, sim: &Simulation, has_every: bool) -> Result<Outputs<'_>> {
        let options = self.options();
        let hold = has_every.then(Hold::new);
        let mut files = Vec::new();
        for save in &self.save {
            let is_periodic = has_every && takes_snapshots(save);
            let is_a_movie =
                is_periodic && at_step(&save.path, 0).is_none() && has_format(save, |format| format == Format::Gif);
            if is_a_movie && sim.resumed_at.is_some() && save.path.exists() {
                console::warn(format_args!(
                    "{} will be replaced by a movie that starts at the checkpoint",
                    save.path.display()
                ));
            }
            files.push((save, is_periodic.then(|| sim.snapshots(&save.name, &save.path, &options)).transpose()?));
        }
        Ok(Outputs { files, options, _hold: hold })
    }
}

/// Dropping them completes what was taken so far.
pub struct Outputs<'a> {
    files: Vec<(&'a NamedFile, Option<Snapshots>)>,
    options: SaveOptions,
    /// A snapshot may be under way at any time. It is last, so it outlasts them.
    _hold: Option<Hold>,
}

impl Outputs<'_> {
    fn snapshots(&mut self) -> impl Iterator<Item = &mut Snapshots> {
        self.files.iter_mut().filter_map(|(_, snapshots)| snapshots.as_mut())
    }

    pub fn take(&mut self, sim: &Simulation) -> stencilc::Result<()> {
        self.snapshots().try_for_each(|snapshots| snapshots.take(sim))
    }

    pub fn wait(&mut self) -> stencilc::Result<()> {
        self.snapshots().try_for_each(Snapshots::wait)
    }

    /// Writes the state at the end of the run. One file that cannot be written does not cost the others.
    pub fn finish(self, sim: &Simulation) -> Result {
        let _hold = Hold::new();
        let write = |(save, snapshots): (&NamedFile, Option<Snapshots>)| match snapshots {
            Some(mut snapshots) => snapshots.take(sim).and(snapshots.finish()),
            None => {
                sim.save_with(&save.name, at_step(&save.path, sim.step()).as_ref().unwrap_or(&save.path), &self.options)
            }
        };
        let mut failures: Vec<Failure> =
            self.files.into_iter().filter_map(|file| write(file).err()).map(Failure::from).collect();
        let last = failures.pop();
        failures.iter().for_each(Failure::print);
        last.map_or(Ok(()), Err)
    }
}
