//! How the arrays of a gradient lie in those of a state.

use ndarray::{ArrayBase, IxDyn, RawData};
use stencilc_compiler::adjoint::Dependent;
use stencilc_compiler::program::{Declared, Dimension, Field, FieldId, Layers};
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

    pub(super) fn field(&self, field: FieldId) -> &Field {
        &self.compiled().program.fields[field]
    }

    /// In this run, with those for the points of a set.
    pub(super) fn layer_count(&self, layers: &Layers) -> usize {
        layers.data_count() * layers.points.map_or(1, |set| self.points(set).len())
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
}

/// Transposes an array with the dimensions of an adjoint, so that those of its `field` come first and in their order.
pub fn with_axes_of<V: RawData>(
    field: &Field,
    adjoint: &[Dimension],
    array: ArrayBase<V, IxDyn>,
) -> ArrayBase<V, IxDyn> {
    let mut order = Vec::new();
    for dimension in &field.dimensions {
        order.extend(adjoint.iter().position(|other| other == dimension));
    }
    order.extend((0..adjoint.len()).filter(|&position| !field.has(adjoint[position])));
    array.permuted_axes(order)
}

/// The same with only those dimensions: the first plane along each axis that `field` lacks. `None` if this rank has none.
pub fn first_plane<V: RawData>(
    field: &Field,
    adjoint: &[Dimension],
    array: ArrayBase<V, IxDyn>,
) -> Option<ArrayBase<V, IxDyn>> {
    let mut array = with_axes_of(field, adjoint, array);
    for axis in (field.dimensions.len()..array.ndim())
        .rev()
        .map(ndarray::Axis)
    {
        if array.len_of(axis) == 0 {
            return None;
        }
        array.index_axis_inplace(axis, 0);
    }
    Some(array)
}
