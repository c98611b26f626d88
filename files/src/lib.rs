//! File formats. Each works on array views and streams, and knows nothing of programs.
//! Internal to stencilc: the API is unstable.

pub mod atomic;
pub mod csv;
mod dtype;
pub mod fit;
pub mod load;
pub mod npy;
pub mod npz;
pub mod picture;
pub mod pieces;
mod refusal;
pub mod segy;
pub mod slabs;
pub mod target;
pub mod vti;

/// The ending of a file's name in lower case, or else nothing.
fn ending(path: &std::path::Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
