//! Values at the positions of a point set, for sources and receivers.

use super::coverage::{covered_region, expect_readable, only_at_points};
use super::parts::{from_parts, tied_parts};
use super::reduction::take;
use super::shift::push_shifts_down;
use super::size::indices_of_value;
use crate::check::draft::{EvalContext, Gather, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::errors::wording::show;
use crate::check::values::expect::expect_type;
use crate::check::values::{GraphTerm, NO_RANGES, NodeSummary, SpannedValue, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Interpolation, NodeId, Offsets, PointSetId};
use crate::region::{Axis, Region};

/// `operand[@set]`
pub fn sample(
    draft: &mut ProgramDraft,
    operand: SpannedValue,
    set: PointSetId,
) -> CheckResult<Value> {
    let span = operand.span;
    if !matches!(draft.context, EvalContext::Record { .. }) {
        return Diagnostic::error(span, "values at a point set may be read only in a `record`")
            .label("a sample")
            .help("on the right of `u[@p] += ...`, plain `u` is the value at the receiving grid point")
            .into();
    }
    if operand.value.is_complex() {
        let [real, imaginary] = tied_parts(draft, operand.value, span)?;
        let parts = [
            sample(draft, real.at(span), set)?,
            sample(draft, imaginary.at(span), set)?,
        ];
        return from_parts(draft, parts, span);
    }
    expect_type(&draft.terms, Type::Number, operand)?;
    let term = draft.terms.term(operand.value);
    if draft.terms.summary(term.id).has_sample {
        return Diagnostic::error(span, "a sample cannot hold another")
            .label("this already holds one")
            .help("combine them outside, as in `u[@p] * v[@p]`")
            .into();
    }
    let indices = indices_of_value(draft, operand)?;
    sample_within(draft, term, set, indices, span)
}

/// `indices` hold the positions of `set`.
pub fn sample_within(
    draft: &mut ProgramDraft,
    term: GraphTerm,
    set: PointSetId,
    indices: Region,
    span: Span,
) -> CheckResult<Value> {
    let AtPoints { value, within } = at_points(draft, set, term, indices, span)?;
    let leaf = take(draft, Gather::Sample(set, within, value), span)?;
    let summary = NodeSummary {
        has_sample: true,
        is_per_point: true,
        ..NodeSummary::of_number_in_f64()
    };
    Ok(draft.terms.leaf(leaf, summary, Some(set)))
}

/// The expression of a source or a receiver.
pub struct AtPoints {
    /// It shifts nothing but single reads.
    pub value: NodeId,
    /// Where it can be read.
    pub within: Region,
}

/// Checks that `term` can be read, within `indices`, at the grid points round each position of `set`.
pub fn at_points(
    draft: &mut ProgramDraft,
    set: PointSetId,
    term: GraphTerm,
    indices: Region,
    span: Span,
) -> CheckResult<AtPoints> {
    if let Some(other) = term.point_set()
        && other != set
    {
        return only_at_points(draft, other, span).into();
    }
    draft
        .point_sets
        .fit(set, indices, Some(span), &draft.grid, &mut draft.budget)?;
    let within = covered_region(draft, term, &NO_RANGES, indices, span)?;
    if !draft.point_sets.is_within(set, &within) {
        draft
            .budget
            .work(draft.point_sets.positions(set).len(), span)?;
        expect_positions_within(draft, set, &within, span)?;
    }
    let value = push_shifts_down(draft, term.id, Offsets::NONE, span)?;
    let pushed = draft.terms.term(value);
    // A stage may have taken the place of a read, and ends sooner than a constant boundary does.
    if draft.terms.summary(term.id).has_scale {
        for &axis in &draft.grid.axes {
            expect_readable(draft, pushed, axis, within.along(axis), span)?;
        }
    }
    Ok(AtPoints {
        value: pushed.id,
        within,
    })
}

fn expect_positions_within(
    draft: &ProgramDraft,
    set: PointSetId,
    region: &Region,
    span: Span,
) -> CheckResult<()> {
    let interpolation = draft.point_sets.interpolation(set);
    for (number, &position) in draft.point_sets.positions(set).iter().enumerate() {
        let cell = interpolation.cell(position, &draft.grid);
        let is_outside =
            |&axis: &Axis| cell.lo[axis] < region.lo[axis] || cell.hi[axis] > region.hi[axis];
        let Some(axis) = Axis::all().find(is_outside) else {
            continue;
        };
        let name = draft.grid.name(axis);
        let message = format!(
            "this cannot be read at point {number} of `{}`, where `{name} = {}`",
            draft.point_sets.name(set),
            show(position[axis])
        );
        let first = region.lo[axis];
        let last = region.hi[axis] - 1;
        let help = match interpolation {
            Interpolation::Linear => {
                "move the point inwards, or declare a `boundary` for the fields that it reads"
                    .into()
            }
            Interpolation::Sinc | Interpolation::UnsignedSinc => format!(
                "its sinc covers `{name}` from {} to {}: move the point inwards, or onto a grid point",
                cell.lo[axis],
                cell.hi[axis] - 1
            ),
        };
        return Diagnostic::error(span, message)
            .label(format!("its reads allow `{name}` from {first} to {last}"))
            .related(draft.point_sets.name_span(set), "the positions")
            .help(help)
            .into();
    }
    Ok(())
}
