//! What a run did, against what the model expected.

pub(crate) mod shortfall;

use std::fmt;
use std::ops::ControlFlow;

use comfy_table::{CellAlignment, Table, presets};
use serde::{Serialize, Serializer};
use stencilc_compiler::plan::ExecutorKind;
use stencilc_compiler::program::{Node, Op};
use stencilc_compiler::{Compiled, Planned};
use stencilc_runtime::{State, host, with_standard_arithmetic};

use crate::report::shortfall::{Evidence, falls_short};
use crate::{Outcome, Plan, Precision, Program, Result, Simulation};

/// The result of a run. It serializes as `stencilc run --json` prints it, and displays as `stencilc run` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The name and size of each axis.
    #[serde(serialize_with = "as_map")]
    pub grid: Vec<(String, u64)>,
    /// The type of the fields' values.
    pub precision: Precision,
    /// The steps that were done.
    pub steps: u64,
    /// Whether the program's `until` held, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub converged: Option<bool>,
    /// Each `for` that has run out of passes before its `until` held, since the simulation started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exhausted_loops: Vec<ExhaustedLoop>,
    /// The processes that shared the run.
    pub ranks: usize,
    /// The threads that each was offered; the plan says how many had work.
    pub threads: usize,
    /// How the program was run.
    pub plan: Plan,
    /// What the model expected of these steps.
    pub predicted: Predicted,
    /// What the clock said.
    pub measured: Measured,
    /// Why the run may have been so slow, if it reached under half of the predicted speed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub likely_cause: Option<String>,
    /// Each field and each item of a list, except those over `t`.
    #[serde(serialize_with = "as_map")]
    pub fields: Vec<(String, Summary)>,
    /// The value of each scalar.
    #[serde(serialize_with = "as_map")]
    pub scalars: Vec<(String, f64)>,
    /// The last value of each scalar record, if it has been taken.
    #[serde(serialize_with = "as_map")]
    pub records: Vec<(String, Option<f64>)>,
}

/// A `for` that has run out of passes before its `until` held. It displays as a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExhaustedLoop {
    /// Its line in the program.
    pub line: usize,
    /// How often it has.
    pub count: u64,
}

impl fmt::Display for ExhaustedLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let times = counted(self.count as usize, "time");
        write!(
            f,
            "the `for` on line {} ran out of passes before its `until` held, {times}",
            self.line
        )
    }
}

/// The model's prediction, made from the machine's description and never from timing the program.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Predicted {
    /// The wall time of the steps.
    pub seconds: f64,
    /// Million lattice updates a second.
    pub mlups: f64,
    /// What bounds the speed, such as `core` or `memory`.
    pub bottleneck: String,
    /// The ECM tuple and the label of each loop nest.
    #[serde(skip)]
    sweeps: Vec<(String, String)>,
}

/// Measured times.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// The wall time of the steps, without start values, compilation or files.
    pub seconds: f64,
    /// Million lattice updates a second; 0 if no step was done.
    pub mlups: f64,
    /// From source text to callable code, planning included.
    pub compile_seconds: f64,
}

/// The range of a field.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The least value.
    pub min: f64,
    /// The greatest value.
    pub max: f64,
    /// The mean.
    pub mean: f64,
    /// Whether no value is NaN or infinite.
    #[serde(skip)]
    pub finite: bool,
}

pub(crate) fn as_map<S: Serializer, V: Serialize>(
    entries: &[(String, V)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(name, value)| (name, value)))
}

pub(crate) fn mlups(compiled: &Compiled, steps: u64, seconds: f64) -> f64 {
    if steps == 0 {
        0.0
    } else {
        compiled.program.updates_per_step() * steps as f64 / seconds / 1e6
    }
}

impl Report {
    /// The fields and scalars that hold NaN or infinity.
    pub fn not_finite(&self) -> Vec<&str> {
        let fields = self
            .fields
            .iter()
            .filter(|(_, summary)| !summary.finite)
            .map(|(name, _)| name);
        let scalars = self
            .scalars
            .iter()
            .filter(|(_, value)| !value.is_finite())
            .map(|(name, _)| name);
        fields.chain(scalars).map(String::as_str).collect()
    }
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
        Predicted {
            seconds: seconds_per_step * steps as f64,
            mlups: mlups(compiled, 1, seconds_per_step),
            bottleneck: prediction.bottleneck.to_string(),
            sweeps: prediction
                .sweeps
                .iter()
                .map(|sweep| (sweep.ecm.to_string(), sweep.label.to_string()))
                .collect(),
        }
    }
}

