//! The places of one segment, which are as far apart as the points of the finest grid that it touches.

use super::stages::Staged;
use crate::places::{Lattice, Ratios};
use crate::region::{AXES, Axis, Point, Region, by_axis};

pub struct Lattices<'a> {
    ratios: &'a Ratios,
    /// The program's places from one of the segment's to the next.
    pub ratio: Point,
    /// Holds the place of every point that the segment touches.
    pub grid: Region,
}

impl<'a> Lattices<'a> {
    pub fn of(
        staged @ Staged {
            segment, stages, ..
        }: &'a Staged,
    ) -> Lattices<'a> {
        let inputs = stages
            .iter()
            .flat_map(|stage| stage.inputs())
            .map(|content| staged.shape_of(content));
        let computed = segment
            .sizes
            .iter()
            .chain(&staged.stored_sizes)
            .map(|&size| (size, [true; AXES]));
        let idle = segment
            .sizes
            .is_empty()
            .then_some((segment.grid.size, [true; AXES]));
        let mut touched: Vec<_> = inputs.chain(computed).chain(idle).collect();
        touched.dedup();
        let ratios = &*segment.ratios;
        let sizes = |axis: Axis| {
            touched
                .iter()
                .filter(move |(_, axes)| axes[axis])
                .map(move |(size, _)| size[axis])
        };
        let ratio = by_axis(|axis| {
            sizes(axis)
                .map(|size| ratios.along(axis, size))
                .min()
                .unwrap_or(1)
        });
        let end = |axis: Axis| {
            sizes(axis)
                .map(|size| (size - 1) * (ratios.along(axis, size) / ratio[axis]) + 1)
                .max()
        };
        Lattices {
            ratios,
            ratio,
            grid: Region::of_size(by_axis(|axis| end(axis).unwrap_or(1))),
        }
    }

    /// Means nothing on an axis where the segment does not touch that size.
    pub fn of_size(&self, size: Point) -> Lattice {
        Lattice {
            size,
            ratio: by_axis(|axis| (self.ratios.along(axis, size[axis]) / self.ratio[axis]).max(1)),
        }
    }
}
