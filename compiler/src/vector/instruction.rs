//! The instructions of the vector IR. Each has at most one result, a whole vector.

use super::stream::Address;
use crate::program::{Op, Precision};
use crate::region::Axis;

/// The vectors of terms that one [`VectorOp::Rescue`] looks after.
pub const MAX_TERMS: usize = 4;
pub const MAX_OPERANDS: usize = 1 + MAX_TERMS;

/// An instruction, and its result: an index into [`RowCode::instructions`](super::RowCode::instructions).
pub type ValueId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub kind: VectorOp,
    /// Of its lanes. Only a sum has f64 lanes in a program in f32, and then half as many.
    pub precision: Precision,
    /// 0 past the arity, so that equal instructions compare equal.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VectorOp {
    /// These bits in every lane.
    Constant(u64),
    /// 0, 1, 2, ...
    LaneNumbers {
        as_integers: bool,
    },
    /// True in the lanes that are inside the box.
    Inside,
    /// One of the pass's uniform values, in every lane.
    Uniform(u32),
    /// The coordinate of the first lane plus `offset`, in every lane.
    Coordinate {
        axis: Axis,
        offset: i32,
    },
    /// The same as an integer, and without an offset.
    Index(Axis),
    /// Consecutive elements.
    Load(Address),
    /// One element, in every lane.
    Splat(Address),
    /// An operation of the program, lane by lane.
    Apply(Op),
    /// Lanes `n..` of the second operand and then the first, in each group of `RowShape::shuffle_lanes`.
    Align(u8),
    /// The second operand in the lanes whose bits are set, and the first in the others.
    Blend(u16),
    /// The first operand of a [`VectorOp::Permute`].
    Order(LaneOrder),
    /// The lanes of the second operand, in the order that the first is.
    Permute,
    /// Of `a, b, yes, no` it gives `yes` where this comparison of `a` and `b` holds, and `no` elsewhere.
    CompareAndSelect(Op),
    /// `Lesser` or `Greater`, except that it gives the first operand where that is NaN.
    PickOrNan(Op),
    /// The reciprocal, to 14 bits.
    Estimate,
    /// Ends a division by Newton's method. Of `near, far, correction, numerator, divisor` it gives `near` if that
    /// equals `far` and `correction` is neither 0 nor denormal. Otherwise it gives `numerator / divisor`.
    Confirm,
    /// Half of an f32 vector as f64.
    Widen {
        high: bool,
    },
    /// An accumulator's value so far, or the rotating vector that the last turn has left.
    Carried(usize),
    /// Sets an accumulator or a rotating vector.
    Carry(usize),
    /// Calls the runtime with the terms, which are the other operands, if the first operand has a bit of the sum's
    /// alarm. That may change all the sum's accumulators, which start at `first`.
    Rescue {
        first: u32,
        terms: u8,
    },
    Store(Address),
    /// Goes past the caches.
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
            | VectorOp::PickOrNan(_)
            | VectorOp::StoreMasked(_) => 2,
            VectorOp::CompareAndSelect(_) => 4,
            VectorOp::Confirm => 5,
            VectorOp::Estimate
            | VectorOp::Widen { .. }
            | VectorOp::Carry(_)
            | VectorOp::Store(_)
            | VectorOp::StoreStreaming(_) => 1,
            _ => 0,
        }
    }

    /// How many operands its usual path needs. Only its rare path uses those after them, so they need no register.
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

/// For each lane, four bits that say from which it comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaneOrder(u64);

impl LaneOrder {
    pub fn of(sources: impl IntoIterator<Item = i64>) -> LaneOrder {
        let mut packed = 0;
        for (lane, source) in sources.into_iter().enumerate() {
            packed |= (source as u64) << (4 * lane);
        }
        LaneOrder(packed)
    }

    pub fn source(self, lane: u64) -> u64 {
        self.0 >> (4 * lane) & 15
    }
}
