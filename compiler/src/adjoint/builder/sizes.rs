//! The shapes of the fields that are added to a program. They take the spans that the program already has, so that they
//! share its layouts.

use std::ops::Range;

use super::draft::zero;
use super::index_box::IndexBox;
use crate::program::{
    Boundary, Dimension, Field, FieldId, Formula, Offset, Offsets, Program, StartKind,
};
use crate::region::{AXES, Axis, Point, Region, by_axis};

impl Field {
    /// Takes an axis of the grid from a field that is assigned.
    pub(in crate::adjoint) fn make_flat(&mut self, axis: Axis) {
        self.dimensions
            .retain(|&dimension| dimension != Dimension::Axis(axis));
        self.flat_axes[axis] = true;
        self.span.lo[axis] = 0;
        self.span.hi[axis] = 1;
        self.boundary[axis] = Boundary::NONE;
    }

    /// The shift under which it is read.
    pub(in crate::adjoint) fn flat_offsets(&self) -> Offsets {
        Offsets(self.flat_axes.map(|is_flat| {
            if is_flat {
                Offset::At(0)
            } else {
                Offset::By(0)
            }
        }))
    }

    /// A field with the same points and type, which is computed at each of them and never assigned.
    pub(in crate::adjoint) fn constant_like(&self, suffix: &str, start: Formula) -> Field {
        Field {
            name: format!("{}.{suffix}", self.name),
            is_table: self.flat_axes == [false; AXES],
            start,
            start_kind: StartKind::Plain,
            start_checks: Vec::new(),
            ..self.clone()
        }
    }
}

impl Program {
    /// A field of zeros with no name and no boundary. It has all of each data axis, and all axes of the grid unless its
    /// layers are off that.
    pub(in crate::adjoint) fn blank_field(
        &self,
        IndexBox {
            region: span,
            layers,
        }: IndexBox,
    ) -> Field {
        let mut dimensions: Vec<_> = layers.axes().map(Dimension::Data).collect();
        dimensions.extend(layers.points.map(Dimension::Points));
        if !layers.is_off_grid {
            dimensions.extend(self.grid.axes.iter().copied().map(Dimension::Axis));
        }
        Field {
            name: String::new(),
            dimensions,
            span,
            is_table: false,
            flat_axes: [false; AXES],
            element: self.precision.into(),
            start: zero(),
            start_kind: StartKind::Plain,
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

    /// On an axis that a table on the grid lacks, its adjoint has room for any statement that reads the table.
    pub(in crate::adjoint) fn box_of_adjoint(&self, field: FieldId) -> IndexBox {
        let field = self.field(field);
        let largest = self.largest_size();
        let span = Region::of_ranges(by_axis(|axis| {
            if field.axes()[axis] || field.is_off_grid() {
                field.span.along(axis)
            } else {
                0..largest[axis]
            }
        }));
        IndexBox::new(span, field.layers())
    }
}
