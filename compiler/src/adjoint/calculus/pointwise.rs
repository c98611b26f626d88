//! The gradient of an expression at one point, by reverse accumulation over its graph.

use std::collections::BTreeMap;

use super::paths::{active_nodes, differentiable_operands};
use super::rules::{Partial, PartialRule};
use super::singular::Hazards;
use crate::program::{Graph, Leaf, Node, NodeId, Op};

/// The derivative of an expression by one of its inputs.
pub struct InputPartial {
    /// A leaf, a shifted read, or a lookup.
    pub input: NodeId,
    pub value: NodeId,
}

/// The derivative of `root` by each wanted leaf, where a shifted read and a lookup count as leaves. Nothing else that
/// varies over the grid may be shifted.
pub fn input_partials(
    graph: &mut Graph,
    root: NodeId,
    is_wanted: impl Fn(Leaf) -> bool,
    hazards: &Hazards,
    rule: PartialRule,
) -> Vec<InputPartial> {
    let active = active_nodes(graph, root, is_wanted);
    // The terms of each node's adjoint. Users have higher numbers, so the last node here has all of its terms.
    let mut pending = BTreeMap::new();
    if !active.is_empty() {
        pending.insert(root, vec![graph.number(1.0)]);
    }
    let mut partials = Vec::new();
    while let Some((id, terms)) = pending.pop_last() {
        let adjoint = graph.sum(&terms);
        if is_input(graph, id) {
            partials.push(InputPartial {
                input: id,
                value: adjoint,
            });
            continue;
        }
        let node = graph[id];
        for (position, operand) in differentiable_operands(&node) {
            if active.binary_search(&operand).is_ok() {
                let partial = rule(graph, id, position, hazards);
                let term = chain(graph, adjoint, partial);
                pending.entry(operand).or_default().push(term);
            }
        }
    }
    partials
}

fn is_input(graph: &Graph, id: NodeId) -> bool {
    match graph[id] {
        Node::Leaf(_) | Node::Lookup(..) => true,
        Node::Shift(operand, _) => matches!(graph[operand], Node::Leaf(Leaf::Read(_))),
        _ => false,
    }
}

/// `adjoint * partial`, which is 0 where `adjoint` is.
fn chain(graph: &mut Graph, adjoint: NodeId, partial: Partial) -> NodeId {
    let mut product = graph.scaled(partial.factor, adjoint);
    if let Some(numerator) = partial.numerator {
        product = graph.times(product, numerator);
    }
    if let Some(denominator) = partial.denominator {
        product = graph.apply(Op::Div, &[product, denominator]);
    }
    let mut condition = partial.condition;
    let may_be_zero = graph.constant(adjoint).is_none_or(|number| number == 0.0);
    if may_be_zero && !partial.is_constant() {
        let guard = graph.is_nonzero(adjoint);
        condition = graph.both(condition, Some(guard));
    }
    graph.only_where(condition, product)
}
