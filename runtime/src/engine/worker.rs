//! What one worker does with a task: each sweep of each step on each tile.

use std::sync::atomic::Ordering::Relaxed;

use stencilc_compiler::Compiled;
use stencilc_compiler::backend::abi::{self, VECTOR_BYTES};
use stencilc_compiler::plan::walk::{Piece, Task, for_each_strip};
use stencilc_compiler::program::{Function, Leaf, MAX_OPERANDS, Op, Real, Reduction, Scratch};
use stencilc_compiler::region::{AXES, Region, X};
use stencilc_compiler::schedule::{PointValue, Slot, Work};

use super::{Engine, Orders};
use crate::executable::{Executable, LoadedKernel};
use crate::points::Corner;
use crate::storage::{Buffer, Layer, copy_row};

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Vector([u8; VECTOR_BYTES]);

impl Vector {
    fn fill<T: Real>(&mut self, value: T) {
        self.0
            .chunks_exact_mut(size_of::<T>())
            .for_each(|lane| lane.copy_from_slice(&value.bits().to_le_bytes()[..size_of::<T>()]));
    }

    fn lanes<T: Real>(&self) -> impl Iterator<Item = T> {
        self.0.chunks_exact(size_of::<T>()).map(|lane| {
            let mut bits = [0; 8];
            bits[..lane.len()].copy_from_slice(lane);
            T::with_bits(u64::from_le_bytes(bits))
        })
    }
}

/// Aligned, so that two workers never share a cache line.
#[repr(align(128))]
pub struct Worker<T> {
    /// This worker's part of each reduction of each step.
    pub partial: Vec<f64>,
    arguments: Vec<i64>,
    scratch: Vec<Vector>,
    /// The indices of the task's pieces that run in this block.
    due: Vec<usize>,
    corners: Vec<Corner>,
    values: Vec<T>,
    registers: Scratch<T>,
}

/// One sweep of one step.
struct Context<'a, T> {
    engine: &'a Engine<'a, T>,
    orders: &'a Orders,
    piece: &'a Piece,
    buffers: &'a [usize],
}

impl<T: Real> Context<'_, T> {
    #[inline]
    fn buffer(&self, slot: Slot) -> &Buffer {
        &self.engine.state.storage.buffers[self.buffers[slot]]
    }

    #[inline]
    fn layer(&self, slot: Slot, point: usize) -> Layer<T> {
        self.buffer(slot).layer(
            self.piece.patch.shift,
            self.orders.block.first_step + u64::from(self.piece.step),
            point,
        )
    }

    fn uniforms(&self) -> &[u64] {
        self.orders.block.uniforms(&self.engine.state.compiled().program, self.piece.step as usize)
    }

    /// # Safety
    /// The caller has just written `region` of the slot.
    #[inline]
    unsafe fn push_ghosts(&self, slot: Slot, region: &Region) {
        let executable = &self.engine.state.executable;
        let ghosts = &executable.ghosts[executable.compiled().schedule.buffers[slot].ghosts];
        if ghosts.has_images() {
            // SAFETY: who may write a point may write its images.
            unsafe { ghosts.push(self.buffer(slot).layer::<T>([0; AXES], 0, 0), region, &self.piece.patch) };
        }
    }
}

/// The way out of a kernel for `Op::Patch`.
///
/// # Safety
/// `vectors` points to four vectors, of which `lanes` lanes each are filled.
unsafe extern "C" fn patch<T: Real>(function: u64, vectors: *mut T, lanes: u64) {
    let stride = VECTOR_BYTES / size_of::<T>();
    // SAFETY: the kernel passes its own scratch memory, as `abi::PATCH` says.
    let values = unsafe { std::slice::from_raw_parts_mut(vectors, MAX_OPERANDS * stride) };
    for lane in 0..lanes as usize {
        let operands: [T; MAX_OPERANDS] = std::array::from_fn(|operand| values[operand * stride + lane]);
        values[3 * stride + lane] = Op::Patch(Function::ALL[function as usize]).apply(&operands);
    }
}

