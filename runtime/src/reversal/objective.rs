//! The objective of a run that has ended, and its *seeds*: its derivatives by what the run has left.

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, AxisDescription, CowArray, Slice, Zip};
use stencilc_compiler::adjoint::{Dependent, StateMap};
use stencilc_compiler::program::{Declared, Dimension, FieldId, Real, Reduction, ScalarId};
use stencilc_compiler::total::Total;

use stencilc_files::element::Stored;
use stencilc_files::with_stored;

use super::seeds::{RecordRows, RecordSeeds};
use super::shapes::first_plane;
use super::tables::TableGradients;
use crate::cluster::merge_totals;
use crate::error::Error;
use crate::state::State;

/// The numbers that are added to a total at once.
const BATCH_LENGTH: usize = 1024;

/// A part of an objective. Its array has the whole shape of its dependent.
#[derive(Clone, Debug)]
pub enum ObjectiveTerm<A> {
    Sum,
    /// The sum of the dependent times these.
    Dot(A),
    /// Half the sum of the squares of the dependent minus these.
    Fit(A),
}

impl<A> ObjectiveTerm<A> {
    pub fn array(&self) -> Option<&A> {
        match self {
            ObjectiveTerm::Sum => None,
            ObjectiveTerm::Dot(array) | ObjectiveTerm::Fit(array) => Some(array),
        }
    }

    /// The same kind of term with another array.
    pub fn with<B>(&self, array: Option<B>) -> ObjectiveTerm<B> {
        match (self, array) {
            (_, None) => ObjectiveTerm::Sum,
            (ObjectiveTerm::Fit(_), Some(array)) => ObjectiveTerm::Fit(array),
            (_, Some(array)) => ObjectiveTerm::Dot(array),
        }
    }
}

type TermView<'a> = ObjectiveTerm<ArrayViewD<'a, f64>>;

pub type ObjectiveTerms<'a> = [(Dependent, TermView<'a>)];

/// Slices the box of this origin and shape out of an array.
fn box_at(origin: &[usize], shape: &[usize]) -> impl Fn(AxisDescription) -> Slice {
    move |description| {
        let axis = description.axis.index();
        Slice::from(origin[axis]..origin[axis] + shape[axis])
    }
}

impl TermView<'_> {
    /// Adds the term over `values`, which start at `origin` in the whole, and adds its derivative to `adjoint`.
    fn add<T: Stored, A: Real>(
        &self,
        values: ArrayViewD<T>,
        origin: &[usize],
        total: &mut Total,
        adjoint: ArrayViewMutD<A>,
    ) {
        let one = ndarray::aview0(&1.0).into_dyn();
        let given = match self.array() {
            Some(array) => array.slice_each_axis(box_at(origin, values.shape())),
            None => one
                .broadcast(values.raw_dim())
                .expect("one number fits any shape"),
        };
        let is_fit = matches!(self, ObjectiveTerm::Fit(_));
        let mut batch = Vec::new();
        Zip::from(&values)
            .and(&given)
            .and(adjoint)
            .for_each(|value, &given, adjoint| {
                let seed = if is_fit {
                    let residual = value.widened() - given;
                    batch.push(residual * (residual / 2.0));
                    residual
                } else {
                    batch.push(given * value.widened());
                    given
                };
                *adjoint = A::round_from(adjoint.widen() + seed);
                if batch.len() == BATCH_LENGTH {
                    total.add_all(&batch);
                    batch.clear();
                }
            });
        total.add_all(&batch);
    }
}

/// Where the seeds of fields and scalars go.
pub struct SeedTargets<'a> {
    /// Of the backward program.
    pub state: &'a mut State,
    pub state_map: &'a StateMap,
    pub tables: &'a mut TableGradients,
}

/// Gives the objective of the run of `forward` from `first_step`, and takes its records.
pub fn evaluate(
    forward: &mut State,
    first_step: u64,
    terms: &ObjectiveTerms,
    targets: Option<SeedTargets>,
) -> Result<(f64, RecordSeeds), Error> {
    let mut records = take_records(forward);
    let mut evaluator = ObjectiveEvaluator {
        forward,
        targets,
        replicated: Total::new(Reduction::Sum),
        distributed: Total::new(Reduction::Sum),
    };
    for (dependent, term) in terms {
        let shape = forward.shape_of(*dependent, first_step);
        match *dependent {
            Dependent::Record(record) => evaluator.add_record(term, &mut records[record], &shape),
            Dependent::State(Declared::Scalar(scalar)) => evaluator.add_scalar(term, scalar),
            Dependent::State(Declared::Field(field)) => {
                with_stored!(forward.field(field).element, T => evaluator.add_field::<T>(term, field, &shape))?
            }
        }
    }
    if let Some(cluster) = forward.site.cluster.as_deref() {
        merge_totals(cluster, std::slice::from_mut(&mut evaluator.distributed));
    }
    evaluator.replicated.merge(&evaluator.distributed);
    let seeds = RecordSeeds {
        first_step,
        records,
    };
    Ok((evaluator.replicated.value(), seeds))
}

