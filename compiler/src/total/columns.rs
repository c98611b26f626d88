//! Many reductions side by side, as a reduction along an outer axis needs them. Each gives the bits of a [`Total`].
//!
//! A [`Sum`] raises its bins in a rare branch. Here every column starts at the lowest bins, so that is not rare. Instead a
//! few rows are added at once, and before that each column raises its bins by selections. The loop then has no branch,
//! and is vectorised across the columns.

use super::sum::{self, BINS, MOST_TERMS, ROUNDERS, Sum};
use super::{Total, better};
use crate::program::{Denormals, Function, Real, Reduction};

/// The rows that are best added in one call.
pub const TERMS_AT_ONCE: usize = 8;

/// Scaled by this, no sum of finite terms overflows.
const NO_OVERFLOW: f64 = 1.0 / (1u64 << 60) as f64;

#[derive(Default)]
pub struct Columns {
    /// `None` before the first start.
    reduction: Option<Reduction>,
    /// For a sum, the plain sum of the scaled terms. It is not finite if a term is not, and is then the result. For any
    /// other reduction, the extreme so far.
    values: Vec<f64>,
    /// The rest is only for sums. How many times each column's bins have been raised.
    levels: Vec<u64>,
    /// The sums of the digits, as signed numbers.
    bins: [Vec<u64>; BINS],
    /// In those.
    terms: u64,
    /// What the bins have held before they were full. Usually empty.
    earlier: Vec<Sum>,
}

impl Columns {
    /// Starts `count` reductions of no terms.
    pub fn start(&mut self, reduction: Reduction, count: usize) {
        self.reduction = Some(reduction);
        self.values.clear();
        self.values.resize(count, reduction.identity());
        self.earlier.clear();
        self.empty_bins(if reduction == Reduction::Sum {
            count
        } else {
            0
        });
    }

    fn empty_bins(&mut self, count: usize) {
        for words in self.bins.iter_mut().chain([&mut self.levels]) {
            words.clear();
            words.resize(count, 0);
        }
        self.terms = 0;
    }

    /// Must come before every column gets so many more terms, which are at most [`MOST_TERMS`].
    pub fn make_room(&mut self, terms: usize) {
        if self.reduction == Some(Reduction::Sum) && self.terms + terms as u64 > MOST_TERMS {
            let count = self.values.len();
            self.earlier = (0..count).map(|column| self.finite_sum(column)).collect();
            self.empty_bins(count);
        }
        self.terms += terms as u64;
    }

    /// Adds the rows, which are equally long, to the columns from `first` on. It takes the terms as a kernel does.
    #[inline(always)]
    pub fn add_rows<T: Real, const ROWS: usize>(
        &mut self,
        first: usize,
        rows: [&[T]; ROWS],
        denormals: Denormals,
    ) {
        let count = rows[0].len();
        let mut rows = rows;
        for row in &mut rows {
            *row = &row[..count];
        }
        let least = denormals.least_operand::<T>();

        let values = &mut self.values[first..][..count];
        if let Some(reduction @ (Reduction::Min | Reduction::Max)) = self.reduction {
            let sign = if reduction == Reduction::Min {
                -1.0
            } else {
                1.0
            };
            let narrow_sign = T::round_from(sign);
            for column in 0..count {
                let mut best = narrow_sign * rows[0][column];
                for row in &rows[1..] {
                    best = better(best, narrow_sign * row[column]);
                }
                values[column] = sign * better(sign * values[column], sum::taken(best, least));
            }
            return;
        }
        let levels = &mut self.levels[first..][..count];
        let [high, middle, low] = &mut self.bins;
        let high = &mut high[first..][..count];
        let middle = &mut middle[first..][..count];
        let low = &mut low[first..][..count];
        for column in 0..count {
            let terms = column_of(&rows, column, least);
            let mut largest = 0;
            let mut plain = values[column];
            for term in terms {
                largest = term.abs().to_bits().max(largest);
                plain += term * NO_OVERFLOW;
            }
            let level = sum::level_for(largest).max(levels[column]);
            let mut bins = raised(
                [high[column], middle[column], low[column]],
                level - levels[column],
            );
            let scale = sum::scale_of(level);
            for bin in 0..BINS {
                bins[bin] =
                    bins[bin].wrapping_sub(ROUNDERS[bin].to_bits().wrapping_mul(ROWS as u64));
            }
            for term in terms {
                let (digits, _) = sum::split(term * scale);
                for bin in 0..BINS {
                    bins[bin] = bins[bin].wrapping_add(digits[bin]);
                }
            }
            values[column] = plain;
            levels[column] = level;
            [high[column], middle[column], low[column]] = bins;
        }
    }

    /// Means nothing if a term is not finite.
    #[inline(always)]
    fn finite_sum(&self, column: usize) -> Sum {
        let [high, middle, low] = &self.bins;
        let bins = [
            high[column] as i64,
            middle[column] as i64,
            low[column] as i64,
        ];
        let mut sum = Sum::of_bins(self.levels[column], bins);
        if let Some(&earlier) = self.earlier.get(column) {
            sum.merge(earlier);
        }
        sum
    }

    #[inline(always)]
    pub fn total(&self, column: usize) -> Total {
        let value = self.values[column];
        match self.reduction {
            Some(Reduction::Min) => Total::Extreme(Function::Min, value),
            Some(Reduction::Max) => Total::Extreme(Function::Max, value),
            _ if value.is_finite() => Total::Sum(self.finite_sum(column)),
            _ => Total::Sum(Sum::of_special(value)),
        }
    }
}

#[inline(always)]
fn column_of<T: Real, const ROWS: usize>(
    rows: &[&[T]; ROWS],
    column: usize,
    least: T,
) -> [f64; ROWS] {
    let mut terms = [0.0; ROWS];
    for row in 0..ROWS {
        terms[row] = sum::taken(rows[row][column], least);
    }
    terms
}

/// New bins come in at the top, and as many are dropped at the bottom.
#[inline(always)]
fn raised([high, middle, low]: [u64; BINS], by: u64) -> [u64; BINS] {
    let kept = |bin: u64, shift: u64| if by == shift { bin } else { 0 };
    [
        kept(high, 0),
        kept(middle, 0) | kept(high, 1),
        kept(low, 0) | kept(middle, 1) | kept(high, 2),
    ]
}
