//! Applies one operation to numbers and conditions, and any work to lists item by item.

use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::errors::limits::with_stack;
use crate::check::errors::wording::show;
use crate::check::values::expect::unequal_lengths;
use crate::check::values::{
    GraphTerm, RestrictionId, SpannedValue, Value, is_comparison, truth_bits,
};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{MAX_OPERANDS, Node, NodeId, Op, PointSetId, Precision};

/// Applies `op` to operands of the right types, now if they are all constant.
pub fn apply(
    draft: &mut ProgramDraft,
    op: Op,
    operands: &[Value],
    span: Span,
) -> CheckResult<Value> {
    if let Some(folded) = fold(op, operands) {
        return Ok(folded);
    }
    draft.budget.operation(span)?;
    let size_before = draft.terms.size();
    let mut ids = [NodeId(0); MAX_OPERANDS];
    let mut set = None;
    let mut restriction = RestrictionId::NONE;
    for (id, &operand) in ids.iter_mut().zip(operands) {
        let term = draft.terms.term(operand);
        *id = term.id;
        set = common_set(draft, set, term.point_set(), span)?;
        restriction = draft.terms.intersect(restriction, term.restriction);
    }
    let id = draft.terms.add(Node::Apply(op, ids));
    let growth = draft.terms.size() - size_before;
    draft.budget.work(NODE_WORK * growth, span)?;
    Ok(Value::Varying(GraphTerm::new(id, set, restriction)))
}

/// The point set of what is made of two values.
pub fn common_set(
    draft: &ProgramDraft,
    one: Option<PointSetId>,
    other: Option<PointSetId>,
    span: Span,
) -> CheckResult<Option<PointSetId>> {
    if let (Some(one), Some(other)) = (one, other)
        && one != other
    {
        let one = draft.point_sets.name(one);
        let other = draft.point_sets.name(other);
        let message = format!("this mixes values at the points `{one}` and `{other}`");
        return Diagnostic::error(span, message)
            .label("two point sets")
            .into();
    }
    Ok(one.or(other))
}

/// `None` unless all operands are constant.
fn fold(op: Op, operands: &[Value]) -> Option<Value> {
    let mut numbers = [0.0; MAX_OPERANDS];
    for (number, operand) in numbers.iter_mut().zip(operands) {
        *number = match *operand {
            Value::Number(number) => number,
            Value::Truth(truth) => f64::from_bits(truth_bits(truth)),
            Value::Varying(_) | Value::Complex { .. } | Value::List { .. } | Value::Callee(_) => {
                return None;
            }
        };
    }
    let result = op.apply(&numbers[..operands.len()]);
    let is_condition = is_comparison(op) || matches!(operands.last(), Some(Value::Truth(_)));
    Some(if is_condition {
        Value::Truth(result.to_bits() != 0)
    } else {
        Value::Number(result)
    })
}

/// Does `work` on operands that are no lists. Otherwise it goes through their items, at any depth, and gives a list.
pub fn itemwise<const N: usize>(
    draft: &mut ProgramDraft,
    operands: [Value; N],
    span: Span,
    work: &mut impl FnMut(&mut ProgramDraft, [Value; N]) -> CheckResult<Value>,
) -> CheckResult<Value> {
    let mut lengths = operands
        .iter()
        .filter_map(|&operand| draft.lists.length(operand));
    let Some(length) = lengths.next() else {
        return work(draft, operands);
    };
    if let Some(other) = lengths.find(|&other| other != length) {
        return unequal_lengths(length, other, span).into();
    }
    with_stack(|| {
        draft.budget.list(length, span)?;
        let mut results = Vec::with_capacity(length);
        for position in 0..length {
            let items =
                operands.map(|operand| draft.lists.item(&mut draft.terms, operand, position));
            results.push(itemwise(draft, items, span, work)?);
        }
        Ok(draft.lists.add(results))
    })
}

/// Warns if a value, which is about to be rounded to the precision in use, is a constant that this loses.
pub fn warn_if_lost(draft: &mut ProgramDraft, SpannedValue { value, span }: SpannedValue) {
    let (Precision::F32, Value::Number(number)) = (draft.precision, value) else {
        return;
    };
    let becomes = match number as f32 {
        0.0 if number != 0.0 => "0",
        rounded if rounded.is_infinite() && number.is_finite() => "infinite",
        _ => return,
    };
    if draft.log.has_warning_at(span) {
        return;
    }
    let warning = Diagnostic::warning(span, format!("this constant becomes {becomes} in f32"))
        .label(format!("this is {}", show(number)))
        .help("f32 holds 1.2e-38 to 3.4e38: change the units, combine the constants first, or use `precision f64`");
    draft.log.warn(span, warning);
}
