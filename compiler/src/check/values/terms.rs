//! The graph under construction, with a summary of each node and the restrictions of its terms.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::axes::AxisSet;
use super::deferred::Deferred;
use super::restriction::{Restriction, RestrictionId, Restrictions};
use super::summary::NodeSummary;
use super::value::{GraphTerm, Type, Value, truth_bits};
use crate::check::names::Callee;
use crate::check::values::Parts;
use crate::program::{Function, Graph, Grid, Leaf, Node, NodeId, Offset, Offsets, Op, PointSetId};
use crate::region::{Axis, by_axis};

/// A summary takes the memory of about so many nodes.
const NODES_PER_SUMMARY: usize = 4;

#[derive(Default)]
pub struct TermGraph {
    graph: Graph,
    /// For each node, its index in `summaries`.
    summary_indices: Vec<u32>,
    /// Summaries are large and most nodes share theirs, so each is kept once.
    summaries: IndexSet<NodeSummary, FxBuildHasher>,
    restrictions: Restrictions,
    /// By the index in `Value::Complex`.
    parts: Vec<Parts>,
    /// By the number in a `Leaf::Uniform`, which has no other use before the arithmetic is fixed.
    deferred: IndexSet<Deferred, FxBuildHasher>,
}

impl TermGraph {
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn into_nodes(self) -> Vec<Node> {
        self.graph.nodes().to_vec()
    }

    pub fn node(&self, id: NodeId) -> Node {
        self.graph[id]
    }

    pub fn summary(&self, id: NodeId) -> &NodeSummary {
        &self.summaries[self.summary_indices[id.index()] as usize]
    }

    pub fn restriction(&self, term: GraphTerm) -> &Restriction {
        self.restrictions.get(term.restriction)
    }

    /// How much memory it takes, in nodes.
    pub fn size(&self) -> usize {
        let nodes = self.summary_indices.len();
        nodes + self.restrictions.count() + NODES_PER_SUMMARY * self.summaries.len()
    }

    pub fn type_of(&self, value: Value) -> Type {
        match value {
            Value::Truth(_) => Type::Condition,
            Value::Varying(term) if self.summary(term.id).is_condition => Type::Condition,
            Value::Number(_) | Value::Varying(_) => Type::Number,
            Value::Complex { .. } => Type::Complex,
            Value::List { .. } => Type::List,
            Value::Callee(Callee::Procedure(_)) => Type::Procedure,
            Value::Callee(_) => Type::Function,
        }
    }

    pub fn complex(&mut self, parts: Parts) -> Value {
        self.parts.push(parts);
        Value::Complex {
            index: self.parts.len() as u32 - 1,
            is_constant: parts.iter().all(|part| matches!(part, Value::Number(_))),
        }
    }

    /// Those of a real number are itself and 0.
    pub fn parts(&self, number: Value) -> Parts {
        match number {
            Value::Complex { index, .. } => self.parts[index as usize],
            _ => [number, Value::Number(0.0)],
        }
    }

    /// `value` is complex. Only what changes takes new memory.
    fn map_parts(&mut self, value: Value, change: fn(&mut TermGraph, Value) -> Value) -> Value {
        let old = self.parts(value);
        let new = old.map(|part| change(self, part));
        let nodes = |parts: Parts| parts.map(|part| Some(part.as_term()?.id));
        if nodes(new) == nodes(old) {
            return value;
        }
        self.complex(new)
    }

    /// Whether a statement would run over the same points for either of them.
    pub fn have_the_same_points(&self, one: GraphTerm, other: GraphTerm) -> bool {
        let points_along = |term: GraphTerm, axis: Axis| {
            let along = &self.summary(term.id).along[axis];
            (
                [self.varies_along(term, axis), along.always_varies],
                [along.span, along.always_span],
                [along.readable, along.always_readable],
            )
        };
        one.point_set() == other.point_set()
            && self.summary(one.id).data == self.summary(other.id).data
            && self.restriction(one) == self.restriction(other)
            && Axis::all().all(|axis| points_along(one, axis) == points_along(other, axis))
    }

    /// The leaf of the graph that `value` is, if it is no more than that.
    pub fn as_leaf(&self, value: Value) -> Option<Leaf> {
        match self.node(value.as_term()?.id) {
            Node::Leaf(leaf) => Some(leaf),
            _ => None,
        }
    }

