//! How far each sweep of a time block must lag behind a cut, so that no tile needs a later one.
//!
//! The sweeps of all steps are laid end to end. Two of them depend on each other if they touch one point of one buffer
//! and either writes it: read after write, write after read, and write after write alike.
//!
//! Two writes to one row depend on each other even if they share no point. A blended row end stores the rest of its
//! vector again, ghost cells included, and would undo what another thread has just written there.

use std::array::from_fn;

use cranelift_entity::PrimaryMap;

use crate::machine::line_points;
use crate::program::Precision;
use crate::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};
use crate::schedule::{Access, Schedule, Slot, Sweep};

/// Past this many, a buffer's earlier accesses are merged, which keeps the analysis linear.
const MAX_REMEMBERED: usize = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Skew {
    /// Work below a cut at `c` ends at `c - forward`.
    pub forward: Point,
    /// Work above it starts at `c + backward`.
    pub backward: Point,
}

impl Skew {
    pub fn max(self, other: Skew) -> Skew {
        Skew {
            forward: by_axis(|a| self.forward[a].max(other.forward[a])),
            backward: by_axis(|a| self.backward[a].max(other.backward[a])),
        }
    }

    fn across_rows(mut self) -> Skew {
        (self.forward[X], self.backward[X]) = (0, 0);
        self
    }

    /// The width of the wedge that a cut leaves.
    pub fn width(&self, axis: Axis) -> i64 {
        self.forward[axis] + self.backward[axis]
    }
}

#[derive(Clone, Copy)]
struct Touch {
    owners: Region,
    access: Access,
    skew: Skew,
}

/// Follows the buffers through the sweeps of successive steps.
pub struct Skewer<'a> {
    schedule: &'a Schedule,
    /// Cuts in x move by whole cache lines, so that tiles start on whole vectors.
    line: i64,
    history: PrimaryMap<Slot, Vec<Touch>>,
}

impl<'a> Skewer<'a> {
    pub fn new(schedule: &'a Schedule, precision: Precision) -> Skewer<'a> {
        Skewer {
            schedule,
            line: line_points(precision),
            history: schedule.buffers.keys().map(|_| Vec::new()).collect(),
        }
    }

    /// Treats a halo exchange as a write that comes before the first sweep.
    pub fn arrives(&mut self, slot: Slot) {
        let touched = self.schedule.grid;
        let access = Access {
            slot,
            writes: true,
            least: [0; AXES],
            greatest: [0; AXES],
            touched,
            wraps: [false; AXES],
        };
        self.history[slot].push(Touch {
            owners: touched,
            access,
            skew: Skew::default(),
        });
    }

    /// A barrier: nothing so far constrains what follows.
    pub fn forget(&mut self) {
        self.history.values_mut().for_each(Vec::clear);
    }

    pub fn end_step(&mut self) {
        self.history = self
            .schedule
            .renamed
            .values()
            .map(|&slot| std::mem::take(&mut self.history[slot]))
            .collect();
    }

    /// The least skew that `sweep` may have if it comes next.
    pub fn needed(&self, sweep: &Sweep) -> Skew {
        let owners = sweep.owners();
        let constraints = sweep.accesses.iter().flat_map(|access| {
            self.history[access.slot]
                .iter()
                .filter_map(|earlier| self.after(earlier, &owners, access))
        });
        constraints.fold(Skew::default(), Skew::max)
    }

    fn after(&self, earlier: &Touch, owners: &Region, access: &Access) -> Option<Skew> {
        let common = earlier.access.touched.intersect(&access.touched).extent();
        if !(earlier.access.writes || access.writes) || common[Z] == 0 || common[Y] == 0 {
            return None;
        }
        if common[X] == 0 {
            // No lag along the row is needed: threads that share rows do not blend.
            return (earlier.access.writes && access.writes).then(|| earlier.skew.across_rows());
        }
        let mut skew = earlier.skew;
        for axis in Axis::all() {
            // From a point of the later sweep to a point of the earlier one that it must wait for.
            let mut least = access.least[axis] - earlier.access.greatest[axis];
            let mut greatest = access.greatest[axis] - earlier.access.least[axis];
            if !(access.wraps[axis] || earlier.access.wraps[axis]) {
                // This is why an edge statement does not add to the skew of the interior.
                least = least.max(earlier.owners.lo[axis] - (owners.hi[axis] - 1));
                greatest = greatest.min(earlier.owners.hi[axis] - 1 - owners.lo[axis]);
            }
            if least > greatest {
                return None;
            }
            let unit = if axis == X { self.line } else { 1 };
            skew.forward[axis] -= (-greatest).div_euclid(unit) * unit;
            skew.backward[axis] -= least.div_euclid(unit) * unit;
        }
        Some(skew)
    }

    pub fn record(&mut self, sweep: &Sweep, skew: Skew) {
        let owners = sweep.owners();
        for &access in &sweep.accesses {
            let history = &mut self.history[access.slot];
            let same = |touch: &Touch| {
                touch.owners == owners
                    && Access {
                        slot: access.slot,
                        ..touch.access
                    } == access
            };
            let alike = |touch: &Touch| {
                history.len() >= MAX_REMEMBERED && touch.access.writes == access.writes
            };
            match history
                .iter()
                .position(same)
                .or_else(|| history.iter().rposition(alike))
            {
                Some(index) => {
                    let touch = &mut history[index];
                    touch.access.absorb(&access);
                    (touch.owners, touch.skew) = (touch.owners.hull(&owners), touch.skew.max(skew));
                }
                None => history.push(Touch {
                    owners,
                    access,
                    skew,
                }),
            }
        }
    }
}

/// The skew of a time block as a straight line in its steps, for the model.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub first_step: Skew,
    forward: [f64; AXES],
    backward: [f64; AXES],
}

impl Growth {
    pub fn of(schedule: &Schedule, precision: Precision) -> Growth {
        const STEPS: usize = 5;
        let mut skewer = Skewer::new(schedule, precision);
        let mut greatest = Skew::default();
        let after: [Skew; STEPS] = from_fn(|_| {
            for sweep in schedule.sweeps.values() {
                let skew = skewer.needed(sweep);
                skewer.record(sweep, skew);
                greatest = greatest.max(skew);
            }
            skewer.end_step();
            greatest
        });
        let slope = |side: fn(&Skew) -> Point| {
            by_axis(|a| {
                (side(&after[STEPS - 1])[a] - side(&after[0])[a]) as f64 / (STEPS - 1) as f64
            })
        };
        Growth {
            first_step: after[0],
            forward: slope(|skew| skew.forward),
            backward: slope(|skew| skew.backward),
        }
    }

    pub fn forward(&self, axis: Axis, steps: f64) -> f64 {
        self.first_step.forward[axis] as f64 + (steps - 1.0) * self.forward[axis]
    }

    pub fn width(&self, axis: Axis, steps: f64) -> f64 {
        self.first_step.width(axis) as f64
            + (steps - 1.0) * (self.forward[axis] + self.backward[axis])
    }

    /// The most steps whose wedge fits in `room`; 0 if not even one does.
    pub fn steps_within(&self, axis: Axis, room: f64) -> f64 {
        let spare = room - self.first_step.width(axis) as f64;
        if spare < 0.0 {
            0.0
        } else {
            1.0 + ((spare + 1e-9) / (self.forward[axis] + self.backward[axis])).floor()
        }
    }
}
