//! `a % b` with NumPy's bits: `a - floor(a / b) * b`, exact but for one last rounding, with the sign of `b`.

use super::builder::Value;
use super::format::{significant_bits, two_to};
use crate::program::{Function, Op};

/// `whole` promises that `a` is no fraction.
pub fn modulo<'a>(a: Value<'a>, b: Value<'a>, whole: bool) -> Value<'a> {
    let format = a.format();
    let size = b.abs();
    // `a % -b` is `-(-a % b)`, so the work is done for a positive divisor.
    let mirrored = a ^ b.sign_bit();
    let bits = size.constant().map(significant_bits);

    // A power of two has an exact reciprocal, and every product with it is exact.
    if let (Some(size @ 1.0..), Some(1)) = (size.constant(), bits)
        && size <= 1.0 / format.least
    {
        let mut rest = (-(mirrored * (1.0 / size)).floor()).mul_add(size, mirrored);
        // Only a quotient that underflows can be wrong.
        if !whole && size != 1.0 {
            rest = wrap(rest, b.abs());
        }
        return rest | b.sign_bit();
    }

    let quotient = (mirrored / size).floor();
    let digits = format.fraction + 1;
    // The rest, and the bits of quotient up to which it is exact.
    let (rest, quotient_bits) = match bits {
        _ if a.builder.fma => ((-quotient).mul_add(size, mirrored), format.fraction),
        Some(bits) if bits <= digits / 2 => (mirrored - quotient * size, digits - bits),
        _ => (
            mirrored - quotient * size - quotient.product_error(size),
            digits / 2,
        ),
    };
    // With a divisor near either end of the range, the terms above would overflow or be flushed.
    let margin = two_to(digits + 1);
    let extreme = size.below(format.least * margin) | size.above(format.greatest / margin);
    let needed = quotient.abs().above(two_to(quotient_bits) - 1.0) | extreme;
    a.builder.apply(
        Op::Patch(Function::Modulo),
        &[a, b, needed, wrap(rest, size) | b.sign_bit()],
    )
}

/// The same bits with no division, for a whole `a` that is seldom many periods away. `None` unless `b` is a whole
/// constant, for which that is quicker.
pub fn of_an_index<'a>(a: Value<'a>, b: Value<'a>) -> Option<Value<'a>> {
    let largest = two_to(a.format().fraction - 3);
    let period = b.constant()?;
    let suits = period.fract() == 0.0 && (2.0..largest / 4.0).contains(&period);
    if !suits || significant_bits(period) == 1 {
        return None;
    }
    // `(a + 1/2) / b` is at least `1 / 2b` from a whole number, and the roundings here come to less than that.
    let quotient = a.mul_add(1.0 / period, 0.5 / period).floor();
    // Only a zero can have a sign.
    let rest = (-quotient).mul_add(period, a).abs();
    let needed = a.abs().above(largest);
    Some(
        a.builder
            .apply(Op::Patch(Function::Modulo), &[a, b, needed, rest]),
    )
}

/// A quotient that was rounded up to a whole number leaves a negative rest.
fn wrap<'a>(rest: Value<'a>, size: Value<'a>) -> Value<'a> {
    rest + (rest.below(0.0) & size)
}
