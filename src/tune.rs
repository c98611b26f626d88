//! Lets the clock choose among the model's best few plans.

use std::fmt;
use std::ops::ControlFlow;

use serde::Serialize;
use stencilc_compiler::plan::Request;

use crate::report::{mlups, rate, table};
use crate::{Inputs, Outcome, Plan, Program, Result};

/// About how long one timing takes.
const SECONDS: f64 = 0.1;
const TIMINGS: usize = 3;

/// The timings of [`Program::tune`]. It displays as a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// In the model's order, its choice first.
    pub trials: Vec<Trial>,
    /// The command-line flags that select the fastest.
    pub flags: String,
    /// The program under the fastest plan.
    #[serde(skip)]
    pub program: Program,
}

/// The speed of one plan, in million lattice updates a second.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The plan.
    pub plan: Plan,
    /// What the model expects.
    pub predicted_mlups: f64,
    /// The best of a few short runs.
    pub measured_mlups: f64,
}

impl Program {
    /// Times this program's plan and the model's runners-up, which obey the same options.
    ///
    /// Each does the first steps of a simulation of its own, started from `inputs` and dropped before the next, so
    /// no more memory is needed than for one run. `inputs` can be used again afterwards.
    pub fn tune(&self, inputs: &mut Inputs<'_>) -> Result<Tuning> {
        let mut trials = vec![self.trial(inputs)?];
        let (mut best, mut best_mlups) = (self.clone(), trials[0].measured_mlups);
        // As the printed flags would have it.
        let threads = self.checked().options.thread_count();
        for (plan, _) in &self.compiled().main().alternatives {
            let program = self.checked().compile_with(Request { threads, ..plan.request() })?;
            let trial = program.trial(inputs)?;
            if trial.measured_mlups > best_mlups {
                (best, best_mlups) = (program, trial.measured_mlups);
            }
            trials.push(trial);
        }
        Ok(Tuning { trials, flags: best.plan().flags(), program: best })
    }

    fn trial(&self, inputs: &mut Inputs<'_>) -> Result<Trial> {
        let (plan, predicted) = (self.plan(), self.predict(1));
        let blocks = (SECONDS / (predicted.seconds * plan.time_block as f64)).ceil() as u64;
        let steps = blocks.max(1).saturating_mul(plan.time_block);
        let mut sim = inputs.start(self)?;
        let mut measured_mlups = 0f64;
        // Never past the end of the real run, where loaded tables may end.
        for _ in 0..TIMINGS {
            let Outcome { steps, seconds, .. } =
                sim.advance(steps.min(sim.steps_left()), |_| ControlFlow::Continue(()))?;
            measured_mlups = measured_mlups.max(mlups(self.compiled(), steps, seconds));
        }
        Ok(Trial { plan, predicted_mlups: predicted.mlups, measured_mlups })
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.trials.iter().map(|t| [t.plan.to_string(), rate(t.predicted_mlups), rate(t.measured_mlups)]);
        writeln!(f, "{}", table(["plan, in MLUP/s", "predicted", "measured"], rows))?;
        write!(f, "\nfastest    {}", self.flags)
    }
}
