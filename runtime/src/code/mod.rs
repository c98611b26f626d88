//! Machine code: how it is loaded, checked and called.

mod accumulators;
pub mod bounds;
pub mod control_word;
pub mod executable;
mod jit;
pub mod kernel;
