//! The derivative of each operation, and of a whole expression at one point.

use std::collections::BTreeMap;
use std::f64::consts::FRAC_2_SQRT_PI;

use super::paths::{active_nodes, passes};
use super::singular::{Hazards, hides_infinity};
use crate::program::{Function, Graph, Leaf, Node, NodeId, Op};

/// The derivative of a node by one operand: `factor * times / over` where `gate` holds, and else 0.
///
/// The parts are applied to the adjoint one by one, since their product may be out of range where the result is not.
#[derive(Clone, Copy)]
pub struct Partial {
    pub factor: f64,
    pub times: Option<NodeId>,
    pub over: Option<NodeId>,
    pub gate: Option<NodeId>,
    /// Whether the slope is no more extreme than the node and its operands, as that of a product is.
    pub is_plain: bool,
}

impl Partial {
    fn constant(factor: f64) -> Partial {
        Partial {
            factor,
            times: None,
            over: None,
            gate: None,
            is_plain: false,
        }
    }

    fn times(factor: f64, times: NodeId) -> Partial {
        Partial {
            times: Some(times),
            ..Partial::constant(factor)
        }
    }

    fn over(factor: f64, over: NodeId) -> Partial {
        Partial {
            over: Some(over),
            ..Partial::constant(factor)
        }
    }

    fn quotient(factor: f64, times: NodeId, over: NodeId) -> Partial {
        Partial {
            over: Some(over),
            ..Partial::times(factor, times)
        }
    }

    fn plain(self) -> Partial {
        Partial {
            is_plain: true,
            ..self
        }
    }
}

/// The operand at `place` must be one that [`passes`].
pub fn partial(graph: &mut Graph, id: NodeId, place: usize, hazards: &Hazards) -> Partial {
    let Node::Apply(op, operands @ [a, b, ..]) = graph[id] else {
        return Partial::constant(1.0);
    };
    let mut partial = match (op, place) {
        (Op::Add, _) | (Op::Sub | Op::Call(Function::Modulo), 0) => Partial::constant(1.0),
        (Op::Neg | Op::Sub, _) => Partial::constant(-1.0),
        (Op::Mul, _) => Partial::times(1.0, operands[1 - place]).plain(),
        (Op::Div, 0) => Partial::over(1.0, b).plain(),
        (Op::Div, _) => Partial::quotient(-1.0, id, b),
        (Op::Abs, _) => Partial::times(1.0, graph.call(Function::Sign, &[a])).plain(),
        (Op::Sqrt, _) => Partial::over(0.5, id),
        (Op::Select, _) => Partial {
            gate: Some(if place == 1 { a } else { graph.not(a) }),
            ..Partial::constant(1.0)
        },
        (Op::Call(Function::Power), 0) => by_base(graph, id, a, b),
        (Op::Call(function), _) => of_function(graph, id, function, [a, b], place),
        _ => unreachable!("no change passes {op:?}"),
    };

    let takes_length = match (op, place) {
        (Op::Sqrt, _) => true,
        (Op::Call(Function::Power), 0) => graph
            .constant(b)
            .is_some_and(|exponent| (0.5..1.0).contains(&exponent)),
        _ => false,
    };
    if takes_length && hazards[&a].form.is_square {
        partial.gate = Some(graph.with(Op::NotEqual, a, 0.0));
    }
    if let Some(slope) = partial.times {
        if let Some(number) = graph
            .constant(slope)
            .filter(|number| (partial.factor * number).is_finite())
        {
            partial.factor *= number;
            partial.times = None;
        } else if let Some(is_unknown) = hides_infinity(graph, id, place, slope, hazards) {
            let nan = graph.number(f64::NAN);
            partial.times = Some(graph.apply(Op::Select, &[is_unknown, nan, slope]));
        }
    }
    if let Some(number) = partial.over.and_then(|over| graph.constant(over))
        && (partial.factor / number).is_finite()
    {
        partial.factor /= number;
        partial.over = None;
    }
    partial
}

/// With a negative exponent, `base^(exponent - 1)` overflows long before `power` does.
fn by_base(graph: &mut Graph, power: NodeId, base: NodeId, exponent: NodeId) -> Partial {
    match graph.constant(exponent) {
        Some(0.0) => Partial::constant(0.0),
        Some(1.0) => Partial::constant(1.0),
        Some(2.0) => Partial::times(2.0, base).plain(),
        Some(number) if number < 0.0 => Partial::quotient(number, power, base),
        Some(number) => Partial::times(
            number,
            graph.with(Op::Call(Function::Power), base, number - 1.0),
        ),
        None => {
            let is_negative = graph.with(Op::Less, exponent, 0.0);
            let one = graph.number(1.0);
            let less = graph.apply(Op::Sub, &[exponent, one]);
            let lowered = graph.apply(Op::Select, &[is_negative, exponent, less]);
            let power = graph.call(Function::Power, &[base, lowered]);
            let divisor = graph.apply(Op::Select, &[is_negative, base, one]);
            Partial::quotient(1.0, graph.chained(exponent, power), divisor)
        }
    }
}

