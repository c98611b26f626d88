//! The names of buffers and sweeps.

use cranelift_entity::{EntityRef, entity_impl};

use crate::program::FieldId;

/// A buffer, named by its role in a segment. The first hold the fields when it starts, and later ones are spare.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(u32);
entity_impl!(Slot, "b");

impl Slot {
    pub fn of_field(field: FieldId) -> Slot {
        Slot::new(field.index())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SweepId(u32);
entity_impl!(SweepId, "sweep");
