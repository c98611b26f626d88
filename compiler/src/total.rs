//! A reduction in progress. Totals of any parts of the terms can be merged.

use crate::program::{Real, Reduction};

#[derive(Clone, Copy, Debug)]
pub struct Total {
    reduction: Reduction,
    value: f64,
}

impl Total {
    /// The length of [`Total::to_words`].
    pub const WORDS: usize = 1;

    /// Of no terms.
    pub fn new(reduction: Reduction) -> Total {
        Total { reduction, value: reduction.identity() }
    }

    pub fn add_all<T: Real>(&mut self, terms: &[T]) {
        self.value = terms.iter().fold(self.value, |total, term| self.reduction.combine(total, term.widen()));
    }

    pub fn merge(&mut self, other: &Total) {
        self.add_all(&[other.value]);
    }

    /// The sign of a zero would depend on the order of the terms, so it is dropped.
    pub fn value(&self) -> f64 {
        self.value + 0.0
    }

    /// For sending to another rank.
    pub fn to_words(&self) -> [u64; Total::WORDS] {
        [self.value.to_bits()]
    }

    pub fn merge_words(&mut self, words: &[u64; Total::WORDS]) {
        self.add_all(&[f64::from_bits(words[0])]);
    }
}