/// A function of one argument ignores `b`.
fn of_function(
    graph: &mut Graph,
    id: NodeId,
    function: Function,
    [a, b]: [NodeId; 2],
    place: usize,
) -> Partial {
    let (operand, other) = if place == 0 { (a, b) } else { (b, a) };
    match function {
        Function::Exp => Partial::times(1.0, id),
        Function::Log => Partial::over(1.0, a),
        Function::Sin => Partial::times(1.0, graph.call(Function::Cos, &[a])),
        Function::Cos => Partial::times(-1.0, graph.call(Function::Sin, &[a])),
        Function::Tan => Partial::times(1.0, square_plus(graph, id, 1.0)),
        Function::Sinh => Partial::times(1.0, graph.call(Function::Cosh, &[a])),
        Function::Cosh => Partial::times(1.0, graph.call(Function::Sinh, &[a])),
        Function::Tanh => {
            // Far out, `1 - tanh^2` has no correct digit.
            let cosh = graph.call(Function::Cosh, &[a]);
            let one = graph.number(1.0);
            let sech = graph.apply(Op::Div, &[one, cosh]);
            Partial::times(1.0, graph.times(sech, sech))
        }
        Function::Atan => {
            let one = graph.number(1.0);
            over_squared_length(graph, 1.0, one, a)
        }
        Function::Atan2 => {
            over_squared_length(graph, if place == 0 { 1.0 } else { -1.0 }, other, operand)
        }
        Function::Asin | Function::Acos => {
            let sides = [a, graph.scaled(-1.0, a)].map(|side| graph.with(Op::Add, side, 1.0));
            let square = graph.apply(Op::Mul, &sides);
            Partial::over(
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
            Partial::times(FRAC_2_SQRT_PI, graph.call(Function::Exp, &[exponent]))
        }
        Function::Modulo => {
            let whole = graph.apply(Op::Sub, &[a, id]);
            let count = graph.apply(Op::Div, &[whole, b]);
            Partial::times(-1.0, graph.call(Function::Round, &[count]))
        }
        Function::Power => {
            let log = graph.call(Function::Log, &[a]);
            Partial::times(1.0, graph.chained(id, log))
        }
        Function::Min | Function::Max => {
            let sides = if function == Function::Min {
                [operand, other]
            } else {
                [other, operand]
            };
            let wins = graph.apply(Op::LessEqual, &sides);
            let share = [
                graph.apply(Op::Equal, &[a, b]),
                graph.number(0.5),
                graph.number(1.0),
            ];
            Partial {
                gate: Some(wins),
                ..Partial::times(1.0, graph.apply(Op::Select, &share)).plain()
            }
        }
        Function::Ceil | Function::Round | Function::Sign => {
            unreachable!("no change passes {function:?}")
        }
    }
}

/// `factor * a / (a^2 + b^2)`. Both are divided by the larger first, so that no square under- or overflows.
fn over_squared_length(graph: &mut Graph, factor: f64, a: NodeId, b: NodeId) -> Partial {
    let [size_of_a, size_of_b] = [a, b].map(|side| graph.apply(Op::Abs, &[side]));
    let larger = graph.call(Function::Max, &[size_of_a, size_of_b]);
    let smaller = graph.call(Function::Min, &[size_of_a, size_of_b]);
    let ratio = graph.apply(Op::Div, &[smaller, larger]);
    let squares = square_plus(graph, ratio, 1.0);
    let share = graph.apply(Op::Div, &[a, larger]);
    Partial::quotient(factor, graph.apply(Op::Div, &[share, squares]), larger)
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
    hazards: &Hazards,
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
                let Partial {
                    factor,
                    times,
                    over,
                    mut gate,
                    ..
                } = partial(graph, id, place, hazards);
                let mut term = graph.scaled(factor, adjoint);
                if let Some(times) = times {
                    term = graph.times(term, times);
                }
                if let Some(over) = over {
                    term = graph.apply(Op::Div, &[term, over]);
                }
                if (times.is_some() || over.is_some())
                    && graph.constant(adjoint).is_none_or(|number| number == 0.0)
                {
                    let matters = graph.with(Op::NotEqual, adjoint, 0.0);
                    gate = graph.both(gate, Some(matters));
                }
                pending
                    .entry(*operand)
                    .or_insert_with(Vec::new)
                    .push(graph.only_where(gate, term));
            }
        }
    }
    found
}
