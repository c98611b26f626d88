//! All that a study finds.

use serde::Serialize;
use stencilc_compiler::machine::Seconds;
use stencilc_compiler::model::Bottleneck;

use super::cluster::ClusterScaling;
use super::losers::Loser;
use super::nest::Nest;
use super::study::{LISTED_OVERHEADS, Study};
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
    /// Whether the in-core times are the user's, and not counted.
    pub(super) in_core_given: bool,
    /// If not, the figures are for a step that takes every branch, and one pass of each loop that an `until` may end.
    pub(super) passes_known: bool,
    pub(super) segments: Vec<SegmentSummary>,
    /// The loop nests of all segments.
    pub(super) sweeps: Vec<Nest>,
    /// The share of a step that each cost outside the loop nests takes.
    #[serde(serialize_with = "as_map")]
    pub(super) overheads: Vec<(String, f64)>,
    /// The plans that lost.
    pub(super) alternatives: Vec<Loser>,
    /// The schedules that lost.
    pub(super) schedules: Vec<Loser>,
    pub(super) what_if: Vec<WhatIf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cluster: Option<ClusterScaling>,
    /// L1 to memory.
    #[serde(skip)]
    pub(super) levels: Vec<&'static str>,
}

/// A straight part of the step.
#[derive(Clone, Debug, Serialize)]
pub struct SegmentSummary {
    /// Whether its plan is the one that stands for the program.
    pub is_main: bool,
    /// Those in a step that the figures count.
    pub passes: f64,
    pub passes_known: bool,
    pub seconds_per_pass: Seconds,
    /// Of a step's time.
    pub share: f64,
    pub bottleneck: Bottleneck,
    pub plan: Plan,
}

impl Study<'_> {
    pub(super) fn explanation(&mut self) -> Explanation {
        let checked = self.checked;
        let compiled = self.compiled;
        let machine = self.machine();
        let mut segments = Vec::new();
        let mut sweeps = Vec::new();
        let mut roofline_times = Vec::new();
        for (index, segment) in compiled.segments.iter().enumerate() {
            segments.push(self.segment(index));
            for nest in 0..segment.prediction.sweeps.len() {
                sweeps.push(self.nest(index, nest));
            }
            roofline_times.push(segment.prediction.roofline_pass_time);
        }
        Explanation {
            grid: checked.grid(),
            precision: checked.precision(),
            steps: checked.steps(),
            threads: self.request.threads,
            memory_bytes: stencilc_runtime::bytes_of_a_run(compiled),
            machine: machine.name.clone(),
            plan: self.public(&compiled.main().plan),
            predicted: Predicted::new(compiled, checked.steps()),
            roofline_mlups: self.mlups(roofline_times),
            in_core_given: self.given.is_some(),
            passes_known: compiled.has_known_passes(),
            segments,
            sweeps,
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

    fn segment(&self, index: usize) -> SegmentSummary {
        let segment = &self.compiled.segments[index];
        SegmentSummary {
            is_main: index == self.compiled.main_index(),
            passes: segment.schedule.passes.assumed_in_a_step,
            passes_known: segment.schedule.passes.is_certain,
            seconds_per_pass: segment.prediction.pass_time,
            share: self.share(index, segment.prediction.pass_time),
            bottleneck: segment.prediction.bottleneck,
            plan: self.public(&segment.plan),
        }
    }

    fn overheads(&self) -> Vec<(String, f64)> {
        let compiled = self.compiled;
        let step = Seconds(compiled.seconds_per_step());
        let mut shares = Vec::new();
        for overhead in LISTED_OVERHEADS {
            let segments = compiled.segments.iter();
            let in_passes = segments.map(|segment| segment.prediction.overheads[overhead]);
            let in_a_step = self.machine().seconds(compiled.in_a_step(in_passes));
            shares.push((overhead.name().to_owned(), in_a_step / step));
        }
        shares
    }
}
