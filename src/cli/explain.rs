//! `stencilc explain`.

use clap::Args;
use stencilc::ExplainOptions;

use super::console::{self, Result};
use super::flags::{self, PlanFlags, ProgramFlags};
use super::gradient::AdjointFlags;
use super::values::{self, Extents};

const EXAMPLES: &str = "\
Examples:
  stencilc explain heat.stencil
  stencilc explain uxx.stencil --machine snb --block none --time-block 1 --in-core 84,38
  stencilc explain wave.stencil --size 2000 --ranks 1024";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Explain {
    /// Print the analysis as one JSON object
    #[arg(long)]
    json: bool,
    /// Take these cycles for a cache line of results in place of the counted ones
    #[arg(long, value_name = "T_OL,T_nOL", value_parser = in_core)]
    in_core: Option<(f64, f64)>,
    /// Predict the scaling on a cluster, up to N nodes or a grid of them such as 4x4x1
    #[arg(long, value_name = "N", value_parser = values::size)]
    ranks: Option<Extents>,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    adjoint: AdjointFlags,
}

fn in_core(text: &str) -> std::result::Result<(f64, f64), String> {
    if let Some((t_ol, t_nol)) = text.split_once(',')
        && let Some(t_ol) = cycles(t_ol)
        && let Some(t_nol) = cycles(t_nol)
    {
        return Ok((t_ol, t_nol));
    }
    Err("give two numbers of cycles, 0 or more, as in 84,38".to_owned())
}

fn cycles(text: &str) -> Option<f64> {
    let cycles: f64 = text.trim().parse().ok()?;
    (cycles.is_finite() && cycles >= 0.0).then_some(cycles)
}

impl Explain {
    pub fn execute(self) -> Result {
        let mut checked = self
            .adjoint
            .apply(self.program.check(self.plan.options())?)?;
        flags::print_warnings(&checked);
        let machine = self.plan.machine()?;
        // Without one, the plan is exactly that of `run`.
        if self.plan.names_a_machine() {
            checked = checked.on(machine);
        }
        let explanation = checked.explain(&ExplainOptions {
            in_core: self.in_core,
            ranks: self.ranks.map(|ranks| ranks.0),
        })?;
        if self.json {
            console::print_json(&explanation)
        } else {
            console::print(explanation)
        }
    }
}
