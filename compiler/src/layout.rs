//! Where each point of a buffer lies in memory.
//!
//! All buffers of one size have one layout. Rows are padded so that the main sweep's first index starts a cache line,
//! and strides are an odd number of lines so that neighbouring rows and planes fall into different cache sets.

use crate::machine::{LINE_BYTES, line_points};
use crate::program::{Precision, Program, Scale};
use crate::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};
use crate::schedule::{Ghosts, Schedule};

/// Vector code may read, but never use, this many bytes before and after a buffer. With a factor, a vector's
/// lanes come from that many lines.
pub const SLACK_BYTES: usize = (2 + Scale::MAX as usize) * LINE_BYTES;
/// Sizes that differ by no more than this, as on a staggered grid, get the same strides. One index then serves all.
const NEAR_SIZES: i64 = 2;
/// Levels of at most so many points, or this share of the grid's, get the strides of the largest. They then share code.
const SMALL_LEVEL: (f64, f64) = (65536.0, 1.0 / 500.0);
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

/// What one process holds of the points of one size.
#[derive(Clone, Copy)]
pub struct Held {
    /// Those that it computes.
    pub owned: Region,
    /// With their halo, which passes the edge where that wraps round.
    pub stored: Region,
    /// The axes that ranks share.
    pub is_cut: [bool; AXES],
}

impl Held {
    pub fn all_of(size: Point) -> Held {
        Held {
            owned: Region::of_size(size),
            stored: Region::of_size(size),
            is_cut: [false; AXES],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub precision: Precision,
    /// All points of the size.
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
    is_cut: [bool; AXES],
}

impl Layout {
    /// One for each of these classes of buffers, which may be of several programs. Rows are aligned for `schedule`.
    pub fn all(
        program: &Program,
        classes: &[Ghosts],
        schedule: &Schedule,
        held: impl Fn(Point) -> Held,
    ) -> Vec<Layout> {
        let (precision, axes, anchor) = (
            program.precision,
            program.grid.has_axes(),
            schedule.main_region().lo,
        );
        let exact = |class: &Ghosts| {
            let alike = || classes.iter().filter(|other| other.size == class.size);
            let margin = by_axis(|axis| alike().map(|other| other.margin[axis]).fold(0, i64::max));
            Layout::of(
                precision,
                axes,
                &Ghosts { margin, ..*class },
                anchor,
                held(class.size),
            )
        };
        let exact: Vec<_> = classes.iter().map(exact).collect();
        let small = SMALL_LEVEL
            .0
            .max(SMALL_LEVEL.1 * program.grid.region().volume());
        let is_small_level = |own: &&Layout| {
            own.grid.volume() <= small
                && program
                    .fields
                    .iter()
                    .all(|field| field.region() != own.grid)
        };
        let host = exact
            .iter()
            .filter(is_small_level)
            .map(|own| own.grid)
            .max_by(|a, b| a.volume().total_cmp(&b.volume()));
        let is_guest = |own: &&Layout| {
            host.is_some_and(|host| host.contains(&own.grid)) && is_small_level(own)
        };
        let guests: Vec<_> = exact.iter().filter(is_guest).collect();
        let padded = |own: &Layout| {
            let is_near = |other: &&Layout| {
                let (size, other) = (own.grid.hi, other.grid.hi);
                Axis::all()
                    .all(|axis| (other[axis] - size[axis]).abs() <= NEAR_SIZES.min(size[axis] / 4))
            };
            let alike = if guests.contains(&own) {
                guests.clone()
            } else {
                exact.iter().filter(is_near).collect()
            };
            let extent = by_axis(|axis| {
                alike
                    .iter()
                    .map(|other| other.extent[axis])
                    .fold(0, i64::max)
            });
            Layout {
                extent,
                ..own.clone()
            }
        };
        exact.iter().map(padded).collect()
    }

    /// Of one class of buffers over these axes.
    pub fn of(
        precision: Precision,
        axes: [bool; AXES],
        class: &Ghosts,
        anchor: Point,
        held: Held,
    ) -> Layout {
        let (
            Held {
                owned,
                stored,
                is_cut,
            },
            grid,
            margin,
        ) = (held, class.region(), class.margin);
        let mut extent = [0; AXES];
        let segments = by_axis(|axis| {
            let size = grid.hi[axis];
            let line = if axis == X { line_points(precision) } else { 1 };
            let mut segments = Vec::new();
            for wrap in -1..=1 {
                let (lo, hi) = (
                    (stored.lo[axis] - wrap * size).max(0),
                    (stored.hi[axis] - wrap * size).min(size),
                );
                if lo < hi {
                    let least = extent[axis] + margin[axis] - lo;
                    let shift = least + (-least - anchor[axis]).rem_euclid(line);
                    extent[axis] = (hi + margin[axis] + shift + line - 1) / line * line;
                    segments.push(Segment {
                        lo,
                        hi,
                        wrap,
                        shift,
                    });
                }
            }
            segments
        });
        Layout {
            precision,
            grid,
            owned,
            segments,
            margin,
            anchor,
            axes,
            extent,
            is_cut,
        }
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
        if self.is_whole(axis) {
            segments.first()
        } else {
            segments.iter().find(|segment| segment.wrap == wrap)
        }
    }

    pub fn is_whole(&self, axis: Axis) -> bool {
        !self.is_cut[axis]
    }

    /// Added to a point of the copy that lies `wraps` periods away, gives its index. 0 on an axis where that is not held.
    pub fn shift(&self, wraps: Point) -> Point {
        by_axis(|axis| {
            self.segment(axis, wraps[axis])
                .map_or(0, |segment| segment.shift)
        })
    }

    /// The box of storage for the copy of the grid that lies `wraps` periods away.
    pub fn patch(&self, wraps: Point) -> Option<Patch> {
        let segments = [
            self.segment(Z, wraps[Z])?,
            self.segment(Y, wraps[Y])?,
            self.segment(X, wraps[X])?,
        ];
        Some(Patch {
            region: Region {
                lo: segments.map(|segment| segment.lo),
                hi: segments.map(|segment| segment.hi),
            },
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