    /// Whether `term` counts as having a value at each index of the axis, as opposed to one for all.
    pub fn varies_along(&self, term: GraphTerm, axis: Axis) -> bool {
        let summary = self.summary(term.id);
        let restriction = self.restriction(term);
        // Noise and `zeros` take the point set of the expression in place of the grid's axes.
        let has_noise_or_zeros = summary.has_random || restriction.limits(axis);
        let is_over_points = term.point_set().or(restriction.points).is_some();
        summary.along[axis].varies()
            || restriction.ranges[axis].is_some()
            || (has_noise_or_zeros && !is_over_points)
    }

    /// The axes that a target of `term` must have. Noise and `zeros` fit any target.
    pub fn needed_axes(&self, term: GraphTerm) -> AxisSet {
        let summary = self.summary(term.id);
        let restriction = self.restriction(term);
        AxisSet {
            grid: by_axis(|axis| {
                summary.along[axis].varies() || restriction.ranges[axis].is_some()
            }),
            data: summary
                .data
                .union(restriction.data_ranges.keys().copied().collect()),
            points: term.point_set(),
        }
    }

    /// The axes along which `term` varies where it has no target.
    pub fn varying_axes(&self, term: GraphTerm, grid: &Grid) -> AxisSet {
        let needed = self.needed_axes(term);
        let restriction = self.restriction(term);
        AxisSet {
            grid: by_axis(|axis| grid.axes.contains(&axis) && self.varies_along(term, axis)),
            data: needed.data.union(restriction.data),
            points: needed.points.or(restriction.points),
        }
    }

    /// The leaf that stands for a value until a statement uses it.
    pub fn defer(&mut self, deferred: Deferred, mut summary: NodeSummary) -> NodeId {
        summary.has_deferred = true;
        let (number, _) = self.deferred.insert_full(deferred);
        self.add_leaf(Leaf::Uniform(number as u32), summary)
    }

    pub fn as_deferred(&self, id: NodeId) -> Option<&Deferred> {
        match self.graph[id] {
            Node::Leaf(Leaf::Uniform(number)) => Some(&self.deferred[number as usize]),
            _ => None,
        }
    }

    /// A leaf that no statement computes, for an expression that only gives its shape.
    pub fn stand_in(&mut self, summary: NodeSummary) -> NodeId {
        let (index, _) = self.summaries.insert_full(summary);
        self.add_leaf(Leaf::Neighbour(index as u32), summary)
    }

    /// The inverse of [`TermGraph::term`], without a point set or a restriction.
    pub fn value_of(&self, id: NodeId) -> Value {
        match self.graph[id] {
            Node::Leaf(Leaf::Number(bits)) => Value::Number(f64::from_bits(bits)),
            Node::Leaf(Leaf::Bits(bits)) => Value::Truth(bits != 0),
            _ => Value::Varying(GraphTerm::of(id)),
        }
    }

    /// `offsets` without the axes along which a node does not vary.
    pub fn effective_offsets(&self, id: NodeId, offsets: Offsets) -> Offsets {
        let along = &self.summary(id).along;
        Offsets(by_axis(|axis| {
            if along[axis].varies() {
                offsets.0[axis]
            } else {
                Offset::By(0)
            }
        }))
    }

    /// A node at `offsets`, with no check of its reads.
    pub fn shifted(&mut self, id: NodeId, offsets: Offsets) -> NodeId {
        match self.effective_offsets(id, offsets) {
            Offsets::NONE => id,
            offsets => self.add(Node::Shift(id, offsets)),
        }
    }

    /// `term` under another restriction.
    pub fn with_restriction(&mut self, mut term: GraphTerm, restriction: Restriction) -> GraphTerm {
        term.restriction = self.restrictions.add(restriction);
        term
    }

    /// A leaf that is in the graph already keeps its summary.
    pub fn add_leaf(&mut self, leaf: Leaf, summary: NodeSummary) -> NodeId {
        let id = self.graph.leaf(leaf);
        if self.lacks_summary(id) {
            self.push_summary(summary);
        }
        id
    }

    /// The value of a leaf, at the points of `set` if there is one.
    pub fn leaf(&mut self, leaf: Leaf, summary: NodeSummary, set: Option<PointSetId>) -> Value {
        let id = self.add_leaf(leaf, summary);
        Value::Varying(GraphTerm::new(id, set, RestrictionId::NONE))
    }

    /// Adds a node that has operands.
    pub fn add(&mut self, node: Node) -> NodeId {
        let id = self.graph.add(node);
        if self.lacks_summary(id) {
            self.push_summary(self.summarise(node));
        }
        id
    }

