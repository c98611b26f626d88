//! What can be assigned. What is complex goes by its real part.

use crate::program::{FieldId, IdRange, ScalarId};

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
    pub fn fields(self) -> IdRange<FieldId> {
        match self {
            Assignable::Field(field) => IdRange::single(field),
            Assignable::FieldList { first, count } => IdRange::new(first, count),
            Assignable::Scalar(_) => FieldId::first(0),
        }
    }
}
