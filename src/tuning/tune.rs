//! Lets the clock choose among the model's best few plans.

use std::fmt;
use std::time::Instant;

use serde::Serialize;
use stencilc_compiler::Planned;
use stencilc_compiler::plan::Request;
use stencilc_runtime::with_standard_arithmetic;

use crate::program::plan::flags_of;
use crate::report::{counted, duration, rate, table};
use crate::tuning::timing::Speeds;
use crate::{Inputs, Plan, Program, Result, Simulation};

/// About how long one timing takes.
const SECONDS: f64 = 0.1;
/// Unless a budget is given, tuning takes as long as the run is expected to, within these seconds.
const BUDGET: (f64, f64) = (3.0, 60.0);
const RUNNERS_UP: usize = 8;
/// A segment that takes less than this part of the heaviest one's time has none.
const LEAST_TUNED_WEIGHT: f64 = 0.25;

/// The timings of [`Program::tune`]. It displays as a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// In the model's order, its choice first. Empty if the budget was too small to compare two plans.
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
    /// Times this program's plan and the model's runners-up, which obey the same options.
    ///
    /// Each does the first steps of a simulation of its own, started from `inputs` and dropped before the next, so
    /// no more memory is needed than for one run. `inputs` can be used again afterwards.
    ///
    /// The budget is the run's predicted time, but from 3 to 60 seconds.
    pub fn tune(&self, inputs: &mut Inputs<'_>) -> Result<Tuning> {
        with_standard_arithmetic(|| {
            self.tune_within(
                inputs,
                self.predict(self.checked().steps())
                    .seconds
                    .clamp(BUDGET.0, BUDGET.1),
            )
        })
    }

    /// As [`Program::tune`], and starts no trial that is expected to end after so many seconds.
    pub fn tune_within(&self, inputs: &mut Inputs<'_>, budget_seconds: f64) -> Result<Tuning> {
        with_standard_arithmetic(|| {
            let (started, runners_up) = (Instant::now(), self.runners_up());
            let left = || budget_seconds - started.elapsed().as_secs_f64();
            let step = self.seconds_per_step(|| inputs.start(self))?;
            let share = left() / (1 + runners_up.len()) as f64;
            let steps = (SECONDS.min(share / 4.0) / step).ceil() as u64;
            let least = |program: &Program| {
                step * program.timed_steps(steps).min(self.checked().steps()) as f64
            };
            // What a trial takes beyond its timed steps: compiling, start values, and what the model got wrong.
            let (mut trials, mut besides) = (Vec::<Trial>::new(), 0.0);
            let mut best = (self.clone(), self.checked().options.request());
            for request in [None].into_iter().chain(runners_up.iter().map(Some)) {
                let before = left();
                let program = request.map_or_else(
                    || Ok(self.clone()),
                    |own| self.checked().compile_with(own.clone()),
                )?;
                if (least(&program) + besides) * if trials.is_empty() { 2.0 } else { 1.0 } > left()
                {
                    break;
                }
                let mut simulation = inputs.start(&program)?;
                let setting_up = before - left();
                let trial =
                    program.trial(&mut simulation, steps, share.min(left()) - setting_up)?;
                besides = setting_up
                    + least(&program)
                        * (trial.predicted_mlups / trial.measured_mlups - 1.0).max(0.0);
                if let Some(request) = request.filter(|_| {
                    trials
                        .iter()
                        .all(|other| trial.measured_mlups > other.measured_mlups)
                }) {
                    best = (program, request.clone());
                }
                trials.push(trial);
            }
            let untried = runners_up.len() - trials.len().saturating_sub(1);
            let (program, request) = best;
            let flags = match self.compiled().segments.len() {
                1 => program.plan().flags(),
                _ => flags_of(&request, self.checked().precision()),
            };
            Ok(Tuning {
                trials,
                flags,
                budget_seconds,
                untried,
                program,
            })
        })
    }

    /// Flags apply to every segment. So where there are several, a runner-up of one fixes only the knob that it changes.
    fn runners_up(&self) -> Vec<Request> {
        let (given, segments) = (self.checked().options.request(), &self.compiled().segments);
        if let [only] = &segments[..] {
            return only
                .alternatives
                .iter()
                .map(|(plan, _)| Request {
                    executor: given.executor,
                    threads: given.threads,
                    ..plan.request()
                })
                .collect();
        }
        let seconds =
            |own: &&Planned| own.prediction.seconds_per_step * own.schedule.passes.most_in_a_step;
        let mut heaviest: Vec<_> = segments.iter().collect();
        heaviest.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        let least = LEAST_TUNED_WEIGHT * seconds(&heaviest[0]);
        heaviest.retain(|own| seconds(own) >= least);
        let mut requests = Vec::new();
        // The best runner-up of each segment, then the second best of each, and so on.
        for (own, place) in
            (0..RUNNERS_UP).flat_map(|place| heaviest.iter().map(move |own| (own, place)))
        {
            let changed = own.alternatives.get(place).map(|(plan, _)| {
                given
                    .clone()
                    .with_changes(&own.plan.request(), &plan.request())
            });
            requests.extend(changed.filter(|request| !requests.contains(request)));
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
        let (plan, steps) = (self.plan(), self.timed_steps(least_steps));
        // Never past the end of the real run, where loaded tables may end.
        let Speeds {
            predicted,
            measured,
        } = simulation.time(seconds, |sim| steps.min(sim.steps_left()))?;
        Ok(Trial {
            plan,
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
