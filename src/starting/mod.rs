//! Starts a simulation from arrays, files or a checkpoint, and writes checkpoints.

pub(crate) mod checkpoint;
mod continuation;
mod fitting;
mod hidden;
pub(crate) mod inputs;
pub(crate) mod labelled;
mod start;
