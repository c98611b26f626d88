//! The forward program's side: it stores states, goes back to them, and writes the tape.

use stencilc_compiler::adjoint::{Action, Costs, Links, Timetable};
use stencilc_compiler::program::{Declared, FieldId, Program, Statement, Tape};

use super::bookmarks::Contents;
use super::copies::Stored;
use super::progress::ProgressTracker;
use super::recorder::{Mode, Recorder};
use super::stack::{Size, Stack};
use crate::cluster::first_failure;
use crate::error::Error;
use crate::host;
use crate::state::State;
use crate::state::run::Outcome;
use crate::storage::memory::check_available;

/// Of the memory that is free, the part that is used unless the caller says otherwise, and the most that ever is.
const USUAL_SHARE: f64 = 0.5;
const LARGEST_SHARE: f64 = 0.9;
/// The padding that may come on top of the budget. Any more comes out of it.
const FREE_PADDING_BYTES: f64 = (32 << 20) as f64;
/// Faulting a page in and clearing it takes about this many times as long as copying it. That lies between the 2 of a
/// huge page that is at hand, and the 20 of one that a hypervisor must provide first.
const FIRST_USE: f64 = 6.0;
/// What it costs to begin a run, however small the grid.
const RUN_SECONDS: f64 = 5e-6;

pub struct MemoryBudget {
    /// For each rank.
    pub bytes: Option<u64>,
    pub ranks_on_node: usize,
    /// Of all threads of a rank.
    pub memory_bytes_a_second: f64,
}

/// What lasts from one stretch to the next.
pub struct History {
    pub recorder: Recorder,
    /// The steps that are on the tape.
    pub stretch: std::ops::Range<u64>,
    /// The steps that were done, and the seconds that the model expects of them.
    pub done: (u64, f64),
    /// The same for the tape's windows. A part of a stretch counts by its share of the layers.
    pub rewritten: (f64, f64),
    /// What the model expects of the stretch.
    stretch_seconds: f64,
    fields: Vec<FieldId>,
    stored: Vec<Stored>,
    /// The top of the stack below the tape.
    below_tape: Size,
    timetable: Option<Timetable>,
    /// Whether the run is done, and the timetable not yet begun.
    has_only_measured: bool,
}

pub struct Forward<'a, 'p> {
    pub state: &'a mut State,
    pub progress: &'a ProgressTracker<'p>,
    pub history: History,
}

/// The most that a step writes, unless only a run can tell.
fn tape_of_a_step(program: &Program, sizes: &[Size]) -> Option<f64> {
    let (mut passes, mut bytes) = (vec![1.0], 0.0);
    for statement in &program.statements {
        let own = passes[passes.len() - 1];
        match *statement {
            Statement::Leave { .. } => return None,
            Statement::Tape(Tape::Turn { table }) => bytes += own * sizes[table].counted,
            Statement::Loop { passes: count, .. } => passes.push(own * count as f64),
            Statement::End => drop(passes.pop()),
            Statement::Else => {}
            _ => passes.extend(statement.opens_a_block().then_some(own)),
        }
    }
    program.until.is_none().then_some(bytes)
}

