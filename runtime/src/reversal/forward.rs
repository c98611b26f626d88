//! The forward program's side: it stores checkpoints, goes back to them, and writes the tape.

use std::ops::Range;

use stencilc_compiler::adjoint::{AdjointLinks, Revolve, RevolveAction, RevolveCosts};

use super::budget::{MemoryBudget, MemoryNeeds};
use super::checkpoints::StepCheckpoint;
use super::loop_checkpoints::LoopCheckpointer;
use super::progress::ProgressTracker;
use super::recorder::{RecorderMode, TapeRecorder};
use super::stack::{StackSize, TapeStack};
use crate::error::Error;
use crate::state::State;
use crate::state::run::Outcome;
use crate::storage::memory::check_available;

/// Faulting a page in and clearing it takes about this many times as long as copying it. That lies between the 2 of a
/// huge page that is at hand, and the 20 of one that a hypervisor must provide first.
const FIRST_USE_RATIO: f64 = 6.0;
/// What it costs to begin a run, however small the grid.
const RUN_SECONDS: f64 = 5e-6;

/// What lasts from one stretch to the next.
pub struct RunHistory {
    pub recorder: TapeRecorder,
    pub first_step: u64,
    /// The steps that are on the tape.
    pub stretch: Range<u64>,
    /// What the model expects of those.
    stretch_seconds: f64,
    /// The steps that were run whole, and what the model expects of them.
    whole_steps: u64,
    whole_seconds: f64,
    /// The same for replays. A part of a stretch counts by its share of the layers.
    replayed_steps: f64,
    replayed_seconds: f64,
    needs: MemoryNeeds,
    /// From the bottom of the stack up.
    checkpoints: Vec<StepCheckpoint>,
    /// The top of the stack with just those.
    top_of_checkpoints: StackSize,
    /// `None` if the first run has taped all of itself.
    revolve: Option<Revolve>,
    /// Whether the state is at the end of a run that only measured the tape, while `revolve` is yet to begin.
    must_rewind: bool,
}

impl RunHistory {
    /// All forward steps so far, with the repeated ones.
    pub fn steps_done(&self) -> u64 {
        self.whole_steps + self.replayed_steps.ceil() as u64
    }

    /// What the model expects of those.
    pub fn predicted_seconds(&self) -> f64 {
        self.whole_seconds + self.replayed_seconds
    }
}

pub struct ForwardRun<'a, 'p> {
    pub state: &'a mut State,
    pub progress: &'a ProgressTracker<'p>,
    pub history: RunHistory,
}

impl<'a, 'p> ForwardRun<'a, 'p> {
    /// Does the whole run, and leaves its last stretch on the tape. `reserved` bytes will be needed besides.
    pub fn run(
        state: &'a mut State,
        progress: &'a ProgressTracker<'p>,
        links: &AdjointLinks,
        steps: u64,
        budget: &MemoryBudget,
        reserved: f64,
    ) -> Result<(RunHistory, Outcome), Error> {
        let needs = MemoryNeeds::of(state, links);
        let bytes = needs.stack_bytes(state, budget, steps, reserved)?;
        let stack = check_available(bytes * needs.overhead)
            .and_then(|()| TapeStack::new(bytes, needs.overhead));
        let stack = state.agreed(stack)?;
        let loop_checkpointer = LoopCheckpointer::new(state, needs.overhead);
        let known_step_bytes = needs.step_bytes.filter(|_| needs.layer_bytes > 0.0);
        let history = RunHistory {
            recorder: TapeRecorder::new(stack, needs.sizes.clone(), loop_checkpointer, links),
            first_step: state.step,
            stretch: state.step..state.step,
            stretch_seconds: 0.0,
            whole_steps: 0,
            whole_seconds: 0.0,
            replayed_steps: 0.0,
            replayed_seconds: 0.0,
            needs,
            checkpoints: Vec::new(),
            top_of_checkpoints: StackSize::default(),
            revolve: None,
            must_rewind: false,
        };
        let mut forward = ForwardRun {
            state,
            progress,
            history,
        };
        let outcome = match known_step_bytes {
            Some(step_bytes) => forward.run_planned(steps, step_bytes, bytes, budget)?,
            None => forward.run_measuring(steps, bytes, budget)?,
        };
        Ok((forward.history, outcome))
    }

