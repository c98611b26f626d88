//! The instructions of a row.

use super::shape::Shape;
use crate::program::{Op, Precision};
use crate::region::{AXES, Axis, Point};
use crate::schedule::Slot;

/// The vectors of terms that one [`Kind::Rescue`] looks after.
pub const MAX_TERMS: usize = 4;
pub const MAX_OPERANDS: usize = 1 + MAX_TERMS;

/// An index into [`RowCode::instructions`].
pub type Value = u32;

/// A pointer that moves with the loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    /// An index into [`buffers`].
    pub buffer: usize,
    /// Those that the buffer has.
    pub axes: [bool; AXES],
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
    LaneNumbers {
        as_integers: bool,
    },
    /// True in the lanes that are inside the box.
    Inside,
    Uniform(u32),
    /// The coordinate of the first lane, in every lane.
    Coordinate {
        axis: Axis,
        offset: i32,
    },
    /// The same as an integer, and without an offset.
    Index(Axis),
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
    /// An accumulator's value so far.
    Carried(usize),
    Carry(usize),
    /// Calls the runtime with the terms if the first operand has a bit of the sum's alarm. That may change all the
    /// sum's accumulators, which start at `first`.
    Rescue {
        first: u32,
        terms: u8,
    },
    Store(Address),
    StoreStreaming(Address),
    /// The first operand, where the second is true.
    StoreMasked(Address),
}

impl Kind {
    pub fn arity(self) -> usize {
        match self {
            Kind::Apply(op) => op.arity(),
            Kind::Rescue { terms, .. } => 1 + usize::from(terms),
            Kind::Align(_) | Kind::StoreMasked(_) => 2,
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
        self.stored_at().is_none() && !matches!(self, Kind::Carry(_) | Kind::Rescue { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub kind: Kind,
    /// Of its lanes. Only a sum has f64 lanes in a program in f32, and then half as many.
    pub precision: Precision,
    operands: [Value; MAX_OPERANDS],
}

impl Instruction {
    pub fn new(kind: Kind, precision: Precision, operands: &[Value]) -> Instruction {
        let mut padded = [0; MAX_OPERANDS];
        padded[..kind.arity()].copy_from_slice(operands);
        Instruction { kind, precision, operands: padded }
    }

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
