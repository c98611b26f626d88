//! `exp`, `log`, and the circular and hyperbolic functions as short sequences of primitive operations, without branches
//! or tables.
//!
//! Each reduces its argument to a small interval and applies a polynomial there. The coefficients are Remez fits
//! that minimise the relative error of the whole function.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

use super::builder::Value;
use super::format::{FloatFormat, two_to};
use crate::program::{Function, Op};

/// `(exp(r) - 1 - r) / r^2` for `|r| <= ln(2) / 2`.
const EXP_F32: &[f64] = &[
    0.49999997,
    0.16666545,
    0.04166716,
    0.008366419,
    0.0013884889,
];
const EXP_F64: &[f64] = &[
    0.5000000000000004,
    0.16666666666666596,
    0.04166666666658051,
    0.008333333333386088,
    0.0013888888930595601,
    0.0001984126972576121,
    2.4801506244333422e-05,
    2.7557402061953953e-06,
    2.762570581806562e-07,
    2.5055367493179484e-08,
];

/// `(2 atanh(s) - 2s) / s^3` in `s^2`, for `|s| <= 0.1716`.
const LOG_F32: &[f64] = &[0.66666776, 0.3997754, 0.29871854];
const LOG_F64: &[f64] = &[
    0.6666666666666734,
    0.3999999999941435,
    0.28571428742468075,
    0.2222219856427264,
    0.1818356482202997,
    0.15314037058154584,
    0.1479609249113389,
];

/// `(sin(r) - r) / r^3` in `r^2`. The fits pass pi/4 (to 0.83 and 0.786), as a large argument's quadrant may be off.
const SIN_F32: &[f64] = &[-0.16666651, 0.008331894, -0.0001947979];
const SIN_F64: &[f64] = &[
    -0.16666666666666632,
    0.00833333333332234,
    -0.00019841269829746846,
    2.7557313669863307e-06,
    -2.505075453038796e-08,
    1.5896580707241388e-10,
];

/// `cos(r)` in `r^2`, on the same intervals.
const COS_F32: &[f64] = &[1.0, -0.5, 0.0416666, -0.0013886126, 2.4334136e-05];
const COS_F64: &[f64] = &[
    1.0,
    -0.5,
    0.04166666666666647,
    -0.001388888888886179,
    2.48015872839858e-05,
    -2.755731308886208e-07,
    2.0875578489640873e-09,
    -1.1353099990750855e-11,
];

/// `(sinh(x) - x) / x^3` in `x^2`, for `|x| <= 1`.
const SINH_F32: &[f64] = &[0.16666716, 0.008330284, 0.00020372182];
const SINH_F64: &[f64] = &[
    0.16666666666666669,
    0.008333333333333148,
    0.0001984126984143219,
    2.7557319156972894e-06,
    2.505212315136715e-08,
    1.6057258730836212e-10,
    7.758777228353913e-13,
];

/// Two parts that sum to ln(2). The first is so short that its product with any exponent is exact.
pub fn ln2_parts(format: FloatFormat) -> [f64; 2] {
    let (high, low) = format.pick(
        (0xb172_u64, 1.428606765330187e-06),
        (0x2c5c85fdf47, 5.497923018708371e-14),
    );
    [high as f64 * two_to(format.pick(-16, -42)), low]
}

// Parts that sum to pi/2. Without FMA, all but the last are so short that their products with the quadrant are exact.
#[allow(clippy::approx_constant)]
const HALF_PI_F32: &[f64] = &[
    1.5707963705062866,
    -4.371138828673793e-08,
    -1.7151245100058819e-15,
];
const HALF_PI_F64: &[f64] = &[FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];
const SHORT_HALF_PI_F32: &[f64] = &[
    1.57080078125,
    -4.453584551811218e-06,
    -8.706138032721356e-10,
    6.223371969669989e-14,
];
#[allow(clippy::approx_constant)]
const SHORT_HALF_PI_F64: &[f64] = &[
    1.5707963267341256,
    6.077100506303966e-11,
    2.0222662487111665e-21,
    8.4784276603689e-32,
];

/// The parts of pi/2, and the largest argument that they reduce well enough.
fn half_pi_parts(format: FloatFormat, fma: bool) -> (&'static [f64], f64) {
    if fma {
        format.pick((HALF_PI_F32, two_to(20)), (HALF_PI_F64, two_to(40)))
    } else {
        format.pick((SHORT_HALF_PI_F32, 6400.0), (SHORT_HALF_PI_F64, 1.6e6))
    }
}

