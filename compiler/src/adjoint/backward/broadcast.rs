//! The adjoints of reads that many points share, or that skip points. The adjoint of a broadcast is a sum.
//!
//! | Read | Adjoint of `u` at `x` |
//! |---|---|
//! | A scalar | The sum of `a`, the read's adjoint, over all points |
//! | A field that lacks some axes | The sum of `a` along those |
//! | `u[5]` | At `x = 5`, the sum of `a` along the axis |
//! | `u[x/2]` | `a[2*x] + a[2*x+1]` |
//! | `u[2*x]` | `a[x/2]` where `x` is even |
//!
//! Sums are exact, so their bits do not depend on the plan. An ordered block can hold no reduction, so there they are
//! assignments with a fixed order.

use super::reverser::Reverser;
use super::term::{AdjointTerm, MovedPart};
use crate::adjoint::builder::draft::DraftVersion;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::reductions::Kept;
use crate::program::{
    Beyond, Direction, FieldId, Graph, Layers, Leaf, Node, NodeId, Offset, Offsets, Op, Reduction,
    Scale,
};
use crate::region::{AXES, Axis, Region, by_axis};

/// An offset on one axis alone.
fn along(axis: Axis, offset: Offset) -> Offsets {
    let mut offsets = Offsets::NONE;
    offsets.0[axis] = offset;
    offsets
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
            Offset::At(_) => inverses.push(Offset::At(part.indices.region.lo[axis])),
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
        ..AdjointTerm::on(part.indices.on(read), graph.sum(&terms))
    }
}

impl Reverser<'_> {
    /// Boxes that a field can hold, with the term's value on each.
    pub(super) fn parts_of(&mut self, term: &AdjointTerm) -> Vec<MovedPart> {
        let span = self.primal.program.span_covering(&term.hull());
        term.parts_within(self.out.graph(), span)
    }

    /// The sum of an adjoint over all its points and layers.
    pub(super) fn total(&mut self, term: &AdjointTerm) -> NodeId {
        self.total_in_layers(term, Layers::default()).value
    }

    /// The sums of an adjoint along all axes but those of `kept`, as a term off the grid.
    pub(super) fn total_in_layers(&mut self, term: &AdjointTerm, kept: Layers) -> AdjointTerm {
        let mut sums = Vec::new();
        for part in self.parts_of(term) {
            let kept = Kept::only_layers(kept);
            sums.push(
                self.out
                    .reduce_onto(Reduction::Sum, part.indices, kept, part.value),
            );
        }
        AdjointTerm::on(self.out.off_grid(kept), self.out.graph().sum(&sums))
    }

    /// Pulls `term` back through `operand[offsets]`, where some coordinate is fixed or scaled.
    pub(super) fn pull_back_broadcast(
        &mut self,
        operand: NodeId,
        offsets: Offsets,
        term: &AdjointTerm,
    ) {
        let span = self.primal.program.span_covering(&term.hull());
        for mut part in term.parts_within(self.out.graph(), span) {
            let read = offsets.reach(&part.original_region());
            let is_wide = by_axis(|axis| part.indices.region.extent()[axis] > 1);
            let is_summed =
                by_axis(|axis| is_wide[axis] && matches!(offsets.0[axis], Offset::At(_)));
            if self.recurrence.is_some() {
                if offsets.is_scaled() || is_summed.contains(&true) {
                    self.sum_in_block(&mut part, span, is_summed, operand, offsets);
                }
            } else if is_summed.contains(&true) {
                let all_read_one_point = is_summed == is_wide;
                let kept = Kept {
                    axes: is_summed.map(|is_summed| !is_summed && !all_read_one_point),
                    span,
                    layers: self.variation_of(operand).within(&term.layers),
                };
                part.value = self
                    .out
                    .reduce_onto(Reduction::Sum, part.indices, kept, part.value);
                part.indices.layers = kept.layers;
                if all_read_one_point {
                    self.pull_back(operand, AdjointTerm::on(part.indices.on(read), part.value));
                    continue;
                }
            } else if offsets.is_scaled() {
                part.value = self.out.stage(span, part.indices, part.value);
            }
            let adjoint = transposed(self.out.graph(), &part, offsets, read);
            self.pull_back(operand, adjoint);
        }
    }

    /// In a recurrence, stores a part and sums it along some axes. It is the adjoint of `operand[offsets]`.
    fn sum_in_block(
        &mut self,
        part: &mut MovedPart,
        span: Region,
        is_summed: [bool; AXES],
        operand: NodeId,
        offsets: Offsets,
    ) {
        let ordered = self
            .recurrence
            .as_ref()
            .expect("a block is reversed")
            .axes
            .clone();
        let local = self.add_zeroed_local(part.indices.on(span));
        part.value = self.write_local(local, part.indices, part.value);
        for axis in Axis::all() {
            if is_summed[axis] && ordered.iter().all(|direction| direction.axis != axis) {
                self.sum_pairwise(part, local, axis);
            }
        }
        for &direction in ordered.iter().rev() {
            if is_summed[direction.axis] {
                let plane = self.plane_read(operand, offsets, direction.axis);
                self.sum_in_order(part, span, direction, plane);
            }
        }
    }

    /// It is cleared before the ordered block that is being written.
    pub(super) fn add_zeroed_local(&mut self, whole: IndexBox) -> FieldId {
        let local = self.out.add_local(whole, [false; AXES]);
        self.out.at_depth(self.out.depth() - 1, |out| {
            out.clear(local);
        });
        local
    }

    /// Gives a read of the local.
    pub(super) fn write_local(&mut self, local: FieldId, on: IndexBox, value: NodeId) -> NodeId {
        self.out.assign(local, on, value, false);
        self.out.draft.read(DraftVersion::Latest(local))
    }

    /// Adds the upper half of a part to the lower one until one plane is left: 5 planes become 3, 2 and 1. The part is
    /// stored in `local`.
    fn sum_pairwise(&mut self, part: &mut MovedPart, local: FieldId, axis: Axis) {
        while part.indices.region.extent()[axis] > 1 {
            let half = part.indices.region.extent()[axis] / 2;
            let mut lower = part.indices;
            lower.region.hi[axis] = lower.region.lo[axis] + half;
            part.indices.region.hi[axis] -= half;

            let graph = self.out.graph();
            let distance = Offset::By(part.indices.region.extent()[axis] as i32);
            let upper = graph.shifted(part.value, along(axis, distance));
            let sum = graph.apply(Op::Add, &[part.value, upper]);
            part.value = self.write_local(local, lower, sum);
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
        let all = part.indices.region.along(axis);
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
            part.indices.region.lo[axis] = side.start;
            part.indices.region.hi[axis] = side.end;
            let local = self.add_zeroed_local(part.indices.on(span));
            let running = self.out.draft.read(DraftVersion::Latest(local));
            let graph = self.out.graph();
            let so_far = graph.shifted(running, along(axis, Offset::By(direction.sign() as i32)));
            let sum = graph.apply(Op::Add, &[so_far, part.value]);
            let running = self.write_local(local, part.indices, sum);
            // The reversed block ends with the plane that the forward one began with.
            let last = Offset::At(direction.nth(&side, 0));
            terms.push(self.out.graph().shifted(running, along(axis, last)));
        }
        part.indices.region.lo[axis] = direction.nth(&all, 0);
        part.indices.region.hi[axis] = part.indices.region.lo[axis] + 1;
        part.value = self.out.graph().sum(&terms);
    }
}
