//! Writes out finite differences at unit spacing, at a point or half a point from it.

use rustc_hash::FxHashMap;

use super::apply::apply;
use super::parts::partwise;
use super::shift::shift;
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::values::expect::expect_type;
use crate::check::values::weights::DifferenceFormula;
use crate::check::values::{SpannedValue, Type, Value};
use crate::diagnostic::Span;
use crate::program::{Offset, Offsets, Op};
use crate::region::Axis;

#[derive(Default)]
pub struct Differences {
    /// Exact weights are slow to compute, so those of each formula are kept.
    weights: FxHashMap<DifferenceFormula, Vec<f64>>,
}

impl Differences {
    /// The sum over `axes` of the differences of `operand`, which may be a list.
    pub fn take(
        &mut self,
        draft: &mut ProgramDraft,
        operand: SpannedValue,
        axes: &[Axis],
        formula: DifferenceFormula,
        span: Span,
    ) -> CheckResult<Value> {
        partwise(draft, operand.value, span, &mut |draft, item| {
            expect_type(&draft.terms, Type::Number, item.at(operand.span))?;
            if formula.order == 0 && formula.halves == 0 {
                return Ok(item);
            }
            let work = if self.weights.contains_key(&formula) {
                2 * formula.radius * axes.len()
            } else {
                8 * formula.radius * formula.radius
            };
            draft.budget.work(work, span)?;
            let weights = self
                .weights
                .entry(formula)
                .or_insert_with(|| formula.weights());
            difference(draft, item, axes, formula, weights, span)
        })
    }
}

/// The weights at one distance are equal, or opposite for an odd order. So each distance takes one multiplication:
/// `laplace(u, 1)` is `-4 * u + 1 * (u[x-1] + u[x+1] + u[y-1] + u[y+1])`. An odd order has one axis.
fn difference(
    draft: &mut ProgramDraft,
    value: Value,
    axes: &[Axis],
    formula: DifferenceFormula,
    weights: &[f64],
    span: Span,
) -> CheckResult<Value> {
    let is_even = formula.order.is_multiple_of(2);
    let mut total = None;
    if is_even && formula.halves == 0 {
        total = Some(weigh(draft, weights[0] * axes.len() as f64, value, span)?);
    }
    for distance in 1..=formula.radius {
        // Round `x + 1/2` the nearest points are `x` and `x + 1`, and round `x - 1/2` they are `x - 1` and `x`.
        let back = formula.halves.max(0) - distance as i32;
        let forward = formula.halves.min(0) + distance as i32;
        let mut neighbours = None;
        for &axis in axes {
            let behind = neighbour(draft, value, axis, back, span)?;
            let ahead = neighbour(draft, value, axis, forward, span)?;
            neighbours = Some(if is_even {
                let partial = add_to(draft, neighbours, behind, span)?;
                apply(draft, Op::Add, &[partial, ahead], span)?
            } else {
                apply(draft, Op::Sub, &[ahead, behind], span)?
            });
        }
        if let Some(neighbours) = neighbours {
            let term = weigh(draft, weights[distance], neighbours, span)?;
            total = Some(add_to(draft, total, term, span)?);
        }
    }
    Ok(total.unwrap_or(Value::Number(0.0)))
}

fn neighbour(
    draft: &mut ProgramDraft,
    value: Value,
    axis: Axis,
    by: i32,
    span: Span,
) -> CheckResult<Value> {
    let mut offsets = Offsets::NONE;
    offsets.0[axis] = Offset::By(by);
    shift(draft, value, offsets, span)
}

/// The first term of a sum is not added to anything.
fn add_to(
    draft: &mut ProgramDraft,
    total: Option<Value>,
    term: Value,
    span: Span,
) -> CheckResult<Value> {
    match total {
        Some(total) => apply(draft, Op::Add, &[total, term], span),
        None => Ok(term),
    }
}

fn weigh(draft: &mut ProgramDraft, weight: f64, value: Value, span: Span) -> CheckResult<Value> {
    if weight == 1.0 {
        return Ok(value);
    }
    apply(draft, Op::Mul, &[Value::Number(weight), value], span)
}
