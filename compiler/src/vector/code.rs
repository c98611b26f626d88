//! The instructions of a row.

use rustc_hash::FxHashSet;

use super::shape::RowShape;
use crate::layout::dot;
use crate::program::{Offset, Offsets, Op, Precision};
use crate::region::{Axis, Point};
use crate::schedule::{Body, Slot};
use crate::target::Features;

/// The vectors of terms that one [`VectorOp::Rescue`] looks after.
pub const MAX_TERMS: usize = 4;
pub const MAX_OPERANDS: usize = 1 + MAX_TERMS;

/// An index into [`RowCode::instructions`].
pub type ValueId = u32;

/// A pointer that moves with the loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    /// An index into [`buffers`].
    pub buffer: usize,
    /// What the strides apply to: each index as it is, times a factor, or over a divisor.
    pub scales: Offsets,
    /// In elements; 0 on an axis that is fixed or that the buffer lacks.
    pub strides: Point,
    /// The part of the offset that is too large for an instruction.
    pub base: i64,
    pub ring: Option<RingLayer>,
}

/// One layer of a [ring buffer](crate::schedule::RingLayer buffer): on `axis`, the index is `(index + plus) mod layers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RingLayer {
    pub axis: Axis,
    pub plus: i32,
    /// A power of two.
    pub layers: i32,
}

impl Stream {
    /// Where it points while `at` is computed, in elements from the buffer's point (0, 0, 0).
    pub fn element(&self, at: Point) -> i64 {
        let mut at = self.scales.from(at);
        if let Some(RingLayer { axis, plus, layers }) = self.ring {
            at[axis] = (at[axis] + i64::from(plus)).rem_euclid(layers.into());
        }
        self.base + dot(at, self.strides)
    }

    pub fn ring_on(&self, axis: Axis) -> Option<RingLayer> {
        self.ring.filter(|ring| ring.axis == axis)
    }

    /// The `times`, `plus` and `over` of one axis.
    pub fn terms(&self, axis: Axis) -> [i64; 3] {
        Offset::terms(self.scales.0[axis]).expect("a fixed index is part of the offset")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub stream: u32,
    /// In elements.
    pub offset: i32,
}

/// For each lane, four bits that say from which it comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaneOrder(u64);

impl LaneOrder {
    pub fn of(sources: impl IntoIterator<Item = i64>) -> LaneOrder {
        LaneOrder(
            sources
                .into_iter()
                .zip(0..)
                .map(|(source, lane)| (source as u64) << (4 * lane))
                .sum(),
        )
    }

    pub fn source(self, lane: u64) -> u64 {
        self.0 >> (4 * lane) & 15
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VectorOp {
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
    /// Lanes `n..` of the second operand and then the first, in each group of `RowShape::shuffle_lanes`.
    Align(u8),
    /// The second operand in the lanes whose bits are set, and the first in the others.
    Blend(u16),
    /// For [`VectorOp::Permute`].
    Order(LaneOrder),
    /// The lanes of the second operand, in the order that the first is.
    Permute,
    /// The reciprocal, to 14 bits.
    Estimate,
    /// The first operand if it equals the second, and the third is neither 0 nor denormal. Else the fourth over the fifth.
    Confirm,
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

impl VectorOp {
    pub fn arity(self) -> usize {
        match self {
            VectorOp::Apply(op) => op.arity(),
            VectorOp::Rescue { terms, .. } => 1 + usize::from(terms),
            VectorOp::Align(_)
            | VectorOp::Blend(_)
            | VectorOp::Permute
            | VectorOp::StoreMasked(_) => 2,
            VectorOp::Confirm => 5,
            VectorOp::Estimate
            | VectorOp::Widen { .. }
            | VectorOp::Carry(_)
            | VectorOp::Store(_)
            | VectorOp::StoreStreaming(_) => 1,
            _ => 0,
        }
    }

    /// The operands that the usual path uses, which come first. The others may be anywhere.
    pub fn usual_arity(self) -> usize {
        match self {
            VectorOp::Rescue { .. } => 1,
            VectorOp::Confirm => 3,
            _ => self.arity(),
        }
    }

    /// The address of a whole vector that it loads.
    pub fn loaded_from(self) -> Option<Address> {
        match self {
            VectorOp::Load(address) => Some(address),
            _ => None,
        }
    }

    pub fn stored_at(self) -> Option<Address> {
        match self {
            VectorOp::Store(address)
            | VectorOp::StoreStreaming(address)
            | VectorOp::StoreMasked(address) => Some(address),
            _ => None,
        }
    }

    pub fn has_result(self) -> bool {
        self.stored_at().is_none() && !matches!(self, VectorOp::Carry(_) | VectorOp::Rescue { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub kind: VectorOp,
    /// Of its lanes. Only a sum has f64 lanes in a program in f32, and then half as many.
    pub precision: Precision,
    operands: [ValueId; MAX_OPERANDS],
}

impl Instruction {
    pub fn new(kind: VectorOp, precision: Precision, operands: &[ValueId]) -> Instruction {
        let mut padded = [0; MAX_OPERANDS];
        padded[..kind.arity()].copy_from_slice(operands);
        Instruction {
            kind,
            precision,
            operands: padded,
        }
    }

    pub fn operands(&self) -> &[ValueId] {
        &self.operands[..self.kind.arity()]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowCode {
    pub precision: Precision,
    pub shape: RowShape,
    /// Those that most streams have, which one index then serves.
    pub strides: Point,
    /// An x at which a vector starts, unless row ends are scalar.
    pub anchor: i64,
    pub streams: Vec<Stream>,
    pub instructions: Vec<Instruction>,
    /// What does not change along a row.
    pub setup: Vec<ValueId>,
    /// One turn of the inner loop. A load stands before any store to its address.
    pub main: Vec<ValueId>,
    /// The lines that each turn asks for, which may lie outside every buffer.
    pub prefetches: Vec<Address>,
    /// One vector of each row, of which only some lanes count. Empty with [`RowEnds::Scalar`].
    pub edge: Vec<ValueId>,
    pub accumulators: usize,
}

impl RowCode {
    /// Of its target.
    pub fn features(&self) -> &'static Features {
        self.shape.target.features()
    }

    pub fn at(&self, value: ValueId) -> &Instruction {
        &self.instructions[value as usize]
    }

    pub fn vector_bytes(&self) -> i64 {
        self.shape.lanes * self.precision.bytes() as i64
    }
}

/// The slots that a kernel touches, in the order of its arguments. That is the order of their first use, so kernels that
/// differ only in their slots get the same code.
pub fn buffers(body: &Body) -> Vec<Slot> {
    let mut seen = FxHashSet::default();
    body.loads()
        .map(|(slot, _)| slot)
        .chain(body.stores())
        .filter(|&slot| seen.insert(slot))
        .collect()
}
