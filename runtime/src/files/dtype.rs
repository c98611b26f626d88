//! NumPy's real element types, converted as `astype` converts them: with one rounding.

use std::io;

use npyz::half::f16;
use npyz::{DType, Endianness, TypeChar};
use stencilc_compiler::program::{Precision, Real};

use super::invalid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dtype {
    kind: TypeChar,
    pub bytes: usize,
    big_endian: bool,
}

impl Dtype {
    pub fn new(dtype: &DType) -> io::Result<Dtype> {
        let DType::Plain(plain) = dtype else { return Err(not_real("structured records")) };
        let (kind, bytes) = (plain.type_char(), plain.size_field() as usize);
        match kind {
            TypeChar::Bool | TypeChar::Int | TypeChar::Uint | TypeChar::Float => {
                Ok(Dtype { kind, bytes, big_endian: plain.endianness() == Endianness::Big })
            }
            TypeChar::Complex => Err(not_real("complex numbers")),
            TypeChar::TimeDelta | TypeChar::DateTime => Err(not_real("dates or times")),
            TypeChar::ByteStr | TypeChar::UnicodeStr => Err(not_real("text")),
            TypeChar::Object => Err(not_real("Python objects")),
            _ => Err(not_real("raw bytes")),
        }
    }

    /// The value of `raw`, if that is one integer or boolean, and not negative.
    pub fn count(self, raw: &[u8]) -> Option<u64> {
        let mut bytes = Some(raw.to_vec()).filter(|raw| raw.len() == self.bytes && self.kind != TypeChar::Float)?;
        if !self.big_endian {
            bytes.reverse();
        }
        let is_negative = self.kind == TypeChar::Int && bytes[0] >= 0x80;
        (!is_negative).then(|| bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Converts one element of `raw`, which it may scramble, for each of `out`.
    pub fn decode<T: Real>(self, raw: &mut [u8], out: &mut [T]) {
        fn each<T, const N: usize>(raw: &[u8], out: &mut [T], convert: impl Fn([u8; N]) -> T) {
            out.iter_mut().zip(raw.as_chunks().0).for_each(|(out, bytes)| *out = convert(*bytes));
        }
        macro_rules! cast {
            ($from:ty) => {
                each(raw, out, |bytes| match T::PRECISION {
                    Precision::F32 => T::with_bits((<$from>::from_le_bytes(bytes) as f32).bits()),
                    Precision::F64 => T::round_from(<$from>::from_le_bytes(bytes) as f64),
                })
            };
        }
        if self.big_endian {
            raw.chunks_exact_mut(self.bytes).for_each(<[u8]>::reverse);
        }
        match (self.kind, self.bytes) {
            (TypeChar::Bool, _) => each(raw, out, |[byte]| T::round_from(f64::from(byte != 0))),
            (TypeChar::Int, 1) => cast!(i8),
            (TypeChar::Int, 2) => cast!(i16),
            (TypeChar::Int, 4) => cast!(i32),
            (TypeChar::Int, _) => cast!(i64),
            (TypeChar::Uint, 1) => cast!(u8),
            (TypeChar::Uint, 2) => cast!(u16),
            (TypeChar::Uint, 4) => cast!(u32),
            (TypeChar::Uint, _) => cast!(u64),
            (_, 2) => each(raw, out, |bytes| T::round_from(f16::from_le_bytes(bytes).to_f64())),
            (_, 4) => cast!(f32),
            (_, 8) => cast!(f64),
            // A file does not say which long double it holds. NumPy takes it for the host's.
            _ => each(raw, out, |bytes| long_double(u128::from_le_bytes(bytes), cfg!(target_arch = "x86_64"))),
        }
    }
}

pub fn not_real(what: &str) -> io::Error {
    invalid(format!("it holds {what}, and only real numbers or booleans can be loaded"))
}

/// Rounds an x87 extended number, or else an IEEE quadruple one.
fn long_double<T: Real>(bits: u128, x87: bool) -> T {
    let (fraction_bits, head) = if x87 { (63, (bits >> 64) as u16) } else { (112, (bits >> 112) as u16) };
    let fraction = bits & ((1 << fraction_bits) - 1);
    let magnitude = match i32::from(head & 0x7fff) {
        0 => 0.0,
        0x7fff if fraction == 0 => f64::INFINITY,
        0x7fff => f64::NAN,
        biased => {
            let (digits, least_exponent) = if T::PRECISION == Precision::F32 { (24, -149) } else { (53, -1074) };
            let (whole, exponent) = (fraction | 1 << fraction_bits, biased - 16383 - fraction_bits);
            let dropped = (fraction_bits + 1 - digits).max(least_exponent - exponent).min(fraction_bits + 2);
            let half_to_even = (1 << (dropped - 1)) - 1 + ((whole >> dropped) & 1);
            libm::scalbn(((whole + half_to_even) >> dropped) as f64, exponent + dropped)
        }
    };
    T::round_from(if head >> 15 == 1 { -magnitude } else { magnitude })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode<T: Real>(descr: &str, raw: &[u8]) -> T {
        let mut out = [T::default()];
        Dtype::new(&DType::Plain(descr.parse().unwrap())).unwrap().decode(&mut raw.to_vec(), &mut out);
        out[0]
    }

    #[test]
    fn every_kind_and_byte_order() {
        assert_eq!(decode::<f64>("|b1", &[2]), 1.0);
        assert_eq!(decode::<f64>("|i1", &[0xff]), -1.0);
        assert_eq!(decode::<f64>("|u1", &[0xff]), 255.0);
        assert_eq!(decode::<f64>(">i2", &(-300i16).to_be_bytes()), -300.0);
        assert_eq!(decode::<f64>("<u4", &u32::MAX.to_le_bytes()), 4294967295.0);
        assert_eq!(decode::<f64>("<u8", &u64::MAX.to_le_bytes()), 18446744073709551616.0);
        assert_eq!(decode::<f32>("<f2", &[1, 0x80]), -1.0 / 16777216.0);
        assert_eq!(decode::<f32>(">f8", &0.1f64.to_be_bytes()), 0.1);
    }

    #[test]
    fn a_wide_integer_is_rounded_once() {
        let just_past_a_tie = (1i64 << 60) + (1 << 36) + 1;
        assert_eq!(decode::<f32>("<i8", &just_past_a_tie.to_le_bytes()), ((1i64 << 60) + (1 << 37)) as f32);
    }

    #[test]
    fn long_doubles_are_rounded_once() {
        let x87 = |exponent: i32, digits: u64| 0xdead << 96 | ((exponent + 16383) as u128) << 64 | u128::from(digits);
        let one = 1 << 63;
        assert_eq!(long_double::<f64>(x87(1, 3 << 62) | 1 << 79, true), -3.0);
        assert_eq!(long_double::<f32>(x87(0, one + (1 << 39)), true), 1.0);
        assert_eq!(long_double::<f32>(x87(0, one + (1 << 39) + 1), true), 1.0 + f32::EPSILON);
        assert_eq!(long_double::<f64>(x87(-1075, one), true), 0.0);
        assert_eq!(long_double::<f64>(x87(-1075, one + 1), true), f64::from_bits(1));
        assert_eq!(long_double::<f64>(x87(-9000, u64::MAX), true), 0.0);
        assert_eq!(long_double::<f64>(x87(1023, u64::MAX), true), f64::INFINITY);
        assert!(long_double::<f64>(x87(16384, 3 << 62), true).is_nan());
        assert_eq!(long_double::<f64>(0x4000_8000 << 96, false), 3.0);
    }
}
