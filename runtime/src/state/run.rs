//! A run: a loop of time blocks. Between two, the caller may stop it, and every field then ends at that step.

use std::ops::ControlFlow;
use std::sync::PoisonError;
use std::time::Instant;

use super::computed_tables::compute_rows;
use super::simulation::State;
use crate::cluster::on_any_rank;
use crate::error::Error;
use crate::executor::interpreter::{self, Culprit};
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::executor::tape::{TapeKeeper, TapeRunner};
use crate::executor::watch::Watch;
use crate::executor::{Home, Stepper};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    /// Those that were done.
    pub steps: u64,
    pub seconds: f64,
    /// What the model expects of the passes that ran. `None` from the interpreter, which does not count them.
    pub predicted_seconds: Option<f64>,
    /// Whether the program's `until` held.
    pub converged: bool,
    /// Whether an observer stopped the run, on any rank.
    pub cancelled: bool,
}

impl State {
    /// Does up to `steps` steps. `observer` is told how many are done after each time block, and may stop the run.
    pub fn run(
        &mut self,
        steps: u64,
        observer: &mut dyn FnMut(u64) -> ControlFlow<()>,
    ) -> Result<Outcome, Error> {
        self.run_or_abandon(steps, observer, &mut || false)
    }

    /// As [`State::run`]. `abandons` is asked often within the loops of a step, and may end the run with an error and
    /// the step half done.
    pub fn run_or_abandon(
        &mut self,
        steps: u64,
        observer: &mut dyn FnMut(u64) -> ControlFlow<()>,
        abandons: &mut dyn FnMut() -> bool,
    ) -> Result<Outcome, Error> {
        self.run_on_tape(steps, observer, abandons, None)
    }

    /// A program that runs backwards begins with the step before [`State::step`].
    pub(crate) fn run_on_tape(
        &mut self,
        steps: u64,
        observer: &mut dyn FnMut(u64) -> ControlFlow<()>,
        abandons: &mut dyn FnMut() -> bool,
        keeper: Option<&mut dyn TapeKeeper>,
    ) -> Result<Outcome, Error> {
        self.check_steps(steps)?;
        if steps == 0 {
            return Ok(Outcome::default());
        }
        let started = Instant::now();
        let homes = self.take_in_changes();

        let site = &self.site;
        let grid_points = site.program().grid.region().volume();
        let mut watch = Watch::new(abandons, site.cluster.as_deref(), grid_points);
        if let Some(keeper) = keeper {
            watch.tape_runner = Some(TapeRunner::new(keeper));
        }
        let thread_pool = self
            .thread_pool
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        thread_pool.make_ready()?;
        // SAFETY: `self` is borrowed for writing, and between the stepper's calls only `compute_rows` uses a buffer.
        let mut stepper = unsafe { self.executor.begin_run(site, thread_pool) }?;

        let mut longest = steps.min(stepper.most_steps()).min(watch.most_passes());
        if !site.computed_tables.is_empty() {
            longest = longest.min(self.table_rows);
        }
        let mut progress = ActiveRun {
            site,
            numbers: &mut self.numbers,
            step: self.step,
            wanted: steps,
            longest,
            outcome: Outcome::default(),
            is_half_done: false,
        };
        // If the observer panics, neither the step nor the fields' buffers are known.
        self.is_half_done = true;
        let ended = progress.run(&mut *stepper, &mut watch, observer);
        let caught_up = progress.catch_up(&mut *stepper);

        let predicted_seconds = stepper.predicted_seconds();
        stepper.finish(&homes);
        if watch.tape_runner.is_some() {
            for buffer in site.storage.buffers.values() {
                buffer.turn_home();
            }
        }
        self.step = progress.step;
        self.is_half_done = progress.is_half_done;
        ended.and(caught_up)?;
        Ok(Outcome {
            seconds: started.elapsed().as_secs_f64(),
            predicted_seconds,
            ..progress.outcome
        })
    }

