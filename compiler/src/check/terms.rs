//! The graph under construction, with a summary of each node so that no check has to walk it.

use crate::program::{Boundary, Dimension, Field, Graph, Leaf, Node, NodeId, Offset, Offsets, Op, Statement};
use crate::region::{AXES, Axis, Point, by_axis};

/// The least and the greatest of some offsets along an axis.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub least: i16,
    pub most: i16,
}

impl Reach {
    fn join(a: Option<Reach>, b: Option<Reach>) -> Option<Reach> {
        match (a, b) {
            (Some(a), Some(b)) => Some(Reach { least: a.least.min(b.least), most: a.most.max(b.most) }),
            _ => a.or(b),
        }
    }

    fn shifted(reach: Option<Reach>, offset: Offset) -> Option<Reach> {
        let Offset::By(by) = offset else { return None };
        reach.map(|Reach { least, most }| Reach { least: least + by as i16, most: most + by as i16 })
    }

    pub fn farthest(self) -> i64 {
        self.least.abs().max(self.most.abs()).into()
    }
}

/// What a node depends on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// Of its reads and coordinates. `None` on an axis along which its value is the same everywhere.
    pub reach: [Option<Reach>; AXES],
    /// Of the reads that no boundary covers, and that must therefore stay inside the grid.
    pub uncovered: [Option<Reach>; AXES],
    /// A fixed coordinate that it reads on each axis, or 0.
    pub anchor: Point,
    pub coordinates: [bool; AXES],
    pub is_condition: bool,
    pub shifts: bool,
    pub fields: bool,
    pub time: bool,
    pub random: bool,
    /// It differs from one point of a point set to the next.
    pub per_point: bool,
    /// It holds a reduction or a sample.
    pub gathered: bool,
}

impl Summary {
    pub fn of_read(field: &Field) -> Summary {
        let reach = field.axes().map(|has| has.then(Reach::default));
        Summary {
            reach,
            uncovered: by_axis(|axis| reach[axis].filter(|_| field.boundary[axis] == Boundary::NONE)),
            fields: true,
            time: field.has(Dimension::Time),
            per_point: field.point_set().is_some(),
            ..Summary::default()
        }
    }

    pub fn of_coordinate(axis: Axis) -> Summary {
        let coordinates = by_axis(|each| each == axis);
        Summary { reach: coordinates.map(|is| is.then(Reach::default)), coordinates, ..Summary::default() }
    }

    /// The first axis along which the value varies.
    pub fn free_axis(&self) -> Option<Axis> {
        Axis::all().find(|&axis| self.reach[axis].is_some())
    }

    fn absorb(&mut self, other: &Summary) {
        for axis in Axis::all() {
            self.reach[axis] = Reach::join(self.reach[axis], other.reach[axis]);
            self.uncovered[axis] = Reach::join(self.uncovered[axis], other.uncovered[axis]);
            self.anchor[axis] = self.anchor[axis].max(other.anchor[axis]);
            self.coordinates[axis] |= other.coordinates[axis];
        }
        self.shifts |= other.shifts;
        self.fields |= other.fields;
        self.time |= other.time;
        self.random |= other.random;
        self.per_point |= other.per_point;
        self.gathered |= other.gathered;
    }

    fn shift(&mut self, offsets: Offsets) {
        for (axis, offset) in Axis::all().zip(offsets.0) {
            self.reach[axis] = Reach::shifted(self.reach[axis], offset);
            self.uncovered[axis] = Reach::shifted(self.uncovered[axis], offset);
            if let Offset::At(fixed) = offset {
                self.anchor[axis] = fixed;
            }
        }
        self.shifts = true;
    }
}

#[derive(Default)]
pub struct Terms {
    pub graph: Graph,
    summaries: Vec<Summary>,
}

impl Terms {
    pub fn summary(&self, id: NodeId) -> &Summary {
        &self.summaries[id.index()]
    }

    pub fn leaf(&mut self, leaf: Leaf, summary: Summary) -> NodeId {
        let id = self.graph.leaf(leaf);
        if id.index() == self.summaries.len() {
            self.summaries.push(summary);
        }
        id
    }

    /// Adds a node that has operands.
    pub fn add(&mut self, node: Node) -> NodeId {
        let id = self.graph.add(node);
        if id.index() == self.summaries.len() {
            // The last operand of a choice, a shift or a hold has the type of the whole.
            let (last, others) = node.operands().split_last().expect("a leaf is added with its summary");
            let mut summary = *self.summary(*last);
            others.iter().for_each(|&operand| summary.absorb(self.summary(operand)));
            match node {
                Node::Apply(op, _) => summary.is_condition |= is_comparison(op),
                Node::Shift(_, offsets) => summary.shift(offsets),
                Node::Leaf(_) | Node::Hold(_) => {}
            }
            self.summaries.push(summary);
        }
        id
    }

    /// A graph of only what the statements use, to which it moves them.
    pub fn extract_for(self, statements: &mut [Statement]) -> Graph {
        // The old tables go before the new ones grow, which lowers the peak of memory.
        let nodes = self.graph.nodes().to_vec();
        drop(self);
        let mut live = vec![false; nodes.len()];
        statements.iter().filter_map(Statement::operation).for_each(|operation| live[operation.value().index()] = true);
        for (index, node) in nodes.iter().enumerate().rev() {
            if live[index] {
                node.operands().iter().for_each(|operand| live[operand.index()] = true);
            }
        }
        let mut graph = Graph::default();
        let mut moved = vec![NodeId(0); nodes.len()];
        for (index, node) in nodes.iter().enumerate().filter(|(index, _)| live[*index]) {
            moved[index] = graph.add(node.map_operands(|operand| moved[operand.index()]));
        }
        for operation in statements.iter_mut().filter_map(Statement::operation_mut) {
            *operation.value_mut() = moved[operation.value().index()];
        }
        graph
    }
}

pub fn is_comparison(op: Op) -> bool {
    matches!(op, Op::Less | Op::LessEqual | Op::Equal | Op::NotEqual)
}
