//! The calls of a slab's kernels that compute one tile.
//!
//! A kernel computes a box, but its cells in a slab are a parallelogram. So that is covered with a box for the lanes of
//! each turn. The diagonals are then cut wherever a box starts or ends, and each run between two cuts is one call:
//!
//! ```text
//!               lanes 0-3  lanes 4-7
//! diagonals 0-3   ####                  one call, on lanes 0-3
//! diagonals 4-90  ####       ####       one call, on lanes 0-7
//! diagonals 91-94            ####       one call, on lanes 4-7
//! ```

use std::ops::Range;

use super::parallelogram::Parallelogram;
use super::slab::{Slab, SlabTile};
use crate::region::{Region, X, Y};

#[derive(Clone, Copy)]
pub struct SlabCall {
    /// An index into the kernels of the slab's schedule.
    pub kernel: usize,
    pub cells: Region,
    /// Whether a ghost cell in the slab may mirror one of its points. Then it has one diagonal.
    pub is_mirrored: bool,
}

/// Cells that one kernel computes.
#[derive(Clone, Copy)]
struct KernelBox {
    kernel: usize,
    cells: Region,
}

/// Memory for [`Slab::for_each_call`], so that a tile allocates none.
#[derive(Default)]
pub struct CallScratch {
    /// Those of one ordered block, kernel by kernel.
    boxes: Vec<KernelBox>,
    /// The kernels that have cells in the present run of diagonals, each with the hull of its boxes there.
    active: Vec<KernelBox>,
}

impl Slab {
    /// Visits each call of a kernel, in order. `regions` are those of the nest's sweeps.
    #[inline]
    pub fn for_each_call(
        &self,
        tile: &SlabTile,
        regions: &[Region],
        scratch: &mut CallScratch,
        mut visit: impl FnMut(SlabCall),
    ) {
        let cells = self.cells(tile);
        let unmirrored = self.unmirrored_diagonals(tile, &cells);
        for kernels in &self.blocks {
            scratch.boxes.clear();
            for kernel in kernels.clone() {
                let computed = self.cells_holding(tile, &regions[kernel], &cells);
                self.cover(kernel, computed, cells.hi[X], &mut scratch.boxes);
            }
            let direction = self.schedule.kernels[kernels.start].order[0];
            let mut left = 0..cells.hi[Y];
            while !left.is_empty() {
                let next = direction.nth(&left, 0);
                let run = scratch.run_round(next, left.clone(), &unmirrored);
                scratch.find_active(next);
                // Several kernels take turns on each diagonal, and so does one with the copies to its ghost cells.
                let is_mirrored = !unmirrored.contains(&next);
                let length = run.end - run.start;
                let at_once = if scratch.active.len() > 1 || is_mirrored {
                    1
                } else {
                    length
                };
                for number in direction.through(0..length / at_once) {
                    for &KernelBox { kernel, mut cells } in &scratch.active {
                        cells.lo[Y] = run.start + number;
                        cells.hi[Y] = run.start + number + at_once;
                        visit(SlabCall {
                            kernel,
                            cells,
                            is_mirrored,
                        });
                    }
                }
                if direction.descends {
                    left.end = run.start;
                } else {
                    left.start = run.end;
                }
            }
        }
    }

    /// The diagonals of a tile on which no point has an image among the slab's ghost cells.
    #[inline]
    fn unmirrored_diagonals(&self, tile: &SlabTile, cells: &Region) -> Range<i64> {
        let Some(region) = &self.unmirrored else {
            return 0..cells.hi[Y];
        };
        let unmirrored = self.cells_holding(tile, region, cells);
        let all_lanes = 0..cells.hi[X];
        if unmirrored.lanes() == all_lanes {
            unmirrored.common_diagonals(&all_lanes)
        } else {
            0..0
        }
    }

    /// Covers a kernel's cells with a box for the lanes of each turn, in a tile that has `band` lanes.
    #[inline]
    fn cover(&self, kernel: usize, computed: Parallelogram, band: i64, boxes: &mut Vec<KernelBox>) {
        let wanted = computed.lanes();
        for mut lanes in self.lane_groups(wanted.clone(), self.turn_lanes) {
            let diagonals = computed.in_lanes(&lanes).diagonals();
            if diagonals.is_empty() {
                continue;
            }
            // Whole vectors are quicker. Without a guard they may spill only over lanes that are outside the band.
            if !self.is_guarded && wanted.start > 0 {
                lanes.start = lanes.start.max(wanted.start);
            }
            if !self.is_guarded && wanted.end < band {
                lanes.end = lanes.end.min(wanted.end);
            }
            let cells = Region {
                lo: [0, diagonals.start, lanes.start],
                hi: [1, diagonals.end, lanes.end],
            };
            boxes.push(KernelBox { kernel, cells });
        }
    }
}

impl CallScratch {
    /// The longest part of `run` round a diagonal in which no box starts or ends, nor `unmirrored`.
    #[inline]
    fn run_round(&self, diagonal: i64, mut run: Range<i64>, unmirrored: &Range<i64>) -> Range<i64> {
        let mut cut_at = |cut: i64| {
            if cut <= diagonal {
                run.start = run.start.max(cut);
            } else {
                run.end = run.end.min(cut);
            }
        };
        for KernelBox { cells, .. } in &self.boxes {
            cut_at(cells.lo[Y]);
            cut_at(cells.hi[Y]);
        }
        cut_at(unmirrored.start);
        cut_at(unmirrored.end);
        run
    }

    #[inline]
    fn find_active(&mut self, diagonal: i64) {
        self.active.clear();
        for next in &self.boxes {
            if !(next.cells.lo[Y]..next.cells.hi[Y]).contains(&diagonal) {
                continue;
            }
            match self.active.last_mut() {
                Some(last) if last.kernel == next.kernel => {
                    last.cells = last.cells.hull(&next.cells)
                }
                _ => self.active.push(*next),
            }
        }
    }
}
