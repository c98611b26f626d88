//! The shapes of the fields that are added to a program. They take the spans that the program already has, so that they
//! share its layouts.

use std::ops::Range;

use super::draft::zero;
use crate::program::{Boundary, Dimension, Field, FieldId, Program};
use crate::region::{AXES, Axis, Point, Region, by_axis};

impl Program {
    /// A field of zeros over all axes of the grid, with no name and no boundary.
    pub(crate) fn blank_field(&self, span: Region) -> Field {
        let axes = self.grid.axes.iter().copied();
        Field {
            name: String::new(),
            dimensions: axes.map(Dimension::Axis).collect(),
            span,
            is_table: false,
            flat_axes: [false; AXES],
            element: self.precision.into(),
            start: zero(),
            start_kind: Default::default(),
            start_checks: Vec::new(),
            start_region: None,
            boundary: [Boundary::NONE; AXES],
        }
    }

    fn spans_along(&self, axis: Axis) -> impl Iterator<Item = Range<i64>> {
        let fields = self.fields.iter().chain(&self.locals);
        let spans = fields.map(|field| field.span).chain([self.grid.region()]);
        spans.map(move |span| span.along(axis))
    }

    /// On each axis, the greatest end of any span.
    pub(crate) fn largest_size(&self) -> Point {
        by_axis(|axis| {
            self.spans_along(axis)
                .fold(1, |end, span| end.max(span.end))
        })
    }

    /// On each axis, the narrowest span in use that has all indices of `region` from 0 on, or else one that holds all spans.
    pub(crate) fn span_covering(&self, region: &Region) -> Region {
        let largest = self.largest_size();
        Region::of_ranges(by_axis(|axis| {
            let covers = |span: &Range<i64>| {
                span.start <= region.lo[axis].max(0) && span.end >= region.hi[axis]
            };
            let covering = self.spans_along(axis).filter(covers);
            let narrowest = covering.min_by_key(|span| span.end - span.start);
            narrowest.unwrap_or(0..largest[axis])
        }))
    }

    /// On an axis that a table lacks, its adjoint has room for any statement that reads the table.
    pub(crate) fn span_of_adjoint(&self, field: FieldId) -> Region {
        let field = self.field(field);
        let largest = self.largest_size();
        Region::of_ranges(by_axis(|axis| {
            if field.axes()[axis] {
                field.span.along(axis)
            } else {
                0..largest[axis]
            }
        }))
    }
}
