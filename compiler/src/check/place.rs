//! What can be assigned, and what a local name stands for.

use std::ops::Range;

use super::failure::Outcome;
use super::value::Value;
use crate::program::{FieldId, ScalarId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Field(FieldId),
    /// A list of fields.
    Fields {
        first: FieldId,
        count: usize,
    },
    Scalar(ScalarId),
}

impl Place {
    pub fn fields(self) -> Range<FieldId> {
        match self {
            Place::Field(field) => field..field + 1,
            Place::Fields { first, count } => first..first + count,
            Place::Scalar(_) => 0..0,
        }
    }
}

/// What a local name stands for.
#[derive(Clone)]
pub enum Local {
    /// A wrong argument of a function is an error only where it is used.
    Value(Outcome<Value>),
    Place(Place),
}
