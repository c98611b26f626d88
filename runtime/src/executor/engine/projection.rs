//! Reduces along some axes. A kernel puts a chunk of terms into the worker's own memory, and they are added from there.

use multiversion::multiversion;
use stencilc_compiler::program::{Denormals, Offset, Real};
use stencilc_compiler::region::{Point, Region, X, by_axis};
use stencilc_compiler::schedule::{Projection, Scalar};
use stencilc_compiler::total::Total;
use stencilc_compiler::total::columns::{Columns, TERMS_AT_ONCE};
use stencilc_compiler::traversal::for_each_part;

use super::context::SweepContext;
use super::ring_buffers::RingBuffers;
use crate::code::control_word::denormals;
use crate::code::kernel::{Call, Caller};
use crate::storage::Layer;

/// One worker's memory for projections.
#[derive(Default)]
pub struct Projector {
    /// If rows are kept: a column for each of the present results, in C order.
    columns: Columns,
    /// Otherwise a total for each.
    totals: Vec<Total>,
    /// Those of the present layer of terms.
    uniforms: Vec<u64>,
    row: Vec<f64>,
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
        let chunk = kernel.chunk(context);
        let points = context.launch.site.point_count(&projection.layers);
        let flushing = denormals(context.launch.site.program());
        for_each_part(results, chunk.map(Some), |results| {
            let count = results.volume() as usize;
            if projection.axes[X] {
                self.totals.clear();
                self.totals.resize(count, Total::new(projection.reduction));
            } else {
                self.columns.start(projection.reduction, count);
            }
            for data in projection.layers.indices_with(context.data, points) {
                let mut uniforms = std::mem::take(&mut self.uniforms);
                let context = context.in_layer::<T>(&data, &mut uniforms);
                for_each_part(&projection.terms_of(results), chunk.map(Some), |region| {
                    // SAFETY: these are terms of the caller's results. They then lie in the layer, which nothing writes.
                    unsafe {
                        let terms = kernel.terms::<T>(&context, region);
                        self.add(projection.axes, terms, region, flushing);
                    }
                });
                self.uniforms = uniforms;
            }
            // SAFETY: the caller's promise.
            unsafe { self.store::<T>(context, projection, results) };
        });
    }

    /// `region` has all the present results' indices on the axes that are not reduced.
    ///
    /// # Safety
    /// The layer holds the region, and nothing writes it meanwhile.
    unsafe fn add<T: Real>(
        &mut self,
        is_reduced: [bool; 3],
        terms: Layer<T>,
        region: &Region,
        flushing: Denormals,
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
        if !is_reduced[X] {
            self.columns.make_room(across.volume() as usize);
        }
        for (number, first) in kept.rows().enumerate() {
            let rows = across.shifted(first).rows().map(row_at);
            if is_reduced[X] {
                for row in rows {
                    add_row(&mut self.totals[number], row, flushing);
                }
                continue;
            }
            let mut group: [&[T]; TERMS_AT_ONCE] = [&[]; TERMS_AT_ONCE];
            let mut count = 0;
            for row in rows {
                group[count] = row;
                count += 1;
                if count == TERMS_AT_ONCE {
                    add_rows(&mut self.columns, number * width, &group, flushing);
                    count = 0;
                }
            }
            add_rows(&mut self.columns, number * width, &group[..count], flushing);
        }
    }

    /// # Safety
    /// As for [`Projector::run`].
    unsafe fn store<T: Real>(
        &mut self,
        context: &SweepContext,
        projection: &Projection,
        results: &Region,
    ) {
        let target = context.untyped_layer(projection.to);
        let width = results.extent()[X] as usize;
        for (number, start) in results.rows().enumerate() {
            self.row.clear();
            for result in number * width..(number + 1) * width {
                let total = if projection.axes[X] {
                    self.totals[result]
                } else {
                    self.columns.total(result)
                };
                self.row
                    .push(total.quotient(projection.divisor, T::PRECISION));
            }
            // SAFETY: the caller's promise.
            unsafe { target.write_row(start, &self.row) };
        }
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
fn add_row<T: Real>(total: &mut Total, row: &[T], flushing: Denormals) {
    total.add_computed(row, flushing);
}

/// At most [`TERMS_AT_ONCE`].
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn add_rows<T: Real>(columns: &mut Columns, first: usize, mut rows: &[&[T]], flushing: Denormals) {
    if let Some(all) = rows.first_chunk::<TERMS_AT_ONCE>() {
        return columns.add_rows(first, *all, flushing);
    }
    while let Some((three, rest)) = rows.split_first_chunk::<3>() {
        columns.add_rows(first, *three, flushing);
        rows = rest;
    }
    for &row in rows {
        columns.add_rows(first, [row], flushing);
    }
}
