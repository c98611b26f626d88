//! The shapes that arrays must have outside a simulation, in files and in callers' memory.

use ndarray::{Array2, ArrayD, ArrayViewD};
use stencilc_compiler::program::{self, Dimension, FieldId, PointSetId};
use stencilc_compiler::region::AXES;
pub(crate) use stencilc_files::fit::Extent;
use stencilc_files::fit::mismatch;

use crate::program::names::Fields;
use crate::{Checked, ElementType, Error, Kind, Precision, Result};

impl Checked {
    /// The names of the axes of a field, in their declared order, or of a record, whose first is `t`. A list has `items`
    /// before those of each item. A scalar has none.
    pub fn axis_names(&self, name: &str) -> Result<Vec<&str>> {
        let kinds = [Kind::Field, Kind::List, Kind::Scalar, Kind::Record];
        let shape = match self.find(&self.first_part(name), &kinds)? {
            (Kind::Scalar, _) => Vec::new(),
            (Kind::Record, index) => self.record_shape(index, None, |_| 0),
            (kind, index) => self.field_shape(&self.fields(kind, index), |_| None),
        };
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
        let field = &self.program().fields[fields.ids.start];
        let mut shape = Vec::new();
        if fields.is_list {
            shape.push(("items", Some(fields.ids.len())));
        }
        for &dimension in &field.dimensions {
            let size = match dimension {
                Dimension::Points(set) if let Some(count) = loaded_count(set) => Some(count),
                _ => self.declared_size(field, dimension),
            };
            shape.push((self.dimension_name(dimension), size));
        }
        shape
    }

    /// `t` has none.
    fn declared_size(&self, field: &program::Field, dimension: Dimension) -> Option<usize> {
        match dimension {
            Dimension::Data(axis) => Some(axis.size as usize),
            Dimension::Axis(axis) => Some(field.span.extent()[axis] as usize),
            Dimension::Time => None,
            Dimension::Points(set) => Some(self.program().point_sets[set].positions.len()),
        }
    }

    /// Those of a field in one step, with the program's own points.
    pub(crate) fn value_count(&self, field: FieldId) -> f64 {
        let field = &self.program().fields[field];
        let mut count = 1.0;
        for &dimension in &field.dimensions {
            count *= self.declared_size(field, dimension).unwrap_or(1) as f64;
        }
        count
    }

    /// The type in which the values of `name` are stored and saved, or those of each part. A scalar is f64, and so is a
    /// record whose items are single numbers.
    pub fn type_of(&self, name: &str) -> Result<ElementType> {
        let (kind, index) = self.find_any(name)?;
        Ok(ElementType::of(self.element_at(kind, index)))
    }

    /// The type in which a step reads the values of `name`, and of a derivative by them. It is the program's precision,
    /// unless they are stored as f64.
    pub fn precision_of(&self, name: &str) -> Result<Precision> {
        let (kind, index) = self.find_any(name)?;
        Ok(self.precision_at(kind, index))
    }

    pub(crate) fn precision_at(&self, kind: Kind, index: usize) -> Precision {
        match self.element_at(kind, index) {
            program::ElementType::F64 => Precision::F64,
            _ => self.precision(),
        }
    }

    pub(crate) fn element_at(&self, kind: Kind, index: usize) -> program::ElementType {
        match kind {
            Kind::Field | Kind::List => self.element_of(self.fields(kind, index).ids.start),
            Kind::Record if !self.row_dimensions(index).is_empty() => {
                self.program().precision.into()
            }
            Kind::Record | Kind::Scalar | Kind::Points => program::ElementType::F64,
        }
    }

    pub(crate) fn element_of(&self, field: FieldId) -> program::ElementType {
        self.program().fields[field].element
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
        let mut dimensions: Vec<_> = record.data.axes().map(Dimension::Data).collect();
        if record.axes.is_empty() {
            dimensions.extend(record.set.map(Dimension::Points));
        }
        for axis in &record.axes {
            dimensions.push(Dimension::Axis(program.grid.axes[axis.position]));
        }
        dimensions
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
