//! What can be assigned.

use std::ops::Range;

use crate::program::{FieldId, ScalarId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Assignable {
    Field(FieldId),
    /// The items of a list are consecutive fields.
    FieldList {
        first: FieldId,
        count: usize,
    },
    Scalar(ScalarId),
}

impl Assignable {
    pub fn fields(self) -> Range<FieldId> {
        match self {
            Assignable::Field(field) => field..field + 1,
            Assignable::FieldList { first, count } => first..first + count,
            Assignable::Scalar(_) => 0..0,
        }
    }
}
