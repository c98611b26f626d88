//! The library's errors as Python's.

use pyo3::prelude::*;
use stencilc::ErrorKind;

pyo3::import_exception!(stencilc._errors, Error);

pub fn raised(error: stencilc::Error) -> PyErr {
    let kind = match error.kind() {
        ErrorKind::Program => "program",
        ErrorKind::Argument => "argument",
        ErrorKind::File => "file",
        _ => "run",
    };
    Error::new_err((error.to_string(), kind))
}
