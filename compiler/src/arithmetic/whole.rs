//! `ceil`, `round` and `sign`, with NumPy's zeros and NaNs.

use super::builder::Value;
use super::format::two_to;

pub fn ceil(x: Value) -> Value {
    -(-x).floor()
}

pub fn round(x: Value) -> Value {
    // From this size on, the last bit of a number is worth at least 1.
    let whole = two_to(x.format().fraction);
    // Adding it to a smaller number rounds the fraction away, with halves to even.
    let rounder = x.abs().below(whole) & whole;
    (x.abs() + rounder - rounder) | x.sign_bit()
}

pub fn sign(x: Value) -> Value {
    ((x.sign_bit() | 1.0) & x.not_equal(0.0)) | x.not_equal(x)
}
