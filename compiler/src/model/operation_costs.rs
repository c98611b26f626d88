//! The model's costs of single operations. By these the scheduler weighs storing a value against computing it again, and
//! hopeless schedules are set aside before any kernel is lowered.

use crate::machine::{Cycles, LINE_BYTES, Machine};
use crate::plan::Plan;
use crate::program::{Op, Precision};
use crate::schedule::{OperationCosts, Scalar, Schedule};

/// For the machine's widest vectors, since the schedule is made before the plan has a width.
pub fn operation_costs(machine: &Machine, precision: Precision) -> OperationCosts {
    let bits = machine.isa.widest_bits();
    let throughput = machine.throughput(bits);
    // On each link between caches, a stored line is loaded to be written, evicted, and loaded again to be read.
    let inner_caches = &machine.caches[..machine.last_cache()];
    let cycles_per_line: f64 = inner_caches
        .iter()
        .map(|cache| 2.0 * cache.link.load + cache.link.evict)
        .sum();
    OperationCosts {
        load: throughput.load,
        operation: throughput.mixed,
        divide: throughput.divide(precision),
        buffer: throughput.store + cycles_per_line * f64::from(bits / 8) / LINE_BYTES as f64,
        cached_points: machine.share(machine.private_cache(), 1).0 / precision.bytes() as f64,
    }
}

/// A pass of a schedule, if the plan's threads did nothing but its arithmetic, at the machine's peak.
pub fn arithmetic_time(
    schedule: &Schedule,
    plan: &Plan,
    machine: &Machine,
    precision: Precision,
) -> Cycles {
    let mut operations = 0.0;
    let mut divides = 0.0;
    for sweep in schedule.sweeps.values() {
        for (consumer, frequency) in schedule.kernels_of(sweep) {
            let points = sweep.region.volume() * frequency;
            let feed = schedule.kernels[consumer].feed.iter();
            let producers = feed.flat_map(|feed| &feed.producers);
            for kernel in producers.map(|producer| producer.kernel).chain([consumer]) {
                for step in &schedule.kernels[kernel].body.steps {
                    match step {
                        Scalar::Apply(Op::Div | Op::Sqrt, _) => divides += points,
                        Scalar::Apply(..) => operations += points,
                        _ => {}
                    }
                }
            }
        }
    }
    let bits = machine.isa.widest_bits();
    let throughput = machine.throughput(bits);
    // The divider works beside the other pipes.
    let cycles = f64::max(
        operations * throughput.mixed,
        divides * throughput.divide(precision),
    );
    let lanes = f64::from(bits / 8) / precision.bytes() as f64;
    let threads = (plan.workers * plan.ranks()) as f64;
    Cycles(cycles / lanes / threads)
}
