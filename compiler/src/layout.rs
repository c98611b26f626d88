//! Where each point of a buffer lies in memory.
//!
//! All whole-grid buffers have one layout. Rows are padded so that the main sweep's first point starts a cache line,
//! and strides are an odd number of lines so that neighbouring rows and planes fall into different cache sets.

use crate::machine::{LINE_BYTES, line_points};
use crate::program::{Precision, Program};
use crate::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};
use crate::schedule::Schedule;

/// Vector code may read, but never use, this many bytes before and after a buffer.
pub const SLACK_BYTES: usize = 2 * LINE_BYTES;
/// Shorter rows are not padded to an odd number of lines, which would waste too much.
const LEAST_PADDED_LINES: i64 = 8;

/// A stretch of one axis that a process stores, with the margin on both sides of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub lo: i64,
    pub hi: i64,
    /// -1 or 1 for a halo that comes from across a periodic seam.
    pub wrap: i64,
    /// Added to a coordinate, gives its index in the buffer.
    pub shift: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub precision: Precision,
    pub grid: Region,
    /// The part of the grid that this process computes.
    pub owned: Region,
    pub segments: [Vec<Segment>; AXES],
    pub margin: Point,
    /// A point at the start of a cache line.
    pub anchor: Point,
    /// The axes that the program declares.
    pub axes: [bool; AXES],
    extent: Point,
}

impl Layout {
    /// `stored` is `owned` with its halo, and passes the grid's edge where that wraps round.
    pub fn of(program: &Program, schedule: &Schedule, owned: Region, stored: Region) -> Layout {
        Layout::with_axes(program.precision, program.grid.has_axes(), schedule, owned, stored)
    }

    pub fn with_axes(
        precision: Precision,
        axes: [bool; AXES],
        schedule: &Schedule,
        owned: Region,
        stored: Region,
    ) -> Layout {
        let (grid, margin, anchor) = (schedule.grid, schedule.margin, schedule.main_region().lo);
        let mut extent = [0; AXES];
        let segments = by_axis(|axis| {
            let size = grid.hi[axis];
            let line = if axis == X { line_points(precision) } else { 1 };
            let mut segments = Vec::new();
            for wrap in -1..=1 {
                let (lo, hi) = ((stored.lo[axis] - wrap * size).max(0), (stored.hi[axis] - wrap * size).min(size));
                if lo < hi {
                    let least = extent[axis] + margin[axis] - lo;
                    let shift = least + (-least - anchor[axis]).rem_euclid(line);
                    extent[axis] = (hi + margin[axis] + shift + line - 1) / line * line;
                    segments.push(Segment { lo, hi, wrap, shift });
                }
            }
            segments
        });
        Layout { precision, grid, owned, segments, margin, anchor, axes, extent }
    }

    /// The strides of a buffer over these axes (0 on the others), and its length. All in elements.
    pub fn shape(&self, axes: [bool; AXES]) -> (Point, i64) {
        let line = line_points(self.precision);
        let mut strides = [0; AXES];
        let mut length: i64 = 1;
        for axis in Axis::all().rev().filter(|&axis| axes[axis]) {
            if length % (2 * line) == 0 && length >= LEAST_PADDED_LINES * line {
                length += line;
            }
            strides[axis] = length;
            length = length.saturating_mul(self.extent[axis]);
        }
        (strides, length)
    }

    /// The strides of a whole-grid buffer.
    pub fn strides(&self) -> Point {
        self.shape(self.axes).0
    }

    /// Where a copy of the grid `wrap` periods away is stored. An axis that is held whole has one segment for all.
    pub fn segment(&self, axis: Axis, wrap: i64) -> Option<&Segment> {
        let segments = &self.segments[axis];
        if self.is_whole(axis) { segments.first() } else { segments.iter().find(|segment| segment.wrap == wrap) }
    }

    pub fn is_whole(&self, axis: Axis) -> bool {
        self.owned.extent()[axis] == self.grid.hi[axis]
    }

    /// The box of storage for the copy of the grid that lies `wraps` periods away.
    pub fn patch(&self, wraps: Point) -> Option<Patch> {
        let segments = [self.segment(Z, wraps[Z])?, self.segment(Y, wraps[Y])?, self.segment(X, wraps[X])?];
        Some(Patch {
            region: Region { lo: segments.map(|segment| segment.lo), hi: segments.map(|segment| segment.hi) },
            wraps: segments.map(|segment| segment.wrap),
            shift: segments.map(|segment| segment.shift),
        })
    }

    /// Every box of storage, once.
    pub fn patches(&self) -> impl Iterator<Item = Patch> {
        all_wraps().filter_map(|wraps| self.patch(wraps).filter(|patch| patch.wraps == wraps))
    }
}

/// A segment of each axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patch {
    pub region: Region,
    pub wraps: Point,
    pub shift: Point,
}

/// The grid and its 26 periodic neighbours.
pub fn all_wraps() -> impl Iterator<Item = Point> {
    (0..27).map(|index| [index / 9 - 1, index / 3 % 3 - 1, index % 3 - 1])
}

#[inline]
pub fn dot(a: Point, b: Point) -> i64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}
