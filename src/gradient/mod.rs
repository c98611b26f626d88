//! Differentiates whole runs.

mod adjoint;
mod objective;
mod result;

use std::ops::ControlFlow;
use std::time::Instant;

use ndarray::Axis;
use stencilc_runtime::reversal::{Budget, Pace, Reversal};
use stencilc_runtime::with_standard_arithmetic;

pub use self::objective::Objective;
use self::objective::{Named, Terms};
pub use self::result::Gradient;
use crate::derived::Derived;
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
            with_standard_arithmetic(|| crate::spelling::bytes(text)).map_err(Error::argument)?,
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
            let question = checked.question(&objective.names(), wrt, &inputs.loaded_names()?)?;
            let terms =
                objective.read(checked, &inputs, options.steps.unwrap_or(checked.steps()))?;
            let derived = self
                .adjoints
                .get(question, |question| checked.derive(question))?;
            derived.run(&mut inputs, &terms, options, &mut observer, |_| ())
        })
    }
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
        let program = Program::new(
            self.checked.clone(),
            self.executables.forward.clone(),
            self.compile_seconds,
        );
        let (checked, compiled) = (program.checked(), program.compiled());
        let mut sim = inputs.start(&program)?;
        let (steps, first_step) = (options.steps.unwrap_or(checked.steps()), sim.step());
        let budget = Budget {
            bytes: options.memory,
            ranks_on_node: checked
                .sharing
                .request(&checked.options)
                .ranks_per_node
                .max(1),
            memory_bytes_a_second: checked.machine().0.memory_bandwidth(compiled.workers()),
        };
        let (pace, started) = (Pace::new(observer), Instant::now());
        let reversal = Reversal::begin(&self.executables, &mut sim.state, steps, &budget, &pace);
        let reversal = reversal.map_err(|cause| checked.run_failure(cause))?;
        let (forward, forward_seconds) = (reversal.outcome, started.elapsed().as_secs_f64());
        sim.converged = forward.converged;

        let mut terms = Vec::new();
        for (name, term) in objective {
            let Named { parts, is_list } = checked.output_named(name)?;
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
                    forward.steps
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
        let mut report = sim.report(&Outcome {
            steps: forward.steps,
            ..Outcome::default()
        });
        at_the_end(&sim);

        let (by, started) = (self.question.by.clone(), Instant::now());
        with_element!(checked.precision(), T => {
            let found = reversal.finish::<T>(&mut sim.state, &terms, &by, &pace).map_err(Error::run)?;
            report.measured.seconds = forward_seconds + started.elapsed().as_secs_f64();
            report.measured.mlups = mlups(compiled, forward.steps, report.measured.seconds);
            let step_seconds = found.predicted_seconds / forward.steps.max(1) as f64;
            report.predicted = Predicted::with_step(compiled, forward.steps, step_seconds);
            let (objective, recomputed_steps) = (found.objective, found.recomputed_steps);
            Ok(Gradient { objective, report, recomputed_steps, sim, by, derivatives: Box::new(found.derivatives) })
        })
    }
}
