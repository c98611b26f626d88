//! Compares a simulation with the interpreter. Everything must have the same bits.

use std::ops::ControlFlow;

use ndarray::Dimension as _;
use stencilc_compiler::program::Real;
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
            let (checked, reference) = (sim.checked(), &mut self.reference);
            if !checked.is_same_as(reference.checked()) || sim.step() < reference.step() {
                return Err(Error::argument(
                    "the verifier was made from another simulation",
                ));
            }
            let program = checked.program();
            while reference.step() < sim.step() {
                reference.advance(sim.step() - reference.step(), |_| ControlFlow::Continue(()))?;
            }
            if reference.stops != sim.stops {
                return Err(differs(
                    "the step at which `until` holds is not the interpreter's".to_owned(),
                ));
            }
            for field in sim.stored_fields() {
                with_element!(checked.precision(), T => self.compare_field::<T>(sim, field))?;
            }
            let mut scalars = sim.scalars().zip(self.reference.scalars());
            if let Some(((name, a), (_, b))) = scalars.find(|((_, a), (_, b))| !same(*a, *b)) {
                return Err(differs(format!(
                    "`{name}` is {a:?}, and the interpreter has {b:?}"
                )));
            }
            (0..program.records.len()).try_for_each(|record| self.compare_record(sim, record))
        })
    }

    fn compare_field<T: Real>(&self, sim: &Simulation, field: usize) -> Result<()> {
        let (found, expected) = (
            sim.state.peek::<T>(field),
            self.reference.state.peek::<T>(field),
        );
        let name = &sim.checked().program().fields[field].name;
        if found.shape() != expected.shape() {
            return Err(differs(format!("`{name}` has another shape")));
        }
        if ndarray::Zip::from(&found)
            .and(&expected)
            .all(|a, b| same(a.widen(), b.widen()))
        {
            return Ok(());
        }
        let mut pairs = found.indexed_iter().zip(&expected);
        let ((at, a), b) = pairs
            .find(|((_, a), b)| !same(a.widen(), b.widen()))
            .expect("one differs");
        Err(differs(format!(
            "`{name}` at {:?} is {a:?}, and the interpreter has {b:?}",
            at.slice()
        )))
    }

    fn compare_record(&self, sim: &Simulation, index: usize) -> Result<()> {
        let record = &self.reference.program().compiled().program.records[index];
        let (all, expected) = (
            &sim.state.records()[index],
            &self.reference.state.records()[index],
        );
        let width = record.set.map_or(1, |set| sim.state.points(set).len());
        let first_row = self.reference.first_step / record.every;
        let found = all
            .get((first_row - sim.first_step / record.every) as usize * width..)
            .unwrap_or_default();
        if found.len() != expected.len() {
            let counts = format!(
                "{} new values, and the interpreter has {}",
                found.len(),
                expected.len()
            );
            return Err(differs(format!(
                "the record `{}` has {counts}",
                record.name
            )));
        }
        let Some((at, (a, b))) = found
            .iter()
            .zip(expected)
            .enumerate()
            .find(|(_, (a, b))| !same(**a, **b))
        else {
            return Ok(());
        };
        let t = (first_row + (at / width) as u64 + 1) * record.every - 1;
        Err(differs(format!(
            "the record `{}` at t = {t} is {a:?}, and the interpreter has {b:?}",
            record.name
        )))
    }
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

fn differs(what: String) -> Error {
    Error::run(format!("verification failed: {what}"))
}
