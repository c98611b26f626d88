//! The pipeline from source text to a plan.

use std::fmt::Write;

use crate::check::{Checked, Overrides, check};
use crate::diagnostic::Diagnostic;
use crate::layout::Layout;
use crate::model::machine::Machine;
use crate::model::predict::{Model, Prediction};
use crate::plan::ranks::{Halos, owned_by};
use crate::plan::{Plan, Ranking, Request};
use crate::program::Program;
use crate::schedule::{Kernel, Schedule, schedule};
use crate::vector::{Shape, lower};
use crate::{arithmetic, plan};

/// No machine has this many points of memory, and offsets in a larger grid would overflow.
const MAX_POINTS: f64 = (1u64 << 50) as f64;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub overrides: Overrides,
    pub strict: bool,
    /// The host's when the code will run, so that the bits do not depend on the machine description.
    pub fma: bool,
    pub request: Request,
}

#[derive(Clone, Debug)]
pub struct Compiled {
    pub program: Program,
    pub warnings: Vec<Diagnostic>,
    pub schedule: Schedule,
    pub plan: Plan,
    pub prediction: Prediction,
    /// The best losers, with the seconds of a step.
    pub alternatives: Vec<(Plan, f64)>,
    /// The storage of the rank that the request named.
    pub layout: Layout,
}

pub fn compile(source: &str, options: &Options, machine: &Machine) -> Result<Compiled, Vec<Diagnostic>> {
    compile_checked(check(source, &options.overrides)?, options, machine)
}

/// Goes on from a program that was checked with the same overrides.
pub fn compile_checked(
    Checked { program, warnings }: Checked,
    options: &Options,
    machine: &Machine,
) -> Result<Compiled, Vec<Diagnostic>> {
    let refuse = |message: String| vec![Diagnostic::error(None, message)];
    let points = program.grid.region().volume();
    if points > MAX_POINTS {
        return Err(refuse(format!("a grid of {points:.1e} points needs more memory than any machine has")));
    }
    // Nothing after this may change a point's operations: that is why every plan gives the same bits.
    let program = arithmetic::fix(program, arithmetic::Mode { strict: options.strict, fma: options.fma });
    let schedule = schedule(&program, machine);
    let model = Model::new(&program, &schedule, machine, options.request.ranks_per_node);
    let Ranking { plan, prediction, alternatives } = plan::choose(&options.request, &model).map_err(refuse)?;

    let owned = owned_by(options.request.rank, plan.rank_grid, &schedule.grid);
    let steps_in_halo = if plan.ranks() > 1 { plan.time_block } else { 0 };
    let stored = Halos::of(&schedule, steps_in_halo).deepest().around(&owned, &schedule);
    let layout = Layout::of(&program, &schedule, owned, stored);
    Ok(Compiled { program, warnings, schedule, plan, prediction, alternatives, layout })
}

impl Compiled {
    pub fn shape_of(&self, kernel: &Kernel) -> Shape {
        self.plan.shape_of(kernel, &self.schedule, self.program.precision)
    }

    /// The plan, the schedule and each kernel's vector IR.
    pub fn ir_text(&self) -> String {
        let mut text = format!("plan: {}\n\nschedule: {}", self.plan, self.schedule);
        for kernel in &self.schedule.kernels {
            let code = lower(&kernel.body, &self.schedule, &self.layout, self.shape_of(kernel));
            let _ = write!(text, "\nkernel {}:\n{code}", kernel.label);
        }
        text
    }
}
