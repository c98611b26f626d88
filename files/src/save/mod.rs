//! Writes arrays: one to a file, or the frames of many steps.

mod csv;
mod format;
mod labels;
mod marks;
mod movie;
mod netcdf;
mod picture;
mod scale;
mod series;
mod vti;
pub mod zarr;

pub use format::{Format, Style};
pub use labels::{Dimension, Labels, TIME};
pub use marks::at_step;
pub use scale::Range;
pub use series::Series;

pub use crate::segy::{Interval, Position};
