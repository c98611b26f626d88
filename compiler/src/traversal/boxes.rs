//! Cuts boxes into smaller ones.

use crate::layout::Layout;
use crate::machine::line_points;
use crate::plan::Plan;
use crate::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};

/// Visits a box in parts of these extents, where `None` is the whole axis.
pub fn for_each_part(whole: &Region, extents: [Option<i64>; AXES], mut visit: impl FnMut(&Region)) {
    let extent: Point = by_axis(|axis| extents[axis].unwrap_or(whole.hi[axis] - whole.lo[axis]));
    let starts = |axis: Axis| (whole.lo[axis]..whole.hi[axis]).step_by(extent[axis] as usize);
    for z in starts(Z) {
        for y in starts(Y) {
            for x in starts(X) {
                visit(&Region::of_size(extent).shifted([z, y, x]).intersect(whole));
            }
        }
    }
}

/// Visits a box strip by strip, for the planes of one register block at a time. The rows of a strip are short enough
/// to stay in L1 until the rows after them have read them.
#[inline]
pub fn for_each_strip(
    region: &Region,
    plan: &Plan,
    layout: &Layout,
    mut visit: impl FnMut(&Region),
) {
    if plan.strip == 0 || region.extent()[X] <= plan.strip {
        return visit(region);
    }
    let mut aligned = *region;
    aligned.lo[X] = aligned_down(region.lo[X], X, plan, layout);
    let extents = [Some(plan.unroll[Z]), None, Some(plan.strip)];
    for_each_part(&aligned, extents, |strip| {
        let strip = strip.intersect(region);
        // A line of the layout holds two strips of a wider segment, so the first may lie before the box.
        if !strip.is_empty() {
            visit(&strip);
        }
    });
}

/// Moves a cut to where the main sweep has a whole register block, or in x a whole cache line.
pub(super) fn aligned_down(cut: i64, axis: Axis, plan: &Plan, layout: &Layout) -> i64 {
    let unit = if axis == X {
        line_points(layout.precision)
    } else {
        plan.unroll[axis]
    };
    cut - (cut - layout.anchor[axis]).rem_euclid(unit)
}
