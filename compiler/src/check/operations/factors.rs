//! Reads a field that has the boundary `periodic(f)`.
//!
//! The field is stored as a plainly periodic one. Under a shift a coordinate goes on beyond the edge, so it tells how
//! many periods away a read is. On `0..100`, `u` stands for this, where `stored` is the plain read:
//!
//! ```text
//! if x < 0 then stored / f else if x < 100 then stored else stored * f
//! ```
//!
//! `pruning.rs` later drops the branches that a statement never takes.

use super::complex::ComplexArithmetic;
use super::parts::from_parts;
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::limits::MAX_OFFSET;
use crate::check::values::{NodeSummary, Parts, Value};
use crate::diagnostic::Span;
use crate::places::divided_up;
use crate::program::{FieldId, Leaf, Op};
use crate::region::Axis;

/// `stored` is the plain read of `field`.
pub fn with_factors(
    draft: &mut ProgramDraft,
    field: FieldId,
    stored: Value,
    span: Span,
) -> CheckResult<Value> {
    if Axis::all().all(|axis| draft.fields.factor(field, axis).is_none()) {
        return Ok(stored);
    }
    let mut parts = draft.terms.parts(stored);
    let leaves = parts.map(|part| draft.terms.term(part).id);
    if let Some(&known) = draft.reads_with_factors.get(&leaves) {
        return Ok(known);
    }
    for axis in draft.grid.axes.clone().into_iter().rev() {
        if let Some(factor) = draft.fields.factor(field, axis) {
            parts = along_axis(draft, field, axis, factor.map(Value::Number), parts, span)?;
        }
    }
    let value = if stored.is_complex() {
        from_parts(draft, parts, span)?
    } else {
        parts[0]
    };
    draft.reads_with_factors.insert(leaves, value);
    Ok(value)
}

fn along_axis(
    draft: &mut ProgramDraft,
    field: FieldId,
    axis: Axis,
    factor: Parts,
    stored: Parts,
    span: Span,
) -> CheckResult<Parts> {
    let indices = draft.fields[field].span.along(axis);
    let part_count = draft.fields.parts(field).count();
    let size = indices.end - indices.start;
    let coordinate = draft.terms.leaf(
        Leaf::Coordinate(axis),
        NodeSummary::of_coordinate(axis),
        None,
    );
    let mut arithmetic = ComplexArithmetic { draft, span };
    let mut value = stored;
    for distance in 1..=divided_up(MAX_OFFSET, size) {
        for period in [-distance, distance] {
            let power = arithmetic.power(factor, period)?;
            let image = arithmetic.multiply(power, stored)?;
            // The index at which this period meets the nearer ones.
            let (seam, below, above) = if period < 0 {
                (indices.end + period * size, image, value)
            } else {
                (indices.start + period * size, value, image)
            };
            let is_below = arithmetic.real(Op::Less, &[coordinate, Value::Number(seam as f64)])?;
            for part in 0..part_count {
                value[part] = arithmetic.real(Op::Select, &[is_below, below[part], above[part]])?;
            }
        }
    }
    Ok(value)
}
