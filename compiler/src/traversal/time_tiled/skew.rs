//! How far each sweep of a time block must lag behind a cut, so that no tile needs a later one.
//!
//! The sweeps of all passes are laid end to end. Two of them depend on each other if they touch one point of one buffer
//! and either writes it: read after write, write after read, and write after write alike. A sweep's skew is the
//! greatest, over the earlier sweeps that it depends on, of their skew plus the distance of the dependence. In
//! `a = u[y+1]  b = a[y+2]` the first sweep has no skew. The second needs `a` two rows ahead, so below a cut at `c` it
//! ends at `c - 2`.
//!
//! Two writes to one row depend on each other even if they share no point. A blended row end stores the rest of its
//! vector again, ghost cells included, and would undo what another thread has just written there.

use cranelift_entity::PrimaryMap;

use crate::machine::line_points;
use crate::places::divided_up;
use crate::program::Precision;
use crate::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};
use crate::schedule::{Access, Schedule, Slot, Sweep};

/// Past this many, a buffer's earlier accesses are merged, which keeps the analysis linear.
const MAX_REMEMBERED: usize = 24;
/// The passes over which the growth of the skew is measured.
const SAMPLED_PASSES: usize = 5;

/// How far one sweep keeps from every cut, in places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Skew {
    /// Work below a cut at `c` ends at `c - forward`.
    pub forward: Point,
    /// Work above it starts at `c + backward`.
    pub backward: Point,
}

impl Skew {
    fn max(self, other: Skew) -> Skew {
        Skew {
            forward: by_axis(|axis| self.forward[axis].max(other.forward[axis])),
            backward: by_axis(|axis| self.backward[axis].max(other.backward[axis])),
        }
    }

    fn across_rows(mut self) -> Skew {
        self.forward[X] = 0;
        self.backward[X] = 0;
        self
    }

    /// The width of the wedge that a cut leaves.
    pub fn width(&self, axis: Axis) -> i64 {
        self.forward[axis] + self.backward[axis]
    }
}

/// An access by an earlier sweep, or several that have been merged.
#[derive(Clone, Copy)]
struct PastAccess {
    /// The sweep's: see [`Sweep::owners`].
    places: Region,
    access: Access,
    skew: Skew,
}

/// Follows the buffers through the sweeps of successive passes.
pub struct SkewAnalysis<'a> {
    schedule: &'a Schedule,
    /// The points of a cache line. Cuts in x move by whole lines, so that tiles start on whole vectors.
    line: i64,
    /// For the buffer that is now in each slot, its accesses since the last barrier.
    history: PrimaryMap<Slot, Vec<PastAccess>>,
}

