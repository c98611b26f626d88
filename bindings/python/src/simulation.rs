//! A simulation that Python threads share, and the arrays that look into it.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{RwLock, RwLockReadGuard, TryLockError};
use std::time::{Duration, Instant};

use numpy::{IntoPyArray, PyArray, ToPyArray};
use pyo3::prelude::*;
use pythonize::pythonize;
use stencilc::{Kind, Precision};

use crate::{Error, raised};

/// Taking the GIL can cost a switch interval, so a run does it no more often than this.
const TICK: Duration = Duration::from_millis(50);

/// The lock is only ever tried: a wait could be for the caller's own run, or for a thread that needs the GIL.
/// The simulation inside is never replaced, because arrays point into it.
#[pyclass(frozen, module = "stencilc._native")]
pub struct Simulation(RwLock<stencilc::Simulation>);

fn refused<Guard>(cause: TryLockError<Guard>) -> PyErr {
    let message = match cause {
        TryLockError::WouldBlock => "the simulation is in use by a call that has not returned, such as `run`",
        TryLockError::Poisoned(_) => "the simulation was left unusable by an internal error",
    };
    Error::new_err((message, "run"))
}

impl Simulation {
    pub fn new(sim: stencilc::Simulation) -> Simulation {
        Simulation(RwLock::new(sim))
    }

    fn read(&self) -> PyResult<RwLockReadGuard<'_, stencilc::Simulation>> {
        self.0.try_read().map_err(refused)
    }

    fn array<'py, T: stencilc::Element + numpy::Element>(
        owner: &Bound<'py, Self>,
        name: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, guard) = (owner.py(), owner.get().read()?);
        let sim = &*guard;
        let read_only = |copy: Bound<'py, PyAny>| copy.call_method1("setflags", (false,)).map(|_| copy);
        match sim.program().checked().kind(name).map_err(raised)? {
            Kind::Record => Ok(sim.record(name).map_err(raised)?.to_pyarray(py).into_any()),
            Kind::Points => read_only(sim.points(name).map_err(raised)?.into_pyarray(py).into_any()),
            _ => match sim.field::<T>(name) {
                // SAFETY: a field stays at one address while its simulation lives, and the array keeps `owner` alive.
                Ok(view) => Ok(unsafe { PyArray::borrow_from_array(&view, owner.clone().into_any()) }.into_any()),
                // Only a field that is computed over `t` has no view.
                Err(_) => {
                    let table = py.detach(|| sim.tabulate::<T>(name, sim.step() + sim.steps_left()));
                    read_only(table.map_err(raised)?.into_pyarray(py).into_any())
                }
            },
        }
    }
}

#[pymethods]
impl Simulation {
    fn get<'py>(slf: &Bound<'py, Self>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let precision = slf.get().read()?.program().checked().precision();
        if precision == Precision::F32 { Self::array::<f32>(slf, name) } else { Self::array::<f64>(slf, name) }
    }

    fn step(&self) -> PyResult<u64> {
        Ok(self.read()?.step())
    }

    fn steps_left(&self) -> PyResult<u64> {
        Ok(self.read()?.steps_left())
    }

    /// Gives the report as data and as text, and the fields that are not finite. Without a `tick`, it never takes
    /// the GIL. With one it also runs signal handlers, and stops with whatever either raises.
    fn run<'py>(
        &self,
        py: Python<'py>,
        steps: Option<u64>,
        tick: Option<Py<PyAny>>,
    ) -> PyResult<(Bound<'py, PyAny>, String, Vec<String>)> {
        let mut guard = self.0.try_write().map_err(refused)?;
        let sim = &mut *guard;
        let report = py.detach(|| {
            let (mut last_tick, mut ticked) = (Instant::now(), Ok(()));
            let outcome = sim.advance(steps.unwrap_or(sim.steps_left()), |done| {
                if let Some(tick) = tick.as_ref().filter(|_| last_tick.elapsed() >= TICK) {
                    let call = |py: Python<'_>| py.check_signals().and_then(|()| tick.call1(py, (done,)).map(drop));
                    // An interpreter that is shutting down has nobody to tell.
                    ticked = Python::try_attach(call).unwrap_or(Ok(()));
                    last_tick = Instant::now();
                }
                if ticked.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            ticked.and(outcome.map_err(raised)).map(|outcome| sim.report(&outcome))
        })?;
        let broken = report.fields.iter().filter(|(_, summary)| !summary.finite).map(|(name, _)| name.clone());
        Ok((pythonize(py, &report)?, report.to_string(), broken.collect()))
    }

    fn save(&self, py: Python<'_>, what: &str, path: PathBuf) -> PyResult<()> {
        let sim = &*self.read()?;
        py.detach(|| sim.save(what, path)).map_err(raised)
    }

    fn checkpoint(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let sim = &*self.read()?;
        py.detach(|| sim.checkpoint(path)).map_err(raised)
    }
}