impl Program {
    /// What the model expects of a run of this many steps.
    pub fn predict(&self, steps: u64) -> Predicted {
        with_standard_arithmetic(|| Predicted::new(self.compiled(), steps))
    }
}

impl Simulation {
    /// Does `steps` steps, or fewer if the program's `until` holds. A later call goes on from there, bit for bit.
    pub fn run(&mut self, steps: u64) -> Result<Report> {
        let outcome = self.advance(steps, |_| ControlFlow::Continue(()))?;
        Ok(self.report(&outcome))
    }

    /// The report of the steps in `outcome`, with the fields and records as they are now.
    pub fn report(&self, outcome: &Outcome) -> Report {
        with_standard_arithmetic(|| {
            let checked = self.checked();
            let fields = checked
                .program()
                .fields
                .iter()
                .enumerate()
                .filter(|&(id, _)| checked.time_axis(id).is_none());
            let summary = |field| {
                let found = self.state.summary(field);
                Summary {
                    min: found.min,
                    max: found.max,
                    mean: found.mean,
                    finite: found.finite,
                }
            };
            let fields: Vec<_> = fields
                .map(|(id, field)| (field.name.clone(), summary(id)))
                .collect();
            let likely_cause =
                self.likely_cause(outcome, fields.iter().all(|(_, summary)| summary.finite));
            Report {
                fields,
                likely_cause,
                ..self.report_without_fields(outcome)
            }
        })
    }

    /// Each `for` that has run out of passes before its `until` held, since the simulation started.
    pub fn exhausted_loops(&self) -> Vec<ExhaustedLoop> {
        self.state
            .exhausted_loops()
            .into_iter()
            .map(|(line, count)| ExhaustedLoop { line, count })
            .collect()
    }

    fn likely_cause(&self, outcome: &Outcome, is_finite: bool) -> Option<String> {
        let (compiled, checked) = (self.program().compiled(), self.checked());
        let is_rare = |node: &Node| matches!(node, Node::Apply(Op::Patch(_), _));
        let evidence = || Evidence {
            seconds: outcome.seconds,
            usage: outcome.usage,
            workers: compiled.workers(),
            cores: host::cores(),
            ranks: checked.sharing.size(),
            is_interpreted: compiled.executor == ExecutorKind::Interpreter,
            keeps_denormals: !compiled.program.flush_denormals,
            is_for_another_machine: checked
                .options
                .machine
                .as_ref()
                .is_some_and(|own| own.name() != host::cpu_name()),
            has_rare_paths: compiled.program.graph.nodes().iter().any(is_rare),
            is_finite,
        };
        (outcome.steps > 0 && falls_short(outcome.seconds, outcome.predicted_seconds))
            .then(|| evidence().likely_cause())
    }

