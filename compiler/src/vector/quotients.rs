//! Moves some divisions from a busy divider to the multipliers, with the same bits.
//!
//! A few steps of Newton's method make two candidates that enclose the rounded quotient. Nearly always they are equal,
//! and so right. Otherwise, and wherever a step overflows or underflows, the divider has the last word.
//!
//! For `a / b` the reciprocal `y` is made too small by a share `d`, between 0.87 and 1.13 of [`BIAS`]. With `q = a y`,
//! the correction `w = (a - b q) y` is too small by that share too. So `a / b` lies between `q + w` and
//! `q + w (1 + 2 BIAS)`, and rounding keeps that order.

use super::costs::DivisionCosts;
use super::instruction::{ValueId, VectorOp};
use super::writer::RowWriter;
use crate::program::Op;
use crate::schedule::{Body, Scalar};

/// Eight times the error that one cubic step leaves of an estimate with 14 bits.
const BIAS: f64 = 1.0 / (1u64 << 39) as f64;
/// With such a numerator the remainder cannot underflow unless the correction does.
const NUMERATORS: std::ops::RangeInclusive<f64> = 1e-30..=1e30;

/// The steps of an f64 body that are best iterated, in ascending order.
pub(super) fn to_iterate(body: &Body, costs: &DivisionCosts) -> Vec<usize> {
    let suited: Vec<_> = (0..body.steps.len())
        .filter(|&step| can_be_iterated(body, step))
        .collect();
    // Spread evenly, so that both units have work all through a turn.
    let taken = divides_to_move(body, costs).min(suited.len());
    (0..taken)
        .map(|number| suited[number * suited.len() / taken])
        .collect()
}

/// The numerator must be a constant: a field may be 0 in large parts, which would pay for both ways of dividing.
fn can_be_iterated(body: &Body, step: usize) -> bool {
    let Scalar::Apply(Op::Div, [numerator, ..]) = body.steps[step] else {
        return false;
    };
    let Scalar::Constant(bits) = body.steps[numerator as usize] else {
        return false;
    };
    NUMERATORS.contains(&f64::from_bits(bits).abs())
}

/// How many divides must leave the divider for it to take no longer than the arithmetic pipes.
fn divides_to_move(body: &Body, costs: &DivisionCosts) -> usize {
    let mut operations = 0.0;
    let mut divides = 0.0;
    for step in &body.steps {
        if let Scalar::Apply(op, _) = step {
            operations += 1.0;
            divides += f64::from(matches!(op, Op::Div | Op::Sqrt));
        }
    }
    // The operations that the pipes could do while they wait for the divider.
    let pipe_work = operations + divides * (costs.divide_in_pipes - 1.0);
    let idle = divides * costs.divider * costs.pipe_utilization - pipe_work;
    // Each divide that moves both shortens the wait and adds to their work.
    let idle_used =
        costs.divider * costs.pipe_utilization + costs.iteration_in_pipes - costs.divide_in_pipes;
    (idle / idle_used) as usize
}

/// Writes `numerator / divisor` as the header describes.
pub(super) fn iterated(writer: &mut RowWriter, numerator: ValueId, divisor: ValueId) -> ValueId {
    let below_one = writer.push(VectorOp::Constant((1.0 - BIAS).to_bits()), &[]);
    let above_one = writer.push(VectorOp::Constant((1.0 + 2.0 * BIAS).to_bits()), &[]);
    let estimate = writer.push(VectorOp::Estimate, &[divisor]);
    let error = writer.apply(Op::NegMulAdd, &[divisor, estimate, below_one]);
    let series = writer.apply(Op::MulAdd, &[error, error, error]);
    let reciprocal = writer.apply(Op::MulAdd, &[estimate, series, estimate]);
    let rough = writer.apply(Op::Mul, &[numerator, reciprocal]);
    let remainder = writer.apply(Op::NegMulAdd, &[divisor, rough, numerator]);
    let correction = writer.apply(Op::Mul, &[remainder, reciprocal]);
    let near = writer.apply(Op::Add, &[rough, correction]);
    let far = writer.apply(Op::MulAdd, &[correction, above_one, rough]);
    writer.push(
        VectorOp::Confirm,
        &[near, far, correction, numerator, divisor],
    )
}
