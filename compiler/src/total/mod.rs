//! A reduction in progress. Totals of any parts of the terms can be merged, in any order, and give the same bits.

pub mod sum;
#[cfg(test)]
mod tests;

use crate::program::{Denormals, Function, Real, Reduction};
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
        match self {
            Total::First(_) => unreachable!("a check takes its terms one by one"),
            Total::Sum(sum) => sum.add_all(terms),
            Total::Extreme(Function::Min, least) => *least = extreme(*least, terms, |a, b| a < b),
            Total::Extreme(_, most) => *most = extreme(*most, terms, |a, b| a > b),
        }
    }

    /// Takes the terms as a kernel does.
    pub fn add_computed<T: Real>(&mut self, terms: &[T], denormals: Denormals) {
        const BATCH: usize = 64;
        for batch in terms.chunks(BATCH) {
            let mut taken = [T::default(); BATCH];
            for (taken, &term) in taken.iter_mut().zip(batch) {
                *taken = denormals.operand(term);
            }
            self.add_all(&taken[..batch.len()]);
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

/// The term that beats all others, or NaN if any is. It keeps several independent lanes, so that the loop is
/// vectorised.
fn extreme<T: Real>(so_far: f64, terms: &[T], beats: impl Fn(f64, f64) -> bool) -> f64 {
    const LANES: usize = 8;
    let better = |best: f64, term: f64| {
        if beats(term, best) || term.is_nan() {
            term
        } else {
            best
        }
    };
    let (groups, rest) = terms.as_chunks::<LANES>();
    let mut lanes = [so_far; LANES];
    for group in groups {
        lanes = std::array::from_fn(|lane| better(lanes[lane], group[lane].widen()));
    }
    let rest = rest.iter().map(|term| term.widen());
    lanes.into_iter().chain(rest).fold(so_far, better)
}
