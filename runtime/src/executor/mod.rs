//! What runs a step.

pub mod engine;
pub mod halos;
pub mod interpreter;
pub mod numbers;
pub mod site;
pub mod tape;
mod transpose;
pub mod watch;
