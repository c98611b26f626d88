//! File formats. Each works on array views and streams, and knows nothing of programs.
//! Internal to stencilc: the API is unstable.

pub mod atomic;
pub mod destination;
mod dtype;
pub mod element;
mod ending;
pub mod fit;
pub mod load;
pub mod npy;
pub mod npz;
pub mod pieces;
mod refusal;
pub mod save;
mod segy;
pub mod slabs;
