//! Between the types in which fields are stored and the lanes of a kernel, with the bits of
//! [`ElementType::encode`] and [`ElementType::decode`].
//!
//! A kernel may run with denormals flushed, and the processor's own conversions between f32 and f64 would then lose
//! them. So these sequences work on the bits, and do arithmetic only on numbers that are normal in the lanes.
//!
//! They round by adding a *rounder*: a number so large that its last bit is worth the last bit of the result.

use super::instruction::{ValueId, VectorOp};
use super::writer::RowWriter;
use crate::program::{ElementType, Op, Precision};

/// The bits of a floating-point type.
#[derive(Clone, Copy)]
struct Format {
    width: u8,
    /// The stored bits of the significand.
    fraction: u8,
}

enum Kind {
    Whole {
        least: f64,
        greatest: f64,
    },
    /// bf16 in lanes of f32.
    UpperHalf,
    /// It has a smaller range than the lanes.
    Float(Format),
}

impl Format {
    const fn new(width: u8, fraction: u8) -> Format {
        Format { width, fraction }
    }

    fn of_lanes(writer: &RowWriter) -> Format {
        match writer.code.precision {
            Precision::F32 => Format::new(32, 23),
            Precision::F64 => Format::new(64, 52),
        }
    }

    fn exponent_bits(self) -> u8 {
        self.width - 1 - self.fraction
    }

    /// The stored exponent of 1.
    fn bias(self) -> i32 {
        (1 << (self.exponent_bits() - 1)) - 1
    }

    fn least_normal(self) -> f64 {
        two_to(1 - self.bias())
    }

    /// The least power of two that overflows.
    fn limit(self) -> f64 {
        two_to(self.bias() + 1)
    }
}

fn two_to(exponent: impl Into<i32>) -> f64 {
    libm::scalbn(1.0, exponent.into())
}

/// `None` for a type that holds every value of the lanes.
fn kind_of(element: ElementType, lanes: Precision) -> Option<Kind> {
    let whole = |least, greatest| Some(Kind::Whole { least, greatest });
    match (element, lanes) {
        (ElementType::U8, _) => whole(0.0, u8::MAX.into()),
        (ElementType::I16, _) => whole(i16::MIN.into(), i16::MAX.into()),
        (ElementType::F16, _) => Some(Kind::Float(Format::new(16, 10))),
        (ElementType::Bf16, Precision::F32) => Some(Kind::UpperHalf),
        (ElementType::Bf16, Precision::F64) => Some(Kind::Float(Format::new(16, 7))),
        (ElementType::F32, Precision::F64) => Some(Kind::Float(Format::new(32, 23))),
        (ElementType::F32 | ElementType::F64, _) => None,
    }
}

/// The rounder for whole numbers of either sign. The low bits of the sum are the number, in two's complement.
pub(super) fn whole_rounder(precision: Precision) -> f64 {
    match precision {
        Precision::F32 => 1.5 * two_to(23),
        Precision::F64 => 1.5 * two_to(52),
    }
}

/// The operations that [`decode`] takes.
pub(super) fn decoding_operations(element: ElementType, lanes: Precision) -> f64 {
    match kind_of(element, lanes) {
        None => 0.0,
        Some(Kind::UpperHalf) => 1.0,
        Some(Kind::Whole { .. }) => 2.0,
        Some(Kind::Float(_)) => 12.0,
    }
}

/// The value of an element whose bits are the low ones of each lane. The others are 0.
pub(super) fn decode(writer: &mut RowWriter, element: ElementType, bits: ValueId) -> ValueId {
    let precision = writer.code.precision;
    match kind_of(element, precision) {
        None => bits,
        Some(Kind::UpperHalf) => writer.apply(Op::ShiftLeft(16), &[bits]),
        Some(Kind::Float(format)) => decode_float(writer, format, bits),
        Some(Kind::Whole { least, .. }) => {
            // Flipping the sign bit of a signed number takes `least` from it.
            let sum_for_zero = whole_rounder(precision) - least;
            let sum = writer.with_number(Op::Xor, bits, sum_for_zero);
            writer.with_number(Op::Sub, sum, sum_for_zero)
        }
    }
}

