//! `stencilc run`.

mod files;
mod stepper;

use std::sync::Arc;

use clap::Args;
use serde::Serialize;
use stencilc::{Checked, Inputs, Options, Outcome, Program, Report, Simulation, Tuning};
use stencilc_runtime::with_standard_arithmetic;

use self::files::FileFlags;
use self::stepper::Stepper;
use super::console::{self, Failure, Result};
use super::flags::{self, NanFlags, PlanFlags, ProgramFlags};
use super::progress::Progress;
use super::signals::Hold;
use super::values::{self, Auto, Extents};
use crate::options::ranks::{Ranks, Sharing};

const EXAMPLES: &str = "\
Examples:
  stencilc run heat.stencil --size 400 --steps 1000 --threads 8
  stencilc run shot.stencil -D dt=0.0005 --load speed=model.sgy --save shot=shot.nc
  stencilc run heat.stencil --save 'u[y=20]=u_{t:05}.png' --every 100
  stencilc run wave.stencil --save u=u.gif --save 'u[every 4]=u.zarr' --every 20 --range 99%
  stencilc run long.stencil --checkpoint state.npz                       stop it with Ctrl-C,
  stencilc run long.stencil --checkpoint state.npz --resume state.npz    and finish it later";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
    /// Also run the interpreter, and fail on any difference
    #[arg(long)]
    verify: bool,
    /// Time the model's best few plans, run the fastest, and print its flags
    #[arg(long)]
    tune: bool,
    /// The time that --tune may take [default: the run's predicted time, but from 3 to 60]
    #[arg(long, value_name = "SECONDS", requires = "tune", value_parser = values::positive)]
    tune_budget: Option<u64>,
    /// Fail if the steps run out before the program's `until` holds
    #[arg(long)]
    must_converge: bool,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    nan: NanFlags,
    #[command(flatten)]
    plan: PlanFlags,
    /// Under mpirun: the parts into which ranks cut each axis, as in 2x2x1, or how many ranks get a part
    #[arg(long, value_name = "FACTORS", value_parser = values::auto_factors)]
    ranks: Option<Auto<Extents>>,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    tuning: Option<&'a Tuning>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    verified: bool,
}

impl Run {
    pub fn execute(self, ranks: Option<Arc<Ranks>>) -> Result {
        let options = self.nan.apply(self.plan.options());
        let Some(sharing) = flags::sharing(ranks, &self.ranks, &options) else {
            return Ok(());
        };
        if let Some(ranks) = &sharing.ranks {
            self.check_shared(ranks, &options)?;
        }
        let (checked, mut inputs) = self.check(options, sharing)?;
        let machine = self.plan.machine_of(&checked)?;
        let program = checked.on(machine).compile()?;
        let tuning = self.tune(&program, &mut inputs)?;
        let program = tuning.as_ref().map_or(&program, |tuning| &tuning.program);

        let mut sim = with_standard_arithmetic(|| inputs.start(program))?;
        sim.replay_from(inputs);
        sim.check_steps(sim.steps_left())?;
        self.files.check_start(&sim)?;
        let outcome = self.run(&mut sim)?;

        let report = sim.report(&outcome);
        print_warnings(&report, sim.checked());
        self.print(&report, tuning.as_ref())?;
        if self.must_converge && !sim.converged() {
            return Err(Failure::Other(format!(
                "the run did not converge: its `until` had not held by t = {}",
                sim.step()
            )));
        }
        Ok(())
    }

    fn check_shared(&self, ranks: &Ranks, options: &Options) -> Result {
        if self.verify {
            return Err(Failure::Other(
                "--verify needs the whole grid in one process; run it without mpirun".into(),
            ));
        }
        if self.tune {
            let advice = "tune one process on a grid the size of a rank's part, and pass on the flags that it prints";
            return Err(Failure::Other(format!(
                "--tune does not work across ranks; {advice}"
            )));
        }
        let threads = options.threads.unwrap_or(ranks.threads);
        if threads > ranks.bound_cores && ranks.is_bound {
            console::warn(format_args!(
                "a rank is bound to fewer cores than its {threads} threads; try `mpirun --map-by slot:PE={threads}`"
            ));
        }
        Ok(())
    }

    /// Refuses all that can be refused before any time goes into calibrating or compiling.
    fn check(&self, options: Options, sharing: Sharing) -> Result<(Checked, Inputs<'static>)> {
        self.files.check_usage(&self.program.file)?;
        let checked = self.program.check_shared(options, sharing)?;
        if self.must_converge && checked.program().until.is_none() {
            return Err(Failure::Usage(
                "--must-converge needs a program with an `until` below its step".into(),
            ));
        }
        checked.on_first_rank(|| self.files.check_outputs(&checked))?;
        let inputs = checked.agree(self.files.inputs(&checked))?;
        super::inputs::check_fit(&checked, &inputs)?;
        flags::print_warnings(&checked);
        Ok((checked, inputs))
    }

    /// `None` without `--tune`.
    fn tune(&self, program: &Program, inputs: &mut Inputs) -> Result<Option<Tuning>> {
        let tuning = match self.tune_budget {
            Some(seconds) => program.tune_within(inputs, seconds as f64)?,
            None if self.tune => program.tune(inputs)?,
            None => return Ok(None),
        };
        if !self.json {
            console::print(format_args!("{tuning}\n"))?;
        }
        Ok(Some(tuning))
    }

    /// Does the steps, verifies them if asked to, and writes the files.
    fn run(&self, sim: &mut Simulation) -> Result<Outcome> {
        let verifier = if self.verify {
            Some(sim.verifier()?)
        } else {
            None
        };
        let mut stepper = Stepper::new(&self.files, sim)?;
        // A signal waits for a checkpoint.
        let mut hold = self.files.checkpoint.is_some().then(Hold::new);
        let updates = sim.checked().updates_per_step();
        let outcome = Progress::watch(sim.steps_left(), updates, |progress| {
            stepper.advance(sim, progress)
        })?;
        sim.check_finite()?;
        if let Some(verifier) = verifier {
            // The interpreter is slow, and a signal does not wait for it.
            hold.take();
            verifier.verify(sim)?;
        }
        stepper.finish(sim)?;
        Ok(outcome)
    }

    fn print(&self, report: &Report, tuning: Option<&Tuning>) -> Result {
        if self.json {
            console::print_json(&Json {
                report,
                tuning,
                verified: self.verify,
            })
        } else if self.verify {
            console::print(format_args!(
                "{report}\n\nverified: the interpreter gives the same result"
            ))
        } else {
            console::print(report)
        }
    }
}

fn print_warnings(report: &Report, checked: &Checked) {
    for exhausted in &report.exhausted_loops {
        console::warn(format_args!("{}: {exhausted}", checked.source().name()));
    }
    let not_finite: Vec<String> = report
        .not_finite()
        .iter()
        .map(|name| format!("`{name}`"))
        .collect();
    if !not_finite.is_empty() {
        console::warn(format_args!(
            "the run ended with NaN or infinity in {}",
            not_finite.join(", ")
        ));
    }
}