    /// Tells the executor of each field that a caller may have written. Gives where the lent ones must be after the run.
    fn take_in_changes(&mut self) -> Vec<Home> {
        let mut homes = Vec::new();
        for (field, loan) in self.site.program().field_ids().zip(&mut self.loans) {
            let is_lent = *loan.is_lent.get_mut();
            let was_written = std::mem::take(loan.was_written.get_mut());
            if is_lent {
                let buffer = self.executor.bring_back(&self.site, field);
                homes.push(Home { field, buffer });
            }
            if is_lent || was_written {
                // SAFETY: `self` is borrowed for writing, and no worker runs.
                unsafe { self.executor.refresh(&self.site, field) };
            }
        }
        homes
    }

    /// Finds the statement with which the next step makes NaN or infinity out of finite values, if it does.
    ///
    /// This process must have the whole grid. The state is of no further use until its fields and scalars are set again.
    pub fn trace_step(&mut self) -> Option<Culprit> {
        let site = &self.site;
        let buffers = site
            .program()
            .field_ids()
            .map(|field| &site.storage.buffers[self.executor.bring_back(site, field)])
            .collect();
        // SAFETY: those are the fields' buffers, and `self` is borrowed for writing.
        unsafe {
            compute_rows(site, &self.numbers.scalars, self.step..self.step + 1).ok()?;
            interpreter::trace_step(site, buffers, self.step, &mut self.numbers)
        }
    }
}

/// A run that is under way. It has the site's buffers to itself.
struct ActiveRun<'a> {
    site: &'a Site,
    numbers: &'a mut Numbers,
    /// As [`State::step`].
    step: u64,
    /// The steps of the whole run.
    wanted: u64,
    /// The most steps in a time block.
    longest: u64,
    outcome: Outcome,
    is_half_done: bool,
}

impl ActiveRun<'_> {
    fn run(
        &mut self,
        stepper: &mut dyn Stepper,
        watch: &mut Watch,
        observer: &mut dyn FnMut(u64) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let site = self.site;
        let mut wants_to_stop = false;
        while self.outcome.steps < self.wanted && !self.outcome.converged {
            let has_room = self
                .numbers
                .make_room(site.program(), &site.points, self.longest);
            // All ranks must end at the same step.
            let [is_stopped, is_full] =
                on_any_rank(site.cluster.as_deref(), [wants_to_stop, !has_room]);
            if is_full {
                return Err(Error::RecordsFull {
                    step: self.next_step(),
                });
            }
            if is_stopped {
                self.outcome.cancelled = true;
                break;
            }
            self.time_block(stepper, watch)?;
            wants_to_stop = observer(self.outcome.steps).is_break();
        }
        Ok(())
    }

    /// Brings the fields to the end of the last step, if that is whole.
    fn catch_up(&mut self, stepper: &mut dyn Stepper) -> Result<(), Error> {
        if self.is_half_done {
            return Ok(());
        }
        let caught_up = stepper.catch_up();
        self.is_half_done = caught_up.is_err();
        caught_up
    }

    /// The `t` of the step that runs next.
    fn next_step(&self) -> u64 {
        self.step - u64::from(self.site.program().runs_backwards)
    }

    fn time_block(&mut self, stepper: &mut dyn Stepper, watch: &mut Watch) -> Result<(), Error> {
        let program = self.site.program();
        let first = self.next_step();
        let mut left = self.wanted - self.outcome.steps;
        // A time block ends wherever `until` is tested.
        if let Some(until) = &program.until {
            left = left.min(until.every - first % until.every);
        }
        let count = stepper.next_steps(first, left, self.longest, self.numbers);
        let end = if program.runs_backwards {
            self.step - count
        } else {
            self.step + count
        };

        let steps = self.step.min(end)..self.step.max(end);
        // SAFETY: the run has the buffers to itself, and no call of the stepper is under way.
        unsafe { compute_rows(self.site, &self.numbers.scalars, steps) }?;
        for &table in &self.site.computed_tables {
            stepper.refresh_table(table);
        }
        if let Err(error) = stepper.advance(first, count, self.numbers, watch) {
            self.is_half_done = true;
            return Err(error);
        }
        self.step = end;
        self.outcome.steps += count;
        self.outcome.converged = self.numbers.converged(program, first + count - 1)?;
        Ok(())
    }
}
