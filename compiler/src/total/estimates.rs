//! Many sums side by side, each added quickly and with a bound on its error.
//!
//! A result is rounded in the end. If both ends of the bound round to the same number, the exact [`Sum`](super::sum::Sum)
//! does too, and need not be formed. That nearly always holds, except at a tie. Ties are common only among terms of
//! similar size, and those are added here without any error.

use crate::program::{Denormals, Precision, Real};

/// A sum along rows is kept as this many, so that the loop is vectorised. It is a power of two.
pub const LANES: usize = 16;
/// The terms of a row that go through the lanes at once.
const BATCH: usize = 64 * LANES;

/// Of the sum of the magnitudes: four times what the plain additions of one batch of f32 terms can lose.
const PLAIN_ERROR: f64 = power_of_two(-44);
/// The same for each squared term, of the additions of the low parts and of the digits that an exact sum drops.
const PAIR_ERROR: f64 = power_of_two(-103);
/// So many terms more are counted, for the digits and for the merging of lanes.
const SPARE_TERMS: f64 = 256.0;
/// Between these sums of magnitudes, nothing that matters overflows or underflows.
const LEAST_MAGNITUDE: f64 = power_of_two(-800);
const MOST_MAGNITUDE: f64 = power_of_two(1000);

const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// One sum.
#[derive(Clone, Copy)]
struct Estimate {
    high: f64,
    /// What the additions to `high` have rounded away.
    low: f64,
    /// The sum of the terms' magnitudes.
    magnitude: f64,
    /// The least magnitude that is not 0.
    smallest: f64,
}

impl Estimate {
    const EMPTY: Estimate = Estimate {
        high: 0.0,
        low: 0.0,
        magnitude: 0.0,
        smallest: f64::INFINITY,
    };

    #[inline(always)]
    fn merged(self, other: Estimate) -> Estimate {
        let (high, lost) = two_sum(self.high, other.high);
        Estimate {
            high,
            low: self.low + (other.low + lost),
            magnitude: self.magnitude + other.magnitude,
            smallest: lesser(self.smallest, other.smallest),
        }
    }

    /// A bound on the distance from the exact sum of at most `terms` terms. Those below `least` should have counted as 0.
    #[inline(always)]
    fn error<T: Real>(self, terms: f64, least: f64) -> f64 {
        let terms = terms + SPARE_TERMS;
        // Every partial sum is a multiple of the smallest term's last bit. So none is rounded if all are small enough.
        let (most_ratio, share) = match T::PRECISION {
            Precision::F32 => (power_of_two(28), PLAIN_ERROR),
            Precision::F64 => (power_of_two(51) / terms, 0.0),
        };
        let is_exact = self.magnitude <= self.smallest * most_ratio;
        let rounded = if is_exact {
            0.0
        } else {
            self.magnitude * (share + terms * terms * PAIR_ERROR)
        };
        if self.smallest < least {
            rounded + 2.0 * terms * least + self.magnitude * PLAIN_ERROR
        } else {
            rounded
        }
    }
}

/// The rounded sum, and what that has lost (Knuth).
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let of_b = sum - a;
    let of_a = sum - of_b;
    (sum, (a - of_a) + (b - of_b))
}

#[inline(always)]
fn lesser<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

/// Adds one of a few terms to the parts of an [`Estimate`]. The last two stay in the terms' type, which takes fewer vectors.
#[inline(always)]
fn add_term<T: Real>(term: T, high: &mut f64, low: &mut f64, magnitude: &mut T, smallest: &mut T) {
    match T::PRECISION {
        Precision::F32 => *high += term.widen(),
        Precision::F64 => {
            let (sum, lost) = two_sum(*high, term.widen());
            *high = sum;
            *low += lost;
        }
    }
    let size = term.abs();
    *magnitude = *magnitude + size;
    *smallest = if term != T::default() {
        lesser(size, *smallest)
    } else {
        *smallest
    };
}

/// The parts of each [`Estimate`], apart so that loops over them are vectorised.
#[derive(Default)]
pub struct Estimates {
    high: Vec<f64>,
    low: Vec<f64>,
    magnitude: Vec<f64>,
    smallest: Vec<f64>,
}

impl Estimates {
    /// Starts `count` sums of no terms.
    pub fn start(&mut self, count: usize) {
        for (parts, empty) in [
            (&mut self.high, Estimate::EMPTY.high),
            (&mut self.low, Estimate::EMPTY.low),
            (&mut self.magnitude, Estimate::EMPTY.magnitude),
            (&mut self.smallest, Estimate::EMPTY.smallest),
        ] {
            parts.clear();
            parts.resize(count, empty);
        }
    }