impl<'a> SkewAnalysis<'a> {
    pub fn new(schedule: &'a Schedule, precision: Precision) -> SkewAnalysis<'a> {
        SkewAnalysis {
            schedule,
            line: line_points(precision),
            history: schedule.buffers.keys().map(|_| Vec::new()).collect(),
        }
    }

    /// Treats a halo exchange as a write that comes before the first sweep.
    pub fn receive_halo(&mut self, slot: Slot) {
        let touched = self.schedule.grid;
        let access = Access {
            slot,
            writes: true,
            least: [0; AXES],
            greatest: [0; AXES],
            touched,
            wraps: [false; AXES],
        };
        self.history[slot].push(PastAccess {
            places: touched,
            access,
            skew: Skew::default(),
        });
    }

    /// Nothing so far constrains what follows.
    pub fn barrier(&mut self) {
        for accesses in self.history.values_mut() {
            accesses.clear();
        }
    }

    /// Each buffer takes its history to the slot that it has in the next pass.
    pub fn end_pass(&mut self) {
        let mut renamed = PrimaryMap::with_capacity(self.history.len());
        for &slot in self.schedule.renamed.values() {
            renamed.push(std::mem::take(&mut self.history[slot]));
        }
        self.history = renamed;
    }

    /// The least skew that `sweep` may have if it comes next.
    pub fn needed(&self, sweep: &Sweep) -> Skew {
        let places = sweep.owners();
        let mut needed = Skew::default();
        for access in &sweep.accesses {
            for earlier in &self.history[access.slot] {
                if let Some(skew) = self.needed_after(earlier, &places, access) {
                    needed = needed.max(skew);
                }
            }
        }
        needed
    }

    /// The least skew for an access by a sweep over `places`, or `None` if it does not depend on the earlier one.
    fn needed_after(&self, earlier: &PastAccess, places: &Region, access: &Access) -> Option<Skew> {
        let common = earlier.access.touched.intersect(&access.touched).extent();
        if !(earlier.access.writes || access.writes) || common[Z] == 0 || common[Y] == 0 {
            return None;
        }
        if common[X] == 0 {
            // No lag along the row is needed: threads that share rows do not blend.
            let both_write = earlier.access.writes && access.writes;
            return both_write.then(|| earlier.skew.across_rows());
        }
        let mut skew = earlier.skew;
        for axis in Axis::all() {
            // The distances from a point of the later sweep to a point of the earlier one that it must wait for.
            let mut least = access.least[axis] - earlier.access.greatest[axis];
            let mut greatest = access.greatest[axis] - earlier.access.least[axis];
            if !(access.wraps[axis] || earlier.access.wraps[axis]) {
                // Both points must exist. This is why an edge statement does not add to the skew of the interior.
                least = least.max(earlier.places.lo[axis] - (places.hi[axis] - 1));
                greatest = greatest.min(earlier.places.hi[axis] - 1 - places.lo[axis]);
            }
            if least > greatest {
                return None;
            }
            let unit = if axis == X { self.line } else { 1 };
            skew.forward[axis] += divided_up(greatest, unit) * unit;
            skew.backward[axis] += divided_up(-least, unit) * unit;
        }
        Some(skew)
    }

    /// Notes that `sweep` comes next, with this skew.
    pub fn record(&mut self, sweep: &Sweep, skew: Skew) {
        let places = sweep.owners();
        for &access in &sweep.accesses {
            let history = &mut self.history[access.slot];
            if let Some(index) = entry_to_merge(history, places, access) {
                let past = &mut history[index];
                past.access.absorb(&access);
                past.places = past.places.hull(&places);
                past.skew = past.skew.max(skew);
            } else {
                history.push(PastAccess {
                    places,
                    access,
                    skew,
                });
            }
        }
    }
}

/// The same access from an earlier pass. Failing that, in a full history, the last one at the same distances. Any other
/// would pair its own distances with the new skew, which would then grow with each piece of a cut loop nest.
fn entry_to_merge(history: &[PastAccess], places: Region, access: Access) -> Option<usize> {
    let same = history.iter().position(|past| {
        // The buffer may have been in another slot then.
        let renamed = Access {
            slot: access.slot,
            ..past.access
        };
        past.places == places && renamed == access
    });
    if same.is_some() || history.len() < MAX_REMEMBERED {
        return same;
    }
    let is_of_its_kind = |past: &PastAccess| past.access.writes == access.writes;
    let is_alike = |past: &PastAccess| {
        is_of_its_kind(past)
            && past.access.least == access.least
            && past.access.greatest == access.greatest
    };
    let alike = history.iter().rposition(is_alike);
    if alike.is_some() || history.len() < 2 * MAX_REMEMBERED {
        return alike;
    }
    history.iter().rposition(is_of_its_kind)
}

/// For each sweep, how far it lags behind its tile in the first pass.
pub fn first_skews(schedule: &Schedule, precision: Precision) -> Vec<Point> {
    let mut analysis = SkewAnalysis::new(schedule, precision);
    let mut skews = Vec::new();
    for sweep in schedule.sweeps.values() {
        let skew = analysis.needed(sweep);
        analysis.record(sweep, skew);
        skews.push(skew.forward);
    }
    skews
}

/// The skew of a time block as a straight line in its passes, for the model.
#[derive(Clone, Copy, Debug)]
pub struct SkewGrowth {
    /// The greatest skew in the first pass.
    first_pass: Skew,
    /// What each further pass adds to it.
    forward: [f64; AXES],
    backward: [f64; AXES],
}

impl SkewGrowth {
    pub fn of(schedule: &Schedule, precision: Precision) -> SkewGrowth {
        let mut analysis = SkewAnalysis::new(schedule, precision);
        let mut greatest = Skew::default();
        let mut first_pass = greatest;
        for pass in 0..SAMPLED_PASSES {
            for sweep in schedule.sweeps.values() {
                let skew = analysis.needed(sweep);
                analysis.record(sweep, skew);
                greatest = greatest.max(skew);
            }
            analysis.end_pass();
            if pass == 0 {
                first_pass = greatest;
            }
        }
        let slope = |first: Point, last: Point| {
            by_axis(|axis| (last[axis] - first[axis]) as f64 / (SAMPLED_PASSES - 1) as f64)
        };
        SkewGrowth {
            first_pass,
            forward: slope(first_pass.forward, greatest.forward),
            backward: slope(first_pass.backward, greatest.backward),
        }
    }

    /// How far a tile moves in so many passes.
    pub fn forward(&self, axis: Axis, passes: f64) -> f64 {
        self.first_pass.forward[axis] as f64 + (passes - 1.0) * self.forward[axis]
    }

    /// The width of a wedge after so many passes.
    pub fn width(&self, axis: Axis, passes: f64) -> f64 {
        self.first_pass.width(axis) as f64 + (passes - 1.0) * self.widening(axis)
    }

    /// The most passes whose wedge fits in `room`: 0 if not even one's does, and infinite if it never widens.
    pub fn passes_within(&self, axis: Axis, room: f64) -> f64 {
        let spare = room - self.first_pass.width(axis) as f64;
        if spare < 0.0 {
            return 0.0;
        }
        // The tiny term keeps 0 / 0 away.
        1.0 + ((spare + 1e-9) / self.widening(axis)).floor()
    }

    fn widening(&self, axis: Axis) -> f64 {
        self.forward[axis] + self.backward[axis]
    }
}
