//! Lets the clock choose among the model's best few plans, and the other schedules.

use std::fmt;
use std::time::Instant;

use serde::Serialize;
use stencilc_compiler::plan::Request;
use stencilc_runtime::with_standard_arithmetic;

use crate::program::plan::flags_of;
use crate::report::{counted, duration, rate, table};
use crate::tuning::timing::Speeds;
use crate::{Inputs, Plan, Program, Result, Simulation};

/// About how long one timing takes.
const SECONDS: f64 = 0.1;
/// Unless a budget is given, tuning takes as long as the run is expected to, within these seconds.
const LEAST_BUDGET: f64 = 3.0;
const MOST_BUDGET: f64 = 60.0;
/// The most plans that are tried beside the model's choice, under its schedule.
const RUNNERS_UP: usize = 8;
/// A segment that takes less than this part of the heaviest one's time has none.
const LEAST_TUNED_WEIGHT: f64 = 0.25;

/// The timings of [`Program::tune`]. It displays as a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// The model's choice, any other schedules, and then the runners-up in the model's order. Empty if the budget was too small to compare two plans.
    pub trials: Vec<Trial>,
    /// The command-line flags that select the fastest. For a step of several segments they are those that were given
    /// or changed, since the rest differs among segments, and there may be none.
    pub flags: String,
    /// The seconds that tuning was allowed.
    pub budget_seconds: f64,
    /// The runners-up that there was no time for.
    pub untried: usize,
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
    /// Times this program's plan, the other schedules that need no more memory, and the model's runners-up. All obey the
    /// same options.
    ///
    /// Each does the first steps of a simulation of its own, started from `inputs` and dropped before the next, so
    /// no more memory is needed than for one run. `inputs` can be used again afterwards.
    ///
    /// The budget is the run's predicted time, but from 3 to 60 seconds.
    pub fn tune(&self, inputs: &mut Inputs<'_>) -> Result<Tuning> {
        with_standard_arithmetic(|| {
            let predicted = self.predict(self.checked().steps()).seconds;
            self.tune_within(inputs, predicted.clamp(LEAST_BUDGET, MOST_BUDGET))
        })
    }

    /// As [`Program::tune`], and starts no trial that is expected to end after so many seconds.
    pub fn tune_within(&self, inputs: &mut Inputs<'_>, budget_seconds: f64) -> Result<Tuning> {
        with_standard_arithmetic(|| self.run_trials(inputs, budget_seconds))
    }

    fn run_trials(&self, inputs: &mut Inputs<'_>, budget_seconds: f64) -> Result<Tuning> {
        let started = Instant::now();
        let seconds_left = || budget_seconds - started.elapsed().as_secs_f64();
        let given = self.checked().options.request();
        let mut requests = vec![given.clone()];
        requests.extend(self.other_schedules(&given));
        requests.extend(self.runners_up(&given));

        let seconds_per_step = self.seconds_per_step(|| inputs.start(self))?;
        let seconds_each = seconds_left() / requests.len() as f64;
        let steps = (SECONDS.min(seconds_each / 4.0) / seconds_per_step).ceil() as u64;
        let mut trials: Vec<Trial> = Vec::new();
        let mut fastest = (self.clone(), &given);
        // What the last trial took beyond its timed steps: compiling, start values, and what the model got wrong.
        let mut extra_seconds = 0.0;
        for request in &requests {
            let left_before = seconds_left();
            // The first trial is worth starting only if there is time for a second.
            let (program, trials_to_fit) = if trials.is_empty() {
                (self.clone(), 2.0)
            } else {
                (self.checked().compile_with(request.clone())?, 1.0)
            };
            let timed_steps = program.timed_steps(steps).min(self.checked().steps());
            let timed_seconds = seconds_per_step * timed_steps as f64;
            if (timed_seconds + extra_seconds) * trials_to_fit > seconds_left() {
                break;
            }
            let mut simulation = inputs.start(&program)?;
            let setting_up = left_before - seconds_left();
            let allowed = seconds_each.min(seconds_left()) - setting_up;
            let trial = program.trial(&mut simulation, steps, allowed)?;
            let model_error = (trial.predicted_mlups / trial.measured_mlups - 1.0).max(0.0);
            extra_seconds = setting_up + timed_seconds * model_error;
            let mut earlier = trials.iter();
            if earlier.all(|other| trial.measured_mlups > other.measured_mlups) {
                fastest = (program, request);
            }
            trials.push(trial);
        }

        let (program, request) = fastest;
        let flags = match self.compiled().segments.len() {
            1 => program.plan().flags(),
            _ => flags_of(request, self.checked().precision()),
        };
        Ok(Tuning {
            untried: requests.len() - trials.len().max(1),
            trials,
            flags,
            budget_seconds,
            program,
        })
    }

    /// Each gets plans of its own. They go first, since the model is less sure of schedules than of plans.
    fn other_schedules(&self, given: &Request) -> Vec<Request> {
        let mut requests = Vec::new();
        for rival in self.compiled().rivals(given, &self.checked().machine().0) {
            if !rival.needs_more_memory {
                requests.push(Request {
                    strategy: Some(rival.strategy),
                    ..given.clone()
                });
            }
        }
        requests
    }

    /// Flags apply to every segment. So where there are several, a runner-up of one fixes only the knob that it changes.
    fn runners_up(&self, given: &Request) -> Vec<Request> {
        let segments = &self.compiled().segments;
        let machine = self.checked().machine();
        let models = self.compiled().models(&machine.0, given.ranks_per_node);
        let runners_up_of = |index: usize| {
            let segment = &segments[index];
            segment
                .alternatives
                .runners_up(&segment.plan, &models[index])
        };
        let mut requests = Vec::new();
        if segments.len() == 1 {
            for plan in runners_up_of(0) {
                requests.push(Request {
                    threads: given.threads,
                    ..plan.request()
                });
            }
            return requests;
        }
        let weight = |index: usize| segments[index].most_seconds();
        let mut heaviest: Vec<usize> = (0..segments.len()).collect();
        heaviest.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
        let least = LEAST_TUNED_WEIGHT * weight(heaviest[0]);
        heaviest.retain(|&index| weight(index) >= least);
        let runners_up: Vec<_> = heaviest.iter().copied().map(runners_up_of).collect();
        // The best runner-up of each segment, then the second best of each, and so on.
        for place in 0..RUNNERS_UP {
            for (&index, plans) in heaviest.iter().zip(&runners_up) {
                let Some(plan) = plans.get(place) else {
                    continue;
                };
                let chosen = segments[index].plan.request();
                let request = given.clone().with_changes(&chosen, &plan.request());
                if !requests.contains(&request) {
                    requests.push(request);
                }
            }
        }
        requests.truncate(RUNNERS_UP);
        requests
    }

    /// All trials do about the same steps, since those may differ in their passes.
    fn timed_steps(&self, least: u64) -> u64 {
        let block = self.compiled().steps_in_a_time_block();
        least.max(1).div_ceil(block).saturating_mul(block)
    }

    fn trial(&self, simulation: &mut Simulation, least_steps: u64, seconds: f64) -> Result<Trial> {
        let steps = self.timed_steps(least_steps);
        // Never past the end of the real run, where loaded tables may end.
        let Speeds {
            predicted,
            measured,
        } = simulation.time(seconds, |sim| steps.min(sim.steps_left()))?;
        Ok(Trial {
            plan: self.plan(),
            predicted_mlups: predicted,
            measured_mlups: measured,
        })
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_standard_arithmetic(|| {
            let rows = self.trials.iter().map(|t| {
                [
                    t.plan.to_string(),
                    rate(t.predicted_mlups),
                    rate(t.measured_mlups),
                ]
            });
            if !self.trials.is_empty() {
                writeln!(
                    f,
                    "{}",
                    table(["plan, in MLUP/s", "predicted", "measured"], rows)
                )?;
            }
            if self.untried > 0 {
                writeln!(
                    f,
                    "{} did not fit the budget of {}",
                    counted(self.untried, "other plan"),
                    duration(self.budget_seconds)
                )?;
            }
            write!(
                f,
                "\nfastest    {}",
                if self.flags.is_empty() {
                    "the model's own plans"
                } else {
                    &self.flags
                }
            )
        })
    }
}
