//! The time of a segment's pass under a plan: the ECM model for each kernel, plus what it leaves out.

use super::demand::{Demand, Preload};
use super::ecm::{Ecm, Instructions, Traffic};
use super::footprint::{Extent, arrays_of, volume};
use super::geometry::Geometry;
use super::kernel::KernelModel;
use super::layers::Array;
use super::levels::Level;
use super::numa;
use super::overheads::Overheads;
use super::rate::{Counted, Rate};
use super::recurrence::Recurrence;
use super::reuse::outer_levels;
use super::scattered;
use super::segment::Model;
use crate::machine::{Machine, unit};
use crate::plan::Plan;
use crate::region::{Axis, Point, X, by_axis};

#[derive(Clone, Debug)]
pub struct Prediction {
    pub seconds_per_step: f64,
    /// "core", "latency", "L2", "L3", "memory", or what else takes the most time.
    pub bottleneck: &'static str,
    /// One for each kernel, in the order of the pass, and then for the transposes of each slab.
    pub sweeps: Vec<SweepAnalysis>,
    pub overheads: Overheads,
    /// Those of the overheads that change with what a run loads.
    rates: Vec<Rate>,
    seconds_per_cycle: f64,
    /// The same pass by the Roofline model.
    pub roofline_seconds_per_step: f64,
    /// The threads that share one machine's caches and memory.
    pub sharing: usize,
}

#[derive(Clone, Debug)]
pub struct SweepAnalysis {
    pub label: String,
    /// Of the inner loop, for a unit of work, and averaged over a time block.
    pub ecm: Ecm,
    pub instructions: Instructions,
    pub traffic: Vec<Traffic>,
    pub demand: Demand,
    pub unroll: Point,
    pub spills: usize,
    pub arrays: Vec<Array>,
    /// What the layer conditions apply to: the grid, or a block or tile with its halo.
    pub extents: Point,
    pub flops: f64,
    /// Points in a mean pass.
    pub points: f64,
    pub seconds_per_step: f64,
    pub recurrence: Option<Recurrence>,
}

impl Prediction {
    /// The seconds of a pass in a run that has these counts.
    pub fn seconds_with(&self, count: impl Fn(Counted) -> f64) -> f64 {
        let more: f64 = self
            .rates
            .iter()
            .map(|rate| rate.cycles_of(count(rate.counted)) - rate.cycles_of(rate.count))
            .sum();
        self.seconds_per_step + more * self.seconds_per_cycle
    }
}

impl SweepAnalysis {
    fn bottleneck(&self, sharing: usize, machine: &Machine, line: f64) -> &'static str {
        let waits =
            |own: Recurrence| own.cycles * line / own.points >= 0.99 * self.ecm.in_core.cycles();
        match self.ecm.bottleneck(sharing, machine) {
            "core" if self.recurrence.is_some_and(waits) => "latency",
            level => level,
        }
    }
}

