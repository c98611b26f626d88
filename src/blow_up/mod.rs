//! Ends a run in which a step makes NaN or infinity out of finite values, and says where that began.
//!
//! Every few hundred steps, and before anything is written, the [`Sentinel`] *looks*: it counts the NaNs and infinities
//! in the state, and compares with its last count. If there are new ones, it replays the steps since then to find the
//! statement. A replay starts from a copy of the state where that is small, and else from the run's inputs.

mod message;
mod replay;
mod schedule;
mod tally;

use std::ops::{ControlFlow, Range};
use std::sync::{MutexGuard, PoisonError};
use std::time::Instant;

use stencilc_runtime::{SavedState, check_available, with_standard_arithmetic};

use self::replay::Replayed;
use self::schedule::Schedule;
use self::tally::{Finding, Tally};
use crate::error::Detail;
use crate::ranks::Sharing;
use crate::{Checked, Error, Inputs, Outcome, Program, Result, Simulation};

/// A replay that is expected to take longer is left to the user.
const MOST_REPLAY_SECONDS: f64 = 10.0;
/// A traced step takes about as long as this many compiled ones.
const STEPS_IN_A_TRACE: f64 = 200.0;
/// The operations that a run may spend on tracing a mask that is still spreading: some tenths of a second.
const TRACING_ALLOWANCE: f64 = 2e7;
/// A copy of the assigned fields is kept only up to this size.
const MOST_COPIED_BYTES: usize = 64 << 20;
/// Up to this size a copy costs less than reading the inputs again, which may have come through a pipe.
const SMALL_COPY_BYTES: usize = 1 << 20;
/// A copy is renewed once a replay from the last would take this long.
const SECONDS_BETWEEN_COPIES: f64 = 1.0;

/// Where a replay starts.
enum Origin {
    Nowhere,
    Inputs(Box<Inputs<'static>>),
    Copy(SavedState),
}

pub(crate) struct Sentinel {
    pub allows_nan: bool,
    schedule: Schedule,
    /// The count of the last look. There is none before the first step.
    tally: Option<Tally>,
    /// The `t` of that look.
    seen_at: u64,
    /// Whether that look found no cause for doubt.
    is_settled: bool,
    /// Whether the caller may have written to the state since the last call ran steps.
    is_written: bool,
    /// Whether the caller may have written to it since the last look, between two calls.
    has_unseen_writes: bool,
    origin: Origin,
    /// Whether a copy of the state may become the origin. A rank has only a part of it.
    keeps_copies: bool,
    /// The `t` of the origin, and whether the caller may have written to the state since.
    origin_step: u64,
    is_origin_stale: bool,
    tracing_allowance: f64,
    /// The steps that were done, and their wall time.
    pace: (u64, f64),
    /// The blow-up, once one is found. It stays until the caller mends the state.
    failure: Option<Error>,
}

impl Sentinel {
    pub fn new(program: &Program, first_step: u64) -> Sentinel {
        let checked = program.checked();
        let fields = checked
            .assigned_fields()
            .into_iter()
            .map(|field| &checked.program().fields[field]);
        let points = fields.map(|field| field.region().volume()).sum();
        let mut schedule = Schedule::new(
            points,
            program.compiled().steps_in_a_time_block(),
            checked.ranks().is_none(),
        );
        if checked.options.stop_on_nan {
            schedule.look_closely();
        }
        Sentinel {
            allows_nan: checked.options.allow_nan,
            schedule,
            tally: None,
            seen_at: first_step,
            is_settled: false,
            is_written: false,
            has_unseen_writes: false,
            origin: Origin::Nowhere,
            keeps_copies: checked.ranks().is_none(),
            origin_step: first_step,
            is_origin_stale: false,
            tracing_allowance: TRACING_ALLOWANCE,
            pace: (0, 0.0),
            failure: None,
        }
    }

