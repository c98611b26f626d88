//! Finds the axes along which the adjoints of an expression can be taken as periodic.
//!
//! For a periodic `u` of `n` points, `v = u[x+1]` reads the ghost cell at `n`. Folding that back would give a second
//! statement, in which point 0 reads the far end. If the adjoint of `v` is periodic too, `v.adjoint[x-1]` on `0..n`
//! says it all, and every read stays near.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::reverser::Reverser;
use super::term::AdjointTerm;
use crate::adjoint::calculus::paths::is_uniform;
use crate::program::{Field, Leaf, Node, NodeId, Offset, Version};
use crate::region::{AXES, Axis, Region};

/// The points over which the adjoints of an expression's nodes are defined.
pub struct AdjointDomain {
    /// The span of a local that holds one of them. Along a periodic axis, that is one period.
    pub span: Region,
    pub is_periodic: [bool; AXES],
}

/// Whether a leaf has the same value a period further along an axis.
pub fn repeats_along<'a>(
    leaf: Leaf,
    axis: Axis,
    period: &Range<i64>,
    field_of: impl Fn(Version) -> &'a Field,
) -> bool {
    match leaf {
        Leaf::Read(version) => {
            let field = field_of(version);
            !field.axes()[axis]
                || field.boundary[axis].is_periodic() && field.span.along(axis) == *period
        }
        Leaf::Coordinate(other) => other != axis,
        Leaf::DataCoordinate(_) | Leaf::PointIndex => true,
        leaf => is_uniform(leaf),
    }
}

impl Reverser<'_> {
    /// For an expression with these active nodes, which is evaluated where `seed` is.
    pub(super) fn domain_of(&self, active: &[NodeId], seed: &AdjointTerm) -> AdjointDomain {
        let region = &seed.hull();
        let mut domain = AdjointDomain {
            span: self.primal.program.span_covering(region),
            is_periodic: [false; AXES],
        };
        // A periodic adjoint may need a local, which would have the whole grid for each point of a set.
        if self.recurrence.is_some()
            || seed.layers.points.is_some()
            || !domain.span.contains(region)
        {
            return domain;
        }
        for axis in Axis::all() {
            let Some(period) = self.period_of_shifted(active, axis) else {
                continue;
            };
            let radius = self.radius(active, axis);
            let room_below = region.lo[axis] - period.start;
            let room_above = period.end - region.hi[axis];
            let passes_an_end = room_below < radius || room_above < radius;
            if room_below >= 0 && room_above >= 0 && passes_an_end {
                domain.span.lo[axis] = period.start;
                domain.span.hi[axis] = period.end;
                domain.is_periodic[axis] = true;
            }
        }
        domain
    }

    /// The period along an axis, if all that stands under the active shifts repeats with one. A single read that is
    /// shifted only along other axes does not count.
    fn period_of_shifted(&self, active: &[NodeId], axis: Axis) -> Option<Range<i64>> {
        let mut shifted = Vec::new();
        for &id in active {
            if let Node::Shift(operand, _) = self.graph[id]
                && (self.distance(id, axis) > 0 || !matches!(self.graph[operand], Node::Leaf(_)))
            {
                shifted.push(operand);
            }
        }
        let nodes = self.graph.below_all(&shifted);
        let field_of = |version| self.primal.program.field(self.field_of(version));
        let period = nodes.iter().find_map(|&id| match self.graph[id] {
            Node::Leaf(Leaf::Read(version)) if field_of(version).axes()[axis] => {
                Some(field_of(version).span.along(axis))
            }
            _ => None,
        })?;
        let all_repeat = nodes.iter().all(|&id| match self.graph[id] {
            Node::Leaf(leaf) => repeats_along(leaf, axis, &period, field_of),
            Node::Shift(_, offsets) => matches!(offsets.0[axis], Offset::By(_)),
            _ => true,
        });
        all_repeat.then_some(period)
    }

    /// The largest sum of the distances of nested active shifts along an axis.
    fn radius(&self, active: &[NodeId], axis: Axis) -> i64 {
        let mut radii = FxHashMap::<NodeId, i64>::default();
        for &id in active.iter().rev() {
            let radius = radii.get(&id).copied().unwrap_or(0) + self.distance(id, axis);
            for &operand in self.graph[id].operands() {
                let largest = radii.entry(operand).or_default();
                *largest = radius.max(*largest);
            }
        }
        radii.into_values().max().unwrap_or(0)
    }

    /// How far a node translates its operand along an axis. It is 0 for all but a shift.
    fn distance(&self, id: NodeId, axis: Axis) -> i64 {
        let (_, offsets) = self.graph.split_shift(id);
        match offsets.0[axis] {
            Offset::By(by) => i64::from(by.abs()),
            _ => 0,
        }
    }
}
