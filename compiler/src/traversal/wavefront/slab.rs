//! A worker's own memory, in which the rows of a band lie side by side.
//!
//! A slab is a small grid of *cells*, `[0, diagonal, lane]`. Its rows are the diagonals, and its vectors run across the
//! lanes of the band. So the ordinary kernels run on it, once their loads are [transposed](super::transposed) to match.

use std::ops::Range;

use cranelift_entity::EntityRef;

use super::decomposition::{Decomposition, SlabSize, round_up};
use super::hyperplane::Hyperplane;
use super::nest::OrderedNest;
use super::parallelogram::Parallelogram;
use super::transposed::{ArraySource, SlabArray, transpose_nest};
use crate::layout::{HeldPoints, Layout};
use crate::machine::line_points;
use crate::places::divided_up;
use crate::plan::{Backend, Plan};
use crate::program::Precision;
use crate::region::{AXES, Axis, Point, Region, X, Y};
use crate::schedule::{Buffer, Ghosts, Kernel, Schedule, Slot};

/// A slab is one plane.
const SLAB_AXES: [bool; AXES] = [false, true, true];

/// Wider turns gain nothing, and leave more lanes idle at the slanted ends of a band.
const MAX_TURN_VECTORS: i64 = 2;
/// Beside longer kernels a turn's own instructions do not count.
const MAX_UNROLLED_OPERATIONS: usize = 200;

/// The shape and the code of one nest's slab. Each worker has the memory for it.
#[derive(Clone, Debug)]
pub struct Slab {
    pub hyperplane: Hyperplane,
    pub size: SlabSize,
    /// One for each slot of `schedule`.
    pub arrays: Vec<SlabArray>,
    /// The points that none of the slab's ghost cells mirrors. `None` if the nest reads no ghost cell whose point it
    /// writes, so that there is nothing to keep up to date.
    pub unmirrored: Option<Region>,
    /// Has a kernel for each sweep of the nest, and no sweeps.
    pub schedule: Schedule,
    /// That of each array.
    pub layout: Layout,
    pub plan: Plan,
    /// The kernels of each ordered block.
    pub(super) blocks: Vec<Range<usize>>,
    /// See [`OrderedNest::is_guarded`].
    pub(super) is_guarded: bool,
    /// The lanes that one turn of a kernel computes.
    pub(super) turn_lanes: i64,
}

/// What a slab holds at one time.
#[derive(Clone, Debug)]
pub struct SlabTile {
    /// Whole rows of one plane. Those of a tilted band may lie beyond the grid.
    pub band: Region,
    /// A diagonal's number is the x of its point in the lowest lane.
    pub diagonals: Range<i64>,
    /// If the slab keeps its planes, those in which the band has been just before. Otherwise 0.
    pub planes_before: usize,
}

impl Slab {
    /// `None` for a nest that needs none. `segment` is the schedule that the nest is part of.
    pub(super) fn new(
        plan: &Plan,
        decomposition: &Decomposition,
        segment: &Schedule,
        precision: Precision,
        nest: &OrderedNest,
    ) -> Option<Slab> {
        let hyperplane = nest.hyperplane?;
        let size = decomposition.slab_size(nest)?;
        let line = line_points(precision);
        let grid = Region::of_size([1, size.diagonals, size.band]);
        // The lanes that are only read, on either side, share the band's cache lines.
        let halo = size.halo;
        let padded_band = round_up(size.band + 2 * halo, line);
        let cells = Region::of_size([1, size.diagonals, padded_band]).shifted([0, 0, -halo]);

        let (kernels, arrays) = transpose_nest(segment, nest, hyperplane, size, cells);
        let mut furthest = 0;
        for array in &arrays {
            furthest = furthest.max(array.read.hi[Y] - 1).max(-array.read.lo[Y]);
        }
        let ghosts = Ghosts {
            span: grid,
            element: precision.into(),
            // A square of a transpose may pass the last diagonal, and a spare lane may read in the next one.
            margin: [0, furthest + line, halo],
            ..Ghosts::default()
        };
        let layout = Layout::of(
            precision,
            SLAB_AXES,
            &ghosts,
            cells.lo,
            HeldPoints::all_of(grid),
        );

        let mut plan = plan.clone();
        plan.workers = 1;
        plan.prefetch = false;
        let lanes = plan.lanes(precision);
        plan.unroll = [
            1,
            1,
            vectors_of_a_turn(&plan, &kernels, padded_band / lanes),
        ];
        let first = nest.sweeps.start;
        let blocks = segment.blocks[nest.blocks.clone()]
            .iter()
            .map(|block| block.sweeps.start - first..block.sweeps.end - first);
        Some(Slab {
            hyperplane,
            size,
            unmirrored: unmirrored(segment, &arrays),
            schedule: slab_schedule(segment, kernels, &arrays, ghosts),
            arrays,
            layout,
            blocks: blocks.collect(),
            is_guarded: nest.is_guarded(),
            turn_lanes: lanes * plan.unroll[X],
            plan,
        })
    }

    /// Covers some lanes with groups of `width`, which are aligned as the cache lines are.
    #[inline]
    pub fn lane_groups(
        &self,
        lanes: Range<i64>,
        width: i64,
    ) -> impl Iterator<Item = Range<i64>> + use<> {
        let first = lanes.start - (lanes.start - self.layout.anchor[X]).rem_euclid(width);
        let count = if lanes.is_empty() {
            0
        } else {
            divided_up(lanes.end - first, width)
        };
        (0..count).map(move |group| first + group * width..first + (group + 1) * width)
    }

