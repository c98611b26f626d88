//! Cuts the values of a sweep into batches that each run along one axis.

use std::ops::Range;

use stencilc_compiler::program::{DataAxis, DataIndex, Grid, Layers};
use stencilc_compiler::region::{Axis, Point, Region};

#[derive(Clone, Copy, PartialEq)]
pub enum Along {
    Grid(Axis),
    Data(DataAxis),
    Points,
}

/// Neighbouring values. The other fields are those of the first.
#[derive(Clone, Copy)]
pub struct Batch {
    pub along: Along,
    pub length: usize,
    /// Among all the sweep's values.
    pub number: usize,
    pub data: DataIndex,
    /// The index in the sweep's point set, or 0.
    pub point: usize,
    pub at: Point,
}

impl Batch {
    /// What each value adds to its index on an axis.
    #[inline]
    pub fn step(&self, axis: Along) -> i64 {
        i64::from(self.along == axis)
    }

    /// The point of the grid of one of its values.
    #[inline]
    pub fn grid_point(&self, number: usize) -> Point {
        let mut at = self.at;
        if let Along::Grid(axis) = self.along {
            at[axis] += number as i64;
        }
        at
    }

    /// The indices on the data axes, and the index in the point set, of one of its values.
    #[inline]
    pub fn layer(&self, number: usize) -> (DataIndex, usize) {
        match self.along {
            Along::Grid(_) => (self.data, self.point),
            Along::Data(axis) => (self.data.moved(axis, number as u32), self.point),
            Along::Points => (self.data, self.point + number),
        }
    }
}

/// All values of a sweep, in the C order of its data axes and then its points or the declared axes of the grid.
#[derive(Clone, Copy)]
pub struct Domain {
    pub layers: Layers,
    /// 1 if the layers have no point set.
    pub points: usize,
    /// One point if the layers are off the grid.
    pub region: Region,
    axes: [Axis; 3],
}

impl Domain {
    pub fn new(layers: Layers, points: usize, region: Region, grid: &Grid) -> Domain {
        let axes = grid.declared_order();
        Domain {
            layers,
            points,
            region,
            axes,
        }
    }

    pub fn count(&self) -> usize {
        self.layers.data_count() * self.points * self.region.volume() as usize
    }

    /// The innermost axis, and its length.
    fn innermost(&self) -> (Along, usize) {
        let last = self.axes[2];
        match self.layers.ranges().last() {
            _ if !self.layers.is_off_grid => {
                (Along::Grid(last), self.region.extent()[last] as usize)
            }
            Some(range) if self.layers.points.is_none() => (Along::Data(range.axis), range.count()),
            _ => (Along::Points, self.points),
        }
    }

    /// The values with these numbers, in batches of at most `longest`.
    pub fn batches(self, mut numbers: Range<usize>, longest: usize) -> impl Iterator<Item = Batch> {
        let (along, run) = self.innermost();
        std::iter::from_fn(move || {
            if numbers.is_empty() {
                return None;
            }
            let number = numbers.start;
            let length = longest.min(numbers.len()).min(run - number % run);
            numbers.start += length;
            let mut rest = number;
            let mut at = self.region.lo;
            for axis in self.axes.into_iter().rev() {
                let extent = self.region.extent()[axis] as usize;
                at[axis] += (rest % extent) as i64;
                rest /= extent;
            }
            let data = self.layers.nth(rest / self.points);
            let point = rest % self.points;
            Some(Batch {
                along,
                length,
                number,
                data,
                point,
                at,
            })
        })
    }
}
