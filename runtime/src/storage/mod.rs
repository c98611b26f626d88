//! Where the values of a simulation lie: memory, buffers, their ghost cells, and point sets.

mod buffer;
pub mod buffer_pool;
pub mod element;
pub mod ghosts;
mod layer;
pub mod memory;
pub mod nan_mark;
pub mod points;

pub use buffer::{Buffer, BufferId, BufferSpec, HOME, Storage};
pub use layer::{Layer, LayerIndex, UntypedLayer, copy_row};
