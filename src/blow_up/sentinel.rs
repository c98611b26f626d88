//! Keeps the count of the last look at a run's state, and makes the next.

use std::time::Instant;

use stencilc_compiler::program::FieldId;
use stencilc_runtime::State;

use super::investigator::{Confidence, Investigator, Suspicion};
use super::origin::{Origin, Restart};
use super::tally::{Finding, Tally};
use super::timetable::LookTimetable;
use crate::error::Detail;
use crate::program::instance::Instance;
use crate::{Error, Result};

/// The origin of replays moves up once a replay from it would take this long.
const SECONDS_BETWEEN_COPIES: f64 = 1.0;

pub(crate) struct Sentinel {
    instance: Instance,
    /// The fields that steps assign.
    assigned: Vec<FieldId>,
    allows_nan: bool,
    timetable: LookTimetable,
    investigator: Investigator,
    /// The count of the last look. There is none before the first step, or while NaN is allowed.
    tally: Option<Tally>,
    /// The `t` of that look.
    seen_at: u64,
    /// Whether that look found no cause for doubt.
    is_settled: bool,
    /// Whether the caller may have written to the state since steps last ran.
    is_written: bool,
    /// Whether the caller may have written to it since the last look, between two calls.
    has_unseen_writes: bool,
    /// The blow-up, once one is found. It stays until the caller mends the state.
    failure: Option<Error>,
}

impl Sentinel {
    pub fn new(instance: Instance, first_step: u64) -> Sentinel {
        let checked = instance.checked();
        let assigned = checked.assigned_fields();
        let points = assigned
            .iter()
            .map(|&field| checked.value_count(field))
            .sum();
        let time_block = instance.program.compiled().steps_in_a_time_block();
        let mut timetable = LookTimetable::new(points, time_block, checked.ranks().is_none());
        if checked.options.stop_on_nan {
            timetable.look_closely();
        }
        Sentinel {
            assigned,
            allows_nan: checked.options.allow_nan,
            timetable,
            investigator: Investigator::new(Origin::new(&instance, first_step)),
            tally: None,
            seen_at: first_step,
            is_settled: false,
            is_written: false,
            has_unseen_writes: false,
            failure: None,
            instance,
        }
    }

    pub fn allows_nan(&self) -> bool {
        self.allows_nan
    }