/// As [`decode`], where the high bits of a lane hold the elements that follow.
pub(super) fn decode_first(
    writer: &mut RowWriter,
    element: ElementType,
    mut bits: ValueId,
) -> ValueId {
    if element.is_whole_number() {
        bits = writer.with_bits(Op::And, bits, (1 << (8 * element.bytes())) - 1);
    }
    decode(writer, element, bits)
}

/// It ignores the high bits of a lane.
fn decode_float(writer: &mut RowWriter, stored: Format, bits: ValueId) -> ValueId {
    let lanes = Format::of_lanes(writer);
    let at_the_top = writer.apply(Op::ShiftLeft(lanes.width - stored.width), &[bits]);
    let sign = writer.with_number(Op::And, at_the_top, -0.0);
    let unsigned = writer.apply(Op::Abs, &[at_the_top]);
    let wider = lanes.exponent_bits() - stored.exponent_bits();
    let in_place = writer.apply(Op::ShiftRight(wider), &[unsigned]);
    let more_bias = ((lanes.bias() - stored.bias()) as u64) << lanes.fraction;
    let if_normal = writer.with_bits(Op::IntAdd, in_place, more_bias);

    // A denormal has no leading 1, and the exponent of the least normal number. For any other this is larger.
    let doubled = writer.apply(Op::Add, &[if_normal, if_normal]);
    let if_denormal = writer.with_number(Op::Sub, doubled, stored.least_normal());
    let if_finite = writer.apply(Op::Lesser, &[if_normal, if_denormal]);

    let limit = writer.number(stored.limit());
    let is_special = writer.apply(Op::LessEqual, &[limit, if_normal]);
    // Infinity has all bits of the exponent set, and no others.
    let exponent = writer.with_number(Op::And, is_special, f64::INFINITY);
    let magnitude = writer.apply(Op::Or, &[if_finite, exponent]);
    writer.apply(Op::Or, &[magnitude, sign])
}

/// Rounds to an element, whose bits are the low ones of each lane. The others hold anything.
pub(super) fn encode(writer: &mut RowWriter, element: ElementType, value: ValueId) -> ValueId {
    match kind_of(element, writer.code.precision) {
        None => value,
        Some(Kind::Whole { least, greatest }) => saturated_sum(writer, least, greatest, value),
        Some(Kind::UpperHalf) => {
            let rounded = rounded_upper_half(writer, value);
            writer.apply(Op::ShiftRight(16), &[rounded])
        }
        Some(Kind::Float(format)) => encode_float(writer, format, value),
    }
}

/// [`Op::RoundTo`].
pub(super) fn round_to(writer: &mut RowWriter, element: ElementType, value: ValueId) -> ValueId {
    let precision = writer.code.precision;
    match kind_of(element, precision) {
        None => value,
        Some(Kind::Whole { least, greatest }) => {
            let sum = saturated_sum(writer, least, greatest, value);
            writer.with_number(Op::Sub, sum, whole_rounder(precision))
        }
        Some(Kind::UpperHalf) => {
            let rounded = rounded_upper_half(writer, value);
            writer.with_bits(Op::And, rounded, 0xffff_0000)
        }
        Some(Kind::Float(format)) => round_float(writer, format, value),
    }
}

/// The whole number in the range that is nearest to `value`, or 0 for a NaN, plus the rounder.
fn saturated_sum(writer: &mut RowWriter, least: f64, greatest: f64, mut value: ValueId) -> ValueId {
    // `Greater` turns a NaN into `least`.
    if least != 0.0 {
        let is_a_number = writer.apply(Op::Equal, &[value, value]);
        value = writer.apply(Op::And, &[value, is_a_number]);
    }
    value = writer.with_number(Op::Greater, value, least);
    value = writer.with_number(Op::Lesser, value, greatest);
    writer.with_number(Op::Add, value, whole_rounder(writer.code.precision))
}

/// Its lower half holds anything.
fn rounded_upper_half(writer: &mut RowWriter, value: ValueId) -> ValueId {
    // Just under a half is added to an even number, and a half to an odd one. A carry goes on into the exponent.
    let upper = writer.apply(Op::ShiftRight(16), &[value]);
    let is_odd = writer.with_bits(Op::And, upper, 1);
    let nearly = writer.with_bits(Op::IntAdd, value, 0x7fff);
    let rounded = writer.apply(Op::IntAdd, &[nearly, is_odd]);
    keeping_nans(writer, value, rounded)
}

