//! Finds the constants with which the model best predicts the stored timings, each on its own machine.
//!
//! Each case is compiled once, and its models are then asked again under other constants. A coordinate descent moves one
//! constant at a time, and asks only the cases that depend on it. A constant that no case depends on stays as it is. So
//! do those that a model uses only while it is made, such as the costs of computed tables.
//!
//! The plans of a *series*, which is one program at one size on so many threads, are timed within seconds of each other.
//! A shared host is often slow for that long. So most of the error that a series has in common is put down to the host,
//! and the constants follow the differences between its plans, which are what the planner needs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use stencilc_compiler::Compiled;
use stencilc_compiler::machine::{Constant, Fitted, Machine};
use stencilc_compiler::model::Model;
use stencilc_runtime::calibrate::loss;

use crate::recalibration::recalibrated;
use crate::timings_file::{Timing, Timings};
use crate::{Result, files_in, in_repository};

const SOURCE: &str = "compiler/src/machine/fitted.rs";
/// The logarithms of the factors by which a constant is moved.
const STEPS: [f64; 4] = [0.4, 0.2, 0.1, 0.04];
/// How often the descent goes through all constants with one step.
const MOST_ROUNDS: usize = 5;
/// The loss for the square of the logarithm of a constant's change. Doubling one must make up for about as much as three
/// cases that are 20% off, so that a few noisy cases move nothing.
const INERTIA: f64 = 0.7;
/// The part of a series' mean error that is put down to the host.
const HOST_SHARE: f64 = 0.7;

/// A timing, with the models that predict it.
struct Observation<'a> {
    timing: &'a Timing,
    /// The index of its file.
    machine: usize,
    compiled: &'a Compiled,
    models: Vec<Model<'a>>,
    /// An estimate leaves out the light kernels. This is the whole prediction over it.
    completion: f64,
    /// The logarithm of the predicted time over the measured one, with the best constants so far.
    error: f64,
}

impl<'a> Observation<'a> {
    fn estimate(&mut self, machines: &'a [Machine]) -> f64 {
        let machine = &machines[self.machine];
        let mut of_passes = Vec::new();
        for (model, segment) in self.models.iter_mut().zip(&self.compiled.segments) {
            model.machine = machine;
            of_passes.push(machine.seconds(model.estimate(&segment.plan)));
        }
        self.compiled.in_a_step(of_passes).0
    }

    fn error_on(&mut self, machines: &'a [Machine]) -> f64 {
        (self.completion * self.estimate(machines) / self.timing.seconds).ln()
    }
}

fn loss_of_a_series(errors: &[f64]) -> f64 {
    let of_the_host = HOST_SHARE * errors.iter().sum::<f64>() / errors.len() as f64;
    errors.iter().map(|error| loss(error - of_the_host)).sum()
}

/// The indices of the observations of each series.
fn series_of(observations: &[Observation]) -> Vec<Vec<usize>> {
    let mut series = BTreeMap::<_, Vec<usize>>::new();
    for (index, observation) in observations.iter().enumerate() {
        let case = &observation.timing.case;
        let key = (
            observation.machine,
            &case.program,
            &case.size,
            case.request.threads,
        );
        series.entry(key).or_default().push(index);
    }
    series.into_values().collect()
}

struct Descent<'a> {
    machines: &'a [Machine],
    observations: Vec<Observation<'a>>,
    /// See [`series_of`].
    series: Vec<Vec<usize>>,
    best: Fitted,
}

