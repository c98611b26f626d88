//! The interpreter's plain arrays.

use std::borrow::Cow;

use stencilc_compiler::layout::dot;
use stencilc_compiler::program::{Offset, Offsets};
use stencilc_compiler::region::{Point, Region, X, by_axis};

/// Values on a box, in C order.
#[derive(Clone, Default)]
pub struct Array<T> {
    pub region: Region,
    pub values: Vec<T>,
}

impl<T: Copy> Array<T> {
    pub fn from_fn(region: Region, mut value: impl FnMut(Point) -> T) -> Array<T> {
        let mut values = Vec::with_capacity(region.volume() as usize);
        for [z, y, first] in region.rows() {
            values.extend((first..region.hi[X]).map(|x| value([z, y, x])));
        }
        Array { region, values }
    }

    pub fn index(&self, point: Point) -> usize {
        debug_assert!(self.region.holds(point));
        let [_, rows, width] = self.region.extent();
        dot(
            by_axis(|axis| point[axis] - self.region.lo[axis]),
            [rows * width, width, 1],
        ) as usize
    }

    /// Overwrites a region with values in C order.
    pub fn paste(&mut self, region: Region, values: &[T]) {
        let width = region.extent()[X] as usize;
        for (start, row) in region.rows().zip(values.chunks(width)) {
            let first = self.index(start);
            self.values[first..first + row.len()].copy_from_slice(row);
        }
    }

    /// The values that `region` sees through `offsets`.
    pub fn shifted(&self, region: Region, offsets: Offsets) -> Cow<'_, [T]> {
        if region == self.region && offsets == Offsets::NONE {
            return Cow::Borrowed(&self.values);
        }
        let width = region.extent()[X] as usize;
        let mut values = Vec::with_capacity(region.volume() as usize);
        for start in region.rows() {
            let first = self.index(offsets.reach(&Region::at(start)).lo);
            match offsets.0[X] {
                Offset::By(_) => values.extend_from_slice(&self.values[first..first + width]),
                Offset::At(_) => values.extend(std::iter::repeat_n(self.values[first], width)),
                Offset::Scaled(_) => {
                    let [z, y, _] = start;
                    for x in region.lo[X]..region.hi[X] {
                        values.push(self.values[self.index(offsets.from([z, y, x]))]);
                    }
                }
            }
        }
        Cow::Owned(values)
    }
}
