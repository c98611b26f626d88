//! What a plan means for an ordered segment: its tile is a column, and its block is what a slab holds.

use super::hyperplane::{Bands, Hyperplane};
use super::nest::OrderedNest;
use crate::machine::line_points;
use crate::places::divided_up;
use crate::plan::Plan;
use crate::program::{Direction, Precision};
use crate::region::{Axis, Point, Region, X, by_axis};

/// The cache lines of a diagonal in a slab, unless the plan has a block. They hide the latency of most recurrences.
const BAND_LINES: i64 = 4;
/// The cache lines of each of a slab's arrays, likewise.
const SLAB_LINES: i64 = 2048;
/// Whole rows let a slab keep its planes, which is worth so many times the lines.
const STRETCH_FOR_WHOLE_ROWS: i64 = 2;
/// The most lanes that a tilt may add on each side of a band. More would cost more than the tilt saves.
const MAX_TILT_LANES: i64 = 4;
/// A job of a pipeline without a slab has about so many points.
const JOB_POINTS: i64 = 4096;
/// Each front of a pipeline has so many jobs for each thread, if it can, so that the threads overlap.
const JOBS_FOR_A_THREAD: i64 = 4;
/// Narrower bands hide less latency, so there are only as many as let threads overlap at all.
const LEAST_BANDS_FOR_A_THREAD: i64 = 2;

/// How the threads share a nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NestSharing {
    /// Each has columns of its own.
    Columns,
    /// Each has some jobs of every front of a [`Pipeline`].
    Pipelined,
    /// Each takes a part of every plane, with a barrier after each sweep.
    Planes,
    /// The first does all.
    Alone,
}

/// A sequence of *fronts*, each cut into *jobs*: planes cut into bands, bands cut into planes, or bands cut into ranges
/// of diagonals. A job comes after the one before it, and after the front before has gone `lead` jobs past it. With a
/// lead of 0, two workers A and B do the jobs at these times:
///
/// ```text
///           A  A  B  B
/// front 0   1  2  3  4          front 0   A   1  2  3  4
/// front 1   3  4  5  6          front 1   B   2  3  4  5
/// front 2   5  6  7  8          front 2   A   5  6  7  8
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Pipeline {
    pub fronts: i64,
    /// In each front.
    pub jobs: i64,
    pub lead: i64,
    pub owners: Owners,
}

/// Which worker does a job of a [`Pipeline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owners {
    /// Each has the same jobs of every front, and so keeps their points in its caches. Workers count from the low end of
    /// the jobs' axis, whichever way those go.
    OfJobs { descends: bool },
    /// They take whole fronts in turn.
    OfFronts,
}

impl Pipeline {
    pub(super) fn owner(&self, front: i64, job: i64, workers: usize) -> usize {
        let from_low_end = match self.owners {
            Owners::OfFronts => return front as usize % workers,
            Owners::OfJobs { descends: true } => self.jobs - 1 - job,
            Owners::OfJobs { descends: false } => job,
        };
        (from_low_end * workers as i64 / self.jobs) as usize
    }

    /// The front and the number of each job of a worker, in order.
    pub(super) fn jobs_of(self, worker: usize, workers: usize) -> impl Iterator<Item = (i64, i64)> {
        let all =
            (0..self.fronts).flat_map(move |front| (0..self.jobs).map(move |job| (front, job)));
        all.filter(move |&(front, job)| self.owner(front, job, workers) == worker)
    }
}

/// The most that a slab holds at one time, and how that moves.
#[derive(Clone, Copy, Debug)]
pub struct SlabSize {
    /// The rows of a band, each of which has a lane.
    pub band: i64,
    /// The lanes on either side of those, which are only read.
    pub halo: i64,
    pub diagonals: i64,
    /// Whether those are all the diagonals of a band.
    pub has_whole_rows: bool,
    /// `Some` if each band goes through all planes, with this [tilt](Hyperplane::tilt).
    pub tilt: Option<i64>,
}

