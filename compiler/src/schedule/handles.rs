//! The names of buffers and sweeps.

use cranelift_entity::{EntityRef, entity_impl};

use crate::program::{FieldId, Version};

/// A buffer, named by its role in a segment. The first hold the fields when it starts, and later ones are spare.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(u32);
entity_impl!(Slot, "b");

impl Slot {
    pub fn of_field(field: FieldId) -> Slot {
        Slot::new(field)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SweepId(u32);
entity_impl!(SweepId, "sweep");

/// Values that need a buffer. Their order is that in which operations make them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Content {
    /// One that is no mere copy of another.
    Version(Version),
    /// The stored expression with this number.
    Stored(u32),
}
