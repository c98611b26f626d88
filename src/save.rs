//! Writes a part of the state in the format that a file's name asks for.

use std::path::Path;
use std::str::FromStr;

use stencilc_compiler::program::Real;
use stencilc_files::atomic;
use stencilc_files::save::{Format, Interval, Range, Style, zarr};
use stencilc_runtime::with_standard_arithmetic;

use crate::extract::Extract;
use crate::selection::Selection;
use crate::{Checked, Error, Result, Simulation};

/// The values at the ends of a picture's scale. As text it is `-1..1` or `99%`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PictureRange {
    /// The lowest and the highest.
    Between(f64, f64),
    /// A percentile above 50, and its mirror image, of the finite values other than zero.
    Percentile(f64),
}

impl PictureRange {
    fn checked(self) -> Result<Range> {
        match self {
            PictureRange::Between(low, high) if low < high && low.is_finite() && high.is_finite() => {
                Ok(Range::Between(low, high))
            }
            PictureRange::Percentile(percent) if percent > 50.0 && percent <= 100.0 => Ok(Range::Percentile(percent)),
            PictureRange::Between(..) => Err(Error::argument("a range goes from a finite number to a larger one")),
            PictureRange::Percentile(_) => Err(Error::argument("a range's percentile is above 50, and at most 100")),
        }
    }
}

impl FromStr for PictureRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<PictureRange> {
        let number = |text: &str| text.trim().replace('_', "").parse().ok();
        let percentile = text.trim().strip_suffix('%').and_then(number).map(PictureRange::Percentile);
        let between =
            text.split_once("..").and_then(|(low, high)| Some(PictureRange::Between(number(low)?, number(high)?)));
        let range = percentile
            .or(between)
            .ok_or_else(|| Error::argument("write a range as in -0.5..0.5, or as a percentile such as 99%"))?;
        range.checked().map(|_| range)
    }
}

/// What some formats take beside the values.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SaveOptions {
    /// The scale of a `.png` or a `.gif`. By default it spans the finite values.
    pub range: Option<PictureRange>,
    /// The seconds between two samples of a `.sgy`. By default its headers say 0, for unknown.
    pub sample_interval: Option<f64>,
}

impl SaveOptions {
    pub(crate) fn style(&self) -> Result<Style> {
        let interval = self.sample_interval.map(Interval::from_seconds).transpose().map_err(Error::argument)?;
        Ok(Style { range: self.range.map_or(Ok(Range::Full), PictureRange::checked)?, interval })
    }
}

impl Checked {
    /// Fails where [`Simulation::save`] would for a reason that is known before the run. Changes no file.
    pub fn check_save(&self, what: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.output(what, path)?.1.check_writable(path).map_err(|cause| Error::file("write", path, cause))
    }

    pub(crate) fn output<'a>(&self, what: &'a str, path: &Path) -> Result<(Selection<'a>, Format)> {
        let selection = self.select(what)?;
        let format = Format::of(path).map_err(|cause| Error::file("write", path, cause))?;
        self.check_axes(what, &selection, format).map_err(|cause| Error::file("write", path, cause))?;
        Ok((selection, format))
    }
}

pub(crate) fn check_writable(path: &Path) -> Result<()> {
    atomic::check_writable(path).map_err(|cause| Error::file("write", path, cause))
}

impl Simulation {
    /// Writes a field, a list, a scalar or a record to a file, which is replaced atomically.
    ///
    /// `what` is a name, an item such as `f[3]`, a plane or line such as `u[z=10]` or `f[3][z=10]`, or a window such
    /// as `u[z=0..100, x=20..80 every 2]`. A list has one more axis, the first, and a scalar has none. The ending of
    /// `path` chooses the format: `.npy` (also with no ending), `.nc`, `.zarr`, `.csv`, `.sgy`, `.vti`, `.png` or
    /// `.gif`. A picture of three axes shows the middle of the first. A field that is computed over `t` is written for
    /// `t` from 0 to the last step done.
    pub fn save(&self, what: &str, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(what, path, &SaveOptions::default())
    }

    /// As [`Simulation::save`], with a picture's range or the sample interval of SEG-Y.
    pub fn save_with(&self, what: &str, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        with_standard_arithmetic(|| {
            let (path, style) = (path.as_ref(), options.style()?);
            let (selection, format) = self.checked().output(what, path)?;
            with_element!(self.precision_of(&selection), T => {
                self.extract::<T, _>(&selection, format, |extract| self.write(&extract, path, format, style))
            })
        })
    }

    pub(crate) fn write<T: Real>(&self, extract: &Extract<T>, path: &Path, format: Format, style: Style) -> Result<()> {
        let Extract { labels, parts, is_list } = extract;
        match format {
            Format::Npy => self.write_npy(path, parts, *is_list),
            Format::Zarr => {
                let begun = self.on_first(path, || zarr::begin(path, labels, &extract.shape(), T::PRECISION))?;
                let (folder, chunks) = begun.unzip();
                self.write_chunks(path, parts, *is_list, chunks.as_ref())?;
                self.on_first(path, || folder.map_or(Ok(()), |folder| folder.commit())).map(drop)
            }
            _ => self.write_stacked(path, parts, *is_list, |values| format.write(path, labels, style, values)),
        }
    }
}
