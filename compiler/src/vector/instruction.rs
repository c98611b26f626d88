//! The instructions of the vector IR. Each has at most one result, a whole vector.

use super::stream::Address;
use crate::program::{Op, Precision};
use crate::region::{AXES, Axis};

/// The vectors of terms that one [`VectorOp::Rescue`] looks after.
pub const MAX_TERMS: usize = 4;
pub const MAX_OPERANDS: usize = 1 + MAX_TERMS;

/// An instruction, and its result: an index into [`RowCode::instructions`](super::RowCode::instructions).
pub type ValueId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub kind: VectorOp,
    /// Of its lanes. A kernel in f32 has f64 lanes, and then half as many, for sums, addresses and buffers of f64.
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
    LaneNumbers { as_integers: bool },
    /// True in the lanes that are inside the box.
    Inside,
    /// One of the pass's uniform values, in every lane.
    Uniform(u32),
    /// The coordinate of the first lane plus `offset`, in every lane.
    Coordinate { axis: Axis, offset: i32 },
    /// The same as an integer, and without an offset.
    Index(Axis),
    /// Consecutive elements. A narrow one is the low bits of its lane, and the others are 0, unless the code
    /// [converts](super::RowCode::converts) it.
    Load(Address),
    /// The same from a stream that does not move along the row.
    Table(Address),
    /// In every lane, the bits that start at one element.
    Splat(Address),
    /// Moves a stream on, for this row. The first lane of the operand has the bytes, as an integer of 64 bits.
    Aim(u32),
    /// In each lane, the bits that start as many elements past the address as the operand says, as an integer.
    Gather {
        address: Address,
        /// Whether each lane has a load of its own.
        lane_by_lane: bool,
    },
    /// The same lane by lane in f32, with integers of 64 bits for the low half of the lanes and for the high half.
    GatherFar(Address),
    /// A gather of two neighbouring elements for each index. In each 128 bits, it takes the indices of the low half or
    /// of the `high` one.
    GatherPairs {
        address: Address,
        high: bool,
        lane_by_lane: bool,
    },
    /// The first or the `second` of each pair, from the low and the high [`VectorOp::GatherPairs`].
    Unzip { second: bool },
    /// Asks L2 for the line that the first lane of a gather from this address would read.
    PrefetchAt(Address),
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
    /// The lanes of the second operand and then the third that the lowest bits of the first name.
    PermuteTwo,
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
    Widen { high: bool },
    /// An accumulator's value so far, or the rotating vector that the last turn has left.
    Carried(usize),
    /// Sets an accumulator or a rotating vector.
    Carry(usize),
    /// Calls the runtime with the terms, which are the other operands, if the first operand has a bit of the sum's
    /// alarm. That may change all the sum's accumulators, which start at `first`.
    Rescue { first: u32, terms: u8 },
    /// Calls the runtime with the operand if any of its bits is set. It has the terms of a check.
    Report(Reported),
    /// It takes narrow elements as a load gives them, but ignores the high bits of their lanes.
    Store(Address),
    /// Goes past the caches.
    StoreStreaming(Address),
    /// The first operand, where the second is true. That is [`VectorOp::Inside`], or a half of it widened.
    StoreMasked(Address),
}

/// Whose terms a [`VectorOp::Report`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reported {
    /// Its number among the reductions of the body.
    pub reduction: u32,
    /// Of the vector, from the first point of the register block.
    pub offset: [u16; AXES],
}

impl VectorOp {
    /// No instruction stores fewer past the caches.
    pub const LEAST_STREAMED_BYTES: usize = 16;

    pub fn arity(self) -> usize {
        match self {
            VectorOp::Apply(op) => op.arity(),
            VectorOp::Rescue { terms, .. } => 1 + usize::from(terms),
            VectorOp::Align(_)
            | VectorOp::Blend(_)
            | VectorOp::Permute
            | VectorOp::PickOrNan(_)
            | VectorOp::GatherFar(_)
            | VectorOp::Unzip { .. }
            | VectorOp::StoreMasked(_) => 2,
            VectorOp::PermuteTwo => 3,
            VectorOp::CompareAndSelect(_) => 4,
            VectorOp::Confirm => 5,
            VectorOp::Estimate
            | VectorOp::Widen { .. }
            | VectorOp::Aim(_)
            | VectorOp::PrefetchAt(_)
            | VectorOp::Gather { .. }
            | VectorOp::GatherPairs { .. }
            | VectorOp::Report(_)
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

    /// The address from which its indices count.
    pub fn gathered_from(self) -> Option<Address> {
        match self {
            VectorOp::Gather { address, .. }
            | VectorOp::GatherPairs { address, .. }
            | VectorOp::GatherFar(address) => Some(address),
            _ => None,
        }
    }

    /// Whether its indices go through a general register.
    pub fn goes_lane_by_lane(self) -> bool {
        match self {
            VectorOp::Gather { lane_by_lane, .. } | VectorOp::GatherPairs { lane_by_lane, .. } => {
                lane_by_lane
            }
            VectorOp::GatherFar(_) | VectorOp::PrefetchAt(_) => true,
            _ => false,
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
        let has_only_an_effect = matches!(
            self,
            VectorOp::Carry(_)
                | VectorOp::Rescue { .. }
                | VectorOp::Report(_)
                | VectorOp::Aim(_)
                | VectorOp::PrefetchAt(_)
        );
        self.stored_at().is_none() && !has_only_an_effect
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
