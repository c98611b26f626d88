//! The places of one segment, which are as far apart as the points of the finest grid that it touches.

use crate::places::{Lattice, Ratios};
use crate::region::{AXES, Axis, Point, Region, by_axis};
use crate::schedule::nests::contents::Content;
use crate::schedule::nests::stages::StagedSegment;

pub struct Lattices<'a> {
    ratios: &'a Ratios,
    /// The program's places from one of the segment's to the next.
    pub ratio: Point,
    /// Holds the place of every point that the segment touches.
    pub grid: Region,
}

impl<'a> Lattices<'a> {
    /// `inputs` has those of each stage.
    pub fn of(staged: &'a StagedSegment, inputs: &[Vec<Content>]) -> Lattices<'a> {
        let ratios = &*staged.segment.ratios;
        let mut ratio = [1; AXES];
        let mut end = [1; AXES];
        for axis in Axis::all() {
            let sizes = sizes_along(axis, staged, inputs);
            let ratios_of_sizes = sizes.iter().map(|&size| ratios.along(axis, size));
            ratio[axis] = ratios_of_sizes.min().unwrap_or(1);
            for size in sizes {
                let last_place = (size - 1) * (ratios.along(axis, size) / ratio[axis]);
                end[axis] = end[axis].max(last_place + 1);
            }
        }
        Lattices {
            ratios,
            ratio,
            grid: Region::of_size(end),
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

/// The sizes on one axis of all that a segment reads or computes. An empty segment has the grid's.
fn sizes_along(axis: Axis, staged: &StagedSegment, inputs: &[Vec<Content>]) -> Vec<i64> {
    let segment = staged.segment;
    if segment.operations.is_empty() {
        return vec![segment.grid.size[axis]];
    }
    let computed = segment.sizes.iter().chain(&staged.stored_sizes);
    let mut sizes: Vec<_> = computed.map(|size| size[axis]).collect();
    for &content in inputs.iter().flatten() {
        if staged.axes_of(content)[axis] {
            sizes.push(staged.size_of(content)[axis]);
        }
    }
    sizes.dedup();
    sizes
}
