//! The derivatives of single expressions. Nothing here knows of statements.

mod algebra;
pub mod influence;
pub mod paths;
pub mod pointwise;
pub mod rules;
pub mod singular;
