//! `stencilc run`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clap::{Args, ValueHint};
use serde::Serialize;
use stencilc::{Backend, Checked, Inputs, Options, Outcome, Report, Simulation, Tuning};

use super::console::{self, Failure, Result};
use super::flags::{self, NanFlags, PlanFlags, ProgramFlags};
use super::inputs::{self, LoadFlags};
use super::outputs::{Outputs, SaveFlags};
use super::progress::Progress;
use super::signals::{self, Hold};
use super::values::{self, Auto, Extents};
use super::watch::{NanWatch, quoted};
use crate::ranks::{Ranks, Sharing};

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

#[derive(Args)]
#[command(next_help_heading = "Data")]
struct FileFlags {
    #[command(flatten)]
    loaded: LoadFlags,
    #[command(flatten)]
    saved: SaveFlags,
    /// Every N steps, add a frame to each .nc, .zarr and .gif, and write the files that have {t} in their names
    #[arg(long, value_name = "N", value_parser = values::positive)]
    every: Option<u64>,
    /// Write the whole state as .npz: every five minutes, on Ctrl-C or another signal to stop, and at the end
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    checkpoint: Option<PathBuf>,
    /// Write the checkpoint every N steps instead of every five minutes
    #[arg(long, value_name = "N", value_parser = values::positive, requires = "checkpoint")]
    checkpoint_every: Option<u64>,
    /// Finish the run in a checkpoint; --steps then gives the steps of the whole run
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    resume: Option<PathBuf>,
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
        if let Some(ranks) = &ranks {
            if options.backend == Some(Backend::Reference) {
                console::warn("the interpreter runs on rank 0 alone");
                return if ranks.is_first() { self.run(options, Sharing::default()) } else { Ok(()) };
            }
            self.check_shared(ranks, &options)?;
        }
        let grid = self.ranks.clone().and_then(|parts| Some(parts.0?.0));
        self.run(options, Sharing { ranks, grid })
    }

    fn check_shared(&self, ranks: &Ranks, options: &Options) -> Result {
        if self.verify {
            return Err(Failure::Other("--verify needs the whole grid in one process; run it without mpirun".into()));
        }
        if self.tune {
            let advice = "tune one process on a grid the size of a rank's part, and pass on the flags that it prints";
            return Err(Failure::Other(format!("--tune does not work across ranks; {advice}")));
        }
        let threads = options.threads.unwrap_or(ranks.threads);
        if threads > ranks.bound_cores && ranks.is_bound {
            console::warn(format_args!(
                "a rank is bound to fewer cores than its {threads} threads; try `mpirun --map-by slot:PE={threads}`"
            ));
        }
        Ok(())
    }

    fn run(self, options: Options, sharing: Sharing) -> Result {
        self.files.check_usage(&self.program.file)?;
        let checked = self.program.check_shared(options, sharing)?;
        if self.must_converge && checked.program().until.is_none() {
            return Err(Failure::Usage("--must-converge needs a program with an `until` below its step".into()));
        }
        let writes = checked.ranks().is_none_or(Ranks::is_first);
        checked.agree(if writes { self.files.check_outputs(&checked) } else { Ok(()) })?;
        let mut inputs = checked.agree(self.files.inputs(&checked))?;
        checked.agree(checked.check_inputs(&inputs).and_then(|()| checked.check_memory()))?;
        flags::print_warnings(&checked);

        let machine = self.plan.machine_of(&checked)?;
        let program = checked.on(machine).compile()?;
        let tuning = match self.tune_budget {
            Some(seconds) => Some(program.tune_within(&mut inputs, seconds as f64)?),
            None => self.tune.then(|| program.tune(&mut inputs)).transpose()?,
        };
        if let Some(tuning) = tuning.as_ref().filter(|_| !self.json) {
            console::print(format_args!("{tuning}\n"))?;
        }
        let mut sim = tuning.as_ref().map_or(&program, |tuning| &tuning.program).start_with(inputs)?;
        sim.check_steps(sim.steps_left())?;
        if self.files.resume.is_some() && sim.steps_left() == 0 && !sim.converged() {
            console::warn("the checkpoint's run has no steps left; a larger --steps makes the whole run longer");
        }
        let verifier = self.verify.then(|| sim.verifier()).transpose()?;

        let updates = sim.program().checked().updates_per_step();
        let watch = sim.checked().options.stop_on_nan.then(|| NanWatch::new(&sim)).transpose()?;
        let mut outputs = self.files.saved.begin(&sim, self.files.every.is_some())?;
        let outcome = Progress::watch(sim.steps_left(), updates, |progress| {
            self.files.advance(&mut sim, &mut outputs, watch, progress)
        })?;
        signals::check()?;
        if let Some(verifier) = verifier {
            verifier.verify(&sim)?;
        }
        outputs.finish(&sim)?;

        let report = sim.report(&outcome);
        let broken = report.not_finite();
        if !broken.is_empty() {
            console::warn(format_args!("the run ended with NaN or infinity in {}", quoted(&broken)));
        }
        match (self.json, self.verify) {
            (true, verified) => console::print_json(&Json { report: &report, tuning: tuning.as_ref(), verified }),
            (false, true) => {
                console::print(format_args!("{report}\n\nverified: the interpreter gives the same result"))
            }
            (false, false) => console::print(report),
        }?;
        match self.must_converge && !sim.converged() {
            true => {
                Err(Failure::Other(format!("the run did not converge: its `until` had not held by t = {}", sim.step())))
            }
            false => Ok(()),
        }
    }
}

