//! What becomes of the values of a direct sweep: they are stored, reduced or scattered.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use stencilc_compiler::program::{
    Field, FieldId, Layers, Lookup, LookupBatch, Real, Reduction, Version,
};
use stencilc_compiler::region::{Axis, Point, Region};
use stencilc_compiler::schedule::{FormulaValue, Slot};
use stencilc_compiler::total::Total;

use super::batches::{Along, Batch, Domain};
use super::evaluator::{Evaluator, holders};
use crate::cluster::merge_totals;
use crate::code::control_word::denormals;
use crate::error::Error;
use crate::executor::engine::context::SweepContext;
use crate::executor::numbers::Numbers;
use crate::executor::scatter::{deposited, folded};
use crate::storage::{Buffer, HOME, LayerIndex, UntypedLayer};
use crate::threads::ThreadPool;

/// Fewer values are not worth another thread's time.
const LEAST_VALUES_OF_A_THREAD: usize = 1024;
/// Each thread has a total for each result, so with more results there is one thread.
const MOST_SHARED_TOTALS: usize = 1 << 16;

pub struct DirectSweep<'a, T> {
    context: &'a SweepContext<'a>,
    value: &'a FormulaValue,
    domain: Domain,
    thread_pool: &'a mut ThreadPool,
    workers: usize,
    precision: PhantomData<T>,
}

/// One term of a scatter, at the element that it goes to.
struct Term<T> {
    layer: usize,
    at: Point,
    value: T,
}

impl<'a, T: Real> DirectSweep<'a, T> {
    /// `region` is this rank's part of the sweep's.
    pub fn new(
        context: &'a SweepContext<'a>,
        value: &'a FormulaValue,
        region: Region,
        thread_pool: &'a mut ThreadPool,
    ) -> Self {
        let site = context.launch.site;
        let layers = context.sweep().layers;
        let points = site.point_count(&layers);
        let domain = Domain::new(layers, points, region, &site.program().grid);
        // Only the caller's thread speaks to other ranks.
        let mut slots = value.reads.iter().map(|&(_, slot)| context.buffer(slot));
        let asks_other_ranks = slots.any(|buffer| holders(context, buffer).is_some());
        let workers = if asks_other_ranks {
            1
        } else {
            (domain.count() / LEAST_VALUES_OF_A_THREAD).clamp(1, context.launch.plan.workers)
        };
        DirectSweep {
            context,
            value,
            domain,
            thread_pool,
            workers,
            precision: PhantomData,
        }
    }

