//! Why a file cannot be used.

use std::io;

pub fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

pub fn not_real(what: &str) -> io::Error {
    invalid(format!(
        "it holds {what}, and only real numbers or booleans can be loaded"
    ))
}

pub fn other_frames() -> io::Error {
    invalid(
        "a run that goes on from an earlier one adds frames to it, but it holds something else; move it away, or choose another name",
    )
}