impl<T: Real> Worker<T> {
    pub fn new(executable: &Executable) -> Worker<T> {
        // The spare words keep another worker's allocations off these lines.
        let words = abi::BUFFERS + executable.compiled().schedule.buffers.len() + 16;
        let mut arguments = vec![0; words];
        arguments[abi::PATCH] = patch::<T> as *const () as i64;
        let scratch = vec![Vector([0; VECTOR_BYTES]); executable.scratch_bytes.div_ceil(VECTOR_BYTES) + 2];
        let (partial, due, corners, values, registers) = Default::default();
        Worker { partial, arguments, scratch, due, corners, values, registers }
    }

    /// # Safety
    /// The task is of the engine's walk, all earlier phases are done, and other threads run only tasks of its phase.
    pub unsafe fn run(&mut self, engine: &Engine<T>, orders: &Orders, task: &Task) {
        let executable = &engine.state.executable;
        let Compiled { schedule, .. } = executable.compiled();
        let mut due = std::mem::take(&mut self.due);
        due.clear();
        let pieces = task.pieces.iter().enumerate().take_while(|(_, piece)| u64::from(piece.step) < orders.block.steps);
        let is_due = |piece: &Piece| {
            let has_settled = orders.steps_before + u64::from(piece.step) >= engine.steps_needed[piece.sweep as usize];
            // The edges in a halo are only as deep as the last sweep made them, so they never settle.
            !(has_settled && piece.is_own)
                && orders.block.is_due(piece.step as usize, schedule.sweeps[piece.sweep as usize].every)
        };
        due.extend(pieces.filter(|(_, piece)| is_due(piece)).map(|(index, _)| index));
        if !due.is_empty() {
            executable.walk.for_each_tile(task, |tile| {
                for piece in due.iter().map(|&index| &task.pieces[index]) {
                    if let Some(region) =
                        piece.within(tile, &schedule.sweeps[piece.sweep as usize].region, &schedule.grid)
                    {
                        let buffers = &orders.buffers[piece.step as usize * schedule.buffers.len()..];
                        // SAFETY: the walk puts this after all that it depends on, and away from the other tasks.
                        unsafe { self.sweep(&Context { engine, orders, piece, buffers }, &region) };
                    }
                }
            });
        }
        self.due = due;
    }

    /// # Safety
    /// `region` is part of the piece, and it is that part's turn.
    unsafe fn sweep(&mut self, context: &Context<T>, region: &Region) {
        let executable = &context.engine.state.executable;
        let sweep = &executable.compiled().schedule.sweeps[context.piece.sweep as usize];
        // SAFETY: `check_bounds` has shown that the piece stays inside its buffers, and the caller vouches for the turn.
        unsafe {
            match &sweep.work {
                Work::Compute(kernel) => self.compute(context, &executable.kernels[*kernel], region),
                Work::Copy { from, to } | Work::Keep { from, to, .. } => {
                    let (from, to) = (context.layer(*from, 0), context.layer(*to, 0));
                    let width = region.extent()[X] as usize;
                    region.rows().for_each(|start| copy_row(from.at(start), to.at(start), width));
                }
                Work::Inject { to, value } => return self.inject(context, *to, value, region),
                Work::Sample(value) => self.sample(context, value, region),
            }
            sweep
                .accesses
                .iter()
                .filter(|access| access.writes)
                .for_each(|access| context.push_ghosts(access.slot, region));
        }
    }

