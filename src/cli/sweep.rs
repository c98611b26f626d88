//! `stencilc sweep`.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use indicatif::{ProgressBar, ProgressFinish};
use stencilc::Over;

use super::console::{self, Failure, Result};
use super::flags::{self, PlanFlags, ProgramFlags, choice};
use super::signals::Hold;
use super::values::Extents;

const EXAMPLES: &str = "\
Examples:
  stencilc sweep jacobi2d.stencil --over size --block none --time-block 1 --plot sizes.svg
  stencilc sweep jacobi2d.stencil --over size --values 50000x400,5000x4000,500x40000
  stencilc sweep longrange.stencil --over block --values 0x16x0,0x64x0,none
  stencilc sweep heat.stencil --over threads --json";

const OVER: &[(&str, Over)] = &[
    ("size", Over::Size),
    ("threads", Over::Threads),
    ("block", Over::Block),
    ("time-block", Over::TimeBlock),
];

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Sweep {
    /// The flag to vary. If that flag is given too, the default range ends at it
    #[arg(long, value_parser = choice(OVER))]
    over: Over,
    /// The values to try, as that flag takes them, with commas between [default: a range that suits it]
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', value_parser = value)]
    values: Vec<Extents>,
    /// Also draw the sweep as an SVG picture
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    plot: Option<PathBuf>,
    /// Print one JSON object in place of the table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    plan: PlanFlags,
}

fn value(text: &str) -> std::result::Result<Extents, String> {
    match text.trim() {
        "auto" => Err("each value is a number, or extents as in 64x64x128".to_owned()),
        "none" => Ok(Extents(vec![0])),
        text => crate::options::spelling::list(text, 0).map(Extents),
    }
}

impl Sweep {
    pub fn execute(self) -> Result {
        let values: Vec<_> = self.values.into_iter().map(|value| value.0).collect();
        if self.over != Over::Block && values.iter().any(|value| value.contains(&0)) {
            return Err(Failure::Usage("each of --values must be at least 1".into()));
        }
        if let Some(path) = &self.plot {
            if let Ok(plot) = path.canonicalize()
                && self
                    .program
                    .file
                    .canonicalize()
                    .is_ok_and(|program| program == plot)
            {
                return Err(Failure::Usage(format!(
                    "{} is the file of both the program and --plot",
                    path.display()
                )));
            }
            stencilc::Sweep::check_plot(path)?;
        }
        let checked = self.program.check(self.plan.options())?;
        flags::print_warnings(&checked);
        let checked = checked.on(self.plan.machine()?);

        let bar = if console::interactive() {
            ProgressBar::no_length()
        } else {
            ProgressBar::hidden()
        };
        let bar = bar.with_finish(ProgressFinish::AndClear);
        let sweep = checked.sweep(self.over, &values, move |done, points| {
            bar.set_length(points as u64);
            bar.set_position(done as u64);
        })?;
        // The figures come first, so that a full disk does not lose them.
        if self.json {
            console::print_json(&sweep)?;
        } else {
            console::print(&sweep)?;
        }
        if let Some(path) = &self.plot {
            let _hold = Hold::new();
            sweep.plot(path)?;
        }
        Ok(())
    }
}
