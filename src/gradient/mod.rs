//! Differentiates whole runs.

mod adjoint;
mod differences;
mod objective;
mod refusals;
mod result;

use std::ops::ControlFlow;
use std::time::Instant;

use ndarray::{ArrayViewD, Axis};
use stencilc_compiler::adjoint::{AdjointSpec, Dependent};
use stencilc_runtime::reversal::{Fault, MemoryBudget, ObjectiveTerm, ProgressTracker, Reversal};
use stencilc_runtime::with_standard_arithmetic;

use self::differences::Trials;
pub use self::objective::Objective;
use self::objective::{Named, Terms};
use self::refusals::Unconfirmed;
pub use self::result::Gradient;
use crate::blow_up::Restart;
use crate::program::derived::Derived;
use crate::report::{Predicted, mlups};
use crate::{Error, Inputs, Outcome, Program, Result, Simulation};

/// What [`Program::gradient`] may be told beyond the objective.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GradientOptions {
    /// The most bytes that stored states may take, without padding. The default is half of what is free. Less memory
    /// costs time, and never changes a bit of the result.
    pub memory: Option<u64>,
    /// In place of [`Checked::steps`](crate::Checked::steps).
    pub steps: Option<u64>,
}

impl GradientOptions {
    /// Sets the memory from text as `--memory` takes it, such as `2G`.
    pub fn set_memory(&mut self, text: &str) -> Result<()> {
        self.memory = Some(
            with_standard_arithmetic(|| crate::options::spelling::bytes(text))
                .map_err(Error::argument)?,
        );
        Ok(())
    }
}

impl Program {
    /// Does a whole run from `inputs`, and gives the objective's derivatives by the start values that `wrt` names.
    ///
    /// What starts from one of those is followed, unless it is loaded. The adjoint is compiled on the first call, and
    /// kept for later ones with the same names.
    ///
    /// A derivative that is not finite is an error, unless the options allow NaN. So is one through a method like
    /// conjugate gradients, if further runs do not confirm it.
    ///
    /// ```
    /// use stencilc::{Inputs, Objective};
    ///
    /// let source = "grid x = 4  steps 3  scalar rate = 2  field u = 1  step { u *= rate }";
    /// let program = stencilc::compile(source, &Default::default())?;
    /// let gradient = program.gradient(Inputs::new(), Objective::new().sum("u"), &["u", "rate"], &Default::default())?;
    /// assert_eq!(gradient.objective, 32.0);
    /// assert_eq!(gradient.field::<f64>("u")?[0], 8.0);
    /// assert_eq!(gradient.scalar("rate")?, 48.0);
    /// # Ok::<(), stencilc::Error>(())
    /// ```
    pub fn gradient(
        &self,
        inputs: Inputs<'_>,
        objective: &Objective<'_>,
        wrt: &[&str],
        options: &GradientOptions,
    ) -> Result<Gradient> {
        self.gradient_observed(inputs, objective, wrt, options, |_, _| {
            ControlFlow::Continue(())
        })
    }

    /// As [`Program::gradient`]. `observer` gets the steps done in either direction and how many there will be, as far
    /// as that is known. It is called very often, and may end the call with an error.
    pub fn gradient_observed(
        &self,
        mut inputs: Inputs<'_>,
        objective: &Objective<'_>,
        wrt: &[&str],
        options: &GradientOptions,
        mut observer: impl FnMut(u64, u64) -> ControlFlow<()>,
    ) -> Result<Gradient> {
        with_standard_arithmetic(|| {
            let checked = self.checked();
            checked.check_inputs(&inputs)?;
            let spec = checked.adjoint_spec(&objective.names(), wrt, &inputs.loaded_names()?)?;
            let terms =
                objective.read(checked, &inputs, options.steps.unwrap_or(checked.steps()))?;
            let derived = self.adjoints.get(spec, |spec| checked.derive(spec))?;
            derived.run(&mut inputs, &terms, options, &mut observer, |_| ())
        })
    }
}

/// Each item of a list is a term of its own.
type Parts<'a> = Vec<(Dependent, ObjectiveTerm<ArrayViewD<'a, f64>>)>;

/// A run in both directions, whose gradient is not yet checked.
struct Reversed<'a> {
    gradient: Gradient,
    terms: Parts<'a>,
    /// Of the forward run.
    steps: u64,
    faults: Vec<Fault>,
}

