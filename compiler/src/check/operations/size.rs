//! The size of an expression, and the built-in `zeros`.

use super::apply::itemwise;
use crate::check::draft::ProgramDraft;
use crate::check::errors::budget::NODE_WORK;
use crate::check::errors::limits::with_stack;
use crate::check::errors::{CheckResult, depends_on_the_iteration};
use crate::check::values::expect::expect_axis_size;
use crate::check::values::{GivenSize, Restriction, SpannedValue, Value};
use crate::diagnostic::Span;
use crate::region::{Axis, Point};

/// A list has the least size that its items give. Where nothing gives one, it is the grid's.
pub fn size_of_value(draft: &mut ProgramDraft, operand: SpannedValue) -> CheckResult<Point> {
    let mut size = draft.grid.size;
    for axis in draft.grid.axes.clone() {
        size[axis] = size_along(draft, operand, axis)?;
    }
    Ok(size)
}

pub fn size_along(draft: &mut ProgramDraft, operand: SpannedValue, axis: Axis) -> CheckResult<i64> {
    let given = given_sizes(draft, operand, axis)?;
    let or_grid = |size: GivenSize| size.0.unwrap_or(draft.grid.size[axis]);
    let size = or_grid(given.size);
    if size != or_grid(given.always_size) {
        return depends_on_the_iteration(operand.span);
    }
    expect_axis_size(draft.grid.name(axis), size as f64, Some(operand.span))
}

/// As in an `AxisSummary`, but with the `zeros` in the value.
#[derive(Default)]
pub struct GivenSizes {
    pub size: GivenSize,
    always_size: GivenSize,
}

pub fn given_sizes(
    draft: &mut ProgramDraft,
    SpannedValue { value, span }: SpannedValue,
    axis: Axis,
) -> CheckResult<GivenSizes> {
    if let Value::Varying(term) = value {
        let of_reads = &draft.terms.summary(term.id).along[axis];
        let of_zeros = draft.terms.restriction(term).sizes[axis];
        return Ok(GivenSizes {
            size: of_reads.size.least(of_zeros),
            always_size: of_reads.always_size.least(of_zeros),
        });
    }
    let length = match draft.lists.length(value) {
        Some(length) if !draft.lists.is_constant(value) => length,
        _ => 0,
    };
    draft.budget.work(length, span)?;
    let mut least = GivenSizes::default();
    for position in 0..length {
        let item = draft.lists.item(&mut draft.terms, value, position);
        let given = with_stack(|| given_sizes(draft, item.at(span), axis))?;
        least.size = least.size.least(given.size);
        least.always_size = least.always_size.least(given.always_size);
    }
    Ok(least)
}

/// 0, with the size of `like`.
#[inline(never)]
pub fn zeros(draft: &mut ProgramDraft, like: SpannedValue, span: Span) -> CheckResult<Value> {
    itemwise(draft, [like.value], span, &mut |draft, [item]| {
        let size = size_of_value(draft, item.at(like.span))?;
        let mut restriction = Restriction::NONE;
        for &axis in &draft.grid.axes {
            restriction.sizes[axis] = GivenSize(Some(size[axis]));
        }
        restrict(draft, Value::Number(0.0), &restriction, span)
    })
}

/// `value` is a number or a condition.
pub fn restrict(
    draft: &mut ProgramDraft,
    value: Value,
    restriction: &Restriction,
    span: Span,
) -> CheckResult<Value> {
    draft.budget.work(NODE_WORK, span)?;
    let term = draft.terms.term(value);
    Ok(Value::Varying(draft.terms.restrict(term, restriction)))
}
