//! Takes a value at another point.

use super::coverage::expect_readable;
use super::push_down::push_shifts_down;
use crate::check::draft::{EvalContext, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::errors::limits::{MAX_OFFSET, MAX_TOTAL_SCALE};
use crate::check::values::{Deferred, GraphTerm, IndexInterval, ReadReach, RestrictionId, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{NodeId, Offset, Offsets};
use crate::region::Axis;

/// `value` is no list. No fixed coordinate is negative.
pub fn shift(
    draft: &mut ProgramDraft,
    value: Value,
    offsets: Offsets,
    span: Span,
) -> CheckResult<Value> {
    let Value::Varying(term) = value else {
        return Ok(value);
    };
    if offsets != Offsets::NONE {
        expect_no_noise(draft, term, span)?;
    }
    for axis in Axis::all() {
        if let Offset::At(fixed) = offsets.0[axis] {
            expect_readable(draft, term, axis, fixed..fixed + 1, span)?;
        }
    }
    let size_before = draft.terms.size();
    let term = draft.terms.shift_restriction(term, offsets);
    let shifted = shift_node(draft, term, offsets, span)?;
    let growth = draft.terms.size() - size_before;
    draft.budget.work(NODE_WORK * growth, span)?;
    Ok(shifted)
}

pub fn expect_no_noise(draft: &ProgramDraft, term: GraphTerm, span: Span) -> CheckResult<()> {
    if !draft.terms.summary(term.id).has_random {
        return Ok(());
    }
    Diagnostic::error(
        span,
        "`random` and `normal` cannot be read at another point",
    )
    .label("shifted")
    .help("store the numbers in a field, and shift that")
    .into()
}

/// The restriction of `term` is shifted already.
fn shift_node(
    draft: &mut ProgramDraft,
    term: GraphTerm,
    offsets: Offsets,
    span: Span,
) -> CheckResult<Value> {
    let mut offsets = draft.terms.effective_offsets(term.id, offsets);
    if offsets == Offsets::NONE {
        // Nothing is fused across a shift, even one that moves nothing.
        return Ok(draft.terms.hold(Value::Varying(term)));
    }
    let mut id = term.id;
    for axis in Axis::all() {
        let reach = draft.terms.summary(id).along[axis].reach;
        let Some(reach) = reach.and_then(|reach| reach.shifted(offsets.0[axis])) else {
            continue;
        };
        if reach.is_scaled_too_far() {
            let message =
                format!("nested factors or divisors may multiply to at most {MAX_TOTAL_SCALE}");
            return Diagnostic::error(span, message)
                .label("the limit is passed here")
                .help("store a stage in a field")
                .into();
        }
        // A start value computes a shifted coordinate anew, at any distance.
        let is_plain_start =
            draft.context == EvalContext::Start && !draft.terms.summary(id).has_field;
        if reach.farthest() > MAX_OFFSET && !is_plain_start {
            id = far_shift(draft, id, axis, offsets.0[axis]);
            offsets.0[axis] = Offset::By(0);
        }
    }
    if draft.context != EvalContext::Start || draft.terms.summary(id).has_deferred {
        return Ok(Value::Varying(
            term.with_node(draft.terms.shifted(id, offsets)),
        ));
    }

    let pushed = push_shifts_down(draft, id, offsets, span)?;
    if draft.lists.is_constant(pushed) && term.restriction == RestrictionId::NONE {
        return Ok(pushed);
    }
    let pushed = draft.terms.term(pushed).id;
    // An older node may be a part of this one, and the way back would then never end.
    if pushed > id {
        draft.unpushed.entry(pushed).or_insert((id, offsets));
    }
    Ok(Value::Varying(term.with_node(pushed)))
}

/// It can be read where a shift could, and its boundaries apply at any distance.
fn far_shift(draft: &mut ProgramDraft, value: NodeId, axis: Axis, offset: Offset) -> NodeId {
    let mut offsets = Offsets::NONE;
    offsets.0[axis] = offset;
    let mut summary = *draft.terms.summary(value);
    summary.shift(offsets);
    summary.along[axis].reach = Some(ReadReach::HERE);
    summary.along[axis].near_edge = IndexInterval::ALL;
    draft.terms.defer(
        Deferred::FarShift {
            value,
            axis,
            offset,
        },
        summary,
    )
}
