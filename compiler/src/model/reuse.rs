//! The loops round the sweeps of a tile, and what a cache must hold for their turns to share lines.
//!
//! ```text
//! for each turn of the loop round the segment:
//!     for each pass in a row, a time block at once:
//!         for each block of the thread's task:         z, y, x
//!             for each tile of the block:              z, y, x
//!                 for each sweep of the time block:    the kernel, see `distances`
//! ```
//!
//! Lines are for one point of one pass over the whole grid.

use super::footprint::{Extent, Footprint, volume};
use super::geometry::Geometry;
use super::levels::Level;
use super::segment::Model;
use crate::machine::unit;
use crate::plan::Plan;
use crate::region::{AXES, Axis, X};
use crate::traversal::time_tiled::SkewGrowth;

/// A wedge is thin and far from the last one, so its lines cost this many of a trapezoid's.
const WEDGE_LINES: f64 = 2.5;
/// Each pass has ring buffers of its own, whose rings are larger than what is live in them.
const RING_BUFFER_BUFFERS: f64 = 2.5;

/// From the innermost loop outwards.
pub fn outer_levels(
    model: &Model,
    growth: &SkewGrowth,
    plan: &Plan,
    geometry: &Geometry,
) -> Vec<Level> {
    let loops = Loops::new(model, growth, plan, geometry);
    let mut levels = Vec::with_capacity(2 * AXES + 3);
    // Sweeps that have barriers between them share no tile, and no later sweep finds a streamed line in a cache.
    let is_one_sweep = loops.steps == 1.0 && model.heaviest().count() == 1;
    if geometry.fused_steps > 0.0 && (loops.streamed == 0.0 || is_one_sweep) {
        loops.in_a_time_block(&mut levels);
    }
    loops.round_the_time_blocks(&mut levels);
    levels
}

struct Loops<'a> {
    model: &'a Model<'a>,
    growth: &'a SkewGrowth,
    plan: &'a Plan,
    geometry: &'a Geometry,
    /// The passes between two barriers.
    steps: f64,
    /// The buffers that a pass loads, that it writes, and that it writes with streaming stores.
    loaded: f64,
    written: f64,
    streamed: f64,
    /// The mean reach of the heaviest kernel's reads.
    span: Extent,
}

impl<'a> Loops<'a> {
    fn new(
        model: &'a Model<'a>,
        growth: &'a SkewGrowth,
        plan: &'a Plan,
        geometry: &'a Geometry,
    ) -> Loops<'a> {
        let (schedule, steps) = (model.schedule, geometry.fused_steps.max(1.0));
        let per_point = |arrays: fn(&Footprint) -> f64| {
            model
                .heaviest()
                .map(|kernel| arrays(&kernel.footprint) * kernel.points)
                .sum::<f64>()
                / schedule.grid.volume()
        };
        // Over several passes, renaming brings each buffer that changes its turn to be written.
        let written = match steps > 1.0 {
            true => schedule
                .buffers
                .values()
                .filter(|buffer| buffer.changes)
                .count() as f64,
            false => per_point(|footprint| footprint.written),
        };
        let streamed = if plan.streaming {
            per_point(|footprint| footprint.outputs)
        } else {
            0.0
        };
        let span = model
            .heaviest()
            .next()
            .map_or([0.0; AXES], |kernel| kernel.footprint.mean_span);
        Loops {
            model,
            growth,
            plan,
            geometry,
            steps,
            loaded: model.working_set.own,
            written,
            streamed,
            span,
        }
    }

    /// A tile goes through its passes. Then tiles line up into a block, and blocks into a task, an axis at a time.
    fn in_a_time_block(&self, levels: &mut Vec<Level>) {
        let mut inner = self.geometry.tile;
        // A pass finds the lines of the one before it if the cache holds both.
        levels.push(self.reusing(inner, self.held(inner, self.steps.min(2.0))));
        for outer in [self.geometry.block, self.geometry.task] {
            for axis in Axis::all().rev() {
                if outer[axis] > inner[axis] {
                    let needs = self.held(inner, self.steps);
                    inner[axis] = outer[axis];
                    levels.push(self.reusing(inner, needs));
                }
            }
        }
    }

    /// However small the grid, the next pass finds a streamed line in no cache.
    fn round_the_time_blocks(&self, levels: &mut Vec<Level>) {
        let points = volume(self.geometry.task);
        if !self.model.is_whole_step() {
            // The first of the passes in a row finds what the other segments have left.
            let passes = self.model.schedule.passes.in_a_row.unwrap_or(1).max(1) as f64;
            let loaded = (self.loaded / passes).max(self.streamed);
            levels.push(Level {
                needs: self.bytes(points),
                loaded,
                evicted: self.written / passes,
            });
        }
        levels.push(Level {
            needs: self.model.resident_bytes(points),
            loaded: self.streamed,
            evicted: 0.0,
        });
    }

    /// The traffic if each line of a box is loaded once for all its passes.
    fn reusing(&self, extent: Extent, needs: f64) -> Level {
        let share = self.swept(extent, self.steps) / self.steps;
        Level {
            needs,
            loaded: (self.loaded - self.streamed) * share,
            evicted: (self.written - self.streamed) * share,
        }
    }

    /// The bytes that a box touches in so many passes.
    fn held(&self, extent: Extent, steps: f64) -> f64 {
        self.bytes((volume(extent) * self.swept(extent, steps)).min(volume(self.geometry.task)))
    }

    fn bytes(&self, points: f64) -> f64 {
        (self.loaded + RING_BUFFER_BUFFERS * self.model.ring_buffers)
            * points
            * self.model.program.precision.bytes() as f64
    }

    /// A box that moves along its skew sweeps out this many times its own volume.
    fn swept(&self, extent: Extent, steps: f64) -> f64 {
        let (growth, task) = (self.growth, self.geometry.task);
        let trail = |axis: Axis| match extent[axis] < task[axis] {
            true if axis == X => growth.forward(axis, steps) + unit(self.model.program.precision),
            true => growth.forward(axis, steps) + self.span[axis],
            false => 0.0,
        };
        // A wedge loads again what the trapezoids beside it have left.
        let wedge = |axis: Axis| match self.plan.has_wedges(axis, self.model.schedule) {
            true => WEDGE_LINES * (growth.width(axis, steps) + self.span[axis]),
            false => 0.0,
        };
        1.0 + Axis::all()
            .map(|axis| trail(axis) / extent[axis] + wedge(axis) / task[axis])
            .sum::<f64>()
    }
}
