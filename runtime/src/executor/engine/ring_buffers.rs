//! Runs a kernel together with its producers, whose results stay in the worker's own
//! [ring buffers](stencilc_compiler::schedule::Ring buffer).
//!
//! The pieces of a task take turns on each tile. So each keeps a set of ring buffers until the tile comes that goes on where
//! it stopped. A tile that finds no set first computes the layers before it.

use rustc_hash::FxHashMap;
use stencilc_compiler::layout::dot;
use stencilc_compiler::machine::line_points;
use stencilc_compiler::program::Real;
use stencilc_compiler::region::{Axis, Point, Region, X, by_axis};
use stencilc_compiler::schedule::{Feed, Producer, RingBuffer, Slot, SweepId, around};
use stencilc_compiler::total::Total;
use stencilc_compiler::traversal::for_each_part;

use super::context::Context;
use crate::code::executable::Executable;
use crate::code::kernel::{Call, Caller};
use crate::error::Error;
use crate::storage::memory::{Arena, Guard};

/// Bound a worker's memory in a time block of any length.
const MAX_SETS: usize = 128;
const MAX_BYTES: usize = 128 << 20;

/// The pass, the sweep and the copy of the grid of a piece, and the layer that it goes on with.
type Label = (u32, SweepId, Point, Region);

pub struct RingBuffers {
    _arena: Arena,
    /// For the ring buffers that do not last from one chunk to the next.
    passing: *mut u8,
    /// For the others. One is always free.
    free_sets: Vec<*mut u8>,
    waiting_sets: FxHashMap<Label, *mut u8>,
}

// SAFETY: the pointers point into the arena beside them, which nothing else uses.
unsafe impl Send for RingBuffers {}

/// A part of a tile that is no wider than a chunk, with its ring buffers.
struct Column<'a> {
    region: Region,
    /// For the ring buffers that do not last, and for those that do.
    memory: [*mut u8; 2],
    kernel: usize,
    feed: &'a Feed,
    context: &'a Context<'a>,
}

fn layers(region: &Region, axis: Axis, first: i64, end: i64) -> Region {
    let mut layers = *region;
    (layers.lo[axis], layers.hi[axis]) = (first, end);
    layers
}

impl RingBuffers {
    pub fn new(executable: &Executable, guard: Option<Guard>) -> Result<RingBuffers, Error> {
        let compiled = executable.compiled();
        let [passing, set] = [false, true].map(|lasts| {
            let buffers = compiled
                .segments
                .iter()
                .flat_map(|segment| segment.schedule.buffers.values());
            let ring_buffers = buffers
                .filter_map(|buffer| buffer.ring_buffer)
                .filter(|ring_buffer| ring_buffer.lasts == lasts);
            ring_buffers
                .map(|own| (own.start + own.length) as usize)
                .max()
                .unwrap_or(0)
                * compiled.program.precision.bytes()
        });
        let sets = MAX_BYTES.checked_div(set).unwrap_or(0).clamp(1, MAX_SETS);
        let (arena, mut free_sets) =
            Arena::sparse(&[vec![set; sets], vec![passing]].concat(), guard)?;
        let passing = free_sets.pop().expect("each size has its start");
        Ok(RingBuffers {
            _arena: arena,
            passing,
            free_sets,
            waiting_sets: FxHashMap::default(),
        })
    }

    /// Must come before each task, whose passes are others than the last one's.
    pub fn forget(&mut self) {
        self.free_sets
            .extend(self.waiting_sets.drain().map(|(_, set)| set));
    }

