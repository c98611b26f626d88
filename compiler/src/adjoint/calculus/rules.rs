//! The partial derivatives of each operation.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::singular::{Hazards, absorbed_pole};
use crate::program::{Function, Graph, Node, NodeId, Op};

/// A product with a constant between this and its reciprocal costs little of the range of an f32.
const MODERATE: f64 = 65536.0;

pub fn is_moderate(number: f64) -> bool {
    number == 0.0 || (1.0 / MODERATE..=MODERATE).contains(&number.abs())
}

/// The derivative of a node by one operand: `factor * numerator / denominator` where `condition` holds, and else 0.
///
/// The parts are applied to the adjoint one by one, since their product may be out of range where the result is not.
/// In f32 with `a = 1` and `b = 1e-25`, the derivative `-(a/b) / b` of `a / b` overflows, but an adjoint of 1e-30 times
/// `a/b`, then divided by `b`, does not.
#[derive(Clone, Copy)]
pub struct Partial {
    pub factor: f64,
    /// `None` stands for 1.
    pub numerator: Option<NodeId>,
    /// `None` stands for 1.
    pub denominator: Option<NodeId>,
    /// `None` holds everywhere.
    pub condition: Option<NodeId>,
    /// Whether it is no more extreme than the node and its operands, as the derivative of a product is.
    pub is_tame: bool,
}

impl Partial {
    /// Whether it is only its factor, where its condition holds.
    pub fn is_constant(&self) -> bool {
        self.numerator.is_none() && self.denominator.is_none()
    }

    pub(super) fn constant(factor: f64) -> Partial {
        Partial {
            factor,
            numerator: None,
            denominator: None,
            condition: None,
            is_tame: false,
        }
    }

    pub(super) fn times(factor: f64, numerator: NodeId) -> Partial {
        Partial {
            numerator: Some(numerator),
            ..Partial::constant(factor)
        }
    }

    fn over(factor: f64, denominator: NodeId) -> Partial {
        Partial {
            denominator: Some(denominator),
            ..Partial::constant(factor)
        }
    }

    fn quotient(factor: f64, numerator: NodeId, denominator: NodeId) -> Partial {
        Partial {
            denominator: Some(denominator),
            ..Partial::times(factor, numerator)
        }
    }

    fn tame(self) -> Partial {
        Partial {
            is_tame: true,
            ..self
        }
    }

    fn only_where(self, condition: NodeId) -> Partial {
        Partial {
            condition: Some(condition),
            ..self
        }
    }
}

/// Gives what an adjoint is multiplied by, on its way from a node to the operand at a position.
pub type PartialRule = fn(&mut Graph, NodeId, usize, &Hazards) -> Partial;

/// The derivative of a node by its operand at `position`, which must be a differentiable one.
pub fn partial(graph: &mut Graph, id: NodeId, position: usize, hazards: &Hazards) -> Partial {
    let Node::Apply(op, operands @ [a, b, ..]) = graph[id] else {
        return Partial::constant(1.0);
    };
    let mut partial = match (op, position) {
        (Op::Add | Op::RoundTo(_), _) | (Op::Sub | Op::Call(Function::Modulo), 0) => {
            Partial::constant(1.0)
        }
        (Op::Neg | Op::Sub, _) => Partial::constant(-1.0),
        (Op::Mul, _) => Partial::times(1.0, operands[1 - position]).tame(),
        (Op::Div, 0) => Partial::over(1.0, b).tame(),
        (Op::Div, _) => Partial::quotient(-1.0, id, b),
        (Op::Abs, _) => Partial::times(1.0, graph.call(Function::Sign, &[a])).tame(),
        (Op::Sqrt, _) => Partial::over(0.5, id),
        (Op::Select, 1) => Partial::constant(1.0).only_where(a),
        (Op::Select, _) => Partial::constant(1.0).only_where(graph.not(a)),
        (Op::Call(Function::Power), 0) => of_power_by_base(graph, id, a, b),
        (Op::Call(function), _) => of_function(graph, id, function, [a, b], position),
        _ => unreachable!("no derivative flows through {op:?}"),
    };

    // A norm such as `sqrt(u^2 + v^2)` has a kink at 0, and like `abs` gets the derivative 0 there.
    let may_be_norm = match (op, position) {
        (Op::Sqrt, _) => true,
        (Op::Call(Function::Power), 0) => graph
            .constant(b)
            .is_some_and(|exponent| (0.5..1.0).contains(&exponent)),
        _ => false,
    };
    if may_be_norm && hazards[&a].form.is_square {
        partial.condition = Some(graph.is_nonzero(a));
    }

    if let Some(numerator) = partial.numerator {
        if let Some(number) = graph.constant(numerator)
            && (partial.factor * number).is_finite()
        {
            partial.factor *= number;
            partial.numerator = None;
        } else if let Some(is_unknown) = absorbed_pole(graph, id, position, numerator, hazards) {
            let nan = graph.number(f64::NAN);
            partial.numerator = Some(graph.select(is_unknown, nan, numerator));
        }
    }
    if let Some(denominator) = partial.denominator
        && let Some(number) = graph.constant(denominator)
        && (partial.factor / number).is_finite()
    {
        partial.factor /= number;
        partial.denominator = None;
    }
    partial
}

