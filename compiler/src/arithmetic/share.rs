//! Makes the copies of a dear expression one node, where they differ by a shift or by the order of operands. No bit changes.
//!
//! A dear function that is called for `u[x-1]`, `u` and `u[x+1]` thus becomes what a `let` that is read at three points is. The
//! scheduler can then store it, and need not compute it three times.

use super::facts::count_uses;
use super::families::{Families, difference, offsets_of};
use crate::program::{Graph, Node, NodeId, Op, Origins};

/// A copy that is farther from the model than this on any axis is left as it is.
const MAX_DISTANCE: i32 = 8;
/// What a value's way through a buffer counts as, in operations.
const STORING_COST: f64 = 12.0;
/// Copies that would save fewer operations stay apart. A register block shares many of them at no cost.
const LEAST_SAVED: f64 = 48.0;
/// What a division or a square root counts as, in operations.
const DIVIDER_COST: f64 = 8.0;
/// What a lookup counts as, in operations.
const LOOKUP_COST: f64 = 12.0;

/// What is known of the operations in a family.
#[derive(Clone, Copy, Default)]
struct Copies {
    /// The one that is nearest to the point being computed. The others become shifts of it.
    model: Option<NodeId>,
    count: u32,
}

/// Renumbers `roots` and `origins`. All that `untouched` reach is copied as it is. The new graph may have nodes that
/// nothing uses.
pub fn share(
    graph: &Graph,
    roots: &mut [NodeId],
    untouched: &[NodeId],
    origins: &mut Origins,
) -> Graph {
    let families = Families::of(graph);
    let untouched_uses = count_uses(graph, untouched);
    let may_change =
        |id: NodeId| untouched_uses[id.index()] == 0 && matches!(graph[id], Node::Apply(..));
    let mut ids: Vec<NodeId> = (0..graph.nodes().len() as u32).map(NodeId).collect();

    let mut copies = vec![Copies::default(); families.bound()];
    let remoteness = |id: NodeId| -> i32 {
        let at = families[id].at.unwrap_or_default();
        at.iter().map(|by| by.abs()).sum()
    };
    for &id in ids.iter().filter(|&&id| may_change(id)) {
        let copies = &mut copies[families[id].family.index()];
        copies.count += 1;
        if copies
            .model
            .is_none_or(|model| remoteness(id) < remoteness(model))
        {
            copies.model = Some(id);
        }
    }
    let costs = costs_of(graph, roots);

    // The families of operands come first. Within a family, the model comes before what is shifted from it.
    ids.sort_by_key(|&id| {
        let family = families[id].family;
        (family, copies[family.index()].model != Some(id))
    });
    let mut shared = Graph::default();
    let mut renamed = vec![NodeId::default(); ids.len()];
    for id in ids {
        let mut node = graph[id];
        let Copies { model, count } = copies[families[id].family.index()];
        if let Some(model) = model
            && model != id
            && may_change(id)
        {
            let at = families[id].at.unwrap_or_default();
            let distance = difference(at, families[model].at.unwrap_or_default());
            if distance == [0; 3] {
                renamed[id.index()] = renamed[model.index()];
                continue;
            }
            let saved = f64::from(count - 1) * (costs[model.index()] - STORING_COST);
            if saved >= LEAST_SAVED && distance.iter().all(|by| by.abs() <= MAX_DISTANCE) {
                node = Node::Shift(model, offsets_of(distance));
            } else {
                node = in_the_order_of(graph[model], node, &families);
            }
        }
        renamed[id.index()] = shared.add(node.map_operands(|operand| renamed[operand.index()]));
    }

    origins.move_nodes(|id| Some(renamed[id.index()]));
    for root in roots {
        *root = renamed[root.index()];
    }
    shared
}

/// With its operands in the order of the model's, so that a register block finds where the two coincide.
fn in_the_order_of(model: Node, node: Node, families: &Families) -> Node {
    let ascends = |[a, b, ..]: [NodeId; 4]| families[a] <= families[b];
    match (model, node) {
        (Node::Apply(_, wanted), Node::Apply(op, mut operands))
            if op.commutes() && ascends(wanted) != ascends(operands) =>
        {
            operands.swap(0, 1);
            Node::Apply(op, operands)
        }
        _ => node,
    }
}

/// The operations of each node, with those of a shared operand divided among its users.
fn costs_of(graph: &Graph, roots: &[NodeId]) -> Vec<f64> {
    let uses = count_uses(graph, roots);
    let mut costs: Vec<f64> = Vec::with_capacity(uses.len());
    for node in graph.nodes() {
        let mut cost = match node {
            Node::Apply(Op::Div | Op::Sqrt, _) => DIVIDER_COST,
            Node::Apply(..) => 1.0,
            Node::Lookup(..) => LOOKUP_COST,
            _ => 0.0,
        };
        for operand in node.operands() {
            cost += costs[operand.index()] / f64::from(uses[operand.index()]);
        }
        costs.push(cost);
    }
    costs
}
