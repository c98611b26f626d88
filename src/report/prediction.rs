//! What the model expects of a run.

use stencilc_compiler::{Compiled, Planned};
use stencilc_runtime::{State, with_standard_arithmetic};

use super::data::{NestSummary, Predicted};
use crate::{Outcome, Program};

/// Million lattice updates a second.
pub(crate) fn mlups(compiled: &Compiled, steps: u64, seconds: f64) -> f64 {
    if steps == 0 {
        return 0.0;
    }
    compiled.program.updates_per_step() * steps as f64 / seconds / 1e6
}

impl Predicted {
    pub(crate) fn new(compiled: &Compiled, steps: u64) -> Predicted {
        Predicted::with_step(compiled, steps, compiled.seconds_per_step())
    }

    /// For the passes that ran, and the points and tables that the `state` has loaded.
    pub(crate) fn of_run(compiled: &Compiled, state: &State, outcome: &Outcome) -> Predicted {
        if outcome.steps == 0 {
            return Predicted::new(compiled, 0);
        }
        let count = |counted| state.count(counted);
        let time = |segment: &Planned| {
            segment.prediction.pass_time_with(count) * segment.schedule.passes.most_in_a_step
        };
        let heaviest = compiled
            .segments
            .iter()
            .max_by(|a, b| time(a).total_cmp(&time(b)));
        let prediction = &heaviest.expect("a step has a segment").prediction;
        let step = outcome.predicted_seconds / outcome.steps as f64;
        Predicted {
            bottleneck: prediction.bottleneck_with(count).to_string(),
            ..Predicted::with_step(compiled, outcome.steps, step)
        }
    }

    pub(crate) fn with_step(compiled: &Compiled, steps: u64, seconds_per_step: f64) -> Predicted {
        let prediction = &compiled.main().prediction;
        let mut nests = Vec::new();
        for sweep in &prediction.sweeps {
            nests.push(NestSummary {
                ecm: sweep.ecm.to_string(),
                label: sweep.label.to_string(),
            });
        }
        Predicted {
            seconds: seconds_per_step * steps as f64,
            mlups: mlups(compiled, 1, seconds_per_step),
            bottleneck: prediction.bottleneck.to_string(),
            nests,
        }
    }
}

impl Program {
    /// What the model expects of a run of this many steps.
    pub fn predict(&self, steps: u64) -> Predicted {
        with_standard_arithmetic(|| Predicted::new(self.compiled(), steps))
    }
}
