//! The legs of an ordered segment, as the model sees them.

use cranelift_entity::EntityRef;

use super::footprint::Extent;
use super::geometry::Geometry;
use super::recurrence::latency;
use crate::machine::Machine;
use crate::march::{Array, Course, Leg, legs, turn};
use crate::plan::Plan;
use crate::program::Precision;
use crate::region::{Point, Region, X, by_axis};
use crate::schedule::{Kernel, Schedule, SweepId, Work};

/// What is known of an ordered segment before any plan.
pub struct MarchModel {
    coupling: Point,
    pub legs: Vec<LegModel>,
    /// For each kernel, its leg and the latency of its recurrence.
    pub kernels: Vec<(usize, f64)>,
}

pub struct LegModel {
    pub leg: Leg,
    /// Those of its slab.
    pub arrays: Vec<Array>,
}

impl MarchModel {
    /// `None` unless the segment is ordered.
    pub(super) fn of(schedule: &Schedule, machine: &Machine) -> Option<MarchModel> {
        let coupling = schedule
            .is_ordered()
            .then(|| schedule.coupling(0..schedule.sweeps.len()))?;
        let (legs, mut kernels) = (legs(schedule), vec![(0, 0.0); schedule.kernels.len()]);
        for (index, leg) in legs.iter().enumerate() {
            let ids = || leg.sweeps.clone().map(SweepId::new);
            let is_written = |slot| ids().any(|id| schedule.written_by(id).any(|own| own == slot));
            for id in ids() {
                if let Work::Compute(kernel) = schedule.sweeps[id].work {
                    let Kernel { body, order, .. } = &schedule.kernels[kernel];
                    let mut axes: Vec<_> = order
                        .iter()
                        .copied()
                        .filter(|own| leg.coupling[own.axis] > 0)
                        .collect();
                    axes.sort_by_key(|own| leg.slant.is_some() && own.axis == X);
                    kernels[kernel] = (index, latency(body, &axes, is_written, machine));
                }
            }
        }
        let model = |leg: Leg| {
            let arrays = leg.slant.map_or(Vec::new(), |slant| {
                turn(schedule, &leg, slant, Region::EMPTY, true).1
            });
            LegModel { leg, arrays }
        };
        Some(MarchModel {
            coupling,
            legs: legs.into_iter().map(model).collect(),
            kernels,
        })
    }

    pub(super) fn course(&self, precision: Precision, plan: &Plan, part: Extent) -> Course {
        Course::new(plan, self.coupling, part.map(|n| n as i64), precision)
    }

    /// A march has columns in the place of tiles, and no wedges.
    pub(super) fn reshape(
        &self,
        precision: Precision,
        plan: &Plan,
        geometry: Geometry,
    ) -> Geometry {
        let course = self.course(precision, plan, geometry.part);
        let tile = by_axis(|axis| geometry.task[axis].min(course.column[axis] as f64));
        Geometry {
            strip: tile[X],
            tile,
            block: geometry.task,
            fused_steps: 1.0,
            ..geometry
        }
    }
}
