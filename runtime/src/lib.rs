//! Storage, threads and the executors that run a step. Internal to stencilc: the API is unstable.

pub mod calibrate;
pub mod cluster;
mod code;
pub mod description;
mod error;
mod executor;
pub mod host;
pub mod reversal;
mod state;
mod storage;
mod threads;

#[cfg(feature = "mpi")]
pub use cluster::mpi;
pub use cluster::spread;
pub use code::control_word::with_standard_arithmetic;
pub use code::executable::{Executable, asm_text, clif_text};
pub use error::Error;
pub use executor::interpreter::Culprit;
pub use host::affinity;
pub use state::run::Outcome;
pub use state::{Inputs, SavedState, State, Summary, bytes_of_a_run, census};
pub use storage::memory::{Guard, check_available, check_shared};
