//! Carries out one worker's part of a [time-tiled](stencilc_compiler::traversal::time_tiled) traversal.

mod driver;
mod preload;

pub use driver::{TileMemory, run_phases};
