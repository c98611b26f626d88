//! What is known of a machine, and its text form.

mod assumptions;
mod builtin;
mod description;
mod figures;

pub use assumptions::{Assumptions, PlainLoops};
pub use builtin::CacheShape;
pub use description::DescriptionError;
pub use figures::*;
