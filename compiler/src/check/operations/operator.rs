//! The operators of the language, which check their operands and work on lists item by item.

use stencilc_grammar::ast::Binary;

use super::apply::{apply, itemwise, warn_if_lost};
use super::coverage::first_varying_axis;
use super::reduction::{needs_probe, probe};
use crate::check::draft::{CoordinateChoice, ProgramDraft};
use crate::check::errors::{CheckResult, depends_on_the_iteration};
use crate::check::values::expect::expect_type;
use crate::check::values::{SpannedValue, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Function, Op, Precision};

pub fn binary(
    draft: &mut ProgramDraft,
    operator: Binary,
    mut operands: [SpannedValue; 2],
    span: Span,
) -> CheckResult<Value> {
    let op = match operator {
        Binary::Or => Op::Or,
        Binary::And => Op::And,
        Binary::Less | Binary::Greater => Op::Less,
        Binary::LessEqual | Binary::GreaterEqual => Op::LessEqual,
        Binary::Equal => Op::Equal,
        Binary::NotEqual => Op::NotEqual,
        Binary::Add => Op::Add,
        Binary::Subtract => Op::Sub,
        Binary::Multiply => Op::Mul,
        Binary::Divide => Op::Div,
        Binary::Modulo => Op::Call(Function::Modulo),
        Binary::Power => Op::Call(Function::Power),
    };
    if matches!(operator, Binary::Greater | Binary::GreaterEqual) {
        operands.reverse();
    }
    operate(draft, op, operands, span)
}

#[inline(never)]
pub fn operate<const N: usize>(
    draft: &mut ProgramDraft,
    op: Op,
    operands: [SpannedValue; N],
    span: Span,
) -> CheckResult<Value> {
    let wanted = match op {
        Op::And | Op::Or | Op::Xor => Type::Condition,
        _ => Type::Number,
    };
    for_items(draft, operands, span, |draft, items| {
        for item in items {
            expect_type(&draft.terms, wanted, item)?;
        }
        combine(draft, op, items, span)
    })
}

/// `if condition then yes else no`
#[inline(never)]
pub fn select(
    draft: &mut ProgramDraft,
    operands: [SpannedValue; 3],
    span: Span,
) -> CheckResult<Value> {
    for_items(draft, operands, span, |draft, items| {
        select_item(draft, items, span)
    })
}

/// As `itemwise`, where each item has the span of its list.
fn for_items<const N: usize>(
    draft: &mut ProgramDraft,
    operands: [SpannedValue; N],
    span: Span,
    work: impl Fn(&mut ProgramDraft, [SpannedValue; N]) -> CheckResult<Value>,
) -> CheckResult<Value> {
    // Nearly all operands are no lists, and need not be taken apart and put together again.
    let is_list = |operand: &SpannedValue| matches!(operand.value, Value::List { .. });
    if !operands.iter().any(is_list) {
        return work(draft, operands);
    }
    let values = operands.map(|operand| operand.value);
    itemwise(draft, values, span, &mut |draft, items| {
        work(
            draft,
            std::array::from_fn(|i| items[i].at(operands[i].span)),
        )
    })
}

fn select_item(
    draft: &mut ProgramDraft,
    operands: [SpannedValue; 3],
    span: Span,
) -> CheckResult<Value> {
    let [condition, yes, no] = operands;
    if let Value::Truth(truth) = expect_type(&draft.terms, Type::Condition, condition)? {
        return Ok(if truth { yes.value } else { no.value });
    }
    let yes_type = draft.terms.type_of(yes.value);
    let no_type = draft.terms.type_of(no.value);
    if yes_type != no_type {
        return Diagnostic::error(yes.span, "the branches of this `if` differ in kind")
            .label(format!("this is {}", yes_type.describe()))
            .related(no.span, format!("this is {}", no_type.describe()))
            .into();
    }
    if !matches!(yes_type, Type::Number | Type::Condition) {
        let message = format!(
            "only a constant condition can choose {}",
            yes_type.describe()
        );
        return Diagnostic::error(condition.span, message)
            .label("not constant")
            .help("choose between the calls")
            .into();
    }

    let [condition_term, yes_term, no_term] =
        operands.map(|operand| draft.terms.term(operand.value));
    let summary = draft.terms.summary(condition_term.id);
    if summary.is_constant_in_each_iteration()
        && draft.terms.restriction(yes_term) != draft.terms.restriction(no_term)
    {
        return depends_on_the_iteration(span);
    }
    let may_be_untaken = summary.has_coordinates() && draft.context.is_in_step();
    let chosen = combine(draft, Op::Select, operands, span)?;
    if may_be_untaken {
        draft.step.note_choice(CoordinateChoice {
            select: draft.terms.term(chosen).id,
            condition: condition.span,
        });
    }
    Ok(chosen)
}

/// Applies `op` to operands of the right types, in the precision in which they meet.
fn combine<const N: usize>(
    draft: &mut ProgramDraft,
    op: Op,
    mut operands: [SpannedValue; N],
    span: Span,
) -> CheckResult<Value> {
    if draft.precision == Precision::F32
        && draft.context.is_in_step()
        && !draft.budget.is_in_subscript()
    {
        match_precisions(draft, &mut operands)?;
    }
    apply(draft, op, &operands.map(|operand| operand.value), span)
}

/// In an f32 program, an operation that varies over the grid is done in f32, which may lose a constant. One that does
/// not, and has a scalar or a reduction, is done in f64, so its fixed reads are first taken from the grid.
fn match_precisions(draft: &mut ProgramDraft, operands: &mut [SpannedValue]) -> CheckResult<()> {
    let mut varies = false;
    let mut has_f64 = false;
    let mut has_field = false;
    for term in operands
        .iter()
        .filter_map(|operand| operand.value.as_term())
    {
        let summary = draft.terms.summary(term.id);
        varies = varies || first_varying_axis(draft, term).is_some();
        has_f64 |= summary.has_f64;
        has_field |= summary.has_field;
    }
    // An ordered block reads each plane in its turn, so nothing can be taken from the grid ahead of it.
    if has_f64 && !varies && !draft.step.blocks.is_ordered {
        for operand in operands {
            if let Value::Varying(term) = operand.value
                && draft.terms.summary(term.id).has_shift
                && needs_probe(&draft.terms, term.id)
            {
                operand.value = probe(draft, term.id, operand.span)?;
            }
        }
    } else if varies || has_field {
        for &operand in &*operands {
            warn_if_lost(draft, operand);
        }
    }
    Ok(())
}
