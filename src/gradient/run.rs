//! Runs the programs of a gradient in both directions, and checks what they give.

use std::ops::ControlFlow;
use std::time::Instant;

use ndarray::{ArrayViewD, Axis};
use stencilc_compiler::adjoint::{AdjointSpec, Dependent};
use stencilc_runtime::reversal::{
    AdjointFault, MemoryBudget, ObjectiveTerm, ProgressTracker, Reversal,
};

use super::differences::Trials;
use super::objective::{NamedParts, NamedTerms};
use super::options::GradientOptions;
use super::refusals::Unconfirmed;
use super::result::Gradient;
use crate::blow_up::Restart;
use crate::program::derived::Derived;
use crate::report::{Predicted, mlups};
use crate::{Error, Inputs, Outcome, Program, Result, Simulation};

/// The objective as the runtime takes it. Each item of a list is a term of its own.
type SplitTerms<'a> = Vec<(Dependent, ObjectiveTerm<ArrayViewD<'a, f64>>)>;

/// A run in both directions, whose gradient is not yet checked.
struct Reversed<'a> {
    gradient: Gradient,
    terms: SplitTerms<'a>,
    /// Of the forward run.
    steps: u64,
    faults: Vec<AdjointFault>,
}

impl Derived {
    /// `at_the_end` sees the state that the forward run leaves.
    pub(crate) fn run(
        &self,
        inputs: &mut Inputs<'_>,
        objective: &NamedTerms<'_>,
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
            && let Some(independent) = gradient.first_not_finite()
        {
            drop(gradient);
            // Runs are deterministic, so a second one with probes meets the same faults.
            let probed = self.checked.derive(AdjointSpec {
                locates_faults: true,
                ..self.spec.clone()
            })?;
            let again = probed.reverse(inputs, objective, options, &progress, |_| ())?;
            return Err(probed.refuse_not_finite(
                independent,
                &again.faults,
                again.gradient.objective,
            ));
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

    /// Runs in both directions.
    fn reverse<'a>(
        &self,
        inputs: &mut Inputs<'_>,
        objective: &'a NamedTerms<'_>,
        options: &GradientOptions,
        progress: &ProgressTracker,
        at_the_end: impl FnOnce(&Simulation),
    ) -> Result<Reversed<'a>> {
        let program = Program::new(
            self.checked.clone(),
            self.executables.forward.clone(),
            self.compile_seconds,
        );
        let mut sim = inputs.start(&program)?;
        let first_step = sim.step();
        let (reversal, forward_seconds) =
            self.run_forward(&program, &mut sim, inputs, options, progress)?;
        let steps = reversal.outcome.steps;

        let terms = split_terms(objective, &sim, first_step)?;
        let mut report = sim.report(&Outcome {
            steps,
            ..Outcome::default()
        });
        at_the_end(&sim);

        let independents = self.spec.independents.clone();
        let compiled = program.compiled();
        let started = Instant::now();
        with_element!(self.checked.precision(), T => {
            let raw = reversal.finish::<T>(&mut sim.state, &terms, &independents, progress);
            let raw = raw.map_err(Error::run)?;
            report.measured.seconds = forward_seconds + started.elapsed().as_secs_f64();
            report.measured.mlups = mlups(compiled, steps, report.measured.seconds);
            let step_seconds = raw.predicted_seconds / steps.max(1) as f64;
            report.predicted = Predicted::with_step(compiled, steps, step_seconds);
            let gradient = Gradient {
                objective: raw.objective,
                report,
                recomputed_steps: raw.recomputed_steps,
                sim,
                independents,
                derivatives: Box::new(raw.derivatives),
            };
            Ok(Reversed { gradient, terms, steps, faults: raw.faults })
        })
    }

    /// Also gives the seconds that it took. A blow-up is an error, as in any run, and so is an idle feedback loop.
    fn run_forward(
        &self,
        program: &Program,
        sim: &mut Simulation,
        inputs: &mut Inputs<'_>,
        options: &GradientOptions,
        progress: &ProgressTracker,
    ) -> Result<(Reversal<'_>, f64)> {
        let checked = program.checked();
        let steps = options.steps.unwrap_or(checked.steps());
        let first_step = sim.step();
        let workers = program.compiled().workers();
        let budget = MemoryBudget {
            bytes: options.memory,
            ranks_on_node: checked
                .sharing
                .request(&checked.options)
                .ranks_per_node
                .max(1),
            memory_bytes_a_second: checked.machine().0.memory_bandwidth(workers).0,
        };
        sim.sentinel().keep_no_copies();
        sim.watch_from_here()?;
        let restart: &mut Restart = &mut |program| Ok(inputs.start(program)?.state);

        let started = Instant::now();
        let reversal = Reversal::begin(&self.executables, &mut sim.state, steps, &budget, progress);
        let seconds = started.elapsed().as_secs_f64();
        let reversal = match reversal {
            Ok(reversal) => reversal,
            Err(cause) => {
                sim.sentinel().note_steps(sim.step() - first_step, seconds);
                return Err(sim.sentinel().explain(
                    &sim.state,
                    checked.run_failure(cause),
                    Some(restart),
                ));
            }
        };
        sim.sentinel().note_steps(reversal.outcome.steps, seconds);
        sim.sentinel().look(&sim.state, Some(restart))?;
        sim.converged = reversal.outcome.converged;
        if let Some(idle) = reversal.idle_loop() {
            let feedback_loop = &self.executables.links.feedback_loops[idle.feedback_loop];
            return Err(self.refuse_loop(feedback_loop, Unconfirmed::NoPass(idle.step)));
        }
        Ok((reversal, seconds))
    }
}

/// Also checks the objective's arrays against what the run from `first_step` has left.
fn split_terms<'a>(
    objective: &'a NamedTerms<'_>,
    sim: &Simulation,
    first_step: u64,
) -> Result<SplitTerms<'a>> {
    let mut terms = Vec::new();
    for (name, term) in objective {
        let NamedParts { parts, is_list } = sim.checked().dependent_named(name)?;
        let mut shape = sim.state.shape_of(parts[0], first_step);
        if is_list {
            shape.insert(0, parts.len());
        }
        if let Some(array) = term.array()
            && array.shape() != shape
        {
            return Err(Error::argument(format!(
                "the objective's array for `{name}` has the shape {:?}, but the run of {} steps left {shape:?}",
                array.shape(),
                sim.step() - first_step
            )));
        }
        for (item, dependent) in parts.into_iter().enumerate() {
            let view = match term.array() {
                Some(array) if is_list => Some(array.index_axis(Axis(0), item)),
                Some(array) => Some(array.view()),
                None => None,
            };
            terms.push((dependent, term.with(view)));
        }
    }
    Ok(terms)
}
