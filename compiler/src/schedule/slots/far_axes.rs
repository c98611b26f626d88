//! Finds the axes along which a point of a segment needs others at any distance. No halo can serve those.

use crate::flow::{Segment, SegmentKind};
use crate::program::{Node, Operation};
use crate::region::{AXES, Axis, by_axis};

pub fn far_axes(segment: &Segment) -> [bool; AXES] {
    let mut is_far = match segment.kind {
        SegmentKind::Projection(axes) => axes,
        _ => [false; AXES],
    };
    // Off the grid, each rank looks up or changes the points that it owns.
    let Some(first) = segment
        .operations
        .first()
        .filter(|first| !first.is_off_grid())
    else {
        return is_far;
    };
    for node in segment.graph.nodes() {
        if let Node::Lookup(lookup, _) = node {
            is_far =
                by_axis(|axis| is_far[axis] || lookup.is_fixed[axis] && lookup.counts[axis] > 1);
        }
    }
    if let Operation::Scatter {
        field,
        region,
        value,
        ..
    } = *first
    {
        let lookup = segment
            .graph
            .deposit(value)
            .expect("a scatter deposits")
            .lookup;
        let target = &segment.fields[field];
        for axis in Axis::all().filter(|&axis| target.axes()[axis]) {
            // Otherwise the rank that has a term also has the element that it goes to.
            let is_beyond =
                region.lo[axis] < target.span.lo[axis] || region.hi[axis] > target.span.hi[axis];
            let ratios =
                [&target.span, &segment.spans[0]].map(|span| segment.ratios.along(axis, span));
            is_far[axis] |= lookup.moves_along(axis) || is_beyond || ratios[0] != ratios[1];
        }
    }
    is_far
}
