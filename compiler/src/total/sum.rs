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
#[inline]
fn split(scaled: f64) -> ([u64; BINS], bool) {
    let first = scaled + ROUNDERS[0];
    let head = first - ROUNDERS[0];
    let rest = scaled - head;
    let second = rest + ROUNDERS[1];
    let third = rest + (ROUNDERS[1] + ROUNDERS[2] - second);
    (
        [first, second, third].map(f64::to_bits),
        head.to_bits() & TOO_LARGE == 0,
    )
}

/// The bins as one number `high * 2^LOW_BITS + low`, with `low` in `0..2^LOW_BITS`. Its unit is the lowest bin's.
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
    pub fn scale(&self) -> f64 {
        libm::scalbn(1.0, -self.exponent)
    }

    /// Whether no further term can change the value.
    pub fn is_nan(&self) -> bool {
        self.special.is_nan()
    }

    pub fn fits(scale: f64, term: f64) -> bool {
        split(term * scale).1
    }

    pub fn add_all<T: Real>(&mut self, terms: &[T]) {
        for batch in terms.chunks(MOST_TERMS as usize) {
            let terms = batch.iter().map(|term| term.widen());
            if self.is_nan() || self.add_if_all_fit(terms.clone()) {
                continue;
            }
            // Some term is too large for the bins, or not finite.
            self.special += terms.clone().filter(|term| !term.is_finite()).sum::<f64>();
            let finite = terms.filter(|term| term.is_finite());
            self.make_room(finite.clone().map(f64::abs).fold(0.0, f64::max));
            let added = self.add_if_all_fit(finite);
            debug_assert!(added, "the largest term fits");
        }
    }

    fn add_if_all_fit(&mut self, terms: impl Iterator<Item = f64>) -> bool {
        let scale = self.scale();
        let mut digits = Digits::default();
        let mut all_fit = true;
        for term in terms {
            let (bits, fits) = split(term * scale);
            digits.bins = std::array::from_fn(|bin| digits.bins[bin].wrapping_add(bits[bin]));
            digits.terms += 1;
            all_fit &= fits;
        }
        if all_fit {
            self.add_digits(digits);
        }
        all_fit
    }

    /// Adds terms that were split at the present scale, and that all fit.
    pub fn add_digits(&mut self, digits: Digits) {
        for (bin, rounder) in ROUNDERS.into_iter().enumerate() {
            let rounders = rounder.to_bits().wrapping_mul(digits.terms);
            self.bins[bin] += i128::from(digits.bins[bin].wrapping_sub(rounders) as i64);
        }
    }

    /// Raises the bins to the lowest that a finite term fits.
    fn make_room(&mut self, term: f64) {
        let too_low = libm::ilogb(term).saturating_sub(1).max(LOWEST);
        self.raise_to(too_low - (too_low - LOWEST) % BIN_BITS);
        while !Sum::fits(self.scale(), term) {
            self.raise_to(self.exponent + BIN_BITS);
        }
    }

    /// New bins come in at the top, and as many are dropped at the bottom.
    fn raise_to(&mut self, exponent: i32) {
        if exponent > self.exponent {
            let new_bins = (((exponent - self.exponent) / BIN_BITS) as usize).min(BINS);
            self.bins.rotate_right(new_bins);
            self.bins[..new_bins].fill(0);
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
    pub fn value(&self) -> f64 {
        if self.is_nan() {
            return f64::NAN;
        }
        if self.special != 0.0 {
            return self.special;
        }
        // The magnitude, since dropping bits must round towards zero.
        let (signed_high, _) = carried(self.bins);
        let sign = if signed_high < 0 { -1 } else { 1 };
        let (high, low) = carried(self.bins.map(|bin| sign * bin));

        // The lowest `cut` bits do not fit an i128. They can only break a tie, so one sticky bit stands for them.
        let cut = (LOW_BITS + 1).saturating_sub(high.leading_zeros());
        let sticky = i128::from(low & ((1 << cut) - 1) != 0);
        let kept = high << (LOW_BITS - cut) | low >> cut | sticky;
        let exponent = self.exponent + cut as i32 - LOW_BITS as i32;
        libm::scalbn((sign * kept) as f64 * UNIT, exponent)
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
