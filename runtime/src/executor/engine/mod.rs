//! Runs a step with compiled kernels on a thread pool of workers.

mod at_points;
mod block;
mod context;
mod control;
pub mod lending;
mod marching;
mod orders;
mod preload;
mod ring_buffers;
mod slabs;
mod worker;

pub use block::Engine;
pub use control::{Driver, even_block};
