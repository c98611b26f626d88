//! Boxes of grid points.
//!
//! Inside the compiler every grid has three axes, outermost first. A program with fewer has leading axes of size 1.

use std::fmt;
use std::ops::{Index, IndexMut, Range};

pub const AXES: usize = 3;

/// An axis of storage. It indexes any array that has one entry for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Axis {
    Z,
    Y,
    /// The contiguous one.
    X,
}

pub use Axis::{X, Y, Z};

impl Axis {
    /// Outermost first.
    pub const ALL: [Axis; AXES] = [Z, Y, X];

    #[inline]
    pub fn all() -> std::array::IntoIter<Axis, AXES> {
        Axis::ALL.into_iter()
    }

    /// Those that number the rows.
    #[inline]
    pub fn outer() -> std::array::IntoIter<Axis, 2> {
        [Z, Y].into_iter()
    }

    /// The axes of a grid that has `count`.
    pub fn innermost(count: usize) -> &'static [Axis] {
        &Axis::ALL[AXES - count..]
    }

    /// The axes inside this one, outermost first.
    pub fn inner(self) -> &'static [Axis] {
        &Axis::ALL[self.index() + 1..]
    }

    #[inline]
    pub fn index(self) -> usize {
        self as usize
    }
}

impl<T> Index<Axis> for [T] {
    type Output = T;

    #[inline]
    fn index(&self, axis: Axis) -> &T {
        &self[axis as usize]
    }
}

impl<T> IndexMut<Axis> for [T] {
    #[inline]
    fn index_mut(&mut self, axis: Axis) -> &mut T {
        &mut self[axis as usize]
    }
}

/// An array with an entry for each axis.
#[inline]
pub fn by_axis<T>(mut value: impl FnMut(Axis) -> T) -> [T; AXES] {
    [value(Z), value(Y), value(X)]
}

/// A position, an offset or an extent.
pub type Point = [i64; AXES];

/// The points `lo <= p < hi`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Region {
    pub lo: Point,
    pub hi: Point,
}

impl Region {
    pub const EMPTY: Region = Region {
        lo: [0; AXES],
        hi: [0; AXES],
    };

    #[inline]
    pub fn of_size(size: Point) -> Region {
        Region {
            lo: [0; AXES],
            hi: size,
        }
    }

    #[inline]
    pub fn of_ranges(ranges: [Range<i64>; AXES]) -> Region {
        Region {
            lo: by_axis(|axis| ranges[axis].start),
            hi: by_axis(|axis| ranges[axis].end),
        }
    }

    /// Its indices on one axis.
    #[inline]
    pub fn along(&self, axis: Axis) -> Range<i64> {
        self.lo[axis]..self.hi[axis]
    }

    #[inline]
    pub fn at(point: Point) -> Region {
        Region {
            lo: point,
            hi: point.map(|p| p + 1),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        Axis::all().any(|axis| self.hi[axis] <= self.lo[axis])
    }

    #[inline]
    pub fn extent(&self) -> Point {
        by_axis(|axis| (self.hi[axis] - self.lo[axis]).max(0))
    }

    /// A float, because a grid that is refused later may not fit an integer.
    pub fn volume(&self) -> f64 {
        self.extent().iter().map(|&n| n as f64).product()
    }

    #[inline]
    pub fn intersect(&self, other: &Region) -> Region {
        Region {
            lo: by_axis(|a| self.lo[a].max(other.lo[a])),
            hi: by_axis(|a| self.hi[a].min(other.hi[a])),
        }
    }

    /// The least box that holds both.
    pub fn hull(&self, other: &Region) -> Region {
        if self.is_empty() {
            return *other;
        }
        if other.is_empty() {
            return *self;
        }
        Region {
            lo: by_axis(|a| self.lo[a].min(other.lo[a])),
            hi: by_axis(|a| self.hi[a].max(other.hi[a])),
        }
    }

    pub fn contains(&self, other: &Region) -> bool {
        other.is_empty() || self.intersect(other) == *other
    }

    #[inline]
    pub fn holds(&self, point: Point) -> bool {
        Axis::all().all(|a| (self.lo[a]..self.hi[a]).contains(&point[a]))
    }

    #[inline]
    pub fn shifted(&self, by: Point) -> Region {
        Region {
            lo: by_axis(|a| self.lo[a] + by[a]),
            hi: by_axis(|a| self.hi[a] + by[a]),
        }
    }

    /// Disjoint boxes that cover what `hole` does not. Rows stay whole where they can.
    pub fn without(&self, hole: &Region) -> Vec<Region> {
        self.parts_beside(hole).collect()
    }

    /// The same, with no allocation.
    #[inline]
    pub fn parts_beside(&self, hole: &Region) -> impl Iterator<Item = Region> + use<> {
        let hole = self.intersect(hole);
        let mut parts = [Region::EMPTY; 2 * AXES];
        if hole.is_empty() {
            parts[0] = *self;
        } else {
            // Each axis cuts a part off both sides of what the axes before it have left.
            let mut rest = *self;
            for (axis, sides) in Axis::all().zip(parts.chunks_mut(2)) {
                sides.fill(rest);
                sides[0].hi[axis] = hole.lo[axis];
                sides[1].lo[axis] = hole.hi[axis];
                rest.lo[axis] = hole.lo[axis];
                rest.hi[axis] = hole.hi[axis];
            }
        }
        parts.into_iter().filter(|part| !part.is_empty())
    }

    /// Row by row.
    #[inline]
    pub fn points(self) -> impl Iterator<Item = Point> {
        self.rows()
            .flat_map(move |[z, y, _]| self.along(X).map(move |x| [z, y, x]))
    }

    /// The first point of each row.
    #[inline]
    pub fn rows(self) -> impl Iterator<Item = Point> {
        let planes = if self.is_empty() {
            0..0
        } else {
            self.lo[0]..self.hi[0]
        };
        planes.flat_map(move |z| (self.lo[1]..self.hi[1]).map(move |y| [z, y, self.lo[X]]))
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [z0, y0, x0] = self.lo;
        let [z1, y1, x1] = self.hi;
        write!(f, "[{z0}..{z1}, {y0}..{y1}, {x0}..{x1}]")
    }
}
