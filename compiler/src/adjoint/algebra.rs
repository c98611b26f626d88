//! Short ways to add nodes to a graph.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{Function, Graph, Leaf, Node, NodeId, Offset, Offsets, Op, Version};
use crate::region::{Axis, Point, by_axis};

impl Graph {
    pub(super) fn constant(&self, id: NodeId) -> Option<f64> {
        if let Node::Leaf(Leaf::Number(bits)) = self[id] {
            Some(f64::from_bits(bits))
        } else {
            None
        }
    }

    pub(super) fn read(&mut self, version: Version) -> NodeId {
        self.leaf(Leaf::Read(version))
    }

    pub(super) fn result(&mut self, statement: usize) -> NodeId {
        self.leaf(Leaf::Result(statement as u32))
    }

    pub(super) fn call(&mut self, function: Function, operands: &[NodeId]) -> NodeId {
        self.apply(Op::Call(function), operands)
    }

    /// `op` with a number as its second operand.
    pub(super) fn with(&mut self, op: Op, a: NodeId, b: f64) -> NodeId {
        let b = self.number(b);
        self.apply(op, &[a, b])
    }

    pub(super) fn times(&mut self, a: NodeId, b: NodeId) -> NodeId {
        match (self.constant(a), self.constant(b)) {
            (Some(a), _) => self.scaled(a, b),
            (_, Some(b)) => self.scaled(b, a),
            _ => self.apply(Op::Mul, &[a, b]),
        }
    }

    pub(super) fn scaled(&mut self, factor: f64, value: NodeId) -> NodeId {
        match self.constant(value) {
            Some(number) => self.number(factor * number),
            None if factor == 1.0 => value,
            None if factor == -1.0 => self.apply(Op::Neg, &[value]),
            None => self.with(Op::Mul, value, factor),
        }
    }

    /// 0 if there are no terms.
    pub(super) fn sum(&mut self, terms: impl IntoIterator<Item = NodeId>) -> NodeId {
        let sum = terms
            .into_iter()
            .reduce(|a, b| match self.constant(a).zip(self.constant(b)) {
                Some((a, b)) => self.number(a + b),
                None => self.apply(Op::Add, &[a, b]),
            });
        sum.unwrap_or_else(|| self.number(0.0))
    }

    /// `None` stands for a condition that always holds.
    pub(super) fn both(&mut self, a: Option<NodeId>, b: Option<NodeId>) -> Option<NodeId> {
        a.zip(b)
            .map(|(a, b)| self.apply(Op::And, &[a, b]))
            .or(a)
            .or(b)
    }

    /// `None` stands for a condition that never holds.
    pub(super) fn either(&mut self, a: Option<NodeId>, b: Option<NodeId>) -> Option<NodeId> {
        match (a, b) {
            (Some(a), Some(b)) if a != b => Some(self.apply(Op::Or, &[a, b])),
            _ => a.or(b),
        }
    }

    pub(super) fn is_zero(&mut self, value: NodeId) -> NodeId {
        self.with(Op::Equal, value, 0.0)
    }

    pub(super) fn is_infinite(&mut self, value: NodeId) -> NodeId {
        let magnitude = self.apply(Op::Abs, &[value]);
        self.with(Op::Equal, magnitude, f64::INFINITY)
    }

    pub(super) fn not(&mut self, condition: NodeId) -> NodeId {
        let truth = self.leaf(Leaf::Bits(u64::MAX));
        self.apply(Op::Xor, &[condition, truth])
    }

    /// `value` where the condition holds, and else 0.
    pub(super) fn only_where(&mut self, condition: Option<NodeId>, value: NodeId) -> NodeId {
        let zero = self.number(0.0);
        condition.map_or(value, |condition| {
            self.apply(Op::Select, &[condition, value, zero])
        })
    }

    /// A product that is 0 where `adjoint` is, even if `partial` is not finite there.
    pub(super) fn chained(&mut self, adjoint: NodeId, partial: NodeId) -> NodeId {
        let is_safe =
            self.constant(partial).is_some_and(f64::is_finite) || self.constant(adjoint).is_some();
        let (matters, product) = (
            (!is_safe).then(|| self.with(Op::NotEqual, adjoint, 0.0)),
            self.times(adjoint, partial),
        );
        self.only_where(matters, product)
    }

    pub(super) fn shifted(&mut self, value: NodeId, offsets: Offsets) -> NodeId {
        if offsets == Offsets::NONE {
            value
        } else {
            self.add(Node::Shift(value, offsets))
        }
    }

    pub(super) fn moved(&mut self, value: NodeId, by: Point) -> NodeId {
        self.shifted(value, Offsets(by_axis(|axis| Offset::By(by[axis] as i32))))
    }

    /// Whether the coordinate is less than `bound`.
    pub(super) fn before(&mut self, axis: Axis, bound: i64) -> NodeId {
        let coordinate = self.leaf(Leaf::Coordinate(axis));
        self.with(Op::Less, coordinate, bound as f64)
    }

    /// Whether the coordinate is `rest` more than a multiple of `period`.
    pub(super) fn congruent(&mut self, axis: Axis, rest: i64, period: i64) -> NodeId {
        let coordinate = self.leaf(Leaf::Coordinate(axis));
        let own = self.with(Op::Call(Function::Modulo), coordinate, period as f64);
        self.with(Op::Equal, own, rest.rem_euclid(period) as f64)
    }

    pub(super) fn leaves(&self, root: NodeId) -> impl Iterator<Item = Leaf> {
        self.below(root).into_iter().filter_map(|id| {
            if let Node::Leaf(leaf) = self[id] {
                Some(leaf)
            } else {
                None
            }
        })
    }

    /// A copy of `root` with other leaves.
    pub(super) fn with_leaves(
        &mut self,
        root: NodeId,
        mut other: impl FnMut(Leaf) -> Leaf,
    ) -> NodeId {
        let mut copies = FxHashMap::default();
        for id in self.below(root) {
            let copy = match self[id] {
                Node::Leaf(leaf) => Node::Leaf(other(leaf)),
                node => node.map_operands(|operand| copies[&operand]),
            };
            copies.insert(id, self.add(copy));
        }
        copies[&root]
    }

    /// The nodes below `root` that have one of these leaves below them.
    pub(super) fn reaching(
        &self,
        root: NodeId,
        is_one: impl Fn(Leaf) -> bool,
    ) -> FxHashSet<NodeId> {
        let mut found = FxHashSet::default();
        for id in self.below(root) {
            let reaches = match self[id] {
                Node::Leaf(leaf) => is_one(leaf),
                node => node
                    .operands()
                    .iter()
                    .any(|operand| found.contains(operand)),
            };
            found.extend(reaches.then_some(id));
        }
        found
    }
}
