//! What must be known about each written node before it is translated.

use crate::program::{Function, Graph, Leaf, Node, NodeId, Op};

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// By statements, and by the nodes that they reach.
    pub uses: u32,
    /// Inside a `floor` or its like, a comparison, a `%` or an index, where a change of rounding could become a jump.
    pub as_written: bool,
    /// Itself the steps of a lookup.
    pub is_steps: bool,
    /// A division that multiplies by a reciprocal, which it shares with others.
    pub by_reciprocal: bool,
    /// Only added to something, perhaps after a multiplication. So the sign of its zeros shows only in a sum of zeros.
    pub is_summand: bool,
    /// All ones or zero, rather than a number.
    pub is_condition: bool,
    /// Never a fraction.
    pub is_whole: bool,
    /// For an expression of constants, `t` and results alone, its node in the timeline. A condition is 1 or 0 there.
    pub uniform: Option<NodeId>,
}

impl Facts {
    /// Whether kernels compute it, because it is used and may differ from point to point.
    pub fn varies(&self) -> bool {
        self.uses > 0 && self.uniform.is_none()
    }

    pub fn may_be_rewritten(&self) -> bool {
        self.varies() && !self.as_written
    }
}

/// For each node. 0 for one that `roots` do not reach.
pub fn count_uses(graph: &Graph, roots: &[NodeId]) -> Vec<u32> {
    let mut uses = vec![0; graph.nodes().len()];
    for root in roots {
        uses[root.index()] += 1;
    }
    for (index, node) in graph.nodes().iter().enumerate().rev() {
        if uses[index] > 0 {
            for operand in node.operands() {
                uses[operand.index()] += 1;
            }
        }
    }
    uses
}

/// The facts of each node. It adds the uniform expressions to `timeline`, without shifts and holds.
pub fn gather(graph: &Graph, roots: &[NodeId], timeline: &mut Graph) -> Vec<Facts> {
    let mut facts = Vec::new();
    for uses in count_uses(graph, roots) {
        facts.push(Facts {
            uses,
            ..Facts::default()
        });
    }
    mark_as_written(graph, &mut facts);
    mark_summands(graph, roots, &mut facts);

    // For each uniform node, its copy in the timeline. A condition's copy is still a condition.
    let mut copies = vec![None; facts.len()];
    for (index, &node) in graph.nodes().iter().enumerate() {
        if facts[index].uses == 0 {
            continue;
        }
        if let Node::Lookup(..) = node {
            for steps in node.computed_operands() {
                facts[steps.index()].is_steps = true;
            }
        }
        facts[index].is_whole = is_whole(node, &facts);
        facts[index].is_condition = is_condition(node, &facts);
        let Some(mut uniform) = copy_if_uniform(node, &copies, timeline) else {
            continue;
        };
        copies[index] = Some(uniform);
        // A uniform is rounded to the program's precision, which a condition's bits would not survive.
        if facts[index].is_condition && matches!(timeline[uniform], Node::Apply(..)) {
            let one = timeline.number(1.0);
            let zero = timeline.number(0.0);
            uniform = timeline.apply(Op::Select, &[uniform, one, zero]);
        }
        facts[index].uniform = Some(uniform);
    }
    facts
}

/// Marks all that lies below an operation whose result jumps.
///
/// A side of an inequality that holds the square root of a field is an exception. Nobody counts on its last bit, and in
/// a Riemann solver nearly the whole step lies below it. Only its last operation is marked, so that it is not fused into
/// the `a - b` that `a > b` guards.
fn mark_as_written(graph: &Graph, facts: &mut [Facts]) {
    let has_root = roots_of_fields(graph);
    let mut is_below_a_jump = vec![false; facts.len()];
    for (index, node) in graph.nodes().iter().enumerate().rev() {
        if facts[index].uses == 0 {
            continue;
        }
        let (jumps, is_inequality) = match *node {
            Node::Apply(op, _) => (
                op.is_comparison() || gives_whole(op) || op == Op::Call(Function::Modulo),
                matches!(op, Op::Less | Op::LessEqual),
            ),
            Node::Lookup(..) => (true, false),
            _ => (false, false),
        };
        let is_marked_sign = facts[index].as_written && matches!(node, Node::Apply(Op::Neg, _));
        for operand in node.operands() {
            let operand = operand.index();
            let is_exception = is_inequality && has_root[operand];
            is_below_a_jump[operand] |= is_below_a_jump[index] || jumps && !is_exception;
            facts[operand].as_written |= is_below_a_jump[operand] || jumps || is_marked_sign;
        }
    }
}