/// The whole number `n` nearest to `x * factor`, and a pattern whose low bits are the integer `n + offset`.
fn nearest<'a>(x: Value<'a>, factor: f64, offset: i32) -> (Value<'a>, Value<'a>) {
    // At this size the last bit of a number is worth 1.
    let rounder = 1.5 * two_to(x.format().fraction) + f64::from(offset);
    let pattern = x.mul_add(factor, rounder);
    (pattern - rounder, pattern)
}

/// `x - multiple * c`, for a constant `c` that is the sum of `parts`. This is Cody and Waite's reduction.
fn reduce<'a>(x: Value<'a>, multiple: Value<'a>, parts: &[f64]) -> Value<'a> {
    let mut rest = x;
    for &part in parts {
        rest = (-multiple).mul_add(part, rest);
    }
    rest
}

/// As [`reduce`], but rounds only once if the products are exact.
fn reduce_closely<'a>(x: Value<'a>, multiple: Value<'a>, parts: &[f64]) -> Value<'a> {
    let mut rest = x - multiple * parts[0];
    // What the roundings of `rest` have lost.
    let mut lost = x.builder.number(0.0);
    for &part in &parts[1..] {
        let next = rest - multiple * part;
        lost = lost + (rest - next - multiple * part);
        rest = next;
    }
    rest + lost
}

/// Past this size of argument, `exp` is 0 or infinite.
pub fn exp_limit(format: FloatFormat) -> f64 {
    format.pick(105.0, 746.0)
}

pub fn exp(x: Value) -> Value {
    exp_of_sum(x, None)
}

/// `exp(x + tail)`, where `tail` is about as small as the rounding of `x`.
pub fn exp_of_sum<'a>(x: Value<'a>, tail: Option<Value<'a>>) -> Value<'a> {
    scaled_exp(x, tail, 0)
}

/// `exp(x + tail) * 2^scale`, which overflows only if the result does.
///
/// With `x = n ln(2) + r`, that is `exp(r) * 2^(n + scale)`. The power of two is made by shifting `n` into an exponent.
fn scaled_exp<'a>(x: Value<'a>, tail: Option<Value<'a>>, scale: i32) -> Value<'a> {
    let format = x.format();
    let x = x.at_least(-exp_limit(format)).at_most(exp_limit(format));
    let (n, biased) = nearest(x, LOG2_E, 2 * format.bias + scale);
    let r = reduce(x, n, &ln2_parts(format));
    let r = tail.map_or(r, |tail| r + tail);
    let exp_r = r
        .polynomial(format.pick(EXP_F32, EXP_F64))
        .mul_add(r, 1.0)
        .mul_add(r, 1.0);
    // 2^n in two normal factors, so that only the last product can overflow or underflow.
    let first = (biased >> 1) << format.fraction;
    let second = (biased << format.fraction).with(Op::IntSub, first);
    exp_r * first * second
}

/// `exp(|x|) / 2` and `exp(-|x|) / 2`.
fn half_exponentials(x: Value) -> (Value, Value) {
    let rising = scaled_exp(x.abs(), None, -1);
    (rising, x.builder.number(0.25) / rising)
}

pub fn sinh(x: Value) -> Value {
    let (rising, falling) = half_exponentials(x);
    let near_zero = x.abs().odd_series(x.format().pick(SINH_F32, SINH_F64));
    x.abs().below(1.0).select(near_zero, rising - falling) | x.sign_bit()
}

pub fn cosh(x: Value) -> Value {
    let (rising, falling) = half_exponentials(x);
    rising + falling
}

/// `m / (m + 2)` with `m = exp(2|x|) - 1`, which is found without cancellation.
pub fn tanh(x: Value) -> Value {
    let format = x.format();
    let doubled = (x.abs() + x.abs()).at_most(format.pick(20.0, 40.0));
    let (n, biased) = nearest(doubled, LOG2_E, format.bias);
    let r = reduce(doubled, n, &ln2_parts(format));
    let scale = biased << format.fraction;
    let m = (r * r)
        .mul_add(r.polynomial(format.pick(EXP_F32, EXP_F64)), r)
        .mul_add(scale, scale - 1.0);
    (m / (m + 2.0)) | x.sign_bit()
}

