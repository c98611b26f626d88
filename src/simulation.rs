//! One run of a program: its fields, its records and its step.

use std::fmt;
use std::ops::{AddAssign, ControlFlow};

use ndarray::{Array2, ArrayD, ArrayViewD, ArrayViewMutD};
use stencilc_compiler::program::FieldId;
use stencilc_runtime::State;

use crate::shapes::rows_of;
use crate::{Checked, Element, Error, Kind, Precision, Program, Result};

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
    /// The `t` at which the whole run is over.
    pub(crate) end_step: u64,
    pub(crate) converged: bool,
    /// How often `until` has held.
    pub(crate) stops: u64,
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
}

impl AddAssign for Outcome {
    fn add_assign(&mut self, later: Outcome) {
        *self = Outcome { steps: self.steps + later.steps, seconds: self.seconds + later.seconds, ..later };
    }
}

impl Simulation {
    /// With fields that are still zero.
    pub(crate) fn allocate(program: &Program, mut setup: stencilc_runtime::Inputs) -> Result<Simulation> {
        setup.cluster = program.checked().ranks().map(|ranks| ranks.cluster.clone());
        let (first_step, time_rows) = (setup.first_step, setup.time_rows.clone());
        let state = State::new(program.executable.clone(), setup).map_err(Error::run)?;
        let end_step = first_step.saturating_add(program.checked().steps());
        Ok(Simulation { program: program.clone(), state, time_rows, first_step, end_step, converged: false, stops: 0 })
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
        if self.converged { 0 } else { self.end_step.saturating_sub(self.step()) }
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
    pub fn advance(&mut self, steps: u64, mut observer: impl FnMut(u64) -> ControlFlow<()>) -> Result<Outcome> {
        self.check_steps(steps)?;
        let done = self.state.run(steps, &mut observer).map_err(Error::run)?;
        if done.steps > 0 {
            self.converged = done.converged;
            self.stops += u64::from(done.converged);
        }
        Ok(Outcome { steps: done.steps, seconds: done.seconds, cancelled: done.cancelled })
    }

    /// Fails if this many more steps cannot be done, as when a loaded field over `t` ends too soon.
    pub fn check_steps(&self, steps: u64) -> Result<()> {
        self.state.check_steps(steps).map_err(Error::run)
    }

    /// A field's values, with its axes in their declared order. Rows are padded, so the view is not contiguous.
    ///
    /// `T` must be the program's precision. A field over `t` has a view only if it was loaded; for the others there
    /// is [`Simulation::tabulate`].
    pub fn field<T: Element>(&self, name: &str) -> Result<ArrayViewD<'_, T>> {
        Ok(self.state.view(self.stored_field::<T>(name)?))
    }

    /// As [`Simulation::field`], for writing. The fields that started from this one are not computed again.
    pub fn field_mut<T: Element>(&mut self, name: &str) -> Result<ArrayViewMutD<'_, T>> {
        let field = self.stored_field::<T>(name)?;
        Ok(self.state.view_mut(field))
    }

    /// Says that no pointer into a field's views is in use any more. Runs need not then keep the field at its
    /// address, which may save each of them a copy, until it is next viewed.
    pub fn release(&mut self, name: &str) -> Result<()> {
        self.state.take_back(self.checked().find(name, &[Kind::Field])?.1);
        Ok(())
    }

    /// A copy of a field's values in C order.
    pub fn to_vec<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        Ok(self.state.peek::<T>(self.stored_field::<T>(name)?).iter().copied().collect())
    }

    /// Sets all of a field's values from a slice in C order.
    pub fn copy_from<T: Element>(&mut self, name: &str, values: &[T]) -> Result<()> {
        let field = self.stored_field::<T>(name)?;
        let mut field = self.state.peek_mut::<T>(field);
        if values.len() != field.len() {
            return Err(Error::argument(format!("`{name}` has {} values, not {}", field.len(), values.len())));
        }
        let values = ArrayViewD::from_shape(field.raw_dim(), values).expect("the lengths agree");
        field.assign(&values);
        Ok(())
    }

    /// The values of a field that is computed over `t`, for `t` in `0..rows`.
    pub fn tabulate<T: Element>(&self, name: &str, rows: u64) -> Result<ArrayD<T>> {
        match self.typed_field::<T>(name)? {
            field if self.is_stored(field) => Err(Error::argument(format!("`{name}` is not computed over `t`"))),
            field => self.state.tabulate(field, rows).map_err(Error::run),
        }
    }

    /// Every row of a record so far, with the shape (rows,) or (rows, points). Samples at points are exact in the
    /// program's precision.
    pub fn record(&self, name: &str) -> Result<ArrayViewD<'_, f64>> {
        Ok(self.record_view(self.checked().find(name, &[Kind::Record])?.1))
    }

    /// The positions of a point set, one row each.
    pub fn points(&self, name: &str) -> Result<Array2<f64>> {
        let set = self.checked().find(name, &[Kind::Points])?.1;
        Ok(rows_of(self.state.points(set), self.checked().program().grid.names.len()))
    }

    /// The fields that hold NaN or infinity, other than those over `t`. It costs a pass over them.
    pub fn not_finite(&self) -> Vec<&str> {
        let fields = self.checked().program().fields.iter().enumerate();
        let is_broken = |id| self.checked().time_axis(id).is_none() && !self.state.summary(id).finite;
        fields.filter(|&(id, _)| is_broken(id)).map(|(_, field)| field.name.as_str()).collect()
    }

    pub(crate) fn checked(&self) -> &Checked {
        self.program.checked()
    }

    pub(crate) fn is_stored(&self, field: FieldId) -> bool {
        self.checked().time_axis(field).is_none() || self.time_rows.iter().any(|&(loaded, _)| loaded == field)
    }

    pub(crate) fn stored_fields(&self) -> Vec<FieldId> {
        (0..self.checked().program().fields.len()).filter(|&field| self.is_stored(field)).collect()
    }

    pub(crate) fn record_view(&self, index: usize) -> ArrayViewD<'_, f64> {
        let (record, values) = (&self.program.compiled().program.records[index], &self.state.records()[index]);
        let shape = match record.set.map(|set| self.state.points(set).len()) {
            None => vec![values.len()],
            Some(0) => vec![(self.step() / record.every - self.first_step / record.every) as usize, 0],
            Some(width) => vec![values.len() / width, width],
        };
        ArrayViewD::from_shape(shape, values).expect("a record has whole rows")
    }

    fn typed_field<T: Element>(&self, name: &str) -> Result<FieldId> {
        let field = self.checked().find(name, &[Kind::Field])?.1;
        match (self.checked().precision(), Precision::of(T::PRECISION)) {
            (held, asked) if held == asked => Ok(field),
            (held, asked) => Err(Error::argument(format!("`{name}` holds {held}, not {asked}"))),
        }
    }

    fn stored_field<T: Element>(&self, name: &str) -> Result<FieldId> {
        match self.typed_field::<T>(name)? {
            field if self.is_stored(field) => Ok(field),
            _ => Err(Error::argument(format!(
                "`{name}` is computed for each `t`, so it has no array unless it is loaded"
            ))),
        }
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation").field("program", &self.program).field("step", &self.step()).finish_non_exhaustive()
    }
}
