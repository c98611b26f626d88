//! The report of a run, which is made only if somebody wants it.
//!
//! Invariant: a simulation settles its last report, if that is still alive, before it changes, lends a field or goes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use pyo3::prelude::*;
use pythonize::pythonize;
use stencilc::Outcome;

use crate::shared::Shared;

enum Contents {
    Pending(Shared, Outcome),
    Settled(Box<stencilc::Report>),
}

/// Whoever holds the lock does not need the GIL.
#[pyclass(frozen, module = "stencilc._native")]
pub struct Report(Arc<Mutex<Contents>>);

/// A simulation's hold on its last report, which does not keep that alive.
#[derive(Clone, Default)]
pub struct LastReport(Weak<Mutex<Contents>>);

impl LastReport {
    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub fn settle(&self) -> PyResult<()> {
        if let Some(contents) = self.0.upgrade() {
            Report(contents).settled()?;
        }
        Ok(())
    }
}

impl Report {
    pub fn new(sim: &Shared, outcome: Outcome) -> (Report, LastReport) {
        let contents = Arc::new(Mutex::new(Contents::Pending(sim.clone(), outcome)));
        let last = LastReport(Arc::downgrade(&contents));
        (Report(contents), last)
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn settled(&self) -> PyResult<stencilc::Report> {
        let mut contents = self.contents();
        let report = match &*contents {
            Contents::Settled(report) => return Ok((**report).clone()),
            Contents::Pending(sim, outcome) => sim.read()?.report(outcome),
        };
        *contents = Contents::Settled(Box::new(report.clone()));
        Ok(report)
    }
}

#[pymethods]
impl Report {
    /// The report as data, where `fields` may be empty.
    fn brief<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let report = py.detach(|| match &*self.contents() {
            Contents::Settled(report) => PyResult::Ok((**report).clone()),
            Contents::Pending(sim, outcome) => Ok(sim.read()?.report_without_fields(outcome)),
        })?;
        Ok(pythonize(py, &report)?)
    }

    /// The report as data and as text, and the fields that are not finite.
    fn whole<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, String, Vec<String>)> {
        let report = py.detach(|| self.settled())?;
        let broken = report.not_finite().into_iter().map(str::to_owned);
        Ok((
            pythonize(py, &report)?,
            report.to_string(),
            broken.collect(),
        ))
    }
}