    #[inline(always)]
    fn part(&mut self, first: usize, count: usize) -> Part<'_> {
        Part {
            high: &mut self.high[first..][..count],
            low: &mut self.low[first..][..count],
            magnitude: &mut self.magnitude[first..][..count],
            smallest: &mut self.smallest[first..][..count],
        }
    }

    /// Adds a few rows, which are equally long, to the sums from `first` on.
    #[inline(always)]
    pub fn add_rows<T: Real, const ROWS: usize>(&mut self, first: usize, mut rows: [&[T]; ROWS]) {
        let count = rows[0].len();
        for row in &mut rows {
            *row = &row[..count];
        }
        let mut part = self.part(first, count);
        for column in 0..count {
            let (mut high, mut low) = (rows[0][column].widen(), 0.0);
            let mut magnitude = rows[0][column].abs();
            let mut smallest = if magnitude == T::default() {
                T::round_from(f64::INFINITY)
            } else {
                magnitude
            };
            for row in &rows[1..] {
                add_term(
                    row[column],
                    &mut high,
                    &mut low,
                    &mut magnitude,
                    &mut smallest,
                );
            }
            let added = Estimate {
                high,
                low,
                magnitude: magnitude.widen(),
                smallest: smallest.widen(),
            };
            part.set(column, part.get(column).merged(added));
        }
    }

    /// Adds a whole row to the [`LANES`] sums from `first` on.
    #[inline(always)]
    pub fn add_row<T: Real>(&mut self, first: usize, row: &[T]) {
        let mut lanes = self.part(first, LANES);
        for batch in row.chunks(BATCH) {
            add_batch(&mut lanes, batch);
        }
    }

    /// Makes one sum of each [`LANES`] neighbours. `spare` is scratch space.
    #[inline(always)]
    pub fn merge_lanes(&mut self, spare: &mut Estimates) {
        for _ in 0..LANES.ilog2() {
            let count = self.high.len() / 2;
            spare.start(count);
            let pairs = self.part(0, 2 * count);
            let mut merged = spare.part(0, count);
            for index in 0..count {
                merged.set(index, pairs.get(2 * index).merged(pairs.get(2 * index + 1)));
            }
            std::mem::swap(self, spare);
        }
    }

    /// Gives each sum over a divisor, rounded to `T`, if all are certain. Each has at most `terms` terms.
    #[inline(always)]
    pub fn settle<T: Real>(
        &mut self,
        terms: f64,
        divisor: u64,
        denormals: Denormals,
    ) -> Option<&[f64]> {
        let least = denormals.least_operand::<T>().widen();
        let divisor = divisor as f64;
        let count = self.high.len();
        let part = self.part(0, count);
        let mut are_certain = true;
        for column in 0..count {
            let estimate = part.get(column);
            let Estimate {
                high,
                low,
                magnitude,
                ..
            } = estimate;
            let error = estimate.error::<T>(terms, least);
            let below = T::round_from((high + (low - error)) / divisor).widen();
            let above = T::round_from((high + (low + error)) / divisor).widen();
            let is_in_range =
                (magnitude == 0.0) | (magnitude > LEAST_MAGNITUDE) & (magnitude < MOST_MAGNITUDE);
            let has_nan = magnitude.is_nan();
            are_certain &= has_nan | is_in_range & (below.to_bits() == above.to_bits());
            part.high[column] = if has_nan { f64::NAN } else { below };
        }
        are_certain.then_some(&self.high)
    }
}

/// Some neighbouring sums. Its slices are equally long, so loops over them need no tests of their bounds.
struct Part<'a> {
    high: &'a mut [f64],
    low: &'a mut [f64],
    magnitude: &'a mut [f64],
    smallest: &'a mut [f64],
}

impl Part<'_> {
    #[inline(always)]
    fn get(&self, index: usize) -> Estimate {
        Estimate {
            high: self.high[index],
            low: self.low[index],
            magnitude: self.magnitude[index],
            smallest: self.smallest[index],
        }
    }

    #[inline(always)]
    fn set(&mut self, index: usize, estimate: Estimate) {
        self.high[index] = estimate.high;
        self.low[index] = estimate.low;
        self.magnitude[index] = estimate.magnitude;
        self.smallest[index] = estimate.smallest;
    }
}

/// Adds a batch to the lanes of one sum.
#[inline(always)]
fn add_batch<T: Real>(lanes: &mut Part, batch: &[T]) {
    let mut high = [0.0; LANES];
    let mut low = [0.0; LANES];
    let mut magnitude = [T::default(); LANES];
    let mut smallest = [T::round_from(f64::INFINITY); LANES];
    let mut add = |group: &[T; LANES]| {
        for lane in 0..LANES {
            add_term(
                group[lane],
                &mut high[lane],
                &mut low[lane],
                &mut magnitude[lane],
                &mut smallest[lane],
            );
        }
    };
    let (groups, rest) = batch.as_chunks::<LANES>();
    for group in groups {
        add(group);
    }
    if !rest.is_empty() {
        let mut last = [T::default(); LANES];
        last[..rest.len()].copy_from_slice(rest);
        add(&last);
    }
    for lane in 0..LANES {
        let added = Estimate {
            high: high[lane],
            low: low[lane],
            magnitude: magnitude[lane].widen(),
            smallest: smallest[lane].widen(),
        };
        lanes.set(lane, lanes.get(lane).merged(added));
    }
}
