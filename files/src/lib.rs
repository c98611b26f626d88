//! File formats. Each works on array views and streams, and knows nothing of programs.
//! Internal to stencilc: the API is unstable.

pub mod atomic;
pub mod csv;
mod dtype;
pub mod npy;
pub mod npz;
pub mod picture;
pub mod pieces;
mod refusal;
pub mod slabs;
pub mod vti;
