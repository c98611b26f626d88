//! What each rank computes and stores of every span.
//!
//! The grid is cut once. A point of any span goes to the rank that has its [place](crate::places), so the levels of a
//! multigrid solver lie over one another, and a coarse one or a strip leaves some ranks without a point.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::chosen::Plan;
use super::ranks::{Depth, Halos, owned_by};
use crate::layout::HeldPoints;
use crate::places::{Lattice, Ratios};
use crate::program::Program;
use crate::region::{AXES, Axis, Point, Region, by_axis};
use crate::schedule::{Schedule, Slot};

#[derive(Clone, Debug)]
pub struct RankShares {
    ratios: Arc<Ratios>,
    /// The program's.
    grid: Region,
    rank_grid: Point,
    /// For each axis and each span on it, by its two ends, the halos of the segments that touch it.
    halos: [BTreeMap<(i64, i64), Vec<SegmentHalo>>; AXES],
}

/// How far one segment reads the points of one span beyond a rank's own.
#[derive(Clone, Copy, Debug)]
struct SegmentHalo {
    /// The segment's places, among the program's.
    places: Lattice,
    /// The points of that span, among the segment's places.
    points: Lattice,
    depth: Depth,
    /// The axes on which the segment's reads wrap round.
    ring: [bool; AXES],
}

impl SegmentHalo {
    fn of(schedule: &Schedule, slot: Slot, depth: Depth) -> SegmentHalo {
        SegmentHalo {
            places: places_of(schedule),
            points: schedule.lattice_of(slot),
            depth,
            ring: schedule.ring,
        }
    }
}

fn places_of(schedule: &Schedule) -> Lattice {
    Lattice {
        span: schedule.grid,
        ratio: schedule.ratio,
    }
}

fn ends(span: &Region, axis: Axis) -> (i64, i64) {
    (span.lo[axis], span.hi[axis])
}

impl RankShares {
    /// All plans have the same grid of ranks.
    pub fn of<'a>(
        program: &Program,
        segments: impl Iterator<Item = (&'a Schedule, &'a Plan)>,
    ) -> RankShares {
        let mut shares = RankShares {
            ratios: program.ratios.clone(),
            grid: program.grid.region(),
            rank_grid: [1; AXES],
            halos: Default::default(),
        };
        for (schedule, plan) in segments {
            if plan.ranks() > 1 {
                shares.rank_grid = plan.rank_grid;
                shares.add_halos(schedule, Halos::of(schedule, plan.time_block).deepest());
            }
        }
        shares
    }

    /// Buffers of one span have one layout, so each gets the segment's deepest halo.
    fn add_halos(&mut self, schedule: &Schedule, depth: Depth) {
        // One slot stands for all that have its span and its axes.
        let kind = |slot: Slot| {
            let span = schedule.lattice_of(slot).span;
            (span.lo, span.hi, schedule.buffers[slot].axes)
        };
        let mut slots: Vec<_> = schedule.accessed().collect();
        slots.sort_unstable_by_key(|&slot| kind(slot));
        slots.dedup_by_key(|slot| kind(*slot));
        for slot in slots {
            let halo = SegmentHalo::of(schedule, slot, depth);
            for axis in Axis::all().filter(|&axis| schedule.buffers[slot].axes[axis]) {
                let span = ends(&halo.points.span, axis);
                self.halos[axis].entry(span).or_default().push(halo);
            }
        }
    }

    /// Those that have work.
    pub fn ranks(&self) -> usize {
        self.rank_grid.iter().product::<i64>() as usize
    }

    /// The indices of a lattice among the program's places that a rank has on one axis. The last has all the rest.
    fn range(&self, rank: usize, axis: Axis, lattice: Lattice) -> Range<i64> {
        let first_index_from = |cut: i64| {
            if cut == self.grid.hi[axis] {
                return lattice.span.hi[axis];
            }
            // The grid itself may be coarser than some field.
            lattice.first_index_from(axis, cut * self.ratios.along(axis, &self.grid))
        };
        let owned = owned_by(rank, self.rank_grid, &self.grid);
        first_index_from(owned.lo[axis])..first_index_from(owned.hi[axis])
    }

    /// The points of a span that a rank computes. The box may be empty on only some axes.
    pub fn owned(&self, rank: usize, span: Region) -> Region {
        let ratio = self.ratios.ratio(&span);
        Region::of_ranges(by_axis(|axis| {
            self.range(rank, axis, Lattice { span, ratio })
        }))
    }

    /// The same of a segment's places.
    pub fn places(&self, rank: usize, schedule: &Schedule) -> Region {
        Region::of_ranges(by_axis(|axis| self.range(rank, axis, places_of(schedule))))
    }

    /// A rank's points on one axis, with those of a halo. They pass the edge only on a periodic axis.
    fn with_halo(&self, rank: usize, axis: Axis, halo: &SegmentHalo) -> Range<i64> {
        let period = halo.places.span.hi[axis];
        let mut places = self.range(rank, axis, halo.places);
        if !places.is_empty() && self.rank_grid[axis] > 1 {
            places.start -= halo.depth.below[axis];
            places.end += halo.depth.above[axis];
            if !halo.ring[axis] {
                places = places.start.max(0)..places.end.min(period);
            }
        }
        halo.points.repeated_indices(axis, places, period)
    }

    /// The points of a slot that lie within `depth` of a rank's places.
    pub fn wanted(&self, rank: usize, schedule: &Schedule, slot: Slot, depth: Depth) -> Region {
        let halo = SegmentHalo::of(schedule, slot, depth);
        Region::of_ranges(by_axis(|axis| self.with_halo(rank, axis, &halo)))
    }

    /// What a rank has of a span: its own points, and the halos of every segment.
    pub fn held(&self, rank: usize, span: Region) -> HeldPoints {
        let owned = self.owned(rank, span);
        let stored = by_axis(|axis| {
            let mut stored = hull(0..0, owned.along(axis));
            for halo in self.halos[axis]
                .get(&ends(&span, axis))
                .into_iter()
                .flatten()
            {
                stored = hull(stored, self.with_halo(rank, axis, halo));
            }
            stored
        });
        HeldPoints {
            owned,
            stored: Region::of_ranges(stored),
            is_cut: self.rank_grid.map(|parts| parts > 1),
        }
    }
}

/// The least range that holds both. If `more` is empty, that is `so_far`.
fn hull(so_far: Range<i64>, more: Range<i64>) -> Range<i64> {
    if more.is_empty() {
        so_far
    } else if so_far.is_empty() {
        more
    } else {
        so_far.start.min(more.start)..so_far.end.max(more.end)
    }
}
