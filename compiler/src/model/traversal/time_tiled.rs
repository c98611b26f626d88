//! The cost of a time-tiled traversal: kernels in skewed tiles, and the wedges and barriers between the trapezoids.

use super::cost::{OuterLoops, Transposes, TraversalCost};
use crate::machine::{Cycles, Lines, unit};
use crate::model::demand::{Demand, PreloadDemand};
use crate::model::geometry::{Extent, Geometry, volume};
use crate::model::in_core::Instructions;
use crate::model::kernel::KernelModel;
use crate::model::overheads::{Overheads, barrier, moving_buffers};
use crate::model::recurrence::Recurrence;
use crate::model::reuse::outer_levels;
use crate::model::segment::Model;
use crate::plan::Plan;
use crate::region::{Axis, X, Z, by_axis};
use crate::schedule::{Sweep, Work};
use crate::traversal::time_tiled::SkewGrowth;
use crate::vector::RowShape;

pub struct TimeTiledCost<'a> {
    loops: OuterLoops<'a>,
    growth: &'a SkewGrowth,
}

impl TraversalCost for TimeTiledCost<'_> {
    fn geometry(&self) -> &Geometry {
        &self.loops.geometry
    }

    fn shape(&self, kernel: &KernelModel) -> RowShape {
        let OuterLoops { model, plan, .. } = self.loops;
        let shape = kernel.shape(plan);
        if plan.tailor && model.heaviest().any(|heavy| heavy.index == kernel.index) {
            self.tailored(kernel, shape)
        } else {
            shape
        }
    }

    fn demand(&self, kernel: &KernelModel) -> Demand {
        self.demand_in(kernel, self.shape(kernel))
    }

    /// Those of the inner loop, without the ends of its rows, as the ECM model is usually stated.
    fn reported_instructions(&self, kernel: &KernelModel, _: &Demand) -> Instructions {
        let shape = self.shape(kernel);
        let turns = unit(self.loops.model.schedule.precision) / shape.turn_points() as f64;
        kernel.counts(shape).main.scaled(turns)
    }

    fn recurrence(&self, _: &KernelModel) -> Option<Recurrence> {
        None
    }

    fn transposes(&self) -> impl Iterator<Item = Transposes> {
        std::iter::empty()
    }

    fn overheads(&self) -> Overheads {
        let wedged_axes = self.wedged_axes();
        Overheads {
            tiles: self.tile_cycles(wedged_axes),
            barriers: self.barrier_cycles(wedged_axes),
            ..Overheads::of_any_traversal(self.loops.model, self.loops.plan, self.geometry())
        }
    }
}