impl<'a, 'p> Forward<'a, 'p> {
    /// Does the whole run, and leaves its last steps on the tape. `reserved` bytes will be needed besides.
    pub fn run(
        state: &'a mut State,
        progress: &'a ProgressTracker<'p>,
        links: &Links,
        steps: u64,
        (budget, reserved): (&MemoryBudget, f64),
    ) -> Result<(History, Outcome), Error> {
        let field = |declared: &Declared| {
            if let Declared::Field(field) = *declared {
                Some(field)
            } else {
                None
            }
        };
        let fields: Vec<_> = links
            .state
            .iter()
            .filter_map(field)
            .filter(|_| !links.tapes.is_empty())
            .collect();
        let sizes: Vec<_> = (0..state.loans.len())
            .map(|field| state.size_of(field))
            .collect();
        let (state_bytes, step_bytes) = (
            fields.iter().map(|&field| sizes[field].counted).sum(),
            tape_of_a_step(&state.compiled().program, &sizes),
        );
        let used = || {
            fields
                .iter()
                .chain(links.tapes.iter().map(|[table, _]| table))
                .map(|&field| sizes[field])
        };
        let overhead = used().map(Size::overhead).fold(1.0, f64::max);
        let layer = links
            .tapes
            .iter()
            .map(|&[table, _]| sizes[table].counted)
            .fold(0.0, f64::max);

        let least = f64::max(2.0 * state_bytes, state_bytes + layer);
        let bytes = match budget.bytes {
            Some(given) if (given as f64) < least && state_bytes > 0.0 => {
                return Err(Error::Budget {
                    given,
                    least: least as u64,
                });
            }
            given => state
                .room(given, budget.ranks_on_node, reserved, overhead)
                .max(least),
        };
        let bytes = bytes.min(
            step_bytes
                .map_or(f64::MAX, |own| own * steps as f64)
                .max(least),
        );
        let stack = state
            .agreed(check_available(bytes * overhead).and_then(|()| Stack::new(bytes, overhead)))?;
        let history = History {
            stretch: state.step..state.step,
            recorder: Recorder::new(stack, sizes, Contents::of(state, overhead), links),
            done: (0, 0.0),
            rewritten: (0.0, 0.0),
            stretch_seconds: 0.0,
            fields,
            stored: Vec::new(),
            below_tape: Size::default(),
            timetable: None,
            has_only_measured: false,
        };
        let mut forward = Forward {
            state,
            progress,
            history,
        };
        let outcome = forward.first_sweep(
            steps,
            bytes,
            [state_bytes, layer],
            step_bytes.filter(|_| layer > 0.0),
            budget,
        )?;
        Ok((forward.history, outcome))
    }

    /// Without `step_bytes` it hopes that all will fit, and measures the steps in case they do not.
    fn first_sweep(
        &mut self,
        steps: u64,
        bytes: f64,
        [state, layer]: [f64; 2],
        step_bytes: Option<f64>,
        budget: &MemoryBudget,
    ) -> Result<Outcome, Error> {
        let first = self.state.step;
        if step_bytes.is_none_or(|own| own * steps as f64 > bytes) {
            self.store();
        }
        let mut outcome = Outcome {
            steps,
            ..Outcome::default()
        };
        if step_bytes.is_none() {
            self.progress.expect(steps.saturating_mul(2));
            outcome = self.write_tape(steps, Mode::Trying)?;
            self.progress.settle();
            if !self.history.recorder.is_short {
                self.progress.expect(outcome.steps);
                return Ok(outcome);
            }
            (self.history.stretch.start, self.history.has_only_measured) =
                (self.history.stretch.end, true);
        }
        // The tape of a step that is too large is written in parts, so half the memory is for states.
        let tape = step_bytes.unwrap_or(self.history.recorder.largest_step);
        let tape = if state + tape <= bytes {
            tape
        } else {
            ((bytes - state) / 2.0).max(layer)
        };
        let (compiled, byte_seconds) = (self.state.compiled(), 2.0 / budget.memory_bytes_a_second);
        let block = compiled.steps_in_a_time_block();
        let costs = Costs {
            state,
            tape,
            block,
            step_seconds: compiled.seconds_per_step(),
            stretch_seconds: RUN_SECONDS + if block > 1 { state * byte_seconds } else { 0.0 },
            copy_seconds_a_byte: byte_seconds,
            first_use_seconds_a_byte: FIRST_USE * byte_seconds,
        };
        let timetable = Timetable::new(outcome.steps, bytes, costs);
        let work = |action| match action {
            Action::Advance(steps) => steps,
            Action::Reverse(steps) => 2 * steps,
            _ => 0,
        };
        self.progress.expect(timetable.clone().map(work).sum());
        self.history.timetable = Some(timetable);
        if step_bytes.is_some() {
            self.follow(first)?;
            outcome.predicted_seconds = Some(self.history.done.1);
        }
        Ok(outcome)
    }

    fn store(&mut self) {
        if self
            .history
            .stored
            .last()
            .is_none_or(|top| top.step != self.state.step)
        {
            self.history.stored.push(
                self.state
                    .store(&self.history.fields, &mut self.history.recorder.stack),
            );
            self.history.below_tape = self.history.recorder.stack.top;
        }
    }

    fn go_back(&mut self) {
        self.state
            .restore(self.history.stored.last().expect("a state is stored"));
    }

