//! Finds where the chain rule would multiply 0 by infinity.
//!
//! An adjoint of 0 counts as 0 whatever partial derivative follows it. That is right for a branch that was not taken,
//! and for an overflow, as in `1 / (1 + exp(u))`. It is wrong where the 0 and the infinity have one cause, and their
//! product has a limit:
//!
//! | Cause | Example, at `u = 0` | The 0 comes from |
//! |---|---|---|
//! | A pole | `1 / (1 + 1/u)` | an operation that makes the infinity finite again |
//! | A root | `sqrt(u)^2` | an operation that is flat at 0 |
//! | The origin of `atan2` | `sqrt(u^2 + v^2) * cos(atan2(v, u))` | a factor that vanishes there |
//!
//! At such a point the partial that would be 0 is made NaN, so that the gradient is refused. The root of a sum of
//! squares is no such case: it is a kink like that of `abs`, and has derivative 0 at 0.
//!
//! Take `sqrt(u)^2`, whose derivative is 1. Going up, [`hazards`] gives `sqrt(u)` the condition `at_root: u == 0`.
//! Going down, the square's partial is `2 * sqrt(u)`, and [`hidden_infinity`] gives `u == 0 and sqrt(u) == 0`. There
//! the partial becomes NaN, where the chain rule would have given a wrong 0.

use rustc_hash::FxHashMap;

use super::paths::differentiable_operands;
use crate::program::{Function, Graph, Leaf, Node, NodeId, Op};

/// What holds for all values of a variable or a node.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Form {
    pub is_active: bool,
    /// A division by zero may make it infinite.
    pub has_pole: bool,
    /// It is a sum of squares, so where it is 0, its derivatives are too.
    pub is_square: bool,
    /// It is a sum of roots, so where it is 0, its derivatives are infinite.
    pub is_root: bool,
}

/// What is known of one node. Each condition is `None` if it can hold nowhere.
#[derive(Clone, Copy, Default)]
pub struct Hazard {
    pub form: Form,
    /// Where it is computed from a division by zero.
    at_pole: Option<NodeId>,
    /// Where it is computed from a root of 0.
    at_root: Option<NodeId>,
    /// Where it is computed from `atan2(0, 0)`.
    at_origin: Option<NodeId>,
}

pub type Hazards = FxHashMap<NodeId, Hazard>;

/// The hazards of `root` and of all nodes below it. Their conditions are added to the graph.
pub fn hazards(graph: &mut Graph, root: NodeId, form_of: impl Fn(Leaf) -> Form) -> Hazards {
    let mut known = Hazards::default();
    for id in graph.below(root) {
        let mut hazard = match graph[id] {
            Node::Leaf(leaf) => of_stored(graph, id, form_of(leaf)),
            Node::Shift(operand, _) if matches!(graph[operand], Node::Leaf(_)) => {
                of_stored(graph, id, known[&operand].form)
            }
            Node::Shift(operand, offsets) => {
                let inner = known[&operand];
                Hazard {
                    form: inner.form,
                    at_pole: inner.at_pole.map(|at| graph.shifted(at, offsets)),
                    at_root: inner.at_root.map(|at| graph.shifted(at, offsets)),
                    at_origin: inner.at_origin.map(|at| graph.shifted(at, offsets)),
                }
            }
            Node::Hold(operand) => known[&operand],
            Node::Apply(op, _) => of_operation(graph, id, op, &known),
        };
        if !hazard.form.is_active {
            hazard = Hazard::default();
            // A weight or an offset leaves a sum of squares what it is, unless it is known to be negative.
            hazard.form.is_square = graph.constant(id).is_none_or(|number| number >= 0.0);
        }
        known.insert(id, hazard);
    }
    known
}

/// Only its value tells how a stored number came about.
fn of_stored(graph: &mut Graph, id: NodeId, form: Form) -> Hazard {
    Hazard {
        form,
        at_pole: form.has_pole.then(|| graph.is_infinite(id)),
        at_root: form.is_root.then(|| graph.is_zero(id)),
        at_origin: None,
    }
}

