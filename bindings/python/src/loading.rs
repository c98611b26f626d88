//! The arrays and files that a run starts from.

use std::path::PathBuf;

use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use stencilc::Inputs;

use crate::errors::raised;

#[derive(FromPyObject)]
pub enum Loaded<'py> {
    F32(PyReadonlyArrayDyn<'py, f32>),
    F64(PyReadonlyArrayDyn<'py, f64>),
    File(PathBuf),
}

/// What is loaded, which of that is transposed, and the first step.
#[derive(FromPyObject)]
pub struct Start<'py>(Vec<(String, Loaded<'py>)>, Vec<String>, u64);

impl Start<'_> {
    pub fn inputs(&self, py: Python<'_>, checkpoint: Option<PathBuf>) -> PyResult<Inputs<'_>> {
        let Start(load, transposed, first_step) = self;
        let mut inputs = py
            .detach(|| checkpoint.map_or_else(|| Ok(Inputs::new()), Inputs::resume))
            .map_err(raised)?;
        inputs.start_at(*first_step);
        transposed.iter().for_each(|name| inputs.transpose(name));
        for (name, loaded) in load {
            match loaded {
                Loaded::F32(array) => inputs.set(name, array.as_array()),
                Loaded::F64(array) => inputs.set(name, array.as_array()),
                Loaded::File(path) => py.detach(|| inputs.load(name, path)).map_err(raised)?,
            }
        }
        Ok(inputs)
    }
}