    fn advance(&mut self, steps: u64, mode: Mode) -> Result<Outcome, Error> {
        self.history.recorder.begin(mode);
        let outcome = self
            .progress
            .run(self.state, steps, &mut self.history.recorder)?;
        self.history.done = (
            self.history.done.0 + outcome.steps,
            self.history.done.1 + outcome.predicted_seconds.unwrap_or(0.0),
        );
        Ok(outcome)
    }

    fn write_tape(&mut self, steps: u64, mode: Mode) -> Result<Outcome, Error> {
        let first = self.state.step;
        let outcome = self.advance(steps, mode)?;
        self.history.stretch = first..self.state.step;
        self.history.stretch_seconds = outcome.predicted_seconds.unwrap_or(0.0);
        Ok(outcome)
    }

    /// Follows the timetable of a run that began at `first`, up to the next stretch that is to be reversed, if any.
    pub fn follow(&mut self, first: u64) -> Result<bool, Error> {
        self.history.recorder.stack.top = self.history.below_tape;
        if std::mem::take(&mut self.history.has_only_measured) {
            self.go_back();
        }
        while let Some(action) = self.history.timetable.as_mut().and_then(Iterator::next) {
            match action {
                Action::Store => self.store(),
                Action::Restore(step) if self.state.step != first + step => self.go_back(),
                Action::Restore(_) => {}
                Action::Discard => {
                    self.history.below_tape =
                        self.history.stored.pop().expect("a state is stored").below;
                    self.history.recorder.stack.top = self.history.below_tape;
                }
                Action::Advance(steps) => drop(self.advance(steps, Mode::Off)?),
                Action::Reverse(steps) => return self.write_tape(steps, Mode::On).map(|_| true),
            }
        }
        Ok(false)
    }

    /// Does a part of the stretch again, for the layer at this place and as many before it as fit.
    pub fn write_again(&mut self, wanted: usize, last_unread: usize) -> Result<(), Error> {
        let last = self
            .history
            .recorder
            .move_window(self.history.below_tape, wanted, last_unread);
        let stretch = self.history.stretch.clone();
        match self.history.recorder.bookmark() {
            Some(bookmark) => self.state.step = bookmark.step,
            None => {
                self.go_back();
                self.progress.expect(stretch.start - self.state.step);
                self.advance(stretch.start - self.state.step, Mode::Off)?;
            }
        }

        let recorder = &mut self.history.recorder;
        let steps = recorder.layers[last].step + 1 - self.state.step;
        recorder.begin(Mode::Again);
        let first_layer = recorder.turns;
        self.progress.expect(steps);
        let outcome = self.progress.run(self.state, steps, recorder);
        if recorder.has_stopped {
            // Whatever runs next begins with a stored state or a bookmark.
            self.state.is_half_done = false;
            self.progress.forgo(1);
        } else {
            outcome?;
        }
        let share = (recorder.turns - first_layer) as f64 / recorder.layers.len() as f64;
        self.history.rewritten.0 += share * (stretch.end - stretch.start) as f64;
        self.history.rewritten.1 += share * self.history.stretch_seconds;
        self.state.records_mut().iter_mut().for_each(Vec::clear);
        Ok(())
    }
}

impl State {
    /// The budget, as far as every rank can afford it.
    fn room(&self, given: Option<u64>, ranks_on_node: usize, reserved: f64, overhead: f64) -> f64 {
        let free = (host::process_room().bytes as f64)
            .min(host::shared_room().bytes as f64 / ranks_on_node as f64);
        let share = if given.is_some() {
            LARGEST_SHARE
        } else {
            USUAL_SHARE
        };
        let padded = given
            .map_or(f64::MAX, |bytes| bytes as f64 + FREE_PADDING_BYTES)
            .min((free - reserved) * share);
        let own = given.unwrap_or(u64::MAX).min((padded / overhead) as u64);
        self.site.cluster.as_deref().map_or(own, |cluster| {
            cluster.gather(&[own]).into_iter().fold(own, u64::min)
        }) as f64
    }

    /// Fails on all ranks if it failed on any.
    pub(super) fn agreed<T>(&self, own: Result<T, Error>) -> Result<T, Error> {
        let failure = own.as_ref().err().map(Error::to_string);
        match self
            .site
            .cluster
            .as_deref()
            .and_then(|cluster| first_failure(cluster, failure))
        {
            Some(message) if own.is_ok() => Err(Error::OnAnotherRank(message)),
            _ => own,
        }
    }
}
