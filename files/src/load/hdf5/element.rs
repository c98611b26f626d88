//! The types of HDF5's numbers.
//!
//! The library tells only their size and byte order, so they are read from the datatype message here. An integer may
//! use only some of its bits, and a floating-point number may divide its bits in any way, as bfloat16 does.

use std::io;

use crate::dtype::{Dtype, NumberKind};
use crate::element::{Stored, number_bytes};
use crate::refusal::{invalid, not_real};

const INTEGER: u8 = 0;
const FLOAT: u8 = 1;
const TEXT: u8 = 3;
/// Such as the booleans of PyTables.
const BIT_FIELD: u8 = 4;
const COMPOUND: u8 = 6;
/// Such as the booleans of h5py.
const ENUMERATION: u8 = 8;
const VARIABLE_LENGTH: u8 = 9;

/// Some neighbouring bits, counted from the least significant.
#[derive(Clone, Copy, PartialEq)]
struct Bits {
    first: u32,
    count: u32,
}

impl Bits {
    fn fit_in(self, bytes: usize) -> bool {
        self.count > 0 && self.first + self.count <= 8 * bytes as u32
    }

    fn of(self, word: u64) -> u64 {
        (word >> self.first) & (u64::MAX >> (64 - self.count))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    /// As NumPy has it.
    Usual,
    Integer(Bits),
    Float {
        sign: Bits,
        exponent: Bits,
        fraction: Bits,
        bias: u32,
    },
}

#[derive(Clone, Copy)]
pub struct ElementType {
    /// The kind, the size and the byte order. It decodes the element only if that [`ElementType::is_usual`].
    pub dtype: Dtype,
    encoding: Encoding,
    /// Whether an element is a real and an imaginary part. All the above is then of each.
    pub is_complex: bool,
}

/// IEEE 754's division of a number of this size.
fn ieee(bytes: usize) -> Option<Encoding> {
    let (exponent, fraction) = match bytes {
        2 => (5, 10),
        4 => (8, 23),
        8 => (11, 52),
        _ => return None,
    };
    Some(Encoding::Float {
        sign: Bits {
            first: exponent + fraction,
            count: 1,
        },
        exponent: Bits {
            first: fraction,
            count: exponent,
        },
        fraction: Bits {
            first: 0,
            count: fraction,
        },
        bias: (1 << (exponent - 1)) - 1,
    })
}

/// A little-endian field of a datatype message.
fn field(message: &[u8], start: usize, bytes: usize) -> io::Result<u32> {
    let field = message
        .get(start..start + bytes)
        .ok_or_else(|| invalid("its type is damaged"))?;
    Ok(field
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | u32::from(byte)))
}

impl ElementType {
    /// From a datatype message, as section IV.A.2.d of the format's specification lays it out.
    pub fn parse(message: &[u8]) -> io::Result<ElementType> {
        let class = field(message, 0, 1)? as u8 & 0x0f;
        let flags = field(message, 1, 3)?;
        let bytes = field(message, 4, 4)? as usize;
        let (kind, encoding) = match class {
            INTEGER | BIT_FIELD => {
                let is_signed = class == INTEGER && flags & 0x08 != 0;
                (
                    if is_signed {
                        NumberKind::Int
                    } else {
                        NumberKind::Uint
                    },
                    integer_encoding(message, bytes)?,
                )
            }
            FLOAT => (NumberKind::Float, float_encoding(message, flags, bytes)?),
            ENUMERATION => return ElementType::parse(&message[8..]),
            TEXT | VARIABLE_LENGTH => return Err(not_real("text or rows of varying length")),
            COMPOUND => {
                return ElementType::parse_complex(message)
                    .ok_or_else(|| not_real("structured records"));
            }
            _ => return Err(not_real("elements of an unusual type")),
        };
        Ok(ElementType {
            dtype: Dtype {
                kind,
                bytes,
                big_endian: flags & 1 != 0,
            },
            encoding,
            is_complex: false,
        })
    }

    /// From a compound type with two floating-point members, which are named as h5py or MATLAB names the parts.
    fn parse_complex(message: &[u8]) -> Option<ElementType> {
        let version = message.first()? >> 4;
        let member_count = field(message, 1, 2).ok()?;
        let bytes = field(message, 4, 4).ok()? as usize;
        if member_count != 2 || bytes > 16 {
            return None;
        }
        let mut rest = message.get(8..)?;
        let real = FloatMember::take(&mut rest, version)?;
        let imaginary = FloatMember::take(&mut rest, version)?;
        let part = ElementType::parse(real.message).ok()?;
        let has_the_names = matches!(
            [real.name, imaginary.name],
            [b"r", b"i"] | [b"real", b"imag"]
        );
        let is_packed = [real.offset, imaginary.offset, bytes]
            == [0, 1, 2].map(|parts| parts * part.dtype.bytes);
        let is_complex = has_the_names && is_packed && real.message == imaginary.message;
        is_complex.then_some(ElementType { is_complex, ..part })
    }

    pub fn is_usual(self) -> bool {
        self.encoding == Encoding::Usual && !self.is_complex
    }

    pub fn bytes(self) -> usize {
        number_bytes(self.dtype.bytes, self.is_complex)
    }