impl Derived {
    /// `at_the_end` sees the state that the forward run leaves.
    pub(crate) fn run(
        &self,
        inputs: &mut Inputs<'_>,
        objective: &Terms<'_>,
        options: &GradientOptions,
        observer: &mut dyn FnMut(u64, u64) -> ControlFlow<()>,
        at_the_end: impl FnOnce(&Simulation),
    ) -> Result<Gradient> {
        let progress = ProgressTracker::new(observer);
        let Reversed {
            mut gradient,
            terms,
            steps,
            ..
        } = self.reverse(inputs, objective, options, &progress, at_the_end)?;
        if !self.checked.options.allow_nan
            && let Some(input) = gradient.first_not_finite()
        {
            drop(gradient);
            // Runs are deterministic, so a second one with probes meets the same faults.
            let probed = self.checked.derive(AdjointSpec {
                locates_faults: true,
                ..self.spec.clone()
            })?;
            let again = probed.reverse(inputs, objective, options, &progress, |_| ())?;
            return Err(probed.refuse_not_finite(input, &again.faults, again.gradient.objective));
        }

        let mut trials = Trials {
            derived: self,
            program: gradient.sim.program(),
            inputs,
            terms: &terms,
            progress: &progress,
            original: &gradient.sim,
            objective: gradient.objective,
            steps,
            most_steps: options.steps.unwrap_or(self.checked.steps()),
            repeated_steps: 0,
        };
        with_element!(self.checked.precision(), T => trials.check(gradient.all::<T>()))?;
        let repeated_steps = trials.repeated_steps;
        gradient.recomputed_steps += repeated_steps;
        Ok(gradient)
    }

    fn reverse<'a>(
        &self,
        inputs: &mut Inputs<'_>,
        objective: &'a Terms<'_>,
        options: &GradientOptions,
        progress: &ProgressTracker,
        at_the_end: impl FnOnce(&Simulation),
    ) -> Result<Reversed<'a>> {
        let program = Program::new(
            self.checked.clone(),
            self.executables.forward.clone(),
            self.compile_seconds,
        );
        let (checked, compiled) = (program.checked(), program.compiled());
        let mut sim = inputs.start(&program)?;
        let (steps, first_step) = (options.steps.unwrap_or(checked.steps()), sim.step());
        let budget = MemoryBudget {
            bytes: options.memory,
            ranks_on_node: checked
                .sharing
                .request(&checked.options)
                .ranks_per_node
                .max(1),
            memory_bytes_a_second: checked.machine().0.memory_bandwidth(compiled.workers()).0,
        };
        sim.sentinel().keep_no_copies();
        sim.watch_from_here()?;
        let restart: &mut Restart = &mut |program| Ok(inputs.start(program)?.state);
        let started = Instant::now();
        let reversal = Reversal::begin(&self.executables, &mut sim.state, steps, &budget, progress);
        let reversal = reversal.map_err(|cause| {
            sim.sentinel()
                .note_steps(sim.step() - first_step, started.elapsed().as_secs_f64());
            sim.sentinel()
                .explain(&sim.state, checked.run_failure(cause), Some(restart))
        })?;
        let (forward, forward_seconds) = (reversal.outcome, started.elapsed().as_secs_f64());
        sim.sentinel().note_steps(forward.steps, forward_seconds);
        sim.sentinel().look(&sim.state, Some(restart))?;
        sim.converged = forward.converged;
        if let Some(idle) = reversal.idle_loop() {
            let iteration = &self.executables.links.iterations[idle.iteration];
            return Err(self.refuse_iteration(iteration, Unconfirmed::NoPass(idle.step)));
        }

        let terms = parts_of(objective, &sim, first_step)?;
        let mut report = sim.report(&Outcome {
            steps: forward.steps,
            ..Outcome::default()
        });
        at_the_end(&sim);

        let (by, started) = (self.spec.independents.clone(), Instant::now());
        with_element!(checked.precision(), T => {
            let found = reversal.finish::<T>(&mut sim.state, &terms, &by, progress).map_err(Error::run)?;
            report.measured.seconds = forward_seconds + started.elapsed().as_secs_f64();
            report.measured.mlups = mlups(compiled, forward.steps, report.measured.seconds);
            let step_seconds = found.predicted_seconds / forward.steps.max(1) as f64;
            report.predicted = Predicted::with_step(compiled, forward.steps, step_seconds);
            let (objective, recomputed_steps) = (found.objective, found.recomputed_steps);
            let derivatives = Box::new(found.derivatives);
            let gradient = Gradient { objective, report, recomputed_steps, sim, by, derivatives };
            Ok(Reversed { gradient, terms, steps: forward.steps, faults: found.faults })
        })
    }
}

/// Checks the objective's arrays against what the run from `first_step` has left.
fn parts_of<'a>(objective: &'a Terms<'_>, sim: &Simulation, first_step: u64) -> Result<Parts<'a>> {
    let mut terms = Vec::new();
    for (name, term) in objective {
        let Named { parts, is_list } = sim.checked().output_named(name)?;
        let shape = [
            is_list.then_some(parts.len()).as_slice(),
            &sim.state.shape_of(parts[0], first_step),
        ]
        .concat();
        if let Some(found) = term
            .array()
            .map(|array| array.shape())
            .filter(|found| *found != shape)
        {
            return Err(Error::argument(format!(
                "the objective's array for `{name}` has the shape {found:?}, but the run of {} steps left {shape:?}",
                sim.step() - first_step
            )));
        }
        for (item, output) in parts.into_iter().enumerate() {
            let part = term.array().map(|all| {
                if is_list {
                    all.index_axis(Axis(0), item)
                } else {
                    all.view()
                }
            });
            terms.push((output, term.with(part)));
        }
    }
    Ok(terms)
}
