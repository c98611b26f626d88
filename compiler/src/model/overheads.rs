//! What a pass costs beside its kernels.

use std::ops::{Index, IndexMut};

use super::bottleneck::Overhead;
use super::geometry::{Extent, Geometry, volume};
use super::scattered;
use super::segment::Model;
use crate::machine::{Cycles, Machine, unit};
use crate::plan::Plan;
use crate::region::{Axis, Point, X, Y, Z, by_axis};
use crate::schedule::Work;

/// The time of each [`Overhead`] in a mean pass, on the busiest thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overheads {
    pub tiles: Cycles,
    pub barriers: Cycles,
    pub edges: Cycles,
    pub points: Cycles,
    pub tables: Cycles,
    pub network: Cycles,
}

impl Index<Overhead> for Overheads {
    type Output = Cycles;

    fn index(&self, overhead: Overhead) -> &Cycles {
        match overhead {
            Overhead::Tiles => &self.tiles,
            Overhead::Barriers => &self.barriers,
            Overhead::Edges => &self.edges,
            Overhead::Points => &self.points,
            Overhead::Tables => &self.tables,
            Overhead::Network => &self.network,
        }
    }
}

impl IndexMut<Overhead> for Overheads {
    fn index_mut(&mut self, overhead: Overhead) -> &mut Cycles {
        match overhead {
            Overhead::Tiles => &mut self.tiles,
            Overhead::Barriers => &mut self.barriers,
            Overhead::Edges => &mut self.edges,
            Overhead::Points => &mut self.points,
            Overhead::Tables => &mut self.tables,
            Overhead::Network => &mut self.network,
        }
    }
}

impl Overheads {
    /// All but `tiles` and `barriers`, which are the traversal's.
    pub(super) fn of_any_traversal(model: &Model, plan: &Plan, geometry: &Geometry) -> Overheads {
        let share = volume(geometry.task) / model.schedule.grid.volume();
        let mut overheads = Overheads {
            edges: edges(model, plan, geometry, share),
            network: exchange(model, plan.rank_grid, plan.time_block) / geometry.passes,
            ..Overheads::default()
        };
        for rate in scattered::rates(model, plan, share) {
            overheads[rate.counted.overhead()] += rate.cycles_of(rate.count);
        }
        overheads
    }

    pub fn total(&self) -> Cycles {
        self.tiles + self.barriers + self.edges + self.points + self.tables + self.network
    }

    /// Ties go to the earlier one.
    pub(super) fn largest(&self) -> Overhead {
        let mut largest = Overhead::Tiles;
        for overhead in Overhead::ALL {
            if self[overhead] > self[largest] {
                largest = overhead;
            }
        }
        largest
    }
}

/// Copies and ghost cells, on a thread that has this `share` of the grid.
fn edges(model: &Model, plan: &Plan, geometry: &Geometry, share: f64) -> Cycles {
    let schedule = model.schedule;
    let fitted = &model.machine.fitted;
    let line = unit(model.schedule.precision);
    let mut time = Cycles::ZERO;
    for (id, sweep) in &schedule.sweeps {
        if !model.persists[id]
            || matches!(sweep.work, Work::Inject { .. })
            || sweep.layers.is_off_grid
        {
            continue;
        }
        let extent = sweep.region.extent().map(|n| n as f64);
        let share = share * sweep.layers.data_count() as f64;
        let rows = share * extent[Z] * extent[Y];
        let copying_a_row = fitted.copied_row + fitted.copied_line * extent[X] / line;
        if let Work::Copy { .. } | Work::Keep { .. } | Work::Clear { .. } = sweep.work {
            let frequency = 1.0 / sweep.every as f64;
            time += frequency * rows * copying_a_row;
        }
        for access in sweep.accesses.iter().filter(|access| access.writes) {
            let ghosts = schedule.ghosts_of(access.slot);
            if !ghosts.has_images() {
                continue;
            }
            // Ghost cells on x are at both ends of each row, and those on z and y are whole rows.
            let depth = ghosts.depth.map(|cells| cells as f64);
            let row_ends = if depth[X] > 0.0 { 2.0 * rows } else { 0.0 };
            let a_row_end =
                depth[X] * fitted.ghost_cell + fetching_a_row_end(model, plan, geometry);
            let ghost_rows = 2.0 * share * (depth[Z] * extent[Y] + depth[Y] * extent[Z]);
            time += row_ends * a_row_end + ghost_rows * copying_a_row;
        }
    }
    time
}

/// The ghost cells of a tile are written after its kernel, which may have pushed their lines out of the core by then.
fn fetching_a_row_end(model: &Model, plan: &Plan, geometry: &Geometry) -> Cycles {
    let machine = model.machine;
    let sharing = model.sharing(plan);
    let tile = model.touched_bytes(volume(geometry.tile));
    let mut time = Cycles::ZERO;
    for cache in 1..machine.caches.len() {
        if plan.streaming || tile > machine.share(cache, sharing) {
            time += machine.caches[cache]
                .link
                .loading(machine.fitted.ghost_row_end);
        }
    }
    time
}

/// The news of the last arrival spreads in rounds, each of which doubles the cores that have it.
pub(super) fn barrier(machine: &Machine, threads: usize) -> Cycles {
    let rounds = (threads.min(machine.cores) as f64).log2();
    let rounds_of_all = (machine.cores as f64).log2().max(1.0);
    Cycles(machine.barrier_cycles) * rounds / rounds_of_all
}

/// The buffers that change and matter at the start of a pass.
pub(super) fn moving_buffers(model: &Model) -> f64 {
    let buffers = model.schedule.buffers.values();
    let moving = buffers.filter(|buffer| buffer.changes && buffer.live);
    let classes = moving.map(|buffer| &model.schedule.ghosts[buffer.ghosts]);
    let on_the_grid = classes.filter(|class| !class.layers.is_off_grid);
    on_the_grid
        .map(|class| class.weight(model.schedule.precision))
        .sum()
}

/// One exchange of halos for so many passes: a latency for each neighbour, and the halos packed, sent and unpacked.
pub fn exchange(model: &Model, rank_grid: Point, passes: u64) -> Cycles {
    if rank_grid == [1; 3] {
        return Cycles::ZERO;
    }
    let schedule = model.schedule;
    let part: Extent =
        by_axis(|axis| (schedule.grid.hi[axis] as f64 / rank_grid[axis] as f64).ceil());
    // The sides on which the busiest rank has a neighbour.
    let sides: Extent = by_axis(|axis| match rank_grid[axis] {
        2.. if schedule.ring[axis] => 2.0,
        parts => (parts - 1).min(2) as f64,
    });
    let neighbours = Axis::all().map(|axis| 1.0 + sides[axis]).product::<f64>() - 1.0;
    let halo_of_depth = |depth: Extent| {
        let stored: Extent = by_axis(|axis| part[axis] + sides[axis] * depth[axis]);
        (volume(stored) - volume(part)) * moving_buffers(model) * model.element_size()
    };

    let depth = model.halo.map(|of_a_pass| of_a_pass * passes as f64);
    let sent = halo_of_depth(depth);
    // Packing the ends of rows moves their whole lines.
    let line = unit(model.schedule.precision);
    let touched = halo_of_depth([depth[Z], depth[Y], (depth[X] / line).ceil() * line]);

    let machine = model.machine;
    let waiting = neighbours * machine.network.latency();
    let sending = sent / machine.network.bandwidth();
    let packing_and_unpacking = 2.0 * (sent + touched) / machine.memory_bandwidth(1);
    machine.cycles(waiting + sending + packing_and_unpacking)
}
