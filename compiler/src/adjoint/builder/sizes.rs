//! The shapes of the fields that are added to a program. They take only sizes that the program already has, so that
//! they share its layouts.

use super::draft::zero;
use crate::program::{Boundary, Dimension, Field, FieldId, Program};
use crate::region::{AXES, Axis, Point, Region, by_axis};

impl Program {
    /// A field of zeros over all axes of the grid, with no name and no boundary.
    pub(crate) fn blank_field(&self, size: Point) -> Field {
        let axes = self.grid.axes.iter().copied();
        Field {
            name: String::new(),
            dimensions: axes.map(Dimension::Axis).collect(),
            size,
            is_table: false,
            start: zero(),
            start_region: None,
            boundary: [Boundary::NONE; AXES],
        }
    }

    fn sizes_along(&self, axis: Axis) -> impl Iterator<Item = i64> {
        let fields = self.fields.iter().chain(&self.locals);
        fields
            .map(move |field| field.size[axis])
            .chain([self.grid.size[axis]])
    }

    pub(crate) fn largest_size(&self) -> Point {
        by_axis(|axis| self.sizes_along(axis).fold(1, i64::max))
    }

    /// On each axis, the least size in use that reaches the end of `region`, or else the largest.
    pub(crate) fn size_covering(&self, region: &Region) -> Point {
        let largest = self.largest_size();
        by_axis(|axis| {
            self.sizes_along(axis)
                .filter(|&size| size >= region.hi[axis])
                .fold(largest[axis], i64::min)
        })
    }

    /// On an axis that a table lacks, its adjoint has room for any statement that reads the table.
    pub(crate) fn size_of_adjoint(&self, field: FieldId) -> Point {
        let field = self.field(field);
        let largest = self.largest_size();
        by_axis(|axis| {
            if field.axes()[axis] {
                field.size[axis]
            } else {
                largest[axis]
            }
        })
    }
}
