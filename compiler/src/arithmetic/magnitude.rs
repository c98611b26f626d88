//! The magnitude of a complex number. Its parts are scaled by a power of two, which is exact.

use super::builder::Value;
use crate::program::Op;

/// For a larger magnitude of `2^e` or a little more, `2^floor(-e/2)`. That is a normal number for every `e`.
pub fn root_scale<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let format = a.format();
    // The bits of infinity are those of the exponent.
    let power = (a & f64::INFINITY).with(Op::Greater, b & f64::INFINITY);
    let three_biases = a.builder.bits((3 * format.bias as u64) << format.fraction);
    (three_biases.with(Op::IntSub, power) >> 1) & f64::INFINITY
}

pub fn hypot<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let format = a.format();
    let scale = root_scale(a, b);
    let two_biases = a.builder.bits((2 * format.bias as u64) << format.fraction);
    let reciprocal = two_biases.with(Op::IntSub, scale);
    let a = a * scale * scale;
    let b = b * scale * scale;
    (a * a + b * b).unary(Op::Sqrt) * reciprocal * reciprocal
}
