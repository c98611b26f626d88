//! The formats that can be written.

use std::io;
use std::path::Path;

use super::scale::ScaleChoice;
use crate::ending::ending;
use crate::segy::Interval;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Npy,
    Png,
    Gif,
    Csv,
    Vti,
    NetCdf,
    Zarr,
    Segy,
}

/// What a user may choose about some formats.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub range: ScaleChoice,
    pub interval: Option<Interval>,
}

impl Format {
    pub fn of(path: &Path) -> io::Result<Format> {
        match &*ending(path) {
            "" | "npy" => Ok(Format::Npy),
            "png" => Ok(Format::Png),
            "gif" => Ok(Format::Gif),
            "csv" => Ok(Format::Csv),
            "vti" => Ok(Format::Vti),
            "nc" => Ok(Format::NetCdf),
            "zarr" => Ok(Format::Zarr),
            "sgy" | "segy" => Ok(Format::Segy),
            _ => Err(io::Error::other(
                "its name must end in .npy, .nc, .zarr, .csv, .sgy, .vti, .png or .gif",
            )),
        }
    }

    pub fn most_axes(self) -> usize {
        match self {
            Format::Npy | Format::NetCdf | Format::Zarr => usize::MAX,
            Format::Vti => 3,
            Format::Png | Format::Gif | Format::Csv | Format::Segy => 2,
        }
    }

    pub fn is_picture(self) -> bool {
        matches!(self, Format::Png | Format::Gif)
    }

    /// Whether one file can hold the frames of many steps.
    pub fn grows(self) -> bool {
        matches!(self, Format::NetCdf | Format::Zarr | Format::Gif)
    }

    pub fn has_complex_numbers(self) -> bool {
        matches!(self, Format::Npy | Format::Zarr)
    }

    /// Whether one file can hold several arrays.
    pub fn holds_several(self) -> bool {
        matches!(self, Format::NetCdf | Format::Zarr)
    }
}