impl<'a> TimeTiledCost<'a> {
    pub fn new(model: &'a Model<'a>, growth: &'a SkewGrowth, plan: &'a Plan) -> TimeTiledCost<'a> {
        let geometry = Geometry::time_tiled(plan, model.schedule, growth);
        let levels = outer_levels(model, growth, plan, &geometry);
        let loops = OuterLoops {
            model,
            plan,
            geometry,
            levels,
        };
        TimeTiledCost { loops, growth }
    }

    fn demand_in(&self, kernel: &KernelModel, shape: RowShape) -> Demand {
        let mut demand = self.loops.demand(kernel, shape, self.units(kernel));
        if shape.preloads > 0 {
            demand.preload = Some(self.preload());
        }
        demand
    }

    /// With the register block that takes this kernel the least time, if that is clearly less than in the `usual` shape.
    fn tailored(&self, kernel: &KernelModel, usual: RowShape) -> RowShape {
        let OuterLoops { model, plan, .. } = self.loops;
        let time = |shape| {
            self.demand_in(kernel, shape)
                .cycles(model.machine, &model.supposed)
        };
        let keep = 1.0 - model.machine.fitted.plan_margin;
        let first_axis = model.program.grid.first_axis();
        let mut best = usual;
        let mut to_beat = keep * time(usual);
        for block in plan.other_register_blocks(model.schedule, first_axis, self.geometry().tile) {
            let shape = plan.shape_with(
                block,
                kernel.kernel,
                model.schedule,
                model.schedule.precision,
            );
            let cycles = time(shape);
            if cycles < to_beat {
                best = shape;
                to_beat = keep * cycles;
            }
        }
        best
    }

    /// The units of a kernel that the busiest thread does in a pass, halos included.
    fn units(&self, kernel: &KernelModel) -> f64 {
        let OuterLoops { model, plan, .. } = self.loops;
        let geometry = self.geometry();
        let tasks = plan.tasks().div_ceil(plan.workers.min(model.machine.cores)) as f64;
        let task: Extent = by_axis(|axis| {
            // The first pass of a time block computes all but one layer of the halo, and the last none.
            let sides = (plan.rank_grid[axis] - 1).min(2) as f64;
            let redundant = sides * model.halo[axis] * (geometry.passes - 1.0) / 2.0;
            geometry.task[axis] * (1.0 + redundant / geometry.part[axis])
        });
        kernel.points / unit(model.schedule.precision) * tasks * volume(task)
            / model.schedule.grid.volume()
    }

    fn preload(&self) -> PreloadDemand {
        let model = self.loops.model;
        let geometry = self.geometry();
        let tile = geometry.tile;
        // Where tiles follow each other sideways, the list also has the layers that the last row of tiles has loaded.
        // They use up the turns' preloads, and the new layers come last.
        let outermost = model.program.grid.first_axis();
        let is_tiled = |&axis: &Axis| tile[axis] < geometry.block[axis];
        let new = if outermost.inner().iter().any(is_tiled) {
            tile[outermost] / (tile[outermost] + 2.0 * model.halo[outermost])
        } else {
            1.0
        };
        let after_the_first = 1.0 - volume(tile) / volume(geometry.task);
        PreloadDemand {
            share: after_the_first * new * new / geometry.fused_passes.max(1.0),
            tile: model.touched_bytes(volume(tile)),
        }
    }

    /// The number of axes whose wedges have any points.
    fn wedged_axes(&self) -> usize {
        let OuterLoops { model, plan, .. } = self.loops;
        let has_wedges = |&axis: &Axis| {
            plan.has_wedges(axis, model.schedule)
                && self.growth.width(axis, self.geometry().passes) > 0.0
        };
        Axis::all().filter(has_wedges).count()
    }

    /// The tiles of a task that a box of this extent meets.
    fn tiles_over(&self, extent: Extent) -> f64 {
        let Geometry { task, tile, .. } = self.geometry();
        let along = |axis: Axis| (extent[axis].min(task[axis]) / tile[axis]).ceil();
        Axis::all().map(along).product()
    }

    /// The tiles of a task, with those that its skew adds at the ends.
    fn visited_tiles(&self) -> f64 {
        let geometry = self.geometry();
        let mut overhang = 1.0;
        for axis in Axis::all() {
            if geometry.tile[axis] < geometry.task[axis] {
                overhang *= 1.0 + self.growth.forward(axis, geometry.passes) / geometry.task[axis];
            }
        }
        self.tiles_over(geometry.task) * overhang
    }

    /// Going through the tiles and calling the kernels.
    fn tile_cycles(&self, wedged_axes: usize) -> Cycles {
        let model = self.loops.model;
        let fitted = &model.machine.fitted;
        let visits = self.visited_tiles();
        // A thread has one task of each kind: a trapezoid or a wedge on each axis.
        let wedge_tasks = ((1 << wedged_axes) - 1) as f64;
        let mut cycles = fitted.time_block / self.geometry().passes;
        for (id, sweep) in &model.schedule.sweeps {
            cycles += visits * fitted.empty_piece;
            if model.persists[id] && !sweep.layers.is_off_grid {
                let tiles = self.tiles_over(sweep.owners().extent().map(|n| n as f64));
                let calls =
                    sweep.layers.data_count() as f64 / sweep.every as f64 * (tiles + wedge_tasks);
                cycles += calls * self.call_cycles(sweep);
                cycles += self.producer_cycles(sweep, calls);
            }
        }
        cycles
    }

    /// Calling a sweep's kernel on one tile, with a row function for each strip of each register block of planes.
    fn call_cycles(&self, sweep: &Sweep) -> Cycles {
        let plan = self.loops.plan;
        let fitted = &self.loops.model.machine.fitted;
        let geometry = self.geometry();
        let extent = sweep.region.extent().map(|n| n as f64);
        let planes = (extent[Z].min(geometry.tile[Z]) / plan.unroll[Z] as f64).ceil();
        let strips = (extent[X].min(geometry.tile[X]) / geometry.strip).ceil();
        let of_a_strip = fitted.row_function_call
            + if strips > 1.0 {
                fitted.strip_call
            } else {
                Cycles::ZERO
            };
        let listing = if plan.preload {
            sweep.accesses.len() as f64 * fitted.preloaded_buffer
        } else {
            Cycles::ZERO
        };
        fitted.kernel_call + listing + planes * strips * of_a_strip
    }

    /// In each of `calls`, a consumer and its producers take turns chunk by chunk.
    fn producer_cycles(&self, sweep: &Sweep, calls: f64) -> Cycles {
        let Work::Compute(kernel) = sweep.work else {
            return Cycles::ZERO;
        };
        let Some(feed) = &self.loops.model.schedule.kernels[kernel].feed else {
            return Cycles::ZERO;
        };
        let axis = feed.axis;
        let thickness = self.geometry().tile[axis].min(sweep.region.extent()[axis] as f64);
        let chunks = (thickness / feed.largest_chunk[axis] as f64).ceil();
        let fitted = &self.loops.model.machine.fitted;
        let of_a_call = match axis {
            Z => fitted.producer_call_on_planes,
            _ => fitted.producer_call_on_rows,
        };
        calls * chunks * (feed.producers.len() + 1) as f64 * of_a_call
    }

    /// Waiting at the barriers, and fetching the wedges' lines from other cores.
    fn barrier_cycles(&self, wedged_axes: usize) -> Cycles {
        let OuterLoops { model, plan, .. } = self.loops;
        if plan.workers <= 1 {
            return Cycles::ZERO;
        }
        let geometry = self.geometry();
        let after_phases = if geometry.fused_passes == 0.0 {
            model.schedule.sweeps.len() as f64
        } else {
            (wedged_axes + 1) as f64 / geometry.fused_passes
        };
        let to_start = model.machine.fitted.barriers_to_start;
        let barriers = after_phases + to_start / geometry.passes;
        barriers * barrier(model.machine, plan.workers) + self.crossing_cycles()
    }

    /// The lines of a wedge pass from one core to another. That is bound by latency, as a round of a barrier is.
    fn crossing_cycles(&self) -> Cycles {
        let OuterLoops { model, plan, .. } = self.loops;
        let task = self.geometry().task;
        if !model.stays_in_core(volume(task)) {
            return Cycles::ZERO;
        }
        let passes = self.geometry().fused_passes.max(1.0);
        let line = unit(model.schedule.precision);
        let mut share_of_task = 0.0;
        for axis in Axis::all().filter(|&axis| plan.split[axis] > 1) {
            let mut width = self.growth.width(axis, passes) / 2.0 + model.halo[axis];
            if axis == X {
                width = (width / line).ceil() * line;
            }
            share_of_task += width.min(task[axis]) / task[axis];
        }
        let lines = moving_buffers(model) * share_of_task * volume(task) / line;

        let caches = &model.machine.caches;
        let shared_cache = caches.iter().rfind(|cache| cache.shared_by > 1);
        let transfer = shared_cache.map_or(Cycles::ZERO, |cache| cache.link.loading(Lines(1.0)));
        let of_a_line =
            transfer.max(barrier(model.machine, 2) / model.machine.fitted.lines_in_a_round.0);
        lines * of_a_line / passes
    }
}