/// A power or a square root of an active base.
#[derive(Clone, Copy)]
enum Exponent {
    Constant(f64),
    Varying(NodeId),
}

fn exponent_of_active_base(graph: &Graph, node: Node, known: &Hazards) -> Option<Exponent> {
    match node {
        Node::Apply(_, [base, ..]) if !known[&base].form.is_active => None,
        Node::Apply(Op::Sqrt, _) => Some(Exponent::Constant(0.5)),
        Node::Apply(Op::Call(Function::Power), [_, exponent, ..]) => match graph.constant(exponent)
        {
            Some(number) => Some(Exponent::Constant(number)),
            None => Some(Exponent::Varying(exponent)),
        },
        _ => None,
    }
}

fn of_operation(graph: &mut Graph, id: NodeId, op: Op, known: &Hazards) -> Hazard {
    let node = graph[id];
    let mut active_operands = Vec::new();
    for (_, operand) in differentiable_operands(&node) {
        if known[&operand].form.is_active {
            active_operands.push(known[&operand].form);
        }
    }
    if active_operands.is_empty() {
        return Hazard::default();
    }
    let a = node.operands()[0];
    let exponent = exponent_of_active_base(graph, node, known);

    let inherited_pole = inherited(graph, node, known, |hazard| hazard.at_pole);
    let mut at_root = inherited(graph, node, known, |hazard| hazard.at_root);
    let mut at_origin = inherited(graph, node, known, |hazard| hazard.at_origin);

    let kept_pole = match op {
        // An infinite divisor gives 0.
        Op::Div => known[&a].at_pole,
        Op::Call(Function::Log | Function::Power | Function::Min | Function::Max) => inherited_pole,
        // What the other functions make infinite, they have made overflow.
        Op::Call(_) => None,
        _ => inherited_pole,
    };
    let new_pole = pole_operand(node, exponent, known).map(|operand| graph.is_zero(operand));
    let at_pole = graph.either(kept_pole, new_pole);

    let mut is_new_root = false;
    match exponent {
        Some(Exponent::Constant(number)) => {
            let is_kink = known[&a].form.is_square && number >= 0.5;
            is_new_root = 0.0 < number && number < 1.0 && !is_kink;
            if is_new_root {
                let is_zero = graph.is_zero(a);
                at_root = graph.either(at_root, Some(is_zero));
            }
        }
        Some(Exponent::Varying(exponent)) => {
            let is_zero = graph.is_zero(a);
            let is_steep = graph.with_number(Op::Less, exponent, 1.0);
            let is_steep_zero = graph.apply(Op::And, &[is_zero, is_steep]);
            at_root = graph.either(at_root, Some(is_steep_zero));
        }
        None => {}
    }
    if op == Op::Call(Function::Atan2) {
        let sides = [graph.is_zero(a), graph.is_zero(node.operands()[1])];
        let is_origin = graph.apply(Op::And, &sides);
        at_origin = graph.either(at_origin, Some(is_origin));
    }

    let are_roots = active_operands.iter().all(|form| form.is_root);
    let is_root = match op {
        Op::Add => are_roots && active_operands.len() == 2,
        Op::Neg | Op::Select => are_roots,
        Op::Mul => are_roots && active_operands.len() == 1,
        Op::Div => known[&a].form.is_root,
        _ => is_new_root,
    };
    let form = Form {
        is_active: true,
        has_pole: at_pole.is_some(),
        is_square: is_square(graph, node, known),
        is_root,
    };
    Hazard {
        form,
        at_pole,
        at_root,
        at_origin,
    }
}

/// The active operand at whose 0 the node may be infinite.
fn pole_operand(node: Node, exponent: Option<Exponent>, known: &Hazards) -> Option<NodeId> {
    match node {
        Node::Apply(Op::Div, [_, divisor, ..]) if known[&divisor].form.is_active => Some(divisor),
        Node::Apply(Op::Call(Function::Log), [argument, ..]) => Some(argument),
        Node::Apply(Op::Call(Function::Power), [base, ..]) => match exponent? {
            Exponent::Constant(number) => (number < 0.0).then_some(base),
            Exponent::Varying(_) => Some(base),
        },
        _ => None,
    }
}