/// `(m, e)` with `x = m * 2^e` and `sqrt(1/2) <= m < sqrt(2)`, for a positive finite `x`. Both are always finite.
pub fn split_exponent(x: Value) -> (Value, Value) {
    let builder = x.builder;
    let format = x.format();
    let encode = |value| format.precision.encode(value);
    let unit = two_to(format.fraction);
    let denormal = x.below(format.least);
    let normal = denormal.select(x * unit, x);
    // The exponent of this pattern steps where that of `x * sqrt(2)` would.
    let moved = normal.with(
        Op::IntAdd,
        builder.bits(encode(1.0) - encode(FRAC_1_SQRT_2)),
    );
    let m = (moved & builder.bits((1 << format.fraction) - 1)).with(Op::IntAdd, FRAC_1_SQRT_2);
    let offset = unit + f64::from(format.bias);
    let e = ((moved >> format.fraction) | unit)
        - denormal.select(offset + f64::from(format.fraction), offset);
    (m, e)
}

/// Puts `log(x)` right where `x` is zero, infinite or NaN.
pub fn with_log_limits<'a>(log: Value<'a>, x: Value<'a>) -> Value<'a> {
    // The second operand wins only when it is infinite or NaN.
    x.equal(0.0).select(
        f64::NEG_INFINITY,
        log.with(Op::Greater, x - x.format().greatest),
    )
}

pub fn log(x: Value) -> Value {
    let (m, e) = split_exponent(x);
    let f = m - 1.0;
    let s = f / (m + 1.0);
    let z = s * s;
    // log(m) = 2 atanh(s), and 2s = f - s f, which leaves the rounding of `s` to a small term.
    let log_m = (-s).mul_add(
        (-z).mul_add(z.polynomial(x.format().pick(LOG_F32, LOG_F64)), f),
        f,
    );
    with_log_limits(e.mul_add(LN_2, log_m), x) | x.below(0.0)
}

pub fn sin(x: Value) -> Value {
    circular(Function::Sin, x)
}

pub fn cos(x: Value) -> Value {
    circular(Function::Cos, x)
}

pub fn tan(x: Value) -> Value {
    circular(Function::Tan, x)
}

/// For `|r| <= pi/4`.
pub fn small_sin_and_cos(r: Value) -> (Value, Value) {
    let format = r.format();
    (
        r.odd_series(format.pick(SIN_F32, SIN_F64)),
        (r * r).polynomial(format.pick(COS_F32, COS_F64)),
    )
}

/// The sine, cosine and tangent of one argument share all but their last few operations.
///
/// With `|x| = n pi/2 + r`, the last two bits of `n` choose the function of `r` and its sign:
///
/// | `n mod 4` | 0 | 1 | 2 | 3 |
/// |---|---|---|---|---|
/// | sine | `sin r` | `cos r` | `-sin r` | `-cos r` |
/// | cosine | `cos r` | `-sin r` | `-cos r` | `sin r` |
fn circular(function: Function, x: Value) -> Value {
    let builder = x.builder;
    let format = x.format();
    let (parts, limit) = half_pi_parts(format, builder.fma);
    let (n, quadrant) = nearest(x.abs(), FRAC_2_PI, 0);
    // The tangent magnifies the errors of `r`, and without FMA there are more of them.
    let r = if function == Function::Tan && !builder.fma {
        reduce_closely(x.abs(), n, parts)
    } else {
        reduce(x.abs(), n, parts)
    };
    let (sin_r, cos_r) = small_sin_and_cos(r);

    // Bit 0 of `n` as a condition, and bit 1 as a sign bit.
    let odd = builder.bits(0).with(Op::IntSub, quadrant & builder.bits(1));
    let second_half = quadrant << (format.width - 2);
    let sin = odd.select(cos_r, sin_r);
    let cos = odd.select(sin_r, cos_r);
    let (value, flip) = match function {
        Function::Sin => (sin, second_half ^ x),
        Function::Cos => (cos, second_half ^ odd),
        _ => (sin / cos, odd ^ x),
    };
    builder.apply(
        Op::Patch(function),
        &[x, x, x.abs().above(limit), value ^ flip.sign_bit()],
    )
}
