//! The options of files, and the files that take many steps.

use pyo3::prelude::*;
use stencilc::SaveOptions;

use crate::errors::{Error, raised};
use crate::shared::Shared;

/// A picture's range as text, and the sample interval.
#[derive(FromPyObject)]
pub struct Style(Option<String>, Option<f64>);

impl Style {
    pub fn options(self) -> stencilc::Result<SaveOptions> {
        let Style(range, sample_interval) = self;
        let mut options = SaveOptions::default();
        if let Some(text) = range {
            options.range = Some(text.parse()?);
        }
        options.sample_interval = sample_interval;
        Ok(options)
    }
}

#[pyclass(module = "stencilc._native")]
pub struct Snapshots {
    sim: Shared,
    /// Until they are finished.
    files: Option<stencilc::Snapshots>,
}

impl Snapshots {
    pub fn new(sim: Shared, files: stencilc::Snapshots) -> Snapshots {
        Snapshots {
            sim,
            files: Some(files),
        }
    }
}

#[pymethods]
impl Snapshots {
    fn take(&mut self, py: Python<'_>) -> PyResult<()> {
        let files = self
            .files
            .as_mut()
            .ok_or_else(|| Error::new_err(("the snapshots are finished", "argument")))?;
        let sim = &*self.sim.read()?;
        py.detach(|| files.take(sim)).map_err(raised)
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<()> {
        match self.files.take() {
            Some(files) => py.detach(|| files.finish()).map_err(raised),
            None => Ok(()),
        }
    }

    fn abandon(&mut self, py: Python<'_>) -> PyResult<bool> {
        match self.files.take() {
            Some(files) => py.detach(|| files.abandon()).map_err(raised),
            None => Ok(true),
        }
    }
}
