//! Takes complex numbers apart, and puts them together.

use super::apply::{apply, itemwise};
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::values::{Parts, Value};
use crate::diagnostic::Span;
use crate::program::Op;

pub fn from_parts(draft: &mut ProgramDraft, parts: Parts, span: Span) -> CheckResult<Value> {
    draft.budget.work(NODE_WORK, span)?;
    Ok(draft.terms.complex(parts))
}

/// Does linear `work` on each real number in `value`: the items of a list, and the parts of what is complex.
pub fn partwise(
    draft: &mut ProgramDraft,
    value: Value,
    span: Span,
    work: &mut impl FnMut(&mut ProgramDraft, Value) -> CheckResult<Value>,
) -> CheckResult<Value> {
    itemwise(draft, [value], span, &mut |draft, [item]| {
        if !item.is_complex() {
            return work(draft, item);
        }
        let [real, imaginary] = draft.terms.parts(item);
        let parts = [work(draft, real)?, work(draft, imaginary)?];
        from_parts(draft, parts, span)
    })
}

/// The parts of a number, each with the points of the whole, so that it can be used without the other.
///
/// In `u[x+1] + 1j`, the imaginary part is 1. Alone it would count once in a sum, and be stored at the last `x` too.
pub fn tied_parts(draft: &mut ProgramDraft, number: Value, span: Span) -> CheckResult<Parts> {
    let [real, imaginary] = draft.terms.parts(number);
    Ok([
        tied(draft, real, imaginary, span)?,
        tied(draft, imaginary, real, span)?,
    ])
}

/// `kept`, at the points that it has in common with `other`. A choice that is decided has the reads of both branches.
pub fn tied(draft: &mut ProgramDraft, kept: Value, other: Value, span: Span) -> CheckResult<Value> {
    if other.as_term().is_none() {
        return Ok(kept);
    }
    let choice = apply(draft, Op::Select, &[Value::Truth(true), kept, other], span)?;
    let alone = draft.terms.term(kept);
    let with_other = draft.terms.term(choice);
    if draft.terms.have_the_same_points(alone, with_other) {
        return Ok(kept);
    }
    Ok(choice)
}

/// A real value that depends on all that the first item of `value` does.
pub fn first_real_item(draft: &mut ProgramDraft, value: Value, span: Span) -> CheckResult<Value> {
    let item = draft.lists.first_item(value);
    if !item.is_complex() {
        return Ok(item);
    }
    let parts = draft.terms.parts(item);
    apply(draft, Op::Add, &parts, span)
}
