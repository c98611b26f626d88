//! Why a file cannot be read.

use std::io;

pub fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

pub fn not_real(what: &str) -> io::Error {
    invalid(format!("it holds {what}, and only real numbers or booleans can be loaded"))
}
