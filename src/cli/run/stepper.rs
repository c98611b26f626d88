//! Does the steps of a run, and stops between them for snapshots, checkpoints and signals.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use stencilc::{Inputs, Outcome, Simulation};

use super::files::FileFlags;
use crate::cli::console::{self, Failure, Result};
use crate::cli::outputs::Outputs;
use crate::cli::progress::Progress;
use crate::cli::replay;
use crate::cli::signals::{self, Hold};
use crate::starting::checkpoint::ReasonToKeep;

pub struct Stepper<'a> {
    flags: &'a FileFlags,
    outputs: Outputs<'a>,
    /// Why the last checkpoint that was due has not been written. `None` if it has.
    refusal: Option<ReasonToKeep>,
}

impl<'a> Stepper<'a> {
    /// Gets the files ready, and changes none.
    pub fn new(flags: &'a FileFlags, sim: &Simulation) -> Result<Stepper<'a>> {
        let outputs = flags.saved.begin(sim, flags.every.is_some())?;
        Ok(Stepper {
            flags,
            outputs,
            refusal: None,
        })
    }

    /// Does the steps that are left. A signal makes it fail, after a checkpoint if the flags ask for those.
    pub fn advance(&mut self, sim: &mut Simulation, progress: &Progress) -> Result<Outcome> {
        let is_timed = self.flags.checkpoint.is_some() && self.flags.checkpoint_every.is_none();
        let time_is_up = || is_timed && progress.checkpoint_due.load(Relaxed);
        let mut outcome = Outcome::default();
        loop {
            let before = outcome.steps;
            outcome += sim.advance(self.steps_to_next_stop(sim), |done| {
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
            let [is_interrupted, is_overdue] = match sim.checked().ranks() {
                Some(ranks) => ranks.any(seen),
                None => seen,
            };
            let t = sim.step();
            let has_moved = outcome.steps > before;
            let is_due =
                |period: Option<u64>| has_moved && period.is_some_and(|n| t.is_multiple_of(n));
            if is_due(self.flags.every) {
                self.outputs.take(sim)?;
            }
            if is_interrupted || is_overdue || is_due(self.flags.checkpoint_every) {
                self.write_checkpoint(sim)?;
                progress.checkpoint_due.store(false, Relaxed);
            }
            if is_interrupted {
                return Err(self.interruption(t));
            }
        }
    }

    fn steps_to_next_stop(&self, sim: &Simulation) -> u64 {
        let mut steps = sim.steps_left();
        for period in [self.flags.every, self.flags.checkpoint_every]
            .into_iter()
            .flatten()
        {
            steps = steps.min(period - sim.step() % period);
        }
        steps
    }

    fn interruption(&self, t: u64) -> Failure {
        let advice = match (&self.flags.checkpoint, &self.refusal) {
            (None, _) => String::new(),
            (Some(path), None) => format!("; go on with --resume {}", path.display()),
            (Some(_), Some(refusal)) => format!(", with no checkpoint of that step: {refusal}"),
        };
        Failure::Other(format!("interrupted at t = {t}{advice}"))
    }

    /// Does nothing without `--checkpoint`, or if the file is worth more than this state.
    fn write_checkpoint(&mut self, sim: &Simulation) -> Result {
        let Some(path) = &self.flags.checkpoint else {
            return Ok(());
        };
        let refusal = sim.reason_to_keep_checkpoint(path)?;
        if refusal != self.refusal
            && let Some(ReasonToKeep::Finite(text)) = &refusal
        {
            console::warn(text);
        }
        self.refusal = refusal;
        if self.refusal.is_some() {
            return Ok(());
        }
        // A resumed run does not take the earlier snapshots again.
        self.outputs.publish()?;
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
    pub fn finish(mut self, sim: &Simulation) -> Result {
        let _hold = Hold::new();
        let mut failures = self.outputs.finish(sim);
        if let Err(failure) = self.write_checkpoint(sim) {
            failures.push(failure);
        }
        if let Some(ReasonToKeep::Later(text)) = &self.refusal {
            failures.push(Failure::Other(format!(
                "the run ended at t = {}, so {text}",
                sim.step()
            )));
        }
        Failure::last_of(failures)?;
        signals::check()
    }
}
