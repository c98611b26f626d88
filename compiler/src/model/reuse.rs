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
//! Lines are for a whole pass, all kernels together, and for one line of the grid's points.

use super::geometry::{Extent, Geometry, volume};
use super::levels::ReuseLevel;
use super::segment::Model;
use crate::machine::{Bytes, Lines, Machine, unit};
use crate::plan::Plan;
use crate::region::{AXES, Axis, X};
use crate::traversal::time_tiled::SkewGrowth;

/// From the innermost loop outwards.
pub fn outer_levels(
    model: &Model,
    growth: &SkewGrowth,
    plan: &Plan,
    geometry: &Geometry,
) -> Vec<ReuseLevel> {
    let loops = TileLoops::new(model, growth, plan, geometry);
    let mut levels = Vec::with_capacity(2 * AXES + 3);
    // Sweeps that have barriers between them share no tile, and no later sweep finds a streamed line in a cache.
    let is_one_sweep = loops.passes == 1.0 && model.heaviest().count() == 1;
    if geometry.fused_passes > 0.0 && (loops.streamed == Lines::ZERO || is_one_sweep) {
        loops.in_a_time_block(&mut levels);
    }
    loops.round_the_time_blocks(&mut levels);
    levels
}

struct TileLoops<'a> {
    model: &'a Model<'a>,
    growth: &'a SkewGrowth,
    plan: &'a Plan,
    geometry: &'a Geometry,
    /// Between two barriers.
    passes: f64,
    /// A line for each buffer that a pass touches.
    loaded: Lines,
    /// A line for each that it writes.
    written: Lines,
    /// A line for each that it writes with streaming stores.
    streamed: Lines,
    /// The mean span of the heaviest kernel's reads.
    span: Extent,
    /// See [`wedge_cost`].
    wedge_cost: f64,
}

/// How many of a trapezoid's lines one of a wedge costs. Beyond the line itself that is waiting, and where threads compete
/// for memory, the others use that time.
fn wedge_cost(machine: &Machine, threads: usize) -> f64 {
    let wanted = threads as f64 * machine.memory_bandwidth(1).0;
    let uncontended = (machine.memory_bandwidth(threads).0 / wanted).min(1.0);
    1.0 + (machine.fitted.wedge_cost - 1.0) * uncontended
}

impl<'a> TileLoops<'a> {
    fn new(
        model: &'a Model<'a>,
        growth: &'a SkewGrowth,
        plan: &'a Plan,
        geometry: &'a Geometry,
    ) -> TileLoops<'a> {
        let schedule = model.schedule;
        let passes = geometry.fused_passes.max(1.0);
        let mut written = Lines::ZERO;
        let mut outputs = Lines::ZERO;
        for kernel in model.heaviest() {
            written += kernel.footprint.written * kernel.points;
            outputs += kernel.footprint.outputs * kernel.points;
        }
        let written = if passes > 1.0 {
            // Over several passes, renaming brings each buffer that changes its turn to be written.
            let changing = schedule.buffers.values().filter(|buffer| buffer.changes);
            Lines(changing.count() as f64)
        } else {
            written / schedule.grid.volume()
        };
        let streamed = if plan.streaming {
            outputs / schedule.grid.volume()
        } else {
            Lines::ZERO
        };
        let heaviest = model.heaviest().next();
        TileLoops {
            model,
            growth,
            plan,
            geometry,
            passes,
            loaded: Lines(model.working_set.of_a_pass),
            written,
            streamed,
            span: heaviest.map_or([0.0; AXES], |kernel| kernel.footprint.mean_span),
            wedge_cost: wedge_cost(model.machine, model.sharing(plan)),
        }
    }

    /// A tile goes through its passes. Then tiles line up into a block, and blocks into a task, an axis at a time.
    fn in_a_time_block(&self, levels: &mut Vec<ReuseLevel>) {
        let mut inner = self.geometry.tile;
        // A pass finds the lines of the one before it if the cache holds both.
        levels.push(self.loaded_once(inner, self.held(inner, self.passes.min(2.0))));
        for outer in [self.geometry.block, self.geometry.task] {
            for axis in Axis::all().rev() {
                if outer[axis] > inner[axis] {
                    // A cache that holds one box hands what it has to the next, so the whole row of boxes is loaded once.
                    let needs = self.held(inner, self.passes);
                    inner[axis] = outer[axis];
                    levels.push(self.loaded_once(inner, needs));
                }
            }
        }
    }

    /// The levels of a cache that holds the whole task. Even then, the next pass finds a streamed line in no cache.
    fn round_the_time_blocks(&self, levels: &mut Vec<ReuseLevel>) {
        let points = volume(self.geometry.task);
        if !self.model.is_whole_step() {
            // The first of the passes in a row loads what the other segments have pushed out.
            let in_a_row = self.model.schedule.passes.in_a_row.unwrap_or(1).max(1) as f64;
            levels.push(ReuseLevel {
                needs: self.model.touched_bytes(points),
                loaded: (self.loaded / in_a_row).max(self.streamed),
                evicted: self.written / in_a_row,
            });
        }
        levels.push(ReuseLevel {
            needs: self.model.resident_bytes(points),
            loaded: self.streamed,
            evicted: Lines::ZERO,
        });
    }

    /// The level at which each line of a box is loaded once for all its passes.
    fn loaded_once(&self, extent: Extent, needs: Bytes) -> ReuseLevel {
        let share = self.swept(extent, self.passes) / self.passes;
        ReuseLevel {
            needs,
            loaded: (self.loaded - self.streamed) * share,
            evicted: (self.written - self.streamed) * share,
        }
    }

    /// What a box touches in so many passes.
    fn held(&self, extent: Extent, passes: f64) -> Bytes {
        let points = volume(extent) * self.swept(extent, passes);
        let in_buffers = self
            .model
            .touched_bytes(points.min(volume(self.geometry.task)));
        in_buffers + self.model.ring_bytes(extent, passes)
    }

    /// A box that moves along its skew sweeps out this many times its own volume.
    ///
    /// If a tile of 32 rows moves by 8 in a time block, and a pass spans 2 more, it touches 42 rows: 1.31 times its own.
    fn swept(&self, extent: Extent, passes: f64) -> f64 {
        let task = self.geometry.task;
        let mut beyond = 0.0;
        for axis in Axis::all() {
            let mut trail = 0.0;
            if extent[axis] < task[axis] {
                // Along a row, any read beyond the box takes a whole line.
                let span = if axis == X {
                    self.model.pass_span[X].max(unit(self.model.schedule.precision))
                } else {
                    self.model.pass_span[axis]
                };
                trail = span + self.growth.forward(axis, passes) - self.growth.forward(axis, 1.0);
            }
            let mut wedge = 0.0;
            if self.plan.has_wedges(axis, self.model.schedule) {
                // A wedge loads again what the trapezoids beside it have left.
                wedge = self.wedge_cost * (self.growth.width(axis, passes) + self.span[axis]);
            }
            beyond += trail / extent[axis] + wedge / task[axis];
        }
        1.0 + beyond
    }
}
