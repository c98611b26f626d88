//! The cost of a [wavefront](crate::traversal::wavefront) traversal: kernels in columns or in slabs, the transposes
//! that fill the slabs, and the waits of a pipeline.

mod cost;
mod share;
mod slab;

pub use cost::WavefrontCost;