    /// What `work` gives for each worker, in their order. It is given the worker's number.
    fn on_each_worker<R: Send>(&mut self, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
        if self.workers == 1 {
            return vec![work(0)];
        }
        let results = Mutex::new(Vec::new());
        self.thread_pool.run(self.workers, &|member| {
            let result = work(member.index);
            results
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push((member.index, result));
        });
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by_key(|&(worker, _)| worker);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Each worker folds its share of the batches, with their values, into a result that `start` gives.
    ///
    /// # Safety
    /// Nothing writes what the sweep reads, except that `add` may write the elements of its own batch.
    unsafe fn fold<R: Send>(
        &mut self,
        arrays: &[Vec<f64>],
        start: impl Fn() -> R + Sync,
        add: impl Fn(&mut R, &Batch, &[T]) + Sync,
    ) -> Vec<R> {
        let DirectSweep {
            context,
            value,
            domain,
            workers,
            ..
        } = *self;
        self.on_each_worker(|worker| {
            let share = domain.count() * worker / workers..domain.count() * (worker + 1) / workers;
            let mut evaluator = Evaluator::<T>::new(context, value, arrays);
            let mut result = start();
            for batch in domain.batches(share, value.formula.batch()) {
                // SAFETY: the caller's promise.
                let values = unsafe { evaluator.evaluate(&batch) }.next();
                add(
                    &mut result,
                    &batch,
                    values.expect("the formula has a result"),
                );
            }
            result
        })
    }

    /// # Safety
    /// Nothing else uses the site's buffers meanwhile.
    pub unsafe fn store(&mut self, to: Slot, arrays: &[Vec<f64>]) {
        let target = self.context.buffer(to);
        let write = |_: &mut (), batch: &Batch, values: &[T]| {
            let first = target.layer_number(&batch.data, batch.point);
            // SAFETY: the layers of a batch follow each other, and are no other batch's.
            unsafe { target.write_layers(first, values) };
        };
        // SAFETY: the caller's promise. The schedule reads the target only at the element being computed.
        unsafe { self.fold(arrays, || (), write) };
    }

    /// # Safety
    /// Nothing else uses the site's buffers meanwhile.
    pub unsafe fn reduce(
        &mut self,
        reduction: Reduction,
        kept: Layers,
        numbers: &mut Numbers,
    ) -> Result<(), Error> {
        let launch = self.context.launch;
        let program = launch.site.program();
        let flushing = denormals(program);
        let statement = self.value.statement;
        let is_check = reduction == Reduction::FirstNonzero;
        if kept == self.domain.layers && !is_check {
            // Each result has one term, as in a record.
            let list = |all: &mut Vec<f64>, _: &Batch, values: &[T]| {
                all.extend(
                    values
                        .iter()
                        .map(|&value| flushing.operand(value).widen() + 0.0),
                );
            };
            // SAFETY: the caller's promise.
            numbers.samples[statement] =
                unsafe { self.fold(&numbers.samples, Vec::new, list) }.concat();
            numbers.results[statement] = numbers.samples[statement].first().copied().unwrap_or(0.0);
            return Ok(());
        }
        let points = if kept.points.is_some() {
            self.domain.points
        } else {
            1
        };
        let count = kept.data_count() * points;
        if count > MOST_SHARED_TOTALS {
            self.workers = 1;
        }
        let add = |totals: &mut Vec<Total>, batch: &Batch, values: &[T]| {
            let total_of = |number: usize| {
                let (data, point) = batch.layer(number);
                kept.number_of(&data) * points + point % points
            };
            let is_kept = match batch.along {
                Along::Data(axis) => kept.range(axis).is_some(),
                _ => kept.points.is_some(),
            };
            if !is_kept && !is_check {
                return totals[total_of(0)].add_computed(values, flushing);
            }
            for (number, &value) in values.iter().enumerate() {
                if !is_check || value != T::default() {
                    let (_, point) = batch.layer(number);
                    totals[total_of(number)]
                        .add_at([0, 0, point as i64], flushing.operand(value).widen());
                }
            }
        };
        // SAFETY: the caller's promise.
        let parts =
            unsafe { self.fold(&numbers.samples, || vec![Total::new(reduction); count], add) };
        numbers.set_totals(program, statement, launch.block.first_step, &merged(parts))
    }

    /// # Safety
    /// Nothing else uses the site's buffers meanwhile, and the bounds of the sweep's region have been checked.
    pub unsafe fn scatter(&mut self, to: Slot, field: FieldId, lookup: Lookup) {
        let DirectSweep {
            context,
            value,
            domain,
            ..
        } = *self;
        let site = context.launch.site;
        let field = site.program().field(field);
        let target = context.buffer(to);
        let flushing = denormals(site.program());
        let slabs = self.slabs(target);
        self.workers = slabs.len();
        let terms = TermSource {
            context,
            value,
            field,
            target,
            lookup,
        };
        let of_slab = |worker: usize| {
            Domain::new(
                domain.layers,
                domain.points,
                slabs[worker],
                &site.program().grid,
            )
        };
        let add = |layer: UntypedLayer, at: Point, value: T| {
            // SAFETY: the element is this rank's, and only one worker's slab reaches it.
            unsafe { layer.write(at, deposited(layer.read(at), value, flushing)) };
        };

        if field.is_off_grid() && !domain.layers.is_off_grid {
            let parts = self.on_each_worker(|worker| {
                let mut totals = vec![Total::new(Reduction::Sum); target.layer_count];
                // SAFETY: the caller's promise.
                unsafe {
                    terms.for_each(of_slab(worker), |term: Term<T>| {
                        totals[term.layer].add_computed(&[term.value], flushing)
                    })
                };
                totals
            });
            let mut totals = merged(parts);
            if let Some(cluster) = site.cluster.as_deref() {
                merge_totals(cluster, &mut totals);
            }
            for (layer, total) in totals.iter().enumerate() {
                add(
                    layer_of(target, layer),
                    HOME,
                    T::round_from(total.value_for(T::PRECISION)),
                );
            }
            return;
        }
        let owned = target.owned();
        self.on_each_worker(|worker| {
            // The layer of the last term, with its number.
            let mut present = (0, layer_of(target, 0));
            // SAFETY: the caller's promise. The terms read nothing of the target.
            unsafe {
                terms.for_each(of_slab(worker), |term: Term<T>| {
                    if term.layer != present.0 {
                        present = (term.layer, layer_of(target, term.layer));
                    }
                    if owned.holds(term.at) {
                        add(present.1, term.at, term.value);
                    }
                })
            }
        });
        // SAFETY: this rank's points have been written, and the workers have ended.
        unsafe {
            site.ghosts_of(target)
                .push_layers(target, &target.layout.owned, HOME)
        };
    }

    /// Cuts the terms of a scatter into a box for each worker, so that no two workers add to one element.
    fn slabs(&self, target: &Buffer) -> Vec<Region> {
        let region = self.domain.region;
        let schedule = self.context.launch.schedule;
        let has_totals =
            target.layout.layers.is_off_grid && target.layer_count <= MOST_SHARED_TOTALS;
        let workers = self.workers as i64;
        let mut axes = self.context.launch.site.program().grid.axes.iter().copied();
        let can_cut =
            |&axis: &Axis| has_totals || target.spec.axes[axis] && !schedule.far_axes[axis];
        let Some(axis) = axes.find(|axis| can_cut(axis) && region.extent()[*axis] >= workers)
        else {
            return vec![region];
        };
        let cut = |number: i64| region.lo[axis] + region.extent()[axis] * number / workers;
        let mut slabs = vec![region; self.workers];
        for (number, slab) in (0..).zip(&mut slabs) {
            slab.lo[axis] = cut(number);
            slab.hi[axis] = cut(number + 1);
        }
        slabs
    }
}

fn layer_of(buffer: &Buffer, number: usize) -> UntypedLayer {
    buffer.untyped_layer(HOME, LayerIndex { step: 0, number })
}

/// Of lists of the same totals, of which there is at least one.
fn merged(mut parts: Vec<Vec<Total>>) -> Vec<Total> {
    let mut totals = parts.pop().expect("there is a worker");
    for part in parts {
        for (total, other) in totals.iter_mut().zip(&part) {
            total.merge(other);
        }
    }
    totals
}

/// Computes the terms of a scatter.
struct TermSource<'a> {
    context: &'a SweepContext<'a>,
    value: &'a FormulaValue,
    field: &'a Field,
    target: &'a Buffer,
    lookup: Lookup,
}

