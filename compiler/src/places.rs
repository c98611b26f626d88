//! One index space for fields of different sizes.
//!
//! A *place* is a coordinate on the finest grid. Index `i` of an axis of some size has the place `i * ratio`, and the
//! ratios follow from the sizes: 1 for the largest, 2 for one about half as large, and so on.
//!
//! ```text
//! place                0 1 2 3 4 5 6 7 8
//! size 9, ratio 1      0 1 2 3 4 5 6 7 8
//! size 5, ratio 2      0   1   2   3   4
//! size 3, ratio 4      0       1       2
//! ```
//!
//! Tiles, threads and ranks all cut places, so a point of a coarse grid lies beside the fine points that it reads. Any
//! ratios would give the right answer; these give short distances.

use std::ops::Range;

use crate::program::Program;
use crate::region::{AXES, Axis, Point, Region, by_axis};

/// A size that is this near to a field's is taken for it.
const SNAP: i64 = 8;

/// The ratios of a program's sizes.
#[derive(Clone, Debug)]
pub struct Ratios {
    /// For each axis, each size of the grid or a field, the largest first. A ratio divides the next.
    known: [Vec<SizeRatio>; AXES],
}

#[derive(Clone, Copy, Debug)]
struct SizeRatio {
    size: i64,
    ratio: i64,
}

impl Ratios {
    pub fn of(program: &Program) -> Ratios {
        let known = by_axis(|axis| {
            let fields = program.fields.iter().chain(&program.locals);
            let mut sizes: Vec<_> = fields.map(|field| field.size[axis]).collect();
            sizes.push(program.grid.size[axis]);
            with_ratios(sizes)
        });
        Ratios { known }
    }

    fn nearest(&self, axis: Axis, size: i64) -> SizeRatio {
        let known = self.known[axis].iter().copied();
        known
            .min_by_key(|known| (known.size - size).abs())
            .expect("the grid's size is known")
    }

    /// A size that no field has gets the ratio of the nearest.
    pub fn along(&self, axis: Axis, size: i64) -> i64 {
        self.nearest(axis, size).ratio
    }

    pub fn ratio(&self, size: Point) -> Point {
        by_axis(|axis| self.along(axis, size[axis]))
    }

    /// The size of a field, on each axis where one is near.
    pub fn snapped(&self, size: Point) -> Point {
        by_axis(|axis| {
            let nearest = self.nearest(axis, size[axis]).size;
            if (nearest - size[axis]).abs() <= SNAP {
                nearest
            } else {
                size[axis]
            }
        })
    }

    pub fn largest(&self, axis: Axis) -> i64 {
        self.known[axis][0].size
    }

    /// Whether every field has the grid's size.
    pub fn has_one_size(&self) -> bool {
        self.known.iter().all(|sizes| sizes.len() == 1)
    }
}

/// Goes down the sizes. Each multiplies the ratio by how many times, to the nearest whole number, it fits into the
/// largest size of the level before. So 17, 16, 9, 8 get 1, 1, 2, 2.
fn with_ratios(mut sizes: Vec<i64>) -> Vec<SizeRatio> {
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    sizes.dedup();
    let largest = sizes[0];
    let mut ratio = 1;
    let mut largest_of_level = largest;
    let mut known = Vec::new();
    for size in sizes {
        let rounded = (2 * largest_of_level + size - 1) / (2 * size);
        // Rounding up again and again must not spread the places far beyond the largest size.
        let factor = rounded.min(2 * largest / (ratio * (size - 1).max(1)));
        if factor > 1 {
            largest_of_level = size;
            ratio *= factor;
        }
        known.push(SizeRatio { size, ratio });
    }
    known
}

/// The least whole number that is not below `n / divisor`.
#[inline]
pub fn divided_up(n: i64, divisor: i64) -> i64 {
    if divisor == 1 {
        n
    } else {
        -(-n).div_euclid(divisor)
    }
}

/// The points of one size among some places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lattice {
    /// The points on each axis.
    pub size: Point,
    /// The places from one point to the next.
    pub ratio: Point,
}

impl Lattice {
    /// An edge point stands for those beyond it.
    #[inline]
    pub fn place(&self, axis: Axis, index: i64) -> i64 {
        index.clamp(0, self.size[axis] - 1) * self.ratio[axis]
    }

    /// The least box of places that holds a region.
    pub fn places(&self, region: &Region) -> Region {
        let lo = by_axis(|axis| self.place(axis, region.lo[axis]));
        Region {
            lo,
            hi: by_axis(|axis| self.place(axis, region.hi[axis] - 1) + 1),
        }
    }

    /// The points that lie in a box of places.
    #[inline]
    pub fn indices(&self, places: &Region) -> Region {
        let first = |ends: Point| {
            by_axis(|axis| divided_up(ends[axis], self.ratio[axis]).min(self.size[axis]))
        };
        Region {
            lo: first(places.lo),
            hi: first(places.hi),
        }
    }

    /// The same on an axis that repeats after `period` places, and so after its size in points.
    pub fn repeated_indices(&self, axis: Axis, places: Range<i64>, period: i64) -> Range<i64> {
        let size = self.size[axis];
        let ratio = self.ratio[axis];
        let first = |place: i64| {
            place.div_euclid(period) * size + divided_up(place.rem_euclid(period), ratio).min(size)
        };
        first(places.start)..first(places.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_halve_and_staggered_sizes_lie_together() {
        let ratios = |sizes: &[i64]| {
            with_ratios(sizes.to_vec())
                .into_iter()
                .map(|known| known.ratio)
                .collect::<Vec<_>>()
        };
        assert_eq!(ratios(&[33, 17, 9, 5, 3]), [1, 2, 4, 8, 16]);
        assert_eq!(
            ratios(&[17, 16, 9, 8, 5, 4, 3, 2]),
            [1, 1, 2, 2, 4, 4, 8, 8]
        );
        assert_eq!(ratios(&[81, 27, 27, 9, 1]), [1, 3, 9, 81]);
    }
}