impl Model<'_> {
    fn demand(
        &self,
        model: &KernelModel,
        plan: &Plan,
        geometry: &Geometry,
        outer: &[Level],
    ) -> Demand {
        let (shape, region) = (model.shape(plan), model.kernel.region.extent());
        let in_points = |axis: Axis| (geometry.tile[axis] / model.kernel.ratio[axis] as f64).ceil();
        let tile: Extent = by_axis(|axis| in_points(axis).min(region[axis] as f64).max(1.0));
        let (tile, repeats) = model.boxes_in(tile);
        // The kernels share what the whole pass loads, by the arrays that each touches.
        let share =
            model.arrays * self.schedule.grid.volume() / self.touched.max(f64::MIN_POSITIVE);
        let outer = outer.iter().map(|level| Level {
            loaded: level.loaded * share,
            evicted: level.evicted * share,
            ..*level
        });
        let width = geometry.strip.min(tile[X]);
        let mut levels = model.footprint.levels(
            shape.unroll,
            model.route(tile, width, geometry, shape.streaming),
        );
        levels.extend(outer);
        let [strip, row] =
            [width, tile[X]].map(|points| (points / unit(self.program.precision)).ceil());
        // One row leads into the next, unless it is cut or a register block takes several.
        let rows_join = geometry.tile[X] >= geometry.part[X] && shape.unroll[1] == 1;
        let run = match self.program.grid.first_axis() {
            // What an outer cache fetches beyond a strip's end serves the next strip.
            _ if strip < row && !plan.prefetch => (strip * row).sqrt(),
            _ if strip < row => row,
            Axis::Z if rows_join => row * tile[1],
            first_axis if rows_join || first_axis == X => f64::INFINITY,
            _ => row,
        };
        let preload = (shape.preloads > 0).then(|| self.preload(geometry));
        let block = Axis::outer()
            .map(|axis| shape.unroll[axis] as f64)
            .zip(tile);
        let mut demand = Demand {
            instructions: model.tile_instructions(shape, [tile[0], tile[1], width]),
            simd_bits: plan.simd_bits,
            precision: self.program.precision,
            levels,
            preload,
            remoteness: numa::slowdown(self, plan, geometry),
            row_ends: model.turns_and_ends(shape, region[X] as f64).1
                * unit(self.program.precision)
                / region[X] as f64,
            turn_lines: (shape.unroll[X] * shape.lanes) as f64 / unit(self.program.precision),
            streamed: if shape.streaming {
                model.footprint.outputs
            } else {
                0.0
            },
            block_rows: block
                .filter(|(rows, room)| rows <= room)
                .map(|(rows, _)| rows)
                .product(),
            run,
            strip: if strip < row { strip } else { f64::INFINITY },
            prefetch: shape.prefetch,
            sharing: self.sharing(plan),
            units: self.units(model, plan, geometry) * repeats,
        };
        self.march
            .iter()
            .for_each(|march| march.adjust(&mut demand, model, self, plan, geometry));
        demand
    }

    fn preload(
        &self,
        &Geometry {
            tile,
            block,
            task,
            fused_steps,
            ..
        }: &Geometry,
    ) -> Preload {
        // Where tiles follow each other sideways, the list also has the layers that the last row of tiles has loaded.
        // They use up the turns' preloads, and the new layers come last.
        let outermost = self.program.grid.first_axis();
        let goes_sideways = outermost
            .inner()
            .iter()
            .any(|&axis| tile[axis] < block[axis]);
        let new = if goes_sideways {
            tile[outermost] / (tile[outermost] + 2.0 * self.halo[outermost])
        } else {
            1.0
        };
        Preload {
            share: (1.0 - volume(tile) / volume(task)) * new * new / fused_steps.max(1.0),
            tile_bytes: self.working_set.own * volume(tile) * self.program.precision.bytes() as f64,
        }
    }

    /// The units of a kernel that the busiest thread does in a pass, halos included.
    fn units(&self, kernel: &KernelModel, plan: &Plan, geometry: &Geometry) -> f64 {
        let turns = (plan.split.iter().product::<i64>() as usize)
            .div_ceil(plan.workers.min(self.machine.cores)) as f64;
        let redundant = |axis: Axis| {
            (plan.rank_grid[axis] - 1).min(2) as f64 * self.halo[axis] * (geometry.steps - 1.0)
                / 2.0
        };
        let task: Extent =
            by_axis(|axis| geometry.task[axis] * (1.0 + redundant(axis) / geometry.part[axis]));
        kernel.points / unit(self.program.precision) * turns * volume(task)
            / self.schedule.grid.volume()
    }

    /// The cycles of a pass, quickly, for ranking plans.
    pub fn estimate(&self, plan: &Plan) -> f64 {
        let geometry = self.geometry(plan);
        let outer = outer_levels(self, plan, &geometry);
        let cycles = |kernel| {
            self.demand(kernel, plan, &geometry, &outer)
                .cycles(self.machine, &self.supposed)
        };
        let transposes = self
            .march
            .iter()
            .flat_map(|march| march.transposes(self, plan, &geometry));
        let transposes: f64 = transposes
            .map(|(_, _, demand)| demand.cycles(self.machine, &self.supposed))
            .sum();
        self.heaviest().map(cycles).sum::<f64>() / self.ranked_share
            + transposes
            + Overheads::of(self, plan, &geometry).total()
    }

    pub fn predict(&self, plan: &Plan) -> Prediction {
        let (machine, precision, sharing) =
            (self.machine, self.program.precision, self.sharing(plan));
        let geometry = self.geometry(plan);
        let outer = outer_levels(self, plan, &geometry);
        let mut roofline = 0.0;
        let analyze = |model: &KernelModel| {
            let (kernel, shape) = (model.kernel, model.shape(plan));
            let arrays = arrays_of(kernel, self.schedule, precision, shape.streaming);
            let halo = |axis: Axis| {
                let along = || {
                    arrays
                        .iter()
                        .flat_map(|array| &array.offsets)
                        .map(|offset| offset[axis])
                };
                along().max().unwrap_or(0) - along().min().unwrap_or(0)
            };
            let is_cut = |axis: Axis| geometry.tile[axis] < geometry.task[axis];
            let extents = by_axis(|axis| {
                if is_cut(axis) {
                    geometry.tile[axis] as i64 + halo(axis)
                } else {
                    geometry.part[axis] as i64
                }
            });
            let demand = self.demand(model, plan, &geometry, &outer);
            let traffic = demand.traffic(machine);
            let counts = model.counts(shape);
            let instructions = match self.march {
                Some(_) => demand.instructions,
                None => counts.main.scaled(
                    unit(precision) / (shape.lanes * shape.unroll.iter().product::<i64>()) as f64,
                ),
            };
            let core = self
                .supposed
                .in_core(&instructions, machine, plan.simd_bits, precision);
            let ecm = self.supposed.ecm(core, &traffic, machine);
            let cycles = demand.cycles(machine, &self.supposed);
            roofline += ecm.roofline_cycles_on(sharing, machine) * demand.units;
            SweepAnalysis {
                label: kernel.label.clone(),
                ecm,
                instructions,
                traffic,
                demand,
                unroll: shape.unroll,
                spills: counts.spills,
                arrays,
                extents,
                flops: kernel.body.flops() as f64,
                points: model.points,
                seconds_per_step: machine.seconds(cycles),
                recurrence: self
                    .march
                    .as_ref()
                    .and_then(|march| march.recurrence(model.index, self, plan, &geometry)),
            }
        };
        let mut sweeps: Vec<_> = self.kernels.iter().map(analyze).collect();
        for (kernel, points, demand) in self
            .march
            .iter()
            .flat_map(|march| march.transposes(self, plan, &geometry))
        {
            let (traffic, instructions) = (demand.traffic(machine), demand.instructions);
            let core = self
                .supposed
                .in_core(&instructions, machine, demand.simd_bits, precision);
            let ecm = self.supposed.ecm(core, &traffic, machine);
            roofline += ecm.roofline_cycles_on(sharing, machine) * demand.units;
            sweeps.push(SweepAnalysis {
                label: format!("the transposes of {}", sweeps[kernel].label),
                ecm,
                instructions,
                traffic,
                unroll: [1; 3],
                spills: 0,
                arrays: Vec::new(),
                extents: sweeps[kernel].extents,
                flops: 0.0,
                points,
                seconds_per_step: machine.seconds(demand.cycles(machine, &self.supposed)),
                recurrence: None,
                demand,
            });
        }
        let overheads = Overheads::of(self, plan, &geometry);
        let in_kernels: f64 = sweeps.iter().map(|sweep| sweep.seconds_per_step).sum();
        let (worst_overhead, its_cycles) = overheads.largest();
        let slowest = sweeps
            .iter()
            .max_by(|a, b| a.seconds_per_step.total_cmp(&b.seconds_per_step));
        let bottleneck = match slowest.filter(|_| in_kernels > machine.seconds(its_cycles)) {
            Some(sweep) => sweep.bottleneck(sharing, machine, unit(precision)),
            None => worst_overhead,
        };
        let seconds_per_step = in_kernels + machine.seconds(overheads.total());
        Prediction {
            seconds_per_step,
            bottleneck,
            sweeps,
            overheads,
            rates: scattered::rates(
                self,
                plan,
                volume(geometry.task) / self.schedule.grid.volume(),
            )
            .collect(),
            seconds_per_cycle: machine.seconds(1.0),
            roofline_seconds_per_step: machine.seconds(roofline),
            sharing,
        }
    }
}
