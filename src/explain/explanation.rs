//! All that a study finds.

use serde::Serialize;

use super::cluster::Cluster;
use super::losers::{self, Loser};
use super::nest::Nest;
use super::study::Study;
use super::what_if::WhatIf;
use crate::report::as_map;
use crate::{Plan, Precision, Predicted};

/// The model's analysis. It displays as `stencilc explain` prints it, and serializes as `stencilc explain --json` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The name and size of each axis.
    #[serde(serialize_with = "as_map")]
    pub grid: Vec<(String, u64)>,
    /// The type of the fields' values.
    pub precision: Precision,
    /// The steps of a whole run.
    pub steps: u64,
    /// The threads that were offered.
    pub threads: usize,
    /// What a run allocates for fields and spare buffers, without records and the rows of fields over `t`.
    pub memory_bytes: f64,
    pub(super) machine: String,
    /// The plan that won, in the segment that takes the most time.
    pub plan: Plan,
    /// What the model expects of a whole run, as [`Program::predict`](crate::Program::predict) has it.
    pub predicted: Predicted,
    pub(super) roofline_mlups: f64,
    pub(super) in_core_given: bool,
    /// If not, the figures are for a step that takes every branch, and one pass of each loop that an `until` may end.
    pub(super) passes_known: bool,
    pub(super) segments: Vec<Segment>,
    pub(super) sweeps: Vec<Nest>,
    /// The share of a step that each cost outside the loop nests takes.
    #[serde(serialize_with = "as_map")]
    pub(super) overheads: Vec<(String, f64)>,
    pub(super) alternatives: Vec<Loser>,
    pub(super) schedules: Vec<Loser>,
    pub(super) what_if: Vec<WhatIf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cluster: Option<Cluster>,
    /// L1 to memory.
    #[serde(skip)]
    pub(super) levels: Vec<&'static str>,
}

/// A straight part of the step.
#[derive(Clone, Debug, Serialize)]
pub struct Segment {
    /// Whether its plan is the one that stands for the program.
    pub is_main: bool,
    /// Those in a step that the figures count.
    pub passes: f64,
    pub passes_known: bool,
    pub seconds_per_pass: f64,
    /// Of a step's time.
    pub share: f64,
    pub bottleneck: &'static str,
    pub plan: Plan,
}

impl Study<'_> {
    pub(super) fn explanation(&mut self) -> Explanation {
        let (checked, compiled, machine) = (self.checked, self.compiled, self.models[0].machine);
        let nests = |segment: usize| {
            (0..compiled.segments[segment].prediction.sweeps.len()).map(move |nest| (segment, nest))
        };
        Explanation {
            grid: checked.grid(),
            precision: checked.precision(),
            steps: checked.steps(),
            threads: self.request.threads,
            memory_bytes: stencilc_runtime::bytes_of_a_run(compiled),
            machine: machine.name.clone(),
            plan: self.public(&compiled.main().plan),
            predicted: Predicted::new(compiled, checked.steps()),
            roofline_mlups: self.mlups(
                compiled
                    .segments
                    .iter()
                    .map(|own| own.prediction.roofline_seconds_per_step),
            ),
            in_core_given: self.given.is_some(),
            passes_known: compiled.has_known_passes(),
            segments: (0..compiled.segments.len())
                .map(|segment| self.segment(segment))
                .collect(),
            sweeps: (0..compiled.segments.len())
                .flat_map(nests)
                .map(|(segment, nest)| self.nest(segment, nest))
                .collect(),
            overheads: self.overheads(),
            alternatives: self.losers(),
            schedules: self.losing_schedules(),
            what_if: self.what_ifs(),
            cluster: None,
            levels: (0..=machine.caches.len())
                .map(|level| machine.level_name(level))
                .collect(),
        }
    }

    fn segment(&self, index: usize) -> Segment {
        let own = &self.compiled.segments[index];
        Segment {
            is_main: index == self.compiled.main_index(),
            passes: own.schedule.passes.assumed_in_a_step,
            passes_known: own.schedule.passes.is_certain,
            seconds_per_pass: own.prediction.seconds_per_step,
            share: self.share(index, own.prediction.seconds_per_step),
            bottleneck: own.prediction.bottleneck,
            plan: self.public(&own.plan),
        }
    }

    fn overheads(&self) -> Vec<(String, f64)> {
        let (compiled, machine) = (self.compiled, self.models[0].machine);
        let each: Vec<_> = compiled
            .segments
            .iter()
            .map(|own| losers::overheads(&own.prediction))
            .collect();
        let share = |kind: usize| {
            machine.seconds(compiled.in_a_step(each.iter().map(|own| own[kind].1)))
                / compiled.seconds_per_step()
        };
        each[0]
            .iter()
            .enumerate()
            .map(|(kind, (name, _))| ((*name).to_owned(), share(kind)))
            .collect()
    }
}
