//! The real element types of files, converted as NumPy's `astype` converts them: with one rounding.

use std::ffi::c_long;
use std::io;

use half::f16;
use stencilc_compiler::program::{ElementType, Part};

use crate::element::Stored;
use crate::refusal::not_real;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NumberKind {
    Bool,
    Int,
    Uint,
    Float,
    /// IBM's hexadecimal single precision.
    Ibm,
}

/// The types whose name has no size in it: the spellings, the kind and the bytes.
const NAMED: [(&str, NumberKind, usize); 17] = [
    ("? bool bool_", NumberKind::Bool, 1),
    ("b byte", NumberKind::Int, 1),
    ("B ubyte", NumberKind::Uint, 1),
    ("h short", NumberKind::Int, 2),
    ("H ushort", NumberKind::Uint, 2),
    ("i intc", NumberKind::Int, 4),
    ("I uintc", NumberKind::Uint, 4),
    ("l long", NumberKind::Int, size_of::<c_long>()),
    ("L ulong", NumberKind::Uint, size_of::<c_long>()),
    ("q longlong", NumberKind::Int, 8),
    ("Q ulonglong", NumberKind::Uint, 8),
    ("p n int int_ intp", NumberKind::Int, size_of::<isize>()),
    ("P N uint uintp", NumberKind::Uint, size_of::<usize>()),
    ("e half", NumberKind::Float, 2),
    ("f single", NumberKind::Float, 4),
    ("d double float", NumberKind::Float, 8),
    ("g longdouble", NumberKind::Float, 16),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dtype {
    pub kind: NumberKind,
    pub bytes: usize,
    pub big_endian: bool,
}

impl Dtype {
    /// Whether its bytes are those of a `T`.
    pub fn is_native<T: Stored>(self) -> bool {
        let kind = match T::TYPE {
            ElementType::U8 => NumberKind::Uint,
            ElementType::I16 => NumberKind::Int,
            ElementType::Bf16 => return false,
            ElementType::F16 | ElementType::F32 | ElementType::F64 => NumberKind::Float,
        };
        self == Dtype {
            kind,
            bytes: size_of::<T>(),
            big_endian: cfg!(target_endian = "big"),
        }
    }

    /// From any spelling that `numpy.dtype` takes, such as `<f8`, `=f8`, `f8`, `<d` or `float64`.
    pub fn new(descr: &str) -> io::Result<Dtype> {
        let name = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
        let big_endian =
            descr.starts_with('>') || (cfg!(target_endian = "big") && !descr.starts_with('<'));
        for (spellings, kind, bytes) in NAMED {
            if spellings.split(' ').any(|known| known == name) {
                return Ok(Dtype {
                    kind,
                    bytes,
                    big_endian,
                });
            }
        }
        let letters = name
            .find(|c: char| !c.is_ascii_alphabetic())
            .unwrap_or(name.len());
        let (word, size) = name.split_at(letters);
        let (kind, bytes) = match (word, size.parse()) {
            ("b", Ok(1)) => (NumberKind::Bool, 1),
            ("i", Ok(bytes @ (1 | 2 | 4 | 8))) => (NumberKind::Int, bytes),
            ("u", Ok(bytes @ (1 | 2 | 4 | 8))) => (NumberKind::Uint, bytes),
            ("f", Ok(bytes @ (2 | 4 | 8 | 16))) => (NumberKind::Float, bytes),
            ("int", Ok(bits @ (8 | 16 | 32 | 64))) => (NumberKind::Int, bits / 8),
            ("uint", Ok(bits @ (8 | 16 | 32 | 64))) => (NumberKind::Uint, bits / 8),
            ("float", Ok(bits @ (16 | 32 | 64 | 128))) => (NumberKind::Float, bits / 8),
            ("c", Ok(_)) | ("F" | "D" | "G" | "complex", _) => {
                return Err(not_real("complex numbers"));
            }
            ("m" | "M" | "timedelta" | "datetime", _) => return Err(not_real("dates or times")),
            ("S" | "U" | "a" | "c" | "str" | "bytes", _) => return Err(not_real("text")),
            ("O" | "object", _) => return Err(not_real("Python objects")),
            ("V" | "void", _) => return Err(not_real("raw bytes")),
            _ => return Err(not_real(&format!("elements of the unknown type {descr:?}"))),
        };
        Ok(Dtype {
            kind,
            bytes,
            big_endian,
        })
    }

    /// That of each part of a complex type, in any spelling that `numpy.dtype` takes. `None` for any other type.
    pub fn of_complex_parts(descr: &str) -> Option<Dtype> {
        let name = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
        let order = &descr[..descr.len() - name.len()];
        let part = match name {
            "c8" | "F" | "csingle" | "complex64" => "f4",
            "c16" | "D" | "cdouble" | "complex" | "complex128" => "f8",
            "c32" | "G" | "clongdouble" | "complex256" => "f16",
            _ => return None,
        };
        Dtype::new(&format!("{order}{part}")).ok()
    }

    /// From what follows the name of a file of raw values, such as `f32` or `i16be`.
    pub fn of_raw(text: &str) -> Option<Dtype> {
        let text = text.to_ascii_lowercase();
        let name = text
            .strip_suffix("be")
            .or(text.strip_suffix("le"))
            .unwrap_or(&text);
        let (word, bits) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
        let (kind, bits) = match (word, bits.parse::<usize>().ok()?) {
            ("f" | "float", bits @ (16 | 32 | 64)) => (NumberKind::Float, bits),
            ("i" | "int", bits @ (8 | 16 | 32 | 64)) => (NumberKind::Int, bits),
            ("u" | "uint", bits @ (8 | 16 | 32 | 64)) => (NumberKind::Uint, bits),
            _ => return None,
        };
        Some(Dtype {
            kind,
            bytes: bits / 8,
            big_endian: text.ends_with("be"),
        })
    }

    /// The value of `raw`, if that is one integer or boolean, and not negative.
    pub fn count(self, raw: &[u8]) -> Option<u64> {
        if raw.len() != self.bytes || self.kind == NumberKind::Float {
            return None;
        }
        let mut big_end_first = raw.to_vec();
        if !self.big_endian {
            big_end_first.reverse();
        }
        let is_negative = self.kind == NumberKind::Int && big_end_first[0] >= 0x80;
        if is_negative {
            return None;
        }
        let mut value = 0;
        for byte in big_end_first {
            value = (value << 8) | u64::from(byte);
        }
        Some(value)
    }

    /// Of complex numbers whose parts have this type, moves one part of each to the start of `raw`, and gives those.
    pub fn keep_part(self, part: Part, raw: &mut [u8]) -> &[u8] {
        let length = raw.len() / 2;
        let offset = if part == Part::Imaginary {
            self.bytes
        } else {
            0
        };
        for to in (0..length).step_by(self.bytes) {
            let from = 2 * to + offset;
            raw.copy_within(from..from + self.bytes, to);
        }
        &raw[..length]
    }

    /// Converts one element of `raw` for each of `out`.
    pub fn decode<T: Stored>(self, raw: &[u8], out: &mut [T]) {
        if self.big_endian {
            self.decode_as::<T, true>(raw, out)
        } else {
            self.decode_as::<T, false>(raw, out)
        }
    }

    /// Each type and byte order has its own loop, so that the loops vectorise.
    fn decode_as<T: Stored, const BIG_ENDIAN: bool>(self, raw: &[u8], out: &mut [T]) {
        macro_rules! each {
            ($from:ty, $convert:expr) => {
                for (out, &bytes) in out.iter_mut().zip(raw.as_chunks().0) {
                    let stored = if BIG_ENDIAN {
                        <$from>::from_be_bytes(bytes)
                    } else {
                        <$from>::from_le_bytes(bytes)
                    };
                    *out = $convert(stored);
                }
            };
        }
        macro_rules! exact {
            ($from:ty) => {
                each!($from, |value: $from| T::rounded(f64::from(value)))
            };
        }
        // To go through the nearest f64 would round a wide integer twice.
        macro_rules! wide {
            ($from:ty) => {
                each!($from, |value: $from| match T::TYPE {
                    ElementType::F32 => T::of_bits((value as f32).as_bits()),
                    ElementType::F64 => T::rounded(value as f64),
                    _ => {
                        let magnitude = shortened(i128::from(value).unsigned_abs());
                        T::rounded((magnitude as f64).copysign(value as f64))
                    }
                })
            };
        }
        match (self.kind, self.bytes) {
            (NumberKind::Bool, _) => each!(u8, |byte| T::rounded(f64::from(byte != 0))),
            (NumberKind::Ibm, _) => each!(u32, |bits| T::rounded(ibm(bits))),
            (NumberKind::Int, 1) => exact!(i8),
            (NumberKind::Int, 2) => exact!(i16),
            (NumberKind::Int, 4) => exact!(i32),
            (NumberKind::Int, _) => wide!(i64),
            (NumberKind::Uint, 1) => exact!(u8),
            (NumberKind::Uint, 2) => exact!(u16),
            (NumberKind::Uint, 4) => exact!(u32),
            (NumberKind::Uint, _) => wide!(u64),
            (NumberKind::Float, 2) => exact!(f16),
            (NumberKind::Float, 4) if T::TYPE == ElementType::F32 => {
                each!(u32, |bits: u32| T::of_bits(bits.into()))
            }
            (NumberKind::Float, 4) => exact!(f32),
            (NumberKind::Float, 8) => exact!(f64),
            // A file does not say which long double it holds. NumPy takes it for the host's.
            (NumberKind::Float, _) => {
                each!(u128, |bits| long_double(bits, cfg!(target_arch = "x86_64")))
            }
        }
    }
}

/// The exact value of an IBM single, which is ±fraction · 2⁻²⁴ · 16^(exponent − 64).
///
/// For example, 0xc276a000 has the sign set, the exponent 0x42 and the fraction 0x76a000: it is −0x76.a, or −118.625.
#[inline]
fn ibm(bits: u32) -> f64 {
    let sign = bits & (1 << 31);
    let exponent = (bits >> 24) & 0x7f;
    let fraction = bits & 0xff_ffff;
    // All but the fraction is a power of two, whose f64 is built from its upper word.
    let biased_power = 4 * exponent + 1023 - 4 * 64 - 24;
    let scale = f64::from_bits(u64::from(sign | (biased_power << 20)) << 32);
    f64::from(fraction as i32) * scale
}

/// Rounds an x87 extended number, or else an IEEE quadruple one. Both have a sign and 15 bits of exponent at the top.
fn long_double<T: Stored>(bits: u128, x87: bool) -> T {
    const BIAS: i32 = 16383;
    let fraction_bits = if x87 { 63 } else { 112 };
    // x87 stores the leading 1 between the fraction and the exponent.
    let sign_and_exponent = (bits >> (fraction_bits + i32::from(x87))) as u16;
    let fraction = bits & ((1 << fraction_bits) - 1);
    let magnitude = match i32::from(sign_and_exponent & 0x7fff) {
        // Its denormals are far below the least f64.
        0 => 0.0,
        0x7fff if fraction == 0 => f64::INFINITY,
        0x7fff => f64::NAN,
        biased => {
            let significand = fraction | (1 << fraction_bits);
            let significand = if T::TYPE == ElementType::F64 {
                significand
            } else {
                shortened(significand)
            };
            nearest_f64(significand, biased - BIAS - fraction_bits)
        }
    };
    let is_negative = sign_and_exponent >> 15 == 1;
    T::rounded(if is_negative { -magnitude } else { magnitude })
}

/// Keeps the digits that an f64 has, and sets the last of those if any after it was set. A shorter type then rounds the
/// result as it would the whole number.
fn shortened(number: u128) -> u128 {
    let length = u128::BITS - number.leading_zeros();
    let dropped = length.saturating_sub(f64::MANTISSA_DIGITS);
    let is_inexact = number.trailing_zeros() < dropped;
    ((number >> dropped) | u128::from(is_inexact)) << dropped
}

/// Rounds significand · 2^exponent, with ties to even. The significand has more digits than an f64.
fn nearest_f64(significand: u128, exponent: i32) -> f64 {
    let digits = f64::MANTISSA_DIGITS as i32;
    let least_exponent = f64::MIN_EXP - digits;
    let length = significand.ilog2() as i32 + 1;
    // A denormal result keeps fewer digits. With one more dropped than there are, it is 0.
    let dropped = (length - digits)
        .max(least_exponent - exponent)
        .min(length + 1);
    // Just under half of the last kept digit, or a full half if that is odd, so that a tie carries only then.
    let is_odd = (significand >> dropped) & 1;
    let half = (1 << (dropped - 1)) - 1 + is_odd;
    libm::scalbn(((significand + half) >> dropped) as f64, exponent + dropped)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode<T: Stored>(descr: &str, raw: &[u8]) -> T {
        let mut out = [T::default()];
        Dtype::new(descr).unwrap().decode(raw, &mut out);
        out[0]
    }

    #[test]
    fn every_kind_and_byte_order() {
        assert_eq!(decode::<f64>("|b1", &[2]), 1.0);
        assert_eq!(decode::<f64>("|i1", &[0xff]), -1.0);
        assert_eq!(decode::<f64>("|u1", &[0xff]), 255.0);
        assert_eq!(decode::<f64>(">i2", &(-300i16).to_be_bytes()), -300.0);
        assert_eq!(decode::<f64>("<u4", &u32::MAX.to_le_bytes()), 4294967295.0);
        assert_eq!(
            decode::<f64>("<u8", &u64::MAX.to_le_bytes()),
            18446744073709551616.0
        );
        assert_eq!(decode::<f32>("<f2", &[1, 0x80]), -1.0 / 16777216.0);
        assert_eq!(decode::<f32>(">f8", &0.1f64.to_be_bytes()), 0.1);
    }

    #[test]
    fn every_spelling_of_a_type_means_the_same() {
        for spellings in [
            "<f8 =f8 f8 |f8 <d d =d float64 double float",
            ">f4 >f",
            "<f2 e half float16",
            "|b1 ? b1 bool <?",
            "|i1 b <i1 int8",
            "<u2 H u2 uint16",
            "<i8 q <q int64",
        ] {
            let types: Vec<_> = spellings
                .split(' ')
                .map(|descr| Dtype::new(descr).unwrap())
                .collect();
            assert!(types.iter().all(|dtype| *dtype == types[0]), "{spellings}");
        }
        assert!(
            ["", "<", "f3", "<<f8", "i16", "f8,f8"]
                .iter()
                .all(|descr| Dtype::new(descr).is_err())
        );
    }

    #[test]
    fn ibm_numbers_are_exact_over_their_whole_range() {
        assert_eq!(
            [0xc276_a000, 0x4110_0000, 0x4200_0100, 0].map(ibm),
            [-118.625, 1.0, 1.0 / 256.0, 0.0]
        );
        assert_eq!(
            [0x7f80_0000, 1].map(ibm),
            [libm::scalbn(1.0, 251), libm::scalbn(1.0, -280)]
        );
    }

    #[test]
    fn a_wide_integer_is_rounded_once() {
        let just_past_a_tie = (1i64 << 60) + (1 << 36) + 1;
        assert_eq!(
            decode::<f32>("<i8", &just_past_a_tie.to_le_bytes()),
            ((1i64 << 60) + (1 << 37)) as f32
        );
    }

    #[test]
    fn the_short_types_round_once_and_saturate() {
        let just_past_a_tie = -((1i64 << 60) + (1 << 52) + 1);
        let rounded = decode::<half::bf16>("<i8", &just_past_a_tie.to_le_bytes());
        assert_eq!(rounded.widened(), -((1i64 << 60) + (1 << 53)) as f64);
        let just_past_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        let rounded = decode::<f16>("<f8", &just_past_a_tie.to_le_bytes());
        assert_eq!(rounded.widened(), 1.0 + 2f64.powi(-10));
        assert_eq!(decode::<u8>("<i2", &(-3i16).to_le_bytes()), 0);
        assert_eq!(decode::<i16>("<u8", &u64::MAX.to_le_bytes()), i16::MAX);
    }

    #[test]
    fn long_doubles_are_rounded_once() {
        let x87 = |exponent: i32, digits: u64| {
            0xdead << 96 | ((exponent + 16383) as u128) << 64 | u128::from(digits)
        };
        let one = 1 << 63;
        assert_eq!(long_double::<f64>(x87(1, 3 << 62) | 1 << 79, true), -3.0);
        assert_eq!(long_double::<f32>(x87(0, one + (1 << 39)), true), 1.0);
        assert_eq!(
            long_double::<f32>(x87(0, one + (1 << 39) + 1), true),
            1.0 + f32::EPSILON
        );
        assert_eq!(long_double::<f64>(x87(-1075, one), true), 0.0);
        assert_eq!(
            long_double::<f64>(x87(-1075, one + 1), true),
            f64::from_bits(1)
        );
        assert_eq!(long_double::<f64>(x87(-9000, u64::MAX), true), 0.0);
        assert_eq!(long_double::<f64>(x87(1023, u64::MAX), true), f64::INFINITY);
        assert!(long_double::<f64>(x87(16384, 3 << 62), true).is_nan());
        assert_eq!(long_double::<f64>(0x4000_8000 << 96, false), 3.0);
    }
}