    /// As [`Simulation::report`], with `fields` and `likely_cause` left empty, which saves a pass over the fields.
    pub fn report_without_fields(&self, outcome: &Outcome) -> Report {
        with_standard_arithmetic(|| {
            let (program, checked) = (self.program(), self.checked());
            let records = checked
                .program()
                .records
                .iter()
                .zip(self.state.records())
                .filter(|(r, _)| r.set.is_none());
            Report {
                grid: checked.grid(),
                precision: checked.precision(),
                steps: outcome.steps,
                converged: checked.program().until.as_ref().map(|_| self.converged()),
                exhausted_loops: self.exhausted_loops(),
                ranks: checked.sharing.size(),
                threads: checked.sharing.threads(&checked.options),
                plan: program.plan(),
                predicted: Predicted::of_run(program.compiled(), &self.state, outcome),
                measured: Measured {
                    seconds: outcome.seconds,
                    mlups: mlups(program.compiled(), outcome.steps, outcome.seconds),
                    compile_seconds: program.compile_seconds,
                },
                likely_cause: None,
                fields: Vec::new(),
                scalars: self
                    .scalars()
                    .map(|(name, value)| (name.to_owned(), value))
                    .collect(),
                records: records
                    .map(|(record, values)| (record.name.clone(), values.last().copied()))
                    .collect(),
            }
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_standard_arithmetic(|| {
            const SWEEPS_SHOWN: usize = 4;
            let Report {
                plan,
                predicted,
                measured,
                ..
            } = self;
            let mut line = |label: &str, text: &str| writeln!(f, "{label:<10} {text}");

            let grid: Vec<String> = self
                .grid
                .iter()
                .map(|(axis, size)| format!("{axis} = {size}"))
                .collect();
            line(
                "grid",
                &format!("{}, in {}", grid.join(", "), self.precision),
            )?;
            let ranks = if self.ranks > 1 {
                format!("{} ranks of ", self.ranks)
            } else {
                String::new()
            };
            let mut steps = format!(
                "{} on {ranks}{}",
                self.steps,
                counted(self.threads, "thread")
            );
            if plan.workers != self.threads {
                steps += &format!(" ({} at work)", plan.workers);
            }
            if let Some(converged) = self.converged {
                steps += if converged {
                    ", converged"
                } else {
                    ", not converged"
                };
            }
            line("steps", &steps)?;
            for exhausted in &self.exhausted_loops {
                line("", &exhausted.to_string())?;
            }
            line("plan", &plan.to_string())?;
            plan.notes.iter().try_for_each(|note| line("", note))?;
            for (at, (ecm, label)) in predicted.sweeps.iter().take(SWEEPS_SHOWN).enumerate() {
                line(
                    if at == 0 { "ECM" } else { "" },
                    &format!("{ecm} cycles a cache line, for {label}"),
                )?;
            }
            if predicted.sweeps.len() > SWEEPS_SHOWN {
                line(
                    "",
                    &format!(
                        "and {}",
                        counted(predicted.sweeps.len() - SWEEPS_SHOWN, "more loop nest")
                    ),
                )?;
            }
            let speed =
                |mlups: f64, seconds: f64| format!("{} MLUP/s, {}", rate(mlups), duration(seconds));
            line(
                "predicted",
                &format!(
                    "{}, bottleneck: {}",
                    speed(predicted.mlups, predicted.seconds),
                    predicted.bottleneck
                ),
            )?;
            if self.steps > 0 {
                let share = 100.0 * measured.mlups / predicted.mlups;
                line(
                    "measured",
                    &format!(
                        "{}, {share:.0}% of the predicted speed",
                        speed(measured.mlups, measured.seconds)
                    ),
                )?;
            }
            self.likely_cause
                .iter()
                .try_for_each(|cause| line("", &format!("likely cause: {cause}")))?;
            line(
                "compiled",
                &format!("in {}", duration(measured.compile_seconds)),
            )?;

            let ranges = self
                .fields
                .iter()
                .map(|(name, s)| [name.clone(), number(s.min), number(s.max), number(s.mean)]);
            let last = self
                .records
                .iter()
                .map(|(name, value)| [name.clone(), value.map_or("not taken".into(), number)]);
            if !self.fields.is_empty() {
                write!(f, "\n{}", table(["field", "min", "max", "mean"], ranges))?;
            }
            if !self.scalars.is_empty() {
                let values = self
                    .scalars
                    .iter()
                    .map(|(name, value)| [name.clone(), number(*value)]);
                write!(f, "\n\n{}", table(["scalar", "value"], values))?;
            }
            if !self.records.is_empty() {
                write!(f, "\n\n{}", table(["record", "last"], last))?;
            }
            Ok(())
        })
    }
}

/// Names in the first column, and numbers in the others.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding(if at == 0 { (0, 0) } else { (3, 0) });
        column.set_cell_alignment(if at == 0 {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt()
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// To `digits` significant digits, with an exponent only far from 1.
pub(crate) fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1)
        .parse()
        .expect("a float reads back");
    if rounded == 0.0 || (1e-4..1e7).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

fn number(value: f64) -> String {
    significant(value, 6)
}

pub(crate) fn rate(mlups: f64) -> String {
    if mlups >= 100.0 {
        format!("{mlups:.0}")
    } else {
        significant(mlups, 3)
    }
}

pub(crate) fn duration(seconds: f64) -> String {
    let (scale, unit) = [(1.0, "s"), (1e-3, "ms")]
        .into_iter()
        .find(|&(least, _)| seconds >= least)
        .unwrap_or((1e-6, "µs"));
    format!("{} {unit}", significant(seconds / scale, 3))
}
