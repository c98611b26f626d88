//! A sum that does not depend on the order of its terms, after Demmel and Nguyen's binned summation.
//!
//! The range of f64 is cut into *bins* of 50 bits, at fixed exponents. A term is split into one signed *digit* for each
//! bin, by rounding it to the highest bin's unit, the rest to the next one's, and so on. Its digits depend on nothing
//! else, and they are added as integers. A sum keeps the highest bin that any term needs and the two below it, so all
//! orders drop the same digits.
//!
//! What a term loses is below 2^-99 of the largest term. With the 2^50 terms of the largest grid and the one rounding
//! of the result, the error is below 2e-15 of the sum of the magnitudes.

use crate::program::Real;

/// The bins that are kept.
pub const BINS: usize = 3;
const BIN_BITS: i32 = 50;
/// Of the two lower bins.
const LOW_BITS: u32 = 2 * BIN_BITS as u32;
/// The least exponent of a sum. The unit of its lowest bin is then below every denormal.
const LOWEST: i32 = -928;
/// Terms are scaled so that this is the unit of the highest bin. Those that fit it then stay below 2.
const UNIT: f64 = 1.0 / (1u64 << 48) as f64;
/// From one bin's unit to the next one's.
const NEXT: f64 = 1.0 / (1u64 << BIN_BITS) as f64;
/// A rounder's last bit is worth its bin's unit. So adding it to a term rounds that, and adds the digit to its bits.
pub const ROUNDERS: [f64; BINS] = {
    let highest = (3u64 << 51) as f64 * UNIT;
    [highest, highest * NEXT, highest * NEXT * NEXT]
};
/// This bit is set in a number from 2 up, and in an infinity or a NaN.
pub const TOO_LARGE: u64 = 1 << 62;
/// The digits of this many terms, and of a few more, can be added in 64 bits.
pub const MOST_TERMS: u64 = 1 << 13;

/// The digits of some terms, as they are added quickly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digits {
    /// For each bin, the wrapping sum of the bits of its rounder plus a digit.
    pub bins: [u64; BINS],
    /// How many were added, and so how many rounders each bin holds.
    pub terms: u64,
}

/// The bits of each rounder plus its digit, and whether the term fits the highest bin.
///
/// In decimal, with five significant digits and bins of two, 12.3456 is split so:
///
/// ```text
/// first  = 12.3456 + 15000         = 15012      the digit is 12
/// rest   = 12.3456 - 12            = 0.3456
/// second = 0.3456 + 150.00         = 150.35     the digit is 35
/// third  = 0.3456 + (1.5 - 0.35)   = 1.4956     the digit is -44
/// ```
#[inline(always)]
pub(super) fn split(scaled: f64) -> ([u64; BINS], bool) {
    let first = scaled + ROUNDERS[0];
    let head = first - ROUNDERS[0];
    let rest = scaled - head;
    let second = rest + ROUNDERS[1];
    let third = rest + (ROUNDERS[1] + ROUNDERS[2] - second);
    (
        [first.to_bits(), second.to_bits(), third.to_bits()],
        head.to_bits() & TOO_LARGE == 0,
    )
}

/// A term as it is added. `least` is the [least operand](crate::program::Denormals::least_operand).
#[inline(always)]
pub(super) fn taken<T: Real>(term: T, least: T) -> f64 {
    let term = if term.abs() < least {
        T::default()
    } else {
        term
    };
    term.widen()
}

/// How many times the lowest bins must be raised for a term to fit, given the bits of its magnitude.
#[inline(always)]
pub(super) fn level_for(magnitude: u64) -> u64 {
    const LOWEST_STORED: u32 = (1023 + LOWEST) as u32;
    // A term within half a unit of the next power of two is rounded up to that. Half a unit is 8 of its last bits.
    let stored_exponent = ((magnitude + 8) >> 52) as u32;
    stored_exponent
        .saturating_sub(LOWEST_STORED)
        .div_ceil(BIN_BITS as u32)
        .into()
}

