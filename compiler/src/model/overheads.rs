//! What a step costs beside its kernels.

use super::footprint::{Extent, volume};
use super::geometry::Geometry;
use super::rate::Counted;
use super::scattered;
use super::segment::Model;
use crate::machine::{Machine, unit};
use crate::plan::Plan;
use crate::region::{AXES, Axis, Point, X, by_axis};
use crate::schedule::Work;

// Cycles of the runtime's own code.
const TIME_BLOCK: f64 = 1000.0;
const EMPTY_PIECE: f64 = 7.0;
pub(super) const KERNEL_CALL: f64 = 180.0;
pub(super) const ROW_FUNCTION_CALL: f64 = 145.0;
const STRIP_CALL: f64 = 70.0;
/// It also finds its ring buffers. Those of planes have left the inner caches since the last chunk, and those of rows have not.
const PRODUCER_CALL: [f64; AXES] = [1800.0, 300.0, 300.0];
/// Listing what the next tile has of one buffer.
const PRELOADED_BUFFER: f64 = 180.0;
const COPIED_ROW: f64 = 20.0;
const COPIED_LINE: f64 = 6.0;
const GHOST_CELL: f64 = 1.0;
/// What the two lines at a row's end cost, in lines of a stream.
const SCATTERED: f64 = 0.5;
/// The lines that pass between two cores in the time of one round of a barrier.
const LINES_IN_A_ROUND: f64 = 20.0;

/// Cycles in a mean step, on the busiest thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overheads {
    /// Walking the tiles and calling the kernels.
    pub tiles: f64,
    pub barriers: f64,
    /// Ghost cells and copies.
    pub edges: f64,
    /// Sources and receivers.
    pub points: f64,
    /// Tables over `t`.
    pub tables: f64,
    /// Exchanging halos among ranks.
    pub network: f64,
}

impl Overheads {
    pub(super) fn of(model: &Model, plan: &Plan, geometry: &Geometry) -> Overheads {
        let (schedule, line) = (model.schedule, unit(model.program.precision));
        let share = volume(geometry.task) / schedule.grid.volume();
        let tiles_over = |extent: Extent| {
            Axis::all()
                .map(|axis| (extent[axis].min(geometry.task[axis]) / geometry.tile[axis]).ceil())
                .product::<f64>()
        };
        let wedge_axes = Axis::all()
            .filter(|&axis| {
                plan.has_wedges(axis, schedule) && model.growth.width(axis, geometry.steps) > 0.0
            })
            .count();
        // Skewed tiles overhang the task's ends, and each wedge is a task too.
        let overhang = |axis: Axis| {
            if geometry.tile[axis] < geometry.task[axis] {
                1.0 + model.growth.forward(axis, geometry.steps) / geometry.task[axis]
            } else {
                1.0
            }
        };
        let visits = tiles_over(geometry.task) * Axis::all().map(overhang).product::<f64>();

        let mut overheads = Overheads {
            tiles: TIME_BLOCK / geometry.steps,
            ..Overheads::default()
        };
        for (sweep, &persists) in schedule.sweeps.values().zip(model.persists.values()) {
            overheads.tiles += visits * EMPTY_PIECE;
            if !persists {
                continue;
            }
            let extent = sweep.region.extent().map(|n| n as f64);
            let (rows, runs) = (share * extent[0] * extent[1], 1.0 / sweep.every as f64);
            let calls = tiles_over(sweep.owners().extent().map(|n| n as f64))
                + (1 << wedge_axes) as f64
                - 1.0;
            let planes = (extent[0].min(geometry.tile[0]) / plan.unroll[0] as f64).ceil();
            let strips = (extent[X].min(geometry.tile[X]) / geometry.strip).ceil();
            let of_a_strip = ROW_FUNCTION_CALL + if strips > 1.0 { STRIP_CALL } else { 0.0 };
            let listed = if plan.preload {
                sweep.accesses.len() as f64 * PRELOADED_BUFFER
            } else {
                0.0
            };
            overheads.tiles += runs * calls * (KERNEL_CALL + listed + planes * strips * of_a_strip);
            match &sweep.work {
                &Work::Compute(kernel) => {
                    if let Some(feed) = &schedule.kernels[kernel].feed {
                        let thickness = geometry.tile[feed.axis].min(extent[feed.axis]);
                        let chunks = (thickness / feed.chunk[feed.axis] as f64).ceil();
                        overheads.tiles += runs
                            * calls
                            * chunks
                            * (feed.producers.len() + 1) as f64
                            * PRODUCER_CALL[feed.axis];
                    }
                }
                Work::Copy { .. } | Work::Keep { .. } | Work::Clear { .. } => {
                    overheads.edges += runs * rows * (COPIED_ROW + COPIED_LINE * extent[X] / line);
                }
                Work::Inject { .. } | Work::Sample(_) => {}
            }
            for access in sweep
                .accesses
                .iter()
                .filter(|access| access.writes && !matches!(sweep.work, Work::Inject { .. }))
            {
                let ghosts = &schedule.ghosts[schedule.buffers[access.slot].ghosts];
                if ghosts.has_images() {
                    let row_end = ghosts.depth[X] as f64 * GHOST_CELL
                        + fetching_a_row_end(model, plan, geometry);
                    let outer_rows = 2.0
                        * share
                        * (ghosts.depth[0] as f64 * extent[1] + ghosts.depth[1] as f64 * extent[0]);
                    overheads.edges += rows * 2.0 * ghosts.depth[X].min(1) as f64 * row_end
                        + outer_rows * (COPIED_ROW + COPIED_LINE * extent[X] / line);
                }
            }
        }
        for rate in scattered::rates(model, plan, share) {
            match rate.counted {
                Counted::Corners(_) => overheads.points += rate.cycles_of(rate.count),
                Counted::Layers(_) => overheads.tables += rate.cycles_of(rate.count),
            }
        }
        if plan.workers > 1 {
            let barriers = if geometry.fused_steps == 0.0 {
                schedule.sweeps.len() as f64
            } else {
                (wedge_axes + 1) as f64 / geometry.fused_steps
            };
            overheads.barriers = (barriers + 1.0 / geometry.steps)
                * barrier(model.machine, plan.workers)
                + crossing(model, plan, geometry);
        }
        if let Some(march) = &model.march {
            let (calls, waits) = march.overheads(model, plan, geometry);
            (overheads.tiles, overheads.barriers) = (TIME_BLOCK + calls, waits);
        }
        overheads.network = exchange(model, plan.rank_grid, plan.time_block) / geometry.steps;
        overheads
    }