impl SlabSize {
    /// Whether the planes that one tile leaves in the slab serve the next.
    pub fn keeps_planes(&self) -> bool {
        self.tilt.is_some() && self.has_whole_rows
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Decomposition {
    /// Whether each thread takes whole columns through all nests.
    pub has_columns: bool,
    /// The extent of a column. Without columns, that of the rank's box.
    pub column: Point,
    /// The parts into which threads cut each axis.
    pub split: Point,
    workers: i64,
    /// The plan's: the band and the diagonals that were asked for, or 0.
    block: Point,
    /// The points of a cache line.
    line: i64,
}

impl Decomposition {
    /// `coupling` is the segment's, and `extent` that of what one rank computes.
    pub fn new(plan: &Plan, coupling: Point, extent: Point, precision: Precision) -> Decomposition {
        let line = line_points(precision);
        let cuts_a_coupled_axis =
            Axis::all().any(|axis| plan.split[axis] > 1 && coupling[axis] > 0);
        let has_columns = plan.workers == 1 || !cuts_a_coupled_axis;
        let mut split = plan.split;
        let mut column = by_axis(|axis| extent[axis].max(1));
        if has_columns {
            for axis in Axis::all() {
                if coupling[axis] > 0 {
                    split[axis] = 1;
                } else if plan.tile[axis] > 0 {
                    let unit = if axis == X { line } else { 1 };
                    column[axis] = column[axis].min(round_up(plan.tile[axis], unit));
                }
            }
        }
        Decomposition {
            has_columns,
            column,
            split,
            workers: plan.workers as i64,
            block: plan.block,
            line,
        }
    }

    pub fn sharing(&self, nest: &OrderedNest) -> NestSharing {
        let is_split = |direction: &Direction| self.split[direction.axis] > 1;
        if self.has_columns {
            NestSharing::Columns
        } else if nest.hyperplane.is_some() {
            NestSharing::Pipelined
        } else if nest.is_ordered_along(X) {
            NestSharing::Alone
        } else if nest.axes.len() == 2 {
            NestSharing::Pipelined
        } else if nest.axes.iter().any(is_split) {
            // Each plane lies in one thread's part.
            NestSharing::Alone
        } else {
            NestSharing::Planes
        }
    }

    /// `None` for a nest without a slab.
    pub fn slab_size(&self, nest: &OrderedNest) -> Option<SlabSize> {
        let hyperplane = nest.hyperplane?;
        let lanes = hyperplane.lanes.axis;
        let planes_read = nest.reach[hyperplane.outer.axis];
        // The arrays of the other planes have their lanes where those planes have their bands.
        let halo = |tilt: Option<i64>| nest.reach[lanes] + tilt.unwrap_or(0) * planes_read;
        let mut tilt = hyperplane
            .tilt
            .filter(|tilt| tilt * planes_read <= MAX_TILT_LANES)
            .filter(|_| !has_one_plane(nest, hyperplane));
        let band = self.band(nest, hyperplane, tilt, halo(tilt));
        if band == nest.hull.extent()[lanes] {
            // There is no other band to depend on.
            tilt = tilt.and(Some(0));
        }
        let diagonals = self.diagonals(nest, hyperplane, band, tilt.is_some());
        Some(SlabSize {
            band,
            halo: halo(tilt),
            diagonals,
            has_whole_rows: diagonals == nest.hull.extent()[X] + hyperplane.lag * (band - 1),
            tilt,
        })
    }

    fn band(
        &self,
        nest: &OrderedNest,
        hyperplane: Hyperplane,
        tilt: Option<i64>,
        halo: i64,
    ) -> i64 {
        let lanes = hyperplane.lanes.axis;
        let rows = nest.hull.extent()[lanes];
        // The rows that are only read, on either side, share the band's cache lines.
        let filling = (BAND_LINES * self.line - 2 * halo).max(self.line);
        let band = match hyperplane.bands {
            Bands::OfOneRow => 1,
            Bands::OfAllRows => rows,
            Bands::Any if self.block[lanes] > 0 => self.block[lanes],
            Bands::Any if self.has_columns || has_one_plane(nest, hyperplane) => filling,
            Bands::Any => {
                // Threads share the bands of a plane. If those are fronts, one for each thread is enough.
                let overlapping = match tilt {
                    Some(_) => divided_up(rows, self.workers),
                    None => rows / (LEAST_BANDS_FOR_A_THREAD * self.workers),
                };
                let most = filling.min(overlapping).max(self.line / 2);
                match tilt {
                    // Tilted bands are of unequal lengths anyway.
                    Some(1..) => most,
                    _ => even_part(rows, most, self.workers),
                }
            }
        };
        band.min(self.column[lanes]).min(rows)
    }

    fn diagonals(
        &self,
        nest: &OrderedNest,
        hyperplane: Hyperplane,
        band: i64,
        could_keep_planes: bool,
    ) -> i64 {
        let row = nest.hull.extent()[X];
        let all = row + hyperplane.lag * (band - 1);
        if nest.blocks.len() > 1 {
            // One block must have done the whole row before the next comes back along it.
            return all;
        }
        if self.block[X] > 0 {
            return self.block[X].min(all);
        }
        let mut most = SLAB_LINES / divided_up(band, self.line);
        if could_keep_planes && all <= STRETCH_FOR_WHOLE_ROWS * most {
            return all;
        }
        let mut sharers = 1;
        if has_one_plane(nest, hyperplane) && !self.has_columns {
            // The ranges of diagonals of a band are the jobs of a pipeline.
            most = most.min(row / (JOBS_FOR_A_THREAD * self.workers));
            sharers = self.workers;
        }
        let even = even_part(all, most.max(2 * self.line), sharers);
        round_up(even, self.line).min(all)
    }

    /// The rows of a job in a pipeline without a slab, for a region whose planes are swept along `inner`.
    pub(super) fn rows_of_a_job(&self, inner: Direction, region: &Region) -> i64 {
        let extent = region.extent();
        let overlapping = extent[inner.axis] / (JOBS_FOR_A_THREAD * self.workers);
        (JOB_POINTS / extent[X]).min(overlapping).max(1)
    }

    /// For a region of a nest that has a slab, or else two axes.
    pub fn pipeline(&self, nest: &OrderedNest, region: &Region) -> Pipeline {
        let (Some(hyperplane), Some(size)) = (nest.hyperplane, self.slab_size(nest)) else {
            let outer = nest.axes[0];
            let inner = nest.axes[1];
            let rows = self.rows_of_a_job(inner, region);
            return Pipeline {
                fronts: outer.count(region, 1),
                jobs: inner.count(region, rows),
                lead: divided_up(nest.coupling[inner.axis], rows),
                owners: Owners::OfJobs {
                    descends: inner.descends,
                },
            };
        };
        let across_lanes = nest.coupling[hyperplane.lanes.axis];
        let planes = hyperplane.outer.count(region, 1);
        let bands = hyperplane.lanes.count(region, size.band);
        if let Some(tilt) = size.tilt {
            let rows = region.extent()[hyperplane.lanes.axis];
            return Pipeline {
                fronts: divided_up(rows + tilt * (planes - 1), size.band),
                jobs: planes,
                // A plane is copied in once, so the band before must have finished its part of it by then.
                lead: if size.keeps_planes() {
                    nest.reach[hyperplane.outer.axis]
                } else {
                    0
                },
                owners: Owners::OfFronts,
            };
        }
        if planes > 1 {
            return Pipeline {
                fronts: planes,
                jobs: bands,
                lead: divided_up(across_lanes, size.band),
                owners: Owners::OfJobs {
                    descends: hyperplane.lanes.descends,
                },
            };
        }
        // Each band counts its diagonals from its own first lane, so the band before must be a band's lag ahead.
        let ahead = nest.coupling[X] + hyperplane.lag * (across_lanes + size.band);
        let diagonals = region.extent()[X] + hyperplane.lag * (size.band - 1);
        Pipeline {
            fronts: bands,
            jobs: divided_up(diagonals, size.diagonals),
            lead: divided_up(ahead, size.diagonals),
            owners: Owners::OfJobs {
                descends: hyperplane.along_row.descends,
            },
        }
    }
}

fn has_one_plane(nest: &OrderedNest, hyperplane: Hyperplane) -> bool {
    nest.hull.extent()[hyperplane.outer.axis] == 1
}

/// The size, at most `most`, that cuts `length` into equally many parts for each of `sharers`. For 100, at most 30
/// and 3 sharers, 4 parts become 6, of 17.
fn even_part(length: i64, most: i64, sharers: i64) -> i64 {
    let parts = round_up(divided_up(length, most), sharers);
    divided_up(length, parts)
}

pub(super) fn round_up(count: i64, unit: i64) -> i64 {
    divided_up(count, unit) * unit
}
