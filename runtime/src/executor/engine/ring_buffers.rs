//! Runs a consumer together with its producers, whose results stay in the worker's own ring buffers.
//!
//! A tile is cut into *columns* that are no wider than a chunk. In each, producers and consumer take turns along the
//! rolling axis, a chunk of layers at a time.
//!
//! The pieces of a task take turns on each tile. So each keeps a *set* of ring buffers until the tile comes that goes
//! on where it stopped. A column that finds no set first computes the layers before it.

use crate::storage::Layer;
use rustc_hash::FxHashMap;
use stencilc_compiler::layout::dot;
use stencilc_compiler::machine::line_points;
use stencilc_compiler::program::{DataIndex, Real};
use stencilc_compiler::region::{Axis, Point, Region, X, by_axis};
use stencilc_compiler::schedule::{Feed, RingBuffer, Slot, SweepId, around};
use stencilc_compiler::total::Total;
use stencilc_compiler::traversal::for_each_part;

use super::context::SweepContext;
use crate::code::executable::Executable;
use crate::code::kernel::{Call, Caller};
use crate::error::Error;
use crate::storage::memory::{Arena, Guard};

/// These two bound a worker's memory in a time block of any length.
const MAX_SETS: usize = 128;
const MAX_BYTES: usize = 128 << 20;

pub struct RingBuffers {
    _arena: Arena,
    /// For the ring buffers that do not last from one chunk to the next.
    temporary: *mut u8,
    /// For the others. One is always free.
    free_sets: Vec<*mut u8>,
    /// Those that hold the last layers of a column, by the column that will go on from there.
    waiting_sets: FxHashMap<ColumnStart, *mut u8>,
}

// SAFETY: the pointers point into the arena beside them, which nothing else uses.
unsafe impl Send for RingBuffers {}

/// Names a column by its piece and its first layer.
#[derive(PartialEq, Eq, Hash)]
struct ColumnStart {
    pass: u32,
    sweep: SweepId,
    wraps: Point,
    data: DataIndex,
    layer: Region,
}

impl ColumnStart {
    fn new(context: &SweepContext, column: &Region, axis: Axis, first: i64) -> ColumnStart {
        let piece = context.piece;
        ColumnStart {
            data: *context.data,
            pass: piece.pass,
            sweep: piece.sweep,
            wraps: piece.wraps,
            layer: layers(column, axis, first, first + 1),
        }
    }
}

/// The kernel of a piece, which reads ring buffers.
#[derive(Clone, Copy)]
pub struct Consumer<'a> {
    pub kernel: usize,
    /// The kernel's.
    pub feed: &'a Feed,
    pub context: &'a SweepContext<'a>,
}

impl RingBuffers {
    pub fn new(executable: &Executable, guard: Option<Guard>) -> Result<RingBuffers, Error> {
        let compiled = executable.compiled();
        let mut set_bytes = 0;
        let mut temporary_bytes = 0;
        for segment in &compiled.segments {
            let buffers = segment.schedule.buffers.values();
            for ring_buffer in buffers.filter_map(|buffer| buffer.ring_buffer) {
                let end = (ring_buffer.start + ring_buffer.length) as usize;
                let bytes = end * segment.schedule.precision.bytes();
                if ring_buffer.lasts {
                    set_bytes = set_bytes.max(bytes);
                } else {
                    temporary_bytes = temporary_bytes.max(bytes);
                }
            }
        }
        let fitting = MAX_BYTES.checked_div(set_bytes).unwrap_or(0);
        let mut sizes = vec![set_bytes; fitting.clamp(1, MAX_SETS)];
        sizes.push(temporary_bytes);
        let (arena, mut starts) = Arena::sparse(&sizes, guard)?;
        Ok(RingBuffers {
            _arena: arena,
            temporary: starts.pop().expect("each size has its start"),
            free_sets: starts,
            waiting_sets: FxHashMap::default(),
        })
    }

    /// A ring buffer that does not roll, placed so that it holds `region`.
    pub fn holding<T: Real>(
        &self,
        context: &SweepContext,
        slot: Slot,
        region: &Region,
    ) -> Layer<T> {
        let ring_buffer = context.launch.schedule.buffers[slot].ring_buffer;
        let ring_buffer = ring_buffer.expect("the slot is a ring buffer");
        Layer {
            origin: origin_in(self.temporary, &ring_buffer, region, context),
            strides: ring_buffer.strides,
        }
    }

    /// Must come before each task, whose passes are others than the last one's.
    pub fn forget(&mut self) {
        for (_, set) in self.waiting_sets.drain() {
            self.free_sets.push(set);
        }
    }

