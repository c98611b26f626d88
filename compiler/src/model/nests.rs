//! The loop nests of an ordered segment, as the model sees them before any plan.

use super::recurrence::recurrence_cycles;
use crate::machine::Machine;
use crate::program::Direction;
use crate::region::{Point, X};
use crate::schedule::{Kernel, Schedule, Work};
use crate::traversal::wavefront::{OrderedNest, SlabArray, ordered_nests, slab_arrays};

/// What is known of a wavefront traversal before any plan.
pub struct WavefrontModel {
    /// The segment's: see [`Schedule::coupling`].
    pub coupling: Point,
    pub(super) nests: Vec<NestModel>,
    /// One for each kernel of the schedule.
    pub(super) kernels: Vec<OrderedKernel>,
}

pub(super) struct NestModel {
    pub nest: OrderedNest,
    /// Those of its slab. Empty if it has none.
    pub arrays: Vec<SlabArray>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct OrderedKernel {
    /// The index of the nest that runs it.
    pub nest: usize,
    /// From one plane to the next. 0 if it does not wait for the plane before.
    pub recurrence_cycles: f64,
}

impl WavefrontModel {
    pub(super) fn new(schedule: &Schedule, machine: &Machine) -> WavefrontModel {
        let mut kernels = vec![OrderedKernel::default(); schedule.kernels.len()];
        let mut nests = Vec::new();
        for (index, nest) in ordered_nests(schedule).into_iter().enumerate() {
            for id in nest.sweep_ids() {
                let Work::Compute(kernel) = schedule.sweeps[id].work else {
                    continue;
                };
                let body = &schedule.kernels[kernel].body;
                let axes = loop_order(&schedule.kernels[kernel], &nest);
                let is_written = |slot| nest.writes(schedule, slot);
                kernels[kernel] = OrderedKernel {
                    nest: index,
                    recurrence_cycles: recurrence_cycles(body, &axes, is_written, machine),
                };
            }
            let arrays = slab_arrays(schedule, &nest);
            nests.push(NestModel { nest, arrays });
        }
        WavefrontModel {
            coupling: schedule.coupling(0..schedule.sweeps.len()),
            nests,
            kernels,
        }
    }

    pub fn has_slabs(&self) -> bool {
        self.nests.iter().any(|of| of.nest.hyperplane.is_some())
    }
}

/// The axes along which a kernel's planes depend on each other, outermost first, as the traversal nests them.
fn loop_order(kernel: &Kernel, nest: &OrderedNest) -> Vec<Direction> {
    let mut axes = kernel.order.clone();
    axes.retain(|direction| nest.coupling[direction.axis] > 0);
    if nest.hyperplane.is_some() {
        // A slab goes along the row innermost, whatever the program's order.
        axes.sort_by_key(|direction| direction.axis == X);
    }
    axes
}
