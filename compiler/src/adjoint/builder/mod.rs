//! Programs under construction. Nothing here knows of derivatives.

pub mod draft;
pub mod sizes;
pub mod writer;
