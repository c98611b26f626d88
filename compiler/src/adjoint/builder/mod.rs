//! Programs under construction. Nothing here knows of derivatives.

pub mod draft;
pub mod index_box;
pub mod reductions;
pub mod sizes;
pub mod writer;
