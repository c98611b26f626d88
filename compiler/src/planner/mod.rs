//! Chooses a plan for each segment with the model. Nothing is timed.
//!
//! Each part of a plan gets a short list of values (`choices`), and a search finds the combination that the model
//! likes best (`search`). What the user fixed is a list of one. In each list, ties go to the earlier value.

mod alternatives;
mod asked;
mod choice;
mod choices;
mod kernels;
mod notes;
mod scope;
mod search;
mod step;
mod teams;
mod time_blocks;
mod traversal;

pub use alternatives::Alternatives;
pub use search::Ranking;
pub use step::{choose, choose_among};
