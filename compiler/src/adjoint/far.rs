//! The adjoints of reads that many points share: uniform values, fixed coordinates and scaled indices.
//!
//! Sums along an axis are statements with a fixed order, so their bits do not depend on the plan.

use super::draft::Origin;
use super::reverser::Reverser;
use super::term::Term;
use crate::program::{
    Beyond, Direction, FieldId, Leaf, Node, NodeId, Offset, Offsets, Op, Reduction, Scale,
};
use crate::region::{AXES, Axis, Point, Region, by_axis};

/// A part of an adjoint, moved to where a field can hold it.
struct Part {
    region: Region,
    moved_by: Point,
    value: NodeId,
}

fn along(axis: Axis, offset: Offset) -> Offsets {
    Offsets(by_axis(
        |own| if own == axis { offset } else { Offset::By(0) },
    ))
}

impl Reverser<'_> {
    /// Parts that do not overlap, and together hold all of the term.
    fn parts(&mut self, term: &Term, size: Point) -> Vec<Part> {
        let (hull, value, graph) = (term.hull(), term.gated(self.out.graph()), self.out.graph());
        let [planes, rows, columns] = by_axis(|axis| {
            hull.lo[axis].div_euclid(size[axis])..=(hull.hi[axis] - 1).div_euclid(size[axis])
        });
        let (rows, columns) = (&rows, &columns);
        let copies = planes.flat_map(|z| {
            rows.clone()
                .flat_map(move |y| columns.clone().map(move |x| [z, y, x]))
        });
        let regions = copies.map(|copy| {
            Region::of_size(size)
                .shifted(by_axis(|axis| copy[axis] * size[axis]))
                .intersect(&hull)
        });
        let part = |region: Region| {
            let moved_by =
                by_axis(|axis| (-region.lo[axis]).max(0) - (region.hi[axis] - size[axis]).max(0));
            Part {
                region: region.shifted(moved_by),
                moved_by,
                value: graph.moved(value, moved_by.map(|by| -by)),
            }
        };
        regions
            .filter(|region| {
                term.support
                    .iter()
                    .any(|own| !own.intersect(region).is_empty())
            })
            .map(part)
            .collect()
    }

    /// The size of a field for a term, which may reach a little beyond it.
    fn size_for(&self, term: &Term) -> Point {
        self.from.forward.size_round(&term.hull())
    }

    /// The sum of an adjoint over all its points.
    pub fn total(&mut self, term: &Term) -> NodeId {
        let parts = self.parts(term, self.size_for(term));
        let sums: Vec<_> = parts
            .into_iter()
            .map(|part| self.out.reduce(Reduction::Sum, part.region, part.value))
            .collect();
        self.out.graph().sum(sums)
    }

    /// Goes on below a shift with a fixed or a scaled offset.
    pub fn pull_far(&mut self, operand: NodeId, offsets: Offsets, term: &Term) {
        let size = self.size_for(term);
        for Part {
            mut region,
            moved_by,
            mut value,
        } in self.parts(term, size)
        {
            let read = offsets.reach(&region.shifted(moved_by.map(|by| -by)));
            let is_wide = by_axis(|axis| region.extent()[axis] > 1);
            let is_summed =
                by_axis(|axis| is_wide[axis] && matches!(offsets.0[axis], Offset::At(_)));
            if is_summed == is_wide && is_wide.contains(&true) && self.sweep.is_none() {
                let total = self.out.reduce(Reduction::Sum, region, value);
                self.pull(operand, Term::on(read, total));
                continue;
            }
            if offsets.is_scaled() || is_summed.contains(&true) {
                value = self.summed(value, &mut region, size, is_summed, (operand, offsets));
            }
            let (graph, mut gate) = (self.out.graph(), None);
            let mut all = vec![Offsets::NONE];
            for axis in Axis::all() {
                let inverses = match offsets.0[axis] {
                    Offset::By(by) => {
                        vec![Some(Offset::By((moved_by[axis] - i64::from(by)) as i32))]
                    }
                    Offset::At(_) => vec![Some(Offset::At(region.lo[axis]))],
                    Offset::Scaled(Scale { times, plus, over }) => {
                        let [times, plus, over] = [times, plus, over].map(i64::from);
                        let is_read = (times > 1).then(|| graph.congruent(axis, plus, times));
                        gate = graph.both(gate, is_read);
                        (0..over)
                            .map(|next| {
                                Offset::scaled(over, next - plus + times * moved_by[axis], times)
                            })
                            .collect()
                    }
                };
                let with =
                    |inverse: Option<Offset>| along(axis, inverse.expect("a scale has an inverse"));
                all = all
                    .iter()
                    .flat_map(|outer| inverses.iter().map(|&own| outer.then(with(own))))
                    .collect();
            }
            let terms: Vec<_> = all
                .into_iter()
                .map(|inverse| graph.shifted(value, inverse))
                .collect();
            let value = graph.sum(terms);
            self.pull(
                operand,
                Term {
                    gate,
                    ..Term::on(read, value)
                },
            );
        }
    }

    /// A local that is 0 to begin with. In a sweep that is done before the block.
    fn start_local(
        &mut self,
        size: Point,
        region: Region,
        value: impl FnOnce(&mut Self, NodeId) -> NodeId,
    ) -> (FieldId, NodeId) {
        let local = self.out.local(size, [false; AXES]);
        if self.sweep.is_some() {
            self.out.depth -= 1;
            self.out.clear(local);
            self.out.depth += 1;
        }
        let present = self.out.graph().read(Origin::Present(local).version());
        let value = value(self, present);
        (local, self.write_local(local, region, value, true))
    }

    fn write_local(
        &mut self,
        local: FieldId,
        region: Region,
        value: NodeId,
        is_first: bool,
    ) -> NodeId {
        let made = self
            .out
            .assign(local, region, value, is_first && self.sweep.is_none());
        if self.sweep.is_some() {
            self.out.graph().read(Origin::Present(local).version())
        } else {
            made
        }
    }

    /// Stores `value`, and sums it along some axes. The sums are read on what is left of `region`.
    fn summed(
        &mut self,
        value: NodeId,
        region: &mut Region,
        size: Point,
        axes: [bool; AXES],
        read: (NodeId, Offsets),
    ) -> NodeId {
        let swept = self
            .sweep
            .as_ref()
            .map_or(Vec::new(), |sweep| sweep.axes.clone());
        let (local, mut sums) = self.start_local(size, *region, |_, _| value);
        for axis in
            Axis::all().filter(|&axis| axes[axis] && swept.iter().all(|own| own.axis != axis))
        {
            while region.extent()[axis] > 1 {
                let (half, mut lower) = (region.extent()[axis] / 2, *region);
                (lower.hi[axis], region.hi[axis]) = (lower.lo[axis] + half, region.hi[axis] - half);
                let upper = self
                    .out
                    .graph()
                    .shifted(sums, along(axis, Offset::By(region.extent()[axis] as i32)));
                let both = self.out.graph().apply(Op::Add, &[sums, upper]);
                sums = self.write_local(local, lower, both, false);
            }
        }
        for &direction in swept.iter().rev().filter(|own| axes[own.axis]) {
            sums = self.summed_in_order(sums, region, size, direction, read);
        }
        sums
    }

    /// Along a swept axis, the plane that was read needs the sum of the planes after it before the others are done. So
    /// those after it and those before it each have a running sum.
    fn summed_in_order(
        &mut self,
        value: NodeId,
        region: &mut Region,
        size: Point,
        direction: Direction,
        (operand, offsets): (NodeId, Offsets),
    ) -> NodeId {
        let Node::Leaf(Leaf::Read(version)) = self.graph[operand] else {
            unreachable!("a sweep shifts only reads")
        };
        let (axis, field) = (
            direction.axis,
            self.from.forward.field(self.field_of(version)),
        );
        let fixed = offsets.0[axis].of(0);
        let plane = field.boundary[axis]
            .at(fixed, field.size[axis])
            .and_then(Beyond::point)
            .unwrap_or(fixed);
        let whole = region.lo[axis]..region.hi[axis];
        let at = |this: &mut Self, value, index| {
            this.out
                .graph()
                .shifted(value, along(axis, Offset::At(index)))
        };
        let mut terms = Vec::from_iter(whole.contains(&plane).then(|| at(self, value, plane)));
        for side in [
            whole.start..plane.min(whole.end),
            whole.start.max(plane + 1)..whole.end,
        ] {
            if !side.is_empty() {
                (region.lo[axis], region.hi[axis]) = (side.start, side.end);
                let (_, running) = self.start_local(size, *region, |this, own| {
                    let so_far = this
                        .out
                        .graph()
                        .shifted(own, along(axis, Offset::By(direction.sign() as i32)));
                    this.out.graph().apply(Op::Add, &[so_far, value])
                });
                terms.push(at(self, running, direction.nth(&side, 0)));
            }
        }
        region.lo[axis] = direction.nth(&whole, 0);
        region.hi[axis] = region.lo[axis] + 1;
        self.out.graph().sum(terms)
    }
}