    /// # Safety
    /// As for [`Worker::sweep`].
    unsafe fn compute(&mut self, context: &Context<T>, kernel: &LoadedKernel, region: &Region) {
        for (accumulator, &(reduction, _)) in self.scratch.iter_mut().zip(&kernel.reductions) {
            accumulator.fill(T::round_from(reduction.identity()));
        }
        self.arguments[abi::UNIFORMS] = context.uniforms().as_ptr() as i64;
        self.arguments[abi::SCRATCH] = self.scratch.as_mut_ptr() as i64;
        for (argument, &slot) in self.arguments[abi::BUFFERS..].iter_mut().zip(&kernel.buffers) {
            *argument = context.layer(slot, 0).origin as i64;
        }
        let Compiled { plan, layout, .. } = context.engine.state.compiled();
        for_each_strip(region, plan, layout, |strip| {
            self.arguments[abi::LO..][..AXES].copy_from_slice(&strip.lo);
            self.arguments[abi::HI..][..AXES].copy_from_slice(&strip.hi);
            // SAFETY: the arguments follow `abi`, the CPU was checked when the code was loaded, and lanes outside the
            // strip are read from at most the slack of the buffers and are never changed.
            unsafe { (kernel.function)(self.arguments.as_ptr()) };
        });

        for (accumulator, &(reduction, statement)) in
            self.scratch.iter().zip(&kernel.reductions).filter(|_| context.piece.is_own)
        {
            let partial = &mut self.partial[context.engine.reduced.range(context.piece.step as usize, statement).start];
            *partial = match reduction {
                Reduction::Sum => accumulator.lanes::<f64>().fold(*partial, |total, lane| total + lane),
                _ => accumulator.lanes::<T>().fold(*partial, |total, lane| reduction.combine(total, lane.widen())),
            };
        }
    }

    /// Finds the corners in `region`, and the value at each.
    ///
    /// # Safety
    /// As for [`Worker::sweep`].
    unsafe fn evaluate(&mut self, context: &Context<T>, value: &PointValue, region: &Region) {
        context.engine.state.points[value.set].collect_within(region, &mut self.corners);
        self.values.clear();
        for corners in self.corners.chunks(value.formula.batch()) {
            self.values.extend(value.formula.evaluate(&mut self.registers, corners.len(), |leaf, out: &mut [T]| {
                let each = out.iter_mut().zip(corners);
                match leaf {
                    Leaf::Uniform(index) => out.fill(T::with_bits(context.uniforms()[index as usize])),
                    Leaf::Coordinate(axis) => {
                        each.for_each(|(out, corner)| *out = T::round_from(corner.at[axis] as f64))
                    }
                    Leaf::PointIndex => each.for_each(|(out, corner)| *out = T::round_from(corner.point as f64)),
                    Leaf::Read(version) => {
                        let slot = value.reads[value.reads.partition_point(|&(other, _)| other < version)].1;
                        for (out, corner) in each {
                            // SAFETY: the corner is in `region`.
                            *out = unsafe { context.layer(slot, corner.point).at(corner.at).read() };
                        }
                    }
                    _ => unreachable!("{leaf:?} stands in no step"),
                }
            }));
        }
    }

    /// # Safety
    /// As for [`Worker::sweep`].
    unsafe fn inject(&mut self, context: &Context<T>, to: Slot, value: &PointValue, region: &Region) {
        // SAFETY: the caller's promise covers every corner, since they are in `region`.
        unsafe {
            self.evaluate(context, value, region);
            for (corner, &value) in self.corners.iter().zip(&self.values) {
                let target = context.layer(to, 0).at(corner.at);
                target.write(target.read() + T::round_from(corner.weight) * value);
                context.push_ghosts(to, &Region::at(corner.at));
            }
        }
    }

    /// # Safety
    /// As for [`Worker::sweep`].
    unsafe fn sample(&mut self, context: &Context<T>, value: &PointValue, region: &Region) {
        if context.piece.is_own {
            // SAFETY: the caller's promise.
            unsafe { self.evaluate(context, value, region) };
            let slots =
                &context.engine.corners[context.engine.sampled.range(context.piece.step as usize, value.statement)];
            for (corner, value) in self.corners.iter().zip(&self.values) {
                slots[corner.order].store((corner.weight * value.widen()).to_bits(), Relaxed);
            }
        }
    }
}
