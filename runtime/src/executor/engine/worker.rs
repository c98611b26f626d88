//! Runs one sweep on one box, in either traversal.

use std::marker::PhantomData;

use super::projection::{Projector, TermKernel};
use crate::storage::element::with_element;
use stencilc_compiler::program::{DataIndex, Real, is_due};
use stencilc_compiler::region::{Region, X};
use stencilc_compiler::schedule::{PointValue, Projection, Slot};
use stencilc_compiler::total::Total;

use super::at_points::AtPoints;
use super::context::SweepContext;
use super::ring_buffers::{Consumer, RingBuffers};
use crate::code::executable::{Executable, LoadedSegment};
use crate::code::kernel::{Call, Caller};
use crate::error::Error;
use crate::executor::operations::{Operations, run_sweep};
use crate::storage::copy_row;
use crate::storage::memory::Guard;

/// What one thread needs to run any sweep of a program.
pub struct Worker {
    /// Its part of each reduction of each layer of each pass. Empty between time blocks.
    pub totals: Vec<Total>,
    pub caller: Caller,
    pub ring_buffers: RingBuffers,
    at_points: AtPoints,
    projector: Projector,
    /// Those of the present layer.
    uniforms: Vec<u64>,
}

impl Worker {
    pub fn new(executable: &Executable, guard: Option<Guard>) -> Result<Worker, Error> {
        let kernels = executable
            .segments
            .iter()
            .flat_map(LoadedSegment::all_kernels);
        let most_buffers = kernels.map(|kernel| kernel.buffers.len()).max();
        Ok(Worker {
            totals: Vec::new(),
            caller: Caller::new(most_buffers.unwrap_or(0), executable.scratch_bytes),
            ring_buffers: RingBuffers::new(executable, guard)?,
            at_points: AtPoints::default(),
            projector: Projector::default(),
            uniforms: Vec::new(),
        })
    }

    /// Does the context's layer, or all those of the sweep if it has none.
    ///
    /// # Safety
    /// `region` is part of the context's piece, and it is that part's turn: all that it depends on is done, and nothing
    /// that conflicts with it runs meanwhile.
    #[inline]
    pub unsafe fn sweep<T: Real>(&mut self, context: &SweepContext, region: &Region) {
        let layers = &context.sweep().layers;
        if layers.is_single() || *context.data != DataIndex::NONE {
            // SAFETY: the caller's promise.
            return unsafe { self.sweep_layer::<T>(context, region) };
        }
        let mut uniforms = std::mem::take(&mut self.uniforms);
        for data in context.launch.site.each_layer(*layers) {
            // SAFETY: the caller's promise. No layer of a sweep reads what another writes.
            unsafe { self.sweep_layer::<T>(&context.in_layer::<T>(&data, &mut uniforms), region) };
        }
        self.uniforms = uniforms;
    }

    /// # Safety
    /// As for [`Worker::sweep`].
    unsafe fn sweep_layer<T: Real>(&mut self, context: &SweepContext, region: &Region) {
        let mut operations = WorkerOperations::<T> {
            worker: self,
            context,
            precision: PhantomData,
        };
        // SAFETY: `check_bounds` has shown that the piece stays inside its buffers, and the caller vouches for the turn.
        unsafe { run_sweep(&mut operations, context.sweep(), region) };
    }
}

/// A worker at one piece.
struct WorkerOperations<'a, T> {
    worker: &'a mut Worker,
    context: &'a SweepContext<'a>,
    precision: PhantomData<T>,
}

impl<T: Real> Operations for WorkerOperations<'_, T> {
    #[inline]
    unsafe fn compute(&mut self, kernel: usize, region: &Region) {
        let context = self.context;
        let launch = context.launch;
        let step = launch.block.step(context.pass());
        let kernel = match launch.schedule.kernels[kernel].between_records {
            Some(between) if !is_due(step, between.every) => between.kernel,
            _ => kernel,
        };
        // A sweep with more layers than any reduction has none.
        let layer = context.layer_number().min(launch.reduced_layers - 1);
        let totals = &mut self.worker.totals[launch.first_total(context.pass(), layer)..];
        let totals = context.piece.is_owned.then_some(totals);
        let caller = &mut self.worker.caller;
        if let Some(feed) = &launch.schedule.kernels[kernel].feed {
            let consumer = Consumer {
                kernel,
                feed,
                context,
            };
            let ring_buffers = &mut self.worker.ring_buffers;
            // SAFETY: the caller's promise.
            unsafe { ring_buffers.run::<T>(caller, consumer, region, totals) };
            return;
        }
        let call = Call {
            kernel: &launch.loaded.kernels[kernel],
            plan: launch.plan,
            layout: launch.site.compiled().layout(),
            uniforms: context.uniforms(),
            totals,
        };
        // SAFETY: the caller's promise, and the worker's scratch memory was made for every kernel.
        unsafe { caller.call(call, |slot| context.origin(slot), region) };
    }

    #[inline]
    unsafe fn copy(&mut self, from: Slot, to: Slot, region: &Region) {
        let from = self.context.untyped_layer(from);
        let to = self.context.untyped_layer(to);
        let width = region.extent()[X] as usize;
        with_element!(to.element, E => {
            let (from, to) = (from.typed::<E>(), to.typed::<E>());
            for start in region.rows() {
                // SAFETY: the caller's promise, and two slots are two buffers.
                unsafe { copy_row(from.at(start), to.at(start), width) };
            }
        })
    }

    #[inline]
    unsafe fn clear(&mut self, to: Slot, region: &Region) {
        let to = self.context.untyped_layer(to);
        let width = region.extent()[X] as usize;
        for start in region.rows() {
            // SAFETY: the caller's promise.
            unsafe { to.clear_row(start, width) };
        }
    }

    #[inline]
    unsafe fn inject(&mut self, to: Slot, value: &PointValue, region: &Region) {
        let at_points = &mut self.worker.at_points;
        // SAFETY: the caller's promise.
        unsafe { at_points.inject::<T>(self.context, to, value, region) };
    }

    #[inline]
    unsafe fn sample(&mut self, value: &PointValue, region: &Region) {
        let at_points = &mut self.worker.at_points;
        // SAFETY: the caller's promise.
        unsafe { at_points.sample::<T>(self.context, value, region) };
    }

    unsafe fn project(&mut self, projection: &Projection, region: &Region) {
        let Worker {
            caller,
            ring_buffers,
            projector,
            ..
        } = self.worker;
        let kernel = TermKernel {
            projection,
            caller,
            ring_buffers,
        };
        // SAFETY: the caller's promise.
        unsafe { projector.run::<T>(self.context, kernel, region) };
    }

    #[inline]
    unsafe fn push_ghosts(&mut self, slot: Slot, region: &Region) {
        // SAFETY: the caller has just written the region.
        unsafe { self.context.push_ghosts(slot, region) };
    }
}
