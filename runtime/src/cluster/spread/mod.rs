//! Arrays of which each rank holds a box, and how they get into one file. Every function here is collective.

mod gather;
mod part;
mod stripes;

pub use gather::through_first;
pub use part::ArrayPart;
pub use stripes::{write_chunks, write_npy};
