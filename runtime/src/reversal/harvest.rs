//! Makes derivatives in the shapes of the forward program's fields.

use ndarray::{ArrayD, ArrayViewMutD, Axis, Dimension as _};
use stencilc_compiler::adjoint::Yield;
use stencilc_compiler::program::{Beyond, Dimension, FieldId, Real, Reduction};
use stencilc_compiler::total::Total;

use crate::cluster::merge_totals;
use crate::state::State;

/// The sums that the ranks merge at once.
const MERGED_SUMS: usize = 4096;

impl State {
    /// Adds the adjoint of a table, summed along the axes that the table lacks, to all of `sums` on every rank. That is
    /// over the table's axes of the grid.
    pub(super) fn add_sums<T: Real>(
        &self,
        forward: &State,
        table: FieldId,
        adjoint: FieldId,
        mut sums: ArrayViewMutD<f64>,
    ) {
        let (program, values) = (&forward.compiled().program, self.peek::<T>(adjoint));
        let (field, owned) = (&program.fields[table], self.buffer(adjoint).layout.owned);
        let first = |own: &Dimension| {
            if let Dimension::Axis(axis) = *own {
                Some(owned.lo[axis] as usize)
            } else {
                None
            }
        };
        let (origin, values): (Vec<_>, _) = (
            field.dimensions.iter().filter_map(first).collect(),
            forward.turned_like(field, values),
        );
        let (mut all, mut terms) = (sums.indexed_iter_mut().peekable(), Vec::new());
        while all.peek().is_some() {
            let some: Vec<_> = all.by_ref().take(MERGED_SUMS).collect();
            let total = |(index, _): &(ndarray::IxDyn, _)| {
                let lane = index.slice().iter().zip(&origin).try_fold(
                    values.view(),
                    |lane, (&at, &first)| {
                        at.checked_sub(first)
                            .filter(|&at| at < lane.len_of(Axis(0)))
                            .map(|at| lane.index_axis_move(Axis(0), at))
                    },
                );
                terms.clear();
                lane.into_iter()
                    .for_each(|lane| lane.for_each(|&term| terms.push(term)));
                let mut total = Total::new(Reduction::Sum);
                total.add_all(&terms);
                total
            };
            let mut totals: Vec<_> = some.iter().map(total).collect();
            self.site
                .cluster
                .as_deref()
                .inspect(|cluster| merge_totals(*cluster, &mut totals));
            some.into_iter()
                .zip(totals)
                .for_each(|((_, sum), total)| *sum += total.value());
        }
    }

    /// Adds what one step yields to the whole gradient of a table of this state.
    pub(super) fn add_yield(
        &self,
        own: &Yield,
        step: u64,
        numbers: &[f64],
        gradient: &mut ArrayD<f64>,
    ) {
        let program = &self.compiled().program;
        let (field, order) = (&program.fields[own.table], program.grid.declared_order());
        let count = own.set.map_or(1, |set| self.points(set).len());
        for (point, &number) in numbers[..count]
            .iter()
            .enumerate()
            .filter(|(_, number)| **number != 0.0)
        {
            let mut sign = 1.0;
            let index = |dimension: &Dimension| match *dimension {
                Dimension::Time => Some(step as usize),
                Dimension::Points(_) => Some(point),
                Dimension::Axis(axis) => {
                    let place = order.iter().position(|&own| own == axis)?;
                    let below = self.points(own.set?)[point][place] as i64;
                    let corner = below + i64::from((below % 2 == 1) != own.is_odd[place]);
                    let source = field.boundary[axis]
                        .at(own.offsets.0[place].of(corner), field.size[axis])?;
                    sign *= if let Beyond::Opposite { .. } = source {
                        -1.0
                    } else {
                        1.0
                    };
                    source.point().map(|index| index as usize)
                }
            };
            if let Some(index) = field
                .dimensions
                .iter()
                .map(index)
                .collect::<Option<Vec<_>>>()
            {
                gradient[&index[..]] += sign * number;
            }
        }
    }
}
