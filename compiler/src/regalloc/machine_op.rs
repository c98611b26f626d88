//! Instructions whose operands have been given registers or places in memory.

use crate::program::{Op, Precision};
use crate::vector::{Address, Instruction, LaneOrder, MAX_OPERANDS, VectorOp};

/// Where a vector is. All but a register are in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Register(u8),
    /// In a buffer.
    Element(Address),
    /// A spill slot, by its number.
    Spill(u32),
    /// The same eight bytes over and over.
    Constant(u64),
    LaneNumbers {
        as_integers: bool,
    },
    Order(LaneOrder),
    /// The mask of the present row end.
    Inside,
    Accumulator(usize),
}

impl Location {
    pub fn is_memory(self) -> bool {
        !matches!(self, Location::Register(_))
    }

    /// Where an instruction's result lies already, if it has nothing to compute.
    pub(super) fn home_of(instruction: &Instruction) -> Option<Location> {
        match instruction.kind {
            VectorOp::Constant(bits) => match instruction.precision {
                Precision::F32 => Some(Location::Constant(bits << 32 | bits)),
                Precision::F64 => Some(Location::Constant(bits)),
            },
            VectorOp::LaneNumbers { as_integers } => Some(Location::LaneNumbers { as_integers }),
            VectorOp::Order(order) => Some(Location::Order(order)),
            VectorOp::Inside => Some(Location::Inside),
            VectorOp::Carried(accumulator) => Some(Location::Accumulator(accumulator)),
            VectorOp::Load(address) => Some(Location::Element(address)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum MachineOp {
    /// At least one side is a register.
    Move { to: Location, from: Location },
    Compute {
        kind: VectorOp,
        precision: Precision,
        /// The register of the result, or 0 if there is none. An FMA's is one of its operands.
        to: u8,
        /// At most one of those that the usual path needs is in memory, where the instruction allows that.
        operands: [Location; MAX_OPERANDS],
    },
}

/// A register that holds one value all along a row.
#[derive(Clone, Copy, Debug)]
pub struct Pinned {
    pub register: u8,
    /// Where it is loaded from.
    pub home: Location,
}

pub fn is_fma(kind: VectorOp) -> bool {
    matches!(
        kind,
        VectorOp::Apply(Op::MulAdd | Op::MulSub | Op::NegMulAdd)
    )
}
