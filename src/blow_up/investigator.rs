//! Decides whether new NaN or infinity was made by a step, and says where, within limits of time.

use std::ops::Range;

use stencilc_compiler::program::Declared;
use stencilc_runtime::State;

use super::message::WAY_OUT;
use super::origin::{Origin, Restart};
use super::replay::{self, Replayed};
use crate::error::Detail;
use crate::program::instance::Instance;
use crate::{Error, Result};

/// A replay that is expected to take longer is left to the user.
const MOST_REPLAY_SECONDS: f64 = 10.0;
/// A traced step takes about as long as this many compiled ones.
const STEPS_IN_A_TRACE: f64 = 200.0;
/// The search for the step does the steps since the last look about this many times.
const SEARCH_PASSES: f64 = 3.0;
/// The operations that a run may spend on tracing a mask that is still spreading: some tenths of a second.
const TRACING_ALLOWANCE: f64 = 2e7;

/// How sure a count alone is that NaN or infinity was made.
#[derive(Clone, Copy, PartialEq)]
pub enum Confidence {
    Certain,
    /// A mask could have spread, but it had stopped doing so.
    Likely,
    /// A mask was still spreading.
    Unlikely,
}

/// New NaN or infinity that a look has found.
pub struct Suspicion {
    pub holder: Declared,
    /// Those since the look before.
    pub steps: Range<u64>,
    pub confidence: Confidence,
    /// Whether the caller may have written it, between two of those steps.
    pub may_be_written: bool,
}

pub struct Investigator {
    pub origin: Origin,
    /// What is left of [`TRACING_ALLOWANCE`].
    allowance: f64,
    /// The steps that the run has done, and their wall time.
    steps_done: u64,
    seconds: f64,
}

impl Investigator {
    pub fn new(origin: Origin) -> Investigator {
        Investigator {
            origin,
            allowance: TRACING_ALLOWANCE,
            steps_done: 0,
            seconds: 0.0,
        }
    }

    pub fn note_steps(&mut self, steps: u64, seconds: f64) {
        self.steps_done += steps;
        self.seconds += seconds;
    }

    /// What so many steps have taken in this run.
    pub fn seconds_of(&self, steps: f64) -> f64 {
        steps * self.seconds / self.steps_done.max(1) as f64
    }

    /// Fails if the run has blown up.
    pub fn judge(
        &mut self,
        instance: &Instance,
        state: &State,
        suspicion: Suspicion,
        restart: Option<&mut Restart>,
    ) -> Result<()> {
        let Suspicion {
            holder,
            steps,
            confidence,
            may_be_written,
        } = suspicion;
        // A mask that is still spreading would have every step traced, so it gets only the allowance.
        let extra_traces = u64::from(confidence != Confidence::Unlikely);
        let replayed = self.replay(instance, state, steps.clone(), extra_traces, restart);

        let is_certain = confidence == Confidence::Certain;
        let mut detail = Detail::None;
        let message = match replayed {
            Some(Replayed::Found(place)) if self.origin.is_stale => {
                format!(
                    "{place}\n  that is in a replay, without any writes to the fields between calls"
                )
            }
            Some(Replayed::Found(place)) => place,
            Some(Replayed::Innocent) if !is_certain && !self.origin.is_stale => return Ok(()),
            Some(Replayed::Undecided) if !is_certain => return Ok(()),
            _ if confidence == Confidence::Unlikely => return Ok(()),
            _ => {
                let mut message = instance.checked().blow_up_within(holder, &steps);
                if may_be_written {
                    message += ", unless it was written between two calls";
                } else if !instance.checked().options.locate_nan {
                    message += "\n  a replay with --locate-nan (the option `locate_nan`) finds the statement";
                    detail = Detail::NeedsReplay;
                }
                message
            }
        };
        Err(Error::run(format!("{message}\n  {WAY_OUT}")).with(detail))
    }

    /// Where these steps made the NaN that an `until` has met, in words.
    pub fn locate(
        &mut self,
        instance: &Instance,
        state: &State,
        steps: Range<u64>,
        restart: Option<&mut Restart>,
    ) -> Option<String> {
        if self.origin.is_stale {
            return None;
        }
        match self.replay(instance, state, steps, 1, restart)? {
            Replayed::Found(place) => Some(place),
            Replayed::Innocent | Replayed::Undecided => None,
        }
    }

    /// It may trace `extra_traces` steps beyond the allowance. `None` if it cannot be done, or would take too long.
    fn replay(
        &mut self,
        instance: &Instance,
        state: &State,
        steps: Range<u64>,
        extra_traces: u64,
        restart: Option<&mut Restart>,
    ) -> Option<Replayed> {
        let trace_cost = replay::trace_cost(&instance.program);
        let allowed_traces = (self.allowance / trace_cost) as u64 + extra_traces;
        if allowed_traces == 0 || !self.can_afford(instance, &steps) {
            return None;
        }
        let (twin_instance, twin) = self.origin.start(instance, state, restart)?;
        let mut traces_left = allowed_traces;
        let replayed = replay::search(&twin_instance, twin, steps, &mut traces_left);
        self.allowance =
            (self.allowance - trace_cost * (allowed_traces - traces_left) as f64).max(0.0);
        replayed.ok()
    }

    fn can_afford(&self, instance: &Instance, steps: &Range<u64>) -> bool {
        let approach = (steps.start - self.origin.step) as f64;
        let search = SEARCH_PASSES * (steps.end - steps.start) as f64;
        // One process does the work of all ranks.
        let ranks = instance.checked().sharing.size() as f64;
        let seconds = ranks * self.seconds_of(approach + search + STEPS_IN_A_TRACE);
        instance.checked().options.locate_nan || seconds <= MOST_REPLAY_SECONDS
    }
}
