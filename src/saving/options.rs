//! What some formats take beside the values.

use std::str::FromStr;

use stencilc_files::save::{Interval, ScaleChoice, Style};

use crate::{Error, Result};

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
    fn checked(self) -> Result<ScaleChoice> {
        match self {
            PictureRange::Between(low, high)
                if low < high && low.is_finite() && high.is_finite() =>
            {
                Ok(ScaleChoice::Between(low, high))
            }
            PictureRange::Percentile(percent) if percent > 50.0 && percent <= 100.0 => {
                Ok(ScaleChoice::Percentile(percent))
            }
            PictureRange::Between(..) => Err(Error::argument(
                "a range goes from a finite number to a larger one",
            )),
            PictureRange::Percentile(_) => Err(Error::argument(
                "a range's percentile is above 50, and at most 100",
            )),
        }
    }
}

impl FromStr for PictureRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<PictureRange> {
        let Some(range) = read_range(text) else {
            return Err(Error::argument(
                "write a range as in -0.5..0.5, or as a percentile such as 99%",
            ));
        };
        range.checked()?;
        Ok(range)
    }
}

fn read_range(text: &str) -> Option<PictureRange> {
    let number = |text: &str| text.trim().replace('_', "").parse().ok();
    if let Some(percent) = text.trim().strip_suffix('%') {
        return Some(PictureRange::Percentile(number(percent)?));
    }
    let (low, high) = text.split_once("..")?;
    Some(PictureRange::Between(number(low)?, number(high)?))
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
        let mut style = Style::default();
        if let Some(seconds) = self.sample_interval {
            style.interval = Some(Interval::from_seconds(seconds).map_err(Error::argument)?);
        }
        if let Some(range) = self.range {
            style.range = range.checked()?;
        }
        Ok(style)
    }
}
