//! What one worker does with a task: each sweep of each pass on each tile.

use std::marker::PhantomData;

use cranelift_entity::EntityRef;
use stencilc_compiler::program::Real;
use stencilc_compiler::region::{Region, X};
use stencilc_compiler::schedule::{PointValue, Slot};
use stencilc_compiler::total::Total;
use stencilc_compiler::traversal::{Piece, time_tiled::Task};

use super::at_points::AtPoints;
use super::context::Context;
use super::orders::Orders;
use super::preload::Preloader;
use super::ring_buffers::RingBuffers;
use super::slabs::SlabMemory;
use crate::code::executable::{Executable, Loaded};
use crate::code::kernel::{Call, Caller};
use crate::error::Error;
use crate::executor::numbers::is_due;
use crate::executor::operations::{Operations, run_sweep};
use crate::storage::copy_row;
use crate::storage::memory::Guard;

/// Aligned, so that two workers never share a cache line.
#[repr(align(128))]
pub struct Worker {
    /// This worker's part of each reduction of each pass. Empty between blocks.
    pub totals: Vec<Total>,
    pub caller: Caller,
    pub slab: SlabMemory,
    /// The indices of the task's pieces that run in this block.
    due: Vec<usize>,
    at_points: AtPoints,
    ring_buffers: RingBuffers,
    preloader: Preloader,
}

impl Worker {
    pub fn new(executable: &Executable, guard: Option<Guard>) -> Result<Worker, Error> {
        let kernels = executable.segments.iter().flat_map(Loaded::all_kernels);
        let caller = Caller::new(
            kernels
                .map(|kernel| kernel.buffers.len())
                .max()
                .unwrap_or(0),
            executable.scratch_bytes,
        );
        let (slab, ring_buffers) = (
            SlabMemory::new(executable)?,
            RingBuffers::new(executable, guard)?,
        );
        let (totals, due, at_points, preloader) = Default::default();
        Ok(Worker {
            totals,
            caller,
            slab,
            due,
            at_points,
            ring_buffers,
            preloader,
        })
    }

    /// # Safety
    /// The task is of the orders' walk, all earlier phases are done, and other threads run only tasks of its phase.
    pub unsafe fn run<T: Real>(&mut self, orders: &Orders, task: &Task) {
        let (schedule, block) = (&orders.planned.schedule, orders.block);
        if self.totals.is_empty() {
            let row = || {
                orders
                    .loaded
                    .reductions
                    .iter()
                    .map(|&(reduction, _)| Total::new(reduction))
            };
            (0..block.passes).for_each(|_| self.totals.extend(row()));
        }
        let mut due = std::mem::take(&mut self.due);
        due.clear();
        let pieces = task
            .pieces
            .iter()
            .enumerate()
            .take_while(|(_, piece)| (piece.pass as usize) < block.passes);
        let runs = |piece: &Piece| {
            let is_needed = orders.rows.needed
                [piece.pass as usize * schedule.sweeps.len() + piece.sweep.index()];
            // The edges in a halo are only as deep as the last sweep made them, so they never settle.
            (is_needed || !piece.is_owned)
                && is_due(
                    block.step(piece.pass as usize),
                    schedule.sweeps[piece.sweep].every,
                )
        };
        due.extend(
            pieces
                .filter(|(_, piece)| runs(piece))
                .map(|(index, _)| index),
        );
        if !due.is_empty() {
            self.ring_buffers.forget();
            let pieces = || due.iter().map(|&index| &task.pieces[index]);
            let preloads = orders.planned.plan.preload;
            let mut present = None;
            let mut go_on_to = |next: &Region| {
                if preloads {
                    self.preloader.look_at::<T>(orders, pieces(), next);
                }
                let Some(tile) = present.replace(*next) else {
                    return;
                };
                if preloads {
                    let (stretches, pace) = self.preloader.list::<T>();
                    self.caller.preload(stretches, pace);
                }
                for piece in pieces() {
                    if let Some(region) = piece.within(&tile, &schedule.sweeps[piece.sweep]) {
                        // SAFETY: the walk puts this after all that it depends on, and away from the other tasks.
                        unsafe { self.sweep::<T>(&Context::new(orders, piece), &region) };
                    }
                }
            };
            orders.loaded.walk.for_each_tile(task, &mut go_on_to);
            go_on_to(&Region::EMPTY);
        }
        self.due = due;
    }

    /// # Safety
    /// `region` is part of the piece, and it is that part's turn.
    pub unsafe fn sweep<T: Real>(&mut self, context: &Context, region: &Region) {
        let sweep = &context.orders.planned.schedule.sweeps[context.piece.sweep];
        let mut operations = WorkerOperations::<T> {
            worker: self,
            context,
            precision: PhantomData,
        };
        // SAFETY: `check_bounds` has shown that the piece stays inside its buffers, and the caller vouches for the turn.
        unsafe { run_sweep(&mut operations, sweep, region) };
    }
}

/// A worker at one piece.
struct WorkerOperations<'a, T> {
    worker: &'a mut Worker,
    context: &'a Context<'a>,
    precision: PhantomData<T>,
}

impl<T: Real> Operations for WorkerOperations<'_, T> {
    #[inline]
    unsafe fn compute(&mut self, kernel: usize, region: &Region) {
        let WorkerOperations {
            worker, context, ..
        } = self;
        let orders = context.orders;
        let piece = context.piece;
        let totals = &mut worker.totals[piece.pass as usize * orders.loaded.reductions.len()..];
        let totals = piece.is_owned.then_some(totals);
        let caller = &mut worker.caller;
        if let Some(feed) = &orders.planned.schedule.kernels[kernel].feed {
            let ring_buffers = &mut worker.ring_buffers;
            // SAFETY: the caller's promise.
            unsafe { ring_buffers.run::<T>(caller, context, (kernel, feed), region, totals) };
            return;
        }
        let call = Call {
            kernel: &orders.loaded.kernels[kernel],
            plan: &orders.planned.plan,
            layout: orders.site.compiled().layout(),
            uniforms: context.uniforms(),
            totals,
        };
        // SAFETY: the caller's promise, and the worker's scratch memory was made for every kernel.
        unsafe { caller.call(call, |slot| context.layer::<T>(slot, 0).origin, region) };
    }

    #[inline]
    unsafe fn copy(&mut self, from: Slot, to: Slot, region: &Region) {
        let from = self.context.layer::<T>(from, 0);
        let to = self.context.layer::<T>(to, 0);
        let width = region.extent()[X] as usize;
        for start in region.rows() {
            // SAFETY: the caller's promise, and two slots are two buffers.
            unsafe { copy_row(from.at(start), to.at(start), width) };
        }
    }

    #[inline]
    unsafe fn clear(&mut self, to: Slot, region: &Region) {
        let to = self.context.layer::<T>(to, 0);
        let width = region.extent()[X] as usize;
        for start in region.rows() {
            // SAFETY: the caller's promise.
            unsafe { to.at(start).write_bytes(0, width) };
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

    #[inline]
    unsafe fn push_ghosts(&mut self, slot: Slot, region: &Region) {
        // SAFETY: the caller has just written the region.
        unsafe { self.context.push_ghosts::<T>(slot, region) };
    }
}
