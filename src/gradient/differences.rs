//! Checks a derivative that flows through a method like conjugate gradients, by running again from moved start values.
//!
//! A loop makes the same passes after a small move, so a plain difference would only confirm the derivative of those.
//! In these runs it therefore *overruns*: it goes on for half as many passes again after its `until` has held. The
//! moves also begin large, and shrink only while the differences still change, as they do if the objective is not
//! linear.

use stencilc_compiler::adjoint::{Dependent, FeedbackLoop};
use stencilc_compiler::program::Declared;
use stencilc_runtime::State;
use stencilc_runtime::reversal::{
    Derivative, ObjectiveTerms, ProgressTracker, Projection, RandomDirection,
};

use super::refusals::Unconfirmed;
use crate::program::derived::Derived;
use crate::{Error, Inputs, Precision, Program, Result, Simulation};

/// An error may happen to be orthogonal to one direction, but hardly to three.
const DIRECTIONS: u64 = 3;
/// A random direction sees about the 2-norm of an error. That must be below both of these: a part of the derivative's
/// 2-norm, and a part of its largest entry.
const OF_NORM: f64 = 3e-4;
const OF_LARGEST: f64 = 1e-3;

/// The first move, as a part of the start value.
const FIRST_MOVE: f64 = 0.25;
/// It must also change the objective by this part, or else the loop's tolerance could hide it.
const LEAST_EFFECT: f64 = 1e-3;
/// Values of one sign within this ratio may be a coefficient, so they keep their sign.
const COEFFICIENT_CONTRAST: f64 = 1e3;
/// Each move is this many times smaller than the last.
const SHRINK: f64 = 4.0;
const MOST_MOVES: usize = 10;

/// Rough data may take a solver far more steps than the original did: so many times as many, and so many more.
const STEPS_FACTOR: u64 = 100;
const EXTRA_STEPS: u64 = 10_000;

/// A run that has been differentiated, and all that it takes to do it again.
pub(super) struct Trials<'a, 'i, 'p> {
    pub derived: &'a Derived,
    pub program: &'a Program,
    pub inputs: &'a mut Inputs<'i>,
    pub terms: &'a ObjectiveTerms<'a>,
    pub progress: &'a ProgressTracker<'p>,
    /// The simulation of that run, as it has left it.
    pub original: &'a Simulation,
    pub objective: f64,
    /// The steps that the run did, and those that it might have done.
    pub steps: u64,
    pub most_steps: u64,
    /// The steps of all trials so far.
    pub repeated_steps: u64,
}

