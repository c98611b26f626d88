//! The vector IR: the straight-line code of one row of a kernel, which both back ends translate.
//!
//! Lowering copies a point's operations and never changes them, so every width and register block gives the same bits.

pub mod accumulators;
mod code;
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

pub use code::{
    Address, Instruction, Kind, LaneOrder, MAX_OPERANDS, MAX_TERMS, Ring, RowCode, Stream, Value,
    buffers,
};
pub use lower::lower;
pub use shape::{RowEnds, Shape};
pub use verify::verify;
