//! The reference executor. It runs the checked program the way NumPy would: one whole-array operation at a time, on
//! plain arrays. Every other executor must give its bits.
//!
//! It is the check of segments, schedules, ghost cells and tiles, so it uses none of them, nor the shared driver.

mod array;
mod control;
mod executor;
mod operations;
mod outline;
mod statements;
mod trace;
mod values;

pub use executor::{InterpreterExecutor, trace_step};
pub use trace::Culprit;
