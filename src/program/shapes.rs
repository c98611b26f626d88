//! The shapes that arrays must have outside a simulation, in files and in callers' memory.

use ndarray::{Array2, ArrayD, ArrayViewD};
use stencilc_compiler::program::Dimension;
use stencilc_compiler::region::AXES;
pub(crate) use stencilc_files::fit::Extent;
use stencilc_files::fit::mismatch;

use crate::program::names::Fields;
use crate::{Checked, Error, Kind, Result};

impl Checked {
    /// The names of the axes of a field, in their declared order. A list has `items` before those of its fields.
    pub fn axis_names(&self, name: &str) -> Result<Vec<&str>> {
        let fields = self.find_fields(name, &[Kind::Field, Kind::List])?;
        Ok(self
            .field_shape(&fields, |_| None)
            .into_iter()
            .map(|(axis, _)| axis)
            .collect())
    }

    pub(crate) fn points_shape(&self) -> Vec<Extent<'_>> {
        vec![
            ("points", None),
            ("axes", Some(self.program().grid.names.len())),
        ]
    }

    /// `loaded_count` gives the size of each point set that is not the program's own.
    pub(crate) fn field_shape(
        &self,
        fields: &Fields,
        loaded_count: impl Fn(usize) -> Option<usize>,
    ) -> Vec<Extent<'_>> {
        let program = self.program();
        let size = |dimension| match dimension {
            Dimension::Axis(axis) => Some(program.fields[fields.ids.start].size[axis] as usize),
            Dimension::Time => None,
            Dimension::Points(set) => {
                loaded_count(set).or(Some(program.point_sets[set].positions.len()))
            }
        };
        let own = program.fields[fields.ids.start]
            .dimensions
            .iter()
            .map(|&d| (self.dimension_name(d), size(d)));
        fields
            .is_list
            .then_some(("items", Some(fields.ids.len())))
            .into_iter()
            .chain(own)
            .collect()
    }

    /// For each of `fields` that is over `t`, its rows in an array of this shape.
    pub(crate) fn time_rows(&self, fields: &Fields, shape: &[usize]) -> Vec<(usize, u64)> {
        let rows = self
            .time_axis(fields.ids.start)
            .map(|axis| shape[usize::from(fields.is_list) + axis] as u64);
        fields
            .ids
            .clone()
            .filter_map(|field| Some((field, rows?)))
            .collect()
    }
}

/// For an array that stencilc wrote itself, which has exactly the axes that are expected.
pub(crate) fn check_shape(name: &str, found: &[usize], expected: &[Extent]) -> Result<(), String> {
    let fits = found.len() == expected.len()
        && found
            .iter()
            .zip(expected)
            .all(|(&n, (_, size))| size.is_none_or(|s| s == n));
    if fits {
        Ok(())
    } else {
        Err(mismatch(name, found, &[], expected))
    }
}

/// An array whose shape comes from a file, and so may be too large.
pub(crate) fn zeros(shape: &[usize]) -> Result<ArrayD<f64>> {
    stencilc_files::target::zeros(shape).map_err(Error::run)
}

/// From one row a point, with the declared axes only.
pub(crate) fn positions(rows: ArrayViewD<f64>) -> Vec<[f64; AXES]> {
    let first = AXES - rows.shape()[1];
    rows.rows()
        .into_iter()
        .map(|row| std::array::from_fn(|axis| if axis < first { 0.0 } else { row[axis - first] }))
        .collect()
}

/// The inverse of [`positions`].
pub(crate) fn rows_of(positions: &[[f64; AXES]], axes: usize) -> Array2<f64> {
    Array2::from_shape_fn((positions.len(), axes), |(point, axis)| {
        positions[point][AXES - axes + axis]
    })
}
