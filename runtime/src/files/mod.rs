//! File formats. Each works on array views and streams, and knows nothing of programs.

pub mod atomic;
pub mod csv;
mod dtype;
pub mod npy;
pub mod npz;
pub mod picture;
mod refusal;
pub mod slabs;
pub mod vti;
