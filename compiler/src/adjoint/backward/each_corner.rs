//! The adjoint of a read in a source or a receiver whose element depends on both the point and the corner, as with a
//! computed index.
//!
//! Neither a sum over the corners of a point nor one over the points at a corner will do then. So the corners of a point
//! are kept apart, in the layers of a new data axis. Receivers fetch each corner's term and the indices that it has read,
//! and a scatter adds the terms there.

use super::points::Corners;
use super::reverser::Reverser;
use super::scatter::PendingScatter;
use crate::adjoint::builder::index_box::IndexBox;
use crate::program::{
    DataAxis, DataRange, Function, Graph, LOOKUP_AXES, Layers, Leaf, Lookup, MAX_DATA_AXES,
    MAX_DATA_LAYERS, Node, NodeId, Offset, Op, Precision, Version,
};
use crate::region::{AXES, Axis, Region};

/// The element that an input reads at a corner. Its nodes are those of the derived program.
struct ReadElement {
    version: Version,
    /// Is fixed on every axis of the grid.
    lookup: Lookup,
    /// By the position in `Lookup::counts`.
    steps: [Option<NodeId>; LOOKUP_AXES],
}

/// As a lookup takes its steps.
fn clamped(graph: &mut Graph, steps: NodeId, count: u32) -> NodeId {
    let zero = graph.number(0.0);
    let last = graph.number(f64::from(count - 1));
    let is_positive = graph.apply(Op::Less, &[zero, steps]);
    let steps = graph.select(is_positive, steps, zero);
    let is_inside = graph.apply(Op::Less, &[steps, last]);
    graph.select(is_inside, steps, last)
}

/// The index that an offset gives along an axis, less `first`.
fn index_from(graph: &mut Graph, axis: Axis, offset: Offset, first: i64) -> NodeId {
    let Some([times, plus, over]) = offset.terms() else {
        return graph.number((offset.of(0) - first) as f64);
    };
    let coordinate = graph.leaf(Leaf::Coordinate(axis));
    let multiple = graph.scaled(times as f64, coordinate);
    let numerator = graph.with_number(Op::Add, multiple, (plus - first * over) as f64);
    let quotient = graph.with_number(Op::Div, numerator, over as f64);
    graph.apply(Op::Floor, &[quotient])
}

