//! A worker's own memory, in which the rows of a band lie side by side.
//!
//! A slab is a small grid. Its rows are the *steps* of the sweep, and its vectors run across the lanes of the band. So
//! the ordinary kernels run on it, once their loads are turned to match.

use std::ops::Range;

use cranelift_entity::EntityRef;

use super::course::{Course, ceiling};
use super::legs::Leg;
use super::parallelogram::Parallelogram;
use super::slant::Slant;
use super::turned::{Array, Source, turn};
use crate::layout::{Held, Layout};
use crate::machine::line_points;
use crate::plan::Plan;
use crate::region::{AXES, Axis, Point, Region, X, Y, by_axis};
use crate::schedule::{Buffer, Ghosts, Schedule, Slot};

#[derive(Clone, Debug)]
pub struct Slab {
    pub slant: Slant,
    /// The most lanes and steps of a tile.
    pub band: i64,
    pub chunk: i64,
    /// One for each slot of `schedule`.
    pub arrays: Vec<Array>,
    /// Where the leg reads ghost cells whose points it writes, the points that have no such image.
    pub unmirrored: Option<Region>,
    /// Has a kernel for each sweep of the leg, and no sweeps.
    pub schedule: Schedule,
    pub layout: Layout,
    pub plan: Plan,
    /// The kernels of each block.
    blocks: Vec<Range<usize>>,
    /// A kernel may go on past a band's last lane to a multiple of this. A load waits long for a masked store.
    spare_lanes: i64,
}

/// What a slab holds at one time.
#[derive(Clone, Debug)]
pub struct Tile {
    /// Whole rows of one plane.
    pub band: Region,
    pub steps: Range<i64>,
}

impl Slab {
    /// `None` for a leg that needs none.
    pub fn new(plan: &Plan, course: &Course, outer: &Schedule, layout: &Layout, leg: &Leg) -> Option<Slab> {
        let (slant, precision) = (leg.slant?, layout.precision);
        let ((band, chunk), line) = (course.band_and_chunk(leg, slant), line_points(precision));
        let grid = Region::of_size([1, chunk, ceiling(band, line) * line]);
        let (kernels, mut arrays) = turn(outer, leg, slant, grid);
        let unmirrored = unmirrored(outer, &arrays);
        if leg.has_rows_apart() && chunk == leg.hull.extent()[X] {
            arrays.iter_mut().for_each(|array| array.spare_needless_moves(outer, leg));
        }
        let furthest = |axis: Axis| arrays.iter().map(|own| (own.read.hi[axis] - 1).max(-own.read.lo[axis])).max();
        let (margin, axes) = (by_axis(|axis| furthest(axis).unwrap_or(0).max(0)), [false, true, true]);
        let buffer = Buffer { axes, ghosts: 0, ..outer.buffers[Slot::new(0)].clone() };
        let (buffers, (sweeps, blocks)) = (std::iter::repeat_n(buffer, arrays.len()).collect(), Default::default());
        let ghosts = vec![Ghosts { size: grid.hi, margin, ..Ghosts::default() }];
        let schedule =
            Schedule { grid, ghosts, kernels, buffers, sweeps, blocks, ring: [false; AXES], ..outer.clone() };
        let layout = Layout::of(precision, axes, &schedule.ghosts[0], grid.lo, Held::all_of(grid.hi));

        let mut plan = plan.clone();
        (plan.workers, plan.prefetch) = (1, false);
        let first = leg.sweeps.start;
        let blocks =
            outer.blocks[leg.blocks.clone()].iter().map(|own| own.sweeps.start - first..own.sweeps.end - first);
        let spare_lanes = if leg.coupling[slant.lanes.axis] == 0 { plan.lanes(precision) } else { 1 };
        Some(Slab {
            slant,
            band,
            chunk,
            arrays,
            unmirrored,
            schedule,
            layout,
            plan,
            blocks: blocks.collect(),
            spare_lanes,
        })
    }

