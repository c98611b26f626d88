//! How much of a thread's memory lies on another NUMA node.
//!
//! A page goes to the node of the thread whose task touches it first, and neighbouring tasks go to neighbouring cores.
//! So only the pages in which the parts of two nodes meet are misplaced, but a huge page may hold whole planes.

use super::geometry::Geometry;
use super::segment::Model;
use crate::machine::Bytes;
use crate::plan::Plan;
use crate::region::Axis;

const HUGE_PAGE: Bytes = Bytes((2 << 20) as f64);

/// How many times as long as a local line a thread's mean line takes.
pub(super) fn slowdown(model: &Model, plan: &Plan, geometry: &Geometry) -> f64 {
    let memory = &model.machine.memory;
    // Ranks on one machine have nodes of their own, as far as there are any.
    let nodes = (memory.nodes * plan.workers)
        .div_ceil(model.sharing(plan))
        .min(plan.workers) as f64;

    // The contiguous memory that one node has. The outermost axes go to different nodes first.
    let mut stretch = model.element_size();
    let mut nodes_left = nodes;
    for axis in Axis::all() {
        let parts = nodes_left.min(plan.split[axis] as f64);
        nodes_left /= parts;
        // An axis that leaves some nodes to the next interleaves them, so it adds nothing.
        if nodes_left <= 1.0 {
            stretch = stretch * (geometry.part[axis] / parts);
        }
    }
    let in_shared_pages = (HUGE_PAGE / stretch).min(1.0);
    let remote = (1.0 - 1.0 / nodes) * in_shared_pages;
    1.0 + remote * (memory.remote - 1.0)
}
