//! What the maths functions need to know of f32 and f64.

use crate::program::{Precision, Real};

/// The layout of a floating-point number.
#[derive(Clone, Copy, Debug)]
pub struct FloatFormat {
    pub precision: Precision,
    /// In bits.
    pub width: u8,
    /// The stored bits of the significand.
    pub fraction: u8,
    /// The stored exponent of 1.
    pub bias: i32,
    /// The least normal number.
    pub least: f64,
    /// The greatest finite number.
    pub greatest: f64,
}

impl FloatFormat {
    pub fn of(precision: Precision) -> FloatFormat {
        match precision {
            Precision::F32 => FloatFormat {
                precision,
                width: 32,
                fraction: 23,
                bias: 127,
                least: f32::MIN_POSITIVE.into(),
                greatest: f32::MAX.into(),
            },
            Precision::F64 => FloatFormat {
                precision,
                width: 64,
                fraction: 52,
                bias: 1023,
                least: f64::MIN_POSITIVE,
                greatest: f64::MAX,
            },
        }
    }

    /// The first in f32, and the second in f64.
    pub fn pick<T>(self, single: T, double: T) -> T {
        match self.precision {
            Precision::F32 => single,
            Precision::F64 => double,
        }
    }

    pub fn is_normal(self, value: f64) -> bool {
        (self.least..=self.greatest).contains(&value.abs())
    }

    pub fn decode(self, bits: u64) -> f64 {
        self.pick(f32::with_bits(bits).widen(), f64::from_bits(bits))
    }
}

pub fn two_to(exponent: impl Into<i32>) -> f64 {
    libm::scalbn(1.0, exponent.into())
}

/// From the first to the last set bit of a normal number's significand.
pub fn significant_bits(value: f64) -> u8 {
    53 - (value.to_bits() | 1 << 52).trailing_zeros() as u8
}
