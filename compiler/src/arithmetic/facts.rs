//! What must be known about each written node before it is translated.

use crate::program::{Function, Graph, Leaf, Node, NodeId, Op};

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// By statements, and by the nodes that they reach.
    pub uses: u32,
    /// Inside a `floor` or its like, a comparison or a `%`, where a change of rounding could become a jump.
    pub as_written: bool,
    pub is_condition: bool,
    /// Never a fraction.
    pub is_whole: bool,
    /// For an expression of constants, `t` and results alone, its node in the timeline. A condition is 1 or 0 there.
    pub uniform: Option<NodeId>,
}

pub fn count_uses(graph: &Graph, roots: &[NodeId]) -> Vec<u32> {
    let mut uses = vec![0; graph.nodes().len()];
    roots.iter().for_each(|root| uses[root.index()] += 1);
    for (index, node) in graph.nodes().iter().enumerate().rev() {
        if uses[index] > 0 {
            node.operands()
                .iter()
                .for_each(|operand| uses[operand.index()] += 1);
        }
    }
    uses
}

/// The facts of each node, and the timeline: a graph of the uniform expressions, without shifts and holds.
pub fn gather(graph: &Graph, roots: &[NodeId]) -> (Vec<Facts>, Graph) {
    let mut facts: Vec<Facts> = count_uses(graph, roots)
        .into_iter()
        .map(|uses| Facts {
            uses,
            ..Facts::default()
        })
        .collect();
    let reached: Vec<(usize, Node)> = graph
        .nodes()
        .iter()
        .copied()
        .enumerate()
        .filter(|&(index, _)| facts[index].uses > 0)
        .collect();

    for &(index, node) in reached.iter().rev() {
        let jumps = matches!(node, Node::Apply(op, _)
            if compares(op) || gives_whole(op) || op == Op::Call(Function::Modulo));
        if jumps || facts[index].as_written {
            node.operands()
                .iter()
                .for_each(|operand| facts[operand.index()].as_written = true);
        }
    }

    let mut timeline = Graph::default();
    let mut copies: Vec<Option<NodeId>> = vec![None; facts.len()];
    for &(index, node) in &reached {
        let copy = match node {
            Node::Leaf(Leaf::Number(_) | Leaf::Bits(_) | Leaf::Time | Leaf::Result(_)) => {
                Some(timeline.add(node))
            }
            Node::Leaf(_) => None,
            Node::Shift(operand, _) | Node::Hold(operand) => copies[operand.index()],
            Node::Apply(..) => node
                .operands()
                .iter()
                .all(|operand| copies[operand.index()].is_some())
                .then(|| {
                    timeline.add(node.map_operands(|operand| {
                        copies[operand.index()].expect("all operands are uniform")
                    }))
                }),
        };
        copies[index] = copy;
        facts[index].is_whole = is_whole(node, &facts);
        facts[index].is_condition = is_condition(node, &facts);
        facts[index].uniform = copy.map(|copy| match timeline[copy] {
            Node::Apply(..) if facts[index].is_condition => {
                let [one, zero] = [1.0, 0.0].map(|value| timeline.number(value));
                timeline.apply(Op::Select, &[copy, one, zero])
            }
            _ => copy,
        });
    }
    (facts, timeline)
}

fn compares(op: Op) -> bool {
    matches!(op, Op::Less | Op::LessEqual | Op::Equal | Op::NotEqual)
}

fn gives_whole(op: Op) -> bool {
    matches!(
        op,
        Op::Floor | Op::Call(Function::Ceil | Function::Round | Function::Sign)
    )
}

fn is_condition(node: Node, facts: &[Facts]) -> bool {
    match node {
        Node::Leaf(leaf) => matches!(leaf, Leaf::Bits(_)),
        Node::Shift(operand, _)
        | Node::Hold(operand)
        | Node::Apply(Op::Select, [_, operand, ..]) => facts[operand.index()].is_condition,
        Node::Apply(op, _) => compares(op) || matches!(op, Op::And | Op::Or | Op::Xor),
    }
}

fn is_whole(node: Node, facts: &[Facts]) -> bool {
    match node {
        Node::Leaf(Leaf::Number(bits)) => f64::from_bits(bits).fract() == 0.0,
        Node::Leaf(Leaf::Time | Leaf::Coordinate(_) | Leaf::PointIndex) => true,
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
