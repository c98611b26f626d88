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
//! A pole leaves an infinite value, so the operation that absorbs it can tell. Its partial is made NaN there, by
//! [`absorbed_pole`], and the gradient is refused.
//!
//! The others are *steep points*, and leave no trace in the value. Their 0 may come from any later statement, or from
//! the objective. So a gradient only notes that it has met one, and `influence.rs` then decides. The root of a sum of
//! squares is not steep: it is a kink like that of `abs`, and has derivative 0 at 0.
//!
//! The exception is a *cancellation*: a negative weight or offset makes such a sum 0 although its terms are not, as in
//! `u^2 + w` at `u = 1` and `w = -1`. Within one expression, the root of that 0 is steep. A stored 0 does not show how
//! it came about, so the work is shared: the root notes that it has met one, and `backward/cancellation.rs` treats the
//! sum as steep.

use rustc_hash::{FxHashMap, FxHashSet};

use super::paths::differentiable_operands;
use crate::program::{Function, Graph, Leaf, Node, NodeId, Op};

/// What holds for all values of a variable or a node.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Form {
    pub is_active: bool,
    /// A division by zero may make it infinite.
    pub has_pole: bool,
    /// It is a sum of squares, so where it is 0, its derivatives are too, except at a cancellation.
    pub is_square: bool,
    pub is_nonnegative: bool,
    /// It may be 0 by a cancellation in another statement.
    pub hides_cancellation: bool,
    /// The fewest operations that lie between it and one that can be steep. `None` if it follows none.
    pub steep_distance: Option<u32>,
    /// It is computed from `atan2`, so it may jump.
    pub may_jump: bool,
}

impl Form {
    /// The form of a variable that holds values of either form.
    pub fn either(self, other: Form) -> Form {
        let distances = self.steep_distance.into_iter().chain(other.steep_distance);
        Form {
            is_active: self.is_active || other.is_active,
            has_pole: self.has_pole || other.has_pole,
            is_square: self.is_square && other.is_square,
            is_nonnegative: self.is_nonnegative && other.is_nonnegative,
            hides_cancellation: self.hides_cancellation || other.hides_cancellation,
            steep_distance: distances.min(),
            may_jump: self.may_jump || other.may_jump,
        }
    }
}

/// What is known of one node. Each condition is `None` if it can hold nowhere.
#[derive(Clone, Copy, Default)]
pub struct Hazard {
    pub form: Form,
    /// Where it is computed from a division by zero.
    at_pole: Option<NodeId>,
    /// Where a cancellation in this expression may make it 0. Its root is then steep, and no kink.
    pub at_cancellation: Option<NodeId>,
    /// Where its own operation is steep.
    pub is_steep: Option<NodeId>,
    /// Where that or any operation below it is steep, or is the root of a 0 that may hide a cancellation. Only the
    /// branches that are taken count.
    pub after_steep: Option<NodeId>,
}

pub type Hazards = FxHashMap<NodeId, Hazard>;

