//! The pipeline from source text to a plan.

mod compiled;
mod contest;
mod rivals;

pub use compiled::{Compiled, Planned};
pub use rivals::Rival;

use crate::adjoint::{self, Adjoint, AdjointSpec};
use crate::check::{Checked, Overrides, check};
use crate::diagnostic::Diagnostic;
use crate::layout::Layout;
use crate::machine::{Isa, Machine};
use crate::plan::Request;
use crate::plan::shares::RankShares;
use crate::program::Program;
use crate::region::Axis;
use crate::schedule::Policy;
use crate::verifier::verify_after;
use crate::{arithmetic, flow, model, orientation, schedule};
use contest::{PlannedProgram, ScheduledProgram};

/// No machine has this many points of memory, and offsets in a larger grid would overflow.
const MAX_POINTS: f64 = (1u64 << 50) as f64;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub overrides: Overrides,
    /// Whether all arithmetic is computed as written.
    pub strict: bool,
    /// Whether to fuse multiplications with additions. For code that will run, it is taken from the host, so that the bits
    /// do not depend on the machine description.
    pub fma: bool,
    pub request: Request,
    /// For tests: the axis to store contiguously, in place of the one that suits the sizes.
    pub contiguous: Option<Axis>,
    /// For tests: the one policy to schedule by, in place of those that strategies name.
    pub policy: Option<Policy>,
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
    spec: &AdjointSpec,
    options: &Options,
    machine: &Machine,
) -> Result<Adjoint<Compiled>, String> {
    let derived = adjoint::derive(program, spec)?;
    let programs = [derived.forward, derived.backward, derived.start];
    let [forward, backward, start] = compile_together(programs, options, machine)?;
    Ok(Adjoint {
        forward,
        backward,
        start,
        links: derived.links,
    })
}

/// Compiles one program, or the three of a gradient. Those hand buffers to each other, so they get one contiguous axis,
/// one grid of ranks and one layout for each span.
fn compile_together<const N: usize>(
    programs: [Program; N],
    options: &Options,
    machine: &Machine,
) -> Result<[Compiled; N], String> {
    refuse_huge_grids(&programs)?;
    // Nothing after this may change a point's operations: that is why every plan gives the same bits.
    let programs = programs.map(|program| fix_arithmetic(program, options));
    let programs = choose_contiguous_axis(programs, options);
    let scheduled = programs.map(|program| cut_and_schedule(program, options, machine));
    let planned = contest::choose_schedules_and_plans(scheduled.into(), &options.request, machine)?;
    // Follows the plans, because their time blocks decide how deep a rank's halos are.
    let compiled = lay_out_buffers(planned, &options.request, machine.isa);
    Ok(compiled.try_into().expect("each program is compiled"))
}

fn refuse_huge_grids(programs: &[Program]) -> Result<(), String> {
    let boxes = programs.iter().flat_map(Program::boxes);
    let points = boxes.map(|region| region.volume()).fold(0.0, f64::max);
    if points > MAX_POINTS {
        return Err(format!(
            "a grid of {points:.1e} points needs more memory than any machine has"
        ));
    }
    Ok(())
}

/// Settles once and for all which operations compute each point, and in what order.
fn fix_arithmetic(program: Program, options: &Options) -> Program {
    verify_after("checking", || program.verify());
    let mode = arithmetic::ArithmeticMode {
        strict: options.strict,
        fma: options.fma,
    };
    let program = arithmetic::fix(program, mode);
    verify_after("fixing the arithmetic", || program.verify());
    program
}

/// The first program decides for all.
fn choose_contiguous_axis<const N: usize>(
    programs: [Program; N],
    options: &Options,
) -> [Program; N] {
    let axis = options
        .contiguous
        .unwrap_or_else(|| orientation::best_axis(&programs[0]));
    programs.map(|program| {
        let program = orientation::make_contiguous(program, axis);
        verify_after("choosing the contiguous axis", || program.verify());
        program
    })
}

/// Cuts the step into segments, and schedules those by each strategy that `--schedule` has not ruled out.
fn cut_and_schedule(program: Program, options: &Options, machine: &Machine) -> ScheduledProgram {
    // Ranks that share a periodic grid have to end some segments sooner.
    let is_shared_by_ranks = options.request.ranks > 1;
    let (flow, segments) = flow::cut(&program, is_shared_by_ranks);
    let costs = model::operation_costs(machine, program.precision);
    let candidates = match &options.policy {
        Some(policy) => vec![schedule::schedule(&segments, policy, &costs)],
        None => schedule::candidates(
            &segments,
            &contest::allowed_strategies(&options.request),
            &costs,
        ),
    };
    ScheduledProgram {
        program,
        flow,
        // Kept so that `explain` and `--tune` can plan the schedules that lost.
        unscheduled: segments.into(),
        candidates,
    }
}

/// Shares the grid among the ranks, and gives each class of buffers its layout on the rank that the request names.
fn lay_out_buffers(programs: Vec<PlannedProgram>, request: &Request, isa: Isa) -> Vec<Compiled> {
    let rank = request.rank;
    // All programs have the same grid. Rows are placed so that the first point which the busiest segment computes
    // starts a cache line. The first program is the one that counts.
    let first = &programs[0];
    let aligned_for = model::heaviest(&compiled::schedules_of(&first.segments));
    let all_segments = programs.iter().flat_map(|planned| &planned.segments);
    let shares = RankShares::of(
        &first.program,
        all_segments.map(|segment| (&segment.schedule, &segment.plan)),
    );

    // The classes of all programs are laid out in one call, so that buffers of one span agree.
    let mut classes = Vec::new();
    for planned in &programs {
        classes.extend_from_slice(planned.classes());
    }
    // This rank's box of a field of that span, with its halo.
    let held_here = |span| shares.held(rank, span);
    let mut layouts = Layout::all(&first.program, &classes, aligned_for, isa, held_here);

    let mut compiled = Vec::new();
    for planned in programs {
        compiled.push(Compiled {
            layouts: layouts.drain(..planned.classes().len()).collect(),
            program: planned.program,
            warnings: Vec::new(),
            flow: planned.flow,
            executor: request.executor,
            unscheduled: planned.unscheduled,
            segments: planned.segments,
            shares: shares.clone(),
            rank,
        });
    }
    compiled
}
