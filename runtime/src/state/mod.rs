//! One simulation as its caller sees it: its start values, its runs, and its fields between them.

pub mod census;
mod computed_tables;
mod initialize;
mod loops;
mod parts;
mod rows;
pub mod run;
mod saved_state;
mod simulation;
mod start;
mod summary;
mod views;

pub use saved_state::SavedState;
pub use simulation::{Inputs, State, bytes_of_a_run};
pub use summary::Summary;
