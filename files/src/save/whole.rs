//! Writes one array in any format.

use std::io;
use std::path::Path;

use super::format::{Format, Style};
use super::labels::{ArrayDescription, Labels};
use super::output::Output;
use super::{csv, picture, vti};
use crate::atomic::{self, Survives};
use crate::element::Stored;
use crate::npy;
use crate::segy;
use crate::slabs::{Slabs, matrix};

impl Format {
    /// Replaces `path` atomically, or in a format that holds several arrays, the one with this name.
    pub fn write<T: Stored>(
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
                // In sample intervals.
                let delay = match labels.dimensions.first() {
                    Some(axis) => axis.first as f64 / axis.step as f64,
                    None => 0.0,
                };
                replace(&|file| {
                    let gather = matrix(values)?;
                    segy::write(
                        file,
                        gather.view(),
                        &labels.positions,
                        delay,
                        style.interval,
                    )
                })
            }
            Format::Gif | Format::NetCdf | Format::Zarr => {
                let array = ArrayDescription {
                    labels: labels.clone(),
                    shape: values.shape().to_vec(),
                    element: T::TYPE,
                    is_complex: false,
                };
                let mut output = Output::whole(path, &[array], style)?;
                output.write(0, values)?;
                output.finish()
            }
        }
    }
}
