//! The other processes of a run, and arrays that are spread over them.

#[cfg(feature = "mpi")]
pub mod mpi;
pub mod spread;
mod transport;

pub use transport::{Cluster, Message, broadcast, first_failure, merge_totals, on_any_rank};
