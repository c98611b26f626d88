//! Reads a field that has the boundary `periodic(f)`.
//!
//! The field is stored as a plainly periodic one. Under a shift a coordinate goes on beyond the edge, so it tells how
//! many periods away a read is. On `0..100`, `u` stands for this, where `stored` is the plain read:
//!
//! ```text
//! if x < 0 then stored / f else if x < 100 then stored else stored * f
//! ```
//!
//! `pruning.rs` later drops the branches that a statement never takes. At a computed index, and so along a data axis,
//! `lowering` goes back to the plain read and applies the factors itself.

use super::complex::ComplexArithmetic;
use super::parts::from_parts;
use crate::check::draft::{FactoredRead, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::errors::limits::MAX_OFFSET;
use crate::check::values::{IndexAxis, NodeSummary, Parts, Value};
use crate::diagnostic::Span;
use crate::places::divided_up;
use crate::program::{Boundary, FieldId, Leaf, Mode, Op};
use crate::region::Axis;

/// `stored` is the plain read of `field`.
pub fn with_factors(
    draft: &mut ProgramDraft,
    field: FieldId,
    stored: Value,
    span: Span,
) -> CheckResult<Value> {
    let mut axes = draft.fields[field]
        .dimensions
        .iter()
        .copied()
        .filter_map(IndexAxis::of);
    if axes.all(|axis| draft.fields.factor(field, axis).is_none()) {
        return Ok(stored);
    }
    let plain = draft.terms.parts(stored);
    let leaves = plain.map(|part| draft.terms.term(part).id);
    if let Some(&known) = draft.reads_with_factors.get(&leaves) {
        return Ok(known);
    }
    let grid_axes = draft.grid.axes.clone();
    let mut images = Images {
        part_count: draft.fields.parts(field).count(),
        arithmetic: ComplexArithmetic { draft, span },
        field,
    };
    let parts = images.along_axes(&grid_axes, plain)?;
    for (part, &value) in parts.iter().enumerate().take(images.part_count) {
        let read = FactoredRead {
            real: leaves[0],
            imaginary: stored.is_complex().then_some(leaves[1]),
            part,
        };
        draft
            .factored_reads
            .insert(draft.terms.term(value).id, read);
    }
    let value = if stored.is_complex() {
        from_parts(draft, parts, span)?
    } else {
        parts[0]
    };
    draft.reads_with_factors.insert(leaves, value);
    Ok(value)
}

struct Images<'d> {
    arithmetic: ComplexArithmetic<'d>,
    field: FieldId,
    part_count: usize,
}

impl Images<'_> {
    fn factor(&self, axis: Axis) -> Option<[f64; 2]> {
        self.arithmetic
            .draft
            .fields
            .factor(self.field, IndexAxis::Grid(axis))
    }

    /// What a read gives whose plain value is `stored`. Beyond a corner, the first of `axes` has the last word.
    fn along_axes(&mut self, axes: &[Axis], stored: Parts) -> CheckResult<Parts> {
        let Some((&axis, later)) = axes.split_first() else {
            return Ok(stored);
        };
        let value = self.along_axes(later, stored)?;
        if let Some(factor) = self.factor(axis) {
            return self.in_periods(axis, factor.map(Value::Number), value);
        }
        if later.iter().all(|&axis| self.factor(axis).is_none()) {
            return Ok(value);
        }
        let indices = self.arithmetic.draft.fields[self.field].span.along(axis);
        let mut value = value;
        if let Some(beyond) = self.beyond_wall(axis, |boundary| boundary.low, later, stored)? {
            value = self.at_seam(axis, indices.start, beyond, value)?;
        }
        if let Some(beyond) = self.beyond_wall(axis, |boundary| boundary.high, later, stored)? {
            value = self.at_seam(axis, indices.end, value, beyond)?;
        }
        Ok(value)
    }

    /// The value of a wall takes no factor of the `later` axes. `None` if this end has no such value, or it is 0.
    fn beyond_wall(
        &mut self,
        axis: Axis,
        end: fn(Boundary) -> Option<Mode>,
        later: &[Axis],
        stored: Parts,
    ) -> CheckResult<Option<Parts>> {
        let fields = &self.arithmetic.draft.fields;
        let mut twice = [0.0; 2];
        for (twice, part) in twice.iter_mut().zip(fields.parts(self.field)) {
            match end(fields[part].boundary[axis]) {
                Some(Mode::Constant(value)) if value != 0.0 => return Ok(Some(stored)),
                Some(Mode::OddReflect(value) | Mode::OddMirror(value)) => *twice = 2.0 * value,
                _ => {}
            }
        }
        if twice == [0.0; 2] {
            return Ok(None);
        }
        // `stored` is `twice - image`, and the factors apply to the image alone. Where they are 1, 0 is added.
        let image = self
            .arithmetic
            .add(Op::Sub, twice.map(Value::Number), stored)?;
        let with_factors = self.along_axes(later, image)?;
        let change = self.arithmetic.add(Op::Sub, image, with_factors)?;
        self.arithmetic.add(Op::Add, stored, change).map(Some)
    }

    fn in_periods(&mut self, axis: Axis, factor: Parts, stored: Parts) -> CheckResult<Parts> {
        let indices = self.arithmetic.draft.fields[self.field].span.along(axis);
        let size = indices.end - indices.start;
        let mut value = stored;
        for distance in 1..=divided_up(MAX_OFFSET, size) {
            for period in [-distance, distance] {
                let power = self.arithmetic.power(factor, period)?;
                let image = self.arithmetic.multiply(power, stored)?;
                // The seam is the index at which this period meets the nearer ones.
                value = if period < 0 {
                    self.at_seam(axis, indices.end + period * size, image, value)?
                } else {
                    self.at_seam(axis, indices.start + period * size, value, image)?
                };
            }
        }
        Ok(value)
    }

    /// `if x < seam then below else above`
    fn at_seam(&mut self, axis: Axis, seam: i64, below: Parts, above: Parts) -> CheckResult<Parts> {
        let draft = &mut *self.arithmetic.draft;
        draft.fields.note_seam(axis);
        let coordinate = draft.terms.leaf(
            Leaf::Coordinate(axis),
            NodeSummary::of_coordinate(axis),
            None,
        );
        let is_below = self
            .arithmetic
            .real(Op::Less, &[coordinate, Value::Number(seam as f64)])?;
        let mut value = below;
        for part in 0..self.part_count {
            value[part] = self
                .arithmetic
                .real(Op::Select, &[is_below, below[part], above[part]])?;
        }
        Ok(value)
    }
}
