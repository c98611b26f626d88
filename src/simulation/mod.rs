//! One run of a program: its fields, scalars and records, and its step.

mod copies;
pub(crate) mod values;
pub(crate) mod verify;
pub(crate) mod watching;

use std::fmt;
use std::ops::{AddAssign, ControlFlow};
use std::sync::{Arc, Mutex};

use stencilc_compiler::program::FieldId;
use stencilc_runtime::host::Usage;
use stencilc_runtime::{State, with_standard_arithmetic};

use crate::blow_up::Sentinel;
use crate::program::instance::Instance;
use crate::{Checked, Error, Program, Result};

/// The system counts time in ticks, so the usage of a run that is expected to be shorter is not taken.
const LEAST_MEASURED_SECONDS: f64 = 0.01;

/// A replay is expected to take no more than this many times what the model predicts.
const MOST_SLOWDOWN: f64 = 10.0;

/// The state of one run, made by [`Program::start`].
///
/// A field that has been viewed stays at that address until [`Simulation::release`], even if the simulation is moved.
/// It holds the field's present values whenever no call is running steps, and may be written between such calls.
pub struct Simulation {
    pub(crate) instance: Instance,
    pub(crate) state: State,
    /// The `t` at which the whole run began, before any checkpoint.
    pub(crate) first_step: u64,
    /// The `t` of the checkpoint that it started from, if it did.
    pub(crate) resumed_at: Option<u64>,
    /// The `t` at which the whole run is over.
    pub(crate) end_step: u64,
    /// Whether `until` held after the last step.
    pub(crate) converged: bool,
    /// How often `until` has held.
    pub(crate) stops: u64,
    /// Shared with the simulation's snapshots, which write nothing after a blow-up.
    pub(crate) sentinel: Arc<Mutex<Sentinel>>,
}

/// What a call of [`Simulation::advance`] did. `+=` joins it with the outcome of a later call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The steps that were done.
    pub steps: u64,
    /// Their wall time.
    pub seconds: f64,
    /// Whether the observer stopped them.
    pub cancelled: bool,
    /// What the model expects of the passes that ran.
    pub(crate) predicted_seconds: f64,
    /// What they took of the system, if that was looked at for all of them.
    pub(crate) usage: Option<Usage>,
}

impl AddAssign for Outcome {
    fn add_assign(&mut self, later: Outcome) {
        self.usage = if self.steps == 0 {
            later.usage
        } else {
            self.usage.zip(later.usage).map(|(a, b)| a + b)
        };
        self.steps += later.steps;
        self.seconds += later.seconds;
        self.predicted_seconds += later.predicted_seconds;
        self.cancelled = later.cancelled;
    }
}

impl Simulation {
    /// With fields that are still zero.
    pub(crate) fn allocate(
        program: &Program,
        mut setup: stencilc_runtime::Inputs,
    ) -> Result<Simulation> {
        setup.cluster = program.checked().ranks().map(|ranks| ranks.cluster.clone());
        let instance = Instance {
            program: program.clone(),
            time_rows: setup.time_rows.clone(),
        };
        let state = State::new(program.executable.clone(), setup).map_err(Error::run)?;
        Ok(Simulation::with_state(instance, state))
    }

    /// A run that starts from `state`.
    pub(crate) fn with_state(instance: Instance, state: State) -> Simulation {
        let first_step = state.step();
        Simulation {
            state,
            first_step,
            resumed_at: None,
            end_step: first_step.saturating_add(instance.checked().steps()),
            converged: false,
            stops: 0,
            sentinel: Arc::new(Mutex::new(Sentinel::new(instance.clone(), first_step))),
            instance,
        }
    }

    /// The program that it runs.
    pub fn program(&self) -> &Program {
        &self.instance.program
    }

    /// The `t` of the next step.
    pub fn step(&self) -> u64 {
        self.state.step()
    }

    /// Whether the program's `until` held after the last step.
    pub fn converged(&self) -> bool {
        self.converged
    }

    /// The steps that remain of the whole run; none once it has converged.
    ///
    /// A whole run has [`Checked::steps`] steps. One that was resumed has as many as the original had, unless
    /// [`Options::steps`](crate::Options::steps) gives another total.
    pub fn steps_left(&self) -> u64 {
        if self.converged {
            0
        } else {
            self.end_step.saturating_sub(self.step())
        }
    }