/// [`Sum::scale`] at a level.
#[inline(always)]
pub(super) fn scale_of(level: u64) -> f64 {
    let stored_exponent = i64::from(1023 - LOWEST) - level as i64 * i64::from(BIN_BITS);
    // Only the highest level has a denormal scale.
    const DENORMAL: u64 = 1 << (1074 - LOWEST - 40 * BIN_BITS);
    f64::from_bits(if stored_exponent > 0 {
        (stored_exponent as u64) << 52
    } else {
        DENORMAL
    })
}

/// The bins as one number `high * 2^LOW_BITS + low`, with `low` in `0..2^LOW_BITS`. Its unit is the lowest bin's.
#[inline]
fn carried([first, second, third]: [i128; BINS]) -> (i128, i128) {
    const DIGIT: i128 = (1 << BIN_BITS) - 1;
    let middle = second + (third >> BIN_BITS);
    let high = first + (middle >> BIN_BITS);
    let low = (middle & DIGIT) << BIN_BITS | third & DIGIT;
    (high, low)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sum {
    /// The highest bin holds terms up to `2^(exponent + 1)`.
    exponent: i32,
    /// The sums of the digits, from the highest bin down.
    bins: [i128; BINS],
    /// The sum of the terms that are infinite or NaN.
    special: f64,
}

impl Default for Sum {
    fn default() -> Sum {
        Sum {
            exponent: LOWEST,
            bins: [0; BINS],
            special: 0.0,
        }
    }
}

impl Sum {
    pub const WORDS: usize = 2 * BINS + 2;

    /// What terms are multiplied by before they are split. It is denormal for terms above 2^1023.
    #[inline]
    pub fn scale(&self) -> f64 {
        scale_of(((self.exponent - LOWEST) / BIN_BITS) as u64)
    }

    /// Of digits that were split at a [level](level_for).
    #[inline]
    pub(super) fn of_bins(level: u64, bins: [i64; BINS]) -> Sum {
        Sum {
            exponent: LOWEST + level as i32 * BIN_BITS,
            bins: [bins[0].into(), bins[1].into(), bins[2].into()],
            special: 0.0,
        }
    }

    /// Of a term that is infinite or NaN.
    pub(super) fn of_special(special: f64) -> Sum {
        Sum {
            special,
            ..Sum::default()
        }
    }

    /// Whether no further term can change the value.
    pub fn is_nan(&self) -> bool {
        self.special.is_nan()
    }

    pub fn fits(scale: f64, term: f64) -> bool {
        split(term * scale).1
    }

    pub fn add_all<T: Real>(&mut self, terms: &[T]) {
        self.add_from(terms, T::default());
    }

    /// Terms whose magnitude is below `least` count as 0.
    #[inline(always)]
    pub(super) fn add_from<T: Real>(&mut self, terms: &[T], least: T) {
        for batch in terms.chunks(MOST_TERMS as usize) {
            // Bins are wide, so one term usually tells those of all, and a second try is rare.
            let typical = taken(batch[batch.len() / 2], least);
            if typical.is_finite() {
                self.raise_for(typical);
            }
            let (mut digits, largest) = self.digits_of(batch, least);
            if !largest.is_finite() {
                // The finite terms no longer matter.
                let terms = batch.iter().map(|term| term.widen());
                self.special += terms.filter(|term| !term.is_finite()).sum::<f64>();
                continue;
            }
            if self.raise_for(largest) {
                (digits, _) = self.digits_of(batch, least);
            }
            self.add_digits(digits);
        }
    }

    /// At the present scale, whether they fit or not. Also gives the largest magnitude, which is NaN if any term is.
    #[inline(always)]
    fn digits_of<T: Real>(&self, terms: &[T], least: T) -> (Digits, f64) {
        let scale = self.scale();
        let mut bins = [0u64; BINS];
        let mut largest = 0;
        for &term in terms {
            let term = taken(term, least);
            largest = term.abs().to_bits().max(largest);
            let (digits, _) = split(term * scale);
            for bin in 0..BINS {
                bins[bin] = bins[bin].wrapping_add(digits[bin]);
            }
        }
        let terms = terms.len() as u64;
        (Digits { bins, terms }, f64::from_bits(largest))
    }

    /// Raises the bins to the lowest that a finite term fits, and tells whether they moved.
    #[inline]
    fn raise_for(&mut self, term: f64) -> bool {
        let before = self.exponent;
        self.raise_to(LOWEST + level_for(term.abs().to_bits()) as i32 * BIN_BITS);
        self.exponent > before
    }

    /// Adds terms that were split at the present scale, and that all fit.
    #[inline]
    pub fn add_digits(&mut self, digits: Digits) {
        for (bin, rounder) in ROUNDERS.into_iter().enumerate() {
            let rounders = rounder.to_bits().wrapping_mul(digits.terms);
            self.bins[bin] += i128::from(digits.bins[bin].wrapping_sub(rounders) as i64);
        }
    }

    /// New bins come in at the top, and as many are dropped at the bottom.
    #[inline]
    fn raise_to(&mut self, exponent: i32) {
        if exponent > self.exponent {
            let new_bins = (((exponent - self.exponent) / BIN_BITS) as usize).min(BINS);
            let old = self.bins;
            self.bins =
                std::array::from_fn(|bin| bin.checked_sub(new_bins).map_or(0, |from| old[from]));
            self.exponent = exponent;
        }
    }

    pub fn merge(&mut self, mut other: Sum) {
        self.raise_to(other.exponent);
        other.raise_to(self.exponent);
        self.bins = std::array::from_fn(|bin| self.bins[bin] + other.bins[bin]);
        self.special += other.special;
    }

    /// The kept digits, rounded once. A zero is positive.
    #[inline]
    pub fn value(&self) -> f64 {
        self.rounded(62)
    }

    /// The same, except that of the two numbers round an inexact sum it takes the one whose last bit is set. That is
    /// never a tie of a shorter type.
    #[inline]
    pub fn value_rounded_to_odd(&self) -> f64 {
        self.rounded(f64::MANTISSA_DIGITS)
    }

    /// Cuts the sum to so many bits, of which the last stands for all that are dropped, and rounds those to nearest.
    #[inline(always)]
    fn rounded(&self, bits: u32) -> f64 {
        if self.is_nan() {
            return f64::NAN;
        }
        if self.special != 0.0 {
            return self.special;
        }
        // The magnitude, since dropping bits must round towards zero.
        let (signed_high, _) = carried(self.bins);
        let is_negative = signed_high < 0;
        let signs = -i128::from(is_negative);
        let [first, second, third] = self.bins;
        let (high, low) = carried([
            (first ^ signs) - signs,
            (second ^ signs) - signs,
            (third ^ signs) - signs,
        ]);
        let length = if high > 0 {
            LOW_BITS + i128::BITS - high.leading_zeros()
        } else {
            i128::BITS - low.leading_zeros()
        };
        let cut = length.saturating_sub(bits);
        let (kept, dropped) = match cut.checked_sub(LOW_BITS) {
            Some(of_high) => (high >> of_high, high & ((1 << of_high) - 1) | low),
            None => (
                high << (LOW_BITS - cut) | low >> cut,
                low & ((1 << cut) - 1),
            ),
        };
        let magnitude = kept as i64 | i64::from(dropped != 0);
        let signed = if is_negative { -magnitude } else { magnitude };
        let exponent = self.exponent + cut as i32 - LOW_BITS as i32;
        let unscaled = signed as f64 * UNIT;
        match u64::try_from(exponent + 1023) {
            Ok(stored @ 1..=2046) => unscaled * f64::from_bits(stored << 52),
            _ => libm::scalbn(unscaled, exponent),
        }
    }

    /// The low and the high word of each bin, the exponent, and the special sum.
    pub fn to_words(self) -> [u64; Sum::WORDS] {
        let [[a, b], [c, d], [e, f]] = self.bins.map(|bin| [bin as u64, (bin >> 64) as u64]);
        [
            a,
            b,
            c,
            d,
            e,
            f,
            self.exponent as u64,
            self.special.to_bits(),
        ]
    }

    pub fn from_words([a, b, c, d, e, f, exponent, special]: [u64; Sum::WORDS]) -> Sum {
        let bins = [[a, b], [c, d], [e, f]]
            .map(|[low, high]| i128::from(high as i64) << 64 | i128::from(low));
        Sum {
            exponent: exponent as i32,
            bins,
            special: f64::from_bits(special),
        }
    }
}
