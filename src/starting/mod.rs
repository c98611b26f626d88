//! Starts a simulation from arrays, files or a checkpoint, and writes checkpoints.

pub(crate) mod checkpoint;
pub(crate) mod continuation;
pub(crate) mod inputs;
pub(crate) mod labelled;
