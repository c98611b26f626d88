//! What is known of a machine, and its text form.

mod builtin;
mod description;
mod figures;

pub use builtin::CacheShape;
pub use description::DescriptionError;
pub use figures::*;
