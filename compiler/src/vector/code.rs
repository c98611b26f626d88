//! The code of a row: four straight sequences, round which an emitter puts the loops.
//!
//! ```text
//! setup                 once
//! edge                  if the box starts inside a vector
//! lead-in               if a whole turn fits
//! main, prefetches      while a whole turn fits
//! edge                  until the box ends
//! ```

use super::instruction::{Instruction, ValueId, VectorOp};
use super::shape::RowShape;
use super::stream::{Address, Stream};
use crate::program::{ElementType, Precision};
use crate::region::Point;
use crate::target::{Emitter, Features};

/// The vector registers that an emitter gets for itself, if any instruction needs some.
const SPARE_VECTORS: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowCode {
    /// Of the lanes.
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

    pub fn element_at(&self, address: Address) -> ElementType {
        self.streams[address.stream as usize].element_type
    }

    /// Whether its elements are narrower than the lanes.
    pub fn is_narrow(&self, address: Address) -> bool {
        self.element_at(address).bytes() < self.precision.bytes()
    }

    /// Whether loads and stores of this narrow type give and take values, rather than its bits.
    pub fn converts(&self, element: ElementType) -> bool {
        element == ElementType::F16 && self.features().converts_f16
    }

    /// The vector registers that can hold values. Those above them are the emitter's.
    pub fn vector_registers(&self) -> usize {
        let features = self.features();
        let needs_spares = |instruction: &Instruction| match instruction.kind {
            // AVX-512 narrows as it stores.
            VectorOp::Store(_) | VectorOp::StoreMasked(_)
                if features.has_mask_registers && self.precision == Precision::F32 =>
            {
                false
            }
            kind if let Some(address) = kind.stored_at() => self.is_narrow(address),
            kind => kind == VectorOp::PermuteTwo || kind.gathered_from().is_some(),
        };
        let has_spares =
            features.emitter == Emitter::Avx && self.instructions.iter().any(needs_spares);
        features.vector_registers - SPARE_VECTORS * usize::from(has_spares)
    }

    /// The general registers that can hold the pointers of streams. The next one is for indices, if any are loaded one
    /// by one. A kernel that preloads keeps its cursor in the last.
    pub fn pointer_registers(&self) -> usize {
        let mut instructions = self.instructions.iter();
        let loads_indices = instructions.any(|instruction| instruction.kind.goes_lane_by_lane());
        let reserved = usize::from(loads_indices) + usize::from(self.shape.preloads > 0);
        self.features().pointer_registers - reserved
    }

    pub fn lane_bytes(&self) -> i64 {
        self.precision.bytes() as i64
    }

    pub fn vector_bytes(&self) -> i64 {
        self.shape.lanes * self.lane_bytes()
    }
}
