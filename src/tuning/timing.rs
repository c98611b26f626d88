//! Short runs against the clock, for tuning and sweeps.

use std::ops::ControlFlow;
use std::time::Instant;

use crate::report::{Predicted, mlups};
use crate::{Outcome, Program, Result, Simulation};

const TIMINGS: usize = 3;

/// In million lattice updates a second.
pub(crate) struct Speeds {
    pub predicted: f64,
    pub measured: f64,
}

impl Program {
    /// What the model expects of a step. Where only a run can tell its passes, they are those of the first step.
    pub(crate) fn seconds_per_step(
        &self,
        start: impl FnOnce() -> Result<Simulation>,
    ) -> Result<f64> {
        if self.compiled().has_known_passes() {
            return Ok(self.compiled().seconds_per_step());
        }
        Ok(start()?.unobserved(1)?.predicted_seconds)
    }
}

impl Simulation {
    /// The best of a few runs in a row. `steps` is asked for the length of each. After the first, none is begun that
    /// would end more than `seconds` from now.
    pub(crate) fn time(
        &mut self,
        seconds: f64,
        steps: impl Fn(&Simulation) -> u64,
    ) -> Result<Speeds> {
        let started = Instant::now();
        let mut best = Speeds {
            predicted: self.program().predict(1).mlups,
            measured: 0.0,
        };
        for _ in 0..TIMINGS {
            let outcome = self.unobserved(steps(self))?;
            let compiled = self.program().compiled();
            let measured = mlups(compiled, outcome.steps, outcome.seconds);
            if measured > best.measured {
                best = Speeds {
                    predicted: Predicted::of_run(compiled, &self.state, &outcome).mlups,
                    measured,
                };
            }
            if started.elapsed().as_secs_f64() + outcome.seconds > seconds {
                break;
            }
        }
        Ok(best)
    }

    fn unobserved(&mut self, steps: u64) -> Result<Outcome> {
        // A trial is about speed alone, and its values are thrown away.
        self.allow_nan(true);
        self.advance(steps, |_| ControlFlow::Continue(()))
    }
}
