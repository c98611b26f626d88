//! The worker threads of a simulation, and the CPUs that they run on.

mod bell;
mod pinning;
mod thread_pool;

pub use thread_pool::{CachePadded, Member, ThreadPool};