    /// The diagonals on which a band does the points of these rows.
    pub(super) fn diagonals_of(&self, rows: &Region) -> Range<i64> {
        let spread = self.hyperplane.signed_lag() * (self.size.band - 1);
        rows.lo[X] + spread.min(0)..rows.hi[X] + spread.max(0)
    }

    /// Where a point of the tile's plane lies in the slab.
    #[inline]
    pub fn cell(&self, tile: &SlabTile, point: Point) -> Point {
        let lanes = self.hyperplane.lanes.axis;
        let lane = point[lanes] - tile.band.lo[lanes];
        let diagonal = point[X] + self.hyperplane.signed_lag() * lane;
        [0, diagonal - tile.diagonals.start, lane]
    }

    /// The inverse of [`Slab::cell`].
    #[inline]
    pub fn point(&self, tile: &SlabTile, [_, diagonal, lane]: Point) -> Point {
        let mut point = tile.band.lo;
        point[self.hyperplane.lanes.axis] += lane;
        point[X] = tile.diagonals.start + diagonal - self.hyperplane.signed_lag() * lane;
        point
    }

    /// The cells of a tile.
    #[inline]
    pub fn cells(&self, tile: &SlabTile) -> Region {
        let lanes = tile.band.extent()[self.hyperplane.lanes.axis];
        Region::of_size([1, tile.diagonals.end - tile.diagonals.start, lanes])
    }

    /// The box round the points of a tile and of the lanes beside it.
    #[inline]
    pub fn points_round(&self, tile: &SlabTile) -> Region {
        let lanes = self.hyperplane.lanes.axis;
        let spread = self.hyperplane.signed_lag() * (self.size.band - 1);
        let mut points = tile.band;
        points.lo[lanes] -= self.size.halo;
        points.hi[lanes] += self.size.halo;
        points.lo[X] = tile.diagonals.start - spread.max(0);
        points.hi[X] = tile.diagonals.end - spread.min(0);
        points
    }

    /// Those of `cells` that hold points of `region`.
    #[inline]
    pub fn cells_holding(&self, tile: &SlabTile, region: &Region, cells: &Region) -> Parallelogram {
        let lanes = self.hyperplane.lanes.axis;
        let outer = self.hyperplane.outer.axis;
        let first_row = tile.band.lo[lanes];
        let mut cells = *cells;
        cells.lo[X] = cells.lo[X].max(region.lo[lanes] - first_row);
        cells.hi[X] = cells.hi[X].min(region.hi[lanes] - first_row);
        if !(region.lo[outer]..region.hi[outer]).contains(&tile.band.lo[outer]) {
            cells = Region::EMPTY;
        }
        Parallelogram {
            cells,
            start: region.lo[X] - tile.diagonals.start,
            end: region.hi[X] - tile.diagonals.start,
            skew: self.hyperplane.signed_lag(),
        }
    }
}

/// The register block of a slab's kernels, whose diagonals have so many vectors. It divides those, since the masked
/// stores of a row's end would hold up the next diagonal.
fn vectors_of_a_turn(plan: &Plan, kernels: &[Kernel], vectors: i64) -> i64 {
    let operations: usize = kernels.iter().map(|kernel| kernel.body.steps.len()).sum();
    if plan.backend != Backend::Native || operations > MAX_UNROLLED_OPERATIONS {
        return 1;
    }
    let divisors = (1..=MAX_TURN_VECTORS).filter(|count| vectors % count == 0);
    divisors.max().unwrap_or(1)
}

/// Describes the slab to the back end as a grid with a buffer for each of its arrays.
fn slab_schedule(
    segment: &Schedule,
    kernels: Vec<Kernel>,
    arrays: &[SlabArray],
    ghosts: Ghosts,
) -> Schedule {
    // The first kernel does all the preloads of the next tile, if it has cells enough.
    let is_preloaded = |array: &&SlabArray| array.moves_rows() && !array.is_kept;
    let buffers_per_kernel = arrays.iter().filter(is_preloaded).count() as f64;
    let buffer = Buffer {
        axes: SLAB_AXES,
        ghosts: 0,
        ..segment.buffers[Slot::new(0)].clone()
    };
    Schedule {
        grid: ghosts.span,
        ghosts: vec![ghosts],
        kernels,
        buffers: std::iter::repeat_n(buffer, arrays.len()).collect(),
        buffers_per_kernel,
        sweeps: Default::default(),
        blocks: Vec::new(),
        ring: [false; AXES],
        ..segment.clone()
    }
}

/// See [`Slab::unmirrored`].
fn unmirrored(schedule: &Schedule, arrays: &[SlabArray]) -> Option<Region> {
    let mut unmirrored = None::<Region>;
    for array in arrays {
        let ArraySource::Field(slot, offsets) = array.source else {
            continue;
        };
        let writes_it = |other: &SlabArray| other.slot() == Some(slot) && !other.outputs.is_empty();
        if array.inputs.is_empty() || !arrays.iter().any(writes_it) {
            continue;
        }
        let ghosts = schedule.ghosts_of(slot);
        let whole = ghosts.span;
        let read = offsets.reach(&array.inputs[0]);
        let mut inner = whole;
        for axis in Axis::all() {
            let passes_an_edge = read.lo[axis] < whole.lo[axis] || read.hi[axis] > whole.hi[axis];
            if passes_an_edge && ghosts.rules[axis].has_images() {
                // A mirror leaves out the edge point, and so reaches one further.
                inner.lo[axis] += ghosts.depth[axis] + 1;
                inner.hi[axis] -= ghosts.depth[axis] + 1;
            }
        }
        if inner != whole {
            unmirrored = Some(unmirrored.map_or(inner, |so_far| so_far.intersect(&inner)));
        }
    }
    unmirrored
}