    /// Says that these inputs give the state of this step again.
    pub fn can_replay_from(&mut self, inputs: Inputs<'static>, step: u64) {
        self.origin = Origin::Inputs(Box::new(inputs));
        self.origin_step = step;
        self.is_origin_stale = false;
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn note_write(&mut self) {
        self.is_written = true;
    }

    pub fn note_steps(&mut self, steps: u64, seconds: f64) {
        self.pace.0 += steps;
        self.pace.1 += seconds;
    }

    fn seconds_of(&self, steps: f64) -> f64 {
        steps * self.pace.1 / self.pace.0.max(1) as f64
    }

    /// Takes the state as the caller gives it.
    fn accept(&mut self, sim: &mut Simulation) -> Result<()> {
        let tally = Tally::accept(sim);
        if let Some(holder) = tally.first_inherited {
            if sim.checked().options.stop_on_nan {
                return Err(Error::run(
                    sim.checked().not_finite_at_the_start(holder, sim.step()),
                ));
            }
            // The same mask as before has settled already.
            if self
                .tally
                .as_ref()
                .is_none_or(|last| last.inherited != tally.inherited)
            {
                self.schedule.look_soon();
                self.is_settled = false;
            }
        }
        self.tally = Some(tally);
        self.seen_at = sim.step();
        self.has_unseen_writes = false;
        Ok(())
    }

    /// Makes the present state the origin of replays, if it takes no more than this.
    fn copy_state(&mut self, sim: &Simulation, most_bytes: usize) {
        let assigned = sim.assigned_fields();
        let bytes = sim.state.bytes_of(&assigned);
        let is_too_large = bytes > most_bytes && !sim.checked().options.locate_nan;
        if is_too_large || !self.keeps_copies {
            return;
        }
        let mut saved = match &mut self.origin {
            Origin::Copy(saved) => std::mem::take(saved),
            _ if bytes <= SMALL_COPY_BYTES || check_available(bytes as f64).is_ok() => {
                SavedState::default()
            }
            _ => return,
        };
        sim.state.save_into(&assigned, &mut saved);
        self.origin = Origin::Copy(saved);
        self.origin_step = sim.step();
        self.is_origin_stale = false;
    }

    fn before_steps(&mut self, sim: &mut Simulation) -> Result<()> {
        let may_be_written = std::mem::take(&mut self.is_written) || sim.state.has_lent_fields();
        self.is_origin_stale |= may_be_written;
        if self.failure.is_some() {
            self.look(sim, None)?;
        }
        if self.tally.is_some() && !may_be_written {
            return Ok(());
        }
        if self.tally.is_some() && self.seen_at < sim.step() {
            self.has_unseen_writes = true;
            return Ok(());
        }
        let began = Instant::now();
        self.accept(sim)?;
        let has_inputs = matches!(self.origin, Origin::Inputs(_)) && !self.is_origin_stale;
        self.copy_state(
            sim,
            if has_inputs {
                SMALL_COPY_BYTES
            } else {
                MOST_COPIED_BYTES
            },
        );
        self.schedule.has_also_spent(began.elapsed());
        Ok(())
    }

    /// Fails if the steps since the last look have blown up. `inputs` take the place of the origin.
    fn look(&mut self, sim: &Simulation, inputs: Option<&mut Inputs<'_>>) -> Result<()> {
        let Some(last) = self.tally.as_ref().filter(|_| self.seen_at < sim.step()) else {
            return Ok(());
        };
        let began = Instant::now();
        let now = last.recount(sim);
        let finding = last.compare(&now);
        if finding != Finding::Nothing {
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            let verdict = if sim.is_first_rank() {
                self.judge(sim, finding, inputs)
            } else {
                Ok(())
            };
            if let Err(failure) = sim.checked().agree(verdict) {
                return Err(self.failure.insert(failure).clone());
            }
        }
        self.failure = None;
        self.is_settled = finding == Finding::Nothing;
        self.tally = Some(now);
        self.seen_at = sim.step();
        self.has_unseen_writes = false;
        let replay_seconds = self.seconds_of((sim.step() - self.origin_step) as f64);
        if replay_seconds > SECONDS_BETWEEN_COPIES {
            self.copy_state(sim, MOST_COPIED_BYTES);
        }
        self.schedule.has_looked(began);
        Ok(())
    }

    /// Decides whether new NaN or infinity was made, and says where.
    fn judge(
        &mut self,
        sim: &Simulation,
        finding: Finding,
        inputs: Option<&mut Inputs<'_>>,
    ) -> Result<()> {
        let (holder, is_certain) = match finding {
            Finding::Nothing => return Ok(()),
            Finding::Doubtful(holder) => (holder, false),
            Finding::Made(holder) => (holder, true),
        };
        // A mask that is still spreading would have every step traced, so it gets only an allowance.
        let is_spreading = !is_certain && !self.is_settled;
        let cost = replay::trace_cost(sim);
        let allowed_traces = (self.tracing_allowance / cost) as u64 + u64::from(!is_spreading);
        if allowed_traces == 0 {
            return Ok(());
        }

        let steps = self.seen_at..sim.step();
        let is_affordable = self.can_afford_replay(sim, &steps);
        let mut traces = allowed_traces;
        let replayed = if is_affordable {
            self.replay(sim, steps.clone(), &mut traces, inputs)
        } else {
            None
        };
        self.tracing_allowance =
            (self.tracing_allowance - cost * (allowed_traces - traces) as f64).max(0.0);

        let checked = sim.checked();
        let mut detail = Detail::None;
        let mut message = match replayed {
            Some(Replayed::Found(mut message)) => {
                if self.is_origin_stale {
                    message +=
                        "\n  that is in a replay, without any writes to the fields between calls";
                }
                message
            }
            Some(Replayed::Innocent) if !is_certain && !self.is_origin_stale => return Ok(()),
            Some(Replayed::Undecided) if !is_certain => return Ok(()),
            _ if is_spreading => return Ok(()),
            _ => {
                let mut message = checked.blow_up_within(holder, &steps);
                if self.has_unseen_writes {
                    message += ", unless it was written between two calls";
                } else if !checked.options.locate_nan {
                    message += "\n  a replay with --locate-nan (the option `locate_nan`) finds the statement";
                    detail = Detail::NeedsReplay;
                }
                message
            }
        };
        message += "\n  ";
        message += message::WAY_OUT;
        Err(Error::run(message).with(detail))
    }

    fn can_afford_replay(&self, sim: &Simulation, steps: &Range<u64>) -> bool {
        let searched = 3.0 * (steps.end - steps.start) as f64;
        let all_steps = (steps.start - self.origin_step) as f64 + searched + STEPS_IN_A_TRACE;
        // One process does the work of all ranks.
        let seconds = self.seconds_of(all_steps) * sim.checked().sharing.size() as f64;
        sim.checked().options.locate_nan || seconds <= MOST_REPLAY_SECONDS
    }

    /// `None` if there is nothing to start from, or no memory for it.
    fn replay(
        &mut self,
        sim: &Simulation,
        steps: Range<u64>,
        traces: &mut u64,
        inputs: Option<&mut Inputs<'_>>,
    ) -> Option<Replayed> {
        let twin = match (inputs, &mut self.origin) {
            (Some(inputs), _) => inputs.start(&alone(sim.checked())?).ok()?,
            (None, Origin::Inputs(inputs)) => inputs.start(&alone(sim.checked())?).ok()?,
            (None, Origin::Copy(saved)) => {
                let mut twin = sim.copy_for(sim.program()).ok()?;
                twin.state.go_back_to(saved);
                twin
            }
            (None, Origin::Nowhere) => return None,
        };
        replay::search(twin, steps, traces).ok()
    }

    /// Adds to the error of an `until` that met a NaN, in the step before `end`, where that NaN was made.
    fn explain(
        &mut self,
        sim: &Simulation,
        failure: Error,
        end: u64,
        inputs: Option<&mut Inputs<'_>>,
    ) -> Error {
        let steps = self.seen_at..end;
        let is_wanted = failure.detail() == Detail::NanInUntil && sim.is_first_rank();
        if !is_wanted || self.is_origin_stale || !self.can_afford_replay(sim, &steps) {
            return failure;
        }
        let mut traces = 1 + (self.tracing_allowance / replay::trace_cost(sim)) as u64;
        let Some(Replayed::Found(origin)) = self.replay(sim, steps, &mut traces, inputs) else {
            return failure;
        };
        Error::run(format!(
            "{failure}\n  {origin}\n  an `until` ends the run on NaN even with --allow-nan"
        ))
    }
}

/// The program as one process runs it, with no tape.
fn alone(checked: &Checked) -> Option<Program> {
    let mut checked = checked.clone();
    checked.options.threads = Some(checked.sharing.threads(&checked.options));
    checked.sharing = Sharing::default();
    checked.compile().ok()
}

impl Simulation {
    pub(crate) fn sentinel(&self) -> MutexGuard<'_, Sentinel> {
        self.sentinel.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if a step has made NaN or infinity out of finite values and left it in a field or a scalar.
    ///
    /// Runs look for that every few hundred steps, and at the end of a call where that is cheap. So after a long
    /// series of short calls, the last steps may not have been looked at. This looks now, at the cost of a pass over
    /// the fields. Saving a result does too.
    pub fn check_finite(&self) -> Result<()> {
        self.check_finite_with(None)
    }

