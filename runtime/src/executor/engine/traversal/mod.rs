//! Takes the workers through a time block, with a driver for each [traversal](stencilc_compiler::traversal).

mod stretches;
mod team;
mod time_tiled;
mod wavefront;

pub use team::Team;
