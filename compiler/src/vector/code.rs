//! The code of a row: four straight sequences, round which an emitter puts the loops.
//!
//! ```text
//! setup                 once
//! edge                  if the box starts inside a vector
//! lead-in               if a whole turn fits
//! main, prefetches      while a whole turn fits
//! edge                  until the box ends
//! ```

use super::instruction::{Instruction, ValueId};
use super::shape::RowShape;
use super::stream::{Address, Stream};
use crate::program::Precision;
use crate::region::Point;
use crate::target::Features;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowCode {
    /// Of the fields.
    pub precision: Precision,
    pub shape: RowShape,
    /// The strides that most streams have, so that one index register serves all of those.
    pub strides: Point,
    /// An x at which a vector starts, unless row ends are scalar.
    pub anchor: i64,
    pub streams: Vec<Stream>,
    /// Those of all four sequences, operands first.
    pub instructions: Vec<Instruction>,
    /// What does not change along a row.
    pub setup: Vec<ValueId>,
    /// Gives the first turn the vectors that each later one gets from the turn before.
    pub lead_in: Vec<ValueId>,
    /// One turn of the inner loop. A load stands before any store to its address.
    pub main: Vec<ValueId>,
    /// The lines that each turn asks for, which may lie outside every buffer.
    pub prefetches: Vec<Address>,
    /// One vector of each row, of which only some lanes count. Empty if row ends are scalar.
    pub edge: Vec<ValueId>,
    /// How many vectors its reductions keep. See [`accumulators`](super::accumulators).
    pub accumulators: usize,
    /// How many vectors [rotate](super::shuffles). They are numbered after the accumulators, and are kept as those are.
    pub rotating: usize,
}

impl RowCode {
    /// Of its target.
    pub fn features(&self) -> &'static Features {
        self.shape.target.features()
    }

    pub fn at(&self, value: ValueId) -> &Instruction {
        &self.instructions[value as usize]
    }

    pub fn element_bytes(&self) -> i64 {
        self.precision.bytes() as i64
    }

    pub fn vector_bytes(&self) -> i64 {
        self.shape.lanes * self.element_bytes()
    }
}
