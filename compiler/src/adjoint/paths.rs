//! The paths through an expression along which a derivative flows.

use rustc_hash::FxHashSet;

use crate::program::{Function, Graph, Leaf, Node, NodeId, Op};

/// Whether a small change of the operand at this place can change the node.
pub fn passes(node: Node, place: usize) -> bool {
    use Function::{Ceil, Round, Sign};
    match node {
        Node::Apply(Op::Select, _) => place > 0,
        Node::Apply(Op::Call(function), _) => !matches!(function, Ceil | Round | Sign),
        Node::Apply(op, _) => matches!(
            op,
            Op::Neg | Op::Abs | Op::Sqrt | Op::Add | Op::Sub | Op::Mul | Op::Div
        ),
        _ => true,
    }
}

/// The nodes on the ways by which a small change of a wanted leaf reaches `root`, operands first.
pub fn active_nodes(graph: &Graph, root: NodeId, is_wanted: impl Fn(Leaf) -> bool) -> Vec<NodeId> {
    let passing = |id: NodeId| {
        graph[id]
            .operands()
            .iter()
            .enumerate()
            .filter(move |(place, _)| passes(graph[id], *place))
    };
    let (mut ids, mut varied) = (graph.below(root), FxHashSet::default());
    ids.retain(|&id| {
        let varies = match graph[id] {
            Node::Leaf(leaf) => is_wanted(leaf),
            _ => passing(id).any(|(_, operand)| varied.contains(operand)),
        };
        varies && varied.insert(id)
    });
    let mut reached = FxHashSet::from_iter([root]);
    for &id in ids.iter().rev() {
        if reached.contains(&id) {
            reached.extend(passing(id).map(|(_, &operand)| operand));
        }
    }
    ids.retain(|id| reached.contains(id));
    ids
}
