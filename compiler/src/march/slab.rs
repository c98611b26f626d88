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
use crate::region::{AXES, Axis, Point, Region, X, Y};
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
    /// See [`Leg::is_guarded`].
    is_guarded: bool,
    /// The lanes of a vector.
    vector: i64,
}

/// What a slab holds at one time.
#[derive(Clone, Debug)]
pub struct Tile {
    /// Whole rows of one plane.
    pub band: Region,
    pub steps: Range<i64>,
}

/// Cells that one kernel of a slab computes.
#[derive(Clone, Copy)]
pub struct Span {
    kernel: usize,
    cells: Region,
}

impl Slab {
    /// `None` for a leg that needs none.
    pub fn new(
        plan: &Plan,
        course: &Course,
        outer: &Schedule,
        layout: &Layout,
        leg: &Leg,
    ) -> Option<Slab> {
        let (slant, precision) = (leg.slant?, layout.precision);
        let ((band, chunk), line) = (course.band_and_chunk(leg, slant), line_points(precision));
        // The lanes that are only read share the band's cache lines.
        let (grid, halo) = (
            Region::of_size([1, chunk, band]),
            leg.reach[slant.lanes.axis],
        );
        let cells = Region::of_size([1, chunk, ceiling(band + 2 * halo, line) * line])
            .shifted([0, 0, -halo]);
        let (kernels, arrays) = turn(outer, leg, slant, cells, chunk == leg.hull.extent()[X]);
        let unmirrored = unmirrored(outer, &arrays);
        let furthest = arrays
            .iter()
            .map(|own| (own.read.hi[Y] - 1).max(-own.read.lo[Y]))
            .fold(0, i64::max);
        // A square of a transpose may pass the last step, and a spare lane may read in the next row.
        let (margin, axes) = ([0, furthest + line, halo], [false, true, true]);
        let buffer = Buffer {
            axes,
            ghosts: 0,
            ..outer.buffers[Slot::new(0)].clone()
        };
        let (buffers, (sweeps, blocks)) = (
            std::iter::repeat_n(buffer, arrays.len()).collect(),
            Default::default(),
        );
        let ghosts = vec![Ghosts {
            size: grid.hi,
            margin,
            ..Ghosts::default()
        }];
        let schedule = Schedule {
            grid,
            ghosts,
            kernels,
            buffers,
            sweeps,
            blocks,
            ring: [false; AXES],
            ..outer.clone()
        };
        let layout = Layout::of(
            precision,
            axes,
            &schedule.ghosts[0],
            cells.lo,
            Held::all_of(grid.hi),
        );

        let mut plan = plan.clone();
        (plan.workers, plan.prefetch) = (1, false);
        let first = leg.sweeps.start;
        let blocks = outer.blocks[leg.blocks.clone()]
            .iter()
            .map(|own| own.sweeps.start - first..own.sweeps.end - first);
        let (blocks, is_guarded, vector) =
            (blocks.collect(), leg.is_guarded(), plan.lanes(precision));
        Some(Slab {
            slant,
            band,
            chunk,
            arrays,
            unmirrored,
            schedule,
            layout,
            plan,
            blocks,
            is_guarded,
            vector,
        })
    }

    /// The lanes in groups of `width` that start where a cache line does.
    #[inline]
    pub fn groups(
        &self,
        lanes: Range<i64>,
        width: i64,
    ) -> impl DoubleEndedIterator<Item = Range<i64>> + use<> {
        let first = lanes.start - (lanes.start - self.layout.anchor[X]).rem_euclid(width);
        let count = if lanes.is_empty() {
            0
        } else {
            ceiling(lanes.end - first, width)
        };
        (0..count).map(move |group| first + group * width..first + (group + 1) * width)
    }

