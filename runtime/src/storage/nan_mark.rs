//! The mark on the NaNs that came from outside a run.
//!
//! A processor that makes a NaN, as in `0 / 0`, gives it no payload. One that is given a NaN passes its payload on.
//! So once the NaNs that a run starts with carry a mark in their payload, all that spread from them carry it too.

use stencilc_compiler::program::{Precision, Real};

/// A quiet NaN whose payload lies in the bits that f32 has too.
const MARKED_NAN: u64 = 0x7ffc_a5a0_0000_0000;
const SIGN: u64 = 1 << 63;

/// Either sign counts, since a negation keeps the payload.
pub fn is_marked(value: f64) -> bool {
    value.to_bits() & !SIGN == MARKED_NAN
}

/// The value, with the mark if it is NaN.
pub fn marked<T: Real>(value: T) -> T {
    if !value.widen().is_nan() {
        return value;
    }
    // Spelt out, because Rust does not promise that a conversion keeps a payload.
    T::with_bits(match T::PRECISION {
        Precision::F32 => 0x7fe5_2d00,
        Precision::F64 => MARKED_NAN,
    })
}
