//! A box of the grid, as it lies in a slab.

use std::ops::Range;

use crate::region::{Region, X, Y};

/// The cells of a slab that hold some rows' points from `start` to `end`. Each lane has them `skew` diagonals later
/// than the one before: lane `l` has the diagonals from `start + skew * l` to `end + skew * l`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parallelogram {
    /// It is clipped to these. Y is the diagonal, and X is the lane.
    pub(super) cells: Region,
    pub(super) start: i64,
    pub(super) end: i64,
    pub(super) skew: i64,
}

impl Parallelogram {
    #[inline]
    pub fn lanes(&self) -> Range<i64> {
        self.cells.lo[X]..self.cells.hi[X]
    }

    /// Its part in these lanes.
    #[inline]
    pub fn in_lanes(mut self, lanes: &Range<i64>) -> Parallelogram {
        self.cells.lo[X] = self.cells.lo[X].max(lanes.start);
        self.cells.hi[X] = self.cells.hi[X].min(lanes.end);
        self
    }

    /// The diagonals that any lane has.
    #[inline]
    pub fn diagonals(&self) -> Range<i64> {
        if self.cells.is_empty() || self.end <= self.start {
            return 0..0;
        }
        let (least, greatest) = self.delays(&self.lanes());
        self.clipped(self.start + least..self.end + greatest)
    }

    /// The diagonals that all of these lanes have. If there are none, it may end before it starts.
    #[inline]
    pub fn common_diagonals(&self, lanes: &Range<i64>) -> Range<i64> {
        let (least, greatest) = self.delays(lanes);
        self.clipped(self.start + greatest..self.end + least)
    }

    #[inline]
    pub fn diagonals_of_lane(&self, lane: i64) -> Range<i64> {
        self.common_diagonals(&(lane..lane + 1))
    }

    /// The least and the greatest of `skew * l` over these lanes.
    #[inline]
    fn delays(&self, lanes: &Range<i64>) -> (i64, i64) {
        let first = self.skew * lanes.start;
        let last = self.skew * (lanes.end - 1);
        (first.min(last), first.max(last))
    }

    #[inline]
    fn clipped(&self, diagonals: Range<i64>) -> Range<i64> {
        self.cells.lo[Y].max(diagonals.start)..self.cells.hi[Y].min(diagonals.end)
    }

    /// Its cells on one diagonal.
    #[inline]
    pub fn on_diagonal(&self, diagonal: i64) -> Region {
        // Lane `l` has it if `least <= skew * l <= greatest`. Dividing by a negative skew swaps the two bounds.
        let least = diagonal - self.end + 1;
        let greatest = diagonal - self.start;
        let lanes = match self.skew {
            0 if (self.start..self.end).contains(&diagonal) => i64::MIN..i64::MAX,
            0 => 0..0,
            skew @ 1.. => -(-least).div_euclid(skew)..greatest.div_euclid(skew) + 1,
            skew => -greatest.div_euclid(-skew)..(-least).div_euclid(-skew) + 1,
        };
        self.cells.intersect(&Region {
            lo: [0, diagonal, lanes.start],
            hi: [1, diagonal + 1, lanes.end],
        })
    }
}
