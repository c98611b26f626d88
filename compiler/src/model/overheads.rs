//! What a step costs beside its kernels.

use super::footprint::{Extent, volume};
use super::geometry::Geometry;
use super::rate::Counted;
use super::scattered;
use super::segment::Model;
use crate::machine::{Machine, unit};
use crate::plan::Plan;
use crate::region::{Axis, Point, X, by_axis};
use crate::schedule::Work;

// Cycles of the runtime's own code.
pub(super) const TIME_BLOCK: f64 = 1000.0;
pub(super) const KERNEL_CALL: f64 = 180.0;
pub(super) const ROW_FUNCTION_CALL: f64 = 145.0;
const COPIED_ROW: f64 = 20.0;
const COPIED_LINE: f64 = 6.0;
const GHOST_CELL: f64 = 1.0;
/// What the two lines at a row's end cost, in lines of a stream.
const SCATTERED: f64 = 0.5;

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
    /// All but `tiles` and `barriers`, which are the traversal's.
    pub(super) fn of_any_traversal(model: &Model, plan: &Plan, geometry: &Geometry) -> Overheads {
        let (schedule, line) = (model.schedule, unit(model.program.precision));
        let share = volume(geometry.task) / schedule.grid.volume();
        let mut overheads = Overheads::default();
        for (sweep, &persists) in schedule.sweeps.values().zip(model.persists.values()) {
            if !persists {
                continue;
            }
            let extent = sweep.region.extent().map(|n| n as f64);
            let (rows, runs) = (share * extent[0] * extent[1], 1.0 / sweep.every as f64);
            if let Work::Copy { .. } | Work::Keep { .. } | Work::Clear { .. } = sweep.work {
                overheads.edges += runs * rows * (COPIED_ROW + COPIED_LINE * extent[X] / line);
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
pub(super) fn moving_buffers(model: &Model) -> f64 {
    model
        .schedule
        .buffers
        .values()
        .filter(|buffer| buffer.changes && buffer.live)
        .count() as f64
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