    /// # Safety
    /// `kernel` is that of the context's piece and has this feed. `region` is part of the piece, and it is its turn.
    pub unsafe fn run<T: Real>(
        &mut self,
        caller: &mut Caller,
        context: &Context,
        (kernel, feed): (usize, &Feed),
        region: &Region,
        mut totals: Option<&mut [Total]>,
    ) {
        let (piece, axis) = (context.piece, feed.axis);
        let all = piece.in_all_tiles(&context.orders.planned.schedule.sweeps[piece.sweep]);
        let will_go_on =
            feed.lasts && axis != X && all.is_some_and(|all| region.hi[axis] < all.hi[axis]);
        let even = |own: Axis| {
            let extent = region.extent()[own] as u64;
            (own != axis || axis == X)
                .then(|| extent.div_ceil(extent.div_ceil(feed.chunk[own] as u64)) as i64)
        };
        for_each_part(region, by_axis(even), |&region| {
            let label = |first: i64| {
                (
                    piece.pass,
                    piece.sweep,
                    piece.wraps,
                    layers(&region, axis, first, first + 1),
                )
            };
            let waiting = self.waiting_sets.remove(&label(region.lo[axis]));
            let set = waiting
                .or_else(|| self.free_sets.pop())
                .expect("a set is free");
            let column = Column {
                region,
                memory: [self.passing, set],
                kernel,
                feed,
                context,
            };
            // SAFETY: the caller's promise, and a set that waited is as the column before this one left it.
            unsafe { column.run::<T>(caller, waiting.is_some(), totals.as_deref_mut()) };
            match will_go_on && !self.free_sets.is_empty() {
                true => self
                    .free_sets
                    .extend(self.waiting_sets.insert(label(region.hi[axis]), set)),
                false => self.free_sets.push(set),
            }
        });
    }
}

impl Column<'_> {
    /// # Safety
    /// As for [`RingBuffers::run`]. If the column `goes_on`, its ring buffers hold the layers before it.
    unsafe fn run<T: Real>(
        &self,
        caller: &mut Caller,
        goes_on: bool,
        mut totals: Option<&mut [Total]>,
    ) {
        let (
            Feed {
                producers,
                chunk,
                axis,
                ..
            },
            orders,
        ) = (self.feed, self.context.orders);
        let (axis, uniforms) = (*axis, self.context.uniforms());
        let (plan, layout) = (&orders.planned.plan, orders.site.compiled().layout());
        let mut call = |kernel: usize, region: Region, totals: Option<&mut [Total]>| {
            let call = Call {
                kernel: &orders.loaded.kernels[kernel],
                plan,
                layout,
                uniforms,
                totals,
            };
            if !region.is_empty() {
                // SAFETY: the sweep's accesses cover what producers read from buffers, so the caller's promise holds for
                // that too. The ring buffers are this worker's, and `origin` checks that they have room.
                unsafe { caller.call(call, |slot| self.origin::<T>(slot), &region) };
            }
        };
        if axis == X {
            producers.iter().for_each(|producer| {
                call(producer.kernel, around(&self.region, &producer.reach), None)
            });
            return call(self.kernel, self.region, totals);
        }
        // Each producer is as far ahead of the kernel as it reaches, and so they start before the column does.
        let span = producers
            .iter()
            .map(|producer| producer.reach.extent()[axis] - 1)
            .max()
            .filter(|_| !goes_on);
        let (first, end) = (self.region.lo[axis], self.region.hi[axis]);
        let start = first - (span.unwrap_or(0) as u64).next_multiple_of(chunk[axis] as u64) as i64;
        for from in (start..end).step_by(chunk[axis] as usize) {
            let to = end.min(from + chunk[axis]);
            for Producer { kernel, reach, .. } in producers {
                let (needed, lead) = (around(&self.region, reach), reach.hi[axis] - 1);
                call(
                    *kernel,
                    layers(&needed, axis, needed.lo[axis].max(from + lead), to + lead),
                    None,
                );
            }
            call(
                self.kernel,
                layers(&self.region, axis, from.max(first), to),
                totals.as_deref_mut(),
            );
        }
    }

    /// The address that the point (0, 0, 0) of a slot has or would have.
    fn origin<T: Real>(&self, slot: Slot) -> *mut T {
        let orders = self.context.orders;
        let Some(RingBuffer {
            lasts,
            start,
            extent,
            strides,
            rolls,
            ..
        }) = orders.planned.schedule.buffers[slot].ring_buffer
        else {
            return self.context.layer::<T>(slot, 0).origin;
        };
        let producer = self
            .feed
            .producers
            .iter()
            .find(|producer| producer.results().any(|own| own == slot));
        let mut held = around(
            &self.region,
            &producer.expect("a ring buffer has its producer").reach,
        );
        rolls.inspect(|&axis| held = layers(&held, axis, 0, extent[axis]));
        assert!(
            Axis::all().all(|axis| held.extent()[axis] <= extent[axis]),
            "a ring buffer has room for a chunk"
        );
        let layout = orders.site.compiled().layout();
        let into_line = (held.lo[X] - layout.anchor[X]).rem_euclid(line_points(layout.precision));
        self.memory[usize::from(lasts)]
            .cast::<T>()
            .wrapping_offset((start + into_line - dot(held.lo, strides)) as isize)
    }
}
