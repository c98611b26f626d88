//! Predicted and measured speed across a range of one option.

mod marks;
mod plot;
mod ranges;

use std::fmt;
use std::ops::ControlFlow;

use serde::Serialize;
use stencilc_compiler::model::layers;
use stencilc_compiler::model::predict::{PHI, SweepAnalysis};

use self::marks::Mark;
use crate::plan::crossed;
use crate::report::{mlups, rate, table};
use crate::{Checked, Error, Options, Plan, Precision, Program, Result};

const MAX_POINTS: usize = 1000;
/// About how long one timing takes, unless the options give the steps.
const SECONDS: f64 = 0.08;
const TIMINGS: usize = 3;

/// The option that a [`Sweep`] varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Over {
    /// [`Options::size`].
    Size,
    /// [`Options::threads`].
    Threads,
    /// [`Options::block`].
    Block,
    /// [`Options::time_block`].
    TimeBlock,
}

impl Over {
    fn noun(self) -> &'static str {
        match self {
            Over::Size => "size",
            Over::Threads => "threads",
            Over::Block => "block",
            Over::TimeBlock => "time block",
        }
    }
}

/// The result of [`Checked::sweep`]. It displays as a table, and serializes as `stencilc sweep --json` prints it.
#[derive(Clone, Debug, Serialize)]
pub struct Sweep {
    over: Over,
    program: String,
    machine: String,
    precision: Precision,
    /// For sizes and blocks, the axis whose extent the points' `x` is.
    axis: Option<String>,
    points: Vec<Point>,
    marks: Vec<Mark>,
}

#[derive(Clone, Debug, Serialize)]
struct Point {
    /// As the flag would take it.
    value: String,
    /// Where it stands in the plot.
    x: u64,
    size: Vec<u64>,
    threads: usize,
    /// Of one timing.
    steps: u64,
    plan: Plan,
    predicted_mlups: f64,
    measured_mlups: f64,
    roofline_mlups: f64,
    bottleneck: String,
    /// Of the heaviest loop nest.
    layer_condition: Option<&'static str>,
}

impl Checked {
    /// Plans, compiles and times the program at each of `values`, which are lists as in [`Options`].
    ///
    /// With no `values` it takes a range of its own, which ends at the swept option if that is set. Each point is the
    /// best of three short runs from the program's start values. `on_point` gets the points done and their number.
    pub fn sweep(&self, over: Over, values: &[Vec<u64>], mut on_point: impl FnMut(usize, usize)) -> Result<Sweep> {
        if values.len() > MAX_POINTS {
            return Err(Error::argument(format!("a sweep has at most {MAX_POINTS} values")));
        }
        let checked = self.clone().on(self.machine());
        let is_own_range = values.is_empty();
        let values = if is_own_range { checked.range(over)? } else { values.to_vec() };

        // Everything that can be refused is refused before any time goes into measuring.
        let (mut programs, mut skipped) = (Vec::new(), None);
        for value in values {
            match checked.at(over, &value) {
                Ok(program) => programs.push((value, program)),
                // A program need not be valid at every size of a range that its user did not choose.
                Err(error) if is_own_range => skipped = Some(error),
                Err(error) => return Err(error),
            }
        }
        if let Some(error) = skipped.filter(|_| programs.is_empty()) {
            return Err(error);
        }

        let extents: Vec<_> = programs.iter().map(|(value, program)| program.extents(over, value)).collect();
        let last = extents[0].len() - 1;
        let axis = (0..=last).rev().find(|&axis| extents.iter().any(|at| at[axis] != extents[0][axis])).unwrap_or(last);
        let mut points = Vec::new();
        for ((value, program), extents) in programs.iter().zip(&extents) {
            on_point(points.len(), programs.len());
            points.push(program.point(crossed(value), extents[axis], self.options.steps)?);
        }
        let has_axis = matches!(over, Over::Size | Over::Block);
        Ok(Sweep {
            over,
            program: self.source().name().to_owned(),
            machine: checked.machine().name().to_owned(),
            precision: self.precision(),
            axis: has_axis.then(|| self.grid().swap_remove(axis).0),
            marks: marks::find(over, &programs[programs.len() - 1].1, &points, &extents, axis),
            points,
        })
    }

