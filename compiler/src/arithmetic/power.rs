//! `x ^ y`: products for a constant whole `y`, and otherwise `exp(y log(x))` with the special cases of C's `pow`.

use super::builder::Value;
use super::elementary::{exp_limit, exp_of_sum, ln2_parts, split_exponent, with_log_limits};
use crate::program::Op;

/// `(2 atanh(s/2) - s - s^3/12) / s^5` in `s^2`, for `|s| <= 0.3432`: a Remez fit.
const TAIL_F32: &[f64] = &[0.012500048, 0.0022302445, 0.00045739624];
const TAIL_F64: &[f64] = &[
    0.012500000000000705,
    0.002232142857039007,
    0.00043402778359313257,
    8.877824396258242e-05,
    1.8782662941077543e-05,
    4.0456587353793894e-06,
    1.006802075023301e-06,
];

/// Squares and multiplies, if `exponent` is whole and not absurdly large.
///
/// A negative power starts from the reciprocal. Every product then lies between that and the result, so none leaves
/// the range unless the result does. In `1 / x^2`, the square would be flushed to 0 for results that are still finite.
pub fn whole(x: Value, exponent: f64) -> Option<Value> {
    let count = exponent.abs() as u32;
    if f64::from(count) != exponent.abs() {
        return None;
    }
    let one = x.builder.number(1.0);
    let base = if exponent < 0.0 { one / x } else { x };
    let mut power = one;
    for bit in (0..u32::BITS - count.leading_zeros()).rev() {
        power = power * power;
        if count >> bit & 1 == 1 {
            power = power * base;
        }
    }
    Some(power)
}

/// For any exponent.
pub fn real<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    // C has `pow(-inf, y)` behave like `pow(inf, y)` for a fractional `y`, where `sqrt` would give NaN.
    let root = || {
        x.equal(f64::NEG_INFINITY)
            .select(f64::INFINITY, x)
            .unary(Op::Sqrt)
    };
    match y.constant() {
        // NumPy takes this one for a square root too.
        Some(0.5) => x.unary(Op::Sqrt),
        Some(-0.5) => (x.builder.number(1.0) / root()).abs(),
        Some(1.5) => (x * root()).abs(),
        _ => {
            let half = y * 0.5;
            let odd = y.floor().equal(y) & half.floor().not_equal(half);
            let undefined = y.floor().not_equal(y) & x.below(0.0) & x.above(f64::NEG_INFINITY);
            of_magnitude(x.abs(), y) | (odd & x.sign_bit()) | undefined
        }
    }
}

/// `x ^ y` for an `x` that is not negative.
fn of_magnitude<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let (log, log_tail) = long_log(x);
    let product = y * with_log_limits(log, x);
    // A product that is out of range has no meaningful tail.
    let tail =
        y.mul_add(log_tail, y.product_error(log)) & product.abs().below(exp_limit(x.format()));
    // 1^y and x^0 are 1, even where the product is NaN.
    exp_of_sum(product & (x.not_equal(1.0) & y.not_equal(0.0)), Some(tail))
}

/// `a + b` and its rounding error. `a` is zero or the larger.
fn exact_sum<'a>(a: Value<'a>, b: Value<'a>) -> (Value<'a>, Value<'a>) {
    let sum = a + b;
    (sum, b - (sum - a))
}

/// `log(x)` as a sum of two, with ten bits more than the precision: `exp` magnifies its error up to 745 times.
fn long_log(x: Value) -> (Value, Value) {
    let format = x.format();
    let (m, e) = split_exponent(x);
    let f = m - 1.0;

    // log(m) = s + s^3/12 + s^5 tail(s^2), with s = 2f / (2 + f).
    let inverse = x.builder.number(2.0) / (m + 1.0);
    let s = f * inverse;
    // What the rounding of `s` lost, times `(2 + f) / 2`.
    let residual = if x.builder.fma {
        (-s).mul_add(f * 0.5, f - s)
    } else {
        f - s - s * (f * 0.5) - s.product_error(f * 0.5)
    };
    let square = s * s;
    let cube = square * s;
    let cube_error = s.product_error(s).mul_add(s, square.product_error(s));
    let twelfth = format.decode(format.precision.encode(1.0 / 12.0));
    let twelfth_error = libm::fma(-twelfth, 12.0, 1.0) / 12.0;
    let tail = square
        .polynomial(format.pick(TAIL_F32, TAIL_F64))
        .mul_add(square, twelfth_error);

    let [ln2, ln2_tail] = ln2_parts(format);
    let (log_m, log_m_error) = exact_sum(s, cube * twelfth);
    let (log, log_error) = exact_sum(e * ln2, log_m);
    let small = cube_error.mul_add(twelfth, cube.product_error(twelfth)) + log_m_error + log_error;
    // The error of `s` enters through the derivative of the series.
    let small = (residual * inverse).mul_add(square.polynomial(&[1.0, 0.25, 0.0625]), small);
    exact_sum(log, cube.mul_add(tail, e.mul_add(ln2_tail, small)))
}
