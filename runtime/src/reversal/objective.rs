//! The objective of a run that has ended, and its derivative by what the run has left.

use std::collections::HashMap;

use ndarray::{ArrayBase, ArrayD, ArrayViewD, ArrayViewMutD, Axis, CowArray, IxDyn, Slice, Zip};
use stencilc_compiler::adjoint::{Dependent, Mirror, Share, Slope};
use stencilc_compiler::program::{Declared, Dimension, Field, FieldId, Real, Reduction};
use stencilc_compiler::region;
use stencilc_compiler::total::Total;

use crate::cluster::merge_totals;
use crate::error::Error;
use crate::state::State;

/// A part of an objective. Its array has the whole shape of its output.
#[derive(Clone, Debug)]
pub enum ObjectiveTerm<A> {
    Sum,
    /// The sum of the output times these.
    Dot(A),
    /// Half the sum of the squares of the output minus these.
    Fit(A),
}

impl<A> ObjectiveTerm<A> {
    pub fn array(&self) -> Option<&A> {
        if let ObjectiveTerm::Dot(array) | ObjectiveTerm::Fit(array) = self {
            Some(array)
        } else {
            None
        }
    }

    /// The same kind of term with another array.
    pub fn with<B>(&self, array: Option<B>) -> ObjectiveTerm<B> {
        array.map_or(
            ObjectiveTerm::Sum,
            if let ObjectiveTerm::Fit(_) = self {
                ObjectiveTerm::Fit
            } else {
                ObjectiveTerm::Dot
            },
        )
    }
}

pub type Terms<'a> = [(Dependent, ObjectiveTerm<ArrayViewD<'a, f64>>)];

impl ObjectiveTerm<ArrayViewD<'_, f64>> {
    /// Adds the term over `values`, which start at `origin` in the whole, and adds its derivative to `adjoint`.
    fn add<T: Real, A: Real>(
        &self,
        values: ArrayViewD<T>,
        origin: &[usize],
        total: &mut Total,
        adjoint: ArrayViewMutD<A>,
    ) {
        let one = ndarray::aview0(&1.0).into_dyn();
        let given = match self {
            ObjectiveTerm::Sum => one
                .broadcast(values.raw_dim())
                .expect("one number fits any shape"),
            ObjectiveTerm::Dot(all) | ObjectiveTerm::Fit(all) => all.slice_each_axis(|own| {
                Slice::from(origin[own.axis.0]..origin[own.axis.0] + values.len_of(own.axis))
            }),
        };
        let mut terms = Vec::new();
        Zip::from(&values)
            .and(&given)
            .and(adjoint)
            .for_each(|value, &given, adjoint| {
                let slope = if let ObjectiveTerm::Fit(_) = self {
                    value.widen() - given
                } else {
                    given
                };
                terms.push(
                    slope
                        * if let ObjectiveTerm::Fit(_) = self {
                            slope / 2.0
                        } else {
                            value.widen()
                        },
                );
                *adjoint = A::round_from(adjoint.widen() + slope);
                if terms.len() == 1024 {
                    total.add_all(&std::mem::take(&mut terms));
                }
            });
        total.add_all(&terms);
    }
}

/// The adjoints of the records.
pub struct Seeds {
    first_step: u64,
    /// For each record: its period, the numbers in a row, its rows, and their adjoints if it is in the objective.
    records: Vec<(u64, usize, Vec<f64>, Vec<f64>)>,
}

impl Seeds {
    /// What records owe to a result in one step: that of one point of theirs, or else of all.
    pub fn owed(&self, shares: &[Share], step: u64, point: Option<usize>) -> f64 {
        let of_share = |&Share { record, slope }: &Share| {
            let &(every, width, _, ref adjoints) = &self.records[record];
            let first = (step / every - self.first_step / every) as usize * width;
            let places = if (step + 1).is_multiple_of(every) {
                point.map_or(0..width, |point| point..point + 1)
            } else {
                0..0
            };
            places
                .map(move |place| first + place)
                .filter(|&at| adjoints[at] != 0.0)
                .map(move |at| match slope {
                    Slope::Constant(slope) => adjoints[at] * slope,
                    Slope::Record(slopes) => adjoints[at] * self.records[slopes].2[at],
                })
        };
        shares.iter().flat_map(of_share).sum()
    }
}

impl State {
    /// The whole shape of an output of a run that began at `first_step`. A record of one number has rows of no axis.
    pub fn shape_of(&self, output: Dependent, first_step: u64) -> Vec<usize> {
        let program = &self.compiled().program;
        match output {
            Dependent::State(Declared::Scalar(_)) => Vec::new(),
            Dependent::State(Declared::Field(id)) => {
                let (field, own) = (&program.fields[id], self.shape(id));
                let whole = |(dimension, own): (&Dimension, usize)| match *dimension {
                    Dimension::Axis(axis) => field.size[axis] as usize,
                    Dimension::Time if self.site.computed_tables.contains(&id) => {
                        self.step as usize
                    }
                    _ => own,
                };
                field.dimensions.iter().zip(own).map(whole).collect()
            }
            Dependent::Record(record) => {
                let record = &program.records[record];
                let rows = (self.step / record.every - first_step / record.every) as usize;
                [rows]
                    .into_iter()
                    .chain(record.set.map(|set| self.points(set).len()))
                    .collect()
            }
        }
    }

