//! Lets the clock choose among the model's best few plans.

use std::fmt;

use serde::Serialize;
use stencilc_compiler::Planned;
use stencilc_compiler::plan::Request;
use stencilc_runtime::with_standard_arithmetic;

use crate::plan::flags_of;
use crate::report::{rate, table};
use crate::timing::Speeds;
use crate::{Inputs, Plan, Program, Result};

/// About how long one timing takes.
const SECONDS: f64 = 0.1;
const RUNNERS_UP: usize = 8;
/// A segment that takes less than this part of the heaviest one's time has none.
const LEAST_TUNED_WEIGHT: f64 = 0.25;

/// The timings of [`Program::tune`]. It displays as a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// In the model's order, its choice first.
    pub trials: Vec<Trial>,
    /// The command-line flags that select the fastest. For a step of several segments they are those that were given
    /// or changed, since the rest differs among segments, and there may be none.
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
        with_standard_arithmetic(|| {
            let steps = (SECONDS / self.seconds_per_step(|| inputs.start(self))?).ceil() as u64;
            let mut trials = vec![self.trial(inputs, steps)?];
            let (mut best, mut best_mlups) =
                ((self.clone(), self.checked().options.request()), trials[0].measured_mlups);
            for request in self.runners_up() {
                let program = self.checked().compile_with(request.clone())?;
                let trial = program.trial(inputs, steps)?;
                if trial.measured_mlups > best_mlups {
                    (best, best_mlups) = ((program, request), trial.measured_mlups);
                }
                trials.push(trial);
            }
            let (program, request) = best;
            let flags = match self.compiled().segments.len() {
                1 => program.plan().flags(),
                _ => flags_of(&request, self.checked().precision()),
            };
            Ok(Tuning { trials, flags, program })
        })
    }

    /// Flags apply to every segment. So where there are several, a runner-up of one fixes only the knob that it changes.
    fn runners_up(&self) -> Vec<Request> {
        let (given, segments) = (self.checked().options.request(), &self.compiled().segments);
        if let [only] = &segments[..] {
            return only
                .alternatives
                .iter()
                .map(|(plan, _)| Request { threads: given.threads, ..plan.request() })
                .collect();
        }
        let seconds = |own: &&Planned| own.prediction.seconds_per_step * own.schedule.passes.most_in_a_step;
        let mut heaviest: Vec<_> = segments.iter().collect();
        heaviest.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        let least = LEAST_TUNED_WEIGHT * seconds(&heaviest[0]);
        heaviest.retain(|own| seconds(own) >= least);
        let mut requests = Vec::new();
        // The best runner-up of each segment, then the second best of each, and so on.
        for (own, place) in (0..RUNNERS_UP).flat_map(|place| heaviest.iter().map(move |own| (own, place))) {
            let changed = own
                .alternatives
                .get(place)
                .map(|(plan, _)| given.clone().with_changes(&own.plan.request(), &plan.request()));
            requests.extend(changed.filter(|request| !requests.contains(request)));
        }
        requests.truncate(RUNNERS_UP);
        requests
    }

    /// All trials do about the same steps, since those may differ in their passes.
    fn trial(&self, inputs: &mut Inputs<'_>, least_steps: u64) -> Result<Trial> {
        let plan = self.plan();
        let block = self.compiled().steps_in_a_time_block();
        let steps = least_steps.max(1).div_ceil(block).saturating_mul(block);
        // Never past the end of the real run, where loaded tables may end.
        let Speeds { predicted, measured } = inputs.start(self)?.time(|sim| steps.min(sim.steps_left()))?;
        Ok(Trial { plan, predicted_mlups: predicted, measured_mlups: measured })
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_standard_arithmetic(|| {
            let rows =
                self.trials.iter().map(|t| [t.plan.to_string(), rate(t.predicted_mlups), rate(t.measured_mlups)]);
            writeln!(f, "{}", table(["plan, in MLUP/s", "predicted", "measured"], rows))?;
            write!(f, "\nfastest    {}", if self.flags.is_empty() { "the model's own plans" } else { &self.flags })
        })
    }
}
