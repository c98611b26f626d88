//! Reduces along some axes. A kernel puts a chunk of terms into the worker's own memory, and they are added from there.
//!
//! Sums are first estimated. They are added again exactly only where the estimates leave a rounding open.

use multiversion::multiversion;
use stencilc_compiler::program::{Denormals, Offset, Real, Reduction};
use stencilc_compiler::region::{Point, Region, X, Y, by_axis};
use stencilc_compiler::schedule::{Projection, Scalar};
use stencilc_compiler::total::Total;
use stencilc_compiler::total::columns::{Columns, TERMS_AT_ONCE};
use stencilc_compiler::total::estimates::{Estimates, LANES};
use stencilc_compiler::traversal::for_each_part;

use super::context::SweepContext;
use super::ring_buffers::RingBuffers;
use crate::code::control_word::denormals;
use crate::code::kernel::{Call, Caller};
use crate::storage::Layer;

/// Where a row gives one result, a few would not fill the vectors that round them.
const ROWS_SETTLED_TOGETHER: i64 = 64;

/// One worker's memory for projections.
#[derive(Default)]
pub struct Projector {
    /// For each of the present results, in C order: one, or [`LANES`] while whole rows are added.
    estimates: Estimates,
    spare_estimates: Estimates,
    /// For exact results, if rows are kept: a column for each.
    columns: Columns,
    /// Otherwise a total for each.
    totals: Vec<Total>,
    /// Those of the present layer of terms.
    uniforms: Vec<u64>,
    /// The present exact results.
    rounded: Vec<f64>,
}

#[derive(Clone, Copy)]
enum Adding {
    Estimates,
    Exactly(Denormals),
}

/// What a worker needs to compute terms.
pub struct TermKernel<'a> {
    pub projection: &'a Projection,
    pub caller: &'a mut Caller,
    pub ring_buffers: &'a RingBuffers,
}

impl Projector {
    /// # Safety
    /// `results` is part of the context's piece, and it is that part's turn.
    pub unsafe fn run<T: Real>(
        &mut self,
        context: &SweepContext,
        mut kernel: TermKernel,
        results: &Region,
    ) {
        let projection = kernel.projection;
        let mut chunk = kernel.chunk(context);
        if projection.axes[X] {
            chunk[Y] = chunk[Y].max(ROWS_SETTLED_TOGETHER);
        }
        let flushing = denormals(context.launch.site.program());
        // Estimates are rounded to `T`, and the sum of a mean over a point set is kept wider than that.
        let is_estimated = projection.reduction == Reduction::Sum
            && context.launch.schedule.has_own_precision(projection.to);
        for_each_part(results, chunk.map(Some), |results| {
            let count = results.volume() as usize;
            if is_estimated {
                let lanes = if projection.axes[X] { LANES } else { 1 };
                self.estimates.start(count * lanes);
                // SAFETY: the caller's promise.
                let terms =
                    unsafe { self.add_all::<T>(context, &mut kernel, results, Adding::Estimates) };
                if projection.axes[X] {
                    merge_lanes(&mut self.estimates, &mut self.spare_estimates);
                }
                if let Some(sums) =
                    settle::<T>(&mut self.estimates, terms, projection.divisor, flushing)
                {
                    // SAFETY: the caller's promise.
                    return unsafe { store(context, projection, results, sums) };
                }
            }
            if projection.axes[X] {
                self.totals.clear();
                self.totals.resize(count, Total::new(projection.reduction));
            } else {
                self.columns.start(projection.reduction, count);
            }
            // SAFETY: the caller's promise.
            unsafe { self.add_all::<T>(context, &mut kernel, results, Adding::Exactly(flushing)) };
            self.rounded.clear();
            for result in 0..count {
                let total = if projection.axes[X] {
                    self.totals[result]
                } else {
                    self.columns.total(result)
                };
                self.rounded
                    .push(total.quotient(projection.divisor, T::PRECISION));
            }
            // SAFETY: the caller's promise.
            unsafe { store(context, projection, results, &self.rounded) };
        });
    }

    /// Adds all terms of these results, and tells how many each has.
    ///
    /// # Safety
    /// As for [`Projector::run`].
    unsafe fn add_all<T: Real>(
        &mut self,
        context: &SweepContext,
        kernel: &mut TermKernel,
        results: &Region,
        adding: Adding,
    ) -> f64 {
        let projection = kernel.projection;
        let chunk = kernel.chunk(context);
        let points = context.launch.site.point_count(&projection.layers);
        let all = projection.terms_of(results);
        let mut count = 0.0;
        for data in projection.layers.indices_with(context.data, points) {
            let mut uniforms = std::mem::take(&mut self.uniforms);
            let context = context.in_layer::<T>(&data, &mut uniforms);
            for_each_part(&all, chunk.map(Some), |region| {
                let earlier_rows = if projection.axes[Y] {
                    0
                } else {
                    (region.lo[Y] - all.lo[Y]) as usize
                };
                // SAFETY: these are terms of the caller's results. They then lie in the layer, which nothing writes.
                unsafe {
                    let terms = kernel.terms::<T>(&context, region);
                    self.add(projection.axes, terms, region, earlier_rows, adding);
                }
            });
            self.uniforms = uniforms;
            count += all.volume() / results.volume();
        }
        count
    }

