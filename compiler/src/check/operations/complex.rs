//! The arithmetic of complex numbers, written out in real operations.
//!
//! A part that is the constant 0 is left out of sums and products. So `u + 1j * v` costs nothing, and `1j * z` one sign.

use super::apply::apply;
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::values::{Parts, Value};
use crate::diagnostic::Span;
use crate::program::{Function, Op};

const ZERO: Value = Value::Number(0.0);
const ONE: Value = Value::Number(1.0);

pub struct ComplexArithmetic<'d> {
    pub draft: &'d mut ProgramDraft,
    pub span: Span,
}

fn is_zero(part: Value) -> bool {
    matches!(part, Value::Number(0.0))
}

/// One part always stays, so a product keeps the reads of both its factors.
fn without_zero([real, imaginary]: Parts) -> [Option<Value>; 2] {
    if is_zero(imaginary) {
        [Some(real), None]
    } else if is_zero(real) {
        [None, Some(imaginary)]
    } else {
        [Some(real), Some(imaginary)]
    }
}

impl ComplexArithmetic<'_> {
    pub fn real(&mut self, op: Op, operands: &[Value]) -> CheckResult<Value> {
        apply(self.draft, op, operands, self.span)
    }

    /// `op` is a product or a quotient, and `None` stands for 0.
    fn term(&mut self, op: Op, a: Option<Value>, b: Option<Value>) -> CheckResult<Option<Value>> {
        match (a, b) {
            (Some(a), Some(b)) => self.real(op, &[a, b]).map(Some),
            _ => Ok(None),
        }
    }

    /// `op` is a sum or a difference, and `None` stands for 0.
    fn total(&mut self, op: Op, a: Option<Value>, b: Option<Value>) -> CheckResult<Value> {
        match (a, b) {
            (Some(a), Some(b)) => self.real(op, &[a, b]),
            (None, Some(b)) if op == Op::Sub => self.real(Op::Neg, &[b]),
            _ => Ok(a.or(b).unwrap_or(ZERO)),
        }
    }

    pub fn negate(&mut self, [a, b]: Parts) -> CheckResult<Parts> {
        Ok([self.real(Op::Neg, &[a])?, self.real(Op::Neg, &[b])?])
    }

    /// `op` is a sum or a difference.
    pub fn add(&mut self, op: Op, z: Parts, w: Parts) -> CheckResult<Parts> {
        let mut of_parts = |a: Value, b: Value| match (a, b) {
            (Value::Varying(_), _) if is_zero(b) => Ok(a),
            (_, Value::Varying(_)) if is_zero(a) && op == Op::Add => Ok(b),
            _ => self.real(op, &[a, b]),
        };
        Ok([of_parts(z[0], w[0])?, of_parts(z[1], w[1])?])
    }

    pub fn multiply(&mut self, z: Parts, w: Parts) -> CheckResult<Parts> {
        let [a, b] = without_zero(z);
        let [c, d] = without_zero(w);
        let ac = self.term(Op::Mul, a, c)?;
        let bd = self.term(Op::Mul, b, d)?;
        let ad = self.term(Op::Mul, a, d)?;
        let bc = self.term(Op::Mul, b, c)?;
        Ok([self.total(Op::Sub, ac, bd)?, self.total(Op::Add, ad, bc)?])
    }

    fn times_real(&mut self, z: Parts, factor: Value) -> CheckResult<Parts> {
        self.multiply(z, [factor, ZERO])
    }

    fn over_real(&mut self, z: Parts, divisor: Value) -> CheckResult<Parts> {
        let mut quotient = [ZERO; 2];
        for (result, part) in quotient.iter_mut().zip(without_zero(z)) {
            *result = self.term(Op::Div, part, Some(divisor))?.unwrap_or(ZERO);
        }
        Ok(quotient)
    }

    /// A power of two, and `z` times its square, whose magnitude is near 1.
    fn scaled_to_one(&mut self, z: Parts) -> CheckResult<(Value, Parts)> {
        let scale = self.real(Op::Call(Function::RootScale), &z)?;
        let half_way = self.times_real(z, scale)?;
        Ok((scale, self.times_real(half_way, scale)?))
    }

    pub fn squared_magnitude(&mut self, [a, b]: Parts) -> CheckResult<Value> {
        let squares = [self.real(Op::Mul, &[a, a])?, self.real(Op::Mul, &[b, b])?];
        self.real(Op::Add, &squares)
    }

    pub fn divide(&mut self, z: Parts, w: Parts) -> CheckResult<Parts> {
        match without_zero(w) {
            [Some(real), None] => return self.over_real(z, real),
            [None, Some(imaginary)] => {
                let turned = self.multiply(z, [ZERO, Value::Number(-1.0)])?;
                return self.over_real(turned, imaginary);
            }
            _ => {}
        }
        // The scale goes in before the product and again after it, so each step lies between `z` and the result.
        let (scale, [c, d]) = self.scaled_to_one(w)?;
        let norm = self.squared_magnitude([c, d])?;
        let weight = self.real(Op::Div, &[scale, norm])?;
        let conjugate = [c, self.real(Op::Neg, &[d])?];
        let factor = self.times_real(conjugate, weight)?;
        let product = self.multiply(z, factor)?;
        self.times_real(product, scale)
    }

    fn square(&mut self, z: Parts) -> CheckResult<Parts> {
        let [Some(a), Some(b)] = without_zero(z) else {
            return self.multiply(z, z);
        };
        let squares = [self.real(Op::Mul, &[a, a])?, self.real(Op::Mul, &[b, b])?];
        let product = self.real(Op::Mul, &[a, b])?;
        Ok([
            self.real(Op::Sub, &squares)?,
            self.real(Op::Mul, &[Value::Number(2.0), product])?,
        ])
    }

    pub fn power(&mut self, z: Parts, exponent: i64) -> CheckResult<Parts> {
        if exponent == 0 {
            // It is 1, but keeps the reads of both parts.
            let both = self.real(Op::Add, &z)?;
            return Ok([self.real(Op::Call(Function::Power), &[both, ZERO])?, ZERO]);
        }
        let base = if exponent < 0 {
            self.divide([ONE, ZERO], z)?
        } else {
            z
        };
        let bits = exponent.unsigned_abs();
        let mut result = base;
        for bit in (0..bits.ilog2()).rev() {
            result = self.square(result)?;
            if bits >> bit & 1 == 1 {
                result = self.multiply(result, base)?;
            }
        }
        Ok(result)
    }

    pub fn exp(&mut self, [a, b]: Parts) -> CheckResult<Parts> {
        let magnitude = self.real(Op::Call(Function::Exp), &[a])?;
        let direction = [
            self.real(Op::Call(Function::Cos), &[b])?,
            self.real(Op::Call(Function::Sin), &[b])?,
        ];
        self.times_real(direction, magnitude)
    }

    /// The root whose real part is not negative. Its larger part comes from a sum that cannot cancel, and the smaller
    /// one from `2 * larger * smaller = b`.
    pub fn sqrt(&mut self, z @ [a, b]: Parts) -> CheckResult<Parts> {
        let is_left = self.real(Op::Less, &[a, ZERO])?;
        let (scale, scaled) = self.scaled_to_one(z)?;
        let norm = self.squared_magnitude(scaled)?;
        let magnitude = self.real(Op::Sqrt, &[norm])?;
        // `abs` would have the derivative 0 on the imaginary axis, where the root is smooth.
        let width = self.negated_where(is_left, scaled[0])?;
        let sum = self.real(Op::Add, &[magnitude, width])?;
        let mean = self.real(Op::Mul, &[Value::Number(0.5), sum])?;
        let root = self.real(Op::Sqrt, &[mean])?;
        let larger = self.real(Op::Div, &[root, scale])?;

        let is_origin = self.real(Op::Equal, &[larger, ZERO])?;
        let twice = self.real(Op::Add, &[larger, larger])?;
        let divisor = self.real(Op::Select, &[is_origin, ONE, twice])?;
        let smaller = self.real(Op::Div, &[b, divisor])?;

        let is_below = self.has_minus_sign(b)?;
        let real_on_the_left = self.negated_where(is_below, smaller)?;
        let imaginary_on_the_left = self.negated_where(is_below, larger)?;
        Ok([
            self.real(Op::Select, &[is_left, real_on_the_left, larger])?,
            self.real(Op::Select, &[is_left, imaginary_on_the_left, smaller])?,
        ])
    }

    fn negated_where(&mut self, condition: Value, part: Value) -> CheckResult<Value> {
        let negated = self.real(Op::Neg, &[part])?;
        self.real(Op::Select, &[condition, negated, part])
    }

    /// It holds for -0 too, which lies below the cut of the square root.
    fn has_minus_sign(&mut self, part: Value) -> CheckResult<Value> {
        let reciprocal = self.real(Op::Div, &[ONE, part])?;
        let tests = [
            self.real(Op::Less, &[part, ZERO])?,
            self.real(Op::Less, &[reciprocal, ZERO])?,
        ];
        self.real(Op::Or, &tests)
    }

    /// `op` is `==` or `!=`.
    pub fn compare(&mut self, op: Op, [a, b]: Parts, [c, d]: Parts) -> CheckResult<Value> {
        let tests = [self.real(op, &[a, c])?, self.real(op, &[b, d])?];
        self.real(if op == Op::Equal { Op::And } else { Op::Or }, &tests)
    }
}
