//! Short ways to add nodes to a graph.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{Function, Graph, Leaf, Node, NodeId, Offset, Offsets, Op, Version};
use crate::region::{Axis, Point, by_axis};

impl Graph {
    /// The number that a node is, if it is one.
    pub(crate) fn constant(&self, id: NodeId) -> Option<f64> {
        match self[id] {
            Node::Leaf(Leaf::Number(bits)) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    pub(crate) fn read(&mut self, version: Version) -> NodeId {
        self.leaf(Leaf::Read(version))
    }

    /// What a node reads, such as the first operand of a lookup.
    pub(in crate::adjoint) fn version_read(&self, read: NodeId) -> Version {
        match self[read] {
            Node::Leaf(Leaf::Read(version)) => version,
            other => unreachable!("{other:?} is no read"),
        }
    }

    pub(crate) fn result(&mut self, statement: usize) -> NodeId {
        self.leaf(Leaf::Result(statement as u32))
    }

    pub(crate) fn call(&mut self, function: Function, operands: &[NodeId]) -> NodeId {
        self.apply(Op::Call(function), operands)
    }

    /// `op` with a number as its second operand.
    pub(crate) fn with_number(&mut self, op: Op, a: NodeId, b: f64) -> NodeId {
        let b = self.number(b);
        self.apply(op, &[a, b])
    }

    pub(crate) fn select(&mut self, condition: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        self.apply(Op::Select, &[condition, then, otherwise])
    }

    pub(crate) fn times(&mut self, a: NodeId, b: NodeId) -> NodeId {
        match (self.constant(a), self.constant(b)) {
            (Some(a), _) => self.scaled(a, b),
            (_, Some(b)) => self.scaled(b, a),
            _ => self.apply(Op::Mul, &[a, b]),
        }
    }

    pub(crate) fn scaled(&mut self, factor: f64, value: NodeId) -> NodeId {
        match self.constant(value) {
            Some(number) => self.number(factor * number),
            None if factor == 1.0 => value,
            None if factor == -1.0 => self.apply(Op::Neg, &[value]),
            None => self.with_number(Op::Mul, value, factor),
        }
    }

    /// 0 if there are no terms.
    pub(crate) fn sum(&mut self, terms: &[NodeId]) -> NodeId {
        let Some((&first, rest)) = terms.split_first() else {
            return self.number(0.0);
        };
        let mut sum = first;
        for &term in rest {
            sum = match (self.constant(sum), self.constant(term)) {
                (Some(a), Some(b)) => self.number(a + b),
                _ => self.apply(Op::Add, &[sum, term]),
            };
        }
        sum
    }

    /// `None` stands for a condition that always holds.
    pub(crate) fn both(&mut self, a: Option<NodeId>, b: Option<NodeId>) -> Option<NodeId> {
        match (a, b) {
            (Some(a), Some(b)) => Some(self.apply(Op::And, &[a, b])),
            _ => a.or(b),
        }
    }

    /// `None` stands for a condition that never holds.
    pub(crate) fn either(&mut self, a: Option<NodeId>, b: Option<NodeId>) -> Option<NodeId> {
        match (a, b) {
            (Some(a), Some(b)) if a != b => Some(self.apply(Op::Or, &[a, b])),
            _ => a.or(b),
        }
    }

    pub(crate) fn is_zero(&mut self, value: NodeId) -> NodeId {
        self.with_number(Op::Equal, value, 0.0)
    }

    pub(crate) fn is_nonzero(&mut self, value: NodeId) -> NodeId {
        self.with_number(Op::NotEqual, value, 0.0)
    }

    pub(crate) fn is_infinite(&mut self, value: NodeId) -> NodeId {
        let magnitude = self.apply(Op::Abs, &[value]);
        self.with_number(Op::Equal, magnitude, f64::INFINITY)
    }

    pub(crate) fn not(&mut self, condition: NodeId) -> NodeId {
        let truth = self.leaf(Leaf::Bits(u64::MAX));
        self.apply(Op::Xor, &[condition, truth])
    }

    /// `value` where the condition holds, and else 0.
    pub(crate) fn only_where(&mut self, condition: Option<NodeId>, value: NodeId) -> NodeId {
        let zero = self.number(0.0);
        match condition {
            Some(condition) => self.select(condition, value, zero),
            None => value,
        }
    }

    /// The product of the chain rule. It is 0 where `adjoint` is, even if `partial` is not finite there.
    pub(crate) fn chained(&mut self, adjoint: NodeId, partial: NodeId) -> NodeId {
        let is_safe =
            self.constant(partial).is_some_and(f64::is_finite) || self.constant(adjoint).is_some();
        let guard = (!is_safe).then(|| self.is_nonzero(adjoint));
        let product = self.times(adjoint, partial);
        self.only_where(guard, product)
    }

    pub(crate) fn shifted(&mut self, value: NodeId, offsets: Offsets) -> NodeId {
        if offsets == Offsets::NONE {
            value
        } else {
            self.add(Node::Shift(value, offsets))
        }
    }

    /// At each point `x`, what `value` is at `x + by`.
    pub(crate) fn shifted_by(&mut self, value: NodeId, by: Point) -> NodeId {
        self.shifted(value, Offsets(by_axis(|axis| Offset::By(by[axis] as i32))))
    }

    /// A node without the shift on top of it, if it has one, and that shift.
    pub(crate) fn split_shift(&self, id: NodeId) -> (NodeId, Offsets) {
        match self[id] {
            Node::Shift(operand, offsets) => (operand, offsets),
            _ => (id, Offsets::NONE),
        }
    }

    /// Whether the coordinate is less than `bound`.
    pub(crate) fn is_before(&mut self, axis: Axis, bound: i64) -> NodeId {
        let coordinate = self.leaf(Leaf::Coordinate(axis));
        self.with_number(Op::Less, coordinate, bound as f64)
    }

    /// Whether the coordinate is `residue` more than a multiple of `modulus`.
    pub(crate) fn is_congruent(&mut self, axis: Axis, residue: i64, modulus: i64) -> NodeId {
        let coordinate = self.leaf(Leaf::Coordinate(axis));
        let remainder = self.with_number(Op::Call(Function::Modulo), coordinate, modulus as f64);
        self.with_number(Op::Equal, remainder, residue.rem_euclid(modulus) as f64)
    }

    pub(crate) fn leaves_below(&self, root: NodeId) -> Vec<Leaf> {
        let mut leaves = Vec::new();
        for id in self.below(root) {
            if let Node::Leaf(leaf) = self[id] {
                leaves.push(leaf);
            }
        }
        leaves
    }

    /// A copy of `root` with other leaves.
    pub(crate) fn with_leaves(
        &mut self,
        root: NodeId,
        mut replace: impl FnMut(Leaf) -> Leaf,
    ) -> NodeId {
        let mut copies = FxHashMap::default();
        for id in self.below(root) {
            let copy = match self[id] {
                Node::Leaf(leaf) => Node::Leaf(replace(leaf)),
                node => node.map_operands(|operand| copies[&operand]),
            };
            copies.insert(id, self.add(copy));
        }
        copies[&root]
    }

    /// The nodes below `root` that depend on a leaf of a certain kind.
    pub(crate) fn depending_on(
        &self,
        root: NodeId,
        is_of_kind: impl Fn(Leaf) -> bool,
    ) -> FxHashSet<NodeId> {
        let mut found = FxHashSet::default();
        for id in self.below(root) {
            let depends = match self[id] {
                Node::Leaf(leaf) => is_of_kind(leaf),
                node => node
                    .operands()
                    .iter()
                    .any(|operand| found.contains(operand)),
            };
            if depends {
                found.insert(id);
            }
        }
        found
    }
}
