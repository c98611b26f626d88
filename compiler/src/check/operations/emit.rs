//! Adds statements to the step, with the checks that all of a kind must pass.

use super::pruning::prune;
use crate::check::draft::{ProgramDraft, StatementNumber};
use crate::check::errors::CheckResult;
use crate::check::errors::budget::{NODE_WORK, STATEMENT_WORK};
use crate::check::errors::limits::MAX_F32_AXIS_SIZE;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{NodeId, Operation, Precision, Scale, Statement};
use crate::region::Axis;

pub fn emit(
    draft: &mut ProgramDraft,
    statement: Statement,
    span: Span,
) -> CheckResult<StatementNumber> {
    draft.budget.work(STATEMENT_WORK, span)?;
    if draft.step.blocks.is_ordered {
        expect_fit_for_ordered_block(draft, &statement, span)?;
    }
    Ok(draft.step.push(statement, span))
}

pub fn emit_operation(
    draft: &mut ProgramDraft,
    mut operation: Operation,
    span: Span,
) -> CheckResult<StatementNumber> {
    prune(draft, &mut operation, span)?;
    if draft.precision == Precision::F32 {
        expect_exact_coordinates(draft, &operation, span)?;
    }
    if let Operation::Inject { value, .. } | Operation::Sample { value, .. } = operation {
        pay_for_copy(draft, value, span)?;
    }
    emit(draft, Statement::OnGrid(operation), span)
}

/// Puts what `work` emits before the ordered block, if one is open. It uses nothing that the block gives.
pub fn before_ordered_block<T>(
    draft: &mut ProgramDraft,
    work: impl FnOnce(&mut ProgramDraft) -> CheckResult<T>,
) -> CheckResult<T> {
    let blocks = draft.step.blocks;
    let first = draft.step.statements().len();
    draft.step.blocks.is_ordered = false;
    let result = work(draft);
    draft.step.blocks = blocks;
    if blocks.is_ordered {
        draft.step.hoist_since(first);
    }
    result
}

/// Start values, sources and receivers each get a copy of their expression, and any number may share one large `let`.
pub fn pay_for_copy(draft: &mut ProgramDraft, root: NodeId, span: Span) -> CheckResult<()> {
    let nodes = draft.terms.graph().below(root).len();
    draft.budget.work(NODE_WORK * nodes, span)
}

/// Checks that an f32 holds each coordinate that the operation uses.
fn expect_exact_coordinates(
    draft: &ProgramDraft,
    operation: &Operation,
    span: Span,
) -> CheckResult<()> {
    let region = operation.covered();
    let summary = draft.terms.summary(operation.value());
    for axis in Axis::all() {
        let along = &summary.along[axis];
        let is_exact =
            draft.grid.size[axis] <= MAX_F32_AXIS_SIZE && region.hi[axis] <= along.exact_in_f32.hi;
        if is_exact || !along.has_coordinate {
            continue;
        }
        let name = draft.grid.name(axis);
        let size = draft.grid.size[axis].max(region.hi[axis]);
        let label = if size > MAX_F32_AXIS_SIZE {
            format!("`{name}` has {size} points")
        } else {
            format!("its factors take `{name}` beyond that")
        };
        let message = format!(
            "in f32 a step can use the coordinate `{name}` only up to 2^24 (16,777,216) points"
        );
        return Diagnostic::error(span, message)
            .label(label)
            .help("use `precision f64`, or compute this in the start value of a field")
            .into();
    }
    Ok(())
}

/// Refuses `what` if an ordered block is open.
pub fn forbid_in_ordered_block(draft: &ProgramDraft, what: &str, span: Span) -> CheckResult<()> {
    if !draft.step.blocks.is_ordered {
        return Ok(());
    }
    let help = "an `along` block holds assignments to fields, `let`, constant `if`, `for` without `until`, and \
                procedures made of these";
    Diagnostic::error(span, format!("{what} cannot stand in an `along` block"))
        .label("move it out of the block")
        .help(help)
        .into()
}

fn expect_fit_for_ordered_block(
    draft: &mut ProgramDraft,
    statement: &Statement,
    span: Span,
) -> CheckResult<()> {
    let what = match statement {
        Statement::Set { .. } => "an assignment to a scalar",
        Statement::If { .. } => "an `if` statement whose condition is not constant",
        Statement::OnGrid(operation) if operation.region().is_none() => "a source",
        Statement::OnGrid(operation) => {
            return expect_scales_compose(draft, operation.value(), span);
        }
        _ => return Ok(()),
    };
    forbid_in_ordered_block(draft, what, span)
}

/// Where two nested scales do not come to one, the inner read is stored first. An ordered block has no moment for that.
fn expect_scales_compose(draft: &mut ProgramDraft, root: NodeId, span: Span) -> CheckResult<()> {
    let mut visits = 0;
    let composes = draft.terms.graph().scales_compose(root, |id| {
        let has_shift = draft.terms.summary(id).has_shift;
        visits += usize::from(has_shift);
        has_shift
    });
    if !composes {
        let message = "in an `along` block, nested scales must come to one factor or divisor";
        return Diagnostic::error(span, message)
            .label(format!(
                "this reads through scales that do not, or that pass {}",
                Scale::MAX
            ))
            .help("store the inner read in a field before the block")
            .into();
    }
    draft.budget.work(visits, span)
}