    /// `region` has the terms of some whole rows of the present results, which follow `earlier_rows`.
    ///
    /// # Safety
    /// The layer holds the region, and nothing writes it meanwhile.
    unsafe fn add<T: Real>(
        &mut self,
        is_reduced: [bool; 3],
        terms: Layer<T>,
        region: &Region,
        earlier_rows: usize,
        adding: Adding,
    ) {
        let width = region.extent()[X] as usize;
        // SAFETY: the caller's promise, for each row of the region.
        let row_at = |start: Point| unsafe { std::slice::from_raw_parts(terms.at(start), width) };
        // The rows of `across` go to one row of results, and those of `kept` each to another.
        let only = |reduced: bool| {
            let extent = by_axis(|axis| {
                if axis != X && is_reduced[axis] == reduced {
                    region.extent()[axis]
                } else {
                    1
                }
            });
            Region::of_size(extent)
        };
        let across = only(true);
        let kept = only(false).shifted(region.lo);
        if !is_reduced[X] && matches!(adding, Adding::Exactly(_)) {
            self.columns.make_room(across.volume() as usize);
        }
        for (number, first) in (earlier_rows..).zip(kept.rows()) {
            let rows = across.shifted(first).rows().map(row_at);
            if is_reduced[X] {
                for row in rows {
                    add_row(self, number, row, adding);
                }
                continue;
            }
            let mut group: [&[T]; TERMS_AT_ONCE] = [&[]; TERMS_AT_ONCE];
            let mut count = 0;
            for row in rows {
                group[count] = row;
                count += 1;
                if count == TERMS_AT_ONCE {
                    add_rows(self, number * width, &group, adding);
                    count = 0;
                }
            }
            add_rows(self, number * width, &group[..count], adding);
        }
    }

    #[inline(always)]
    fn add_group<T: Real, const ROWS: usize>(
        &mut self,
        first: usize,
        rows: [&[T]; ROWS],
        adding: Adding,
    ) {
        match adding {
            Adding::Estimates => self.estimates.add_rows(first, rows),
            Adding::Exactly(flushing) => self.columns.add_rows(first, rows, flushing),
        }
    }
}

/// `values` are in C order.
///
/// # Safety
/// As for [`Projector::run`].
unsafe fn store(context: &SweepContext, projection: &Projection, results: &Region, values: &[f64]) {
    let target = context.untyped_layer(projection.to);
    let width = results.extent()[X] as usize;
    for (start, row) in results.rows().zip(values.chunks(width)) {
        // SAFETY: the caller's promise.
        unsafe { target.write_row(start, row) };
    }
}

impl TermKernel<'_> {
    /// The most terms of one call.
    fn chunk(&self, context: &SweepContext) -> Point {
        let terms = &context.launch.schedule.buffers[self.projection.terms];
        terms
            .ring_buffer
            .expect("terms lie in a ring buffer")
            .extent
    }

    /// Gives a layer that has the terms on `region`.
    ///
    /// # Safety
    /// They are terms of a part of the context's piece whose turn it is.
    unsafe fn terms<T: Real>(&mut self, context: &SweepContext, region: &Region) -> Layer<T> {
        let launch = context.launch;
        let Projection {
            kernel,
            terms: slot,
            ..
        } = *self.projection;
        // A kernel that only copies a field need not run.
        if let [Scalar::Load { buffer, offsets }, Scalar::Store { .. }] =
            launch.schedule.kernels[kernel].body.steps[..]
            && let [Offset::By(z), Offset::By(y), Offset::By(x)] = offsets.0
            && launch.schedule.buffers[buffer].axes[X]
            && launch.schedule.has_own_precision(buffer)
        {
            return context
                .untyped_layer(buffer)
                .moved([z, y, x].map(i64::from))
                .typed();
        }
        let terms = self.ring_buffers.holding::<T>(context, slot, region);
        let call = Call {
            kernel: &launch.loaded.kernels[kernel],
            plan: launch.plan,
            layout: launch.site.compiled().layout(),
            uniforms: context.uniforms(),
            totals: None,
        };
        let origin = |of| {
            if of == slot {
                terms.origin.cast()
            } else {
                context.origin(of).cast()
            }
        };
        // SAFETY: the sweep's accesses cover what the terms read, and `holding` has checked that they have room.
        unsafe { self.caller.call(call, origin, region) };
        terms
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn add_row<T: Real>(projector: &mut Projector, number: usize, row: &[T], adding: Adding) {
    match adding {
        Adding::Estimates => projector.estimates.add_row(number * LANES, row),
        Adding::Exactly(flushing) => projector.totals[number].add_computed(row, flushing),
    }
}

/// At most [`TERMS_AT_ONCE`].
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn add_rows<T: Real>(projector: &mut Projector, first: usize, mut rows: &[&[T]], adding: Adding) {
    if let Some(all) = rows.first_chunk::<TERMS_AT_ONCE>() {
        return projector.add_group(first, *all, adding);
    }
    while let Some((three, rest)) = rows.split_first_chunk::<3>() {
        projector.add_group(first, *three, adding);
        rows = rest;
    }
    for &row in rows {
        projector.add_group(first, [row], adding);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn settle<T: Real>(
    estimates: &mut Estimates,
    terms: f64,
    divisor: u64,
    flushing: Denormals,
) -> Option<&[f64]> {
    estimates.settle::<T>(terms, divisor, flushing)
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn merge_lanes(estimates: &mut Estimates, spare: &mut Estimates) {
    estimates.merge_lanes(spare);
}
