//! What a kernel does at one point: the expression graph with its shifts pushed down to the loads.

use super::handles::Slot;
use crate::program::{MAX_OPERANDS, Offset, Offsets, Op, Reduction};
use crate::region::{AXES, Axis};

/// One step of a body.
///
/// Operands are indices into [`Body::steps`]. Buffers are contents at first, and slots in a finished schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar<B = Slot> {
    /// Bits in the segment's precision.
    Constant(u64),
    /// An index into the results of `Schedule::uniforms`, and past those into the data coordinates of the present layer.
    Uniform(u32),
    Coordinate {
        axis: Axis,
        offset: i32,
    },
    /// The coordinate as an integer.
    Index {
        axis: Axis,
        offset: i32,
    },
    Load {
        buffer: B,
        offsets: Offsets,
    },
    /// Reads one element for each point: from `offsets`, it goes on by the values of `steps`.
    Lookup {
        buffer: B,
        offsets: Offsets,
        /// How many indices it can reach on each axis of the grid.
        counts: [u32; AXES],
        /// For each axis of the grid, a value from 0 to below its count. Then a number of layers from the one that the
        /// kernel is given, of either sign. Earlier steps of the body keep them all within the buffer.
        steps: [Option<u32>; AXES + 1],
    },
    Apply(Op, [u32; MAX_OPERANDS]),
    /// Rounds to the buffer's type, as loads widen from it.
    Store {
        buffer: B,
        value: u32,
    },
    Reduce {
        reduction: Reduction,
        statement: usize,
        value: u32,
    },
}

/// Every load gives the value from before the kernel's stores, wherever it stands.
#[derive(Clone, Debug)]
pub struct Body<B = Slot> {
    pub steps: Vec<Scalar<B>>,
}

impl<B: Copy> Body<B> {
    /// The same steps on other buffers.
    pub fn placed(&self, slot_of: impl Fn(B) -> Slot) -> Body {
        let place = |step: &Scalar<B>| match *step {
            Scalar::Load { buffer, offsets } => Scalar::Load {
                buffer: slot_of(buffer),
                offsets,
            },
            Scalar::Store { buffer, value } => Scalar::Store {
                buffer: slot_of(buffer),
                value,
            },
            Scalar::Lookup {
                buffer,
                offsets,
                counts,
                steps,
            } => Scalar::Lookup {
                buffer: slot_of(buffer),
                offsets,
                counts,
                steps,
            },
            Scalar::Constant(bits) => Scalar::Constant(bits),
            Scalar::Uniform(index) => Scalar::Uniform(index),
            Scalar::Coordinate { axis, offset } => Scalar::Coordinate { axis, offset },
            Scalar::Index { axis, offset } => Scalar::Index { axis, offset },
            Scalar::Apply(op, operands) => Scalar::Apply(op, operands),
            Scalar::Reduce {
                reduction,
                statement,
                value,
            } => Scalar::Reduce {
                reduction,
                statement,
                value,
            },
        };
        Body {
            steps: self.steps.iter().map(place).collect(),
        }
    }

    /// A lookup counts as two loads, at the corners of what it can reach on the grid.
    pub fn loads(&self) -> impl Iterator<Item = (B, Offsets)> {
        let loads_of = |step: &Scalar<B>| match *step {
            Scalar::Load { buffer, offsets } => [Some((buffer, offsets)), None],
            Scalar::Lookup {
                buffer,
                offsets,
                counts,
                ..
            } => {
                let across = Offsets(counts.map(|count| Offset::By(count as i32 - 1)));
                [
                    Some((buffer, offsets)),
                    Some((buffer, offsets.then(across))),
                ]
            }
            _ => [None, None],
        };
        self.steps.iter().flat_map(loads_of).flatten()
    }

    /// The buffers that it reads at computed indices, some more than once.
    pub fn looked_up(&self) -> impl Iterator<Item = B> {
        self.steps.iter().filter_map(|step| match *step {
            Scalar::Lookup { buffer, .. } => Some(buffer),
            _ => None,
        })
    }

    pub fn stores(&self) -> impl Iterator<Item = B> {
        self.steps.iter().filter_map(|step| match *step {
            Scalar::Store { buffer, .. } => Some(buffer),
            _ => None,
        })
    }

    /// Each with its statement. Their order is that of the kernel's accumulators.
    pub fn reductions(&self) -> impl Iterator<Item = (Reduction, usize)> {
        self.steps.iter().filter_map(|step| match *step {
            Scalar::Reduce {
                reduction,
                statement,
                ..
            } => Some((reduction, statement)),
            _ => None,
        })
    }

    /// Floating-point operations for one point, an FMA being two.
    pub fn flops(&self) -> usize {
        let flops = |step: &Scalar<B>| match step {
            Scalar::Apply(Op::MulAdd | Op::MulSub | Op::NegMulAdd, _) => 2,
            Scalar::Apply(Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Sqrt, _)
            | Scalar::Reduce { .. } => 1,
            _ => 0,
        };
        self.steps.iter().map(flops).sum()
    }
}
