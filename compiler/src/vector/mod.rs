//! The vector IR: the straight-line code of one row of a kernel, which both back ends translate.
//!
//! Lowering copies a point's operations and never changes them, so every width and register block gives the same bits.

mod lower;
pub mod prefetch;
mod text;

pub use lower::lower;

use crate::program::{MAX_OPERANDS, Op, Precision};
use crate::region::{Axis, Point};
use crate::schedule::Slot;

/// An index into [`RowCode::instructions`].
pub type Value = u32;

/// How a row is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub lanes: i64,
    /// Planes, rows and vectors that are computed together.
    pub unroll: Point,
    /// Builds x-neighbours from loads at multiples of this many lanes.
    pub shuffle_lanes: Option<i64>,
    pub streaming: bool,
    pub prefetch: Option<prefetch::Ahead>,
    pub row_ends: RowEnds,
}

/// What happens to a vector that is only partly inside the box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RowEnds {
    /// There is none: scalar code takes what is left.
    Scalar,
    Masked,
    /// The other lanes are stored again as they were, which is quicker than a masked store on AVX2.
    /// Sound only if no other thread writes the row meanwhile.
    Blended,
}

/// A pointer that moves with the loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    /// An index into [`buffers`].
    pub buffer: usize,
    /// In elements; 0 on an axis that is fixed or that the buffer lacks.
    pub strides: Point,
    /// The part of the offset that is too large for an instruction.
    pub base: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub stream: u32,
    /// In elements.
    pub offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Constant(u64),
    /// 0, 1, 2, ...
    LaneNumbers,
    /// True in the lanes that are inside the box.
    Inside,
    Uniform(u32),
    /// The coordinate of the first lane, in every lane.
    Coordinate {
        axis: Axis,
        offset: i32,
    },
    Load(Address),
    /// One element, in every lane.
    Splat(Address),
    Apply(Op),
    /// Lanes `n..` of the second operand and then the first, in each group of `Shape::shuffle_lanes`.
    Align(u8),
    /// Half of an f32 vector as f64.
    Widen {
        high: bool,
    },
    WideAdd,
    /// An accumulator's value so far.
    Carried(usize),
    Carry(usize),
    Store(Address),
    StoreStreaming(Address),
    /// The first operand, where the second is true.
    StoreMasked(Address),
}

impl Kind {
    pub fn arity(self) -> usize {
        match self {
            Kind::Apply(op) => op.arity(),
            Kind::Align(_) | Kind::WideAdd | Kind::StoreMasked(_) => 2,
            Kind::Widen { .. } | Kind::Carry(_) | Kind::Store(_) | Kind::StoreStreaming(_) => 1,
            _ => 0,
        }
    }

    pub fn stored_at(self) -> Option<Address> {
        match self {
            Kind::Store(address) | Kind::StoreStreaming(address) | Kind::StoreMasked(address) => Some(address),
            _ => None,
        }
    }

    pub fn has_result(self) -> bool {
        self.stored_at().is_none() && !matches!(self, Kind::Carry(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub kind: Kind,
    operands: [Value; MAX_OPERANDS],
}

impl Instruction {
    pub fn operands(&self) -> &[Value] {
        &self.operands[..self.kind.arity()]
    }
}

#[derive(Clone, Debug)]
pub struct RowCode {
    pub precision: Precision,
    pub shape: Shape,
    pub streams: Vec<Stream>,
    pub instructions: Vec<Instruction>,
    /// What does not change along a row.
    pub setup: Vec<Value>,
    /// One turn of the inner loop. A load stands before any store to its address.
    pub main: Vec<Value>,
    /// The lines that each turn asks for, which may lie outside every buffer.
    pub prefetches: Vec<Address>,
    /// One vector of each row, of which only some lanes count. Empty with [`RowEnds::Scalar`].
    pub edge: Vec<Value>,
    pub accumulators: usize,
}

impl RowCode {
    pub fn at(&self, value: Value) -> &Instruction {
        &self.instructions[value as usize]
    }

    pub fn vector_bytes(&self) -> i64 {
        self.shape.lanes * self.precision.bytes() as i64
    }
}

/// The slots that a kernel touches, in the order of its arguments.
pub fn buffers(body: &crate::schedule::Body) -> Vec<Slot> {
    let mut slots: Vec<_> = body.loads().map(|(slot, _)| slot).chain(body.stores()).collect();
    slots.sort_unstable();
    slots.dedup();
    slots
}
