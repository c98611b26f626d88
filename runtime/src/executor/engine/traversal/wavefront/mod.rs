//! Carries out one worker's part of a [wavefront](stencilc_compiler::traversal::wavefront) traversal.

mod copies;
mod driver;
mod preload;
mod slab;
mod transpose;

pub use driver::run_wavefront;
pub use slab::SlabMemory;