    /// The size of the tape is known, so the first run already follows Revolve.
    fn run_planned(
        &mut self,
        steps: u64,
        step_bytes: f64,
        stack_bytes: f64,
        budget: &MemoryBudget,
    ) -> Result<Outcome, Error> {
        if step_bytes * steps as f64 > stack_bytes {
            self.store_checkpoint();
        }
        self.plan(steps, step_bytes, stack_bytes, budget);
        self.tape_next_stretch()?;
        Ok(Outcome {
            steps,
            predicted_seconds: Some(self.history.whole_seconds),
            ..Outcome::default()
        })
    }

    /// Tapes in the hope that all will fit. If it does not, the run has measured the steps for Revolve, and leaves an
    /// empty stretch.
    fn run_measuring(
        &mut self,
        steps: u64,
        stack_bytes: f64,
        budget: &MemoryBudget,
    ) -> Result<Outcome, Error> {
        self.store_checkpoint();
        self.progress.expect(steps.saturating_mul(2));
        let outcome = self.tape_stretch(steps, RecorderMode::Trying)?;
        self.progress.forget_expected();
        if self.history.recorder.has_overflowed {
            self.history.stretch.start = self.history.stretch.end;
            self.history.must_rewind = true;
            self.plan(
                outcome.steps,
                self.history.recorder.largest_step_bytes,
                stack_bytes,
                budget,
            );
        } else {
            self.progress.expect(outcome.steps);
        }
        Ok(outcome)
    }

    fn plan(&mut self, steps: u64, step_bytes: f64, stack_bytes: f64, budget: &MemoryBudget) {
        let checkpoint_bytes = self.history.needs.checkpoint_bytes;
        let tape_bytes = if checkpoint_bytes + step_bytes <= stack_bytes {
            step_bytes
        } else {
            // The tape of such a step is replayed in portions, so half the memory is left for checkpoints.
            ((stack_bytes - checkpoint_bytes) / 2.0).max(self.history.needs.layer_bytes)
        };
        let compiled = self.state.compiled();
        let time_block = compiled.steps_in_a_time_block();
        let copy_seconds_a_byte = 2.0 / budget.memory_bytes_a_second;
        let mut stretch_seconds = RUN_SECONDS;
        if time_block > 1 {
            // Cutting a time block takes the state through memory once more.
            stretch_seconds += checkpoint_bytes * copy_seconds_a_byte;
        }
        let costs = RevolveCosts {
            checkpoint_bytes,
            tape_bytes,
            time_block,
            step_seconds: compiled.seconds_per_step(),
            stretch_seconds,
            copy_seconds_a_byte,
            first_use_seconds_a_byte: FIRST_USE_RATIO * copy_seconds_a_byte,
        };
        let revolve = Revolve::new(steps, stack_bytes, costs);
        let steps_of = |action| match action {
            RevolveAction::Advance(steps) => steps,
            RevolveAction::Reverse(steps) => 2 * steps,
            _ => 0,
        };
        self.progress.expect(revolve.clone().map(steps_of).sum());
        self.history.revolve = Some(revolve);
    }

