//! What compiling gives.

use std::fmt::Write;
use std::iter::Sum;
use std::ops::Mul;
use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::flow::{Flow, Segment};
use crate::layout::Layout;
use crate::machine::{Machine, Seconds};
use crate::model::{self, Model, Prediction};
use crate::plan::shares::RankShares;
use crate::plan::{ExecutorKind, Plan};
use crate::planner::{Alternatives, Ranking};
use crate::program::{FieldId, Program};
use crate::schedule::{Schedule, Slot};
use crate::traversal::Traversal;
use crate::vector::{RowShape, lower};

#[derive(Clone, Debug)]
pub struct Compiled {
    /// With its arithmetic fixed, and its axes in the order of storage.
    pub program: Program,
    pub warnings: Vec<Diagnostic>,
    pub flow: Flow,
    /// The one that the request named.
    pub executor: ExecutorKind,
    /// The segments before they were scheduled, from which other schedules can be made.
    pub unscheduled: Arc<[Segment]>,
    /// There is at least one. All have the same strategy, the same back end and the same grid of ranks.
    pub segments: Vec<Planned>,
    /// The part of each size that each rank owns and holds.
    pub shares: RankShares,
    /// The one that the request named.
    pub rank: usize,
    /// That rank's storage for each class of buffers. The first has the grid's size.
    pub layouts: Vec<Layout>,
}

/// One segment of the step.
#[derive(Clone, Debug)]
pub struct Planned {
    pub schedule: Schedule,
    pub plan: Plan,
    /// Of one pass.
    pub prediction: Prediction,
    pub alternatives: Alternatives,
}

impl Planned {
    pub fn new(mut schedule: Schedule, ranking: Ranking) -> Planned {
        schedule.fit_ring_buffers(ranking.plan.largest_tile(), schedule.precision);
        Planned {
            schedule,
            plan: ranking.plan,
            prediction: ranking.prediction,
            alternatives: ranking.alternatives,
        }
    }

    /// For each kernel, the shape of its code: the plan's, with the register block and the prefetch distance that the model
    /// has found for it.
    pub fn shapes(&self) -> Vec<RowShape> {
        let sweeps = self.prediction.sweeps.iter();
        sweeps.filter_map(|sweep| sweep.shape).collect()
    }

    /// The seconds of its passes in one step, if no loop ends early.
    pub fn most_seconds(&self) -> Seconds {
        self.prediction.pass_time * self.schedule.passes.most_in_a_step
    }
}

pub(super) fn schedules_of(segments: &[Planned]) -> Vec<&Schedule> {
    segments.iter().map(|segment| &segment.schedule).collect()
}

impl Compiled {
    /// The segment that is expected to take the most time, if no loop ends early.
    pub fn main(&self) -> &Planned {
        &self.segments[self.main_index()]
    }

    pub fn main_index(&self) -> usize {
        let seconds = self.segments.iter().map(Planned::most_seconds).enumerate();
        let (index, _) = seconds
            .max_by(|(_, a), (_, b)| a.total_cmp(b))
            .expect("a step has a segment");
        index
    }

    /// The most. It is 1 unless time blocks join whole steps.
    pub fn steps_in_a_time_block(&self) -> u64 {
        let runs = self.flow.whole_steps().into_iter();
        let segments = runs.filter_map(|run| run.segment);
        let lengths = segments.map(|segment| self.segments[segment].plan.time_block);
        lengths.max().unwrap_or(1)
    }

    /// Whether the passes of each step are known before it runs.
    pub fn has_known_passes(&self) -> bool {
        self.segments
            .iter()
            .all(|segment| segment.schedule.passes.is_certain)
    }

    /// Sums a figure for one pass of each segment over the average step. Every branch is taken that `t` alone does not
    /// decide, and a loop that an `until` may end makes one pass.
    pub fn in_a_step<T: Mul<f64, Output = T> + Sum>(
        &self,
        of_a_pass: impl IntoIterator<Item = T>,
    ) -> T {
        self.segments
            .iter()
            .zip(of_a_pass)
            .map(|(segment, figure)| figure * segment.schedule.passes.assumed_in_a_step)
            .sum()
    }

    /// See [`Compiled::in_a_step`].
    pub fn seconds_per_step(&self) -> f64 {
        let passes = self
            .segments
            .iter()
            .map(|segment| segment.prediction.pass_time);
        self.in_a_step(passes).0
    }

    /// The model of each segment, to which other plans can be put.
    pub fn models<'a>(&'a self, machine: &'a Machine, ranks_per_node: usize) -> Vec<Model<'a>> {
        model::models(
            &self.program,
            &self.flow,
            &schedules_of(&self.segments),
            machine,
            ranks_per_node,
        )
    }

    /// Of the grid's size.
    pub fn layout(&self) -> &Layout {
        &self.layouts[0]
    }

    /// Of a field of the state, or a local.
    pub fn layout_of(&self, field: FieldId) -> &Layout {
        &self.layouts[self.segments[0].schedule.buffers[Slot::of_field(field)].ghosts]
    }

    /// This rank's way through one of the segments.
    pub fn traversal(&self, Planned { schedule, plan, .. }: &Planned) -> Traversal {
        Traversal::new(
            plan,
            schedule,
            self.layout(),
            self.shares.places(self.rank, schedule),
        )
    }

    /// The threads that the busiest segment has work for.
    pub fn workers(&self) -> usize {
        self.segments
            .iter()
            .map(|segment| segment.plan.workers)
            .max()
            .unwrap_or(1)
    }

    /// The order of the segments, and the sweeps of each.
    pub fn schedule_text(&self) -> String {
        let mut text = self.flow.to_string();
        for (index, segment) in self.segments.iter().enumerate() {
            let _ = write!(text, "\nsegment {index}: {}", segment.schedule);
        }
        text
    }

    /// The plan, the schedule and each kernel's vector IR, segment by segment.
    pub fn ir_text(&self) -> String {
        let mut text = String::new();
        for planned @ Planned { schedule, plan, .. } in &self.segments {
            let _ = write!(text, "plan: {plan}\n\nschedule: {schedule}");
            for (kernel, shape) in schedule.kernels.iter().zip(planned.shapes()) {
                let costs = &plan.lowering_costs;
                let code = lower(&kernel.body, schedule, &self.layouts, shape, costs);
                let _ = write!(text, "\nkernel {}:\n{code}", kernel.label);
            }
        }
        text
    }
}
