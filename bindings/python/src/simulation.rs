//! Runs a simulation, and lends its fields to arrays.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use numpy::{IntoPyArray, PyArray, PyReadonlyArrayDyn, ToPyArray};
use pyo3::prelude::*;
use stencilc::{ElementType, Kind, Storable, bf16, f16};

use crate::errors::raised;
use crate::interruption::Interruption;
use crate::report::{LastReport, Report};
use crate::saving::{Snapshots, Style};
use crate::shared::Shared;

/// After a run of so many steps, or over so few points, a look for NaN costs next to nothing.
const LONG_RUN: u64 = 100;
const FEW_POINTS: f64 = 4096.0;

/// The fields that are not finite, if a run has looked, and the loops that have run out of passes in it.
type Warnings = (Vec<String>, Vec<String>);

#[pyclass(frozen, module = "stencilc._native")]
pub struct Simulation {
    shared: Shared,
    is_small: bool,
    last_report: Mutex<LastReport>,
    /// Each field that has been lent, with a token that its arrays hold too.
    lent: Mutex<HashMap<String, Arc<()>>>,
}

/// The base of an array that looks into a field.
#[pyclass(frozen, module = "stencilc._native")]
struct Loan {
    _memory: Shared,
    _token: Arc<()>,
}

/// These locks are held only for a moment, and never while waiting for the GIL.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Simulation {
    pub fn new(sim: stencilc::Simulation) -> Simulation {
        let checked = sim.program().checked();
        let grid_points: u64 = checked.grid().iter().map(|(_, size)| size).product();
        let points = checked.updates_per_step().max(grid_points as f64);
        Simulation {
            shared: Shared::new(sim),
            is_small: points <= FEW_POINTS,
            last_report: Mutex::default(),
            lent: Mutex::default(),
        }
    }

    fn settle_report(&self, py: Python<'_>) -> PyResult<()> {
        let last = locked(&self.last_report).clone();
        if last.is_alive() {
            py.detach(|| last.settle())
        } else {
            Ok(())
        }
    }

    fn array<'py, T: Storable + numpy::Element>(
        &self,
        py: Python<'py>,
        sim: &stencilc::Simulation,
        name: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.settle_report(py)?;
        // Only a field that is computed over `t` has no view.
        let Ok(view) = sim.field::<T>(name) else {
            let table = py.detach(|| sim.tabulate::<T>(name, sim.step() + sim.steps_left()));
            return read_only(table.map_err(raised)?.into_pyarray(py).into_any());
        };
        let token = locked(&self.lent)
            .entry(name.to_owned())
            .or_default()
            .clone();
        let loan = Bound::new(
            py,
            Loan {
                _memory: self.shared.clone(),
                _token: token,
            },
        )?;
        // SAFETY: the loan keeps the simulation alive, and the field is not released while it lasts.
        Ok(unsafe { PyArray::borrow_from_array(&view, loan.into_any()) }.into_any())
    }

    /// A field that no array looks into need not be at its address between runs.
    fn take_back_unused(&self, sim: &mut stencilc::Simulation) -> stencilc::Result<()> {
        let mut lent = locked(&self.lent);
        for (name, _) in lent.extract_if(|_, token| Arc::strong_count(token) == 1) {
            sim.release(&name)?;
        }
        Ok(())
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        // Or the report would keep the fields in memory.
        let _ = locked(&self.last_report).settle();
    }
}

/// NumPy has no bf16, so such a field has no view.
fn widened_copy<'py>(
    py: Python<'py>,
    sim: &stencilc::Simulation,
    name: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let copy = py.detach(|| match sim.shape(name) {
        Ok(_) => sim.to_array::<f32>(name),
        // Only a field that is computed over `t` has no shape.
        Err(_) => Ok(sim
            .tabulate::<bf16>(name, sim.step() + sim.steps_left())?
            .mapv(bf16::to_f32)),
    });
    read_only(copy.map_err(raised)?.into_pyarray(py).into_any())
}

fn read_only(copy: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    copy.call_method1("setflags", (false,))?;
    Ok(copy)
}

