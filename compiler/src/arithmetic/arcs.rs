//! The inverse circular functions. Each is a multiple of pi/2, plus or minus a small angle that a Remez fit gives.

use std::f64::consts::FRAC_PI_2;

use super::builder::Value;
use crate::program::Op;

/// `(atan(t) - t) / t^3` in `t^2`, for `|t| <= 1`.
const ATAN_F32: &[f64] = &[
    -0.33333153,
    0.19993769,
    -0.14211003,
    0.10665804,
    -0.0755184,
    0.04320821,
    -0.016366154,
    0.0029203556,
];
const ATAN_F64: &[f64] = &[
    -0.3333333333333186,
    0.19999999999755103,
    -0.14285714271337835,
    0.11111110678804711,
    -0.09090901235984442,
    0.07692212934269534,
    -0.06665860375900153,
    0.058773077761292904,
    -0.052392328159733284,
    0.04673948540556974,
    -0.040926347857248566,
    0.03406773566538213,
    -0.025826678401945635,
    0.01697789995991489,
    -0.009184445891993579,
    0.003855907915868745,
    -0.0011640451055490015,
    0.00022301599263625495,
    -2.025784949690466e-05,
];

/// `(asin(s) - s) / s^3` in `s^2`, for `|s| <= 1/2`.
const ASIN_F32: &[f64] = &[0.16666752, 0.0749528, 0.045473006, 0.024165785, 0.042189814];
const ASIN_F64: &[f64] = &[
    0.16666666666665408,
    0.07500000000336957,
    0.04464285682835183,
    0.030381959136729014,
    0.022371758043220894,
    0.01735970501301524,
    0.013885232014212205,
    0.012169238821379325,
    0.0065278441561695336,
    0.019528649616904835,
    -0.016224883255304263,
    0.03191271417050577,
];

/// `quarters * pi/2 + angle`, where `quarters` is 0, 1 or 2.
fn turned<'a>(quarters: Value<'a>, angle: Value<'a>) -> Value<'a> {
    let rounding_of_half_pi = angle
        .format()
        .pick(-4.371138828673793e-08, 6.123233995736766e-17);
    quarters.mul_add(FRAC_PI_2, quarters.mul_add(rounding_of_half_pi, angle))
}

fn small_atan(t: Value) -> Value {
    t.odd_series(t.format().pick(ATAN_F32, ATAN_F64))
}

/// Above 1, `atan(x) = pi/2 - atan(1/x)`.
pub fn atan(x: Value) -> Value {
    let steep = x.abs().above(1.0);
    let angle = small_atan(x.abs().at_most(1.0) / x.abs().at_least(1.0));
    turned(steep & 1.0, angle ^ steep.sign_bit()) | x.sign_bit()
}

pub fn atan2<'a>(y: Value<'a>, x: Value<'a>) -> Value<'a> {
    let steep = y.abs().above(x.abs());
    let short = steep.select(x.abs(), y.abs());
    let long = steep.select(y.abs(), x.abs());
    // Two zeros lie on the x axis, and two infinities on a diagonal.
    let slope = short
        .equal(long)
        .select(long.above(0.0) & 1.0, short / long);
    // -0 is on the left too.
    let left = (x.sign_bit() | 1.0).below(0.0);
    let quarters = steep.select(1.0, left & 2.0);
    let angle = small_atan(slope) ^ (steep ^ left).sign_bit();
    turned(quarters, angle) | y.sign_bit()
}

/// Whether `|x| > 1/2`, and then `acos(|x|)`, or else `asin(|x|)`.
fn small_arc(x: Value) -> (Value, Value) {
    let far = x.abs().above(0.5);
    // acos(x) = 2 asin(sqrt((1 - x) / 2)).
    let square = far.select(x.abs().mul_add(-0.5, 0.5), x * x);
    let root = square.unary(Op::Sqrt);
    let s = far.select(root + root, x.abs());
    let coefficients = x.format().pick(ASIN_F32, ASIN_F64);
    let angle = (s * square).mul_add(square.polynomial(coefficients), s);
    (far, angle)
}

pub fn asin(x: Value) -> Value {
    let (far, angle) = small_arc(x);
    turned(far & 1.0, angle ^ far.sign_bit()) | x.sign_bit()
}

pub fn acos(x: Value) -> Value {
    let (far, angle) = small_arc(x);
    // Near 1 it is the angle, near -1 it is pi less that, and in between it is `pi/2 - asin(x)`.
    let quarters = far.select(x.below(0.0) & 2.0, 1.0);
    turned(quarters, -angle ^ (far ^ x).sign_bit())
}
