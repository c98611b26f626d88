//! The span of an expression, and the built-ins `zeros` and `crop`.

use std::ops::Range;

use crate::check::draft::ProgramDraft;
use crate::check::errors::budget::NODE_WORK;
use crate::check::errors::limits::with_stack;
use crate::check::errors::{CheckResult, depends_on_the_iteration};
use crate::check::operations::apply::itemwise;
use crate::check::operations::parts::{from_parts, partwise};
use crate::check::values::expect::{expect_axis_size, expect_type};
use crate::check::values::{AxisSet, GivenSpan, Restriction, SpannedValue, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::region::{Axis, Region};

/// A list has what its items have in common. Where nothing gives a span, it is the grid's.
pub fn indices_of_value(draft: &mut ProgramDraft, operand: SpannedValue) -> CheckResult<Region> {
    let mut indices = draft.grid.region();
    for axis in draft.grid.axes.clone() {
        let range = indices_along(draft, operand, axis)?;
        indices.lo[axis] = range.start;
        indices.hi[axis] = range.end;
    }
    Ok(indices)
}

/// Fails if there are none.
pub fn indices_along(
    draft: &mut ProgramDraft,
    operand: SpannedValue,
    axis: Axis,
) -> CheckResult<Range<i64>> {
    let given = given_spans(draft, operand, axis)?;
    let or_grid = |span: GivenSpan| span.indices().unwrap_or(0..draft.grid.size[axis]);
    let indices = or_grid(given.span);
    if indices != or_grid(given.always_span) {
        return depends_on_the_iteration(operand.span);
    }
    let name = draft.grid.name(axis);
    if indices.is_empty() {
        let message = format!("the parts of this have no `{name}` in common");
        return Diagnostic::error(operand.span, message)
            .label(format!(
                "one ends before `{name} = {}`, and another starts at `{name} = {}`",
                indices.end, indices.start
            ))
            .help("an expression has the indices that all its parts have, whatever their boundaries: assign it to a field first")
            .into();
    }
    expect_axis_size(name, indices.end as f64, Some(operand.span))?;
    Ok(indices)
}

/// As in an `AxisSummary`, but with the `zeros` and the `crop`s in the value.
#[derive(Default)]
pub struct GivenSpans {
    pub span: GivenSpan,
    always_span: GivenSpan,
}

pub fn given_spans(
    draft: &mut ProgramDraft,
    SpannedValue { value, span }: SpannedValue,
    axis: Axis,
) -> CheckResult<GivenSpans> {
    if let Value::Varying(term) = value {
        let of_reads = &draft.terms.summary(term.id).along[axis];
        let stated = draft.terms.restriction(term).spans[axis];
        return Ok(GivenSpans {
            span: of_reads.span.common(stated),
            always_span: of_reads.always_span.common(stated),
        });
    }
    let mut common = GivenSpans::default();
    for item in varying_members(draft, value, span)? {
        let given = with_stack(|| given_spans(draft, item.at(span), axis))?;
        common.span = common.span.common(given.span);
        common.always_span = common.always_span.common(given.always_span);
    }
    Ok(common)
}

/// The axes along which some item or part of `value` varies.
pub fn axes_of_value(
    draft: &mut ProgramDraft,
    SpannedValue { value, span }: SpannedValue,
) -> CheckResult<AxisSet> {
    if let Value::Varying(term) = value {
        return Ok(draft.terms.varying_axes(term, &draft.grid));
    }
    let mut axes = AxisSet::default();
    for member in varying_members(draft, value, span)? {
        axes = axes.union(with_stack(|| axes_of_value(draft, member.at(span)))?);
    }
    Ok(axes)
}

/// The items of a list or the parts of a complex number, unless all are constant.
fn varying_members(draft: &mut ProgramDraft, value: Value, span: Span) -> CheckResult<Vec<Value>> {
    let members = match draft.lists.items(value) {
        Some(items) if !draft.lists.is_constant(value) => items.to_vec(),
        None if value.is_complex() => draft.terms.parts(value).to_vec(),
        _ => Vec::new(),
    };
    draft.budget.work(members.len(), span)?;
    Ok(members)
}

/// 0, with the data axes of `like`, and its point set or else its span.
#[inline(never)]
pub fn zeros(draft: &mut ProgramDraft, like: SpannedValue, span: Span) -> CheckResult<Value> {
    itemwise(draft, [like.value], span, &mut |draft, [item]| {
        let indices = indices_of_value(draft, item.at(like.span))?;
        let axes = axes_of_value(draft, item.at(like.span))?;
        let mut restriction = Restriction::NONE;
        restriction.data = axes.data;
        if axes.is_on_grid() || axes.points.is_none() {
            for &axis in &draft.grid.axes {
                restriction.spans[axis] = GivenSpan::of(indices.along(axis));
            }
        } else {
            restriction.points = axes.points;
        }
        let zero = restrict(draft, Value::Number(0.0), &restriction, span)?;
        if item.is_complex() {
            return from_parts(draft, [zero; 2], span);
        }
        Ok(zero)
    })
}

/// `operand`, with one more part that has these `indices` along the axis and can be read only there.
#[inline(never)]
pub fn crop(
    draft: &mut ProgramDraft,
    operand: SpannedValue,
    axis: Axis,
    indices: Range<i64>,
    span: Span,
) -> CheckResult<Value> {
    let mut restriction = Restriction::NONE;
    restriction.spans[axis] = GivenSpan::of(indices.clone());
    restriction.ranges[axis] = Some(indices);
    partwise(draft, operand.value, span, &mut |draft, item| {
        if let Value::Callee(_) = item {
            return expect_type(&draft.terms, Type::Number, item.at(operand.span));
        }
        restrict(draft, item, &restriction, span)
    })
}

/// Checks the indices that a field or a `crop` states along an axis.
pub fn expect_index_span(
    draft: &ProgramDraft,
    axis: Axis,
    indices: Range<i64>,
    span: Span,
) -> CheckResult<Range<i64>> {
    let name = draft.grid.name(axis);
    let error = |message| Diagnostic::error(span, message).label(format!("this is {indices:?}"));
    if indices.is_empty() {
        return error(format!("the span of `{name}` is empty"))
            .help("`a..b` stops before `b`, so one point is `a..a+1`")
            .into();
    }
    if indices.start < 0 {
        return error(format!("the span of `{name}` starts below 0"))
            .help(format!(
                "nothing counts from the end: the last 20 points are `n{name}-20..n{name}`"
            ))
            .into();
    }
    expect_axis_size(name, indices.end as f64, Some(span))?;
    Ok(indices)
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
