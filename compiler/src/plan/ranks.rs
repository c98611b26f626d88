//! How the grid is shared among the processes of a cluster, and how deep their halos are.
//!
//! Halos are exchanged once a time block. Each sweep then also computes as much of the halo as later sweeps read. For
//! `u = u[x-1] + u[x+1]` and a time block of 3, the passes compute 2, 1 and 0 points beyond each end of a rank's box,
//! and 3 are exchanged.

use cranelift_entity::PrimaryMap;

use crate::region::{AXES, Axis, Point, Region, Z, by_axis};
use crate::schedule::{Schedule, Slot, Sweep};

/// How far something reaches beyond a rank's own box, in a segment's places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    pub below: Point,
    pub above: Point,
}

impl Depth {
    pub fn max(self, other: Depth) -> Depth {
        Depth {
            below: by_axis(|axis| self.below[axis].max(other.below[axis])),
            above: by_axis(|axis| self.above[axis].max(other.above[axis])),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Halos {
    /// What each sweep of each pass of a time block computes, in the order in which they run.
    pub computed: Vec<Depth>,
    /// What is read of each slot as it is when the time block starts.
    pub read: PrimaryMap<Slot, Depth>,
}

impl Halos {
    /// Goes back from the end of a time block, where no halo is wanted any more.
    pub fn of(schedule: &Schedule, passes: u64) -> Halos {
        let mut halos = Halos {
            computed: Vec::new(),
            read: schedule.buffers.keys().map(|_| Depth::default()).collect(),
        };
        for _ in 0..passes {
            let in_next_pass = halos.read.clone();
            for (next_slot, &slot) in &schedule.renamed {
                halos.read[slot] = in_next_pass[next_slot];
            }
            for sweep in schedule.sweeps.values().rev() {
                halos.go_back_through(sweep);
            }
        }
        halos.computed.reverse();
        halos
    }

    /// A sweep is computed as deep as its results are read, and reads further by its offsets.
    fn go_back_through(&mut self, sweep: &Sweep) {
        let mut computed = Depth::default();
        for write in sweep.accesses.iter().filter(|access| access.writes) {
            computed = computed.max(self.read[write.slot]);
        }
        for read in sweep.accesses.iter().filter(|access| !access.writes) {
            let reach = Depth {
                below: by_axis(|axis| computed.below[axis] - read.least[axis]),
                above: by_axis(|axis| computed.above[axis] + read.greatest[axis]),
            };
            self.read[read.slot] = self.read[read.slot].max(reach);
        }
        self.computed.push(computed);
    }

    /// Of any slot.
    pub fn deepest(&self) -> Depth {
        let depths = self.read.values().copied();
        depths.fold(Depth::default(), Depth::max)
    }
}

/// The box that a rank computes; empty for a rank that has no work. Ranks are numbered with x fastest.
pub fn owned_by(rank: usize, rank_grid: Point, grid: &Region) -> Region {
    let rank = rank as i64;
    let [_, ny, nx] = rank_grid;
    let position = [rank / (ny * nx), rank / nx % ny, rank % nx];
    if position[Z] >= rank_grid[Z] {
        return Region::EMPTY;
    }
    let cut = |axis: Axis, number: i64| grid.hi[axis] * number / rank_grid[axis];
    Region {
        lo: by_axis(|axis| cut(axis, position[axis])),
        hi: by_axis(|axis| cut(axis, position[axis] + 1)),
    }
}

/// The most parts of each axis of a grid of this size that leave every rank as thick as the halo of one pass of each
/// segment. A coarse level may be thinner, but its halo goes round a periodic axis at most once.
pub fn most_parts<'a>(size: Point, schedules: impl IntoIterator<Item = &'a Schedule>) -> Point {
    let mut most = size;
    for schedule in schedules {
        let depth = Halos::of(schedule, 1).deepest();
        let is_uncut = uncut_axes(schedule);
        for axis in Axis::all() {
            let thickness = depth.below[axis].max(depth.above[axis]).max(1);
            let wraps_twice = schedule.ring[axis] && thickness > schedule.grid.hi[axis];
            most[axis] = if is_uncut[axis] || wraps_twice {
                1
            } else {
                most[axis].min(size[axis] / thickness).max(1)
            };
        }
    }
    most
}

/// Its far axes, and those along which values pass within an ordered segment, to another index or to another place.
/// Ranks exchange nothing while one runs.
pub fn uncut_axes(schedule: &Schedule) -> [bool; AXES] {
    if !schedule.is_ordered() {
        return schedule.far_axes;
    }
    let coupling = schedule.coupling(0..schedule.sweeps.len());
    let mut is_uncut = by_axis(|axis| coupling[axis] > 0 || schedule.far_axes[axis]);
    for access in schedule.sweeps.values().flat_map(|sweep| &sweep.accesses) {
        if schedule.buffers[access.slot].changes {
            for axis in Axis::all() {
                is_uncut[axis] |= access.least[axis] != 0 || access.greatest[axis] != 0;
            }
        }
    }
    is_uncut
}

/// Every way to write `count` as parts of the three axes, each at most `most`. Those that cut the outer axes into the
/// most parts come first.
pub fn factorings(count: i64, most: Point) -> Vec<Point> {
    let divisors = |n: i64| (1..=n).rev().filter(move |divisor| n % divisor == 0);
    let mut all = Vec::new();
    for z in divisors(count) {
        for y in divisors(count / z) {
            let parts = [z, y, count / z / y];
            if Axis::all().all(|axis| parts[axis] <= most[axis]) {
                all.push(parts);
            }
        }
    }
    all
}
