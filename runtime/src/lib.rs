//! Storage, threads and the tile walk. Internal to stencilc: the API is unstable.

mod accumulators;
pub mod affinity;
mod bounds;
mod calibrate;
pub mod cluster;
mod control;
mod crew;
pub mod description;
mod engine;
mod error;
mod executable;
mod ghosts;
mod halos;
pub mod host;
mod interpreter;
mod kernel;
mod memory;
#[cfg(feature = "mpi")]
pub mod mpi;
mod nearby;
mod numbers;
mod pinning;
mod points;
mod pool;
mod random;
pub mod reversal;
mod run;
mod site;
pub mod spread;
mod start;
mod state;
mod storage;
mod summary;
mod tape;
mod transpose;
mod views;
mod watch;

pub use control::with_standard_arithmetic;
pub use error::Error;
pub use executable::{Executable, asm_text, clif_text};
pub use memory::{Guard, check_available, check_shared};
pub use run::Outcome;
pub use state::{Inputs, State, bytes_of_a_run};
pub use summary::Summary;
