//! The vector IR: the straight-line code of one row of a kernel, which every emitter translates.
//!
//! Lowering copies a point's operations and never changes them, so every width and register block gives the same bits.
//!
//! | Files | Job |
//! |---|---|
//! | `code`, `instruction`, `stream` | The IR |
//! | `shape`, `costs` | What a plan tells lowering |
//! | `lower`, `writer` | From a kernel's body to the IR |
//! | `access`, `addresses`, `strided`, `prefetch` | How memory is read and written |
//! | `conversions` | Elements of other types than the lanes |
//! | `lookup`, `pairs`, `ranges` | Reads at computed indices |
//! | `patterns`, `shuffles`, `rotation` | Neighbours in a row that come from registers |
//! | `reduce`, `accumulators`, `quotients` | Reductions, and divisions without the divider |
//! | `order` | Instruction scheduling |
//! | `text`, `verify` | The dump and the verifier |

mod access;
pub mod accumulators;
mod addresses;
mod code;
mod conversions;
mod costs;
mod instruction;
mod lookup;
mod lower;
mod masks;
mod order;
mod pairs;
mod patterns;
pub mod prefetch;
mod quotients;
mod ranges;
mod reduce;
mod rotation;
mod shape;
mod shuffles;
mod stream;
mod strided;
#[cfg(test)]
mod tests;
mod text;
mod verify;
mod writer;

pub use crate::target::RowEnds;
pub use access::{is_narrow, suits_streaming};
pub use addresses::buffers;
pub use code::RowCode;
pub use costs::{DivisionCosts, LookupCosts, LoweringCosts, PipelineCosts};
pub use instruction::{
    Instruction, LaneOrder, MAX_OPERANDS, MAX_TERMS, Reported, ValueId, VectorOp,
};
pub use lower::lower;
pub use shape::RowShape;
pub use stream::{Address, RingLayer, Stream};
pub use verify::{VerifiedBuffer, verify};
