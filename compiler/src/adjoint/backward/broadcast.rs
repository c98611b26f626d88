//! The adjoints of reads that many points share, or that skip points. The adjoint of a broadcast is a sum.
//!
//! | Read | Adjoint of `u` at `x` |
//! |---|---|
//! | A scalar | The sum of `a`, the read's adjoint, over all points |
//! | `u[5]` | At `x = 5`, the sum of `a` along the axis |
//! | `u[x/2]` | `a[2*x] + a[2*x+1]` |
//! | `u[2*x]` | `a[x/2]` where `x` is even |
//!
//! Sums along an axis are statements with a fixed order, so their bits do not depend on the plan.

use super::reverser::Reverser;
use super::term::AdjointTerm;
use crate::adjoint::builder::draft::DraftVersion;
use crate::program::{
    Beyond, Direction, FieldId, Graph, Leaf, Node, NodeId, Offset, Offsets, Op, Reduction, Scale,
};
use crate::region::{AXES, Axis, Point, Region, by_axis};

/// A part of an adjoint, moved to where a field can hold it.
struct MovedPart {
    /// After the move.
    region: Region,
    moved_by: Point,
    value: NodeId,
}

/// An offset on one axis alone.
fn along(axis: Axis, offset: Offset) -> Offsets {
    let mut offsets = Offsets::NONE;
    offsets.0[axis] = offset;
    offsets
}

/// Cuts a term's support, which may reach beyond a field of this span, into parts that do not overlap. Each is moved
/// just far enough to lie on the field: with 10 points, `-1..10` gives `-1..0` moved by 1, and `0..10`.
fn parts_within(graph: &mut Graph, term: &AdjointTerm, span: Region) -> Vec<MovedPart> {
    let size = span.extent();
    let hull = term.hull();
    let value = term.within_support(graph);
    // Space is tiled with copies of the field. These are the numbers of those that the hull meets.
    let [planes, rows, columns] = by_axis(|axis| {
        let copy_of = |index: i64| (index - span.lo[axis]).div_euclid(size[axis]);
        copy_of(hull.lo[axis])..=copy_of(hull.hi[axis] - 1)
    });
    let mut parts = Vec::new();
    for plane in planes {
        for row in rows.clone() {
            for column in columns.clone() {
                let origin = by_axis(|axis| [plane, row, column][axis] * size[axis]);
                let region = span.shifted(origin).intersect(&hull);
                if term
                    .support
                    .iter()
                    .all(|other| other.intersect(&region).is_empty())
                {
                    continue;
                }
                let moved_by = by_axis(|axis| {
                    (span.lo[axis] - region.lo[axis]).max(0)
                        - (region.hi[axis] - span.hi[axis]).max(0)
                });
                parts.push(MovedPart {
                    region: region.shifted(moved_by),
                    moved_by,
                    value: graph.shifted_by(value, moved_by.map(|by| -by)),
                });
            }
        }
    }
    parts
}

/// The adjoint of `operand` on `read`, given that of `operand[offsets]`. The part has been summed along the axes with a
/// fixed coordinate.
fn transposed(graph: &mut Graph, part: &MovedPart, offsets: Offsets, read: Region) -> AdjointTerm {
    let mut condition = None;
    // From a point of the operand to each point of the part that has read it.
    let mut readers = vec![Offsets::NONE];
    for axis in Axis::all() {
        let moved_by = part.moved_by[axis];
        let mut inverses = Vec::new();
        match offsets.0[axis] {
            Offset::By(by) => inverses.push(Offset::By((moved_by - i64::from(by)) as i32)),
            Offset::At(_) => inverses.push(Offset::At(part.region.lo[axis])),
            // Point `x` reads `y = (times * x + plus) / over`, rounded down. So the readers of `y` are
            // `x = (over * y + rest - plus) / times` for each `rest` below `over`, where that division is exact.
            Offset::Scaled(Scale { times, plus, over }) => {
                let [times, plus, over] = [times, plus, over].map(i64::from);
                if times > 1 {
                    let is_read = graph.is_congruent(axis, plus, times);
                    condition = graph.both(condition, Some(is_read));
                }
                for rest in 0..over {
                    let inverse = Offset::scaled(over, rest - plus + times * moved_by, times);
                    inverses.push(inverse.expect("a scale has an inverse"));
                }
            }
        }
        for outer in std::mem::take(&mut readers) {
            readers.extend(
                inverses
                    .iter()
                    .map(|&inverse| outer.then(along(axis, inverse))),
            );
        }
    }
    let terms: Vec<_> = readers
        .iter()
        .map(|&reader| graph.shifted(part.value, reader))
        .collect();
    AdjointTerm {
        condition,
        ..AdjointTerm::on(read, graph.sum(&terms))
    }
}