impl Reverser<'_> {
    /// `input` is a lookup, or a read that may be shifted.
    pub(super) fn pull_back_by_each_corner(
        &mut self,
        input: NodeId,
        adjoint: NodeId,
        mut corners: Corners,
    ) {
        let program = self.primal.program;
        let element = self.element_read(input, corners.within.region);
        let field = program.field(self.field_of(element.version));
        let Some(is_own_corner) = self.keep_corners_apart(&mut corners) else {
            self.refusal = Some(format!(
                "cannot differentiate a source or a receiver that has so many layers and reads `{}` at an index of \
                 each corner; make its data axes shorter",
                field.name
            ));
            return;
        };
        let layers = corners
            .within
            .layers
            .off_grid(Some(program.root_set(corners.set)));

        let term = self.out.graph().only_where(Some(is_own_corner), adjoint);
        let sample = corners.sample(&mut self.out, term);
        let term = self.out.collect(sample, layers);
        // A receiver multiplies by the corner's weight. In f64, dividing by that gives a whole number back.
        let one = self.out.graph().number(1.0);
        let weight = self.sample_in_f64(corners, is_own_corner, one, layers);
        let mut steps = Vec::new();
        for at_corner in element.steps.into_iter().flatten() {
            let weighted = self.sample_in_f64(corners, is_own_corner, at_corner, layers);
            let graph = self.out.graph();
            let quotient = graph.apply(Op::Div, &[weighted, weight]);
            steps.push(graph.call(Function::Round, &[quotient]));
        }

        // Only work on the grid can reach ghost cells, and any one point will do for it.
        let over = if element.lookup.is_fixed_within(field) {
            self.out.off_grid(layers)
        } else {
            let mut on_grid = Layers::of(layers.ranges().iter().copied());
            on_grid.points = layers.points;
            IndexBox::new(Region::at([0; AXES]), on_grid)
        };
        self.scatter(vec![PendingScatter {
            version: element.version,
            lookup: element.lookup,
            steps,
            over,
            term,
        }]);
    }

    /// Gives a read of an f64 local over `layers`, which holds a sample of `value` where the condition holds.
    fn sample_in_f64(
        &mut self,
        corners: Corners,
        condition: NodeId,
        value: NodeId,
        layers: Layers,
    ) -> NodeId {
        let value = self.out.graph().only_where(Some(condition), value);
        let sample = corners.sample(&mut self.out, value);
        let precision = std::mem::replace(&mut self.out.precision, Precision::F64);
        let read = self.out.collect(sample, layers);
        self.out.precision = precision;
        read
    }

    /// `within` holds all corners.
    fn element_read(&mut self, input: NodeId, within: Region) -> ReadElement {
        let node = self.graph[input];
        let mut steps = [None; LOOKUP_AXES];
        let (read, offsets, mut lookup, reach) = match node {
            Node::Lookup(lookup, [read, ..]) => {
                for (position, &operand) in lookup.stepped_axes().zip(node.computed_operands()) {
                    let value = self.primal_value(operand);
                    steps[position] =
                        Some(clamped(self.out.graph(), value, lookup.counts[position]));
                }
                (read, lookup.least(), lookup, lookup.reach(&within))
            }
            _ => {
                let (read, offsets) = self.graph.split_shift(input);
                (read, offsets, Lookup::default(), offsets.reach(&within))
            }
        };
        let version = self.graph.version_read(read);
        let has_axis = self.primal.program.field(self.field_of(version)).axes();
        lookup.is_fixed = [true; AXES];
        for axis in Axis::all().filter(|&axis| has_axis[axis]) {
            lookup.first[axis] = reach.lo[axis] as i32;
            if reach.extent()[axis] == 1 {
                lookup.counts[axis] = 0;
                steps[axis] = None;
                continue;
            }
            let graph = self.out.graph();
            let mut terms = vec![index_from(graph, axis, offsets.0[axis], reach.lo[axis])];
            terms.extend(steps[axis]);
            lookup.counts[axis] = reach.extent()[axis] as u32;
            steps[axis] = Some(graph.sum(&terms));
        }
        ReadElement {
            version,
            lookup,
            steps,
        }
    }

    /// Adds a data axis with an index for each corner of a point, if there is room for it. Gives the condition that the
    /// present corner is that of the present layer.
    fn keep_corners_apart(&mut self, corners: &mut Corners) -> Option<NodeId> {
        let program = self.primal.program;
        // Along an axis, the indices of a point's corners differ modulo this.
        let width = program.point_sets[corners.set].interpolation.width() as u32;
        let graph = self.out.graph();
        let mut size = 1;
        let mut digits = Vec::new();
        for &axis in &program.grid.axes {
            let coordinate = graph.leaf(Leaf::Coordinate(axis));
            let digit = graph.with_number(Op::Call(Function::Modulo), coordinate, width.into());
            digits.push(graph.scaled(size.into(), digit));
            size *= width;
        }
        let layers = corners.within.layers;
        let count = layers.data_count() as u64 * u64::from(size);
        if layers.ranges().len() == MAX_DATA_AXES || count > MAX_DATA_LAYERS {
            return None;
        }

        let names = &mut self.out.draft.program.data_axis_names;
        let number = names.len() as u32;
        names.push(format!("corner.{number}"));
        let axis = DataAxis { number, size };
        corners.within.layers = layers.with_range(DataRange::whole(axis));
        let graph = self.out.graph();
        let sides = [graph.sum(&digits), graph.leaf(Leaf::DataCoordinate(axis))];
        Some(graph.apply(Op::Equal, &sides))
    }
}
