//! The time of a segment's pass under a plan: the ECM model for each kernel, plus what it leaves out.

use super::demand::Demand;
use super::ecm::{Ecm, Instructions, Traffic};
use super::footprint::{arrays_of, volume};
use super::geometry::Geometry;
use super::kernel::KernelModel;
use super::layers::Array;
use super::overheads::Overheads;
use super::rate::{Counted, Rate};
use super::recurrence::Recurrence;
use super::scattered;
use super::segment::{Model, TraversalModel};
use super::traversal::{TimeTiledCost, Transposes, TraversalCost, WavefrontCost};
use crate::machine::{Machine, unit};
use crate::plan::Plan;
use crate::region::{Axis, Point, by_axis};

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
    /// The cycles of a pass, quickly, for ranking plans.
    pub fn estimate(&self, plan: &Plan) -> f64 {
        match &self.traversal {
            TraversalModel::TimeTiled(growth) => {
                self.estimate_from(&TimeTiledCost::new(self, growth, plan))
            }
            TraversalModel::Wavefront(wavefront) => {
                self.estimate_from(&WavefrontCost::new(self, wavefront, plan))
            }
        }
    }

    /// The time of a pass, with the figures of every kernel.
    pub fn predict(&self, plan: &Plan) -> Prediction {
        match &self.traversal {
            TraversalModel::TimeTiled(growth) => {
                self.predict_from(plan, &TimeTiledCost::new(self, growth, plan))
            }
            TraversalModel::Wavefront(wavefront) => {
                self.predict_from(plan, &WavefrontCost::new(self, wavefront, plan))
            }
        }
    }

    fn estimate_from(&self, cost: &impl TraversalCost) -> f64 {
        let cycles = |demand: Demand| demand.cycles(self.machine, &self.supposed);
        let mut in_kernels = 0.0;
        for kernel in self.heaviest() {
            in_kernels += cycles(cost.demand(kernel));
        }
        let mut in_transposes = 0.0;
        for transposes in cost.transposes() {
            in_transposes += cycles(transposes.demand);
        }
        in_kernels / self.ranked_share + in_transposes + cost.overheads().total()
    }

    fn predict_from(&self, plan: &Plan, cost: &impl TraversalCost) -> Prediction {
        let machine = self.machine;
        let sharing = self.sharing(plan);
        let mut sweeps = Vec::new();
        for kernel in &self.kernels {
            sweeps.push(self.analyze_kernel(kernel, plan, cost));
        }
        for transposes in cost.transposes() {
            let analysis = self.analyze_transposes(&sweeps[transposes.kernel], transposes);
            sweeps.push(analysis);
        }
        let mut in_kernels = 0.0;
        let mut roofline = 0.0;
        for sweep in &sweeps {
            in_kernels += sweep.seconds_per_step;
            roofline += sweep.ecm.roofline_cycles_on(sharing, machine) * sweep.demand.units;
        }

        let overheads = cost.overheads();
        let (worst_overhead, its_cycles) = overheads.largest();
        let slowest = sweeps
            .iter()
            .max_by(|a, b| a.seconds_per_step.total_cmp(&b.seconds_per_step));
        let bottleneck = match slowest {
            Some(sweep) if in_kernels > machine.seconds(its_cycles) => {
                sweep.bottleneck(sharing, machine, unit(self.program.precision))
            }
            _ => worst_overhead,
        };
        let share_of_grid = volume(cost.geometry().task) / self.schedule.grid.volume();
        Prediction {
            seconds_per_step: in_kernels + machine.seconds(overheads.total()),
            bottleneck,
            sweeps,
            overheads,
            rates: scattered::rates(self, plan, share_of_grid).collect(),
            seconds_per_cycle: machine.seconds(1.0),
            roofline_seconds_per_step: machine.seconds(roofline),
            sharing,
        }
    }

    fn analyze_kernel(
        &self,
        model: &KernelModel,
        plan: &Plan,
        cost: &impl TraversalCost,
    ) -> SweepAnalysis {
        let kernel = model.kernel;
        let shape = model.shape(plan);
        let arrays = arrays_of(
            kernel,
            self.schedule,
            self.program.precision,
            shape.streaming,
        );
        let demand = cost.demand(model);
        let instructions = cost.reported_instructions(model, &demand);
        let traffic = demand.traffic(self.machine);
        SweepAnalysis {
            label: kernel.label.clone(),
            ecm: self.ecm(&instructions, &traffic, &demand),
            instructions,
            traffic,
            unroll: shape.unroll,
            spills: model.counts(shape).spills,
            extents: layer_extents(&arrays, cost.geometry()),
            arrays,
            flops: kernel.body.flops() as f64,
            points: model.points,
            seconds_per_step: self.seconds(&demand),
            recurrence: cost.recurrence(model),
            demand,
        }
    }

    /// `kernel` is the first of their slab.
    fn analyze_transposes(&self, kernel: &SweepAnalysis, transposes: Transposes) -> SweepAnalysis {
        let Transposes { points, demand, .. } = transposes;
        let traffic = demand.traffic(self.machine);
        SweepAnalysis {
            label: format!("the transposes of {}", kernel.label),
            ecm: self.ecm(&demand.instructions, &traffic, &demand),
            instructions: demand.instructions,
            traffic,
            unroll: [1; 3],
            spills: 0,
            arrays: Vec::new(),
            extents: kernel.extents,
            flops: 0.0,
            points,
            seconds_per_step: self.seconds(&demand),
            recurrence: None,
            demand,
        }
    }

    fn ecm(&self, instructions: &Instructions, traffic: &[Traffic], demand: &Demand) -> Ecm {
        let supposed = &self.supposed;
        let core = supposed.in_core(
            instructions,
            self.machine,
            demand.simd_bits,
            demand.precision,
        );
        supposed.ecm(core, traffic, self.machine)
    }

    fn seconds(&self, demand: &Demand) -> f64 {
        self.machine
            .seconds(demand.cycles(self.machine, &self.supposed))
    }
}

/// What the layer conditions apply to: a tile with its halo on the axes that tiles cut, and else the rank's part.
fn layer_extents(arrays: &[Array], geometry: &Geometry) -> Point {
    let halo = |axis: Axis| {
        let offsets = arrays.iter().flat_map(|array| &array.offsets);
        let along = offsets.map(|offset| offset[axis]);
        along.clone().max().unwrap_or(0) - along.min().unwrap_or(0)
    };
    by_axis(|axis| {
        if geometry.tile[axis] < geometry.task[axis] {
            geometry.tile[axis] as i64 + halo(axis)
        } else {
            geometry.part[axis] as i64
        }
    })
}
