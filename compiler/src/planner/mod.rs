//! Chooses a plan for each segment with the model. Nothing is timed.

mod asked;
mod choice;
mod choices;
mod kernels;
mod notes;
mod ordered;
mod search;
mod step;
mod teams;
mod tiles;

pub use search::Ranking;
pub use step::{choose, choose_among};