    /// # Safety
    /// `region` is part of the consumer's piece, and it is that part's turn.
    pub unsafe fn run<T: Real>(
        &mut self,
        caller: &mut Caller,
        consumer: Consumer,
        region: &Region,
        mut totals: Option<&mut [Total]>,
    ) {
        let Consumer { feed, context, .. } = consumer;
        let piece = context.piece;
        let axis = feed.axis;
        let whole = piece.in_all_tiles(context.sweep());
        let has_more_layers = whole.is_some_and(|whole| region.hi[axis] < whole.hi[axis]);
        let will_go_on = feed.lasts && axis != X && has_more_layers;
        for_each_part(region, column_extents(feed, region), |&region| {
            let start = ColumnStart::new(context, &region, axis, region.lo[axis]);
            let waiting = self.waiting_sets.remove(&start);
            let set = match waiting {
                Some(set) => set,
                None => self.free_sets.pop().expect("a set is free"),
            };
            let column = Column {
                consumer,
                region,
                temporary: self.temporary,
                set,
            };
            // SAFETY: the caller's promise, and a set that waited is as the column before this one left it.
            unsafe { column.run::<T>(caller, waiting.is_some(), totals.as_deref_mut()) };
            if will_go_on && !self.free_sets.is_empty() {
                let next = ColumnStart::new(context, &region, axis, region.hi[axis]);
                let displaced = self.waiting_sets.insert(next, set);
                self.free_sets.extend(displaced);
            } else {
                self.free_sets.push(set);
            }
        });
    }
}

/// Cuts a region evenly into parts that fit a chunk. The axis along which ring buffers roll stays whole.
#[inline]
fn column_extents(feed: &Feed, region: &Region) -> [Option<i64>; 3] {
    by_axis(|axis| {
        if axis == feed.axis && axis != X {
            return None;
        }
        let extent = region.extent()[axis] as u64;
        let parts = extent.div_ceil(feed.chunk[axis] as u64);
        Some(extent.div_ceil(parts) as i64)
    })
}

/// `region` with another range on one axis.
fn layers(region: &Region, axis: Axis, first: i64, end: i64) -> Region {
    let mut layers = *region;
    layers.lo[axis] = first;
    layers.hi[axis] = end;
    layers
}

/// A part of a tile that is no wider than a chunk, with the memory of its ring buffers.
struct Column<'a> {
    consumer: Consumer<'a>,
    region: Region,
    temporary: *mut u8,
    set: *mut u8,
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
        let Consumer { feed, context, .. } = self.consumer;
        let launch = context.launch;
        let layout = launch.site.compiled().layout();
        let uniforms = context.uniforms();
        let mut call = |kernel: usize, region: Region, totals: Option<&mut [Total]>| {
            let call = Call {
                kernel: &launch.loaded.kernels[kernel],
                plan: launch.plan,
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
        let axis = feed.axis;
        if axis == X {
            // Nothing rolls along a row, so the column is one chunk.
            for producer in &feed.producers {
                call(producer.kernel, around(&self.region, &producer.reach), None);
            }
            return call(self.consumer.kernel, self.region, totals);
        }
        let first = self.region.lo[axis];
        let end = self.region.hi[axis];
        let thickness = feed.chunk[axis];
        let start = if goes_on {
            first
        } else {
            first - warm_up(feed)
        };
        for from in (start..end).step_by(thickness as usize) {
            let to = end.min(from + thickness);
            for producer in &feed.producers {
                // Each producer is as far ahead of the consumer as that reads.
                let lead = producer.reach.hi[axis] - 1;
                let needed = around(&self.region, &producer.reach);
                let chunk = layers(&needed, axis, needed.lo[axis].max(from + lead), to + lead);
                call(producer.kernel, chunk, None);
            }
            let chunk = layers(&self.region, axis, from.max(first), to);
            call(self.consumer.kernel, chunk, totals.as_deref_mut());
        }
    }

    /// The address that the point (0, 0, 0) of a slot has or would have.
    fn origin<T: Real>(&self, slot: Slot) -> *mut u8 {
        let Consumer { feed, context, .. } = self.consumer;
        let Some(ring_buffer) = &context.launch.schedule.buffers[slot].ring_buffer else {
            return context.origin(slot);
        };
        let extent = ring_buffer.extent;
        let producer = feed
            .producers
            .iter()
            .find(|producer| producer.results().any(|result| result == slot))
            .expect("a ring buffer has its producer");
        let mut held = around(&self.region, &producer.reach);
        if let Some(axis) = ring_buffer.rolls {
            // The kernels wrap the index on this axis.
            held = layers(&held, axis, 0, extent[axis]);
        }
        let memory = if ring_buffer.lasts {
            self.set
        } else {
            self.temporary
        };
        origin_in::<T>(memory, ring_buffer, &held, context).cast()
    }
}

/// The address that the point (0, 0, 0) would have, if the ring buffer in this memory is to hold a box.
#[inline]
fn origin_in<T: Real>(
    memory: *mut u8,
    ring_buffer: &RingBuffer,
    held: &Region,
    context: &SweepContext,
) -> *mut T {
    assert!(
        Axis::all().all(|axis| held.extent()[axis] <= ring_buffer.extent[axis]),
        "a ring buffer has room for a chunk"
    );
    // Its rows are aligned as those of the fields are.
    let layout = context.launch.site.compiled().layout();
    let into_line = (held.lo[X] - layout.anchor[X]).rem_euclid(line_points(T::PRECISION));
    let offset = ring_buffer.start + into_line - dot(held.lo, ring_buffer.strides);
    memory.cast::<T>().wrapping_offset(offset as isize)
}

/// The layers, in whole chunks, that the producers must run before the consumer can compute its first.
fn warm_up(feed: &Feed) -> i64 {
    let mut layers = 0;
    for producer in &feed.producers {
        layers = layers.max(producer.reach.extent()[feed.axis] - 1);
    }
    (layers as u64).next_multiple_of(feed.chunk[feed.axis] as u64) as i64
}
