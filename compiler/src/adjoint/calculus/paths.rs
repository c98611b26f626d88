//! Activity within one expression: the nodes through which a derivative flows.

use rustc_hash::FxHashSet;

use crate::program::{Function, Graph, Leaf, Node, NodeId, Op};

/// Whether a leaf has one value for all points and layers.
pub fn is_uniform(leaf: Leaf) -> bool {
    matches!(
        leaf,
        Leaf::Number(_) | Leaf::Bits(_) | Leaf::Time | Leaf::Result(_) | Leaf::Scalar(_)
    )
}

/// Whether a small change of the operand at this position can change the node.
fn is_differentiable_in(node: Node, position: usize) -> bool {
    use Function::{Ceil, RootScale, Round, Sign};
    match node {
        Node::Apply(Op::Select, _) => position > 0,
        Node::Apply(Op::Call(function), _) => !matches!(function, Ceil | Round | Sign | RootScale),
        Node::Apply(Op::RoundTo(element), _) => !element.is_whole_number(),
        Node::Apply(op, _) => matches!(
            op,
            Op::Neg | Op::Abs | Op::Sqrt | Op::Add | Op::Sub | Op::Mul | Op::Div
        ),
        // Its steps are whole numbers.
        Node::Lookup(..) => position == 0,
        Node::Leaf(_) | Node::Shift(..) | Node::Hold(_) => true,
    }
}

/// The operands whose small changes can change the node, each after its position.
pub fn differentiable_operands(node: &Node) -> impl Iterator<Item = (usize, NodeId)> {
    let operands = node.operands().iter().copied().enumerate();
    operands.filter(|&(position, _)| is_differentiable_in(*node, position))
}

/// The nodes that are both *varied*, since a wanted leaf changes them, and *useful*, since they change `root`.
///
/// They are sorted, so operands come first. If there are any, `root` is the last.
pub fn active_nodes(graph: &Graph, root: NodeId, is_wanted: impl Fn(Leaf) -> bool) -> Vec<NodeId> {
    let mut nodes = graph.below(root);
    let mut varied = FxHashSet::default();
    for &id in &nodes {
        let is_varied = match &graph[id] {
            Node::Leaf(leaf) => is_wanted(*leaf),
            node => differentiable_operands(node).any(|(_, operand)| varied.contains(&operand)),
        };
        if is_varied {
            varied.insert(id);
        }
    }
    nodes.retain(|id| varied.contains(id));

    let mut useful = FxHashSet::from_iter([root]);
    for &id in nodes.iter().rev() {
        if useful.contains(&id) {
            useful.extend(differentiable_operands(&graph[id]).map(|(_, operand)| operand));
        }
    }
    nodes.retain(|id| useful.contains(id));
    nodes
}