/// The hazards of `root` and of all nodes below it. Their conditions are added to the graph.
pub fn hazards(graph: &mut Graph, root: NodeId, form_of: impl Fn(Leaf) -> Form) -> Hazards {
    let mut known = Hazards::default();
    for id in graph.below(root) {
        let mut hazard = match graph[id] {
            Node::Leaf(leaf) => of_stored(graph, id, form_of(leaf)),
            Node::Lookup(_, [read, ..]) => of_stored(graph, id, known[&read].form),
            Node::Shift(operand, _) if matches!(graph[operand], Node::Leaf(_)) => {
                of_stored(graph, id, known[&operand].form)
            }
            Node::Shift(operand, offsets) => {
                let inner = known[&operand];
                Hazard {
                    form: inner.form,
                    at_pole: inner.at_pole.map(|at| graph.shifted(at, offsets)),
                    at_cancellation: inner.at_cancellation.map(|at| graph.shifted(at, offsets)),
                    is_steep: None,
                    after_steep: inner.after_steep.map(|at| graph.shifted(at, offsets)),
                }
            }
            Node::Hold(operand) => known[&operand],
            Node::Apply(op, _) => of_operation(graph, id, op, &known),
        };
        if !hazard.form.is_active {
            hazard = Hazard::default();
            // A weight or an offset leaves a sum of squares what it is, unless it is known to be negative.
            hazard.form.is_square = graph.constant(id).is_none_or(|number| number >= 0.0);
            hazard.form.is_nonnegative = is_nonnegative(graph, id, &known);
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
        ..Hazard::default()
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
    let kept_pole = match op {
        // An infinite divisor gives 0.
        Op::Div => known[&a].at_pole,
        Op::Call(
            Function::Log | Function::Power | Function::Min | Function::Max | Function::Hypot,
        ) => inherited_pole,
        // What the other functions make infinite, they have made overflow.
        Op::Call(_) => None,
        _ => inherited_pole,
    };
    let new_pole = pole_operand(node, exponent, known).map(|operand| graph.is_zero(operand));
    let at_pole = graph.either(kept_pole, new_pole);

    let is_steep = steep_points(graph, node, exponent, known);
    let is_suspect = is_kink(graph, node, known) && known[&a].form.hides_cancellation;
    let noted = if is_suspect {
        let is_zero = graph.is_zero(a);
        graph.either(is_steep, Some(is_zero))
    } else {
        is_steep
    };
    let inherited_steep = inherited(graph, node, known, |hazard| hazard.after_steep);
    let distances = active_operands
        .iter()
        .filter_map(|form| form.steep_distance);
    let steep_distance = match noted {
        Some(_) => Some(0),
        None => distances.min().map(|distance| distance + 1),
    };
    let is_square = is_square(graph, node, known);
    let passes_cancellation = is_square && !is_flat_at_zero(graph, node);
    let hides_cancellation = |form: &Form| form.is_square && form.hides_cancellation;
    let form = Form {
        is_active: true,
        has_pole: at_pole.is_some(),
        is_square,
        is_nonnegative: is_nonnegative(graph, id, known),
        hides_cancellation: passes_cancellation && active_operands.iter().any(hides_cancellation),
        steep_distance,
        may_jump: op == Op::Call(Function::Atan2)
            || active_operands.iter().any(|form| form.may_jump),
    };
    let mut at_cancellation = None;
    if passes_cancellation {
        at_cancellation = cancellations(graph, id, form, known);
    }
    Hazard {
        form,
        at_pole,
        at_cancellation,
        is_steep,
        after_steep: graph.either(inherited_steep, noted),
    }
}

/// See [`Hazard::at_cancellation`]. `form` is that of `id`, which is a sum of squares.
fn cancellations(graph: &mut Graph, id: NodeId, form: Form, known: &Hazards) -> Option<NodeId> {
    let node = graph[id];
    let mut cancels = inherited(graph, node, known, |hazard| hazard.at_cancellation);
    match node {
        Node::Apply(Op::Add, [term, ..]) if !form.is_nonnegative => {
            let here = cancels_in(graph, id, term);
            cancels = graph.either(cancels, Some(here));
        }
        // A weight of 0 leaves nothing of the sum.
        Node::Apply(Op::Mul, [a, b, ..]) if cancels.is_some() => {
            for factor in [a, b] {
                if !known[&factor].form.is_active && graph.constant(factor).is_none() {
                    let is_used = graph.is_nonzero(factor);
                    cancels = graph.both(cancels, Some(is_used));
                }
            }
        }
        _ => {}
    }
    cancels
}

/// Where a sum is 0 although this term of it is not.
pub fn cancels_in(graph: &mut Graph, sum: NodeId, term: NodeId) -> NodeId {
    let conditions = [graph.is_zero(sum), graph.is_nonzero(term)];
    graph.apply(Op::And, &conditions)
}

/// Where a cancellation in its own expression has made `id` 0. `None` if that is nowhere.
pub fn cancelled(graph: &mut Graph, id: NodeId, known: &Hazards) -> Option<NodeId> {
    let cancels = known[&id].at_cancellation?;
    let is_zero = graph.is_zero(id);
    Some(graph.apply(Op::And, &[is_zero, cancels]))
}

/// Whether it is a root of an active sum of squares, with a finite slope on each side of 0.
fn is_kink(graph: &Graph, node: Node, known: &Hazards) -> bool {
    match exponent_of_active_base(graph, node, known) {
        Some(Exponent::Constant(number)) => {
            (0.5..1.0).contains(&number) && known[&node.operands()[0]].form.is_square
        }
        _ => false,
    }
}

/// Whether it is a square or a higher power, whose root has a finite slope at 0 whatever its base is.
fn is_flat_at_zero(graph: &Graph, node: Node) -> bool {
    match node {
        Node::Apply(Op::Mul, [a, b, ..]) => a == b,
        Node::Apply(Op::Call(Function::Power), [_, exponent, ..]) => {
            graph.constant(exponent).is_some_and(|number| number >= 2.0)
        }
        _ => false,
    }
}

/// The leaves below `root` whose cancellations would come under the root of a sum of squares. `is_radicand` says
/// whether those of `root` itself do, in another statement.
pub fn radicand_leaves(
    graph: &Graph,
    root: NodeId,
    is_radicand: bool,
    known: &Hazards,
) -> Vec<Leaf> {
    let mut radicands = FxHashSet::default();
    if is_radicand {
        radicands.insert(root);
    }
    let mut leaves = Vec::new();
    for id in graph.below(root).into_iter().rev() {
        let node = graph[id];
        if is_kink(graph, node, known) {
            radicands.insert(node.operands()[0]);
        }
        let form = known[&id].form;
        if !radicands.contains(&id) || !form.is_active || !form.is_square {
            continue;
        }
        if let Node::Leaf(leaf) = node {
            leaves.push(leaf);
        } else if !is_flat_at_zero(graph, node) {
            radicands.extend(differentiable_operands(&node).map(|(_, operand)| operand));
        }
    }
    leaves
}

/// Where an active operation has no finite derivative, and no pole of a whole order either.
///
/// Such a pole leaves a finite derivative once it is absorbed, which an adjoint of 0 rightly cancels. A root or a
/// logarithm of 0 or of a pole need not: `1 / sqrt(1/u)` is `sqrt(u)`.
fn steep_points(
    graph: &mut Graph,
    node: Node,
    exponent: Option<Exponent>,
    known: &Hazards,
) -> Option<NodeId> {
    let Node::Apply(op, [a, b, ..]) = node else {
        return None;
    };
    let form = known[&a].form;
    let at_zero = match (op, exponent) {
        (Op::Call(Function::Atan2), _) => {
            let sides = [graph.is_zero(a), graph.is_zero(b)];
            return Some(graph.apply(Op::And, &sides));
        }
        (Op::Call(Function::Asin | Function::Acos), _) => {
            let magnitude = graph.apply(Op::Abs, &[a]);
            return Some(graph.with_number(Op::Equal, magnitude, 1.0));
        }
        (Op::Call(Function::Log), _) => Some(graph.is_zero(a)),
        (_, Some(Exponent::Constant(number))) if number < 1.0 && number.fract() != 0.0 => {
            if is_kink(graph, node, known) {
                cancelled(graph, a, known)
            } else {
                Some(graph.is_zero(a))
            }
        }
        (_, Some(Exponent::Varying(exponent))) => {
            let is_low = graph.with_number(Op::Less, exponent, 1.0);
            let is_used = graph.is_nonzero(exponent);
            let is_root = graph.apply(Op::And, &[is_low, is_used]);
            let is_zero = graph.is_zero(a);
            Some(graph.apply(Op::And, &[is_zero, is_root]))
        }
        _ => return None,
    };
    let at_pole = form.has_pole.then(|| graph.is_infinite(a));
    graph.either(at_zero, at_pole)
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
    let is_multiple = |product: NodeId, factor: NodeId| {
        product == factor || cofactor(graph, product, factor).is_some_and(is_weight)
    };
    match op {
        Op::Add | Op::Call(Function::Min | Function::Max) => is_square(a) && is_square(b),
        Op::Mul => is_square(a) && is_square(b) || is_multiple(a, b) || is_multiple(b, a),
        Op::Div => is_square(a) && graph.constant(b).is_none_or(|divisor| divisor > 0.0),
        Op::Abs | Op::RoundTo(_) => is_square(a),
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

/// What `factor` is multiplied by in `product`. This shows the square in `weight * u * u`, which is `(weight * u) * u`.
fn cofactor(graph: &Graph, product: NodeId, factor: NodeId) -> Option<NodeId> {
    match graph[product] {
        Node::Apply(Op::Mul, [left, right, ..]) if left == factor => Some(right),
        Node::Apply(Op::Mul, [left, right, ..]) if right == factor => Some(left),
        _ => None,
    }
}

/// Whether the operands of a node show that it is never negative. Of the leaves, only a number can.
fn is_nonnegative(graph: &Graph, id: NodeId, known: &Hazards) -> bool {
    let holds = |id: NodeId| known[&id].form.is_nonnegative;
    let (op, [a, b, c, _]) = match graph[id] {
        Node::Leaf(_) => return graph.constant(id).is_some_and(|number| number >= 0.0),
        Node::Shift(operand, _) | Node::Hold(operand) | Node::Lookup(_, [operand, ..]) => {
            return holds(operand);
        }
        Node::Apply(op, operands) => (op, operands),
    };
    match op {
        Op::Abs | Op::Sqrt | Op::Call(Function::Exp | Function::Hypot) => true,
        Op::Add | Op::Div | Op::Call(Function::Min) => holds(a) && holds(b),
        Op::Call(Function::Max) => holds(a) || holds(b),
        Op::RoundTo(_) => holds(a),
        Op::Select => holds(b) && holds(c),
        Op::Mul => {
            let weight = cofactor(graph, a, b).or(cofactor(graph, b, a));
            a == b || holds(a) && holds(b) || weight.is_some_and(holds)
        }
        Op::Call(Function::Power) => {
            let is_even = graph.constant(b).is_some_and(|number| number % 2.0 == 0.0);
            is_even || holds(a)
        }
        _ => false,
    }
}

/// Where a 0 of `partial`, the derivative of node `id` by its operand at `position`, would hide a division by zero in
/// that operand. `None` if that is nowhere.
pub fn absorbed_pole(
    graph: &mut Graph,
    id: NodeId,
    position: usize,
    partial: NodeId,
    known: &Hazards,
) -> Option<NodeId> {
    let Node::Apply(op, operands) = graph[id] else {
        return None;
    };
    let may_absorb_infinity = match op {
        Op::Div => position == 1,
        Op::Call(Function::Power | Function::Exp | Function::Atan) => position == 0,
        _ => false,
    };
    if !may_absorb_infinity {
        return None;
    }
    let at_pole = known[&operands[position]].at_pole?;
    let is_infinite = graph.is_infinite(operands[position]);
    let absorbs_pole = graph.apply(Op::And, &[at_pole, is_infinite]);
    let is_flat = graph.is_zero(partial);
    Some(graph.apply(Op::And, &[absorbs_pole, is_flat]))
}
