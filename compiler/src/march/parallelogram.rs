//! A box of the grid, as it lies in a slab.

use std::ops::Range;

use crate::region::{Region, X, Y};

/// Those of some cells whose step, less `skew` times their lane, is in `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parallelogram {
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

    /// The steps that all of these lanes have. If there are none, it may end before it starts.
    #[inline]
    pub fn steps_in(&self, lanes: &Range<i64>) -> Range<i64> {
        let (a, b) = (self.skew * lanes.start, self.skew * (lanes.end - 1));
        self.cells.lo[Y].max(self.start + a.max(b))..self.cells.hi[Y].min(self.end + a.min(b))
    }

    /// Its part in these lanes.
    #[inline]
    pub fn within(mut self, lanes: &Range<i64>) -> Parallelogram {
        (self.cells.lo[X], self.cells.hi[X]) = (
            self.cells.lo[X].max(lanes.start),
            self.cells.hi[X].min(lanes.end),
        );
        self
    }

    /// The steps that any lane has.
    #[inline]
    pub fn steps(&self) -> Range<i64> {
        let (a, b) = (
            self.skew * self.cells.lo[X],
            self.skew * (self.cells.hi[X] - 1),
        );
        let steps =
            self.cells.lo[Y].max(self.start + a.min(b))..self.cells.hi[Y].min(self.end + a.max(b));
        if self.cells.is_empty() || self.end <= self.start {
            0..0
        } else {
            steps
        }
    }

    /// The cells of one step.
    #[inline]
    pub fn at_step(&self, step: i64) -> Region {
        let (least, greatest) = (step - self.end + 1, step - self.start);
        let (lo, hi) = match self.skew {
            0 if (self.start..self.end).contains(&step) => (i64::MIN, i64::MAX),
            0 => (0, 0),
            1.. => (
                -(-least).div_euclid(self.skew),
                greatest.div_euclid(self.skew) + 1,
            ),
            _ => (
                -greatest.div_euclid(-self.skew),
                (-least).div_euclid(-self.skew) + 1,
            ),
        };
        self.cells.intersect(&Region {
            lo: [0, step, lo],
            hi: [1, step + 1, hi],
        })
    }
}
