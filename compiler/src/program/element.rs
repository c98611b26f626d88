//! The types in which fields are stored.

use std::fmt;

use half::{bf16, f16};

use super::real::{Precision, Real};

/// In their order, each of the last two holds all values of those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ElementType {
    U8,
    I16,
    F16,
    Bf16,
    F32,
    #[default]
    F64,
}

impl From<Precision> for ElementType {
    fn from(precision: Precision) -> ElementType {
        ElementType::of_precision(precision)
    }
}

impl ElementType {
    pub const ALL: [ElementType; 6] = {
        use ElementType::*;
        [F16, Bf16, F32, F64, U8, I16]
    };

    pub const fn of_precision(precision: Precision) -> ElementType {
        match precision {
            Precision::F32 => ElementType::F32,
            Precision::F64 => ElementType::F64,
        }
    }

    /// As a program writes it.
    pub fn name(self) -> &'static str {
        match self {
            ElementType::U8 => "u8",
            ElementType::I16 => "i16",
            ElementType::F16 => "f16",
            ElementType::Bf16 => "bf16",
            ElementType::F32 => "f32",
            ElementType::F64 => "f64",
        }
    }

    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            ElementType::U8 => 1,
            ElementType::I16 | ElementType::F16 | ElementType::Bf16 => 2,
            ElementType::F32 => 4,
            ElementType::F64 => 8,
        }
    }

    pub fn is_whole_number(self) -> bool {
        matches!(self, ElementType::U8 | ElementType::I16)
    }

    /// Whether storing can change a value of this precision.
    pub fn rounds(self, precision: Precision) -> bool {
        self != ElementType::F64 && self != precision.into()
    }

    /// The bits of `value` rounded once to nearest, with ties to even. Whole numbers saturate, and take NaN as 0.
    #[inline]
    pub fn encode(self, value: f64) -> u64 {
        match self {
            ElementType::U8 => u64::from(value.round_ties_even() as u8),
            ElementType::I16 => u64::from(value.round_ties_even() as i16 as u16),
            ElementType::F16 => f16::from_f32(rounded_to_odd(value)).to_bits().into(),
            ElementType::Bf16 => bf16::from_f32(rounded_to_odd(value)).to_bits().into(),
            ElementType::F32 => (value as f32).to_bits().into(),
            ElementType::F64 => value.to_bits(),
        }
    }

    /// The value of the low bits.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            ElementType::U8 => f64::from(bits as u8),
            ElementType::I16 => f64::from(bits as i16),
            ElementType::F16 => f16::from_bits(bits as u16).to_f64(),
            ElementType::Bf16 => f64::from(f32::from_bits((bits as u32) << 16)),
            ElementType::F32 => f64::from(f32::from_bits(bits as u32)),
            ElementType::F64 => f64::from_bits(bits),
        }
    }

    /// The value beyond a `-reflect` or `-mirror` boundary. `twice` and the difference are each rounded to this type,
    /// except that whole numbers take `twice` as it is.
    #[inline]
    pub fn opposite<T: Real>(self, twice: f64, value: T) -> T {
        if self == T::PRECISION.into() {
            return T::round_from(twice) - value;
        }
        let twice = if self.is_whole_number() {
            twice
        } else {
            self.round(twice)
        };
        T::round_from(self.round(twice - value.widen()))
    }

    /// What is read back once `value` has been stored.
    #[inline]
    pub fn round(self, value: f64) -> f64 {
        self.decode(self.encode(value))
    }
}

/// Of the two f32 round an inexact value, the one whose last bit is set. It is never a tie of a shorter type, so a
/// second rounding gives what one alone would.
#[inline]
fn rounded_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let went_outwards = f64::from(nearest).abs() > value.abs();
    let towards_zero = nearest.to_bits() - u32::from(went_outwards);
    f32::from_bits(towards_zero | 1)
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