    /// Visits each call of a kernel, in order, with its cells and whether any of their points has an image. `regions`
    /// are those of the leg's sweeps, and `patches` is room to work in.
    #[inline]
    pub fn for_each_call(
        &self,
        tile: &Tile,
        regions: &[Region],
        patches: &mut Vec<(Parallelogram, Range<i64>)>,
        mut call: impl FnMut(usize, &Region, bool),
    ) {
        let all = self.cells(tile);
        let calm = self.unmirrored.map_or(0..all.hi[Y], |region| {
            let patch = self.patch(tile, &region, &all);
            if patch.lanes() == (0..all.hi[X]) { patch.steps_in(&patch.lanes()) } else { 0..0 }
        });
        for kernels in &self.blocks {
            patches.clear();
            patches.extend(
                regions[kernels.clone()]
                    .iter()
                    .map(|region| self.patch(tile, region, &all))
                    .map(|own| (own, own.steps())),
            );
            let (direction, mut left) = (self.schedule.kernels[kernels.start].order[0], 0..all.hi[Y]);
            while !left.is_empty() {
                let step = direction.nth(&left, 0);
                let run =
                    if calm.contains(&step) { alike(step, common(&left, &calm), patches) } else { step..step + 1 };
                for (kernel, (patch, _)) in kernels.clone().zip(&*patches) {
                    let mut cells = patch.at_step(step);
                    if !cells.is_empty() {
                        (cells.lo[Y], cells.hi[Y]) = (run.start, run.end);
                        let is_calm = calm.contains(&step);
                        if is_calm && self.spare_lanes > 1 && cells.hi[X] == all.hi[X] {
                            cells.hi[X] = ceiling(cells.hi[X], self.spare_lanes) * self.spare_lanes;
                        }
                        call(kernel, &cells, !is_calm);
                    }
                }
                left = if direction.descends { left.start..run.start } else { run.end..left.end };
            }
        }
    }

    /// The steps in which a band does the points of these rows.
    pub fn steps_of(&self, rows: &Region) -> Range<i64> {
        let spread = self.slant.skew() * (self.band - 1);
        rows.lo[X] + spread.min(0)..rows.hi[X] + spread.max(0)
    }

    /// Where a point of the tile's plane lies in the slab.
    #[inline]
    pub fn cell(&self, tile: &Tile, point: Point) -> Point {
        let lane = point[self.slant.lanes.axis] - tile.band.lo[self.slant.lanes.axis];
        [0, point[X] + self.slant.skew() * lane - tile.steps.start, lane]
    }

    /// The inverse of [`Slab::cell`].
    #[inline]
    pub fn point(&self, tile: &Tile, cell: Point) -> Point {
        let mut point = tile.band.lo;
        point[self.slant.lanes.axis] += cell[X];
        point[X] = cell[Y] + tile.steps.start - self.slant.skew() * cell[X];
        point
    }

    /// The cells of a tile.
    #[inline]
    pub fn cells(&self, tile: &Tile) -> Region {
        Region::of_size([1, tile.steps.end - tile.steps.start, tile.band.extent()[self.slant.lanes.axis]])
    }

    /// Those of `cells` that hold points of `region`.
    #[inline]
    pub fn patch(&self, tile: &Tile, region: &Region, cells: &Region) -> Parallelogram {
        let (lanes, outer) = (self.slant.lanes.axis, self.slant.outer.axis);
        let (first, mut cells) = (tile.band.lo[lanes], *cells);
        cells.lo[X] = cells.lo[X].max(region.lo[lanes] - first);
        cells.hi[X] = cells.hi[X].min(region.hi[lanes] - first);
        if !(region.lo[outer]..region.hi[outer]).contains(&tile.band.lo[outer]) {
            cells = Region::EMPTY;
        }
        let (start, end) = (region.lo[X] - tile.steps.start, region.hi[X] - tile.steps.start);
        Parallelogram { cells, start, end, skew: self.slant.skew() }
    }
}

#[inline]
fn common(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// Those of `steps` round `step` that one call can take: only one kernel runs, and always on the same lanes.
#[inline]
fn alike(step: i64, mut steps: Range<i64>, patches: &[(Parallelogram, Range<i64>)]) -> Range<i64> {
    let mut is_taken = false;
    for (patch, own) in patches.iter().filter(|(_, own)| !own.is_empty()) {
        let full = patch.steps_in(&patch.lanes());
        steps = match () {
            () if step < own.start => steps.start..steps.end.min(own.start),
            () if step >= own.end => steps.start.max(own.end)..steps.end,
            () if full.contains(&step) && !std::mem::replace(&mut is_taken, true) => common(&steps, &full),
            () => return step..step + 1,
        };
    }
    steps
}

fn unmirrored(schedule: &Schedule, arrays: &[Array]) -> Option<Region> {
    let is_written = |slot| arrays.iter().any(|own| own.slot() == Some(slot) && !own.outward.is_empty());
    let of_array = |array: &Array| {
        let Source::Field(slot, offsets) = array.source else { return None };
        let (ghosts, whole) =
            (&schedule.ghosts[schedule.buffers[slot].ghosts], Region::of_size(schedule.size_of(slot)));
        let (read, mut inner) = (offsets.reach(array.inward.first().filter(|_| is_written(slot))?), whole);
        for axis in Axis::all().filter(|&axis| ghosts.rules[axis].has_images()) {
            if read.lo[axis] < 0 || read.hi[axis] > whole.hi[axis] {
                // A mirror leaves out the edge point.
                (inner.lo[axis], inner.hi[axis]) = (ghosts.depth[axis] + 1, whole.hi[axis] - ghosts.depth[axis] - 1);
            }
        }
        (inner != whole).then_some(inner)
    };
    arrays.iter().filter_map(of_array).reduce(|a, b| a.intersect(&b))
}
