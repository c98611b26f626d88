//! How the grid is shared among the processes of a cluster, and how deep their halos are.
//!
//! Halos are exchanged once a time block. Each sweep then also computes as much of the halo as later sweeps read.

use cranelift_entity::PrimaryMap;

use crate::region::{AXES, Axis, Point, Region, by_axis};
use crate::schedule::{Access, Schedule, Slot};

/// How far something reaches beyond a rank's own box, in a segment's places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    pub below: Point,
    pub above: Point,
}

impl Depth {
    pub fn max(self, other: Depth) -> Depth {
        Depth {
            below: by_axis(|a| self.below[a].max(other.below[a])),
            above: by_axis(|a| self.above[a].max(other.above[a])),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Halos {
    /// What each sweep of each step of a time block computes.
    pub computed: Vec<Depth>,
    /// What is read of each slot as it is when the time block starts.
    pub read: PrimaryMap<Slot, Depth>,
}

impl Halos {
    pub fn of(schedule: &Schedule, steps: u64) -> Halos {
        let mut read: PrimaryMap<Slot, Depth> =
            schedule.buffers.keys().map(|_| Depth::default()).collect();
        let mut computed = Vec::new();
        for _ in 0..steps {
            let next = read.clone();
            schedule
                .renamed
                .values()
                .zip(next.values())
                .for_each(|(&slot, &depth)| read[slot] = depth);
            for sweep in schedule.sweeps.values().rev() {
                let writes = sweep.accesses.iter().filter(|access| access.writes);
                let own = writes.fold(Depth::default(), |depth, access| {
                    depth.max(read[access.slot])
                });
                for access in sweep.accesses.iter().filter(|access| !access.writes) {
                    let reach = Depth {
                        below: by_axis(|a| own.below[a] - access.least[a]),
                        above: by_axis(|a| own.above[a] + access.greatest[a]),
                    };
                    read[access.slot] = read[access.slot].max(reach);
                }
                computed.push(own);
            }
        }
        computed.reverse();
        Halos { computed, read }
    }

    pub fn deepest(&self) -> Depth {
        self.read
            .values()
            .copied()
            .fold(Depth::default(), Depth::max)
    }
}

/// The box that a rank computes; empty for a rank that has no work.
pub fn owned_by(rank: usize, rank_grid: Point, grid: &Region) -> Region {
    let [_, ny, nx] = rank_grid;
    let place = [
        rank as i64 / (ny * nx),
        rank as i64 / nx % ny,
        rank as i64 % nx,
    ];
    if place[0] >= rank_grid[0] {
        return Region::EMPTY;
    }
    let cut = |next: i64| by_axis(|axis| grid.hi[axis] * (place[axis] + next) / rank_grid[axis]);
    Region {
        lo: cut(0),
        hi: cut(1),
    }
}

/// The most parts of each axis of a grid of this size that leave every rank as thick as the halo of one pass of each
/// segment. A coarse level may be thinner, but its halo goes round a periodic axis at most once.
pub fn most_parts<'a>(size: Point, schedules: impl IntoIterator<Item = &'a Schedule>) -> Point {
    schedules.into_iter().fold(size, |most, schedule| {
        let depth = Halos::of(schedule, 1).deepest();
        let uncut = uncut_axes(schedule);
        by_axis(
            |axis| match depth.below[axis].max(depth.above[axis]).max(1) {
                thickness
                    if uncut[axis] || schedule.ring[axis] && thickness > schedule.grid.hi[axis] =>
                {
                    1
                }
                thickness => most[axis].min(size[axis] / thickness).max(1),
            },
        )
    })
}

/// The axes along which values pass within an ordered segment, to another index or to another place. Ranks exchange
/// nothing while one runs.
pub fn uncut_axes(schedule: &Schedule) -> [bool; AXES] {
    if !schedule.is_ordered() {
        return [false; AXES];
    }
    let (coupling, accesses) = (schedule.coupling(0..schedule.sweeps.len()), || {
        schedule.sweeps.values().flat_map(|own| &own.accesses)
    });
    by_axis(|axis| {
        let moves = |own: &Access| {
            schedule.buffers[own.slot].changes && (own.least[axis], own.greatest[axis]) != (0, 0)
        };
        coupling[axis] > 0 || accesses().any(moves)
    })
}

/// Every way to write `count` as parts of the three axes, each at most `most`.
pub fn factorings(count: i64, most: Point) -> Vec<Point> {
    let divisors = |n: i64| (1..=n).rev().filter(move |d| n % d == 0);
    let all = divisors(count).flat_map(|z| divisors(count / z).map(move |y| [z, y, count / z / y]));
    all.filter(|parts| Axis::all().all(|axis| parts[axis] <= most[axis]))
        .collect()
}