impl FileFlags {
    fn check_usage(&self, program: &Path) -> Result {
        self.saved.check_usage(self.every.is_some(), &[])?;
        let saved = self.saved.save.iter().map(|save| (format!("--save {}", save.name), save.path.as_path()));
        let checkpoint = self.checkpoint.iter().map(|path| ("--checkpoint".to_owned(), path.as_path()));
        flags::check_distinct(program, saved.chain(checkpoint))
    }

    fn check_outputs(&self, checked: &Checked) -> stencilc::Result<()> {
        self.saved.check(checked)?;
        self.checkpoint.iter().try_for_each(|path| checked.check_checkpoint(path))
    }

    fn inputs(&self, checked: &Checked) -> stencilc::Result<Inputs<'static>> {
        let Some(path) = &self.resume else { return self.loaded.inputs(checked, &[]) };
        inputs::check_shared(checked, path)?;
        // Not an error, so that the first command with --resume added finishes its run.
        if !self.loaded.load.is_empty() || self.loaded.start.is_some() {
            console::warn("a checkpoint holds the whole state, so --resume leaves --load and --start unused");
        }
        Inputs::resume(path)
    }

    /// Does the steps that are left, and stops for snapshots, checkpoints and looks for NaN.
    fn advance(
        &self,
        sim: &mut Simulation,
        outputs: &mut Outputs,
        mut watch: Option<NanWatch>,
        progress: &Progress,
    ) -> Result<Outcome> {
        let _hold = self.checkpoint.is_some().then(Hold::new);
        let timed = self.checkpoint.is_some() && self.checkpoint_every.is_none();
        let time_is_up = || timed && progress.checkpoint_due.load(Relaxed);
        let (mut outcome, mut kept) = (Outcome::default(), None);
        loop {
            let stops = [self.every, self.checkpoint_every].into_iter().flatten().map(|n| n - sim.step() % n);
            let stops = stops.chain(watch.iter().map(|watch| watch.steps_to_next(sim.step())));
            let (steps, before) = (stops.fold(sim.steps_left(), u64::min), outcome.steps);
            outcome += sim.advance(steps, |done| {
                progress.done.store(before + done, Relaxed);
                if signals::received() || time_is_up() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            progress.done.store(outcome.steps, Relaxed);

            let finished = sim.steps_left() == 0;
            let seen = [signals::received(), time_is_up()];
            let [interrupted, overdue] = sim.checked().ranks().map_or(seen, |ranks| ranks.any(seen));
            let is_due =
                |period: Option<u64>| outcome.steps > before && period.is_some_and(|n| sim.step().is_multiple_of(n));
            let writes_checkpoint = finished || interrupted || is_due(self.checkpoint_every) || overdue;
            if let Some(watch) = watch.as_mut().filter(|watch| writes_checkpoint || watch.is_due(sim.step())) {
                watch.look(sim)?;
            }
            if is_due(self.every) && !finished {
                outputs.take(sim)?;
            }
            if let Some(path) = self.checkpoint.as_ref().filter(|_| writes_checkpoint) {
                // A resumed run does not take the earlier snapshots again.
                outputs.wait()?;
                let earlier = std::mem::replace(&mut kept, sim.checkpoint_unless_worse(path)?);
                kept.iter().filter(|_| earlier.is_none()).for_each(console::warn);
                progress.checkpoint_due.store(false, Relaxed);
            }
            if interrupted {
                let advice = self.checkpoint.as_ref().map(|path| format!("; go on with --resume {}", path.display()));
                return Err(Failure::Other(format!("interrupted at t = {}{}", sim.step(), advice.unwrap_or_default())));
            }
            if finished {
                return Ok(outcome);
            }
        }
    }
}
