//! Bounds on the values of a body's steps, as far as its clamps show them.

use crate::program::{ElementType, Op, Precision};
use crate::schedule::{Body, Scalar};

/// The clamps of a lookup's steps lie no deeper than this.
const MAX_DEPTH: u32 = 6;

/// A value is in it, or is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ValueRange {
    pub least: f64,
    pub greatest: f64,
}

impl ValueRange {
    const ANY: ValueRange = ValueRange::new(f64::NEG_INFINITY, f64::INFINITY);

    pub const fn new(least: f64, greatest: f64) -> ValueRange {
        ValueRange { least, greatest }
    }

    pub fn of(body: &Body, precision: Precision, step: u32) -> ValueRange {
        range_of(body, precision, step, 0)
    }

    pub fn plus(self, other: ValueRange) -> ValueRange {
        ValueRange::new(self.least + other.least, self.greatest + other.greatest)
    }

    /// `factor` is positive.
    pub fn times(self, factor: f64) -> ValueRange {
        ValueRange::new(self.least * factor, self.greatest * factor)
    }

    pub fn largest_magnitude(self) -> f64 {
        self.least.abs().max(self.greatest.abs())
    }
}

/// The value of a step that is a finite constant.
pub(super) fn constant(body: &Body, precision: Precision, step: u32) -> Option<f64> {
    match body.steps[step as usize] {
        Scalar::Constant(bits) => {
            Some(ElementType::from(precision).decode(bits)).filter(|value| value.is_finite())
        }
        _ => None,
    }
}

fn range_of(body: &Body, precision: Precision, step: u32, depth: u32) -> ValueRange {
    let constant = |step| constant(body, precision, step);
    if let Some(value) = constant(step) {
        return ValueRange::new(value, value);
    }
    let Scalar::Apply(op, [a, b, c, _]) = body.steps[step as usize] else {
        return ValueRange::ANY;
    };
    if depth == MAX_DEPTH {
        return ValueRange::ANY;
    }
    let range = |operand| range_of(body, precision, operand, depth + 1);
    let product = || match (constant(a), constant(b)) {
        (Some(factor), _) if factor > 0.0 => range(b).times(factor),
        (_, Some(factor)) if factor > 0.0 => range(a).times(factor),
        _ => ValueRange::ANY,
    };
    match op {
        Op::Add => range(a).plus(range(b)),
        Op::Sub if let Some(value) = constant(b) => range(a).plus(ValueRange::new(-value, -value)),
        Op::Mul => product(),
        Op::MulAdd => product().plus(range(c)),
        // These give `b` if `a` is NaN.
        Op::Lesser => {
            let (first, second) = (range(a), range(b));
            let greatest = constant(a).map_or(second.greatest, |a| a.min(second.greatest));
            ValueRange::new(first.least.min(second.least), greatest)
        }
        Op::Greater => {
            let (first, second) = (range(a), range(b));
            let least = constant(a).map_or(second.least, |a| a.max(second.least));
            ValueRange::new(least, first.greatest.max(second.greatest))
        }
        _ => ValueRange::ANY,
    }
}
