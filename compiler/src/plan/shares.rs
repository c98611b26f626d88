//! What each rank computes and stores of every size.
//!
//! The grid is cut once. A point of any size goes to the rank that has its [place](crate::places), so the levels of a
//! multigrid solver lie over one another, and a coarse one leaves some ranks without a point.

use std::collections::BTreeMap;
use std::ops::Range;

use super::chosen::Plan;
use super::ranks::{Depth, Halos, owned_by};
use crate::layout::Held;
use crate::places::{Lattice, Ratios, divided_up};
use crate::program::Program;
use crate::region::{AXES, Axis, Point, Region, by_axis};
use crate::schedule::{Schedule, Slot};

#[derive(Clone, Debug)]
pub struct Shares {
    ratios: Ratios,
    grid: Region,
    rank_grid: Point,
    /// For each axis and each size on it, the halos of the segments that touch it.
    halos: [BTreeMap<i64, Vec<Halo>>; AXES],
}

/// How far one segment reads the points of one size beyond a rank's own.
#[derive(Clone, Copy, Debug)]
struct Halo {
    places: Lattice,
    points: Lattice,
    depth: Depth,
    ring: [bool; AXES],
}

impl Halo {
    fn of(schedule: &Schedule, slot: Slot, depth: Depth) -> Halo {
        Halo {
            places: places_of(schedule),
            points: schedule.lattice_of(slot),
            depth,
            ring: schedule.ring,
        }
    }
}

fn places_of(schedule: &Schedule) -> Lattice {
    Lattice {
        size: schedule.grid.hi,
        ratio: schedule.ratio,
    }
}

fn region_of(range: impl FnMut(Axis) -> Range<i64>) -> Region {
    let ranges = by_axis(range);
    Region {
        lo: ranges.each_ref().map(|range| range.start),
        hi: ranges.map(|range| range.end),
    }
}

impl Shares {
    /// All plans have the same grid of ranks.
    pub fn of<'a>(
        program: &Program,
        segments: impl Iterator<Item = (&'a Schedule, &'a Plan)>,
    ) -> Shares {
        let (ratios, grid) = (Ratios::of(program), program.grid.region());
        let mut shares = Shares {
            ratios,
            grid,
            rank_grid: [1; AXES],
            halos: Default::default(),
        };
        for (schedule, plan) in segments.filter(|(_, plan)| plan.ranks() > 1) {
            shares.rank_grid = plan.rank_grid;
            let mut slots: Vec<_> = schedule.accessed().collect();
            let kind = |&slot: &Slot| (schedule.lattice_of(slot).size, schedule.buffers[slot].axes);
            slots.sort_unstable_by_key(kind);
            slots.dedup_by_key(|slot| kind(slot));
            let depth = Halos::of(schedule, plan.time_block).deepest();
            for slot in slots {
                let halo = Halo::of(schedule, slot, depth);
                for axis in Axis::all().filter(|&axis| schedule.buffers[slot].axes[axis]) {
                    shares.halos[axis]
                        .entry(halo.points.size[axis])
                        .or_default()
                        .push(halo);
                }
            }
        }
        shares
    }

    pub fn ranks(&self) -> usize {
        self.rank_grid.iter().product::<i64>() as usize
    }

    /// The indices of a lattice among the program's places that a rank has on one axis. The last has all the rest.
    fn range(&self, rank: usize, axis: Axis, Lattice { size, ratio }: Lattice) -> Range<i64> {
        let (own, end) = (
            owned_by(rank, self.rank_grid, &self.grid),
            self.grid.hi[axis],
        );
        let place = |cut: i64| cut * self.ratios.along(axis, end);
        let index = |cut: i64| {
            if cut == end {
                size[axis]
            } else {
                divided_up(place(cut), ratio[axis]).min(size[axis])
            }
        };
        index(own.lo[axis])..index(own.hi[axis])
    }

    /// The points of a size that a rank computes. The box may be empty on only some axes.
    pub fn owned(&self, rank: usize, size: Point) -> Region {
        region_of(|axis| {
            self.range(
                rank,
                axis,
                Lattice {
                    size,
                    ratio: self.ratios.ratio(size),
                },
            )
        })
    }

    /// The same of a segment's places.
    pub fn places(&self, rank: usize, schedule: &Schedule) -> Region {
        region_of(|axis| self.range(rank, axis, places_of(schedule)))
    }

    /// Passes the edge only on a periodic axis.
    fn with_halo(
        &self,
        rank: usize,
        axis: Axis,
        &Halo {
            places,
            points,
            depth,
            ring,
        }: &Halo,
    ) -> Range<i64> {
        let (own, period) = (self.range(rank, axis, places), places.size[axis]);
        let wanted = match own.start - depth.below[axis]..own.end + depth.above[axis] {
            _ if own.is_empty() || self.rank_grid[axis] == 1 => own,
            wanted if ring[axis] => wanted,
            wanted => wanted.start.max(0)..wanted.end.min(period),
        };
        points.repeated_indices(axis, wanted, period)
    }

    /// The points of a slot that lie within `depth` of a rank's places.
    pub fn wanted(&self, rank: usize, schedule: &Schedule, slot: Slot, depth: Depth) -> Region {
        region_of(|axis| self.with_halo(rank, axis, &Halo::of(schedule, slot, depth)))
    }

    pub fn held(&self, rank: usize, size: Point) -> Held {
        let owned = self.owned(rank, size);
        let stored = region_of(|axis| {
            let halos = self.halos[axis].get(&size[axis]).into_iter().flatten();
            let all = halos
                .map(|halo| self.with_halo(rank, axis, halo))
                .chain(Some(owned.lo[axis]..owned.hi[axis]));
            all.filter(|range| !range.is_empty())
                .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
                .unwrap_or(0..0)
        });
        Held {
            owned,
            stored,
            is_cut: self.rank_grid.map(|parts| parts > 1),
        }
    }
}
