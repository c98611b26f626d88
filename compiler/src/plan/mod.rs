//! How a schedule is run: vector width, register block, tiles, time block and the split among threads and ranks.
//!
//! Invariant: any plan is legal for any schedule, with one exception. Where dependences forbid a cut, the traversal
//! falls back to barriers. The exception is strips, which would take the planes of an ordered segment out of turn, and
//! which the planner therefore never gives one.

mod chosen;
mod knobs;
pub mod ranks;
mod request;
mod shape;
pub mod shares;

pub use chosen::Plan;
pub use knobs::{Backend, Setting};
pub use request::{ExecutorKind, Request};
pub use shape::{MAX_TRIED_OPERATIONS, REGISTER_BLOCKS};
