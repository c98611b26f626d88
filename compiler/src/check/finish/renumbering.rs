//! New numbers for the fields or the scalars that are kept.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// Gives those from `old_first` on new numbers from `new_first` on, in the order in which they turn up.
pub struct Renumbering {
    old_first: usize,
    new_first: usize,
    /// Their old numbers.
    seen: IndexSet<usize, FxBuildHasher>,
}

impl Renumbering {
    pub fn new(old_first: usize, new_first: usize) -> Renumbering {
        Renumbering {
            old_first,
            new_first,
            seen: IndexSet::default(),
        }
    }

    pub fn renumber(&mut self, old: usize) -> usize {
        if old < self.old_first {
            return old;
        }
        let (position, _) = self.seen.insert_full(old);
        self.new_first + position
    }

    /// The old numbers, in the order of the new.
    pub fn renumbered(&self) -> impl ExactSizeIterator<Item = &usize> {
        self.seen.iter()
    }
}
