//! Computes a gradient from arrays and files.

use numpy::IntoPyArray;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use stencilc::{Gradient, GradientOptions, Kind, Objective, Precision, Program};

use crate::errors::raised;
use crate::interruption::Interruption;
use crate::loading::{Loaded, Start};

#[derive(FromPyObject)]
pub struct Request<'py> {
    start: Start<'py>,
    sum: Vec<String>,
    dot: Vec<(String, Loaded<'py>)>,
    fit: Vec<(String, Loaded<'py>)>,
    /// Of the names in `dot` and `fit`.
    transposed: Vec<String>,
    wrt: Vec<String>,
    memory: Option<String>,
    steps: Option<u64>,
}

/// The objective, each derivative, and whether all are finite.
pub type Answer<'py> = (f64, Vec<Bound<'py, PyAny>>, bool);

impl<'py> Request<'py> {
    fn objective(&self) -> Objective<'_> {
        let mut objective = Objective::new();
        for name in &self.sum {
            objective.sum(name);
        }
        for name in &self.transposed {
            objective.transpose(name);
        }
        for (name, weights) in &self.dot {
            match weights {
                Loaded::Array(array) => objective.dot_labelled(name, array.labelled()),
                Loaded::File(path) => objective.dot_file(name, path),
            };
        }
        for (name, data) in &self.fit {
            match data {
                Loaded::Array(array) => objective.fit_labelled(name, array.labelled()),
                Loaded::File(path) => objective.fit_file(name, path),
            };
        }
        objective
    }

    /// `tick` gets the steps that are done, and how many there will be.
    pub fn answer(
        &self,
        py: Python<'py>,
        program: &Program,
        tick: Option<Py<PyAny>>,
    ) -> PyResult<Answer<'py>> {
        let mut options = GradientOptions::default();
        options.steps = self.steps;
        if let Some(text) = &self.memory {
            options.set_memory(text).map_err(raised)?;
        }
        let inputs = self.start.inputs(py, None)?;
        let objective = self.objective();
        let wrt: Vec<_> = self.wrt.iter().map(String::as_str).collect();
        let gradient = py.detach(|| {
            let interruption = Interruption::new(tick.as_ref());
            let observer = |done, steps| interruption.between_steps((done, steps));
            let gradient = program.gradient_observed(inputs, &objective, &wrt, &options, observer);
            interruption.end()?;
            gradient.map_err(raised)
        })?;
        let mut derivatives = Vec::new();
        for name in wrt {
            derivatives.push(derivative(py, program, &gradient, name)?);
        }
        let is_finite = gradient.objective.is_finite() && gradient.is_finite();
        Ok((gradient.objective, derivatives, is_finite))
    }
}

fn derivative<'py>(
    py: Python<'py>,
    program: &Program,
    gradient: &Gradient,
    name: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let checked = program.checked();
    if checked.kind(name).map_err(raised)? == Kind::Scalar {
        gradient.scalar(name).map_err(raised)?.into_bound_py_any(py)
    } else if checked.precision_of(name).map_err(raised)? == Precision::F32 {
        let values = gradient.field::<f32>(name).map_err(raised)?;
        Ok(values.into_pyarray(py).into_any())
    } else {
        let values = gradient.field::<f64>(name).map_err(raised)?;
        Ok(values.into_pyarray(py).into_any())
    }
}
