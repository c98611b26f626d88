//! One run of a program: its fields, scalars and records, and its step.

use std::fmt;
use std::ops::{AddAssign, ControlFlow};
use std::sync::{Arc, Mutex};

use stencilc_compiler::plan::{Backend, Request};
use stencilc_compiler::program::FieldId;
use stencilc_runtime::host::Usage;
use stencilc_runtime::{Executable, State, with_standard_arithmetic};

use crate::blow_up::Sentinel;
use crate::ranks::Ranks;
use crate::shortfall::LEAST_SECONDS;
use crate::{Checked, Error, Program, Result};

/// The state of one run, made by [`Program::start`].
///
/// A field that has been viewed stays at that address until [`Simulation::release`], even if the simulation is moved.
/// It holds the field's present values whenever no call is running steps, and may be written between such calls.
pub struct Simulation {
    program: Program,
    pub(crate) state: State,
    /// The fields over `t` that were loaded. The others are computed as steps need them, and have no storage.
    pub(crate) time_rows: Vec<(FieldId, u64)>,
    pub(crate) first_step: u64,
    /// The `t` of the checkpoint that it started from.
    pub(crate) resumed_at: Option<u64>,
    /// The `t` at which the whole run is over.
    pub(crate) end_step: u64,
    pub(crate) converged: bool,
    /// How often `until` has held.
    pub(crate) stops: u64,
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
        let (first_step, time_rows) = (setup.first_step, setup.time_rows.clone());
        let state = State::new(program.executable.clone(), setup).map_err(Error::run)?;
        let end_step = first_step.saturating_add(program.checked().steps());
        Ok(Simulation {
            program: program.clone(),
            state,
            time_rows,
            first_step,
            resumed_at: None,
            end_step,
            converged: false,
            stops: 0,
            sentinel: Arc::new(Mutex::new(Sentinel::new(program, first_step))),
        })
    }

    /// The program that it runs.
    pub fn program(&self) -> &Program {
        &self.program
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
            let is_long =
                self.program.compiled().seconds_per_step() * steps as f64 >= LEAST_SECONDS;
            let usage_before = if is_long { Usage::so_far() } else { None };
            let mut outcome = self.advance_watched(steps, &mut observer, &mut abandons)?;
            outcome.usage = usage_before.and_then(|before| Some(Usage::so_far()? - before));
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
        let seconds_per_step = self.program.compiled().seconds_per_step();
        let done = self.state.run_or_abandon(steps, observer, abandons);
        let done = done.map_err(|cause| self.checked().run_failure(cause))?;
        if done.steps > 0 {
            self.converged = done.converged;
            self.stops += u64::from(done.converged);
        }
        self.sentinel().note_steps(done.steps, done.seconds);
        Ok(Outcome {
            usage: None,
            steps: done.steps,
            seconds: done.seconds,
            cancelled: done.cancelled,
            predicted_seconds: done
                .predicted_seconds
                .unwrap_or(seconds_per_step * done.steps as f64),
        })
    }

    /// Fails if this many more steps cannot be done, as when a loaded field over `t` ends too soon.
    pub fn check_steps(&self, steps: u64) -> Result<()> {
        with_standard_arithmetic(|| self.state.check_steps(steps).map_err(Error::run))
    }

    pub(crate) fn checked(&self) -> &Checked {
        self.program.checked()
    }

    /// Whether this process writes the files, and speaks for all.
    pub(crate) fn is_first_rank(&self) -> bool {
        self.checked().ranks().is_none_or(Ranks::is_first)
    }

    pub(crate) fn assigned_fields(&self) -> Vec<FieldId> {
        self.checked().assigned_fields()
    }

    /// A simulation in the same state but for the records, which runs another compilation of the same program.
    pub(crate) fn copy_for(&self, program: &Program) -> Result<Simulation> {
        let sets = 0..self.checked().program().point_sets.len();
        let setup = stencilc_runtime::Inputs {
            points: sets
                .map(|set| (set, self.state.points(set).to_vec()))
                .collect(),
            time_rows: self.time_rows.clone(),
            first_step: self.step(),
            ..Default::default()
        };
        let mut copy = Simulation::allocate(program, setup)?;
        copy.copy_state_of(self);
        Ok(copy)
    }

    pub(crate) fn copy_for_the_interpreter(&self) -> Result<Simulation> {
        let request = Request {
            threads: 1,
            backend: Some(Backend::Reference),
            ..Request::default()
        };
        let mut program = self.program.clone();
        program.executable =
            Arc::new(Executable::new(self.checked().plan_here(request)?).map_err(Error::run)?);
        self.copy_for(&program)
    }

    /// Takes the fields, the scalars and the step of a simulation that this one is a copy of.
    pub(crate) fn copy_state_of(&mut self, other: &Simulation) {
        for field in other.stored_fields() {
            with_element!(other.checked().precision(), T => {
                self.state.peek_mut::<T>(field).assign(&other.state.peek(field))
            });
        }
        self.state
            .scalars_mut()
            .copy_from_slice(other.state.scalars());
        self.state.set_step(other.step());
    }

    pub(crate) fn is_stored(&self, field: FieldId) -> bool {
        self.checked().time_axis(field).is_none()
            || self.time_rows.iter().any(|&(loaded, _)| loaded == field)
    }

    pub(crate) fn stored_fields(&self) -> Vec<FieldId> {
        (0..self.checked().program().fields.len())
            .filter(|&field| self.is_stored(field))
            .collect()
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("program", &self.program)
            .field("step", &self.step())
            .finish_non_exhaustive()
    }
}
