//! The operators of the language, which check their operands and work on lists item by item.

use stencilc_grammar::ast::Binary;

use super::apply::{apply, itemwise, warn_if_lost};
use super::complex::ComplexArithmetic;
use super::coverage::first_varying_axis;
use super::parts::{from_parts, tied};
use super::uniform::{needs_probe, probe};
use crate::check::draft::{CoordinateChoice, ProgramDraft};
use crate::check::errors::{CheckResult, depends_on_the_iteration};
use crate::check::names::ComplexFunction;
use crate::check::values::expect::{expect_any_number, expect_constant, expect_type, expect_whole};
use crate::check::values::{GraphTerm, NodeSummary, SpannedValue, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Function, Layers, Node, Op};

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
        if wanted == Type::Number && items.iter().any(|item| item.value.is_complex()) {
            return operate_on_complex(draft, op, &items, span);
        }
        for item in items {
            expect_type(&draft.terms, wanted, item)?;
        }
        if let (Op::Call(Function::Power), [base, exponent]) = (op, &items[..])
            && let Some(power) = even_power_of_magnitude(draft, base.value, exponent.value, span)?
        {
            return Ok(power);
        }
        combine(draft, op, items, span)
    })
}

/// One of the operands or more is complex.
#[inline(never)]
fn operate_on_complex(
    draft: &mut ProgramDraft,
    op: Op,
    operands: &[SpannedValue],
    span: Span,
) -> CheckResult<Value> {
    let mut parts = Vec::new();
    for &operand in operands {
        let number = expect_any_number(&draft.terms, operand)?;
        parts.extend(draft.terms.parts(number).map(|part| part.at(operand.span)));
    }
    match_precisions(draft, &mut parts)?;
    // With one operand, both are that.
    let z = [parts[0].value, parts[1].value];
    let w = [parts[parts.len() - 2].value, parts[parts.len() - 1].value];
    let mut arithmetic = ComplexArithmetic { draft, span };
    let result = match op {
        Op::Equal | Op::NotEqual => return arithmetic.compare(op, z, w),
        Op::Abs => return arithmetic.real(Op::Call(Function::Hypot), &z),
        Op::Neg => arithmetic.negate(z)?,
        Op::Add | Op::Sub => arithmetic.add(op, z, w)?,
        Op::Mul => arithmetic.multiply(z, w)?,
        Op::Div => arithmetic.divide(z, w)?,
        Op::Sqrt => arithmetic.sqrt(z)?,
        Op::Call(Function::Exp) => arithmetic.exp(z)?,
        Op::Call(Function::Power) if !operands[1].value.is_complex() => {
            let what = "the exponent of a complex number";
            let exponent = expect_constant(&arithmetic.draft.terms, operands[1], what)?;
            arithmetic.power(z, expect_whole(exponent, operands[1].span, what)?)?
        }
        _ => {
            let complex = operands.iter().rfind(|operand| operand.value.is_complex());
            return expect_type(
                &draft.terms,
                Type::Number,
                *complex.expect("one is complex"),
            );
        }
    };
    from_parts(draft, result, span)
}

/// `abs(z)^2` needs no root. `None` for any other power.
fn even_power_of_magnitude(
    draft: &mut ProgramDraft,
    base: Value,
    exponent: Value,
    span: Span,
) -> CheckResult<Option<Value>> {
    let (Value::Varying(term), Value::Number(exponent)) = (base, exponent) else {
        return Ok(None);
    };
    let mut node = draft.terms.node(term.id);
    if let Node::Hold(held) = node {
        node = draft.terms.node(held);
    }
    let Node::Apply(Op::Call(Function::Hypot), [real, imaginary, ..]) = node else {
        return Ok(None);
    };
    if exponent < 2.0 || exponent % 2.0 != 0.0 {
        return Ok(None);
    }
    let mut arithmetic = ComplexArithmetic { draft, span };
    let parts = [real, imaginary].map(|part| Value::Varying(term.with_node(part)));
    let mut power = arithmetic.squared_magnitude(parts)?;
    if exponent > 2.0 {
        power = arithmetic.real(
            Op::Call(Function::Power),
            &[power, Value::Number(exponent / 2.0)],
        )?;
    }
    Ok(Some(power))
}

