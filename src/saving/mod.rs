//! Writes parts of a state to files: once, or at many steps.

mod complex;
pub(crate) mod extract;
pub(crate) mod options;
pub(crate) mod save;
pub(crate) mod selection;
pub(crate) mod snapshots;
pub(crate) mod writing;
