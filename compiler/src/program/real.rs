//! The two element types.

use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    F32,
    #[default]
    F64,
}

impl Precision {
    pub fn bytes(self) -> usize {
        match self {
            Precision::F32 => 4,
            Precision::F64 => 8,
        }
    }

    /// All the bits of a number.
    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - 8 * self.bytes())
    }

    /// The bits of `value` rounded to this precision.
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Precision::F32 => (value as f32).bits(),
            Precision::F64 => value.bits(),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "f{}", 8 * self.bytes())
    }
}

/// `f32` or `f64`.
pub trait Real:
    Copy
    + Default
    + PartialOrd
    + fmt::Debug
    + Send
    + Sync
    + 'static
    + zerocopy::FromBytes
    + zerocopy::IntoBytes
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const PRECISION: Precision;
    /// The least normal number.
    const LEAST: Self;

    fn round_from(value: f64) -> Self;
    fn widen(self) -> f64;
    /// Keeps the low bits.
    fn with_bits(bits: u64) -> Self;
    fn bits(self) -> u64;
    fn is_nan(self) -> bool;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
}

macro_rules! real {
    ($float:ty, $bits:ty, $precision:expr) => {
        impl Real for $float {
            const PRECISION: Precision = $precision;
            const LEAST: Self = Self::MIN_POSITIVE;

            #[inline]
            fn round_from(value: f64) -> Self {
                value as $float
            }
            #[inline]
            fn is_nan(self) -> bool {
                <$float>::is_nan(self)
            }
            #[inline]
            fn widen(self) -> f64 {
                self as f64
            }
            #[inline]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }
            #[inline]
            fn bits(self) -> u64 {
                self.to_bits() as u64
            }
            #[inline]
            fn abs(self) -> Self {
                self.abs()
            }
            #[inline]
            fn sqrt(self) -> Self {
                self.sqrt()
            }
            #[inline]
            fn floor(self) -> Self {
                self.floor()
            }
            #[inline]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }
        }
    };
}

real!(f32, u32, Precision::F32);
real!(f64, u64, Precision::F64);
