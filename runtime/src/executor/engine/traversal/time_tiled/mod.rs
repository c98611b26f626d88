//! Carries out one worker's part of a [time-tiled](stencilc_compiler::traversal::time_tiled) traversal.

mod balance;
mod driver;
mod preload;
mod speeds;

pub use balance::Balance;
pub use driver::{TileMemory, run_phases};