impl TermSource<'_> {
    /// Visits them in their order, except those that go to a constant ghost cell.
    ///
    /// # Safety
    /// The domain is within the sweep's checked bounds, and nothing writes what it reads.
    unsafe fn for_each<T: Real>(&self, domain: Domain, mut visit: impl FnMut(Term<T>)) {
        let mut evaluator = Evaluator::<T>::new(self.context, self.value, &[]);
        // Most terms need no boundary.
        let span = self.target.project(self.field.span);
        for batch in domain.batches(0..domain.count(), self.value.formula.batch()) {
            // SAFETY: the caller's promise.
            let mut results = unsafe { evaluator.evaluate(&batch) };
            let terms = results.next().expect("the formula has a term");
            let places = LookupBatch::new(Version::from_u32(0), self.lookup, results);
            for (number, &term) in terms.iter().enumerate() {
                let point = places.point(number, batch.grid_point(number));
                let landing = if span.holds(point) {
                    Some((point, term))
                } else {
                    folded(self.field, point, term)
                };
                if let Some((at, value)) = landing {
                    let (data, position) = batch.layer(number);
                    let along_data = places.data_layer(number, &self.target.layout.layers, &data);
                    let layer = self.target.layer_number_from(along_data, position);
                    visit(Term { layer, at, value });
                }
            }
        }
    }
}
