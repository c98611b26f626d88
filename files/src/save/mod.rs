//! Writes arrays: one to a file, or the frames of many steps.

mod arrangement;
mod csv;
mod curve;
mod format;
mod history;
mod labels;
mod marks;
mod movie;
mod netcdf;
mod output;
mod picture;
mod scale;
mod vti;
mod whole;
pub mod zarr;

pub use format::{Format, Style};
pub use history::History;
pub use labels::{ArrayDescription, Dimension, Labels, TIME, variable_name};
pub use marks::at_step;
pub use output::Output;
pub use scale::ScaleChoice;

pub use crate::segy::{Interval, Position};
