//! The costs by which lowering chooses between instructions that give the same bits.

use crate::machine::Machine;
use crate::schedule::Schedule;
use crate::vector::{DivisionCosts, LookupCosts, LoweringCosts, PipelineCosts};

/// Typical of the cores that have AVX2. The order of a turn changes little with these, so none of them is measured.
const PIPELINE: PipelineCosts = PipelineCosts {
    issue_width: 3,
    reorder_buffer: 96,
    divide_interval: 5,
    divide_latency: 16,
    multiply_latency: 4,
    align_latency: 4,
    estimate_latency: 8,
    other_latency: 3,
};

/// What a lane that is loaded by itself adds to a loop, in cycles. Alone it takes a little over one on any core, but its
/// instructions overlap with arithmetic. Those of a gather that is as slow come from microcode, and do not.
const LOADED_LANE: f64 = 0.85;

pub(super) fn lookup_costs(machine: &Machine) -> LookupCosts {
    let widest = machine.throughput(machine.isa.widest_bits());
    LookupCosts {
        gathered_lane: widest.gathered_lane(),
        loaded_lane: LOADED_LANE,
        permute: widest.shuffle.max(3.0 * widest.logic),
    }
}

/// For the kernels of one segment.
pub fn lowering_costs(machine: &Machine, schedule: &Schedule) -> LoweringCosts {
    let widest = machine.throughput(machine.isa.widest_bits());
    // An ordered block waits for each quotient, so a second way to divide would only lengthen its chain.
    let divider = if schedule.is_ordered() {
        0.0
    } else {
        widest.divide_f64 / widest.mixed
    };
    LoweringCosts {
        split_load: 2.0,
        division: DivisionCosts {
            divider,
            divide_in_pipes: 3.0,
            iteration_in_pipes: 14.0,
            pipe_utilization: machine.fitted.pipe_utilization,
        },
        pipeline: PIPELINE,
        lookup: lookup_costs(machine),
    }
}