/// All ones, which are a NaN of any type, where `value` is one.
fn keeping_nans(writer: &mut RowWriter, value: ValueId, result: ValueId) -> ValueId {
    let is_nan = writer.apply(Op::NotEqual, &[value, value]);
    writer.apply(Op::Or, &[result, is_nan])
}

/// A magnitude, rounded to the digits of a stored type.
struct Rounding {
    /// What the leading digit of the type is worth there. Denormals share that of the least normal number.
    leading: ValueId,
    rounder: ValueId,
    /// The rounder plus the magnitude, or plus the type's limit if that is less.
    sum: ValueId,
}

fn rounding(writer: &mut RowWriter, stored: Format, value: ValueId) -> Rounding {
    let lanes = Format::of_lanes(writer);
    let magnitude = writer.apply(Op::Abs, &[value]);
    let limit = writer.number(stored.limit());
    let limited = writer.apply(Op::Lesser, &[limit, magnitude]);
    let power = writer.with_number(Op::And, limited, f64::INFINITY);
    let leading = writer.with_number(Op::Greater, power, stored.least_normal());
    let rounder = writer.with_number(Op::Mul, leading, two_to(lanes.fraction - stored.fraction));
    Rounding {
        leading,
        rounder,
        sum: writer.apply(Op::Add, &[limited, rounder]),
    }
}

fn encode_float(writer: &mut RowWriter, stored: Format, value: ValueId) -> ValueId {
    let lanes = Format::of_lanes(writer);
    let Rounding { leading, sum, .. } = rounding(writer, stored, value);
    // The low bits of the sum are the significand. Its leading 1, if it has one, adds 1 to the exponent.
    let exponent_less_one = writer.with_number(Op::IntSub, leading, stored.least_normal());
    let in_place = Op::ShiftRight(lanes.fraction - stored.fraction);
    let exponent_less_one = writer.apply(in_place, &[exponent_less_one]);
    let magnitude = writer.apply(Op::IntAdd, &[sum, exponent_less_one]);
    let sign = writer.with_number(Op::And, value, -0.0);
    let sign = writer.apply(Op::ShiftRight(lanes.width - stored.width), &[sign]);
    let bits = writer.apply(Op::Or, &[magnitude, sign]);
    keeping_nans(writer, value, bits)
}

fn round_float(writer: &mut RowWriter, stored: Format, value: ValueId) -> ValueId {
    let lanes = Format::of_lanes(writer);
    let Rounding { rounder, sum, .. } = rounding(writer, stored, value);
    let rounded = writer.apply(Op::Sub, &[sum, rounder]);
    // Scaled up, the type's limit overflows in the lanes too. Anything smaller comes back as it was.
    let scale = two_to(lanes.bias() - stored.bias());
    let scaled = writer.with_number(Op::Mul, rounded, scale);
    let magnitude = writer.with_number(Op::Mul, scaled, 1.0 / scale);
    let sign = writer.with_number(Op::And, value, -0.0);
    writer.apply(Op::Or, &[magnitude, sign])
}

/// Half of a vector of f32 as f64.
pub(super) fn widen(writer: &mut RowWriter, value: ValueId, high: bool) -> ValueId {
    let lanes = Format::of_lanes(writer);
    // The bits of a denormal count units of the least one.
    let magnitude = writer.apply(Op::Abs, &[value]);
    let sum = writer.with_number(Op::Or, magnitude, two_to(lanes.fraction));
    let units = writer.with_number(Op::Sub, sum, two_to(lanes.fraction));
    let is_denormal = writer.with_number(Op::Less, magnitude, lanes.least_normal());
    let units = writer.apply(Op::And, &[units, is_denormal]);

    let units = writer.push_in(Precision::F64, VectorOp::Widen { high }, &[units]);
    let unit = lanes.least_normal() / two_to(lanes.fraction);
    let denormal = writer.with_number(Op::Mul, units, unit);
    let flushed = writer.push_in(Precision::F64, VectorOp::Widen { high }, &[value]);
    writer.apply(Op::Or, &[flushed, denormal])
}
