//! The tiles of each job of a slab's [pipeline](super::Pipeline).
//!
//! | Planes | A front is | A job is |
//! |---|---|---|
//! | One | A band | One of its tiles |
//! | Several, and the bands have a tilt, which may be 0 | A band | Its tiles in one plane |
//! | Otherwise | A plane | The tiles of one of its bands |
//!
//! With a tilt of 1, bands of three rows are numbered so:
//!
//! ```text
//!           rows ->
//! plane 0   0 0 0 1 1 1 2
//! plane 1   0 0 1 1 1 2 2
//! plane 2   0 1 1 1 2 2 2
//! ```

use std::ops::Range;

use super::slab::{Slab, SlabTile};
use crate::places::divided_up;
use crate::program::Direction;
use crate::region::Region;

/// How a slab covers a region.
pub(super) struct SlabTiles<'a> {
    slab: &'a Slab,
    region: Region,
    /// Those of a band.
    diagonals: Range<i64>,
    /// The tiles of a band in one plane.
    of_a_band: i64,
}

impl<'a> SlabTiles<'a> {
    pub fn new(slab: &'a Slab, region: Region) -> SlabTiles<'a> {
        let diagonals = slab.diagonals_of(&region);
        SlabTiles {
            slab,
            region,
            of_a_band: divided_up(diagonals.end - diagonals.start, slab.size.diagonals),
            diagonals,
        }
    }

    /// In order. A tilted band has none in the planes where it lies outside the region.
    pub fn of_job(&self, front: i64, job: i64) -> impl Iterator<Item = SlabTile> {
        let has_one_plane = self.slab.hyperplane.outer.count(&self.region, 1) == 1;
        let (plane, band, numbers) = if self.slab.size.tilt.is_some() {
            (job, front, 0..self.of_a_band)
        } else if has_one_plane {
            (0, front, job..job + 1)
        } else {
            (front, job, 0..self.of_a_band)
        };
        numbers.filter_map(move |number| self.tile(plane, band, number))
    }

    /// Each number counts in the order of the sweep.
    fn tile(&self, plane: i64, band: i64, number: i64) -> Option<SlabTile> {
        let Slab {
            hyperplane, size, ..
        } = self.slab;
        let lanes = hyperplane.lanes;
        let mut rows = nth_slice(hyperplane.outer, self.region, 1, plane);
        // The first in which the band has a row.
        let mut first_plane = 0;
        if let Some(tilt @ 1..) = size.tilt {
            let row_count = self.region.extent()[lanes.axis];
            first_plane = divided_up((band * size.band - row_count + 1).max(0), tilt);
            let before = band * size.band - tilt * plane;
            if plane < first_plane || before + size.band <= 0 {
                return None;
            }
            // It is not cut to the region, so that it has the same lanes in every plane.
            rows.lo[lanes.axis] = if lanes.descends {
                self.region.hi[lanes.axis] - before - size.band
            } else {
                self.region.lo[lanes.axis] + before
            };
            rows.hi[lanes.axis] = rows.lo[lanes.axis] + size.band;
        } else {
            rows = nth_slice(lanes, rows, size.band, band);
        }
        let from_low_end = hyperplane.along_row.nth(&(0..self.of_a_band), number);
        let first = self.diagonals.start + size.diagonals * from_low_end;
        Some(SlabTile {
            band: rows,
            diagonals: first..self.diagonals.end.min(first + size.diagonals),
            planes_before: if size.keeps_planes() {
                (plane - first_plane) as usize
            } else {
                0
            },
        })
    }
}

/// The slice of this thickness that comes after `done` others in a direction.
pub(super) fn nth_slice(direction: Direction, region: Region, thickness: i64, done: i64) -> Region {
    let slices = 0..direction.count(&region, thickness);
    direction.slice(region, thickness, direction.nth(&slices, done))
}
