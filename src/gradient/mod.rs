//! Differentiates whole runs.

mod adjoint;
mod differences;
mod end_state;
mod objective;
mod options;
mod refusals;
mod result;
mod run;

use std::ops::ControlFlow;

use stencilc_runtime::with_standard_arithmetic;

pub use self::objective::Objective;
pub use self::options::GradientOptions;
pub use self::result::Gradient;
use crate::{Inputs, Program, Result};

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
            let spec =
                checked.adjoint_spec(&objective.names(checked), wrt, &inputs.loaded_names()?)?;
            let terms =
                objective.read(checked, &inputs, options.steps.unwrap_or(checked.steps()))?;
            let derived = self.adjoints.get(spec, |spec| checked.derive(spec))?;
            derived.run(&mut inputs, &terms, options, &mut observer, None)
        })
    }
}
