//! One file that takes a frame for each of many steps.

use std::io;
use std::path::Path;

use stencilc_compiler::program::{Precision, Real};

use super::format::{Format, Style};
use super::labels::Labels;
use super::movie::Movie;
use super::{netcdf, zarr};
use crate::slabs::Slabs;

pub enum Series {
    NetCdf(netcdf::Growing),
    Zarr(zarr::Growing),
    Movie(Movie),
}

impl Series {
    /// For a format that [grows](Format::grows), and frames of this shape and precision. With `resumed_at`, a file of
    /// such frames keeps those up to that step, unless it is a movie.
    pub fn open(
        path: &Path,
        labels: &Labels,
        (shape, precision): (&[usize], Precision),
        style: Style,
        resumed_at: Option<u64>,
    ) -> io::Result<Series> {
        let kept_until = resumed_at.filter(|_| path.exists());
        match Format::of(path)? {
            Format::NetCdf => netcdf::Growing::open(path, labels, shape, precision, kept_until).map(Series::NetCdf),
            Format::Zarr => zarr::Growing::open(path, labels, shape, precision, kept_until).map(Series::Zarr),
            _ => Movie::new(path, shape, precision, style.range).map(Series::Movie),
        }
    }

    /// In a file with an axis `t`, the frame takes the place of those from `t` on.
    pub fn add<T: Real>(&mut self, t: u64, values: &dyn Slabs<T>) -> io::Result<()> {
        match self {
            Series::NetCdf(file) => file.add(t, values),
            Series::Zarr(store) => store.chunks(t).write_all(values).and_then(|()| store.commit(t)),
            Series::Movie(movie) => movie.add(values),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Series::NetCdf(file) => file.finish(),
            Series::Zarr(_) => Ok(()),
            Series::Movie(movie) => movie.finish(),
        }
    }
}
