//! The formats that can be written, and one array as a whole file of each.

use std::io;
use std::path::Path;

use stencilc_compiler::program::Real;

use super::labels::{Array, Labels};
use super::output::Output;
use super::scale::Range;
use super::{csv, picture, vti};
use crate::atomic::{self, Survives};
use crate::ending::ending;
use crate::npy;
use crate::segy::{self, Interval};
use crate::slabs::{Slabs, matrix};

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
    pub range: Range,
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

    /// Whether one file can hold several arrays.
    pub fn holds_several(self) -> bool {
        matches!(self, Format::NetCdf | Format::Zarr)
    }

    /// Replaces `path` atomically, or in a format that holds several arrays, the one with this name.
    pub fn write<T: Real>(
        self,
        path: &Path,
        labels: &Labels,
        style: Style,
        values: &dyn Slabs<T>,
    ) -> io::Result<()> {
        let replace = |write: &dyn Fn(&mut dyn io::Write) -> io::Result<()>| {
            atomic::replace(path, Survives::Kill, write)
        };
        match self {
            Format::Npy => replace(&|file| npy::write(file, values)),
            Format::Png => replace(&|file| picture::write_png(file, values, style.range)),
            Format::Csv if labels.is_record => {
                replace(&|file| csv::write_record(file, labels, matrix(values)?.view()))
            }
            Format::Csv => replace(&|file| csv::write_matrix(file, values)),
            Format::Vti => replace(&|file| vti::write(file, labels, values)),
            Format::Segy => {
                let delay = labels
                    .dimensions
                    .first()
                    .map_or(0.0, |axis| axis.first as f64 / axis.step as f64);
                replace(&|file| {
                    segy::write(
                        file,
                        matrix(values)?.view(),
                        &labels.positions,
                        delay,
                        style.interval,
                    )
                })
            }
            Format::Gif | Format::NetCdf | Format::Zarr => {
                let array = Array {
                    labels: labels.clone(),
                    shape: values.shape().to_vec(),
                    precision: T::PRECISION,
                };
                let mut output = Output::whole(path, &[array], style)?;
                output.write(0, values)?;
                output.finish()
            }
        }
    }
}
