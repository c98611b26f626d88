//! Compares a simulation with the interpreter. Everything must have the same bits.

use std::ops::ControlFlow;

use ndarray::Dimension as _;
use stencilc_compiler::program::FieldId;
use stencilc_files::element::Stored;
use stencilc_files::with_stored;
use stencilc_runtime::with_standard_arithmetic;

use crate::{Error, Result, Simulation};

/// A copy of a simulation that the interpreter runs, made by [`Simulation::verifier`].
///
/// ```
/// let source = "grid x = 99  field u = random(1)  step { u = (u[x-1] + u[x+1]) / 2 }";
/// let mut sim = stencilc::compile(source, &Default::default())?.start()?;
/// let verifier = sim.verifier()?;
/// sim.run(10)?;
/// verifier.verify(&sim)?;
/// # Ok::<(), stencilc::Error>(())
/// ```
pub struct Verifier {
    reference: Simulation,
}

impl Simulation {
    /// Copies the present state for the interpreter, which needs about twice the memory of this simulation.
    pub fn verifier(&self) -> Result<Verifier> {
        with_standard_arithmetic(|| {
            self.state.check_whole().map_err(Error::run)?;
            let instance = self.instance.interpreted()?;
            let state = instance.copy_of(&self.state)?;
            let mut reference = Simulation::with_state(instance, state);
            reference.allow_nan(true);
            reference.stops = self.stops;
            Ok(Verifier { reference })
        })
    }
}

impl Verifier {
    /// Runs the interpreter up to the step of `sim`, and fails with the first difference between them.
    ///
    /// All NaNs count as equal. `sim` must be the simulation that this was made from, and nothing but its steps may
    /// have changed it since.
    pub fn verify(mut self, sim: &Simulation) -> Result<()> {
        with_standard_arithmetic(|| {
            let checked = sim.checked();
            let reference = &mut self.reference;
            if !checked.is_same_as(reference.checked()) || sim.step() < reference.step() {
                return Err(Error::argument(
                    "the verifier was made from another simulation",
                ));
            }
            while reference.step() < sim.step() {
                reference.advance(sim.step() - reference.step(), |_| ControlFlow::Continue(()))?;
            }
            if reference.stops != sim.stops {
                return Err(differs(
                    "the step at which `until` holds is not the interpreter's".to_owned(),
                ));
            }
            for field in sim.stored_fields() {
                with_stored!(checked.element_of(field), T => self.compare_field::<T>(sim, field))?;
            }
            for ((name, found), (_, expected)) in sim.scalars().zip(self.reference.scalars()) {
                if !same(found, expected) {
                    return Err(differs(format!(
                        "`{name}` is {found:?}, and the interpreter has {expected:?}"
                    )));
                }
            }
            for record in 0..checked.program().records.len() {
                self.compare_record(sim, record)?;
            }
            Ok(())
        })
    }

    fn compare_field<T: Stored>(&self, sim: &Simulation, field: FieldId) -> Result<()> {
        let found = sim.state.peek::<T>(field);
        let expected = self.reference.state.peek::<T>(field);
        let name = &sim.checked().program().fields[field].name;
        if found.shape() != expected.shape() {
            return Err(differs(format!("`{name}` has another shape")));
        }
        // This is much faster than the loop below, which knows its indices.
        if ndarray::Zip::from(&found)
            .and(&expected)
            .all(|a, b| same(a.widened(), b.widened()))
        {
            return Ok(());
        }
        for ((at, a), b) in found.indexed_iter().zip(&expected) {
            if !same(a.widened(), b.widened()) {
                let at = at.slice();
                return Err(differs(format!(
                    "`{name}` at {at:?} is {a:?}, and the interpreter has {b:?}"
                )));
            }
        }
        unreachable!("one value differs")
    }

    /// The interpreter has only the rows that were taken since the verifier was made.
    fn compare_record(&self, sim: &Simulation, index: usize) -> Result<()> {
        let record = &self.reference.program().compiled().program.records[index];
        let name = &record.name;
        let width = record.row_length(|set| sim.state.points(set).len());
        let first_row = self.reference.first_step / record.every;
        let earlier_rows = (first_row - sim.first_step / record.every) as usize;
        let found = sim.state.records()[index]
            .get(earlier_rows * width..)
            .unwrap_or_default();
        let expected = &self.reference.state.records()[index];
        if found.len() != expected.len() {
            return Err(differs(format!(
                "the record `{name}` has {} new values, and the interpreter has {}",
                found.len(),
                expected.len()
            )));
        }
        for (at, (&a, &b)) in found.iter().zip(expected).enumerate() {
            if !same(a, b) {
                let t = (first_row + (at / width) as u64 + 1) * record.every - 1;
                return Err(differs(format!(
                    "the record `{name}` at t = {t} is {a:?}, and the interpreter has {b:?}"
                )));
            }
        }
        Ok(())
    }
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

fn differs(what: String) -> Error {
    Error::run(format!("verification failed: {what}"))
}
