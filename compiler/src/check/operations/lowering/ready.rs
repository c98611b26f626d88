//! The passes that give an expression the form that a program has.

use super::checks::{Checks, Lowered};
use super::noise::{members_of, with_members};
use super::place::Place;
use super::precision::Narrower;
use super::walk::{StoreFurther, Walk};
use crate::check::draft::{EvalContext, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::operations::gather::Ready;
use crate::check::operations::layers::Domain;
use crate::check::operations::push_down::push_shifts_down;
use crate::diagnostic::Span;
use crate::program::{ElementType, FieldId, NodeId, Offsets};

pub fn make_ready(
    draft: &mut ProgramDraft,
    value: NodeId,
    domain: Domain,
    target: Option<FieldId>,
    store_further: StoreFurther,
    span: Span,
) -> CheckResult<Ready> {
    let has_deferred = draft.terms.summary(value).has_deferred;
    let mut ready = write_out(draft, value, domain, store_further, span)?;

    // The other shifts of a start value are pushed down where they are written.
    let is_start = draft.context == EvalContext::Start;
    let has_shifts_to_push = if is_start {
        has_deferred
    } else {
        domain.set.is_some()
    };
    if has_shifts_to_push {
        for root in ready.roots_mut() {
            let pushed = push_shifts_down(draft, *root, Offsets::NONE, span)?;
            *root = draft.terms.term(pushed).id;
        }
    }
    if is_start {
        return Ok(ready);
    }

    let members = members_of(draft, domain.layers, target);
    for root in ready.roots_mut() {
        *root = with_members(draft, *root, members, span)?;
    }

    let adds_to_f64 = domain.set.is_some()
        && target.is_some_and(|field| draft.fields[field].element == ElementType::F64);
    let reads_f64 = ready
        .roots()
        .iter()
        .any(|&root| draft.terms.summary(root).has_wide_read);
    if draft.computes_in_f32() && (reads_f64 || adds_to_f64) {
        let mut narrower = Narrower::new(draft, domain, target, span);
        for root in ready.roots_mut() {
            *root = narrower.narrowed(*root, domain.region)?;
        }
    }
    Ok(ready)
}

/// Writes the deferred values out.
fn write_out(
    draft: &mut ProgramDraft,
    value: NodeId,
    domain: Domain,
    store_further: StoreFurther,
    span: Span,
) -> CheckResult<Ready> {
    let branches = draft.branches.clone();
    let mut walk = Walk::new(draft, value, domain, store_further, span);
    let Lowered { value, mut checks } = walk.take(value, &Place::HERE, domain.region)?;

    // A reduction is taken ahead of the `if` that it stands in, whichever way that goes.
    if !checks.is_empty() {
        for (condition, is_true) in branches {
            let condition = walk.take(condition, &Place::HERE, domain.region)?.value;
            let none = Checks::default();
            let [yes, no] = if is_true {
                [&checks, &none]
            } else {
                [&none, &checks]
            };
            checks = Checks::of_choice(&mut walk.writer, condition, yes, no)?;
        }
    }
    Ok(Ready {
        value: walk.writer.node(value),
        checks: checks.into_terms(&mut walk.writer),
        domain,
    })
}
