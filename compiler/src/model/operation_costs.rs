//! The model's costs of single operations, by which the scheduler weighs storing a value against computing it again.

use crate::machine::{LINE_BYTES, Machine};
use crate::program::Precision;
use crate::schedule::OperationCosts;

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
