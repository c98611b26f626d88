//! A graph in the terms of the written step, with what the rewrites need to read and write its expressions.

use super::families::Families;
use super::format::FloatFormat;
use crate::program::{Function, Graph, Leaf, Node, NodeId, Op};

/// No rewrite looks through more levels of an expression than this, which keeps the time linear.
pub const MAX_DEPTH: u32 = 8;

pub struct Algebra {
    pub graph: Graph,
    /// Of every node in `graph`.
    pub families: Families,
    pub format: FloatFormat,
}

/// `coefficient * value`.
#[derive(Clone, Copy, Debug)]
pub struct Multiple {
    pub coefficient: f64,
    pub value: NodeId,
}

impl Algebra {
    pub fn new(format: FloatFormat) -> Algebra {
        Algebra {
            graph: Graph::default(),
            families: Families::default(),
            format,
        }
    }

    pub fn add(&mut self, node: Node) -> NodeId {
        let id = self.graph.add(node);
        self.families.catch_up(&self.graph);
        id
    }

    pub fn apply(&mut self, op: Op, operands: &[NodeId]) -> NodeId {
        self.add(Node::apply(op, operands))
    }

    pub fn number(&mut self, value: f64) -> NodeId {
        self.add(Node::Leaf(Leaf::Number(value.to_bits())))
    }

    pub fn times(&mut self, coefficient: f64, value: NodeId) -> NodeId {
        if coefficient == 1.0 {
            return value;
        }
        if coefficient == -1.0 {
            return self.apply(Op::Neg, &[value]);
        }
        let coefficient = self.number(coefficient);
        self.apply(Op::Mul, &[coefficient, value])
    }

    pub fn power(&mut self, base: NodeId, exponent: i32) -> NodeId {
        if exponent == 1 {
            return base;
        }
        let exponent = self.number(exponent.into());
        self.apply(Op::Call(Function::Power), &[base, exponent])
    }

    pub fn varies(&self, id: NodeId) -> bool {
        self.families[id].at.is_some()
    }

    pub fn constant(&self, id: NodeId) -> Option<f64> {
        match self.graph[id] {
            Node::Leaf(Leaf::Number(bits)) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// What a `let` stands for. Any other node stands for itself.
    pub fn unheld(&self, mut id: NodeId) -> NodeId {
        while let Node::Hold(operand) = self.graph[id] {
            id = operand;
        }
        id
    }

    /// Takes signs and constant factors off a node that varies, for as long as their product is a normal number.
    pub fn as_multiple(&self, id: NodeId) -> Multiple {
        let mut value = id;
        // They are kept apart so that `49 * u / 49` is `u`.
        let mut numerator = 1.0;
        let mut denominator = 1.0;
        for _ in 0..MAX_DEPTH {
            let Node::Apply(op, [a, b, ..]) = self.graph[value] else {
                break;
            };
            let (inner, times, over) = match (op, self.constant(a), self.constant(b)) {
                (Op::Neg, ..) => (a, -1.0, 1.0),
                (Op::Mul, Some(factor), None) => (b, factor, 1.0),
                (Op::Mul, None, Some(factor)) => (a, factor, 1.0),
                (Op::Div, None, Some(divisor)) => (a, 1.0, divisor),
                _ => break,
            };
            let above = numerator * times;
            let below = denominator * over;
            let numbers = [times, over, above, below, above / below];
            if !self.varies(inner) || !numbers.iter().all(|&number| self.format.is_normal(number)) {
                break;
            }
            value = inner;
            numerator = above;
            denominator = below;
        }
        Multiple {
            coefficient: numerator / denominator,
            value,
        }
    }

    /// The base and the constant whole exponent. The exponent of what is no power is 1.
    pub fn as_power(&self, id: NodeId) -> (NodeId, i32) {
        let id = self.unheld(id);
        match self.graph[id] {
            Node::Apply(Op::Mul, [a, b, ..]) if self.unheld(a) == self.unheld(b) => {
                (self.unheld(a), 2)
            }
            Node::Apply(Op::Call(Function::Power), [base, exponent, ..])
                if let Some(exponent) = self.constant(exponent)
                    && exponent == f64::from(exponent as i8) =>
            {
                (self.unheld(base), exponent as i32)
            }
            _ => (id, 1),
        }
    }

    /// Whether its form shows that it is never below 0. It may be NaN.
    pub fn is_never_negative(&self, id: NodeId, depth: u32) -> bool {
        if depth == MAX_DEPTH {
            return false;
        }
        if self.as_power(id).1 % 2 == 0 {
            return true;
        }
        let holds = |operand| self.is_never_negative(operand, depth + 1);
        match self.graph[self.unheld(id)] {
            Node::Leaf(Leaf::Number(bits)) => f64::from_bits(bits) >= 0.0,
            Node::Shift(operand, _) => holds(operand),
            Node::Apply(Op::Abs | Op::Sqrt | Op::Call(Function::Exp | Function::Hypot), _) => true,
            // `c * a * a`
            Node::Apply(Op::Mul, [a, b, ..]) if self.as_multiple(a).value == b => {
                self.as_multiple(a).coefficient > 0.0
            }
            Node::Apply(Op::Add | Op::Mul, [a, b, ..]) => holds(a) && holds(b),
            Node::Apply(Op::Div, [a, b, ..]) => self.constant(b) > Some(0.0) && holds(a),
            Node::Apply(Op::Call(Function::Max), [a, b, ..]) => holds(a) || holds(b),
            _ => false,
        }
    }
}
