//! Sorts the ordered blocks of a segment into the loop nests that run them.

use std::ops::Range;

use cranelift_entity::EntityRef;

use super::hyperplane::{Hyperplane, can_share_a_slab, is_written};
use crate::program::{Direction, Offset};
use crate::region::{AXES, Axis, Point, Region, X, Y, Z};
use crate::schedule::{Schedule, Slot, SweepId};

/// The blocks of one solve share a slab only while it can hold whole rows.
const MAX_SHARED_ROW: i64 = 8192;

/// One ordered block that runs on the fields themselves, or some in a row that run in one slab. The two halves of a
/// tridiagonal solve along x are one nest, so that their rows are transposed once.
#[derive(Clone, Debug)]
pub struct OrderedNest {
    /// Indices into the schedule's blocks, and into its sweeps.
    pub blocks: Range<usize>,
    pub sweeps: Range<usize>,
    /// Of the regions of its sweeps.
    pub hull: Region,
    /// How far it reads what it writes, on each axis. See [`Schedule::coupling`].
    pub coupling: Point,
    /// How far it reads anything, on each axis.
    pub reach: Point,
    /// Those of its first block's axes on which the order matters, outermost first.
    pub axes: Vec<Direction>,
    /// `Some` if it runs in a slab.
    pub hyperplane: Option<Hyperplane>,
    /// Without a slab, whether one call of its kernel may take all the planes of its last axis.
    pub takes_planes_at_once: bool,
}

/// In the order in which they run.
pub fn ordered_nests(schedule: &Schedule) -> Vec<OrderedNest> {
    let coupling = schedule.coupling(0..schedule.sweeps.len());
    let mut nests = Vec::<OrderedNest>::new();
    for (index, block) in schedule.blocks.iter().enumerate() {
        let hyperplane = Hyperplane::of(schedule, block, coupling);
        if let Some(last) = nests.last_mut()
            && last.hyperplane.is_some()
            && hyperplane.is_some()
        {
            let joined = OrderedNest::new(schedule, last.blocks.start..index + 1, last.hyperplane);
            if joined.has_independent_rows() && can_share_a_slab(schedule, &joined.sweeps) {
                *last = joined;
                continue;
            }
        }
        nests.push(OrderedNest::new(schedule, index..index + 1, hyperplane));
    }
    nests
}

impl OrderedNest {
    fn new(
        schedule: &Schedule,
        blocks: Range<usize>,
        hyperplane: Option<Hyperplane>,
    ) -> OrderedNest {
        let first = &schedule.blocks[blocks.start];
        let sweeps = first.sweeps.start..schedule.blocks[blocks.end - 1].sweeps.end;
        let coupling = schedule.coupling(sweeps.clone());
        let mut axes = first.axes.clone();
        axes.retain(|direction| coupling[direction.axis] > 0);
        let takes_planes_at_once = sweeps.len() == 1
            && kernel_keeps_the_order(schedule, SweepId::new(sweeps.start), &axes, coupling);
        OrderedNest {
            blocks,
            hull: schedule.hull_of(sweeps.clone()),
            reach: reach(schedule, sweeps.clone()),
            sweeps,
            coupling,
            axes,
            hyperplane,
            takes_planes_at_once,
        }
    }

    pub fn sweep_ids(&self) -> impl Iterator<Item = SweepId> + use<> {
        self.sweeps.clone().map(SweepId::new)
    }

    pub fn writes(&self, schedule: &Schedule, slot: Slot) -> bool {
        is_written(schedule, &self.sweeps, slot)
    }

    pub fn is_ordered_along(&self, axis: Axis) -> bool {
        self.axes.iter().any(|direction| direction.axis == axis)
    }

    /// Whether its kernels in a slab compute whole vectors, and keep the lanes that are not theirs by a select. That is
    /// for lanes that depend on each other: a load waits long for a masked store, and the slanted ends of a band would
    /// take a call for each diagonal.
    pub fn is_guarded(&self) -> bool {
        self.hyperplane
            .is_some_and(|hyperplane| self.coupling[hyperplane.lanes.axis] > 0)
    }

    /// Whether no value passes between rows, and a slab can hold them whole.
    pub(super) fn has_independent_rows(&self) -> bool {
        self.coupling[Z] == 0 && self.coupling[Y] == 0 && self.hull.extent()[X] <= MAX_SHARED_ROW
    }
}

/// The longest shift of any load, on each axis.
fn reach(schedule: &Schedule, sweeps: Range<usize>) -> Point {
    let mut reach: Point = [0; AXES];
    for id in sweeps.map(SweepId::new) {
        let (loads, _) = schedule.loads_and_stores(&schedule.sweeps[id]);
        for (_, offsets) in loads {
            for axis in Axis::all() {
                if let Offset::By(by) = offsets.0[axis] {
                    reach[axis] = reach[axis].max(by.abs().into());
                }
            }
        }
    }
    reach
}

/// Whether a kernel's own loops may stand for the last of `axes`. They go through z and then y, and write no ghost
/// cells between two planes.
fn kernel_keeps_the_order(
    schedule: &Schedule,
    sweep: SweepId,
    axes: &[Direction],
    coupling: Point,
) -> bool {
    let has_that_loop = match axes.last().map(|last| last.axis) {
        Some(Z) => true,
        Some(Y) => coupling[Z] == 0 || axes.iter().any(|direction| direction.axis == Z),
        Some(X) | None => false,
    };
    let has_images = |slot| schedule.ghosts_of(slot).has_images();
    has_that_loop && !schedule.written_by(sweep).any(has_images)
}