    /// Visits each call of a kernel, in order, with its cells and whether any of their points has an image. `regions`
    /// are those of the leg's sweeps, and `room` is to work in.
    #[inline]
    pub fn for_each_call(
        &self,
        tile: &Tile,
        regions: &[Region],
        [spans, active]: &mut [Vec<Span>; 2],
        mut call: impl FnMut(usize, &Region, bool),
    ) {
        let all = self.cells(tile);
        let calm = self.unmirrored.map_or(0..all.hi[Y], |region| {
            let patch = self.patch(tile, &region, &all);
            if patch.lanes() == (0..all.hi[X]) {
                patch.steps_in(&patch.lanes())
            } else {
                0..0
            }
        });
        for kernels in &self.blocks {
            spans.clear();
            kernels.clone().for_each(|kernel| {
                self.add_spans(
                    kernel,
                    self.patch(tile, &regions[kernel], &all),
                    &all,
                    spans,
                )
            });
            let (direction, mut left) =
                (self.schedule.kernels[kernels.start].order[0], 0..all.hi[Y]);
            while !left.is_empty() {
                let (step, mut run) = (direction.nth(&left, 0), left.clone());
                for end in spans
                    .iter()
                    .flat_map(|span| [span.cells.lo[Y], span.cells.hi[Y]])
                    .chain([calm.start, calm.end])
                {
                    run = if end <= step {
                        run.start.max(end)..run.end
                    } else {
                        run.start..run.end.min(end)
                    };
                }
                active.clear();
                for span in spans
                    .iter()
                    .filter(|span| (span.cells.lo[Y]..span.cells.hi[Y]).contains(&step))
                {
                    match active.last_mut().filter(|last| last.kernel == span.kernel) {
                        Some(last) => last.cells = last.cells.hull(&span.cells),
                        None => active.push(*span),
                    }
                }
                // Several kernels take turns on each step, and so does one with the copies to its ghost cells.
                let is_calm = calm.contains(&step);
                let steps = if active.len() <= 1 && is_calm {
                    run.end - run.start
                } else {
                    1
                };
                for number in direction.through(0..(run.end - run.start) / steps) {
                    for &Span { kernel, mut cells } in &*active {
                        (cells.lo[Y], cells.hi[Y]) =
                            (run.start + number, run.start + number + steps);
                        call(kernel, &cells, !is_calm);
                    }
                }
                left = if direction.descends {
                    left.start..run.start
                } else {
                    run.end..left.end
                };
            }
        }
    }

    /// Covers a patch with whole vectors where that does no harm.
    #[inline]
    fn add_spans(&self, kernel: usize, patch: Parallelogram, all: &Region, spans: &mut Vec<Span>) {
        let own = patch.lanes();
        for mut lanes in self.groups(own.clone(), self.vector) {
            let steps = patch.within(&lanes).steps();
            if !self.is_guarded {
                lanes.start = if own.start > 0 {
                    lanes.start.max(own.start)
                } else {
                    lanes.start
                };
                lanes.end = if own.end < all.hi[X] {
                    lanes.end.min(own.end)
                } else {
                    lanes.end
                };
            }
            let cells = Region {
                lo: [0, steps.start, lanes.start],
                hi: [1, steps.end, lanes.end],
            };
            spans.extend((!steps.is_empty()).then_some(Span { kernel, cells }));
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
        [
            0,
            point[X] + self.slant.skew() * lane - tile.steps.start,
            lane,
        ]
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
        Region::of_size([
            1,
            tile.steps.end - tile.steps.start,
            tile.band.extent()[self.slant.lanes.axis],
        ])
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
        let (start, end) = (
            region.lo[X] - tile.steps.start,
            region.hi[X] - tile.steps.start,
        );
        Parallelogram {
            cells,
            start,
            end,
            skew: self.slant.skew(),
        }
    }
}

fn unmirrored(schedule: &Schedule, arrays: &[Array]) -> Option<Region> {
    let is_written = |slot| {
        arrays
            .iter()
            .any(|own| own.slot() == Some(slot) && !own.outward.is_empty())
    };
    let of_array = |array: &Array| {
        let Source::Field(slot, offsets) = array.source else {
            return None;
        };
        let (ghosts, whole) = (
            &schedule.ghosts[schedule.buffers[slot].ghosts],
            Region::of_size(schedule.size_of(slot)),
        );
        let (read, mut inner) = (
            offsets.reach(array.inward.first().filter(|_| is_written(slot))?),
            whole,
        );
        for axis in Axis::all().filter(|&axis| ghosts.rules[axis].has_images()) {
            if read.lo[axis] < 0 || read.hi[axis] > whole.hi[axis] {
                // A mirror leaves out the edge point.
                (inner.lo[axis], inner.hi[axis]) = (
                    ghosts.depth[axis] + 1,
                    whole.hi[axis] - ghosts.depth[axis] - 1,
                );
            }
        }
        (inner != whole).then_some(inner)
    };
    arrays
        .iter()
        .filter_map(of_array)
        .reduce(|a, b| a.intersect(&b))
}
