//! The passes that make the forward program out of the original. None changes a value of the run.

pub mod linearisation;
pub mod partials;
pub mod start_copies;
mod start_tables;
pub mod taping;
