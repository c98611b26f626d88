//! Collects the derivatives from where they lie when all has run.

use ndarray::ArrayD;
use stencilc_compiler::adjoint::{StateMap, adjoint_precision};
use stencilc_compiler::program::{Declared, Dimension, FieldId, Program};

use super::derivative::{Derivative, DerivativeValues};
use super::shapes::first_plane;
use super::tables::TableGradients;
use crate::state::State;

pub struct FinalAdjoints<'a> {
    pub forward: &'a State,
    /// The start program's, then the backward one's. The first that has an adjoint has all of it.
    pub states: [(&'a State, &'a StateMap); 2],
    pub tables: &'a TableGradients,
}

/// Whether each rank has only its own box of the derivative by a field. Every rank has all of any other.
pub fn is_distributed(program: &Program, field: FieldId) -> bool {
    let field = &program.fields[field];
    field.axes() == program.grid.has_axes()
        && !field.has(Dimension::Time)
        && field.point_set().is_none()
}

impl FinalAdjoints<'_> {
    /// `None` if no program has one.
    fn find(&self, independent: Declared) -> Option<(&State, Declared)> {
        let mut states = self.states.iter();
        states.find_map(|&(state, state_map)| Some((state, state_map.adjoint_of(independent)?)))
    }

    /// `shape` is that of the whole.
    pub fn derivative(&self, independent: Declared, shape: Vec<usize>) -> Derivative {
        let found = self.find(independent);
        let Declared::Field(id) = independent else {
            return Derivative::Scalar(match found {
                Some((state, Declared::Scalar(adjoint))) => state.scalars()[adjoint],
                _ => 0.0,
            });
        };
        let found = match found {
            Some((state, Declared::Field(adjoint))) => Some((state, adjoint)),
            _ => None,
        };
        let mut origin = self.forward.origin(id);
        let values = if is_distributed(&self.forward.compiled().program, id) {
            self.own_box(id, found)
        } else {
            origin.fill(0);
            self.whole(id, found, &shape)
        };
        Derivative::Field {
            shape,
            origin,
            values,
        }
    }

    fn own_box(&self, id: FieldId, found: Option<(&State, FieldId)>) -> DerivativeValues {
        let values = found.and_then(|(state, adjoint)| {
            let dimensions = &state.field(adjoint).dimensions;
            with_float!(state.field(adjoint), T => {
                let values = first_plane(self.forward.field(id), dimensions, state.peek::<T>(adjoint))?;
                Some(values.as_standard_layout().into_owned().into())
            })
        });
        values.unwrap_or_else(|| self.rounded(id, ArrayD::zeros(self.forward.shape(id))))
    }

    fn whole(
        &self,
        id: FieldId,
        found: Option<(&State, FieldId)>,
        shape: &[usize],
    ) -> DerivativeValues {
        let streamed = self.tables.get(&id).cloned();
        let mut sums = streamed.unwrap_or_else(|| ArrayD::zeros(shape));
        // The adjoint of a table over `t` has been taken after each step.
        if let Some((state, adjoint)) = found
            && !self.forward.field(id).has(Dimension::Time)
        {
            state.add_table_sums(self.forward, id, adjoint, sums.view_mut());
        }
        self.rounded(id, sums)
    }

    fn rounded(&self, id: FieldId, values: ArrayD<f64>) -> DerivativeValues {
        let precision = adjoint_precision(&self.forward.compiled().program, id);
        DerivativeValues::rounded(values, precision)
    }
}
