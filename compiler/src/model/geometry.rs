//! The sizes that a plan comes to on a grid.

use super::footprint::Extent;
use crate::plan::Plan;
use crate::region::{Axis, X, by_axis};
use crate::schedule::Schedule;
use crate::traversal::time_tiled::SkewGrowth;

/// The boxes of a plan for one thread, from the smallest to the largest.
pub struct Geometry {
    /// The points of a row that a kernel takes before it goes on to the next row.
    pub strip: f64,
    pub tile: Extent,
    pub block: Extent,
    pub task: Extent,
    /// One rank's part of the grid.
    pub part: Extent,
    /// The steps of a mean time block.
    pub steps: f64,
    /// The steps between two barriers: fewer if the wedges do not fit, and 0 if not even one step's do.
    pub fused_steps: f64,
}

impl Geometry {
    /// A task that is one tile, and goes through one pass at a time.
    pub fn untiled(plan: &Plan, schedule: &Schedule) -> Geometry {
        let size = schedule.grid.hi;
        let part: Extent = by_axis(|axis| (size[axis] as f64 / plan.rank_grid[axis] as f64).ceil());
        let task: Extent = by_axis(|axis| (part[axis] / plan.split[axis] as f64).ceil());
        let tested = schedule.passes.tested_every.unwrap_or(u64::MAX);
        let stretch = schedule.passes.in_a_row.unwrap_or(1 << 20).clamp(1, tested);
        Geometry {
            strip: task[X],
            tile: task,
            block: task,
            task,
            part,
            steps: stretch as f64 / stretch.div_ceil(plan.time_block) as f64,
            fused_steps: 1.0,
        }
    }

    /// With the plan's blocks, tiles and strips, and as many passes between barriers as the wedges have room for.
    pub fn time_tiled(plan: &Plan, schedule: &Schedule, growth: &SkewGrowth) -> Geometry {
        let size = schedule.grid.hi;
        let Geometry {
            task, part, steps, ..
        } = Geometry::untiled(plan, schedule);
        let within = |level: usize, outer: Extent| -> Extent {
            by_axis(|axis| {
                plan.cuts(axis, size[axis])[level]
                    .map_or(outer[axis], |extent| outer[axis].min(extent as f64))
            })
        };
        let block = within(0, task);
        let wedged = Axis::all().filter(|&axis| plan.has_wedges(axis, schedule));
        let fitting = wedged
            .map(|axis| growth.passes_within(axis, task[axis] - 1.0))
            .fold(steps, f64::min);
        let fused_steps = if fitting == 0.0 {
            0.0
        } else {
            steps / (steps / fitting).ceil()
        };
        let tile = within(1, block);
        let strip = if plan.strip > 0 {
            tile[X].min(plan.strip as f64)
        } else {
            tile[X]
        };
        Geometry {
            strip,
            tile,
            block,
            task,
            part,
            steps,
            fused_steps,
        }
    }
}
