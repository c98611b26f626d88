//! `stencilc._native`. The Python package beside it converts arguments and results, and is what users call.

mod program;
mod simulation;

use std::ffi::OsString;

use pyo3::prelude::*;
use stencilc::ErrorKind;

pyo3::import_exception!(stencilc._errors, Error);

fn raised(error: stencilc::Error) -> PyErr {
    let kind = match error.kind() {
        ErrorKind::Program => "program",
        ErrorKind::Argument => "argument",
        ErrorKind::File => "file",
        _ => "run",
    };
    Error::new_err((error.to_string(), kind))
}

#[pyfunction]
fn command_line(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| stencilc::cli::main(args))
}

#[pyfunction]
fn host_warning(py: Python<'_>) -> Option<String> {
    py.detach(stencilc::Machine::host_warning)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<program::Program>()?;
    module.add_class::<simulation::Simulation>()?;
    module.add_function(wrap_pyfunction!(host_warning, module)?)?;
    module.add_function(wrap_pyfunction!(command_line, module)?)
}