    fn at(&self, over: Over, value: &[u64]) -> Result<Program> {
        let mut options: Options = self.options.clone();
        match (over, value) {
            (Over::Size, _) => options.size = Some(value.to_vec()),
            (Over::Block, _) => {
                options.block = Some(value.to_vec());
                // Tiles and time blocks would hide what the block does.
                options.time_block = options.time_block.or(Some(1));
            }
            (Over::Threads, &[threads]) => options.threads = Some(usize::try_from(threads).unwrap_or(usize::MAX)),
            (Over::TimeBlock, &[steps]) => {
                options.time_block = Some(steps);
                options.steps = options.steps.or(self.steps().max(1).checked_next_multiple_of(steps));
            }
            _ => {
                return Err(Error::argument(format!(
                    "a value for {} is one number, not {}",
                    over.noun(),
                    crossed(value)
                )));
            }
        }
        let checked = Checked::new(self.source().clone(), options)?;
        checked.check_memory()?;
        checked.compile()
    }
}

impl Program {
    fn sizes(&self) -> Vec<u64> {
        self.checked().grid().into_iter().map(|(_, size)| size).collect()
    }

    /// What a value comes to on each axis, or the one number that it is.
    fn extents(&self, over: Over, value: &[u64]) -> Vec<u64> {
        let within = |(block, size): (u64, u64)| if block == 0 { size } else { block.min(size) };
        match over {
            Over::Size => self.sizes(),
            Over::Block => self.plan().block.into_iter().zip(self.sizes()).map(within).collect(),
            Over::Threads | Over::TimeBlock => value.to_vec(),
        }
    }

    fn heaviest_nest(&self) -> Option<&SweepAnalysis> {
        self.compiled().main().prediction.sweeps.iter().max_by(|a, b| a.seconds_per_step.total_cmp(&b.seconds_per_step))
    }

    fn point(&self, value: String, x: u64, steps: Option<u64>) -> Result<Point> {
        let (compiled, plan, predicted) = (self.compiled(), self.plan(), self.predict(1));
        // The plan and the prediction are for the program's own run, so a timing is such runs or whole time blocks.
        let run = self.checked().steps().max(1);
        let stretch = if predicted.seconds * run as f64 <= 2.0 * SECONDS { run } else { plan.time_block.min(run) };
        let stretches = (SECONDS / (predicted.seconds * stretch as f64)).round().max(1.0) as u64;
        let steps = steps.unwrap_or(stretches.saturating_mul(stretch));
        if steps == 0 {
            return Err(Error::argument("a sweep needs at least 1 step to time"));
        }

        let mut sim = self.start()?;
        let mut measured_mlups = 0f64;
        for _ in 0..TIMINGS {
            let outcome = sim.advance(steps, |_| ControlFlow::Continue(()))?;
            measured_mlups = measured_mlups.max(mlups(compiled, outcome.steps, outcome.seconds));
        }
        let (machine, precision) = (self.checked().machine().0, compiled.program.precision);
        let layer_condition = self.heaviest_nest().and_then(|nest| {
            layers::layer_condition(
                &nest.arrays,
                nest.extents,
                precision,
                &machine,
                compiled.main().prediction.sharing,
                PHI,
            )
        });
        Ok(Point {
            value,
            x,
            size: self.sizes(),
            threads: self.checked().options.thread_count(),
            steps,
            plan,
            predicted_mlups: predicted.mlups,
            measured_mlups,
            roofline_mlups: mlups(compiled, 1, compiled.main().prediction.roofline_seconds_per_step),
            bottleneck: predicted.bottleneck,
            layer_condition: layer_condition.map(|level| machine.level_name(level)),
        })
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |point: &Point| {
            [
                point.value.clone(),
                rate(point.predicted_mlups),
                rate(point.measured_mlups),
                format!("{:+.0}%", 100.0 * (point.predicted_mlups / point.measured_mlups - 1.0)),
                point.layer_condition.unwrap_or("none").to_owned(),
                point.bottleneck.clone(),
            ]
        };
        let header = [self.over.noun(), "predicted MLUP/s", "measured", "error", "layers in", "bottleneck"];
        let text = table(header, self.points.iter().map(row));
        let plans = ["plan".to_owned()].into_iter().chain(self.points.iter().map(|point| point.plan.to_string()));
        let lines: Vec<_> = text.lines().zip(plans).map(|(line, plan)| format!("{line}   {plan}")).collect();
        f.write_str(&lines.join("\n"))?;
        if !self.marks.is_empty() {
            writeln!(f)?;
        }
        let name = self.axis.as_deref().unwrap_or(self.over.noun());
        self.marks.iter().try_for_each(|mark| write!(f, "\nat {name} = {:.0}: {}", mark.x, mark.label))
    }
}
