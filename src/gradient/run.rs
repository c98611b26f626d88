//! Runs the programs of a gradient in both directions, and checks what they give.

use std::ops::ControlFlow;
use std::time::Instant;

use ndarray::{ArrayViewD, Axis};
use stencilc_compiler::adjoint::{AdjointSpec, Dependent};
use stencilc_compiler::program::Declared;
use stencilc_runtime::reversal::{
    AdjointFault, MemoryBudget, ObjectiveTerm, ProgressTracker, Reversal,
};

use super::differences::Trials;
use super::end_state::EndState;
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
    has_met_steep_point: bool,
    /// If it was asked for.
    end_state: Option<EndState>,
}

/// What all the runs for one gradient share.
struct Runs<'a, 'i, 'p> {
    inputs: &'a mut Inputs<'i>,
    options: &'a GradientOptions,
    progress: &'a ProgressTracker<'p>,
}

impl Derived {
    /// `at_the_end` sees the state that the forward run has left, once the gradient has passed all checks. Until then
    /// the inputs may be read again, so nothing may replace them.
    pub(crate) fn run(
        &self,
        inputs: &mut Inputs<'_>,
        objective: &NamedTerms,
        options: &GradientOptions,
        observer: &mut dyn FnMut(u64, u64) -> ControlFlow<()>,
        at_the_end: Option<&mut dyn FnMut(&Simulation)>,
    ) -> Result<Gradient> {
        let progress = ProgressTracker::new(observer);
        let mut runs = Runs {
            inputs,
            options,
            progress: &progress,
        };
        let Reversed {
            mut gradient,
            terms,
            steps,
            has_met_steep_point,
            end_state,
            ..
        } = self.reverse(&mut runs, objective, at_the_end.is_some())?;
        let allows_nan = self.checked.options.allow_nan;
        let value = gradient.objective;
        if !allows_nan && let Some(independent) = gradient.first_not_finite() {
            drop((gradient, end_state));
            return Err(self.locate_fault(&mut runs, objective, independent, value));
        }

        if has_met_steep_point {
            let influence = self.influence()?;
            let uses = uses_of(objective);
            let traced = influence.reverse(&mut runs, &uses, false)?;
            if !allows_nan && let Some(independent) = traced.gradient.first_not_finite() {
                drop((gradient, end_state, traced));
                return Err(influence.locate_fault(&mut runs, &uses, independent, value));
            }
            gradient.recomputed_steps += traced.steps + traced.gradient.recomputed_steps;
            for (derivative, influence) in gradient
                .derivatives
                .iter_mut()
                .zip(&traced.gradient.derivatives)
            {
                derivative.mark_unknown(influence);
            }
        }

        let mut trials = Trials {
            derived: self,
            program: gradient.sim.program(),
            inputs: runs.inputs,
            terms: &terms,
            progress: &progress,
            original: &gradient.sim,
            objective: gradient.objective,
            steps,
            most_steps: options.steps.unwrap_or(self.checked.steps()),
            repeated_steps: 0,
        };
        trials.check(&gradient.derivatives)?;
        let repeated_steps = trials.repeated_steps;
        gradient.recomputed_steps += repeated_steps;

        if let (Some(end_state), Some(at_the_end)) = (end_state, at_the_end) {
            end_state.restore(&mut gradient.sim);
            at_the_end(&gradient.sim);
        }
        Ok(gradient)
    }

    /// The error for a derivative that is not finite. Runs are deterministic, so another one with probes meets the same
    /// faults. `value` is the objective's.
    fn locate_fault(
        &self,
        runs: &mut Runs,
        objective: &NamedTerms,
        independent: Declared,
        value: f64,
    ) -> Error {
        let spec = AdjointSpec {
            locates_faults: true,
            ..self.spec.clone()
        };
        let probed = match self.checked.derive(spec) {
            Ok(probed) => probed,
            Err(failure) => return failure,
        };
        match probed.reverse(runs, objective, false) {
            Ok(again) => probed.refuse_not_finite(independent, &again.faults, value),
            Err(failure) => failure,
        }
    }

    /// Runs in both directions.
    fn reverse<'a>(
        &self,
        runs: &mut Runs,
        objective: &'a NamedTerms,
        keeps_end_state: bool,
    ) -> Result<Reversed<'a>> {
        let program = Program::new(
            self.checked.clone(),
            self.executables.forward.clone(),
            self.compile_seconds,
        );
        let mut sim = runs.inputs.start(&program)?;
        let first_step = sim.step();
        let (reversal, forward_seconds) = self.run_forward(&program, &mut sim, runs)?;
        let steps = reversal.outcome.steps;

        let terms = split_terms(objective, &sim, first_step)?;
        let mut report = sim.report(&Outcome {
            steps,
            ..Outcome::default()
        });
        let end_state = keeps_end_state.then(|| EndState::of(&sim)).transpose()?;

        let independents = self.spec.independents.clone();
        let compiled = program.compiled();
        let started = Instant::now();
        let raw = reversal.finish(&mut sim.state, &terms, &independents, runs.progress);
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
            derivatives: raw.derivatives,
        };
        Ok(Reversed {
            gradient,
            terms,
            steps,
            faults: raw.faults,
            has_met_steep_point: raw.has_met_steep_point,
            end_state,
        })
    }

    /// Also gives the seconds that it took. A blow-up is an error, as in any run, and so is an idle feedback loop.
    fn run_forward(
        &self,
        program: &Program,
        sim: &mut Simulation,
        runs: &mut Runs,
    ) -> Result<(Reversal<'_>, f64)> {
        let Runs {
            inputs,
            options,
            progress,
        } = runs;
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

/// An objective with a weight of 1 for each value that this one uses. A fit uses even those that match its data.
fn uses_of(objective: &NamedTerms) -> NamedTerms {
    let mut uses = Vec::new();
    for (name, term) in objective {
        let term = match term {
            ObjectiveTerm::Dot(weights) => {
                ObjectiveTerm::Dot(weights.mapv(|weight| f64::from(weight != 0.0)))
            }
            ObjectiveTerm::Sum | ObjectiveTerm::Fit(_) => ObjectiveTerm::Sum,
        };
        uses.push((name.clone(), term));
    }
    uses
}

/// Also checks the objective's arrays against what the run from `first_step` has left.
fn split_terms<'a>(
    objective: &'a NamedTerms,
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
