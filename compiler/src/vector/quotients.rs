//! Moves some divisions from a busy divider to the multipliers, with the same bits.
//!
//! A few steps of Newton's method make two candidates that enclose the rounded quotient. Nearly always they are equal,
//! and so right. Otherwise, and wherever a step overflows or underflows, the divider has the last word.
//!
//! For `a / b` the reciprocal `y` is made too small by a share `d`, between 0.87 and 1.13 of [`BIAS`]. With `q = a y`,
//! the correction `w = (a - b q) y` is too small by that share too. So `a / b` lies between `q + w` and
//! `q + w (1 + 2 BIAS)`, and rounding keeps that order.

use super::code::{Kind, Value};
use super::writer::Writer;
use crate::program::Op;
use crate::schedule::{Body, Scalar};

/// Eight times the error that one cubic step leaves of an estimate with 14 bits.
const BIAS: f64 = 1.0 / (1u64 << 39) as f64;
/// With such a numerator the remainder cannot underflow unless the correction does.
const NUMERATORS: std::ops::RangeInclusive<f64> = 1e-30..=1e30;
/// What an iteration and a divide take of the arithmetic pipes, in plain operations.
const ITERATION: f64 = 14.0;
const DIVIDE: f64 = 3.0;
/// Long kernels keep those pipes only so busy.
const PIPES_BUSY: f64 = 0.8;

/// The steps of an f64 body that are best iterated, if a divide takes as long as `divide_cost` plain operations. Their
/// numerators are constants: a field may be 0 in large parts, which would pay for both ways.
pub(super) fn to_iterate(body: &Body, divide_cost: f64) -> Vec<usize> {
    let count = |is_it: fn(Op) -> bool| {
        body.steps
            .iter()
            .filter(|step| matches!(step, Scalar::Apply(op, _) if is_it(*op)))
            .count() as f64
    };
    let divides = count(|op| matches!(op, Op::Div | Op::Sqrt));
    let (divider, pipes) = (
        divides * divide_cost,
        count(|_| true) + divides * (DIVIDE - 1.0),
    );
    let wanted =
        ((divider * PIPES_BUSY - pipes) / (divide_cost * PIPES_BUSY + ITERATION - DIVIDE)) as usize;
    let suits = |&step: &usize| match body.steps[step] {
        Scalar::Apply(Op::Div, [numerator, ..]) => {
            matches!(body.steps[numerator as usize], Scalar::Constant(bits) if NUMERATORS.contains(&f64::from_bits(bits).abs()))
        }
        _ => false,
    };
    let suited: Vec<_> = (0..body.steps.len()).filter(suits).collect();
    // Spread evenly, so that both units have work all through a turn.
    let taken = wanted.min(suited.len());
    (0..taken)
        .map(|number| suited[number * suited.len() / taken])
        .collect()
}

pub(super) fn iterated(writer: &mut Writer, numerator: Value, divisor: Value) -> Value {
    let [below_one, above_one] = [1.0 - BIAS, 1.0 + 2.0 * BIAS]
        .map(|value| writer.push(Kind::Constant(value.to_bits()), &[]));
    let estimate = writer.push(Kind::Estimate, &[divisor]);
    let error = writer.apply(Op::NegMulAdd, &[divisor, estimate, below_one]);
    let series = writer.apply(Op::MulAdd, &[error, error, error]);
    let reciprocal = writer.apply(Op::MulAdd, &[estimate, series, estimate]);
    let rough = writer.apply(Op::Mul, &[numerator, reciprocal]);
    let remainder = writer.apply(Op::NegMulAdd, &[divisor, rough, numerator]);
    let correction = writer.apply(Op::Mul, &[remainder, reciprocal]);
    let near = writer.apply(Op::Add, &[rough, correction]);
    let far = writer.apply(Op::MulAdd, &[correction, above_one, rough]);
    writer.push(Kind::Confirm, &[near, far, correction, numerator, divisor])
}
