//! Runs a step with compiled kernels on a thread pool of workers.
//!
//! | Part | Job |
//! |---|---|
//! | `executor`, `lending` | The engine as an executor |
//! | `time_block`, `launch`, `samples` | Prepares a time block, and collects its reductions and samples |
//! | `traversal` | Takes the workers through it, in tiles or as a wavefront |
//! | `worker`, `context`, `ring_buffers`, `at_points`, `projection` | One sweep on one box |
//! | `direct` | Work off the grid, and scatters |

mod at_points;
mod context;
mod direct;
mod executor;
mod launch;
mod lending;
mod projection;
mod ring_buffers;
mod samples;
mod time_block;
mod traversal;
mod worker;

pub use executor::EngineExecutor;
