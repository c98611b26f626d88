//! Compiles a program, and starts it from arrays and files.

use std::path::PathBuf;

use pyo3::prelude::*;
use pythonize::pythonize;
use stencilc::{Kind, Options, Source};

use crate::errors::raised;
use crate::gradient::{Answer, Request};
use crate::loading::Start;
use crate::simulation::Simulation;

const KINDS: [(Kind, &str); 5] = [
    (Kind::Field, "field"),
    (Kind::List, "list"),
    (Kind::Scalar, "scalar"),
    (Kind::Points, "points"),
    (Kind::Record, "record"),
];

#[pyclass(frozen, module = "stencilc._native")]
pub struct Program(stencilc::Program);

#[derive(FromPyObject)]
enum Text {
    Given(String),
    File(PathBuf),
    Named(String, String),
}

#[pymethods]
impl Program {
    #[staticmethod]
    fn compile(
        py: Python<'_>,
        source: Text,
        settings: Vec<(String, String)>,
        defines: Vec<(String, String)>,
    ) -> PyResult<Program> {
        let compile = || {
            let mut options = Options::default();
            options.defines = defines;
            for (name, value) in &settings {
                options.set(name, value)?;
            }
            let source = match source {
                Text::Given(text) => Source::from(text),
                Text::File(path) => Source::read(path)?,
                Text::Named(name, text) => Source::new(name, text),
            };
            let checked = stencilc::check(source, &options)?;
            checked.check_memory()?;
            checked.compile()
        };
        py.detach(compile).map(Program).map_err(raised)
    }

    /// The name and the text.
    fn source(&self) -> (&str, &str) {
        let source = self.0.checked().source();
        (source.name(), source.text())
    }

    fn warnings(&self) -> String {
        self.0.checked().warnings(false)
    }

    fn axis_names(&self, name: &str) -> PyResult<Vec<&str>> {
        self.0.checked().axis_names(name).map_err(raised)
    }

    fn precision(&self) -> String {
        self.0.checked().precision().to_string()
    }

    fn precision_of(&self, name: &str) -> PyResult<String> {
        Ok(self
            .0
            .checked()
            .precision_of(name)
            .map_err(raised)?
            .to_string())
    }

    fn type_of(&self, name: &str) -> PyResult<String> {
        let stored = self.0.checked().type_of(name).map_err(raised)?;
        Ok(stored.to_string())
    }

    fn data_axes(&self) -> Vec<(String, u64)> {
        self.0.checked().data_axes()
    }

    fn grid(&self) -> Vec<(String, u64)> {
        self.0.checked().grid()
    }

    /// The fields, the lists, the scalars, the point sets and the records.
    fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for (kind, _) in KINDS {
            names.extend(self.0.checked().names(kind));
        }
        names
    }

    fn kind(&self, name: &str) -> PyResult<&'static str> {
        let found = self.0.checked().kind(name).map_err(raised)?;
        let named = KINDS.into_iter().find(|&(kind, _)| kind == found);
        let (_, word) = named.expect("every kind is listed");
        Ok(word)
    }

    fn parts(&self, name: &str) -> Vec<String> {
        self.0.checked().parts(name)
    }

    fn items(&self, list: &str) -> PyResult<Vec<&str>> {
        self.0.checked().items(list).map_err(raised)
    }

    fn is_assigned(&self, name: &str) -> PyResult<bool> {
        self.0.checked().is_assigned(name).map_err(raised)
    }

    fn plan<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.plan())?)
    }

    /// As text and as data.
    fn explain<'py>(&self, py: Python<'py>) -> PyResult<(String, Bound<'py, PyAny>)> {
        let explanation = py.detach(|| self.0.explain());
        Ok((explanation.to_string(), pythonize(py, &explanation)?))
    }

    fn start(
        &self,
        py: Python<'_>,
        start: Start<'_>,
        checkpoint: Option<PathBuf>,
    ) -> PyResult<Simulation> {
        let inputs = start.inputs(py, checkpoint)?;
        py.detach(|| self.0.start_with(inputs))
            .map(Simulation::new)
            .map_err(raised)
    }

    fn result_shape(
        &self,
        py: Python<'_>,
        name: &str,
        start: Start<'_>,
    ) -> PyResult<Vec<Option<usize>>> {
        let checked = self.0.checked();
        let inputs = start.inputs(py, None)?;
        checked.check_inputs(&inputs).map_err(raised)?;
        checked.result_shape(name, &inputs).map_err(raised)
    }

    fn gradient<'py>(
        &self,
        py: Python<'py>,
        request: Request<'py>,
        tick: Option<Py<PyAny>>,
    ) -> PyResult<Answer<'py>> {
        request.answer(py, &self.0, tick)
    }
}
