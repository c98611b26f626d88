//! Reads and writes what a simulation holds, by name.

use ndarray::{Array2, ArrayD, ArrayViewD, ArrayViewMutD};
use stencilc_compiler::EntityRef;
use stencilc_compiler::program::{FieldId, IdRange, PointSetId, is_hidden};
use stencilc_files::destination::Destination;
use stencilc_files::element::Stored;
use stencilc_files::pieces::copy;

use stencilc_runtime::{State, with_standard_arithmetic};

use crate::program::names::Fields;
use crate::program::shapes::rows_of;
use crate::{Error, Kind, Result, Simulation, Storable};

const ONE: &[Kind] = &[Kind::Field];
const ONE_OR_A_LIST: &[Kind] = &[Kind::Field, Kind::List];

impl Simulation {
    /// A field's values, with its axes in their declared order. An item of a list is named as in `f[3]`, and a part of a
    /// complex field as in `z.real`.
    ///
    /// The view is not contiguous: rows are padded, and a last axis that is short or swept in order need not be the
    /// innermost.
    ///
    /// `T` must be [`Checked::type_of`](crate::Checked::type_of) the field. A field over `t` has a view only if it was
    /// loaded; for the others there is [`Simulation::tabulate`].
    pub fn field<T: Storable>(&self, name: &str) -> Result<ArrayViewD<'_, T>> {
        Ok(self.state.view(self.stored::<T>(name, ONE)?.start))
    }

    /// As [`Simulation::field`], for writing. The fields that started from this one are not computed again.
    pub fn field_mut<T: Storable>(&mut self, name: &str) -> Result<ArrayViewMutD<'_, T>> {
        let field = self.stored::<T>(name, ONE)?.start;
        self.sentinel().note_write();
        Ok(self.state.view_mut(field))
    }

    /// Says that no pointer into the views of a field or a list is in use any more. Runs need not then keep it at its
    /// address, which may save each of them a copy, until it is next viewed.
    pub fn release(&mut self, name: &str) -> Result<()> {
        for part in self.checked().parts(name) {
            for field in self.checked().find_fields(&part, ONE_OR_A_LIST)?.ids {
                self.state.take_back(field);
            }
        }
        self.sentinel().note_write();
        Ok(())
    }

    /// A copy of a field's values in C order, or of a list's, one item after the other.
    pub fn to_vec<T: Storable>(&self, name: &str) -> Result<Vec<T>> {
        let mut values = Vec::new();
        for field in self.stored::<T>(name, ONE_OR_A_LIST)? {
            let view = self.state.peek::<T>(field);
            let start = values.len();
            values.resize(start + view.len(), T::default());
            let contiguous = ArrayViewMutD::from_shape(view.raw_dim(), &mut values[start..])
                .expect("the lengths agree");
            copy(contiguous, view);
        }
        Ok(values)
    }

    /// Sets all values of a field or a list from a slice, in the order of [`Simulation::to_vec`].
    pub fn copy_from<T: Storable>(&mut self, name: &str, values: &[T]) -> Result<()> {
        let fields = self.stored::<T>(name, ONE_OR_A_LIST)?;
        let shape = [vec![fields.len()], self.state.shape(fields.start)].concat();
        let count: usize = shape.iter().product();
        if values.len() != count {
            return Err(Error::argument(format!(
                "`{name}` has {count} values, not {}",
                values.len()
            )));
        }
        // A fold with no early exit vectorises.
        self.before_writing(
            values
                .iter()
                .fold(true, |all, value| all & value.widened().is_finite()),
        );
        let items = ArrayViewD::from_shape(shape, values).expect("the lengths agree");
        for (field, item) in fields.zip(items.outer_iter()) {
            copy(self.state.peek_mut::<T>(field), item);
        }
        Ok(())
    }

    /// The values of a field that is computed over `t`, for `t` in `0..rows`.
    pub fn tabulate<T: Storable>(&self, name: &str, rows: u64) -> Result<ArrayD<T>> {
        let field = self.typed::<T>(name, ONE)?.start;
        if self.is_stored(field) {
            return Err(Error::argument(format!(
                "`{name}` is not computed over `t`"
            )));
        }
        let table = with_standard_arithmetic(|| self.state.tabulate(field, rows));
        table.map_err(|cause| self.checked().run_failure(cause))
    }

    /// The present value of a scalar.
    pub fn scalar(&self, name: &str) -> Result<f64> {
        Ok(self.state.scalars()[self.checked().index_of(name, Kind::Scalar)?])
    }

    /// Gives a scalar another value for the steps to come. What started from it is not computed again.
    ///
    /// ```
    /// let source = "grid x = 8  scalar rate = 1  field u  step { u += rate }";
    /// let mut sim = stencilc::compile(source, &Default::default())?.start()?;
    /// sim.run(2)?;
    /// sim.set_scalar("rate", 0.25)?;
    /// sim.run(2)?;
    /// assert_eq!(sim.field::<f64>("u")?[0], 2.5);
    /// # Ok::<(), stencilc::Error>(())
    /// ```
    pub fn set_scalar(&mut self, name: &str, value: f64) -> Result<()> {
        let scalar = self.checked().index_of(name, Kind::Scalar)?;
        self.before_writing(value.is_finite());
        self.state.scalars_mut()[scalar] = value;
        Ok(())
    }

    pub(super) fn before_writing(&mut self, is_finite: bool) {
        if !is_finite {
            // Without a look now, the new NaN would be blamed on the last steps. A failure is kept for the next run.
            let _ = self.check_finite();
        }
        self.sentinel().note_write();
    }

    /// Every row of a record so far, with the rows first, then the items of a list, its data axes, and then the points of
    /// a set or the grid's axes along which it varies. The values are exact in
    /// [`Checked::type_of`](crate::Checked::type_of) the record.
    pub fn record(&self, name: &str) -> Result<ArrayViewD<'_, f64>> {
        Ok(self.record_view(self.checked().index_of(name, Kind::Record)?))
    }

    /// The positions of a point set, one row each.
    pub fn points(&self, name: &str) -> Result<Array2<f64>> {
        let set = self.checked().index_of(name, Kind::Points)?;
        Ok(rows_of(
            self.state.points(PointSetId::new(set)),
            self.checked().program().grid.names.len(),
        ))
    }

    /// The fields and scalars that hold NaN or infinity, other than fields over `t`. It costs a pass over them.
    pub fn not_finite(&self) -> Vec<&str> {
        with_standard_arithmetic(|| {
            let declared = &self.checked().program().fields;
            let is_shown = |&id: &FieldId| {
                self.checked().time_axis(id).is_none() && !is_hidden(&declared[id].name)
            };
            let fields: Vec<FieldId> = FieldId::first(declared.len()).filter(is_shown).collect();
            let mut names = Vec::new();
            for (&field, census) in fields.iter().zip(self.state.census(&fields)) {
                if !census.is_finite() {
                    names.push(declared[field].name.as_str());
                }
            }
            for (name, value) in self.scalars() {
                if !value.is_finite() {
                    names.push(name);
                }
            }
            names
        })
    }

    /// The names and values of the scalars that the program declares.
    pub(crate) fn scalars(&self) -> impl Iterator<Item = (&str, f64)> {
        let declared = &self.checked().program().scalars;
        declared
            .iter()
            .zip(self.state.scalars())
            .filter(|(scalar, _)| !scalar.is_hidden())
            .map(|(scalar, &value)| (scalar.name.as_str(), value))
    }

    pub(crate) fn record_view(&self, index: usize) -> ArrayViewD<'_, f64> {
        let record = &self.program().compiled().program.records[index];
        let values = &self.state.records()[index];
        let mut shape = record.row_shape(|set| self.state.points(set).len());
        // A loaded set may have no points.
        let rows = values.len().checked_div(shape.iter().product());
        let taken = self.step() / record.every - self.first_step / record.every;
        shape.insert(0, rows.unwrap_or(taken as usize));
        ArrayViewD::from_shape(shape, values).expect("a record has whole rows")
    }

    /// This process's part of `fields`, to be loaded.
    pub(crate) fn destination<T: Stored>(
        &mut self,
        fields: &Fields,
    ) -> impl Destination<T> + use<'_, T> {
        Items {
            state: &mut self.state,
            first: fields.ids.start,
        }
    }

    /// The fields that `name` stands for. Fails unless they are stored as `T`.
    fn typed<T: Stored>(&self, name: &str, kinds: &[Kind]) -> Result<IdRange<FieldId>> {
        let fields = self.checked().find_fields(name, kinds)?;
        let held = self.checked().element_of(fields.ids.start);
        if held != T::TYPE {
            return Err(Error::argument(format!(
                "`{name}` holds {held}, not {}",
                T::TYPE
            )));
        }
        Ok(fields.ids)
    }

    /// As [`Simulation::typed`], and fails unless they are in memory.
    fn stored<T: Stored>(&self, name: &str, kinds: &[Kind]) -> Result<IdRange<FieldId>> {
        let fields = self.typed::<T>(name, kinds)?;
        self.check_stored(name, fields.start)?;
        Ok(fields)
    }

    pub(super) fn check_stored(&self, name: &str, field: FieldId) -> Result<()> {
        if !self.is_stored(field) {
            return Err(Error::argument(format!(
                "`{name}` is computed for each `t`, so it has no array unless it is loaded"
            )));
        }
        Ok(())
    }
}

/// A field or the items of a list, as a reader fills them.
struct Items<'a> {
    state: &'a mut State,
    first: FieldId,
}

impl<T: Stored> Destination<T> for Items<'_> {
    fn origin(&self) -> Vec<usize> {
        self.state.origin(self.first)
    }

    fn item(&mut self, at: usize) -> ArrayViewMutD<'_, T> {
        self.state.peek_mut(self.first.item(at))
    }
}