    fn lacks_summary(&self, id: NodeId) -> bool {
        id.index() == self.summary_indices.len()
    }

    fn push_summary(&mut self, summary: NodeSummary) {
        let (index, _) = self.summaries.insert_full(summary);
        self.summary_indices.push(index as u32);
    }

    fn summarise(&self, node: Node) -> NodeSummary {
        if let Node::Lookup(lookup, [read, ..]) = node {
            let mut summary = *self.summary(read);
            summary.look_up(&lookup);
            for &steps in node.computed_operands() {
                summary.absorb(self.summary(steps));
            }
            return summary;
        }
        // The last operand has the type of the whole, except in a comparison.
        let (&last, others) = node
            .operands()
            .split_last()
            .expect("a leaf is added with its summary");
        let mut summary = *self.summary(last);
        for &operand in others {
            summary.absorb(self.summary(operand));
            summary.is_wide |= self.summary(operand).is_wide;
        }
        match node {
            Node::Apply(Op::RoundTo(_), _) => summary.is_wide = false,
            Node::Apply(Op::Select, [condition, yes, no, _])
                if self.summary(condition).is_constant_in_each_iteration() =>
            {
                summary.keep_either(self.summary(yes), self.summary(no));
            }
            Node::Apply(op, _) => summary.is_condition |= is_comparison(op),
            Node::Shift(_, offsets) => summary.shift(offsets),
            Node::Leaf(_) | Node::Hold(_) | Node::Lookup(..) => {}
        }
        summary.is_wide &= !summary.is_condition;
        summary
    }

    /// A number or a condition as a node. A constant becomes a leaf.
    pub fn term(&mut self, value: Value) -> GraphTerm {
        let leaf = match value {
            Value::Varying(term) => return term,
            Value::Number(number) => Leaf::Number(number.to_bits()),
            Value::Truth(truth) => Leaf::Bits(truth_bits(truth)),
            Value::Complex { .. } | Value::List { .. } | Value::Callee(_) => {
                unreachable!("types are checked before an operation is applied")
            }
        };
        let summary = NodeSummary {
            is_condition: matches!(value, Value::Truth(_)),
            ..NodeSummary::default()
        };
        GraphTerm::of(self.add_leaf(leaf, summary))
    }

    /// Keeps later operations from being fused with the last one of `value`.
    pub fn hold(&mut self, value: Value) -> Value {
        match value {
            Value::Varying(term) if matches!(self.graph[term.id], Node::Apply(..)) => {
                Value::Varying(term.with_node(self.add(Node::Hold(term.id))))
            }
            Value::Complex { .. } => self.map_parts(value, TermGraph::hold),
            Value::List { index, .. } => Value::List {
                index,
                is_held: true,
            },
            _ => value,
        }
    }

    /// A product in parentheses is rounded before anything is added to it.
    pub fn parenthesized(&mut self, value: Value) -> Value {
        if value.is_complex() {
            return self.map_parts(value, TermGraph::parenthesized);
        }
        let Value::Varying(term) = value else {
            return self.hold(value);
        };
        match self.graph[term.id] {
            Node::Apply(Op::Mul | Op::Div | Op::Call(Function::Power), _) => self.hold(value),
            _ => value,
        }
    }

    /// A sum that stands first in another is finished before more is added to it, and so is not regrouped with that.
    pub fn finished_sum(&mut self, value: Value) -> Value {
        match value {
            Value::Varying(term)
                if matches!(self.graph[term.id], Node::Apply(Op::Add | Op::Sub, _)) =>
            {
                self.hold(value)
            }
            Value::Complex { .. } => self.map_parts(value, TermGraph::finished_sum),
            _ => value,
        }
    }

    pub fn intersect(&mut self, a: RestrictionId, b: RestrictionId) -> RestrictionId {
        self.restrictions.intersect(a, b)
    }

    /// `term` under a further restriction.
    pub fn restrict(&mut self, mut term: GraphTerm, restriction: &Restriction) -> GraphTerm {
        let both = self.restriction(term).intersect(restriction);
        term.restriction = self.restrictions.add(both);
        term
    }

    /// The same node, with the restriction that `term` has at `offsets`.
    pub fn shift_restriction(&mut self, mut term: GraphTerm, offsets: Offsets) -> GraphTerm {
        let shifted = self.restriction(term).shifted(offsets);
        term.restriction = self.restrictions.add(shifted);
        term
    }
}

pub fn is_comparison(op: Op) -> bool {
    matches!(op, Op::Less | Op::LessEqual | Op::Equal | Op::NotEqual)
}