    /// Frees the tape, and follows Revolve until the next stretch is on it. Gives whether there is one.
    pub fn tape_next_stretch(&mut self) -> Result<bool, Error> {
        self.history.recorder.stack.top = self.history.top_of_checkpoints;
        if std::mem::take(&mut self.history.must_rewind) {
            self.restore_checkpoint();
        }
        while let Some(action) = self.history.revolve.as_mut().and_then(Iterator::next) {
            match action {
                RevolveAction::Store => self.store_checkpoint(),
                RevolveAction::Restore(step) => {
                    if self.state.step != self.history.first_step + step {
                        self.restore_checkpoint();
                    }
                }
                RevolveAction::Discard => self.discard_checkpoint(),
                RevolveAction::Advance(steps) => {
                    self.advance(steps, RecorderMode::Off)?;
                }
                RevolveAction::Reverse(steps) => {
                    self.tape_stretch(steps, RecorderMode::On)?;
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Does nothing if the checkpoint on top is of this step.
    fn store_checkpoint(&mut self) {
        let history = &mut self.history;
        if history
            .checkpoints
            .last()
            .is_some_and(|top| top.step == self.state.step)
        {
            return;
        }
        let stack = &mut history.recorder.stack;
        history
            .checkpoints
            .push(self.state.checkpoint(&history.needs, stack));
        history.top_of_checkpoints = stack.top;
    }

    fn restore_checkpoint(&mut self) {
        let top = self
            .history
            .checkpoints
            .last()
            .expect("a checkpoint is stored");
        self.state.restore(top);
    }

    fn discard_checkpoint(&mut self) {
        let top = self
            .history
            .checkpoints
            .pop()
            .expect("a checkpoint is stored");
        self.history.top_of_checkpoints = top.below;
        self.history.recorder.stack.top = top.below;
    }

    fn advance(&mut self, steps: u64, mode: RecorderMode) -> Result<Outcome, Error> {
        self.history.recorder.begin(mode);
        let outcome = self
            .progress
            .run(self.state, steps, &mut self.history.recorder)?;
        self.history.whole_steps += outcome.steps;
        self.history.whole_seconds += outcome.predicted_seconds.unwrap_or(0.0);
        Ok(outcome)
    }

    fn tape_stretch(&mut self, steps: u64, mode: RecorderMode) -> Result<Outcome, Error> {
        let first = self.state.step;
        let outcome = self.advance(steps, mode)?;
        self.history.stretch = first..self.state.step;
        self.history.stretch_seconds = outcome.predicted_seconds.unwrap_or(0.0);
        Ok(outcome)
    }

    /// Does a part of the stretch again, to write the `wanted` layer and as many before it as fit. No layer after
    /// `last_unread` will be read.
    pub fn replay(&mut self, wanted: usize, last_unread: usize) -> Result<(), Error> {
        let floor = self.history.top_of_checkpoints;
        let last_layer = self
            .history
            .recorder
            .prepare_replay(floor, wanted, last_unread);
        let stretch = self.history.stretch.clone();
        match self.history.recorder.replay_checkpoint() {
            // The recorder restores the rest when that step begins.
            Some(checkpoint) => self.state.step = checkpoint.step,
            None => {
                self.restore_checkpoint();
                let steps = stretch.start - self.state.step;
                self.progress.expect(steps);
                self.advance(steps, RecorderMode::Off)?;
            }
        }

        let recorder = &mut self.history.recorder;
        let steps = recorder.layers[last_layer].step + 1 - self.state.step;
        recorder.begin(RecorderMode::Replaying);
        let first_layer = recorder.next_layer;
        self.progress.expect(steps);
        let outcome = self.progress.run(self.state, steps, recorder);
        if recorder.has_stopped {
            // Whatever runs next begins by restoring a checkpoint.
            self.state.is_half_done = false;
            self.progress.forgo(1);
        } else {
            outcome?;
        }
        let share = (recorder.next_layer - first_layer) as f64 / recorder.layers.len() as f64;
        self.history.replayed_steps += share * (stretch.end - stretch.start) as f64;
        self.history.replayed_seconds += share * self.history.stretch_seconds;
        self.clear_records();
        Ok(())
    }

    /// The rows of repeated steps are of no use.
    pub fn clear_records(&mut self) {
        for record in self.state.records_mut() {
            record.clear();
        }
    }
}
