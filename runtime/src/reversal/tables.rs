//! The gradients of tables, whose adjoints in the derived programs have other shapes than they have.

use std::collections::HashMap;

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis, Dimension as _};
use stencilc_compiler::adjoint::TableGradient;
use stencilc_compiler::program::{Beyond, DataIndex, Dimension, FieldId, Real, Reduction};
use stencilc_compiler::total::Total;

use super::shapes::with_axes_of;
use crate::cluster::merge_totals;
use crate::state::State;

/// The sums that the ranks merge at once.
const MERGED_SUMS: usize = 4096;

/// For each independent that is over `t` or points, what has been streamed to its whole gradient so far. It is the same on
/// all ranks.
pub type TableGradients = HashMap<FieldId, ArrayD<f64>>;

/// The part of a rank's `values` whose first indices in the whole are `index`, if the rank has any of it.
fn slice_at<'a, T>(
    mut values: ArrayViewD<'a, T>,
    origin: &[usize],
    index: &[usize],
) -> Option<ArrayViewD<'a, T>> {
    for (&position, &first) in index.iter().zip(origin) {
        if !(first..first + values.len_of(Axis(0))).contains(&position) {
            return None;
        }
        values = values.index_axis_move(Axis(0), position - first);
    }
    Some(values)
}

impl State {
    /// Sums `adjoint`, a field of this state, along the axes that `table` of `forward` lacks. Adds that to all of
    /// `sums` on every rank, which has the table's dimensions but `t`.
    pub(super) fn add_table_sums(
        &self,
        forward: &State,
        table: FieldId,
        adjoint: FieldId,
        mut sums: ArrayViewMutD<f64>,
    ) {
        let field = forward.field(table);
        let dimensions = &self.field(adjoint).dimensions;
        with_float!(self.field(adjoint), T => {
            let values = with_axes_of(field, dimensions, self.peek::<T>(adjoint));
            if field.is_off_grid() {
                sums.zip_mut_with(&values, |sum, value| *sum += value.widen());
                return;
            }
            let of_adjoint = self.origin(adjoint);
            let mut origin = Vec::new();
            for dimension in &field.dimensions {
                let position = dimensions.iter().position(|other| other == dimension);
                origin.extend(position.map(|position| of_adjoint[position]));
            }
            self.add_sums_over_ranks(values, &origin, sums);
        });
    }

    /// Sums each rank's `values` along their last axes, which `sums` lacks. On the others they begin at `origin`.
    fn add_sums_over_ranks<T: Real>(
        &self,
        values: ArrayViewD<T>,
        origin: &[usize],
        mut sums: ArrayViewMutD<f64>,
    ) {
        let mut entries = sums.indexed_iter_mut();
        let mut terms = Vec::new();
        loop {
            let batch: Vec<_> = entries.by_ref().take(MERGED_SUMS).collect();
            if batch.is_empty() {
                break;
            }
            let mut totals = Vec::with_capacity(batch.len());
            for (index, _) in &batch {
                terms.clear();
                if let Some(slice) = slice_at(values.view(), origin, index.slice()) {
                    // This goes in the order of memory, which an iterator would not.
                    slice.for_each(|&term| terms.push(term));
                }
                let mut total = Total::new(Reduction::Sum);
                total.add_all(&terms);
                totals.push(total);
            }
            if let Some(cluster) = self.site.cluster.as_deref() {
                merge_totals(cluster, &mut totals);
            }
            for ((_, sum), total) in batch.into_iter().zip(totals) {
                *sum += total.value();
            }
        }
    }

    /// Adds the numbers that one backward step has kept to the whole gradient of a table of this state.
    pub(super) fn add_to_table_gradient(
        &self,
        target: &TableGradient,
        step: u64,
        numbers: &[f64],
        gradient: &mut ArrayD<f64>,
    ) {
        let count = target.set.map_or(1, |set| self.points(set).len());
        for (place, &number) in numbers[..count * target.layers.data_count()]
            .iter()
            .enumerate()
        {
            let layer = target.layers.nth(place / count);
            if number != 0.0
                && let Some((index, sign)) = self.entry_read(target, step, &layer, place % count)
            {
                gradient[&index[..]] += sign * number;
            }
        }
    }

    /// The index of the entry of a table that one corner of a point has read, and the sign that the boundary gave it.
    /// `None` if it has read a constant beyond the edge.
    fn entry_read(
        &self,
        target: &TableGradient,
        step: u64,
        layer: &DataIndex,
        point: usize,
    ) -> Option<(Vec<usize>, f64)> {
        let program = &self.compiled().program;
        let field = &program.fields[target.table];
        let order = program.grid.declared_order();
        let mut index = Vec::new();
        let mut sign = 1.0;
        for &dimension in &field.dimensions {
            match dimension {
                Dimension::Data(axis) => index.push(layer.along(axis)? as usize),
                Dimension::Time => index.push(step as usize),
                Dimension::Points(_) => index.push(point),
                Dimension::Axis(axis) => {
                    let position = order.iter().position(|&other| other == axis)?;
                    let set = target.set?;
                    let interpolation = program.point_sets[set].interpolation;
                    let corner = interpolation
                        .indices(self.points(set)[point][position])
                        .find(|index| {
                            index % interpolation.width() == target.remainders[position]
                        })?;
                    let read = target.offsets.0[position].of(corner);
                    let source = field.source_of(axis, read)?;
                    if let Beyond::Opposite { .. } = source {
                        sign = -sign;
                    }
                    index.push((source.point()? - field.span.lo[axis]) as usize);
                }
            }
        }
        Some((index, sign))
    }
}
