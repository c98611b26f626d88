//! The shapes that arrays must have outside a simulation, in files and in callers' memory.

use ndarray::{Array2, ArrayD, ArrayViewD};
use stencilc_compiler::program::{Dimension, FieldId, PointSetId};
use stencilc_compiler::region::AXES;
pub(crate) use stencilc_files::fit::Extent;
use stencilc_files::fit::mismatch;

use crate::program::names::Fields;
use crate::{Checked, Error, Kind, Precision, Result};

impl Checked {
    /// The names of the axes of a field, in their declared order. A list has `items` before those of its fields.
    pub fn axis_names(&self, name: &str) -> Result<Vec<&str>> {
        let fields = self.find_fields(&self.first_part(name), &[Kind::Field, Kind::List])?;
        let shape = self.field_shape(&fields, |_| None);
        Ok(shape.into_iter().map(|(axis, _)| axis).collect())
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
        loaded_count: impl Fn(PointSetId) -> Option<usize>,
    ) -> Vec<Extent<'_>> {
        let program = self.program();
        let field = &program.fields[fields.ids.start];
        let mut shape = Vec::new();
        if fields.is_list {
            shape.push(("items", Some(fields.ids.len())));
        }
        for &dimension in &field.dimensions {
            let size = match dimension {
                Dimension::Data(_) => todo!("FIELDS"),
                Dimension::Axis(axis) => Some(field.span.extent()[axis] as usize),
                Dimension::Time => None,
                Dimension::Points(set) => {
                    Some(loaded_count(set).unwrap_or(program.point_sets[set].positions.len()))
                }
            };
            shape.push((self.dimension_name(dimension), size));
        }
        shape
    }

    /// The type in which the values of `name` are saved, or those of each part. A scalar is f64, and so is a record
    /// whose items are single numbers.
    pub fn precision_of(&self, name: &str) -> Result<Precision> {
        let kind = self.kind(name)?;
        let index = self.index_of(&self.first_part(name), kind)?;
        Ok(self.precision_at(kind, index))
    }

    pub(crate) fn precision_at(&self, kind: Kind, index: usize) -> Precision {
        match kind {
            Kind::Scalar | Kind::Points => Precision::F64,
            Kind::Record if self.program().records[index].set.is_none() => Precision::F64,
            _ => self.precision(),
        }
    }

    /// Of the record with this index, if it has so many `rows`. `count_of` gives the points of a set.
    pub(crate) fn record_shape(
        &self,
        index: usize,
        rows: Option<usize>,
        count_of: impl FnOnce(PointSetId) -> usize,
    ) -> Vec<Extent<'_>> {
        let record = &self.program().records[index];
        let mut names = Vec::new();
        if record.is_list {
            names.push("items");
        }
        for dimension in self.row_dimensions(index) {
            names.push(self.dimension_name(dimension));
        }
        let mut shape = vec![("t", rows)];
        shape.extend(
            names
                .into_iter()
                .zip(record.row_shape(count_of).into_iter().map(Some)),
        );
        shape
    }

    /// Those of one item in one row of a record.
    pub(crate) fn row_dimensions(&self, index: usize) -> Vec<Dimension> {
        let program = self.program();
        let record = &program.records[index];
        if record.axes.is_empty() {
            return record.set.map(Dimension::Points).into_iter().collect();
        }
        let axes = record.axes.iter();
        axes.map(|axis| Dimension::Axis(program.grid.axes[axis.position]))
            .collect()
    }

    /// If `fields` are over `t`, each with its rows in an array of this shape.
    pub(crate) fn time_rows(&self, fields: &Fields, shape: &[usize]) -> Vec<(FieldId, u64)> {
        let Some(axis) = self.time_axis(fields.ids.start) else {
            return Vec::new();
        };
        let rows = shape[usize::from(fields.is_list) + axis] as u64;
        fields.ids.clone().map(|field| (field, rows)).collect()
    }
}

/// For an array that stencilc wrote itself, which has exactly the axes that are expected.
pub(crate) fn check_shape(name: &str, found: &[usize], expected: &[Extent]) -> Result<(), String> {
    let fits = |(&found, &(_, size)): (&usize, &Extent)| size.is_none_or(|size| size == found);
    if found.len() != expected.len() || !found.iter().zip(expected).all(fits) {
        return Err(mismatch(name, found, &[], expected));
    }
    Ok(())
}

/// An array whose shape comes from a file, and so may be too large.
pub(crate) fn zeros(shape: &[usize]) -> Result<ArrayD<f64>> {
    stencilc_files::destination::zeros(shape).map_err(Error::run)
}

/// From one row a point. A row has only the declared axes, which are the last of the compiler's.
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
