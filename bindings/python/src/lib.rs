//! `stencilc._native`. The Python package beside it converts arguments and results, and is what users call.
//!
//! `_panics.py` wraps each function and method, so that a panic becomes a `stencilc.Error`. It cannot wrap a constructor or a
//! property, so the classes have none.

mod errors;
mod gradient;
mod interruption;
mod loading;
mod program;
mod report;
mod saving;
mod shared;
mod simulation;

use std::ffi::OsString;

use pyo3::prelude::*;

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
    module.add(
        "PanicException",
        module.py().get_type::<pyo3::panic::PanicException>(),
    )?;
    module.add_class::<program::Program>()?;
    module.add_class::<report::Report>()?;
    module.add_class::<saving::Snapshots>()?;
    module.add_class::<simulation::Simulation>()?;
    module.add_function(wrap_pyfunction!(host_warning, module)?)?;
    module.add_function(wrap_pyfunction!(command_line, module)?)
}
