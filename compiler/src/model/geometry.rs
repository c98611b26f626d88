//! The sizes that a plan comes to on a grid.

use crate::plan::Plan;
use crate::region::{AXES, Axis, X, by_axis};
use crate::schedule::Schedule;
use crate::traversal::time_tiled::SkewGrowth;

/// The passes in a row that a run of unknown length is taken to have.
const MANY_PASSES: u64 = 1 << 20;

/// The size of a box on each axis. A mean may be a fraction.
pub type Extent = [f64; AXES];

pub fn volume(extent: Extent) -> f64 {
    extent[0] * extent[1] * extent[2]
}

/// The boxes of a plan for one thread, from the smallest to the largest. Each lies within the next.
pub struct Geometry {
    /// The points of a row that a kernel takes before it goes on to the next row.
    pub strip: f64,
    pub tile: Extent,
    pub block: Extent,
    /// One thread's part of its rank's.
    pub task: Extent,
    /// One rank's part of the grid.
    pub part: Extent,
    /// The passes of a mean time block.
    pub passes: f64,
    /// The passes between two barriers: fewer if the wedges do not fit, and 0 if not even one pass's do.
    pub fused_passes: f64,
}

impl Geometry {
    /// A task that is one tile, and goes through one pass at a time.
    pub fn untiled(plan: &Plan, schedule: &Schedule) -> Geometry {
        let size = schedule.grid.hi;
        let part: Extent = by_axis(|axis| (size[axis] as f64 / plan.rank_grid[axis] as f64).ceil());
        let task: Extent = by_axis(|axis| (part[axis] / plan.split[axis] as f64).ceil());
        // No time block goes past the test of an `until`, and the last one before it may be short.
        let between_tests = schedule.passes.tested_every.unwrap_or(u64::MAX);
        let in_a_row = schedule.passes.in_a_row.unwrap_or(MANY_PASSES);
        let stretch = in_a_row.clamp(1, between_tests);
        Geometry {
            strip: task[X],
            tile: task,
            block: task,
            task,
            part,
            passes: stretch as f64 / stretch.div_ceil(plan.time_block) as f64,
            fused_passes: 1.0,
        }
    }

    /// With the plan's blocks, tiles and strips, and as many passes between barriers as the wedges have room for.
    pub fn time_tiled(plan: &Plan, schedule: &Schedule, growth: &SkewGrowth) -> Geometry {
        let mut geometry = Geometry::untiled(plan, schedule);
        let mut fitting_passes = geometry.passes;
        for axis in Axis::all() {
            let [block, tile] = plan.cuts(axis, schedule.grid.hi[axis]);
            let within = |outer: f64, cut| match cut {
                Some(extent) => outer.min(extent as f64),
                None => outer,
            };
            geometry.block[axis] = within(geometry.task[axis], block);
            geometry.tile[axis] = within(geometry.block[axis], tile);
            if plan.has_wedges(axis, schedule) {
                let fitting = growth.passes_within(axis, geometry.task[axis] - 1.0);
                fitting_passes = fitting_passes.min(fitting);
            }
        }
        geometry.strip = if plan.strip > 0 {
            geometry.tile[X].min(plan.strip as f64)
        } else {
            geometry.tile[X]
        };
        geometry.fused_passes = if fitting_passes == 0.0 {
            0.0
        } else {
            let phases = (geometry.passes / fitting_passes).ceil();
            geometry.passes / phases
        };
        geometry
    }
}
