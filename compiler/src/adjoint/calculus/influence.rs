//! Decides whether the adjoint at a steep point is 0 for good reason, by a second way back with other partials.
//!
//! After `field s = w * sqrt(u)`, the adjoint of `s` at `u = 0` may be 0 because nothing uses that point. It may also be
//! 0 because the objective is `s^2`, or because two uses cancel. Only in the first case is the derivative by `u` 0.
//!
//! An *influence* travels like an adjoint, but is one of three things:
//!
//! | Influence | Meaning |
//! |---|---|
//! | 0 | The objective does not use the value, or only in a branch that was not taken, or with a factor of 0 |
//! | Positive | It uses the value. Influences are only added, so none cancel |
//! | NaN | It uses the value through a steep point |
//!
//! A derivative can be trusted unless the influence of its start value is NaN.

use super::rules::{self, Partial};
use super::singular::Hazards;
use crate::program::{Function, Graph, Node, NodeId, Op};

/// 1 for any number but 0 and NaN, which stay. So an influence neither overflows nor fades over many steps.
pub fn normalised(graph: &mut Graph, value: NodeId) -> NodeId {
    let magnitude = graph.apply(Op::Abs, &[value]);
    let is_number = graph.with_number(Op::LessEqual, magnitude, f64::INFINITY);
    let one = graph.number(1.0);
    let one_or_nan = graph.select(is_number, one, value);
    let is_nonzero = graph.is_nonzero(value);
    graph.only_where(Some(is_nonzero), one_or_nan)
}

/// What an influence becomes on its way through an operation that is steep where the condition holds.
pub fn through_steep(graph: &mut Graph, influence: NodeId, is_steep: NodeId) -> NodeId {
    let is_used = graph.is_nonzero(influence);
    let is_unknown = graph.apply(Op::And, &[is_used, is_steep]);
    let nan = graph.number(f64::NAN);
    graph.select(is_unknown, nan, influence)
}

/// Takes the place of [`rules::partial`].
pub fn partial(graph: &mut Graph, id: NodeId, position: usize, hazards: &Hazards) -> Partial {
    let Node::Apply(op, [a, b, ..]) = graph[id] else {
        return Partial::constant(1.0);
    };
    match (op, position) {
        (Op::Select | Op::Call(Function::Min | Function::Max), _) => Partial {
            condition: rules::partial(graph, id, position, hazards).condition,
            ..Partial::constant(1.0)
        },
        (Op::Mul, 0) => of_product(graph, [a, b], true, hazards),
        (Op::Mul | Op::Div, 1) => of_product(graph, [b, a], false, hazards),
        (Op::Call(Function::Power), 1) => Partial::constant(1.0),
        _ => match hazards[&id].is_steep {
            Some(is_steep) => {
                let nan = graph.number(f64::NAN);
                let one = graph.number(1.0);
                Partial::times(1.0, graph.select(is_steep, nan, one))
            }
            None => Partial::constant(1.0),
        },
    }
}

/// For `operand`, in a product with `factor`.
///
/// A factor of 0 makes the product flat, as in `u * sqrt(u)`, unless both sides are 0 and both have an infinite
/// derivative, as in `sqrt(u) * sqrt(u)`. To find that out it is enough to follow one side. It is the one that is further
/// from a steep operation, and so more likely to clear the product.
fn of_product(
    graph: &mut Graph,
    [operand, factor]: [NodeId; 2],
    wins_ties: bool,
    hazards: &Hazards,
) -> Partial {
    if let Some(number) = graph.constant(factor) {
        return Partial::constant(if number == 0.0 { 0.0 } else { 1.0 });
    }
    let operand_form = hazards[&operand].form;
    let factor_form = hazards[&factor].form;
    if !factor_form.is_active {
        // It may be the stored partial of a start value, whose NaN must go on.
        return Partial::times(1.0, normalised(graph, factor));
    }
    let Some(distance) = operand_form.steep_distance else {
        // No steep point lies this way, so the values need not go on the tape.
        return Partial::constant(1.0);
    };
    if operand_form.may_jump {
        // A jump times a factor that vanishes has a slope.
        return Partial::constant(1.0);
    }
    let mut passes = graph.is_nonzero(factor);
    let is_followed = factor_form
        .steep_distance
        .is_some_and(|other| distance > other || distance == other && wins_ties);
    if is_followed {
        let is_zero = graph.is_zero(operand);
        passes = graph.apply(Op::Or, &[passes, is_zero]);
    }
    // This is no condition, since that would also stop a NaN: a root of the product can undo its flatness.
    let one = graph.number(1.0);
    Partial::times(1.0, graph.only_where(Some(passes), one))
}
