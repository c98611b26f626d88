//! The graph under construction, with a summary of each node and the restrictions of its terms.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::restriction::{Restriction, RestrictionId, Restrictions};
use super::summary::NodeSummary;
use super::value::{GraphTerm, Type, Value, truth_bits};
use crate::check::names::Callee;
use crate::check::values::Parts;
use crate::program::{Function, Graph, Leaf, Node, NodeId, Offsets, Op, PointSetId};
use crate::region::Axis;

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
        summary.along[axis].varies() || summary.has_random || self.restriction(term).limits(axis)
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
        // The last operand has the type of the whole, except in a comparison.
        let (&last, others) = node
            .operands()
            .split_last()
            .expect("a leaf is added with its summary");
        let mut summary = *self.summary(last);
        for &operand in others {
            summary.absorb(self.summary(operand));
        }
        match node {
            Node::Lookup(..) => todo!("FIELDS"),
            Node::Apply(Op::Select, [condition, yes, no, _])
                if self.summary(condition).is_constant_in_each_iteration() =>
            {
                summary.keep_either(self.summary(yes), self.summary(no));
            }
            Node::Apply(op, _) => summary.is_condition |= is_comparison(op),
            Node::Shift(_, offsets) => summary.shift(offsets),
            Node::Leaf(_) | Node::Hold(_) => {}
        }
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
