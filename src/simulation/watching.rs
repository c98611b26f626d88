//! Runs steps under the eye of the [`Sentinel`], which ends a run that blows up.

use std::ops::ControlFlow;
use std::sync::{MutexGuard, PoisonError};
use std::time::Instant;

use stencilc_runtime::with_standard_arithmetic;

use crate::blow_up::Sentinel;
use crate::{Error, Outcome, Result, Simulation};

impl Simulation {
    pub(crate) fn sentinel(&self) -> MutexGuard<'_, Sentinel> {
        self.sentinel.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if a step has made NaN or infinity out of finite values and left it in a field or a scalar.
    ///
    /// Runs look for that every few hundred steps, and at the end of a call where that is cheap. So after a long
    /// series of short calls, the last steps may not have been looked at. This looks now, at the cost of a pass over
    /// the fields. Saving a result does too.
    pub fn check_finite(&self) -> Result<()> {
        with_standard_arithmetic(|| self.sentinel().look(&self.state, None))
    }

    /// Changes [`Options::allow_nan`](crate::Options::allow_nan) for the calls to come. With it, a state that has
    /// blown up can be saved, or run further.
    pub fn allow_nan(&mut self, allows_nan: bool) {
        self.sentinel().allow_nan(allows_nan);
    }

    /// Whether [`Simulation::not_finite`] could name anything without [`Simulation::check_finite`] failing: NaN is
    /// allowed, or the caller gave some. It costs nothing.
    pub fn may_hold_nan(&self) -> bool {
        self.sentinel().may_pass_nan()
    }

    /// Takes note of the state from which steps are about to run.
    pub(crate) fn watch_from_here(&mut self) -> Result<()> {
        let mut sentinel = self.sentinel.lock().unwrap_or_else(PoisonError::into_inner);
        sentinel.before_steps(&mut self.state)
    }

    /// Does steps in stretches, with looks between them.
    pub(crate) fn advance_watched(
        &mut self,
        steps: u64,
        observer: &mut dyn FnMut(u64) -> ControlFlow<()>,
        abandons: &mut dyn FnMut() -> bool,
    ) -> Result<Outcome> {
        self.state.check_steps(steps).map_err(Error::run)?;
        self.watch_from_here()?;
        let had_steps_left = self.steps_left() > 0;
        let mut outcome = Outcome::default();
        while outcome.steps < steps {
            let done_before = outcome.steps;
            let stretch = self
                .sentinel()
                .next_stretch(self.step(), steps - done_before);
            // The runtime does not tell of a wish to stop that comes with the stretch's last step.
            let mut is_stopped = false;
            let mut observe = |done: u64| {
                let flow = observer(done_before + done);
                is_stopped = flow.is_break();
                flow
            };
            let done = self.advance_unwatched(stretch, &mut observe, abandons);
            outcome +=
                done.map_err(|failure| self.sentinel().explain(&self.state, failure, None))?;
            if outcome.steps == steps || self.converged() {
                break;
            }
            if outcome.cancelled || self.checked().on_any_rank(is_stopped) {
                outcome.cancelled = true;
                break;
            }
            let began = Instant::now();
            self.sentinel().look(&self.state, None)?;
            outcome.seconds += began.elapsed().as_secs_f64();
        }
        let ends_the_run = had_steps_left && self.steps_left() == 0;
        let mut sentinel = self.sentinel();
        if ends_the_run || sentinel.wants_a_look(self.step()) {
            sentinel.look(&self.state, None)?;
        }
        Ok(outcome)
    }
}
