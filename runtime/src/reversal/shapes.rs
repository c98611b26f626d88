//! How the arrays of a gradient lie in those of a state.

use ndarray::{ArrayBase, IxDyn, RawData};
use stencilc_compiler::adjoint::Dependent;
use stencilc_compiler::program::{Declared, Dimension, Field, FieldId};
use stencilc_compiler::region::Axis;

use crate::state::State;

impl State {
    /// The whole shape of a dependent of a run that began at `first_step`. A record of one number has rows of no axis.
    pub fn shape_of(&self, dependent: Dependent, first_step: u64) -> Vec<usize> {
        let program = &self.compiled().program;
        match dependent {
            Dependent::State(Declared::Scalar(_)) => Vec::new(),
            Dependent::State(Declared::Field(id)) => {
                let field = &program.fields[id];
                let mut shape = Vec::new();
                for (dimension, stored) in field.dimensions.iter().zip(self.shape(id)) {
                    shape.push(match *dimension {
                        Dimension::Axis(axis) => field.span.extent()[axis] as usize,
                        Dimension::Time if self.site.computed_tables.contains(&id) => {
                            self.step as usize
                        }
                        _ => stored,
                    });
                }
                shape
            }
            Dependent::Record(record) => {
                let record = &program.records[record];
                let rows = (self.step / record.every - first_step / record.every) as usize;
                [vec![rows], record.row_shape(|set| self.points(set).len())].concat()
            }
        }
    }

    /// Whether this is the first of the ranks that hold the same part of a table. Only that one counts it.
    pub(super) fn is_first_holder_of(&self, field: FieldId) -> bool {
        let compiled = self.compiled();
        let has_axis = self.buffer(field).spec.axes;
        let owned = compiled
            .shares
            .owned(compiled.rank, compiled.program.grid.region());
        let is_first_along =
            |axis: Axis| has_axis[axis] || owned.lo[axis] == 0 && owned.hi[axis] > 0;
        compiled.rank < compiled.shares.ranks() && Axis::all().all(is_first_along)
    }

    /// Transposes an array over all axes of the grid, so that those of `field` come first and in their order.
    pub(super) fn with_axes_of<V: RawData>(
        &self,
        field: &Field,
        array: ArrayBase<V, IxDyn>,
    ) -> ArrayBase<V, IxDyn> {
        let axes = &self.compiled().program.grid.axes;
        let mut order = Vec::new();
        for &dimension in &field.dimensions {
            order.extend(
                axes.iter()
                    .position(|&axis| Dimension::Axis(axis) == dimension),
            );
        }
        order.extend((0..axes.len()).filter(|&position| !field.axes()[axes[position]]));
        array.permuted_axes(order)
    }
}
