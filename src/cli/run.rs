//! `stencilc run`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clap::{Args, ValueHint};
use serde::Serialize;
use stencilc::{Backend, Checked, Inputs, Options, Outcome, Report, Simulation, Tuning};
use stencilc_runtime::with_standard_arithmetic;

use super::console::{self, Failure, Result};
use super::flags::{self, NanFlags, PlanFlags, ProgramFlags, Written};
use super::inputs::{self, LoadFlags};
use super::outputs::{Outputs, SaveFlags};
use super::progress::Progress;
use super::replay;
use super::signals::{self, Hold};
use super::values::{self, Auto, Extents};
use crate::options::ranks::{Ranks, Sharing};
use crate::starting::checkpoint::Kept;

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
                return if ranks.is_first() {
                    self.run(options, Sharing::default())
                } else {
                    Ok(())
                };
            }
            self.check_shared(ranks, &options)?;
        }
        let grid = self.ranks.clone().and_then(|parts| Some(parts.0?.0));
        self.run(options, Sharing { ranks, grid })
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

    fn run(self, options: Options, sharing: Sharing) -> Result {
        self.files.check_usage(&self.program.file)?;
        let checked = self.program.check_shared(options, sharing)?;
        if self.must_converge && checked.program().until.is_none() {
            return Err(Failure::Usage(
                "--must-converge needs a program with an `until` below its step".into(),
            ));
        }
        let writes = checked.ranks().is_none_or(Ranks::is_first);
        checked.agree(if writes {
            self.files.check_outputs(&checked)
        } else {
            Ok(())
        })?;
        let mut inputs = checked.agree(self.files.inputs(&checked))?;
        checked.agree(
            checked
                .check_inputs(&inputs)
                .and_then(|()| checked.check_memory()),
        )?;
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
        let mut sim = with_standard_arithmetic(|| {
            inputs.start(tuning.as_ref().map_or(&program, |tuning| &tuning.program))
        })?;
        sim.replay_from(inputs);
        sim.check_steps(sim.steps_left())?;
        if let Some(path) = &self.files.checkpoint
            && let Some(step) = sim.check_checkpoints_of_the_run(path)?
        {
            console::warn(format_args!(
                "{} keeps its finished run until this one has reached t = {step}",
                path.display()
            ));
        }
        if self.files.resume.is_some() && sim.steps_left() == 0 && !sim.converged() {
            console::warn(
                "the checkpoint's run has no steps left; a larger --steps makes the whole run longer",
            );
        }
        let verifier = self.verify.then(|| sim.verifier()).transpose()?;

        let updates = sim.program().checked().updates_per_step();
        let mut outputs = self.files.saved.begin(&sim, self.files.every.is_some())?;
        let mut hold = self.files.checkpoint.is_some().then(Hold::new);
        let mut kept = None;
        let outcome = Progress::watch(sim.steps_left(), updates, |progress| {
            self.files
                .advance(&mut sim, &mut outputs, &mut kept, progress)
        })?;
        sim.check_finite()?;
        if let Some(verifier) = verifier {
            // The interpreter is slow, and a signal does not wait for it.
            drop(hold.take());
            verifier.verify(&sim)?;
        }
        self.files.finish(&sim, outputs, kept)?;
        drop(hold);

        let report = sim.report(&outcome);
        for exhausted in &report.exhausted_loops {
            console::warn(format_args!(
                "{}: {exhausted}",
                sim.checked().source().name()
            ));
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
        match (self.json, self.verify) {
            (true, verified) => console::print_json(&Json {
                report: &report,
                tuning: tuning.as_ref(),
                verified,
            }),
            (false, true) => console::print(format_args!(
                "{report}\n\nverified: the interpreter gives the same result"
            )),
            (false, false) => console::print(report),
        }?;
        match self.must_converge && !sim.converged() {
            true => Err(Failure::Other(format!(
                "the run did not converge: its `until` had not held by t = {}",
                sim.step()
            ))),
            false => Ok(()),
        }
    }
}

impl FileFlags {
    fn check_usage(&self, program: &Path) -> Result {
        self.saved.check_usage(self.every.is_some(), &[])?;
        let saved = self.saved.save.iter().map(|save| Written {
            flag: "--save",
            name: &save.name,
            path: &save.path,
        });
        let checkpoint = self.checkpoint.iter().map(|path| Written {
            flag: "--checkpoint",
            name: "",
            path,
        });
        flags::check_distinct(program, &Vec::from_iter(saved.chain(checkpoint)))
    }