/// `exponent * base^(exponent - 1)`. With a negative exponent that power overflows long before `power` does, so the
/// form is then `exponent * power / base`.
fn of_power_by_base(graph: &mut Graph, power: NodeId, base: NodeId, exponent: NodeId) -> Partial {
    match graph.constant(exponent) {
        Some(0.0) => Partial::constant(0.0),
        Some(1.0) => Partial::constant(1.0),
        Some(2.0) => Partial::times(2.0, base).tame(),
        Some(number) if number < 0.0 => Partial::quotient(number, power, base),
        Some(number) => {
            let lowered = graph.with_number(Op::Call(Function::Power), base, number - 1.0);
            Partial::times(number, lowered)
        }
        None => {
            let is_negative = graph.with_number(Op::Less, exponent, 0.0);
            let one = graph.number(1.0);
            let one_less = graph.apply(Op::Sub, &[exponent, one]);
            let lowered = graph.select(is_negative, exponent, one_less);
            let power = graph.call(Function::Power, &[base, lowered]);
            let denominator = graph.select(is_negative, base, one);
            Partial::quotient(1.0, graph.chained(exponent, power), denominator)
        }
    }
}

/// `id` is the call. A function of one argument ignores `b`.
fn of_function(
    graph: &mut Graph,
    id: NodeId,
    function: Function,
    [a, b]: [NodeId; 2],
    position: usize,
) -> Partial {
    let [operand, other] = if position == 0 { [a, b] } else { [b, a] };
    match function {
        Function::Exp => Partial::times(1.0, id),
        Function::Log => Partial::over(1.0, a),
        Function::Sin => Partial::times(1.0, graph.call(Function::Cos, &[a])),
        Function::Cos => Partial::times(-1.0, graph.call(Function::Sin, &[a])),
        Function::Tan => Partial::times(1.0, square_plus_one(graph, id)),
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
            over_squared_norm(graph, 1.0, one, a)
        }
        Function::Atan2 if position == 0 => over_squared_norm(graph, 1.0, b, a),
        Function::Atan2 => over_squared_norm(graph, -1.0, a, b),
        Function::Asin => Partial::over(1.0, root_of_one_minus_square(graph, a)),
        Function::Acos => Partial::over(-1.0, root_of_one_minus_square(graph, a)),
        Function::Erf => {
            let square = graph.times(a, a);
            let exponent = graph.scaled(-1.0, square);
            Partial::times(FRAC_2_SQRT_PI, graph.call(Function::Exp, &[exponent]))
        }
        Function::Modulo => {
            // By `b`: the remainder is `a - count * b`, with a whole `count`.
            let multiple = graph.apply(Op::Sub, &[a, id]);
            let count = graph.apply(Op::Div, &[multiple, b]);
            Partial::times(-1.0, graph.call(Function::Round, &[count]))
        }
        Function::Power => {
            // By the exponent.
            let log = graph.call(Function::Log, &[a]);
            Partial::times(1.0, graph.chained(id, log))
        }
        Function::Min | Function::Max => {
            let is_chosen = match function {
                Function::Min => graph.apply(Op::LessEqual, &[operand, other]),
                _ => graph.apply(Op::LessEqual, &[other, operand]),
            };
            let is_tie = graph.apply(Op::Equal, &[a, b]);
            let half = graph.number(0.5);
            let one = graph.number(1.0);
            let share = graph.select(is_tie, half, one);
            Partial::times(1.0, share).tame().only_where(is_chosen)
        }
        Function::Hypot => {
            // Like `abs`, it has the derivative 0 at 0.
            let share = graph.apply(Op::Div, &[operand, id]);
            Partial::times(1.0, share)
                .tame()
                .only_where(graph.is_nonzero(id))
        }
        Function::Ceil | Function::Round | Function::Sign | Function::RootScale => {
            unreachable!("no derivative flows through {function:?}")
        }
    }
}

/// `factor * a / (a^2 + b^2)`. Both are divided by the larger first, so that no square under- or overflows.
fn over_squared_norm(graph: &mut Graph, factor: f64, a: NodeId, b: NodeId) -> Partial {
    let magnitudes = [a, b].map(|side| graph.apply(Op::Abs, &[side]));
    let larger = graph.call(Function::Max, &magnitudes);
    let smaller = graph.call(Function::Min, &magnitudes);
    let ratio = graph.apply(Op::Div, &[smaller, larger]);
    let squares = square_plus_one(graph, ratio);
    let share = graph.apply(Op::Div, &[a, larger]);
    Partial::quotient(factor, graph.apply(Op::Div, &[share, squares]), larger)
}

fn square_plus_one(graph: &mut Graph, value: NodeId) -> NodeId {
    let square = graph.times(value, value);
    graph.with_number(Op::Add, square, 1.0)
}

/// As `sqrt((1 + value) * (1 - value))`, which keeps its digits near 1.
fn root_of_one_minus_square(graph: &mut Graph, value: NodeId) -> NodeId {
    let negated = graph.scaled(-1.0, value);
    let factors = [value, negated].map(|side| graph.with_number(Op::Add, side, 1.0));
    let product = graph.apply(Op::Mul, &factors);
    graph.apply(Op::Sqrt, &[product])
}
