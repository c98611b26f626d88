//! How a schedule is run: vector width, register block, tiles, time block and the split among threads and ranks.
//!
//! Invariant: any plan is legal for any schedule. Where dependences forbid a cut, the walk falls back to barriers.
//! Only strips are not for an ordered segment, whose planes they would take out of turn.

mod chosen;
mod knobs;
pub mod ranks;
mod request;
pub mod shares;

pub use chosen::Plan;
pub use knobs::{Backend, Setting};
pub use request::{ExecutorKind, Request};
