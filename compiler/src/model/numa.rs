//! How much of a thread's memory lies on another NUMA node.
//!
//! A page goes to the node of the thread whose task touches it first, and neighbouring tasks go to neighbouring cores.
//! So only the pages in which the parts of two nodes meet are misplaced, but a huge page may hold whole planes.

use super::geometry::Geometry;
use super::segment::Model;
use crate::plan::Plan;
use crate::region::Axis;

const HUGE_PAGE_BYTES: f64 = (2 << 20) as f64;

/// How many times as long as a local line a thread's mean line takes.
pub(super) fn slowdown(model: &Model, plan: &Plan, geometry: &Geometry) -> f64 {
    let machine = model.machine;
    // Ranks on one machine have nodes of their own, as far as there are any.
    let nodes = (machine.memory.nodes * plan.workers)
        .div_ceil(model.sharing(plan))
        .min(plan.workers) as f64;
    let (mut left, mut stretch) = (nodes, model.program.precision.bytes() as f64);
    for axis in Axis::all() {
        let parts = left.min(plan.split[axis] as f64);
        left /= parts;
        // An axis that leaves some nodes to the next interleaves them.
        stretch *= if left > 1.0 {
            1.0
        } else {
            geometry.part[axis] / parts
        };
    }
    let remote = (1.0 - 1.0 / nodes) * (HUGE_PAGE_BYTES / stretch).min(1.0);
    1.0 + remote * (machine.memory.remote - 1.0)
}
