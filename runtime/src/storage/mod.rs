//! Where the values of a simulation lie: memory, buffers, their ghost cells, and point sets.

mod buffer;
pub mod buffer_pool;
pub mod ghosts;
pub mod memory;
pub mod nan_mark;
pub mod points;

pub use buffer::{Buffer, BufferId, HOME, Layer, Spec, Storage, copy_row};
