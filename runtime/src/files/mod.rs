//! File formats. Each works on array views and streams, and knows nothing of programs.

pub mod atomic;
pub mod csv;
mod dtype;
pub mod npy;
pub mod npz;
pub mod picture;
pub mod slabs;
pub mod vti;

fn invalid(message: impl Into<String>) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidData, message.into())
}