    /// As [`Simulation::check_finite`]. A replay starts from `inputs`, which started this simulation.
    pub(crate) fn check_finite_with(&self, inputs: Option<&mut Inputs<'_>>) -> Result<()> {
        let mut sentinel = self.sentinel();
        if sentinel.allows_nan {
            Ok(())
        } else {
            with_standard_arithmetic(|| sentinel.look(self, inputs))
        }
    }

    /// Changes [`Options::allow_nan`](crate::Options::allow_nan) for the calls to come. With it, a state that has
    /// blown up can be saved, or run further.
    pub fn allow_nan(&mut self, allows_nan: bool) {
        let mut sentinel = self.sentinel();
        if sentinel.allows_nan != allows_nan {
            sentinel.allows_nan = allows_nan;
            sentinel.tally = None;
            sentinel.failure = None;
            sentinel.is_written = true;
        }
    }

    /// Whether [`Simulation::not_finite`] could name anything without [`Simulation::check_finite`] failing: NaN is
    /// allowed, or the caller gave some. It costs nothing.
    pub fn may_hold_nan(&self) -> bool {
        self.sentinel()
            .tally
            .as_ref()
            .is_none_or(|tally| tally.first_inherited.is_some())
    }

    /// Whether steps have run that no look has checked.
    pub(crate) fn has_unseen_steps(&self) -> bool {
        let sentinel = self.sentinel();
        !sentinel.allows_nan && sentinel.seen_at < self.step()
    }