    /// As [`Simulation::run`], with an observer, and without the pass over the fields that a report costs.
    ///
    /// `observer` gets the steps done so far, and may cancel the rest. It is called on this thread between time
    /// blocks, which on a small grid is a million times a second, so it should be quick.
    ///
    /// ```
    /// use std::ops::ControlFlow;
    ///
    /// let mut sim = stencilc::compile("grid x = 8  field u  step { u += 1 }", &Default::default())?.start()?;
    /// let observer = |done| if done < 100 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
    /// let outcome = sim.advance(1 << 40, observer)?;
    /// assert!(outcome.cancelled);
    /// assert_eq!(sim.field::<f64>("u")?[0], outcome.steps as f64);
    /// # Ok::<(), stencilc::Error>(())
    /// ```
    pub fn advance(
        &mut self,
        steps: u64,
        observer: impl FnMut(u64) -> ControlFlow<()>,
    ) -> Result<Outcome> {
        self.advance_or_abandon(steps, observer, || false)
    }

    /// As [`Simulation::advance`], for a step whose loops may be long. `abandons` is asked often inside them.
    ///
    /// If it says so, the run ends with an error and the step half done, as it does when an `until` in a loop meets a
    /// NaN. Such a state can be looked at, but neither saved nor continued.
    pub fn advance_or_abandon(
        &mut self,
        steps: u64,
        mut observer: impl FnMut(u64) -> ControlFlow<()>,
        mut abandons: impl FnMut() -> bool,
    ) -> Result<Outcome> {
        with_standard_arithmetic(|| {
            let is_long = self.program().compiled().seconds_per_step() * steps as f64
                >= LEAST_MEASURED_SECONDS;
            let usage_before = if is_long { Usage::so_far() } else { None };
            let mut outcome = self.advance_watched(steps, &mut observer, &mut abandons)?;
            if let Some(before) = usage_before {
                outcome.usage = Usage::so_far().map(|after| after - before);
            }
            Ok(outcome)
        })
    }

    /// Does steps with no look for NaN. The caller has set the standard arithmetic.
    pub(crate) fn advance_unwatched(
        &mut self,
        steps: u64,
        observer: &mut dyn FnMut(u64) -> ControlFlow<()>,
        abandons: &mut dyn FnMut() -> bool,
    ) -> Result<Outcome> {
        let seconds_per_step = self.program().compiled().seconds_per_step();
        let done = self.state.run_or_abandon(steps, observer, abandons);
        let done = done.map_err(|cause| self.checked().run_failure(cause))?;
        if done.steps > 0 {
            self.converged = done.converged;
            self.stops += u64::from(done.converged);
        }
        let predicted_seconds = done
            .predicted_seconds
            .unwrap_or(seconds_per_step * done.steps as f64);
        // One stall in a short run, or the interpreter's pace, must not make a replay look too long to try.
        let steady_seconds = done.seconds.min(MOST_SLOWDOWN * predicted_seconds);
        self.sentinel().note_steps(done.steps, steady_seconds);
        Ok(Outcome {
            usage: None,
            steps: done.steps,
            seconds: done.seconds,
            cancelled: done.cancelled,
            predicted_seconds,
        })
    }

    /// Fails if this many more steps cannot be done, as when a loaded field over `t` ends too soon.
    pub fn check_steps(&self, steps: u64) -> Result<()> {
        with_standard_arithmetic(|| self.state.check_steps(steps).map_err(Error::run))
    }

    pub(crate) fn checked(&self) -> &Checked {
        self.program().checked()
    }

    pub(crate) fn is_first_rank(&self) -> bool {
        self.checked().is_first_rank()
    }

    pub(crate) fn is_stored(&self, field: FieldId) -> bool {
        self.instance.is_stored(field)
    }

    pub(crate) fn stored_fields(&self) -> Vec<FieldId> {
        self.instance.stored_fields()
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("program", self.program())
            .field("step", &self.step())
            .finish_non_exhaustive()
    }
}
