//! The pipeline from source text to a plan.

use std::fmt::Write;

use crate::adjoint::{self, Adjoint, Question};
use crate::check::{Checked, Overrides, check};
use crate::diagnostic::Diagnostic;
use crate::flow::Flow;
use crate::layout::Layout;
use crate::machine::Machine;
use crate::model::Model;
use crate::model::predict::Prediction;
use crate::plan::shares::Shares;
use crate::plan::{ExecutorKind, Plan, Request};
use crate::planner::Ranking;
use crate::program::{FieldId, Program};
use crate::region::{Axis, Point};
use crate::schedule::{Schedule, Slot, schedule};
use crate::traversal::time_tiled::TimeTiling;
use crate::vector::lower;
use crate::verifier::verify_after;
use crate::{arithmetic, flow, model, orientation, planner};

/// No machine has this many points of memory, and offsets in a larger grid would overflow.
const MAX_POINTS: f64 = (1u64 << 50) as f64;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub overrides: Overrides,
    pub strict: bool,
    /// The host's when the code will run, so that the bits do not depend on the machine description.
    pub fma: bool,
    pub request: Request,
    /// For tests: the axis to store contiguously, in place of the one that suits the sizes.
    pub contiguous: Option<Axis>,
    /// For tests: cuts small loop nests too, and keeps all that it can in ring buffers, in chunks of at most this size.
    pub chunk: Option<Point>,
}

#[derive(Clone, Debug)]
pub struct Compiled {
    pub program: Program,
    pub warnings: Vec<Diagnostic>,
    pub flow: Flow,
    /// The one that the request named.
    pub executor: ExecutorKind,
    /// There is at least one. All have the same back end and the same grid of ranks.
    pub segments: Vec<Planned>,
    pub shares: Shares,
    /// The one that the request named.
    pub rank: usize,
    /// Its storage for each class of buffers. The first has the grid's size.
    pub layouts: Vec<Layout>,
}

/// One segment of the step.
#[derive(Clone, Debug)]
pub struct Planned {
    pub schedule: Schedule,
    pub plan: Plan,
    /// Of one pass.
    pub prediction: Prediction,
    /// The best losers, with the seconds of a pass.
    pub alternatives: Vec<(Plan, f64)>,
}

pub fn compile(
    source: &str,
    options: &Options,
    machine: &Machine,
) -> Result<Compiled, Vec<Diagnostic>> {
    compile_checked(check(source, &options.overrides)?, options, machine)
}

/// Goes on from a program that was checked with the same overrides.
pub fn compile_checked(
    Checked { program, warnings }: Checked,
    options: &Options,
    machine: &Machine,
) -> Result<Compiled, Vec<Diagnostic>> {
    let [compiled] = compile_together([program], options, machine)
        .map_err(|message| vec![Diagnostic::error(None, message)])?;
    Ok(Compiled {
        warnings,
        ..compiled
    })
}

/// Differentiates a program that was checked with the same overrides, and compiles all that comes of it.
pub fn compile_adjoint(
    program: &Program,
    question: &Question,
    options: &Options,
    machine: &Machine,
) -> Result<Adjoint<Compiled>, String> {
    let Adjoint {
        forward,
        backward,
        start,
        links,
    } = adjoint::derive(program, question)?;
    let [forward, backward, start] =
        compile_together([forward, backward, start], options, machine)?;
    Ok(Adjoint {
        forward,
        backward,
        start,
        links,
    })
}

/// The programs get one grid of ranks and one layout for each size, so that they can hand buffers to each other.
fn compile_together<const N: usize>(
    programs: [Program; N],
    options: &Options,
    machine: &Machine,
) -> Result<[Compiled; N], String> {
    let points = programs
        .iter()
        .flat_map(Program::boxes)
        .map(|own| own.volume())
        .fold(0.0, f64::max);
    if points > MAX_POINTS {
        return Err(format!(
            "a grid of {points:.1e} points needs more memory than any machine has"
        ));
    }
    let mut contiguous = options.contiguous;
    let scheduled = programs.map(|program| {
        verify_after("checking", || program.verify());
        // Nothing after this may change a point's operations: that is why every plan gives the same bits.
        let program = arithmetic::fix(
            program,
            arithmetic::Mode {
                strict: options.strict,
                fma: options.fma,
            },
        );
        verify_after("fixing the arithmetic", || program.verify());
        let contiguous = *contiguous.get_or_insert_with(|| orientation::best_axis(&program));
        let program = orientation::make_contiguous(program, contiguous);
        verify_after("choosing the contiguous axis", || program.verify());
        let (flow, segments) = flow::cut(&program, options.request.ranks > 1);
        (program, flow, schedule(&segments, machine, options.chunk))
    });
    let rank = options.request.rank;
    let rankings = rank_plans(&scheduled, &options.request, machine)?;
    let mut planned = Vec::new();
    for ((program, flow, schedules), rankings) in scheduled.into_iter().zip(rankings) {
        let segments: Vec<_> = schedules
            .into_iter()
            .zip(rankings)
            .map(Planned::new)
            .collect();
        planned.push((program, flow, segments));
    }
    let all = || planned.iter().flat_map(|(_, _, segments)| segments);
    let shares = Shares::of(&planned[0].0, all().map(|own| (&own.schedule, &own.plan)));
    let classes = planned
        .iter()
        .flat_map(|(_, _, segments)| &segments[0].schedule.ghosts)
        .copied()
        .collect::<Vec<_>>();
    let heaviest = model::heaviest(&schedules_of(&planned[0].2));
    let mut layouts = Layout::all(&planned[0].0, &classes, heaviest, |size| {
        shares.held(rank, size)
    })
    .into_iter();
    let mut compiled = planned.into_iter().map(|(program, flow, segments)| {
        let layouts = layouts
            .by_ref()
            .take(segments[0].schedule.ghosts.len())
            .collect();
        Compiled {
            program,
            warnings: Vec::new(),
            flow,
            executor: options.request.executor,
            segments,
            shares: shares.clone(),
            rank,
            layouts,
        }
    });
    Ok(std::array::from_fn(|_| {
        compiled.next().expect("each program is compiled")
    }))
}

