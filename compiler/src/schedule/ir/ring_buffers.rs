//! The memory in which a worker keeps the results of producers: a few planes, or rows, that roll along the outermost axis.
//!
//! A kernel that has producers goes through its box a chunk at a time. For each chunk the producers first add their next
//! layers to their ring buffers, over the oldest ones. On the other axes, neighbouring chunks each compute the margin that they
//! need.

use cranelift_entity::EntityRef;

use super::body::Body;
use super::handles::Slot;
use crate::program::{Offset, Offsets};
use crate::region::{Axis, Point, Region, by_axis};

/// Where a slot lies in a worker's own memory. All in elements.
#[derive(Clone, Copy, Debug)]
pub struct RingBuffer {
    /// The kernel that writes it, and the first producer of the same stage. Different stages share memory.
    pub producer: usize,
    pub(crate) stage: usize,
    /// What it holds beyond a chunk.
    pub margin: Point,
    /// The points that it has room for. A row has a line more, since it starts anywhere in one.
    pub extent: Point,
    /// Whether it passes layers from one chunk to the next. Those that do and those that do not lie apart.
    pub lasts: bool,
    /// From the start of those that last, or of those that do not.
    pub start: i64,
    pub length: i64,
    /// 0 on an axis that the grid lacks.
    pub strides: Point,
    /// On this axis, indices go round. `None` on a grid of one axis.
    pub rolls: Option<Axis>,
}

/// How a consumer gets what it reads from ring buffers.
#[derive(Clone, Debug)]
pub struct Feed {
    /// In the order in which they run.
    pub producers: Vec<Producer>,
    /// The largest box that is computed at once under any plan.
    pub largest_chunk: Point,
    /// The same under the chosen plan. See `Schedule::fit_ring_buffers`.
    pub chunk: Point,
    /// Along which ring buffers roll, unless it is that of the rows.
    pub axis: Axis,
    /// Whether the kernel is large enough to keep its ring buffers from one tile to the next. A rim is not.
    pub lasts: bool,
}

/// A kernel whose results stay in ring buffers, as one of its consumers sees it.
#[derive(Clone, Copy, Debug)]
pub struct Producer {
    /// An index into `Schedule::kernels`.
    pub kernel: usize,
    /// The offsets at which a point needs its results.
    pub reach: Region,
    /// The first of its ring buffers, whose slots follow each other.
    pub(crate) first_result: Slot,
    pub(crate) result_count: usize,
}

impl Producer {
    pub fn results(&self) -> impl Iterator<Item = Slot> + use<> {
        let first = self.first_result.index();
        (first..first + self.result_count).map(Slot::new)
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
pub fn loads_within<B: Copy>(body: &Body<B>, reach: Region) -> impl Iterator<Item = (B, Offsets)> {
    let corners = [reach.lo, reach.hi.map(|end| end - 1)]
        .map(|at| Offsets(at.map(|by| Offset::By(by as i32))));
    body.loads()
        .flat_map(move |(buffer, offsets)| corners.map(|corner| (buffer, corner.then(offsets))))
}
