//! Runs a step with compiled kernels on a thread pool of workers.

mod at_points;
mod block;
mod context;
mod executor;
mod lending;
mod marching;
mod orders;
mod preload;
mod ring_buffers;
mod slabs;
mod worker;

pub use executor::EngineExecutor;