#[pymethods]
impl Simulation {
    fn get<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let sim = &*self.shared.read()?;
        let checked = sim.program().checked();
        match checked.kind(name).map_err(raised)? {
            Kind::Record => Ok(sim.record(name).map_err(raised)?.to_pyarray(py).into_any()),
            Kind::Points => read_only(
                sim.points(name)
                    .map_err(raised)?
                    .into_pyarray(py)
                    .into_any(),
            ),
            _ => match checked.type_of(name).map_err(raised)? {
                ElementType::U8 => self.array::<u8>(py, sim, name),
                ElementType::I16 => self.array::<i16>(py, sim, name),
                ElementType::F16 => self.array::<f16>(py, sim, name),
                ElementType::Bf16 => widened_copy(py, sim, name),
                ElementType::F32 => self.array::<f32>(py, sim, name),
                _ => self.array::<f64>(py, sim, name),
            },
        }
    }

    /// Rounds as a step would. The values must not be a view of what they are assigned to.
    fn assign(
        &self,
        py: Python<'_>,
        name: &str,
        values: PyReadonlyArrayDyn<'_, f64>,
    ) -> PyResult<()> {
        self.settle_report(py)?;
        self.shared
            .write()?
            .assign(name, values.as_array())
            .map_err(raised)
    }

    fn shape(&self, name: &str) -> PyResult<Vec<usize>> {
        self.shared.read()?.shape(name).map_err(raised)
    }

    fn scalar(&self, name: &str) -> PyResult<f64> {
        self.shared.read()?.scalar(name).map_err(raised)
    }

    fn set_scalar(&self, py: Python<'_>, name: &str, value: f64) -> PyResult<()> {
        self.settle_report(py)?;
        self.shared.write()?.set_scalar(name, value).map_err(raised)
    }

    fn step(&self) -> PyResult<u64> {
        Ok(self.shared.read()?.step())
    }

    fn steps_left(&self) -> PyResult<u64> {
        Ok(self.shared.read()?.steps_left())
    }

    /// Gives the report and what to warn of. Without a `tick`, it never takes the GIL. With one it also runs signal
    /// handlers, and stops with whatever either raises.
    fn run(
        &self,
        py: Python<'_>,
        steps: Option<u64>,
        tick: Option<Py<PyAny>>,
    ) -> PyResult<(Report, Warnings)> {
        self.settle_report(py)?;
        let sim = &mut *self.shared.write()?;
        self.take_back_unused(sim).map_err(raised)?;
        let (outcome, warnings) = py.detach(|| {
            let interruption = Interruption::new(tick.as_ref());
            let observer = |done| interruption.between_steps((done,));
            let abandons = || interruption.abandons();
            let exhausted_before = sim.exhausted_loops();
            let outcome =
                sim.advance_or_abandon(steps.unwrap_or(sim.steps_left()), observer, abandons);
            interruption.end()?;
            let outcome = outcome.map_err(raised)?;
            let is_long = steps.is_none() || outcome.steps >= LONG_RUN || self.is_small;
            let mut not_finite = Vec::new();
            if is_long && sim.may_hold_nan() {
                not_finite.extend(sim.not_finite().into_iter().map(str::to_owned));
            }
            let mut exhausted = sim.exhausted_loops();
            exhausted.retain(|now| !exhausted_before.contains(now));
            let exhausted = exhausted.iter().map(ToString::to_string).collect();
            PyResult::Ok((outcome, (not_finite, exhausted)))
        })?;
        let (report, last) = Report::new(&self.shared, outcome);
        *locked(&self.last_report) = last;
        Ok((report, warnings))
    }

    fn check_finite(&self, py: Python<'_>) -> PyResult<()> {
        let sim = &*self.shared.read()?;
        py.detach(|| sim.check_finite()).map_err(raised)
    }

    fn allow_nan(&self, allows_nan: bool) -> PyResult<()> {
        self.shared.write()?.allow_nan(allows_nan);
        Ok(())
    }

    fn save(&self, py: Python<'_>, what: &str, path: PathBuf, style: Style) -> PyResult<()> {
        let sim = &*self.shared.read()?;
        py.detach(|| sim.save_with(what, path, &style.options()?))
            .map_err(raised)
    }

    fn snapshots(
        &self,
        py: Python<'_>,
        what: &str,
        path: PathBuf,
        style: Style,
    ) -> PyResult<Snapshots> {
        let sim = &*self.shared.read()?;
        let files = py
            .detach(|| sim.snapshots(what, path, &style.options()?))
            .map_err(raised)?;
        Ok(Snapshots::new(self.shared.clone(), files))
    }

    fn checkpoint(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let sim = &*self.shared.read()?;
        py.detach(|| sim.checkpoint(path)).map_err(raised)
    }
}