/// `real`, `imag`, `conj` or `arg`.
#[inline(never)]
pub fn apply_complex_function(
    draft: &mut ProgramDraft,
    function: ComplexFunction,
    operand: SpannedValue,
    span: Span,
) -> CheckResult<Value> {
    for_items(draft, [operand], span, |draft, [item]| {
        let number = expect_any_number(&draft.terms, item)?;
        let [real, imaginary] = draft.terms.parts(number);
        match function {
            ComplexFunction::Real => tied(draft, real, imaginary, span),
            ComplexFunction::Imaginary => tied(draft, imaginary, real, span),
            ComplexFunction::Conjugate if !number.is_complex() => Ok(number),
            ComplexFunction::Conjugate => {
                let negated = apply(draft, Op::Neg, &[imaginary], span)?;
                from_parts(draft, [real, negated], span)
            }
            ComplexFunction::Argument => {
                let sides = [imaginary.at(item.span), real.at(item.span)];
                combine(draft, Op::Call(Function::Atan2), sides, span)
            }
        }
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
    if let (Type::Complex, Type::Number | Type::Complex) | (Type::Number, Type::Complex) =
        (yes_type, no_type)
    {
        let yes_parts = draft.terms.parts(yes.value);
        let no_parts = draft.terms.parts(no.value);
        let mut of_part = |part: usize| {
            let operands = [
                condition,
                yes_parts[part].at(yes.span),
                no_parts[part].at(no.span),
            ];
            select_item(draft, operands, span)
        };
        let parts = [of_part(0)?, of_part(1)?];
        return from_parts(draft, parts, span);
    }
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
    let form_of = |term: GraphTerm| {
        let data = draft.terms.summary(term.id).data;
        (
            draft.terms.restriction(term),
            data,
            term.point_set(),
            draft.is_wide(term.id),
        )
    };
    if summary.is_constant_in_each_iteration() && form_of(yes_term) != form_of(no_term) {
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
    match_precisions(draft, &mut operands)?;
    apply(draft, op, &operands.map(|operand| operand.value), span)
}

/// A computed index stays in its expression, where it is known whether its value is used.
fn is_plain_fixed_read(summary: &NodeSummary) -> bool {
    summary.has_shift && summary.is_uniform() && !summary.has_deferred && !summary.has_wide_read
}

/// In an f32 program, an operation that varies over the grid is done in f32, which may lose a constant. One that does
/// not, and has a scalar or a reduction, is done in f64, so its fixed reads are first taken from the grid.
fn match_precisions(draft: &mut ProgramDraft, operands: &mut [SpannedValue]) -> CheckResult<()> {
    if !draft.computes_in_f32() || draft.budget.is_in_subscript() {
        return Ok(());
    }
    let mut varies = false;
    let mut has_f64 = false;
    let mut has_field = false;
    let mut is_wide = false;
    for term in operands
        .iter()
        .filter_map(|operand| operand.value.as_term())
    {
        let summary = draft.terms.summary(term.id);
        varies = varies || first_varying_axis(draft, term).is_some() || !summary.data.is_empty();
        is_wide |= summary.is_wide;
        has_f64 |= summary.has_f64;
        has_field |= summary.has_field;
    }
    if is_wide {
        return Ok(());
    }
    // An ordered block reads each plane in its turn, so nothing can be taken from the grid ahead of it.
    if has_f64 && !varies && !draft.step.blocks.is_ordered {
        for operand in operands {
            if let Value::Varying(term) = operand.value
                && is_plain_fixed_read(draft.terms.summary(term.id))
                && needs_probe(&draft.terms, term.id)
            {
                operand.value = probe(draft, term.id, Layers::default(), operand.span)?;
            }
        }
    } else if varies || has_field {
        for &operand in &*operands {
            warn_if_lost(draft, operand);
        }
    }
    Ok(())
}
