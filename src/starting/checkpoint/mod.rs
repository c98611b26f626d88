//! The whole state of a simulation in one `.npz`. `docs/command-line.md` describes the format, and every version of
//! it must go on loading.

mod guard;
mod members;
mod read;
mod write;

#[cfg(feature = "cli")]
pub(crate) use self::guard::ReasonToKeep;
pub(crate) use self::read::Checkpoint;