/// Where a condition holds for some operand. The branches of a `Select` count only where they are taken.
fn inherited(
    graph: &mut Graph,
    node: Node,
    known: &Hazards,
    condition: fn(&Hazard) -> Option<NodeId>,
) -> Option<NodeId> {
    let mut any = None;
    for (position, operand) in node.operands().iter().enumerate() {
        let Some(mut holds) = condition(&known[operand]) else {
            continue;
        };
        if let Node::Apply(Op::Select, [choice, ..]) = node {
            let is_taken = if position == 1 {
                choice
            } else {
                graph.not(choice)
            };
            holds = graph.apply(Op::And, &[is_taken, holds]);
        }
        any = graph.either(any, Some(holds));
    }
    any
}

/// See [`Form::is_square`].
fn is_square(graph: &Graph, node: Node, known: &Hazards) -> bool {
    let Node::Apply(op, [a, b, c, _]) = node else {
        return false;
    };
    let is_square = |id: NodeId| known[&id].form.is_square;
    let is_weight = |id: NodeId| is_square(id) && !known[&id].form.is_active;
    // So that `weight * u * u` counts, which is `(weight * u) * u`.
    let is_multiple = |product: NodeId, factor: NodeId| match graph[product] {
        _ if product == factor => true,
        Node::Apply(Op::Mul, [left, right, ..]) => {
            left == factor && is_weight(right) || right == factor && is_weight(left)
        }
        _ => false,
    };
    match op {
        Op::Add | Op::Call(Function::Min | Function::Max) => is_square(a) && is_square(b),
        Op::Mul => is_square(a) && is_square(b) || is_multiple(a, b) || is_multiple(b, a),
        Op::Div => is_square(a) && graph.constant(b).is_none_or(|divisor| divisor > 0.0),
        Op::Abs => is_square(a),
        Op::Select => is_square(b) && is_square(c),
        Op::Call(Function::Power) => match graph.constant(b) {
            Some(exponent) if is_square(a) => exponent >= 1.0,
            Some(exponent) => {
                exponent >= 2.0
                    && (exponent % 2.0 == 0.0 || matches!(graph[a], Node::Apply(Op::Abs, _)))
            }
            None => false,
        },
        _ => false,
    }
}

/// Where a 0 of `partial`, the derivative of node `id` by its operand at `position`, would hide an infinite derivative
/// of that operand. `None` if that is nowhere.
pub fn hidden_infinity(
    graph: &mut Graph,
    id: NodeId,
    position: usize,
    partial: NodeId,
    known: &Hazards,
) -> Option<NodeId> {
    let Node::Apply(op, operands) = graph[id] else {
        return None;
    };
    let mut hazard = known[&operands[position]];
    if matches!(op, Op::Mul | Op::Div) {
        // A factor of 0 whose derivative is finite does make the product flat, as in `u * sqrt(u)`.
        let other = known[&operands[1 - position]];
        hazard.at_root = match (hazard.at_root, other.at_root) {
            (Some(one), Some(another)) => Some(graph.apply(Op::And, &[one, another])),
            _ => None,
        };
        if !other.form.is_active {
            hazard.at_origin = None;
        }
    }
    let mut is_singular = graph.either(hazard.at_root, hazard.at_origin);
    let may_absorb_infinity = match op {
        Op::Div => position == 1,
        Op::Call(Function::Power | Function::Exp | Function::Atan) => position == 0,
        _ => false,
    };
    if may_absorb_infinity && let Some(at_pole) = hazard.at_pole {
        let is_infinite = graph.is_infinite(operands[position]);
        let absorbs_pole = graph.apply(Op::And, &[at_pole, is_infinite]);
        is_singular = graph.either(is_singular, Some(absorbs_pole));
    }
    let is_singular = is_singular?;
    let is_flat = graph.is_zero(partial);
    Some(graph.apply(Op::And, &[is_singular, is_flat]))
}
