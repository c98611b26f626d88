//! The order in which an ordered block takes the planes of an axis.

use std::ops::Range;

use super::declaration::Grid;
use crate::region::{Axis, Region};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Direction {
    pub axis: Axis,
    pub descends: bool,
}

impl Direction {
    pub fn rising(axis: Axis) -> Direction {
        Direction {
            axis,
            descends: false,
        }
    }

    /// As in a program: `-z, y`.
    pub fn text(axes: &[Direction], grid: &Grid) -> String {
        let mut names = Vec::new();
        for direction in axes {
            let sign = if direction.descends { "-" } else { "" };
            names.push(format!("{sign}{}", grid.name(direction.axis)));
        }
        names.join(", ")
    }

    /// What one plane adds to the index.
    #[inline]
    pub fn sign(self) -> i64 {
        if self.descends { -1 } else { 1 }
    }

    /// The number of `range` that comes after `done` others.
    #[inline]
    pub fn nth(self, range: &Range<i64>, done: i64) -> i64 {
        if self.descends {
            range.end - 1 - done
        } else {
            range.start + done
        }
    }

    /// The numbers of `range`, in this direction.
    #[inline]
    pub fn through(self, range: Range<i64>) -> impl Iterator<Item = i64> {
        (0..range.end - range.start).map(move |done| self.nth(&range, done))
    }

    /// `region` in slices of this thickness, which count from its low end.
    #[inline]
    pub fn slices(self, region: Region, thickness: i64) -> impl Iterator<Item = Region> {
        self.through(0..self.count(&region, thickness))
            .map(move |number| self.slice(region, thickness, number))
    }

    /// How many [slices](Direction::slices) there are.
    #[inline]
    pub fn count(self, region: &Region, thickness: i64) -> i64 {
        (region.extent()[self.axis] + thickness - 1) / thickness
    }

    /// One of the [slices](Direction::slices), counted from the low end in either direction.
    #[inline]
    pub fn slice(self, mut region: Region, thickness: i64, number: i64) -> Region {
        region.lo[self.axis] += number * thickness;
        region.hi[self.axis] = region.hi[self.axis].min(region.lo[self.axis] + thickness);
        region
    }
}