    pub fn allow_nan(&mut self, allows_nan: bool) {
        if self.allows_nan != allows_nan {
            self.allows_nan = allows_nan;
            self.tally = None;
            self.failure = None;
            self.is_written = true;
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether the state could hold NaN or infinity and pass a look.
    pub fn may_pass_nan(&self) -> bool {
        self.tally
            .as_ref()
            .is_none_or(|tally| tally.first_inherited.is_some())
    }

    /// The steps before `step` that no look has checked yet, and one still will.
    pub fn unseen_steps(&self, step: u64) -> u64 {
        if self.tally.is_some() {
            step - self.seen_at
        } else {
            0
        }
    }

    /// Says that `restart` gives the state of this step again.
    pub fn can_replay_from(&mut self, restart: Box<Restart<'static>>, step: u64) {
        self.investigator.origin.set_inputs(restart, step);
    }

    /// For a run that brings its own inputs to each look.
    pub fn keep_no_copies(&mut self) {
        self.investigator.origin.keep_no_copies();
    }

    pub fn note_write(&mut self) {
        self.is_written = true;
    }

    pub fn note_steps(&mut self, steps: u64, seconds: f64) {
        self.investigator.note_steps(steps, seconds);
    }

    /// How many of the `wanted` steps from `step` on to do before the next look.
    pub fn next_stretch(&self, step: u64, wanted: u64) -> u64 {
        if self.allows_nan {
            wanted
        } else {
            self.timetable.next_stretch(self.unseen_steps(step), wanted)
        }
    }

    /// Whether a call that has got to `step` should end with a look.
    pub fn wants_a_look(&mut self, step: u64) -> bool {
        self.timetable.is_due(self.unseen_steps(step)) || self.timetable.can_afford_a_look()
    }

    /// Takes note of the state from which steps are about to run.
    pub fn before_steps(&mut self, state: &mut State) -> Result<()> {
        if self.allows_nan {
            return Ok(());
        }
        let may_be_written = std::mem::take(&mut self.is_written) || state.has_lent_fields();
        self.investigator.origin.is_stale |= may_be_written;
        if self.failure.is_some() {
            self.look(state, None)?;
        }
        if self.tally.is_some() && !may_be_written {
            return Ok(());
        }
        if self.unseen_steps(state.step()) > 0 {
            // What the steps since the last look have made must not pass for the caller's.
            self.has_unseen_writes = true;
            return Ok(());
        }
        let began = Instant::now();
        self.accept(state)?;
        self.investigator.origin.start_at(state, &self.assigned);
        self.timetable.has_also_spent(began.elapsed());
        Ok(())
    }

    /// Takes the state as the caller gives it.
    fn accept(&mut self, state: &mut State) -> Result<()> {
        let tally = Tally::accept(&self.instance, state);
        if let Some(holder) = tally.first_inherited {
            let checked = self.instance.checked();
            if checked.options.stop_on_nan {
                return Err(Error::run(
                    checked.not_finite_at_the_start(holder, state.step()),
                ));
            }
            let is_a_new_mask = self
                .tally
                .as_ref()
                .is_none_or(|last| last.inherited != tally.inherited);
            if is_a_new_mask {
                self.timetable.look_soon();
                self.is_settled = false;
            }
        }
        self.tally = Some(tally);
        self.seen_at = state.step();
        self.has_unseen_writes = false;
        Ok(())
    }

    /// Fails if the steps since the last look have blown up. All ranks look together.
    pub fn look(&mut self, state: &State, restart: Option<&mut Restart>) -> Result<()> {
        let Some(last) = self.tally.as_ref().filter(|_| self.seen_at < state.step()) else {
            return Ok(());
        };
        let began = Instant::now();
        let now = last.recount(&self.instance, state);
        let finding = last.compare(&now);
        if let Some(suspicion) = self.suspicion(finding, state.step()) {
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            let mut verdict = Ok(());
            if self.instance.checked().is_first_rank() {
                verdict = self
                    .investigator
                    .judge(&self.instance, state, suspicion, restart);
            }
            self.failure = self.instance.checked().agree(verdict).err();
            self.failure.clone().map_or(Ok(()), Err)?;
        }
        self.failure = None;
        self.is_settled = finding == Finding::Nothing;
        self.tally = Some(now);
        self.seen_at = state.step();
        self.has_unseen_writes = false;
        let steps_to_replay = state.step() - self.investigator.origin.step;
        if self.investigator.seconds_of(steps_to_replay as f64) > SECONDS_BETWEEN_COPIES {
            self.investigator.origin.move_to(state, &self.assigned);
        }
        self.timetable.has_looked(began);
        Ok(())
    }

    fn suspicion(&self, finding: Finding, step: u64) -> Option<Suspicion> {
        let (holder, confidence) = match finding {
            Finding::Nothing => return None,
            Finding::Made(holder) => (holder, Confidence::Certain),
            Finding::Doubtful(holder) if self.is_settled => (holder, Confidence::Likely),
            Finding::Doubtful(holder) => (holder, Confidence::Unlikely),
        };
        Some(Suspicion {
            holder,
            steps: self.seen_at..step,
            confidence,
            may_be_written: self.has_unseen_writes,
        })
    }

    /// Adds to the error of an `until` that met a NaN where that NaN was made. Other errors stay as they are.
    pub fn explain(
        &mut self,
        state: &State,
        failure: Error,
        restart: Option<&mut Restart>,
    ) -> Error {
        if self.allows_nan
            || failure.detail() != Detail::NanInUntil
            || !self.instance.checked().is_first_rank()
        {
            return failure;
        }
        // The `until` of a loop leaves its step half done.
        let end = state.step() + u64::from(state.check_whole().is_err());
        match self
            .investigator
            .locate(&self.instance, state, self.seen_at..end, restart)
        {
            Some(place) => Error::run(format!(
                "{failure}\n  {place}\n  an `until` ends the run on NaN even with --allow-nan"
            )),
            None => failure,
        }
    }
}