/// For each program, a ranking for each segment.
fn rank_plans(
    scheduled: &[(Program, Flow, Vec<Schedule>)],
    request: &Request,
    machine: &Machine,
) -> Result<Vec<Vec<Ranking>>, String> {
    let mut models = Vec::new();
    let mut ranges = Vec::new();
    for (program, flow, schedules) in scheduled {
        let first = models.len();
        models.extend(model::models(
            program,
            flow,
            &Vec::from_iter(schedules),
            machine,
            request.ranks_per_node,
        ));
        ranges.push(first..models.len());
    }
    ranges
        .into_iter()
        .map(|range| planner::choose_among(request, &models[range], &models))
        .collect()
}

impl Planned {
    pub fn new(
        (
            schedule,
            Ranking {
                plan,
                prediction,
                alternatives,
            },
        ): (Schedule, Ranking),
    ) -> Planned {
        Planned {
            schedule,
            plan,
            prediction,
            alternatives,
        }
    }
}

fn schedules_of(segments: &[Planned]) -> Vec<&Schedule> {
    segments.iter().map(|segment| &segment.schedule).collect()
}

impl Compiled {
    /// The segment that is expected to take the most time, if no loop ends early.
    pub fn main(&self) -> &Planned {
        &self.segments[self.main_index()]
    }

    pub fn main_index(&self) -> usize {
        let seconds =
            |own: &Planned| own.prediction.seconds_per_step * own.schedule.passes.most_in_a_step;
        let all = self.segments.iter().map(seconds).enumerate();
        all.max_by(|a, b| a.1.total_cmp(&b.1))
            .expect("a step has a segment")
            .0
    }

    /// 1 unless time blocks join whole steps.
    pub fn steps_in_a_time_block(&self) -> u64 {
        if matches!(self.flow, Flow::Straight(_)) {
            self.segments[0].plan.time_block
        } else {
            1
        }
    }

    /// Whether each step has the same passes, which are known before it runs.
    pub fn has_known_passes(&self) -> bool {
        self.segments
            .iter()
            .all(|segment| segment.schedule.passes.is_certain)
    }

    /// Sums a figure for one pass of each segment over a step, in which every branch is taken, and a loop that an
    /// `until` may end makes one pass.
    pub fn in_a_step(&self, of_a_pass: impl IntoIterator<Item = f64>) -> f64 {
        self.segments
            .iter()
            .zip(of_a_pass)
            .map(|(own, figure)| own.schedule.passes.assumed_in_a_step * figure)
            .sum()
    }

    /// See [`Compiled::in_a_step`].
    pub fn seconds_per_step(&self) -> f64 {
        self.in_a_step(
            self.segments
                .iter()
                .map(|segment| segment.prediction.seconds_per_step),
        )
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
    pub fn walk(&self, Planned { schedule, plan, .. }: &Planned) -> TimeTiling {
        TimeTiling::new(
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
        let segments = self
            .segments
            .iter()
            .enumerate()
            .map(|(index, own)| format!("\nsegment {index}: {}", own.schedule));
        self.flow.to_string() + &segments.collect::<String>()
    }

    /// The plan, the schedule and each kernel's vector IR, segment by segment.
    pub fn ir_text(&self) -> String {
        let mut text = String::new();
        for Planned { schedule, plan, .. } in &self.segments {
            let _ = write!(text, "plan: {plan}\n\nschedule: {schedule}");
            for kernel in &schedule.kernels {
                let shape = plan.shape_of(kernel, schedule, self.program.precision);
                let _ = write!(
                    text,
                    "\nkernel {}:\n{}",
                    kernel.label,
                    lower(
                        &kernel.body,
                        schedule,
                        &self.layouts,
                        shape,
                        &plan.lowering_costs
                    )
                );
            }
        }
        text
    }
}