fn mark_summands(graph: &Graph, roots: &[NodeId], facts: &mut [Facts]) {
    for facts in facts.iter_mut() {
        facts.is_summand = true;
    }
    for root in roots {
        facts[root.index()].is_summand = false;
    }
    for (index, node) in graph.nodes().iter().enumerate().rev() {
        let takes_summands = match node {
            Node::Apply(Op::Add | Op::Sub, _) => true,
            Node::Apply(Op::Mul | Op::Neg, _) | Node::Hold(_) | Node::Shift(..) => {
                facts[index].is_summand
            }
            _ => false,
        };
        if facts[index].uses > 0 && !takes_summands {
            for operand in node.operands() {
                facts[operand.index()].is_summand = false;
            }
        }
    }
}

/// For each node, whether it holds the square root of something that reads a field.
fn roots_of_fields(graph: &Graph) -> Vec<bool> {
    let mut reads_a_field: Vec<bool> = Vec::new();
    let mut has_root: Vec<bool> = Vec::new();
    for node in graph.nodes() {
        let mut reads = matches!(node, Node::Leaf(Leaf::Read(_)));
        let mut root = false;
        for operand in node.operands() {
            reads |= reads_a_field[operand.index()];
            root |= has_root[operand.index()];
        }
        reads_a_field.push(reads);
        has_root.push(root || reads && matches!(node, Node::Apply(Op::Sqrt, _)));
    }
    has_root
}

fn copy_if_uniform(node: Node, copies: &[Option<NodeId>], timeline: &mut Graph) -> Option<NodeId> {
    match node {
        Node::Leaf(Leaf::Number(_) | Leaf::Bits(_) | Leaf::Time | Leaf::Result(_)) => {
            Some(timeline.add(node))
        }
        Node::Leaf(_) | Node::Lookup(..) => None,
        Node::Shift(operand, _) | Node::Hold(operand) => copies[operand.index()],
        Node::Apply(op, mut operands) => {
            for operand in &mut operands[..op.arity()] {
                *operand = copies[operand.index()]?;
            }
            Some(timeline.add(Node::Apply(op, operands)))
        }
    }
}

fn gives_whole(op: Op) -> bool {
    match op {
        Op::Floor | Op::Call(Function::Ceil | Function::Round | Function::Sign) => true,
        Op::RoundTo(element) => element.is_whole_number(),
        _ => false,
    }
}

fn is_condition(node: Node, facts: &[Facts]) -> bool {
    match node {
        Node::Lookup(..) => false,
        Node::Leaf(leaf) => matches!(leaf, Leaf::Bits(_)),
        Node::Shift(operand, _)
        | Node::Hold(operand)
        | Node::Apply(Op::Select, [_, operand, ..]) => facts[operand.index()].is_condition,
        Node::Apply(op, _) => op.is_comparison() || matches!(op, Op::And | Op::Or | Op::Xor),
    }
}

fn is_whole(node: Node, facts: &[Facts]) -> bool {
    match node {
        Node::Leaf(Leaf::Number(bits)) => f64::from_bits(bits).fract() == 0.0,
        Node::Leaf(
            Leaf::Time | Leaf::Coordinate(_) | Leaf::DataCoordinate(_) | Leaf::PointIndex,
        ) => true,
        Node::Apply(op, _) if gives_whole(op) => true,
        Node::Shift(..)
        | Node::Hold(_)
        | Node::Apply(
            Op::Neg | Op::Abs | Op::Add | Op::Sub | Op::Mul | Op::Call(Function::Modulo),
            _,
        ) => node
            .operands()
            .iter()
            .all(|operand| facts[operand.index()].is_whole),
        _ => false,
    }
}