impl<'a> Descent<'a> {
    fn new(machines: &'a [Machine], cases: &'a [(usize, &'a Timing, Compiled)]) -> Descent<'a> {
        let mut observations = Vec::new();
        for (machine, timing, compiled) in cases {
            let predicted = compiled.seconds_per_step();
            let mut observation = Observation {
                timing,
                machine: *machine,
                compiled,
                models: compiled.models(&machines[*machine], 1),
                completion: 1.0,
                error: (predicted / timing.seconds).ln(),
            };
            observation.completion = predicted / observation.estimate(machines);
            observations.push(observation);
        }
        Descent {
            machines,
            series: series_of(&observations),
            observations,
            best: Fitted::BUILT_IN,
        }
    }

    /// The machines with one constant changed. Models borrow them to the end, so they are leaked: a few kilobytes a trial.
    fn machines_with(&self, constant: &Constant, value: f64) -> &'a [Machine] {
        let mut machines = self.machines.to_vec();
        for machine in &mut machines {
            machine.fitted = self.best;
            (constant.set)(&mut machine.fitted, value);
        }
        machines.leak()
    }

    /// The indices of the observations whose predictions differ anywhere in the constant's range.
    fn dependents(&mut self, constant: &Constant) -> Vec<usize> {
        let least = self.machines_with(constant, *constant.range.start());
        let most = self.machines_with(constant, *constant.range.end());
        let mut dependents = Vec::new();
        for (index, observation) in self.observations.iter_mut().enumerate() {
            if observation.estimate(least) != observation.estimate(most) {
                dependents.push(index);
            }
        }
        dependents
    }

    /// Keeps the step if it lowers the loss, and says whether it did.
    fn try_step(&mut self, constant: &Constant, dependents: &[usize], step: f64) -> bool {
        let present = (constant.get)(&self.best);
        let moved = rounded(present * step.exp());
        let moved = moved.clamp(*constant.range.start(), *constant.range.end());
        if moved == present {
            return false;
        }
        let built_in = (constant.get)(&Fitted::BUILT_IN);
        let strain = |value: f64| INERTIA * (value / built_in).ln().powi(2);
        let machines = self.machines_with(constant, moved);
        let before: Vec<f64> = self.observations.iter().map(|seen| seen.error).collect();
        let mut after = before.clone();
        for &index in dependents {
            after[index] = self.observations[index].error_on(machines);
        }
        if self.loss_of(&after) + strain(moved) >= self.loss_of(&before) + strain(present) {
            return false;
        }
        (constant.set)(&mut self.best, moved);
        for (observation, error) in self.observations.iter_mut().zip(after) {
            observation.error = error;
        }
        true
    }

    /// There is an error for each observation.
    fn loss_of(&self, errors: &[f64]) -> f64 {
        let mut sum = 0.0;
        for series in &self.series {
            let own: Vec<f64> = series.iter().map(|&index| errors[index]).collect();
            sum += loss_of_a_series(&own);
        }
        sum
    }

    fn run(&mut self, deadline: Instant) {
        let mut movable = Vec::new();
        for constant in Fitted::CONSTANTS {
            let dependents = self.dependents(constant);
            if !dependents.is_empty() {
                movable.push((constant, dependents));
            }
        }
        for step in STEPS {
            for _ in 0..MOST_ROUNDS {
                let mut has_moved = false;
                for (constant, dependents) in &movable {
                    if Instant::now() > deadline {
                        eprintln!("the time ran out before the fit had settled");
                        return;
                    }
                    has_moved |= self.try_step(constant, dependents, step)
                        || self.try_step(constant, dependents, -step);
                }
                if !has_moved {
                    break;
                }
            }
        }
    }

    /// For each machine and each program, the errors in speed, as `benches/accuracy.py` has them.
    fn errors(&self) -> BTreeMap<String, Vec<f64>> {
        let mut errors = BTreeMap::<String, Vec<f64>>::new();
        for observation in &self.observations {
            let machine = format!("on {}", self.machines[observation.machine].name);
            for group in [machine, observation.timing.case.program.clone()] {
                errors
                    .entry(group)
                    .or_default()
                    .push((-observation.error).exp() - 1.0);
            }
        }
        errors
    }
}

/// To three significant digits.
fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

/// The median error, and the median and the 90th percentile of the errors' sizes.
fn summary(errors: &[f64]) -> String {
    let percent_at = |mut values: Vec<f64>, part: f64| {
        values.sort_by(f64::total_cmp);
        100.0 * values[(part * values.len() as f64).ceil() as usize - 1]
    };
    let sizes: Vec<f64> = errors.iter().map(|error| error.abs()).collect();
    let bias = percent_at(errors.to_vec(), 0.5);
    let median = percent_at(sizes.clone(), 0.5);
    format!("{bias:+5.0}% {median:5.0}% {:4.0}%", percent_at(sizes, 0.9))
}

/// `files` is empty for all stored timings.
pub fn fit(mut files: Vec<PathBuf>, write: bool, deadline: Instant) -> Result<()> {
    if files.is_empty() {
        files = files_in("benches/timings", "txt")?;
    }
    let mut machines = Vec::new();
    let mut tables = Vec::new();
    for path in &files {
        let read = || Timings::from_text(&std::fs::read_to_string(path)?);
        let Timings { mut machine, rows } =
            read().map_err(|cause| format!("{}: {cause}", path.display()))?;
        machine.fitted = Fitted::BUILT_IN;
        machines.push(recalibrated(&machine, &rows));
        tables.push(rows);
    }
    let mut cases = Vec::new();
    for (machine, rows) in tables.iter().enumerate() {
        for timing in rows {
            match timing.case.compile(&machines[machine]) {
                Ok(compiled) => cases.push((machine, timing, compiled)),
                Err(cause) => eprintln!("a case of {} is left out: {cause}", timing.case.program),
            }
        }
    }
    if cases.is_empty() {
        return Err("there are no timings to fit".into());
    }

    let mut descent = Descent::new(&machines, &cases);
    let before = descent.errors();
    descent.run(deadline);
    println!("       built in            fitted");
    println!("cases   bias median  90th    bias median  90th");
    for (group, errors) in descent.errors() {
        let old = summary(&before[&group]);
        println!("{:5} {old}  {}  {group}", errors.len(), summary(&errors));
    }
    let changed = BTreeMap::from(descent.best);
    println!("\n[fitted]");
    for (name, value) in &changed {
        println!("{name} = {value:?}");
    }
    if write {
        let source = std::fs::read_to_string(in_repository(SOURCE))?;
        std::fs::write(in_repository(SOURCE), with_values(source, &changed)?)?;
    }
    Ok(())
}

/// The text of [`SOURCE`], in which a constant's line is `name: Unit = value, range;`.
fn with_values(mut source: String, values: &BTreeMap<String, f64>) -> Result<String> {
    for (name, value) in values {
        let find_value = || {
            let line = source.find(&format!("\n    {name}: "))?;
            let start = line + source[line..].find(" = ")? + " = ".len();
            Some(start..start + source[start..].find(',')?)
        };
        let place = find_value().ok_or_else(|| format!("{SOURCE} has no line for `{name}`"))?;
        source.replace_range(place, &format!("{value:?}"));
    }
    Ok(source)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use stencilc_compiler::machine::{Cycles, Isa};
    use stencilc_compiler::plan::Request;

    use super::*;
    use crate::cases::Case;

    #[test]
    fn a_fit_recovers_what_the_timings_speak_of() {
        let machines = [Machine::generic(Isa::Avx2, 1, &[])];
        let mut truth = machines[0].clone();
        truth.fitted.kernel_call = 3.0 * Fitted::BUILT_IN.kernel_call;
        let mut timings = Vec::new();
        // Most of an error that all share is put down to the host, so it takes many timings to move a constant.
        for rows in (1..=24).cycle().take(480) {
            let open = Case {
                program: "benches/yardstick/jacobi2d.stencil".into(),
                size: vec![96, 16 + 8 * (rows % 3)],
                request: Request {
                    tile: Some(vec![rows.div_ceil(3), 0]),
                    ..Request::default()
                },
            };
            let compiled = open.compile(&truth).unwrap();
            timings.push(Timing {
                case: open.with(compiled.main().plan.request()),
                seconds: compiled.seconds_per_step(),
            });
        }
        let compiled = |timing: &Timing| timing.case.compile(&machines[0]).unwrap();
        let cases: Vec<_> = timings
            .iter()
            .map(|timing| (0, timing, compiled(timing)))
            .collect();
        let mut descent = Descent::new(&machines, &cases);
        assert!(descent.observations.iter().all(|seen| seen.error < -0.2));
        descent.run(Instant::now() + Duration::from_secs(3600));
        assert!(
            descent
                .observations
                .iter()
                .all(|seen| seen.error.abs() < 0.1)
        );
        assert!(descent.best.kernel_call > Fitted::BUILT_IN.kernel_call + Cycles(10.0));
        assert_eq!(descent.best.slab_call, Fitted::BUILT_IN.slab_call);
    }

    #[test]
    fn every_constant_can_be_written_back() {
        let source = std::fs::read_to_string(in_repository(SOURCE)).unwrap();
        let names = Fitted::CONSTANTS
            .iter()
            .map(|constant| constant.name.to_owned());
        let values = names.map(|name| (name, 0.4321)).collect();
        let written = with_values(source.clone(), &values).unwrap();
        assert_eq!(written.matches(" = 0.4321, ").count(), values.len());
        assert_eq!(written.lines().count(), source.lines().count());
    }
}
