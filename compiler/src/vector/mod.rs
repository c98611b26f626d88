//! The vector IR: the straight-line code of one row of a kernel, which both back ends translate.
//!
//! Lowering copies a point's operations and never changes them, so every width and register block gives the same bits.

pub mod accumulators;
mod code;
mod costs;
mod lower;
mod order;
pub mod prefetch;
mod quotients;
mod reduce;
mod shape;
mod strided;
#[cfg(test)]
mod tests;
mod text;
mod verify;
mod writer;

pub use crate::target::RowEnds;
pub use code::{
    Address, Instruction, LaneOrder, MAX_OPERANDS, MAX_TERMS, RingLayer, RowCode, Stream, ValueId,
    VectorOp, buffers,
};
pub use costs::{DivisionCosts, LoweringCosts, PipelineCosts};
pub use lower::lower;
pub use shape::RowShape;
pub use verify::verify;
