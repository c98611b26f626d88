//! The parts of a directional difference: moving a start value in a random direction, and the objective of the run from
//! there. All ranks make these calls together, and get the same bits whatever their number.

use ndarray::{Dimension as _, IxDyn};
use stencilc_compiler::program::random::{absorb, mix};
use stencilc_compiler::program::{Declared, FieldId, Reduction};
use stencilc_compiler::total::Total;
use stencilc_files::element::Stored;
use stencilc_files::with_stored;

use super::derivative::Derivative;
use super::final_adjoints::is_distributed;
use super::objective::{self, ObjectiveTerms};
use super::progress::ProgressTracker;
use crate::cluster::merge_totals;
use crate::error::Error;
use crate::executor::tape::TapeKeeper;
use crate::state::State;
use crate::state::run::Outcome;
use crate::storage::Buffer;

/// A number for each point of a start value, with a random sign and a magnitude between 1/2 and 1.
#[derive(Clone, Copy)]
pub struct RandomDirection {
    pub seed: u64,
}

/// A derivative by one start value, seen from a direction.
pub struct Projection {
    /// Their inner product, which is the directional derivative.
    pub slope: f64,
    /// The derivative's 2-norm.
    pub norm: f64,
    /// Its largest magnitude.
    pub largest: f64,
}

impl RandomDirection {
    /// At an index of a part that begins at `origin`.
    fn at(self, origin: &[usize], index: &IxDyn) -> f64 {
        let mut hash = mix(self.seed);
        for (first, offset) in origin.iter().zip(index.slice()) {
            hash = absorb(hash, (first + offset) as u64);
        }
        let uniform = (hash >> 11) as f64 / (1u64 << 53) as f64 - 0.5;
        uniform + 0.5f64.copysign(uniform)
    }
}

/// Keeps nothing.
struct NoTape;

// SAFETY: it gives out no layer.
unsafe impl TapeKeeper for NoTape {
    fn turn(&mut self, _: FieldId, _: &Buffer, _: u64) -> Result<Option<*mut u8>, Error> {
        Ok(None)
    }

    fn keep(&mut self, _: usize, _: u64, _: &[f64]) {}

    fn recall(&mut self, _: usize, _: u64) -> f64 {
        unreachable!("a forward program recalls nothing")
    }

    fn allows_time_blocks(&self) -> bool {
        true
    }
}

impl State {
    /// Their values over all ranks.
    fn merged<const N: usize>(&self, mut totals: [Total; N]) -> [f64; N] {
        if let Some(cluster) = self.site.cluster.as_deref() {
            merge_totals(cluster, &mut totals);
        }
        totals.map(|total| total.value())
    }

    /// The least and the greatest of its values. Those that are not finite, as in a mask, do not count.
    pub fn range_of(&self, declared: Declared) -> [f64; 2] {
        let mut finite: Vec<f64> = match declared {
            Declared::Scalar(scalar) => vec![self.scalars()[scalar]],
            Declared::Field(field) => with_stored!(self.field(field).element, T => {
                self.peek::<T>(field).iter().map(|value| value.widened()).collect()
            }),
        };
        finite.retain(|value| value.is_finite());
        let mut extremes = [Total::new(Reduction::Min), Total::new(Reduction::Max)];
        for extreme in &mut extremes {
            extreme.add_all(&finite);
        }
        self.merged(extremes)
    }

    /// Adds `distance` times the direction to a field that is stored, or to a scalar.
    pub fn move_along(&mut self, declared: Declared, direction: RandomDirection, distance: f64) {
        match declared {
            Declared::Scalar(scalar) => {
                self.scalars_mut()[scalar] += distance * direction.at(&[], &IxDyn(&[]))
            }
            Declared::Field(field) => {
                let origin = self.origin(field);
                with_stored!(self.field(field).element, T => {
                    for (index, value) in self.peek_mut::<T>(field).indexed_iter_mut() {
                        *value = T::rounded(value.widened() + distance * direction.at(&origin, &index));
                    }
                });
            }
        }
    }

    /// `derivative` is by `declared`.
    pub fn project(
        &self,
        declared: Declared,
        derivative: &Derivative,
        direction: RandomDirection,
    ) -> Projection {
        let mut totals = [Reduction::Sum, Reduction::Sum, Reduction::Max].map(Total::new);
        let mut add = |value: f64, weight: f64| {
            let [slope, squares, largest] = &mut totals;
            slope.add_all(&[value * weight]);
            squares.add_all(&[value * value]);
            largest.add_all(&[value.abs()]);
        };
        match derivative {
            Derivative::Scalar(value) => add(*value, direction.at(&[], &IxDyn(&[]))),
            Derivative::Field { origin, values, .. } => {
                values.for_each(|index, value| add(value, direction.at(origin, &index)));
            }
        }
        let is_shared =
            matches!(declared, Declared::Field(id) if is_distributed(&self.compiled().program, id));
        let [slope, squares, largest] = if is_shared {
            self.merged(totals)
        } else {
            totals.map(|sum| sum.value())
        };
        Projection {
            slope,
            norm: squares.sqrt(),
            largest,
        }
    }

    /// Does up to `steps` steps of a forward program, and keeps no tape.
    pub fn run_off_tape(
        &mut self,
        steps: u64,
        progress: &ProgressTracker,
    ) -> Result<Outcome, Error> {
        progress.expect(steps);
        let outcome = progress.run(self, steps, &mut NoTape);
        progress.forget_expected();
        outcome
    }

    /// The objective of the run that began at `first_step`. It takes the records.
    pub fn objective(&mut self, first_step: u64, terms: &ObjectiveTerms) -> Result<f64, Error> {
        let (objective, _) = objective::evaluate(self, first_step, terms, None)?;
        Ok(objective)
    }
}
