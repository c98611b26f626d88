//! New numbers for the fields or the scalars that are kept.

use std::hash::Hash;

use cranelift_entity::EntityRef;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// Gives those from `old_first` on new numbers from `new_first` on, in the order in which they turn up.
pub struct Renumbering<Id> {
    old_first: usize,
    new_first: usize,
    /// Their old numbers.
    seen: IndexSet<Id, FxBuildHasher>,
}

impl<Id: EntityRef + Hash> Renumbering<Id> {
    pub fn new(old_first: usize, new_first: usize) -> Self {
        Renumbering {
            old_first,
            new_first,
            seen: IndexSet::default(),
        }
    }

    pub fn renumber(&mut self, old: Id) -> Id {
        if old.index() < self.old_first {
            return old;
        }
        let (position, _) = self.seen.insert_full(old);
        Id::new(self.new_first + position)
    }

    /// The old numbers, in the order of the new.
    pub fn renumbered(&self) -> impl ExactSizeIterator<Item = &Id> {
        self.seen.iter()
    }
}