    fn check_outputs(&self, checked: &Checked) -> stencilc::Result<()> {
        self.saved.check(checked)?;
        self.checkpoint
            .iter()
            .try_for_each(|path| checked.check_checkpoint(path))
    }

    fn inputs(&self, checked: &Checked) -> stencilc::Result<Inputs<'static>> {
        let Some(path) = &self.resume else {
            return self.loaded.inputs(checked, &[]);
        };
        inputs::check_shared(checked, path)?;
        // Not an error, so that the first command with --resume added finishes its run.
        if !self.loaded.load.is_empty() || self.loaded.start.is_some() {
            console::warn(
                "a checkpoint holds the whole state, so --resume leaves --load and --start unused",
            );
        }
        Inputs::resume(path)
    }

    /// Does the steps that are left, and stops for snapshots and checkpoints. `kept` says why the last checkpoint
    /// was not written.
    fn advance(
        &self,
        sim: &mut Simulation,
        outputs: &mut Outputs,
        kept: &mut Option<Kept>,
        progress: &Progress,
    ) -> Result<Outcome> {
        let is_timed = self.checkpoint.is_some() && self.checkpoint_every.is_none();
        let time_is_up = || is_timed && progress.checkpoint_due.load(Relaxed);
        let mut outcome = Outcome::default();
        loop {
            let stops = [self.every, self.checkpoint_every]
                .into_iter()
                .flatten()
                .map(|n| n - sim.step() % n);
            let steps = stops.fold(sim.steps_left(), u64::min);
            let before = outcome.steps;
            outcome += sim.advance(steps, |done| {
                progress.done.store(before + done, Relaxed);
                if signals::received() || time_is_up() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            })?;
            progress.done.store(outcome.steps, Relaxed);
            if sim.steps_left() == 0 {
                return Ok(outcome);
            }

            let seen = [signals::received(), time_is_up()];
            let [is_interrupted, is_overdue] =
                sim.checked().ranks().map_or(seen, |ranks| ranks.any(seen));
            let t = sim.step();
            let is_due = |period: Option<u64>| {
                outcome.steps > before && period.is_some_and(|n| t.is_multiple_of(n))
            };
            if is_due(self.every) {
                outputs.take(sim)?;
            }
            if self.checkpoint.is_some()
                && (is_interrupted || is_overdue || is_due(self.checkpoint_every))
            {
                self.write_checkpoint(sim, Some(outputs), kept)?;
                progress.checkpoint_due.store(false, Relaxed);
            }
            if is_interrupted {
                let advice = match (&self.checkpoint, &kept) {
                    (None, _) => String::new(),
                    (Some(path), None) => format!("; go on with --resume {}", path.display()),
                    (Some(_), Some(kept)) => format!(", with no checkpoint of that step: {kept}"),
                };
                return Err(Failure::Other(format!("interrupted at t = {t}{advice}")));
            }
        }
    }

    fn write_checkpoint(
        &self,
        sim: &Simulation,
        outputs: Option<&mut Outputs>,
        kept: &mut Option<Kept>,
    ) -> Result {
        let Some(path) = &self.checkpoint else {
            return Ok(());
        };
        let reason = sim.reason_to_keep_checkpoint(path)?;
        if matches!(reason, Some(Kept::Finite(_))) && reason != *kept {
            reason.iter().for_each(console::warn);
        }
        *kept = reason;
        if kept.is_some() {
            return Ok(());
        }
        // A resumed run does not take the earlier snapshots again.
        outputs.map_or(Ok(()), Outputs::publish)?;
        sim.write_checkpoint(path)?;
        if sim.is_first_rank()
            && path.is_file()
            && let Ok(inputs) = Inputs::resume(path)
        {
            sim.replay_from(inputs);
            replay::note_checkpoint(path.clone());
        }
        Ok(())
    }

    /// Writes the files of a run that has done all its steps. One that cannot be written does not cost the others.
    fn finish(&self, sim: &Simulation, outputs: Outputs, mut kept: Option<Kept>) -> Result {
        let _hold = Hold::new();
        let mut failures = outputs.finish(sim);
        failures.extend(self.write_checkpoint(sim, None, &mut kept).err());
        if let Some(kept @ Kept::Later(_)) = kept {
            failures.push(Failure::Other(format!(
                "the run ended at t = {}, so {kept}",
                sim.step()
            )));
        }
        Failure::last_of(failures)?;
        signals::check()
    }
}