    /// Of the ranks that hold the same part of a table, one speaks for it.
    pub(super) fn speaks_for(&self, field: FieldId) -> bool {
        let (buffer, rank) = (self.buffer(field), self.compiled().rank);
        let owned = self
            .compiled()
            .shares
            .owned(rank, self.compiled().program.grid.size);
        let is_first = |axis: region::Axis| {
            buffer.spec.axes[axis] || owned.lo[axis] == 0 && owned.hi[axis] > 0
        };
        rank < self.compiled().shares.ranks() && region::Axis::all().all(is_first)
    }

    /// This rank's part of the adjoint of `field`, which is here in `adjoint`, over the axes of `field` in their order
    /// and then the others.
    pub(super) fn turned_like<V: ndarray::RawData>(
        &self,
        field: &Field,
        adjoint: ArrayBase<V, IxDyn>,
    ) -> ArrayBase<V, IxDyn> {
        let all = &self.compiled().program.grid.axes;
        let own = field
            .dimensions
            .iter()
            .filter_map(|own| all.iter().position(|&axis| Dimension::Axis(axis) == *own));
        adjoint.permuted_axes(
            own.chain((0..all.len()).filter(|&at| !field.axes()[all[at]]))
                .collect::<Vec<_>>(),
        )
    }
}

/// Where the derivatives of an objective go.
pub struct Adjoints<'a> {
    /// It may be missing if the mirror is empty.
    pub state: Option<&'a mut State>,
    pub mirror: &'a Mirror,
    /// The whole gradient of each table over `t` or points that is asked for.
    pub tables: &'a mut HashMap<FieldId, ArrayD<f64>>,
}

/// Takes the records of `forward`, which began at `first_step`.
pub fn evaluate<T: Real>(
    forward: &mut State,
    first_step: u64,
    terms: &Terms,
    mut adjoints: Adjoints,
) -> Result<(f64, Seeds), Error> {
    let (executable, mut records) = (forward.site.executable.clone(), Vec::new());
    let program = &executable.compiled().program;
    for (index, record) in program.records.iter().enumerate() {
        let width = record.set.map_or(1, |set| forward.points(set).len());
        records.push((
            record.every,
            width,
            std::mem::take(&mut forward.records_mut()[index]),
            Vec::new(),
        ));
    }
    // All ranks have the same records and scalars, and each has its own part of a field.
    let (mut shared, mut own) = (Total::new(Reduction::Sum), [Total::new(Reduction::Sum)]);
    for (output, term) in terms {
        let shape = forward.shape_of(*output, first_step);
        match *output {
            Dependent::Record(record) => {
                let (_, _, values, adjoint) = &mut records[record];
                adjoint.resize(values.len(), 0.0);
                let values =
                    ArrayViewD::from_shape(&shape[..], values).expect("a record has whole rows");
                term.add(
                    values,
                    &[0; 2],
                    &mut shared,
                    ArrayViewMutD::from_shape(shape, adjoint).expect("it is as long"),
                );
            }
            Dependent::State(Declared::Scalar(scalar)) => {
                let mut adjoint = ndarray::arr0(0.0).into_dyn();
                term.add(
                    ndarray::aview0(&forward.scalars()[scalar]).into_dyn(),
                    &[],
                    &mut shared,
                    adjoint.view_mut(),
                );
                if let Some(Declared::Scalar(own)) =
                    adjoints.mirror.adjoint_of(Declared::Scalar(scalar))
                    && let Some(state) = &mut adjoints.state
                {
                    state.scalars_mut()[own] += adjoint[[]];
                }
            }
            Dependent::State(Declared::Field(id)) => {
                let (field, origin) = (&program.fields[id], forward.origin(id));
                let values = match forward.site.computed_tables.contains(&id) {
                    true => {
                        CowArray::from(forward.agreed(forward.tabulate::<T>(id, forward.step))?)
                    }
                    false => CowArray::from(forward.peek::<T>(id)),
                };
                let speaks = forward.speaks_for(id) && !values.is_empty();
                match (
                    adjoints.tables.get_mut(&id),
                    adjoints.mirror.adjoint_of(Declared::Field(id)),
                ) {
                    (Some(table), _) => {
                        let mut owed = ArrayD::<f64>::zeros(shape);
                        if speaks {
                            let part = |own: ndarray::AxisDescription| {
                                origin[own.axis.0]..origin[own.axis.0] + values.len_of(own.axis)
                            };
                            term.add(
                                values.view(),
                                &origin,
                                &mut own[0],
                                owed.slice_each_axis_mut(|own| part(own).into()),
                            );
                        }
                        let mut words: Vec<_> = owed.iter().map(|value| value.to_bits()).collect();
                        forward
                            .site
                            .cluster
                            .as_deref()
                            .inspect(|cluster| cluster.merge_bits(&mut words));
                        table
                            .iter_mut()
                            .zip(words)
                            .for_each(|(sum, word)| *sum += f64::from_bits(word));
                    }
                    _ if !speaks => {}
                    (None, Some(Declared::Field(adjoint)))
                        if let Some(state) = &mut adjoints.state =>
                    {
                        let mut adjoint = forward.turned_like(field, state.peek_mut::<T>(adjoint));
                        (values.ndim()..adjoint.ndim())
                            .rev()
                            .for_each(|axis| adjoint.index_axis_inplace(Axis(axis), 0));
                        term.add(values.view(), &origin, &mut own[0], adjoint);
                    }
                    _ => term.add(
                        values.view(),
                        &origin,
                        &mut own[0],
                        ArrayD::<T>::default(values.raw_dim()).view_mut(),
                    ),
                }
            }
        }
    }
    forward
        .site
        .cluster
        .as_deref()
        .inspect(|cluster| merge_totals(*cluster, &mut own));
    shared.merge(&own[0]);
    Ok((
        shared.value(),
        Seeds {
            first_step,
            records,
        },
    ))
}
