//! Storage, threads and the tile walk. Internal to stencilc: the API is unstable.

pub mod affinity;
mod block;
mod calibrate;
pub mod cluster;
mod crew;
mod denormals;
pub mod description;
mod engine;
mod error;
mod executable;
pub mod files;
mod ghosts;
pub mod host;
mod interpreter;
mod memory;
#[cfg(feature = "mpi")]
pub mod mpi;
mod points;
mod run;
pub mod spread;
mod start;
mod state;
mod storage;

pub use error::Error;
pub use executable::{Executable, asm_text, clif_text};
pub use memory::{Guard, check_available, check_shared};
pub use run::Outcome;
pub use state::{Inputs, State, Summary};
