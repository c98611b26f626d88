//! The derivative of each operation, and of a whole expression at one point.

use std::collections::BTreeMap;
use std::f64::consts::FRAC_2_SQRT_PI;

use rustc_hash::FxHashSet;

use crate::program::{Function, Graph, Leaf, Node, NodeId, Op};

/// The derivative of a node by one operand: `factor`, times or over `by`, where `gate` holds.
#[derive(Clone, Copy)]
pub struct Partial {
    pub factor: f64,
    pub by: Option<(Op, NodeId)>,
    pub gate: Option<NodeId>,
}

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

/// The operand at `place` must be one that [`passes`].
pub fn partial(graph: &mut Graph, id: NodeId, place: usize) -> Partial {
    let constant = |factor| Partial {
        factor,
        by: None,
        gate: None,
    };
    let Node::Apply(op, operands @ [a, b, ..]) = graph[id] else {
        return constant(1.0);
    };
    let times = |factor, by| Partial {
        factor,
        by: Some((Op::Mul, by)),
        gate: None,
    };
    let over = |factor, by| Partial {
        factor,
        by: Some((Op::Div, by)),
        gate: None,
    };
    let partial = match (op, place) {
        (Op::Add, _) | (Op::Sub | Op::Call(Function::Modulo), 0) => constant(1.0),
        (Op::Neg | Op::Sub, _) => constant(-1.0),
        (Op::Mul, _) => times(1.0, operands[1 - place]),
        (Op::Div, 0) => over(1.0, b),
        (Op::Div, _) => times(-1.0, graph.apply(Op::Div, &[id, b])),
        (Op::Abs, _) => times(1.0, graph.call(Function::Sign, &[a])),
        (Op::Sqrt, _) => over(0.5, id),
        (Op::Select, _) => Partial {
            gate: Some(if place == 1 { a } else { graph.not(a) }),
            ..constant(1.0)
        },
        (Op::Call(function), _) => match function {
            Function::Exp => times(1.0, id),
            Function::Log => over(1.0, a),
            Function::Sin => times(1.0, graph.call(Function::Cos, &[a])),
            Function::Cos => times(-1.0, graph.call(Function::Sin, &[a])),
            Function::Tan => times(1.0, square_plus(graph, id, 1.0)),
            Function::Sinh => times(1.0, graph.call(Function::Cosh, &[a])),
            Function::Cosh => times(1.0, graph.call(Function::Sinh, &[a])),
            Function::Tanh => times(-1.0, square_plus(graph, id, -1.0)),
            Function::Atan => over(1.0, square_plus(graph, a, 1.0)),
            Function::Asin | Function::Acos => {
                let sides = [a, graph.scaled(-1.0, a)].map(|side| graph.with(Op::Add, side, 1.0));
                let square = graph.apply(Op::Mul, &sides);
                over(
                    if function == Function::Asin {
                        1.0
                    } else {
                        -1.0
                    },
                    graph.apply(Op::Sqrt, &[square]),
                )
            }
            Function::Erf => {
                let square = graph.times(a, a);
                let exponent = graph.scaled(-1.0, square);
                times(FRAC_2_SQRT_PI, graph.call(Function::Exp, &[exponent]))
            }
            Function::Atan2 => {
                let squares = [a, b].map(|side| graph.times(side, side));
                let distance = graph.sum(squares);
                times(
                    [1.0, -1.0][place],
                    graph.apply(Op::Div, &[operands[1 - place], distance]),
                )
            }
            Function::Modulo => {
                let whole = graph.apply(Op::Sub, &[a, id]);
                let count = graph.apply(Op::Div, &[whole, b]);
                times(-1.0, graph.call(Function::Round, &[count]))
            }
            Function::Power => match (place, graph.constant(b)) {
                (0, Some(0.0)) => constant(0.0),
                (0, Some(1.0)) => constant(1.0),
                (0, Some(2.0)) => times(2.0, a),
                (0, Some(exponent)) => times(
                    exponent,
                    graph.with(Op::Call(Function::Power), a, exponent - 1.0),
                ),
                (0, None) => {
                    let less = graph.with(Op::Sub, b, 1.0);
                    let power = graph.call(Function::Power, &[a, less]);
                    times(1.0, graph.chained(b, power))
                }
                _ => {
                    let log = graph.call(Function::Log, &[a]);
                    times(1.0, graph.chained(id, log))
                }
            },
            Function::Min | Function::Max => {
                let (own, other) = (operands[place], operands[1 - place]);
                let wins = graph.apply(
                    Op::LessEqual,
                    &if function == Function::Min {
                        [own, other]
                    } else {
                        [other, own]
                    },
                );
                let share = [
                    graph.apply(Op::Equal, &[a, b]),
                    graph.number(0.5),
                    graph.number(1.0),
                ];
                Partial {
                    gate: Some(wins),
                    ..times(1.0, graph.apply(Op::Select, &share))
                }
            }
            Function::Ceil | Function::Round | Function::Sign => {
                unreachable!("no change passes {function:?}")
            }
        },
        _ => unreachable!("no change passes {op:?}"),
    };
    let folded = partial
        .by
        .and_then(|(op, by)| Some(op.apply(&[partial.factor, graph.constant(by)?])));
    folded
        .filter(|factor| factor.is_finite())
        .map_or(partial, |factor| Partial {
            factor,
            by: None,
            ..partial
        })
}

fn square_plus(graph: &mut Graph, value: NodeId, number: f64) -> NodeId {
    let square = graph.times(value, value);
    graph.with(Op::Add, square, number)
}

/// The derivative of `root` by each wanted leaf, where a shifted read counts as a leaf. Nothing else that varies over
/// the grid may be shifted.
pub fn derivatives(
    graph: &mut Graph,
    root: NodeId,
    is_wanted: impl Fn(Leaf) -> bool,
) -> Vec<(NodeId, NodeId)> {
    let active = active_nodes(graph, root, is_wanted);
    let (mut pending, mut found) = (BTreeMap::new(), Vec::new());
    pending.extend(active.last().map(|&root| (root, vec![graph.number(1.0)])));
    while let Some((id, terms)) = pending.pop_last() {
        let (node, adjoint) = (graph[id], graph.sum(terms));
        if matches!(node, Node::Leaf(_))
            || matches!(node, Node::Shift(read, _) if matches!(graph[read], Node::Leaf(Leaf::Read(_))))
        {
            found.push((id, adjoint));
            continue;
        }
        for (place, operand) in node.operands().iter().enumerate() {
            if passes(node, place) && active.binary_search(operand).is_ok() {
                let Partial { factor, by, gate } = partial(graph, id, place);
                let factor = graph.number(factor);
                let slope = match by {
                    Some((Op::Mul, by)) => graph.times(factor, by),
                    Some((op, by)) => graph.apply(op, &[factor, by]),
                    None => factor,
                };
                let term = graph.chained(adjoint, slope);
                pending
                    .entry(*operand)
                    .or_insert_with(Vec::new)
                    .push(graph.only_where(gate, term));
            }
        }
    }
    found
}