    /// Takes note of the state from which steps are about to run.
    pub(crate) fn watch_from_here(&mut self) -> Result<()> {
        // The sentinel marks NaNs in the simulation, so it cannot stay borrowed from it.
        let sentinel = self.sentinel.clone();
        let mut sentinel = sentinel.lock().unwrap_or_else(PoisonError::into_inner);
        if sentinel.allows_nan {
            Ok(())
        } else {
            sentinel.before_steps(self)
        }
    }

    /// For a run that is looked at only at its end, and replayed from its inputs.
    pub(crate) fn watch_as_a_whole(&mut self) -> Result<()> {
        let sentinel = self.sentinel.clone();
        let mut sentinel = sentinel.lock().unwrap_or_else(PoisonError::into_inner);
        sentinel.keeps_copies = false;
        if sentinel.allows_nan {
            Ok(())
        } else {
            sentinel.accept(self)
        }
    }

    /// Adds where the NaN came from to the error of an `until` that met one.
    pub(crate) fn explain_failure(&self, failure: Error, inputs: Option<&mut Inputs<'_>>) -> Error {
        let end = self.step() + u64::from(self.state.check_whole().is_err());
        let mut sentinel = self.sentinel();
        if sentinel.allows_nan {
            failure
        } else {
            sentinel.explain(self, failure, end, inputs)
        }
    }

    /// Does steps in stretches, with looks between them.
    pub(crate) fn advance_watched(
        &mut self,
        steps: u64,
        observer: &mut dyn FnMut(u64) -> ControlFlow<()>,
        abandons: &mut dyn FnMut() -> bool,
    ) -> Result<Outcome> {
        self.state.check_steps(steps).map_err(Error::run)?;
        self.watch_from_here()?;
        if steps == 0 || self.sentinel().allows_nan {
            return self.advance_unwatched(steps, observer, abandons);
        }
        let had_steps_left = self.steps_left() > 0;
        let mut outcome = Outcome::default();
        loop {
            let done_before = outcome.steps;
            let stretch = {
                let sentinel = self.sentinel();
                sentinel
                    .schedule
                    .next_stretch(self.step() - sentinel.seen_at, steps - done_before)
            };
            let mut is_stopped = false;
            let mut observe = |done: u64| {
                let flow = observer(done_before + done);
                is_stopped = flow.is_break();
                flow
            };
            let done = self.advance_unwatched(stretch, &mut observe, abandons);
            outcome += done.map_err(|failure| self.explain_failure(failure, None))?;

            let has_more = outcome.steps < steps && !self.converged();
            if has_more && !outcome.cancelled {
                outcome.cancelled = self
                    .checked()
                    .ranks()
                    .map_or(is_stopped, |ranks| ranks.any([is_stopped])[0]);
            }
            let mut sentinel = self.sentinel();
            if has_more && !outcome.cancelled {
                let began = Instant::now();
                sentinel.look(self, None)?;
                outcome.seconds += began.elapsed().as_secs_f64();
                continue;
            }
            let ends_the_run = had_steps_left && self.steps_left() == 0;
            let unseen = self.step() - sentinel.seen_at;
            if ends_the_run
                || sentinel.schedule.is_due(unseen)
                || sentinel.schedule.can_afford_a_look()
            {
                sentinel.look(self, None)?;
            }
            return Ok(outcome);
        }
    }
}