fn take_records(forward: &mut State) -> Vec<RecordRows> {
    let executable = forward.site.executable.clone();
    let mut records = Vec::new();
    for (index, record) in executable.compiled().program.records.iter().enumerate() {
        records.push(RecordRows {
            every: record.every,
            item_count: record.value.result_count(),
            data: record.data,
            points: record.set.map_or(1, |set| forward.points(set).len()),
            values: std::mem::take(&mut forward.records_mut()[index]),
            adjoints: Vec::new(),
        });
    }
    records
}

struct ObjectiveEvaluator<'a, 't> {
    forward: &'a State,
    /// `None` if only the objective is wanted.
    targets: Option<SeedTargets<'t>>,
    /// The terms of records, scalars and fields off the grid, which every rank has whole.
    replicated: Total,
    /// The terms of this rank's parts of fields.
    distributed: Total,
}

impl ObjectiveEvaluator<'_, '_> {
    fn add_record(&mut self, term: &TermView, record: &mut RecordRows, shape: &[usize]) {
        record.adjoints.resize(record.values.len(), 0.0);
        let values =
            ArrayViewD::from_shape(shape, &record.values).expect("a record has whole rows");
        let adjoints =
            ArrayViewMutD::from_shape(shape, &mut record.adjoints).expect("it is as long");
        term.add(
            values,
            &vec![0; shape.len()],
            &mut self.replicated,
            adjoints,
        );
    }

    fn add_scalar(&mut self, term: &TermView, scalar: ScalarId) {
        let value = ndarray::aview0(&self.forward.scalars()[scalar]).into_dyn();
        let mut seed = ndarray::arr0(0.0).into_dyn();
        term.add(value, &[], &mut self.replicated, seed.view_mut());
        if let Some(targets) = &mut self.targets
            && let Some(Declared::Scalar(adjoint)) =
                targets.state_map.adjoint_of(Declared::Scalar(scalar))
        {
            targets.state.scalars_mut()[adjoint] += seed[[]];
        }
    }

    /// `shape` is that of the whole field.
    fn add_field<T: Stored>(
        &mut self,
        term: &TermView,
        id: FieldId,
        shape: &[usize],
    ) -> Result<(), Error> {
        let forward = self.forward;
        let origin = forward.origin(id);
        let values = if forward.site.computed_tables.contains(&id) {
            CowArray::from(forward.agreed(forward.tabulate::<T>(id, forward.step))?)
        } else {
            CowArray::from(forward.peek::<T>(id))
        };
        let field = forward.field(id);
        let (counts_here, total) = if field.is_off_grid() {
            (true, &mut self.replicated)
        } else {
            (
                forward.is_first_holder_of(id) && !values.is_empty(),
                &mut self.distributed,
            )
        };
        let adjoint = match &self.targets {
            // The adjoint of a table over `t` holds only one row.
            Some(targets) if !field.has(Dimension::Time) => {
                targets.state_map.adjoint_of(Declared::Field(id))
            }
            _ => None,
        };

        if let Some(targets) = &mut self.targets
            && adjoint.is_none()
            && let Some(gradient) = targets.tables.get_mut(&id)
        {
            let mut seeds = ArrayD::<f64>::zeros(shape);
            if counts_here {
                let part = seeds.slice_each_axis_mut(box_at(&origin, values.shape()));
                term.add(values.view(), &origin, total, part);
            }
            // Every rank has the whole gradient of a table. On the grid, each seed is 0 on all ranks but one.
            let mut words: Vec<_> = seeds.iter().map(|seed| seed.to_bits()).collect();
            if let Some(cluster) = forward.site.cluster.as_deref()
                && !field.is_off_grid()
            {
                cluster.merge_bits(&mut words);
            }
            for (sum, word) in gradient.iter_mut().zip(words) {
                *sum += f64::from_bits(word);
            }
            return Ok(());
        }
        if !counts_here {
            return Ok(());
        }
        if let (Some(targets), Some(Declared::Field(adjoint))) = (&mut self.targets, adjoint) {
            let dimensions = targets.state.field(adjoint).dimensions.clone();
            with_float!(targets.state.field(adjoint), A => {
                // The adjoint of a table is summed along the axes that the table lacks, so one plane of each will do.
                let plane = first_plane(field, &dimensions, targets.state.peek_mut::<A>(adjoint));
                term.add(values.view(), &origin, total, plane.expect("the first holder has it"));
            });
        } else {
            let mut unused = ArrayD::<f32>::default(values.raw_dim());
            term.add(values.view(), &origin, total, unused.view_mut());
        }
        Ok(())
    }
}
