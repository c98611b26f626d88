//! Rewrites the step into one that is equal in exact arithmetic, and takes fewer operations.

use super::algebra::{Algebra, Multiple};
use super::facts::{self, Facts};
use super::format::FloatFormat;
use super::means;
use super::sums::{MAX_TERMS, StencilSums};
use crate::program::{Function, Graph, Leaf, Node, NodeId, Op, Origins};

/// How the users of a written node take it.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// Whether one needs its value, and does not just go on with its sum as `a + b + c` does with `a + b`.
    ends_a_sum: bool,
    /// Whether one needs its sign, as a square and `abs` do not.
    is_signed: bool,
}

/// Renumbers `roots` and `origins`. The new graph may have nodes that nothing uses.
pub fn rewrite(
    written: &Graph,
    roots: &mut [NodeId],
    origins: &mut Origins,
    format: FloatFormat,
) -> Algebra {
    let facts = facts::gather(written, roots, &mut Graph::default());
    let mut rewriter = Rewriter {
        written,
        usage: usage_of(written, roots, &facts),
        algebra: Algebra::new(format),
        sums: StencilSums::default(),
        rewritten: Vec::with_capacity(facts.len()),
    };
    for (index, facts) in facts.iter().enumerate() {
        let id = if facts.uses > 0 {
            rewriter.node(NodeId(index as u32), facts)
        } else {
            NodeId::default()
        };
        rewriter.rewritten.push(id);
    }
    let rewritten = rewriter.rewritten;
    origins.move_nodes(|id| (facts[id.index()].uses > 0).then(|| rewritten[id.index()]));
    for root in roots {
        *root = rewritten[root.index()];
    }
    rewriter.algebra
}

fn usage_of(graph: &Graph, roots: &[NodeId], facts: &[Facts]) -> Vec<Usage> {
    let mut usage = vec![Usage::default(); facts.len()];
    for root in roots {
        usage[root.index()] = Usage {
            ends_a_sum: true,
            is_signed: true,
        };
    }
    for (index, node) in graph.nodes().iter().enumerate().rev() {
        if facts[index].uses == 0 {
            continue;
        }
        let is_sum = matches!(node, Node::Apply(Op::Add | Op::Sub, _));
        let needs_sign = match *node {
            Node::Hold(_) | Node::Shift(..) => usage[index].is_signed,
            _ => !drops_the_sign(graph, node),
        };
        for (place, operand) in node.operands().iter().enumerate() {
            let goes_on = is_sum && place == 0 && facts[operand.index()].may_be_rewritten();
            usage[operand.index()].ends_a_sum |= !goes_on;
            usage[operand.index()].is_signed |= needs_sign;
        }
    }
    usage
}

fn drops_the_sign(graph: &Graph, node: &Node) -> bool {
    match *node {
        Node::Apply(Op::Abs, _) => true,
        Node::Apply(Op::Mul, [a, b, ..]) => a == b,
        Node::Apply(Op::Call(Function::Power), [_, exponent, ..]) => {
            graph[exponent] == Node::Leaf(Leaf::Number(2f64.to_bits()))
        }
        _ => false,
    }
}

struct Rewriter<'a> {
    written: &'a Graph,
    /// For each written node.
    usage: Vec<Usage>,
    algebra: Algebra,
    sums: StencilSums,
    /// For each written node so far. Meaningless for one that is unused.
    rewritten: Vec<NodeId>,
}

impl Rewriter<'_> {
    fn node(&mut self, id: NodeId, facts: &Facts) -> NodeId {
        let node = self.written[id].map_operands(|operand| self.rewritten[operand.index()]);
        let copy = self.algebra.add(node);
        if !facts.may_be_rewritten() {
            return copy;
        }
        let better = match node {
            Node::Apply(Op::Add | Op::Sub, _) if self.usage[id.index()].ends_a_sum => {
                self.stencil_sum(id).or_else(|| self.distance(id, node))
            }
            Node::Apply(op @ (Op::Mul | Op::Div), [a, b, ..]) => {
                means::over_common_denominator(&mut self.algebra, op, a, b)
                    .or_else(|| self.with_one_constant(copy))
            }
            _ => None,
        };
        better.unwrap_or(copy)
    }

    /// The checker puts a hold round any sum that stands first in another, so the left operands lead to all the terms.
    fn stencil_sum(&mut self, sum: NodeId) -> Option<NodeId> {
        let mut terms = Vec::new();
        let mut rest = sum;
        while let Node::Apply(op @ (Op::Add | Op::Sub), [left, right, ..]) = self.written[rest]
            && (rest == sum || !self.usage[rest.index()].ends_a_sum)
        {
            if terms.len() == MAX_TERMS {
                return None;
            }
            terms.push(self.term(right, if op == Op::Sub { -1.0 } else { 1.0 }));
            rest = left;
        }
        terms.push(self.term(rest, 1.0));
        terms.reverse();
        let is_signed = self.usage[sum.index()].is_signed;
        self.sums.write(&mut self.algebra, &terms, is_signed)
    }

    fn term(&self, written: NodeId, sign: f64) -> Multiple {
        let mut term = self.algebra.as_multiple(self.rewritten[written.index()]);
        term.coefficient *= sign;
        term
    }

    /// Makes `abs(a - b)` and `abs(b - a)` one expression.
    fn distance(&mut self, id: NodeId, node: Node) -> Option<NodeId> {
        let Node::Apply(Op::Sub, [a, b, ..]) = node else {
            return None;
        };
        let families = &self.algebra.families;
        let is_turned = !self.usage[id.index()].is_signed && families[b] < families[a];
        is_turned.then(|| self.algebra.apply(Op::Sub, &[b, a]))
    }

    /// `0.1 * u / 4` is `0.025 * u`.
    fn with_one_constant(&mut self, product: NodeId) -> Option<NodeId> {
        let Multiple { coefficient, value } = self.algebra.as_multiple(product);
        let has_several =
            value != product && !self.algebra.graph[product].operands().contains(&value);
        has_several.then(|| self.algebra.times(coefficient, value))
    }
}
