//! A reduction in progress. Totals of any parts of the terms can be merged, in any order, and give the same bits.

pub mod columns;
pub mod estimates;
pub mod sum;
#[cfg(test)]
mod tests;

use crate::program::{Denormals, Function, Precision, Real, Reduction};
use crate::region::{AXES, Point, by_axis};
use sum::Sum;

#[derive(Clone, Copy, Debug)]
pub enum Total {
    Sum(Sum),
    /// `Min` or `Max`, and the value so far.
    Extreme(Function, f64),
    /// Of the terms that are not 0, the first so far and its point.
    First(Option<(Point, f64)>),
}

impl Total {
    /// The length of [`Total::to_words`].
    pub const WORDS: usize = Sum::WORDS;

    /// Of no terms.
    pub fn new(reduction: Reduction) -> Total {
        match reduction {
            Reduction::Sum => Total::Sum(Sum::default()),
            Reduction::FirstNonzero => Total::First(None),
            Reduction::Min => Total::Extreme(Function::Min, reduction.identity()),
            Reduction::Max => Total::Extreme(Function::Max, reduction.identity()),
        }
    }

    /// Adds the term of one point.
    pub fn add_at(&mut self, point: Point, term: f64) {
        let Total::First(first) = self else {
            return self.add_all(&[term]);
        };
        if term != 0.0 && first.is_none_or(|(earlier, _)| point < earlier) {
            *first = Some((point, term));
        }
    }

    /// Not for `FirstNonzero`, which needs the points of its terms.
    pub fn add_all<T: Real>(&mut self, terms: &[T]) {
        self.add_computed(terms, Denormals::Kept);
    }

    /// Takes the terms as a kernel does. It is inlined, so that a caller can have it compiled for wide vectors.
    #[inline(always)]
    pub fn add_computed<T: Real>(&mut self, terms: &[T], denormals: Denormals) {
        let least = denormals.least_operand();
        match self {
            Total::Sum(sum) => sum.add_from(terms, least),
            Total::Extreme(Function::Min, value) => *value = extreme(*value, terms, least, -1.0),
            Total::Extreme(_, value) => *value = extreme(*value, terms, least, 1.0),
            Total::First(_) => unreachable!("a check takes its terms one by one"),
        }
    }

    /// `other` is of the same reduction.
    pub fn merge(&mut self, other: &Total) {
        match (self, other) {
            (Total::Sum(sum), Total::Sum(other)) => sum.merge(*other),
            (_, Total::First(None)) => {}
            (total, &Total::First(Some((point, term)))) => total.add_at(point, term),
            (total, _) => total.add_all(&[other.value()]),
        }
    }

    /// The sign of a zero would depend on the order of the terms, so it is dropped.
    pub fn value(&self) -> f64 {
        match self {
            Total::Sum(sum) => sum.value(),
            Total::Extreme(_, value) => value + 0.0,
            Total::First(first) => first.map_or(0.0, |(_, term)| term),
        }
    }

    /// The same for a result that will be rounded to this precision, so that it is rounded only once.
    #[inline]
    pub fn value_for(&self, precision: Precision) -> f64 {
        match (self, precision) {
            (Total::Sum(sum), Precision::F32) => sum.value_rounded_to_odd(),
            _ => self.value(),
        }
    }

    /// The value over a divisor, for a result that will be rounded to this precision.
    #[inline]
    pub fn quotient(&self, divisor: u64, precision: Precision) -> f64 {
        if divisor == 1 {
            self.value_for(precision)
        } else {
            self.value() / divisor as f64
        }
    }

    /// For sending to another rank.
    pub fn to_words(&self) -> [u64; Total::WORDS] {
        match self {
            Total::Sum(sum) => sum.to_words(),
            Total::Extreme(_, value) => [value.to_bits(); Total::WORDS],
            Total::First(first) => {
                let (point, term) = first.unwrap_or_default();
                let mut words = [term.to_bits(); Total::WORDS];
                words[1..=AXES].copy_from_slice(&point.map(i64::cast_unsigned));
                words
            }
        }
    }

    pub fn merge_words(&mut self, words: &[u64; Total::WORDS]) {
        match self {
            Total::Sum(sum) => sum.merge(Sum::from_words(*words)),
            Total::Extreme(..) => self.add_all(&[f64::from_bits(words[0])]),
            Total::First(_) => {
                let point = by_axis(|axis| words[1 + axis.index()].cast_signed());
                self.add_at(point, f64::from_bits(words[0]));
            }
        }
    }
}

/// A NaN beats every number.
#[inline(always)]
fn better<T: Real>(best: T, term: T) -> T {
    if (term > best) | term.is_nan() {
        term
    } else {
        best
    }
}

/// The term that is greatest when multiplied by `sign`, or NaN if any is. It keeps several independent lanes, so that
/// the loop is vectorised.
#[inline(always)]
fn extreme<T: Real>(so_far: f64, terms: &[T], least: T, sign: f64) -> f64 {
    const LANES: usize = 32;
    let narrow_sign = T::round_from(sign);
    let (groups, rest) = terms.as_chunks::<LANES>();
    let mut lanes = [T::round_from(f64::NEG_INFINITY); LANES];
    for group in groups {
        for lane in 0..LANES {
            lanes[lane] = better(lanes[lane], narrow_sign * group[lane]);
        }
    }
    for (best, &term) in lanes.iter_mut().zip(rest) {
        *best = better(*best, narrow_sign * term);
    }
    let mut width = LANES;
    while width > 1 {
        width /= 2;
        for lane in 0..width {
            lanes[lane] = better(lanes[lane], lanes[lane + width]);
        }
    }
    sign * better(sign * so_far, sum::taken(lanes[0], least))
}
