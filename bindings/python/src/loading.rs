//! The arrays and files that a run starts from.

use std::path::PathBuf;

use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use stencilc::{Inputs, Labelled, f16};

use crate::errors::raised;

#[derive(FromPyObject)]
enum Values<'py> {
    F32(PyReadonlyArrayDyn<'py, f32>),
    F64(PyReadonlyArrayDyn<'py, f64>),
    F16(PyReadonlyArrayDyn<'py, f16>),
    I16(PyReadonlyArrayDyn<'py, i16>),
    U8(PyReadonlyArrayDyn<'py, u8>),
}

/// A `Labelled` of the package's `_labels.py`.
#[derive(FromPyObject)]
pub struct Array<'py> {
    values: Values<'py>,
    axes: Vec<String>,
    headings: Vec<String>,
}

impl Array<'_> {
    pub fn labelled(&self) -> Labelled<'_> {
        let values = match &self.values {
            Values::F32(array) => Labelled::new(array.as_array()),
            Values::F64(array) => Labelled::new(array.as_array()),
            Values::F16(array) => Labelled::new(array.as_array()),
            Values::I16(array) => Labelled::new(array.as_array()),
            Values::U8(array) => Labelled::new(array.as_array()),
        };
        values.axes(&self.axes).headings(&self.headings)
    }
}

#[derive(FromPyObject)]
pub enum Loaded<'py> {
    Array(Array<'py>),
    File(PathBuf),
}

/// What is loaded, which of that is transposed, and the first step.
#[derive(FromPyObject)]
pub struct Start<'py>(Vec<(String, Loaded<'py>)>, Vec<String>, u64);

impl Start<'_> {
    pub fn inputs(&self, py: Python<'_>, checkpoint: Option<PathBuf>) -> PyResult<Inputs<'_>> {
        let Start(load, transposed, first_step) = self;
        let mut inputs = match checkpoint {
            Some(path) => py.detach(|| Inputs::resume(path)).map_err(raised)?,
            None => Inputs::new(),
        };
        inputs.start_at(*first_step);
        for name in transposed {
            inputs.transpose(name);
        }
        for (name, loaded) in load {
            match loaded {
                Loaded::Array(array) => inputs.set_labelled(name, array.labelled()),
                Loaded::File(path) => py.detach(|| inputs.load(name, path)).map_err(raised)?,
            }
        }
        Ok(inputs)
    }
}