    pub fn total(&self) -> f64 {
        self.tiles + self.barriers + self.edges + self.points + self.tables + self.network
    }

    pub(super) fn largest(&self) -> (&'static str, f64) {
        let all = [
            ("overhead", self.tiles),
            ("barriers", self.barriers),
            ("edges", self.edges),
            ("points", self.points),
            ("tables", self.tables),
            ("network", self.network),
        ];
        all.into_iter().fold(
            all[0],
            |worst, next| if next.1 > worst.1 { next } else { worst },
        )
    }
}

/// The news of the last arrival spreads in rounds, each of which doubles the cores that have it.
pub(super) fn barrier(machine: &Machine, threads: usize) -> f64 {
    machine.barrier_cycles * (threads.min(machine.cores) as f64).log2()
        / (machine.cores as f64).log2().max(1.0)
}

/// The ghost cells of a tile are written after its kernel, which may have pushed their lines out of the core by then.
fn fetching_a_row_end(model: &Model, plan: &Plan, geometry: &Geometry) -> f64 {
    let (machine, sharing) = (model.machine, model.sharing(plan));
    let bytes =
        model.working_set.own * volume(geometry.tile) * model.program.precision.bytes() as f64;
    let has_left = |&level: &usize| plan.streaming || bytes > machine.share(level, sharing);
    (1..machine.caches.len())
        .filter(has_left)
        .map(|level| SCATTERED * machine.caches[level].link.load)
        .sum()
}

/// The buffers that change and matter at the start of a step.
fn moving_buffers(model: &Model) -> f64 {
    model
        .schedule
        .buffers
        .values()
        .filter(|buffer| buffer.changes && buffer.live)
        .count() as f64
}

/// The lines of a wedge pass from one core to another. That is bound by latency, as a round of a barrier is.
fn crossing(model: &Model, plan: &Plan, geometry: &Geometry) -> f64 {
    let steps = geometry.fused_steps.max(1.0);
    let line = unit(model.program.precision);
    let width = |axis: Axis| {
        let points = model.growth.width(axis, steps) / 2.0 + model.halo[axis];
        if axis == X {
            (points / line).ceil() * line
        } else {
            points
        }
        .min(geometry.task[axis])
    };
    let share: f64 = Axis::all()
        .filter(|&axis| plan.split[axis] > 1)
        .map(|axis| width(axis) / geometry.task[axis])
        .sum();
    let lines = moving_buffers(model) * share * volume(geometry.task) / line;
    let link = model
        .machine
        .caches
        .iter()
        .rev()
        .find(|cache| cache.shared_by > 1)
        .map_or(0.0, |cache| cache.link.load);
    let round = barrier(model.machine, 2);
    let link = link.max(round / LINES_IN_A_ROUND);
    if model.stays_in_core(volume(geometry.task)) {
        lines * link / steps
    } else {
        0.0
    }
}

/// The cycles of one exchange for so many passes: a latency for each neighbour, and the halos packed, sent and unpacked.
pub fn exchange(model: &Model, rank_grid: Point, passes: u64) -> f64 {
    let part: Extent =
        by_axis(|axis| (model.schedule.grid.hi[axis] as f64 / rank_grid[axis] as f64).ceil());
    let sides = |axis: Axis| match rank_grid[axis] {
        2.. if model.schedule.ring[axis] => 2.0,
        parts => (parts - 1).min(2) as f64,
    };
    let bytes = |depth: Extent| {
        let stored: Extent = by_axis(|axis| part[axis] + sides(axis) * depth[axis]);
        (volume(stored) - volume(part))
            * moving_buffers(model)
            * model.program.precision.bytes() as f64
    };
    let (depth, line) = (
        model.halo.map(|deep| deep * passes as f64),
        unit(model.program.precision),
    );
    // Packing the ends of rows moves their whole lines.
    let in_lines = [depth[0], depth[1], (depth[X] / line).ceil() * line];
    let neighbours = Axis::all().map(|axis| 1.0 + sides(axis)).product::<f64>() - 1.0;
    let (machine, network) = (model.machine, &model.machine.network);
    let seconds = neighbours * network.latency_microseconds * 1e-6
        + bytes(depth) / (network.bandwidth_gb * 1e9)
        + 2.0 * (bytes(depth) + bytes(in_lines)) / machine.memory_bandwidth(1);
    seconds * machine.clock_ghz * 1e9
}
