//! What is known of a program before anything is derived from it.

pub mod activity;
pub mod blocks;
pub mod dependence;
pub mod feedback;
pub mod forms;
pub mod precision;
pub mod recorded;
pub mod streams;