impl Reverser<'_> {
    /// The sum of an adjoint over all its points.
    pub(super) fn total(&mut self, term: &AdjointTerm) -> NodeId {
        let span = self.primal.program.span_covering(&term.hull());
        let mut sums = Vec::new();
        for part in parts_within(self.out.graph(), term, span) {
            sums.push(self.out.reduce(Reduction::Sum, part.region, part.value));
        }
        self.out.graph().sum(&sums)
    }

    /// Pulls `term` back through `operand[offsets]`, where some coordinate is fixed or scaled.
    pub(super) fn pull_back_broadcast(
        &mut self,
        operand: NodeId,
        offsets: Offsets,
        term: &AdjointTerm,
    ) {
        let span = self.primal.program.span_covering(&term.hull());
        for mut part in parts_within(self.out.graph(), term, span) {
            let read = offsets.reach(&part.region.shifted(part.moved_by.map(|by| -by)));
            let is_wide = by_axis(|axis| part.region.extent()[axis] > 1);
            let is_summed =
                by_axis(|axis| is_wide[axis] && matches!(offsets.0[axis], Offset::At(_)));

            let all_read_one_point = is_summed == is_wide && is_wide.contains(&true);
            if all_read_one_point && self.recurrence.is_none() {
                let total = self.out.reduce(Reduction::Sum, part.region, part.value);
                self.pull_back(operand, AdjointTerm::on(read, total));
                continue;
            }
            if offsets.is_scaled() || is_summed.contains(&true) {
                let ordered = match &self.recurrence {
                    Some(recurrence) => recurrence.axes.clone(),
                    None => Vec::new(),
                };
                let local = self.add_zeroed_local(span);
                part.value = self.write_local(local, part.region, part.value, true);
                for axis in Axis::all() {
                    if is_summed[axis] && ordered.iter().all(|direction| direction.axis != axis) {
                        self.sum_pairwise(&mut part, local, axis);
                    }
                }
                for &direction in ordered.iter().rev() {
                    if is_summed[direction.axis] {
                        let plane = self.plane_read(operand, offsets, direction.axis);
                        self.sum_in_order(&mut part, span, direction, plane);
                    }
                }
            }
            let adjoint = transposed(self.out.graph(), &part, offsets, read);
            self.pull_back(operand, adjoint);
        }
    }

    /// Outside a recurrence, the first [`write_local`](Self::write_local) clears the rest of it. An ordered block
    /// cannot do that, so there it is cleared before the block.
    fn add_zeroed_local(&mut self, span: Region) -> FieldId {
        let local = self.out.add_local(span, [false; AXES]);
        if self.recurrence.is_some() {
            self.out.at_depth(self.out.depth() - 1, |out| {
                out.clear(local);
            });
        }
        local
    }

    /// Gives a read of the local.
    fn write_local(
        &mut self,
        local: FieldId,
        region: Region,
        value: NodeId,
        is_first: bool,
    ) -> NodeId {
        if self.recurrence.is_some() {
            self.out.assign(local, region, value, false);
            self.out.draft.read(DraftVersion::Latest(local))
        } else {
            self.out.assign(local, region, value, is_first)
        }
    }

    /// Adds the upper half of a part to the lower one until one plane is left: 5 planes become 3, 2 and 1. The part is
    /// stored in `local`.
    fn sum_pairwise(&mut self, part: &mut MovedPart, local: FieldId, axis: Axis) {
        while part.region.extent()[axis] > 1 {
            let half = part.region.extent()[axis] / 2;
            let mut lower = part.region;
            lower.hi[axis] = lower.lo[axis] + half;
            part.region.hi[axis] -= half;

            let graph = self.out.graph();
            let distance = Offset::By(part.region.extent()[axis] as i32);
            let upper = graph.shifted(part.value, along(axis, distance));
            let sum = graph.apply(Op::Add, &[part.value, upper]);
            part.value = self.write_local(local, lower, sum, false);
        }
    }

    /// The plane of its field that a read with a fixed coordinate comes to.
    fn plane_read(&self, operand: NodeId, offsets: Offsets, axis: Axis) -> i64 {
        let Node::Leaf(Leaf::Read(version)) = self.graph[operand] else {
            unreachable!("a recurrence shifts only reads")
        };
        let field = self.primal.program.field(self.field_of(version));
        let fixed = offsets.0[axis].of(0);
        let source = field.source_of(axis, fixed);
        source.and_then(Beyond::point).unwrap_or(fixed)
    }

    /// Sums a part along an axis of an ordered block, whose planes the reversed block computes one by one.
    ///
    /// The `plane` that was read needs the sum of the planes after it before the others are done. So those after it and
    /// those before it each have a running sum.
    fn sum_in_order(
        &mut self,
        part: &mut MovedPart,
        span: Region,
        direction: Direction,
        plane: i64,
    ) {
        let axis = direction.axis;
        let all = part.region.lo[axis]..part.region.hi[axis];
        let mut terms = Vec::new();
        if all.contains(&plane) {
            terms.push(
                self.out
                    .graph()
                    .shifted(part.value, along(axis, Offset::At(plane))),
            );
        }
        for side in [
            all.start..plane.min(all.end),
            all.start.max(plane + 1)..all.end,
        ] {
            if side.is_empty() {
                continue;
            }
            part.region.lo[axis] = side.start;
            part.region.hi[axis] = side.end;
            let local = self.add_zeroed_local(span);
            let running = self.out.draft.read(DraftVersion::Latest(local));
            let graph = self.out.graph();
            let so_far = graph.shifted(running, along(axis, Offset::By(direction.sign() as i32)));
            let sum = graph.apply(Op::Add, &[so_far, part.value]);
            let running = self.write_local(local, part.region, sum, true);
            // The reversed block ends with the plane that the forward one began with.
            let last = Offset::At(direction.nth(&side, 0));
            terms.push(self.out.graph().shifted(running, along(axis, last)));
        }
        part.region.lo[axis] = direction.nth(&all, 0);
        part.region.hi[axis] = part.region.lo[axis] + 1;
        part.value = self.out.graph().sum(&terms);
    }
}