    /// Converts one real number of `raw` for each of `out`.
    pub fn decode<T: Stored>(self, raw: &[u8], out: &mut [T]) {
        let words = raw
            .chunks_exact(self.dtype.bytes)
            .map(|bytes| self.word(bytes));
        match self.encoding {
            Encoding::Usual => self.dtype.decode(raw, out),
            Encoding::Integer(bits) => {
                let wide = Dtype {
                    kind: self.dtype.kind,
                    bytes: 8,
                    big_endian: false,
                };
                let spare = 64 - bits.count;
                for (word, out) in words.zip(out) {
                    let mut value = bits.of(word);
                    if self.dtype.kind == NumberKind::Int {
                        value = ((value << spare) as i64 >> spare) as u64;
                    }
                    wide.decode(&value.to_le_bytes(), std::slice::from_mut(out));
                }
            }
            Encoding::Float {
                sign,
                exponent,
                fraction,
                bias,
            } => {
                for (word, out) in words.zip(out) {
                    let magnitude = magnitude(word, exponent, fraction, bias);
                    *out = T::rounded(if sign.of(word) == 1 {
                        -magnitude
                    } else {
                        magnitude
                    });
                }
            }
        }
    }

    fn word(self, bytes: &[u8]) -> u64 {
        let push = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        if self.dtype.big_endian {
            bytes.iter().fold(0, push)
        } else {
            bytes.iter().rev().fold(0, push)
        }
    }
}

/// A floating-point member of a compound type of under 256 bytes.
struct FloatMember<'m> {
    name: &'m [u8],
    offset: usize,
    /// Its own datatype message.
    message: &'m [u8],
}

impl<'m> FloatMember<'m> {
    const MESSAGE_BYTES: usize = 20;

    /// Takes it from the start of `rest`. `version` is that of the compound's message.
    fn take(rest: &mut &'m [u8], version: u8) -> Option<FloatMember<'m>> {
        let length = rest.iter().position(|&byte| byte == 0)?;
        let name = &rest[..length];
        // The name with its end and any padding, the offset, and the dimensions that only version 1 has.
        let [name_bytes, offset_bytes, dimension_bytes] = match version {
            1 => [(length + 1).next_multiple_of(8), 4, 28],
            2 => [(length + 1).next_multiple_of(8), 4, 0],
            _ => [length + 1, 1, 0],
        };
        let head = rest.split_off(..name_bytes + offset_bytes + dimension_bytes)?;
        let offset = field(head, name_bytes, offset_bytes).ok()? as usize;
        let message = rest.split_off(..Self::MESSAGE_BYTES)?;
        (message[0] & 0x0f == FLOAT).then_some(FloatMember {
            name,
            offset,
            message,
        })
    }
}

fn integer_encoding(message: &[u8], bytes: usize) -> io::Result<Encoding> {
    let bits = Bits {
        first: field(message, 8, 2)?,
        count: field(message, 10, 2)?,
    };
    if bytes > 8 || !bits.fit_in(bytes) {
        return Err(invalid(format!(
            "its integers of {} bits in {bytes} bytes cannot be read",
            bits.count
        )));
    }
    let is_usual = bytes.is_power_of_two() && bits.count as usize == 8 * bytes;
    Ok(if is_usual {
        Encoding::Usual
    } else {
        Encoding::Integer(bits)
    })
}

fn float_encoding(message: &[u8], flags: u32, bytes: usize) -> io::Result<Encoding> {
    let sign = Bits {
        first: (flags >> 8) & 0xff,
        count: 1,
    };
    let exponent = Bits {
        first: field(message, 12, 1)?,
        count: field(message, 13, 1)?,
    };
    let fraction = Bits {
        first: field(message, 14, 1)?,
        count: field(message, 15, 1)?,
    };
    let bias = field(message, 16, 4)?;
    let has_vax_order = flags & 0x40 != 0;
    let has_implied_one = (flags >> 4) & 3 == 2;
    // The formats of one byte disagree on whether the largest exponent stands for infinity.
    let has_known_size = (2..=8).contains(&bytes)
        && [sign, exponent, fraction]
            .iter()
            .all(|bits| bits.fit_in(bytes));
    let fits_f64 = exponent.count <= 11 && fraction.count <= 52 && bias < 1 << 11;
    if has_vax_order || !has_implied_one || !has_known_size || !fits_f64 {
        return Err(invalid(format!(
            "its floating-point numbers of {bytes} bytes have a format that cannot be read; convert them to float64"
        )));
    }
    let encoding = Encoding::Float {
        sign,
        exponent,
        fraction,
        bias,
    };
    Ok(if ieee(bytes) == Some(encoding) {
        Encoding::Usual
    } else {
        encoding
    })
}

/// The rules of IEEE 754, for fields of any width.
fn magnitude(word: u64, exponent: Bits, fraction: Bits, bias: u32) -> f64 {
    let power = exponent.of(word);
    let digits = fraction.of(word);
    if power == exponent.of(u64::MAX) {
        return if digits == 0 { f64::INFINITY } else { f64::NAN };
    }
    let significand = if power == 0 {
        digits
    } else {
        digits | (1 << fraction.count)
    };
    libm::scalbn(
        significand as f64,
        power.max(1) as i32 - bias as i32 - fraction.count as i32,
    )
}
