//! The memory in which a worker keeps the results of producers: a few planes, or rows, that roll along the outermost axis.
//!
//! A kernel that has producers goes through its box a chunk at a time. For each chunk the producers first add their next
//! layers to their ring buffers, over the oldest ones. On the other axes, neighbouring chunks each compute the margin that they
//! need.

use cranelift_entity::EntityRef;

use super::body::Body;
use super::handles::Slot;
use crate::flow::Segment;
use crate::machine::line_points;
use crate::program::{Offset, Offsets};
use crate::region::{Axis, Point, Region, X, Y, by_axis};

/// A chunk is this many layers thick, or a multiple, so that it holds whole register blocks.
const LAYERS: i64 = 4;
/// A chunk with fewer points would not pay for the calls of its kernels.
const LEAST_POINTS: i64 = 2048;
const MOST_ROWS: i64 = 64;
const MOST_COLUMNS: i64 = 4096;

/// Where a slot lies in a worker's own memory. All in elements.
#[derive(Clone, Copy, Debug)]
pub struct RingBuffer {
    /// Whether it passes layers from one chunk to the next. Those that do and those that do not lie apart.
    pub lasts: bool,
    pub start: i64,
    pub length: i64,
    /// The points that it has room for. A row has a line more, since it starts anywhere in one.
    pub extent: Point,
    pub strides: Point,
    /// On this axis, its extent is a power of two, and indices go round.
    pub rolls: Option<Axis>,
}

/// How a kernel gets what it reads from ring buffers.
#[derive(Clone, Debug)]
pub struct Feed {
    /// In the order in which they run.
    pub producers: Vec<Producer>,
    /// The largest box that is computed at once.
    pub chunk: Point,
    /// Along which ring buffers roll, unless it is that of the rows.
    pub axis: Axis,
    /// Whether the kernel is large enough to keep its ring buffers from one tile to the next. A rim is not.
    pub lasts: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Producer {
    /// An index into `Schedule::kernels`.
    pub kernel: usize,
    /// The offsets at which a point needs its results.
    pub reach: Region,
    /// The first of its ring buffers, which follow each other, and their number.
    pub(super) slots: (Slot, usize),
}

impl Producer {
    pub fn results(&self) -> impl Iterator<Item = Slot> + use<> {
        (self.slots.0.index()..).take(self.slots.1).map(Slot::new)
    }
}

/// The points that `region` reads at the offsets in `reach`.
#[inline]
pub fn around(region: &Region, reach: &Region) -> Region {
    Region {
        lo: by_axis(|a| region.lo[a] + reach.lo[a]),
        hi: by_axis(|a| region.hi[a] + reach.hi[a] - 1),
    }
}

/// The loads of a producer at the two corners of its reach, which bound all the others.
pub(super) fn loads_within<B: Copy>(
    body: &Body<B>,
    reach: Region,
) -> impl Iterator<Item = (B, Offsets)> {
    let corners = [reach.lo, reach.hi.map(|end| end - 1)]
        .map(|at| Offsets(at.map(|by| Offset::By(by as i32))));
    body.loads()
        .flat_map(move |(buffer, offsets)| corners.map(|corner| (buffer, corner.then(offsets))))
}

/// The chunk for boxes of up to `extent`, which is no larger than `most`.
pub(super) fn chunk_for(extent: Point, axis: Axis, most: Option<Point>) -> Point {
    let mut chunk = [1, extent[Y].min(MOST_ROWS), extent[X].min(MOST_COLUMNS)];
    if axis != X {
        let layer: i64 = axis.inner().iter().map(|&inner| chunk[inner]).product();
        chunk[axis] = (LEAST_POINTS / layer / LAYERS).max(1) * LAYERS;
    }
    most.map_or(chunk, |most| by_axis(|own| chunk[own].min(most[own])))
}

impl RingBuffer {
    /// For a producer that is read at `reach`, where a chunk reads `kept` layers of the one before. `ends` has the
    /// lengths so far of the ring buffers that do not last and of those that do.
    pub(super) fn new(
        ends: &mut [i64; 2],
        feed: &Feed,
        reach: &Region,
        kept: i64,
        segment: &Segment,
    ) -> RingBuffer {
        let (line, axes) = (line_points(segment.precision), segment.grid.has_axes());
        let (mut extent, rolls) = (
            around(&Region::of_size(feed.chunk), reach).extent(),
            (feed.axis != X).then_some(feed.axis),
        );
        rolls.inspect(|&axis| {
            extent[axis] = ((feed.chunk[axis] + kept) as u64).next_power_of_two() as i64
        });
        // Strides are an odd number of lines, as in a layout.
        let row = ((extent[X] + 2 * line - 2) / line) | 1;
        let strides = [((row * extent[Y]) | 1) * line, row * line, 1];
        let (lasts, length) = (rolls.is_some() && kept > 0, (strides[0] * extent[0]) | line);
        let end = &mut ends[usize::from(lasts)];
        let start = std::mem::replace(end, *end + length);
        RingBuffer {
            lasts,
            start,
            length,
            extent,
            strides: by_axis(|axis| if axes[axis] { strides[axis] } else { 0 }),
            rolls,
        }
    }
}
