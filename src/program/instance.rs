//! A compiled program with the sizes that its inputs gave it, from which further states can be made.

use std::sync::Arc;

use stencilc_compiler::plan::{ExecutorKind, Request};
use stencilc_compiler::program::FieldId;
use stencilc_files::with_stored;
use stencilc_runtime::{Executable, State};

use crate::{Checked, Error, Program, Result};

#[derive(Clone)]
pub(crate) struct Instance {
    pub program: Program,
    /// The fields over `t` that were loaded, with their rows. The others are computed as steps need them.
    pub time_rows: Vec<(FieldId, u64)>,
}

impl Instance {
    pub fn checked(&self) -> &Checked {
        self.program.checked()
    }

    /// Whether a state holds all values of the field.
    pub fn is_stored(&self, field: FieldId) -> bool {
        self.checked().time_axis(field).is_none()
            || self.time_rows.iter().any(|&(loaded, _)| loaded == field)
    }

    pub fn stored_fields(&self) -> Vec<FieldId> {
        let fields = self.checked().program().field_ids();
        fields.filter(|&field| self.is_stored(field)).collect()
    }

    /// The same program as the interpreter runs it.
    pub fn interpreted(&self) -> Result<Instance> {
        let request = Request {
            threads: 1,
            executor: ExecutorKind::Interpreter,
            ..Request::default()
        };
        let compiled = self.checked().plan_here(request)?;
        let mut instance = self.clone();
        instance.program.executable = Arc::new(Executable::new(compiled).map_err(Error::run)?);
        Ok(instance)
    }

    /// A state of this instance that equals `original`, which may be of another compilation, but has no records.
    pub fn copy_of(&self, original: &State) -> Result<State> {
        let sets = self.checked().program().point_set_ids();
        let setup = stencilc_runtime::Inputs {
            points: sets
                .map(|set| (set, original.points(set).to_vec()))
                .collect(),
            time_rows: self.time_rows.clone(),
            first_step: original.step(),
            ..Default::default()
        };
        let mut copy = State::new(self.program.executable.clone(), setup).map_err(Error::run)?;
        self.copy_values(original, &mut copy);
        Ok(copy)
    }

    /// Copies the fields, the scalars and the step.
    pub fn copy_values(&self, from: &State, to: &mut State) {
        for field in self.stored_fields() {
            with_stored!(self.checked().element_of(field), T => to.peek_mut::<T>(field).assign(&from.peek(field)));
        }
        to.scalars_mut().copy_from_slice(from.scalars());
        to.set_step(from.step());
    }
}
