//! Why a file cannot be used.

use std::io;

pub fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

/// Puts an early end of the file into a user's words. Any other error stays as it is.
pub fn name_early_end(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        invalid("it is cut short")
    } else {
        error
    }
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