impl Trials<'_, '_, '_> {
    /// `derivatives` has one for each independent.
    pub fn check(&mut self, derivatives: &[Derivative]) -> Result<()> {
        let derived = self.derived;
        for (&independent, derivative) in derived.spec.independents.iter().zip(derivatives) {
            let mut loops = derived.executables.links.feedback_loops.iter();
            let Some(feedback_loop) = loops.find(|other| other.independents.contains(&independent))
            else {
                continue;
            };
            if matches!(independent, Declared::Field(field) if !self.original.is_stored(field)) {
                return Err(
                    derived.refuse_loop(feedback_loop, Unconfirmed::ComputedTable(independent))
                );
            }
            let range = self.inputs.start(self.program)?.state.range_of(independent);
            let directions = if matches!(independent, Declared::Scalar(_)) {
                1
            } else {
                DIRECTIONS
            };
            for seed in 0..directions {
                let direction = RandomDirection { seed };
                let projection = self
                    .original
                    .state
                    .project(independent, derivative, direction);
                // Only a caller who allows NaN gets here with one.
                if projection.largest.is_finite()
                    && !self.agrees(independent, direction, &projection, range)?
                {
                    return Err(
                        derived.refuse_loop(feedback_loop, Unconfirmed::Differs(independent))
                    );
                }
            }
        }
        Ok(())
    }

    /// Whether central differences along a direction confirm the projection. `range` is that of the start value.
    fn agrees(
        &mut self,
        independent: Declared,
        direction: RandomDirection,
        projection: &Projection,
        range: [f64; 2],
    ) -> Result<bool> {
        let tolerance = f64::min(OF_NORM * projection.norm, OF_LARGEST * projection.largest);
        let largest_value = f64::max(range[0].abs(), range[1].abs());
        // Rounding would distort a move that is smaller than this.
        let least_move = match self.derived.checked.precision() {
            Precision::F32 => 1e-4 * largest_value,
            _ => 1e-10 * largest_value,
        };
        let mut distance = first_move(range, self.objective.abs() / projection.norm);
        // The difference of the move before. NaN makes each test of it fail.
        let mut coarser = f64::NAN;
        for _ in 0..MOST_MOVES {
            let ahead = self.objective_after_move(independent, direction, distance)?;
            let behind = self.objective_after_move(independent, direction, -distance)?;
            let difference = (ahead - behind) / (2.0 * distance);
            let error = difference - projection.slope;
            // The error of a central difference goes with the square of the move, so Richardson's rule removes it.
            let change = difference - coarser;
            if error.abs() <= tolerance
                || (error + change / (SHRINK * SHRINK - 1.0)).abs() <= tolerance
            {
                return Ok(true);
            }
            let has_settled = change.abs() <= 0.25 * f64::min(error.abs(), difference.abs());
            coarser = difference;
            distance /= SHRINK;
            if has_settled || distance < least_move {
                break;
            }
        }
        Ok(false)
    }

    /// NaN if the run fails.
    fn objective_after_move(
        &mut self,
        independent: Declared,
        direction: RandomDirection,
        distance: f64,
    ) -> Result<f64> {
        let mut state = self.inputs.start(self.program)?.state;
        state.move_along(independent, direction, distance);
        // A move may take an index in a start value off its field.
        if state
            .initialize(&[&self.derived.spec.loaded[..], &[independent]].concat())
            .is_err()
        {
            return Ok(f64::NAN);
        }
        if let Some(overrun) = self.derived.executables.links.overrun {
            state.scalars_mut()[overrun] = 1.0;
        }
        let first_step = state.step();
        match self.run_trial(&mut state) {
            Ok(()) => state.objective(first_step, self.terms).map_err(Error::run),
            Err(cause @ stencilc_runtime::Error::Cancelled) => Err(Error::run(cause)),
            Err(_) => Ok(f64::NAN),
        }
    }

    fn run_trial(&mut self, state: &mut State) -> std::result::Result<(), stencilc_runtime::Error> {
        // Rows can be compared only if there are as many, so the program's `until` then ends nothing.
        let has_rows = self.terms.iter().any(|&(dependent, _)| match dependent {
            Dependent::Record(_) => true,
            Dependent::State(Declared::Field(field)) => !self.original.is_stored(field),
            Dependent::State(Declared::Scalar(_)) => false,
        });
        let steps = if has_rows {
            self.steps
        } else {
            let limit = self
                .steps
                .saturating_mul(STEPS_FACTOR)
                .saturating_add(EXTRA_STEPS);
            self.most_steps.min(limit)
        };
        let mut loops = self.derived.executables.links.feedback_loops.iter();
        let steps_overrun = loops.any(|other| other.line.is_none() && other.converges);

        let mut end = state.step() + steps;
        let mut heeds_until = !has_rows;
        while state.step() < end {
            let outcome = state.run_off_tape(end - state.step(), self.progress)?;
            self.repeated_steps += outcome.steps;
            if outcome.converged && heeds_until {
                if !steps_overrun {
                    break;
                }
                end = end.min(state.step() + FeedbackLoop::extra_tests(outcome.steps));
                heeds_until = false;
            }
        }
        Ok(())
    }
}

/// `range` is that of the start value, and a move of `doubling` would change the objective by its own size.
fn first_move([least, greatest]: [f64; 2], doubling: f64) -> f64 {
    let smaller = f64::min(least.abs(), greatest.abs());
    let larger = f64::max(least.abs(), greatest.abs());
    let has_one_sign = least > 0.0 || greatest < 0.0;
    let size = if larger == 0.0 || !larger.is_finite() {
        1.0
    } else if has_one_sign && larger <= COEFFICIENT_CONTRAST * smaller {
        smaller
    } else {
        larger
    };
    if doubling.is_finite() {
        f64::max(FIRST_MOVE * size, LEAST_EFFECT * doubling)
    } else {
        FIRST_MOVE * size
    }
}
