//! Times a segment's pass under a plan: the ECM model for each kernel, plus the overheads that it leaves out.

use super::demand::Demand;
use super::footprint::{arrays_of, span};
use super::gaps::ArrayUse;
use super::geometry::{Geometry, volume};
use super::in_core::Instructions;
use super::kernel::KernelModel;
use super::prediction::{Prediction, SweepAnalysis};
use super::scattered;
use super::segment::{Model, TraversalModel};
use super::traversal::{TimeTiledCost, TraversalCost, WavefrontCost};
use crate::machine::Cycles;
use crate::plan::Plan;
use crate::region::{AXES, Point, by_axis};
use crate::vector::RowShape;

impl Model<'_> {
    /// The time of a pass, quickly. The heaviest kernels stand for all.
    pub fn estimate(&self, plan: &Plan) -> Cycles {
        self.estimate_with_barriers(plan, 1.0)
    }

    /// The same for ranking plans, with barriers as slow as they may well be. Their cost is the least certain term: it
    /// grows severalfold if the system moves a thread to another chiplet, or lends its core to someone else.
    pub fn cautious_estimate(&self, plan: &Plan) -> Cycles {
        self.estimate_with_barriers(plan, self.machine.fitted.barrier_caution)
    }

    /// If barriers take `slowdown` times as long as the description says.
    fn estimate_with_barriers(&self, plan: &Plan, slowdown: f64) -> Cycles {
        match &self.traversal {
            TraversalModel::TimeTiled(growth) => {
                self.estimate_from(&TimeTiledCost::new(self, growth, plan), slowdown)
            }
            TraversalModel::Wavefront(wavefront) => {
                self.estimate_from(&WavefrontCost::new(self, wavefront, plan), slowdown)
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

    fn estimate_from(&self, cost: &impl TraversalCost, barrier_slowdown: f64) -> Cycles {
        let time = |demand: Demand| demand.cycles(self.machine, &self.supposed);
        let mut in_kernels = Cycles::ZERO;
        for kernel in self.heaviest() {
            in_kernels += time(cost.demand(kernel));
        }
        let mut in_transposes = Cycles::ZERO;
        for transposes in cost.transposes() {
            in_transposes += time(transposes.demand);
        }
        let mut overheads = cost.overheads();
        overheads.barriers = overheads.barriers * barrier_slowdown;
        in_kernels / self.ranked_share + in_transposes + overheads.total()
    }

    fn predict_from(&self, plan: &Plan, cost: &impl TraversalCost) -> Prediction {
        let mut sweeps = Vec::new();
        for kernel in &self.kernels {
            sweeps.push(self.analyze_kernel(kernel, cost));
        }
        for transposes in cost.transposes() {
            let kernel = &sweeps[transposes.kernel];
            let analysis = SweepAnalysis {
                label: format!("the transposes of {}", kernel.label),
                extents: kernel.extents,
                points: transposes.points,
                ..self.analyze(transposes.demand.instructions, transposes.demand)
            };
            sweeps.push(analysis);
        }
        let share_of_grid = volume(cost.geometry().task) / self.schedule.grid.volume();
        let rates = scattered::rates(self, plan, share_of_grid).collect();
        Prediction::new(
            sweeps,
            cost.overheads(),
            rates,
            self.sharing(plan),
            self.machine,
        )
    }

    fn analyze_kernel(&self, model: &KernelModel, cost: &impl TraversalCost) -> SweepAnalysis {
        let kernel = model.kernel;
        let shape = cost.shape(model);
        let arrays = arrays_of(
            kernel,
            self.schedule,
            self.schedule.precision,
            shape.streaming,
        );
        let demand = cost.demand(model);
        SweepAnalysis {
            label: kernel.label.clone(),
            shape: Some(RowShape {
                lines_ahead: demand.lines_ahead(self.machine),
                ..shape
            }),
            spills: model.counts(shape).spills,
            extents: layer_extents(&arrays, cost.geometry()),
            arrays,
            flops: kernel.body.flops() as f64,
            points: model.points,
            recurrence: cost.recurrence(model),
            ..self.analyze(cost.reported_instructions(model, &demand), demand)
        }
    }

    /// The figures that follow from a demand, with the others blank. The ECM tuple is that of the `reported` instructions,
    /// but the time counts all of the demand's.
    fn analyze(&self, reported: Instructions, demand: Demand) -> SweepAnalysis {
        let machine = self.machine;
        let supposed = &self.supposed;
        let traffic = demand.traffic(machine);
        let in_core = supposed.in_core(&reported, machine, demand.simd_bits, demand.precision);
        SweepAnalysis {
            ecm: supposed.ecm(in_core, &traffic, machine),
            instructions: reported,
            pass_time: machine.seconds(demand.cycles_with(&traffic, machine, supposed)),
            traffic,
            demand,
            label: String::new(),
            shape: None,
            spills: 0,
            arrays: Vec::new(),
            extents: [1; AXES],
            flops: 0.0,
            points: 0.0,
            recurrence: None,
        }
    }
}

/// What the layer conditions apply to: a tile with its halo on the axes that tiles cut, and else the rank's part.
fn layer_extents(arrays: &[ArrayUse], geometry: &Geometry) -> Point {
    by_axis(|axis| {
        if geometry.tile[axis] < geometry.task[axis] {
            geometry.tile[axis] as i64 + span(arrays, axis)
        } else {
            geometry.part[axis] as i64
        }
    })
}
