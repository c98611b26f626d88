//! Puts the weights of a weighted mean over a common denominator, so that the mean takes a single division.
//!
//! WENO schemes compute `(w0 v0 + w1 v1 + w2 v2) / (w0 + w1 + w2)` with `wk = ck / qk^2`. A factor that all weights share
//! cancels. The factor `(q0 q1 q2)^2` would remove their divisions, but in f32 it leaves the range for everyday values.
//!
//! So each `qk` is first brought near 1. Subtracting its bits from a constant gives `yk`, which is within 13% of `1 / qk`,
//! and `mk = qk yk`. With `d = m0 m1 m2`, the product `y0 m1 m2` is `d / q0`, however poor `y0` is. The shared factor is
//! then `d^2`, which is just below 1, and every weight is a little smaller than it is as written.

use super::algebra::{Algebra, MAX_DEPTH, Multiple};
use super::format::two_to;
use crate::program::{Leaf, Node, NodeId, Op};

/// With more, the products cost as much as the divisions.
const MAX_WEIGHTS: usize = 4;
const MAX_POWER: i32 = 4;
/// The trick with the bits makes `qk yk` at most this many times what its constant says, and never less.
const LARGEST_EXCESS: f64 = 1.125;

/// `share / divisor^power`, or as in WENO-Z `share * (1 + (ratio / divisor)^power)`.
#[derive(Clone, Copy)]
struct Weight {
    share: f64,
    divisor: NodeId,
    power: i32,
    ratio: Option<NodeId>,
}

/// `a / b` or `a * b`, if that divides something linear in weights by their sum.
pub fn over_common_denominator(
    algebra: &mut Algebra,
    op: Op,
    a: NodeId,
    b: NodeId,
) -> Option<NodeId> {
    if op == Op::Div {
        let [weighted, total] = rescaled(algebra, a, b)?;
        return Some(algebra.apply(Op::Div, &[weighted, total]));
    }
    for (weighted, inverse) in [(a, b), (b, a)] {
        if let Node::Apply(Op::Div, [numerator, total, ..]) = algebra.graph[algebra.unheld(inverse)]
            && !algebra.varies(numerator)
            && let Some([weighted, total]) = rescaled(algebra, weighted, total)
        {
            let inverse = algebra.apply(Op::Div, &[numerator, total]);
            return Some(algebra.apply(Op::Mul, &[weighted, inverse]));
        }
    }
    None
}

/// Both, times the shared factor.
fn rescaled(algebra: &mut Algebra, weighted: NodeId, total: NodeId) -> Option<[NodeId; 2]> {
    let mut weights = Vec::new();
    gather_weights(algebra, total, 0, &mut weights)?;
    let common = CommonDenominator::of(algebra, weights)?;
    Some([
        common.times(algebra, weighted, 0)?,
        common.times(algebra, total, 0)?,
    ])
}

/// `None` unless the node is a sum of weights, or a multiple of one.
fn gather_weights(
    algebra: &Algebra,
    id: NodeId,
    depth: u32,
    weights: &mut Vec<Weight>,
) -> Option<()> {
    if depth == MAX_DEPTH || weights.len() == MAX_WEIGHTS {
        return None;
    }
    if let Some(weight) = as_weight(algebra, id) {
        weights.push(weight);
        return Some(());
    }
    let Node::Apply(Op::Add, [a, b, ..]) = algebra.graph[as_multiple(algebra, id).value] else {
        return None;
    };
    gather_weights(algebra, a, depth + 1, weights)?;
    gather_weights(algebra, b, depth + 1, weights)
}

/// It also looks through the `let`s round the product and its value.
fn as_multiple(algebra: &Algebra, id: NodeId) -> Multiple {
    let multiple = algebra.as_multiple(algebra.unheld(id));
    Multiple {
        value: algebra.unheld(multiple.value),
        ..multiple
    }
}

fn as_weight(algebra: &Algebra, id: NodeId) -> Option<Weight> {
    let Multiple { coefficient, value } = as_multiple(algebra, id);
    let weight = match algebra.graph[value] {
        Node::Apply(Op::Add, [one, quotient, ..] | [quotient, one, ..])
            if algebra.constant(one) == Some(1.0) =>
        {
            as_quotient(algebra, quotient).filter(|weight| weight.ratio.is_some())?
        }
        _ => as_quotient(algebra, value).filter(|weight| weight.ratio.is_none())?,
    };
    let share = coefficient * weight.share;
    let suits = algebra.varies(weight.divisor)
        && (1..=MAX_POWER).contains(&weight.power)
        && algebra.format.is_normal(share);
    suits.then_some(Weight { share, ..weight })
}

/// A weight without its `1 +`.
fn as_quotient(algebra: &Algebra, id: NodeId) -> Option<Weight> {
    let (base, outer) = algebra.as_power(id);
    if outer < 0 {
        return Some(Weight {
            share: 1.0,
            divisor: base,
            power: -outer,
            ratio: None,
        });
    }
    let Node::Apply(Op::Div, [numerator, denominator, ..]) = algebra.graph[base] else {
        return None;
    };
    let Some(constant) = algebra.constant(numerator) else {
        return Some(Weight {
            share: 1.0,
            divisor: algebra.unheld(denominator),
            power: outer,
            ratio: Some(numerator),
        });
    };
    let (divisor, inner) = algebra.as_power(denominator);
    Some(Weight {
        share: libm::pow(constant, outer.into()),
        divisor,
        power: inner * outer,
        ratio: None,
    })
}

struct CommonDenominator {
    /// Each divisor `qk` as it was written, with `d / qk`.
    quotients: Vec<(NodeId, NodeId)>,
    /// `d`.
    product: NodeId,
    power: i32,
    has_ratios: bool,
    /// All shares are divided by this.
    unit: f64,
}

impl CommonDenominator {
    fn of(algebra: &mut Algebra, mut weights: Vec<Weight>) -> Option<CommonDenominator> {
        // In this order, the mirror image of a mean has the same products.
        weights.sort_by_key(|weight| algebra.families[weight.divisor]);
        let power = weights[0].power;
        let has_ratios = weights[0].ratio.is_some();
        let goes_with = |pair: &[Weight]| {
            pair[0].divisor != pair[1].divisor
                && pair[1].power == power
                && pair[1].ratio.is_some() == has_ratios
        };
        if weights.len() < 2 || !weights.windows(2).all(goes_with) {
            return None;
        }

        let mut divisors: Vec<NodeId> = weights.iter().map(|weight| weight.divisor).collect();
        let mut magnified = 1.0;
        if !divisors.iter().all(|&id| algebra.is_never_negative(id, 0)) {
            if power % 2 == 1 {
                return None;
            }
            for divisor in &mut divisors {
                *divisor = algebra.apply(Op::Abs, &[*divisor]);
            }
        } else if power > 1
            && !has_ratios
            && let Some((factor, cheaper)) = without_a_coefficient(algebra, &divisors)
        {
            divisors = cheaper;
            magnified = libm::pow(factor, power.into());
        }

        // The largest share becomes 1, which saves a multiplication, if a slightly smaller `d` makes up for that.
        let shares = weights.iter().map(|weight| weight.share.abs());
        let largest = shares.fold(0.0, f64::max);
        let unit = if (0.25..1.0).contains(&largest) {
            largest
        } else {
            1.0
        };
        let factors = f64::from(power) * weights.len() as f64;
        let aim = libm::pow(unit * magnified, 1.0 / factors);

        let (estimates, near_ones): (Vec<_>, Vec<_>) = divisors
            .iter()
            .map(|&divisor| split(algebra, divisor, aim))
            .unzip();
        let mut quotients = Vec::new();
        for (index, weight) in weights.iter().enumerate() {
            let mut others = near_ones.clone();
            others.remove(index);
            let others = product(algebra, &others);
            let quotient = algebra.apply(Op::Mul, &[estimates[index], others]);
            quotients.push((weight.divisor, quotient));
        }
        Some(CommonDenominator {
            quotients,
            product: product(algebra, &near_ones),
            power,
            has_ratios,
            unit,
        })
    }

    /// A node times the shared factor, if it is linear in the weights.
    fn times(&self, algebra: &mut Algebra, id: NodeId, depth: u32) -> Option<NodeId> {
        if let Some(weight) = as_weight(algebra, id) {
            return self.times_weight(algebra, weight);
        }
        if depth == MAX_DEPTH {
            return None;
        }
        let node = algebra.graph[id];
        let mut scale = |operand| self.times(algebra, operand, depth + 1);
        let scaled = match node {
            Node::Hold(operand) => Node::Hold(scale(operand)?),
            Node::Apply(Op::Neg, [a, ..]) => Node::apply(Op::Neg, &[scale(a)?]),
            Node::Apply(op @ (Op::Add | Op::Sub), [a, b, ..]) => {
                Node::apply(op, &[scale(a)?, scale(b)?])
            }
            Node::Apply(Op::Div, [a, b, ..]) => Node::apply(Op::Div, &[scale(a)?, b]),
            Node::Apply(Op::Mul, [a, b, ..]) => match scale(a) {
                Some(a) => Node::apply(Op::Mul, &[a, b]),
                None => Node::apply(Op::Mul, &[a, scale(b)?]),
            },
            _ => return None,
        };
        Some(algebra.add(scaled))
    }

    fn times_weight(&self, algebra: &mut Algebra, weight: Weight) -> Option<NodeId> {
        let mut known = self.quotients.iter();
        let &(_, quotient) = known.find(|(divisor, _)| *divisor == weight.divisor)?;
        let share = weight.share / self.unit;
        let suits = weight.power == self.power
            && weight.ratio.is_some() == self.has_ratios
            && algebra.format.is_normal(share);
        if !suits {
            return None;
        }
        let unshared = if let Some(ratio) = weight.ratio {
            let one = algebra.power(self.product, self.power);
            let one = algebra.add(Node::Hold(one));
            let quotient = algebra.apply(Op::Mul, &[ratio, quotient]);
            let quotient = algebra.power(quotient, self.power);
            algebra.apply(Op::Add, &[one, quotient])
        } else {
            algebra.power(quotient, self.power)
        };
        let scaled = algebra.times(share, unshared);
        // The sum of the weights must be that of the very numbers which multiply the values.
        Some(algebra.add(Node::Hold(scaled)))
    }
}

/// `y` and `m` for a divisor that is not negative, with `m` just below `aim`.
fn split(algebra: &mut Algebra, divisor: NodeId, aim: f64) -> (NodeId, NodeId) {
    let format = algebra.format;
    // The estimate for a larger divisor would not be a normal number. `Lesser` passes a NaN on.
    let limit = algebra.number(two_to(format.bias - 3));
    let divisor = algebra.apply(Op::Lesser, &[limit, divisor]);
    // The bits of a number are nearly its logarithm, plus those of 1.
    let bits = format.precision.encode(1.0) + format.precision.encode(aim / LARGEST_EXCESS);
    let bits = algebra.add(Node::Leaf(Leaf::Bits(bits)));
    let estimate = algebra.apply(Op::IntSub, &[bits, divisor]);
    (estimate, algebra.apply(Op::Mul, &[divisor, estimate]))
}

fn product(algebra: &mut Algebra, factors: &[NodeId]) -> NodeId {
    let mut product = factors[0];
    for &factor in &factors[1..] {
        product = algebra.apply(Op::Mul, &[product, factor]);
    }
    product
}

/// A power of two, and the divisors times that, if it makes a coefficient 1 and costs nothing in the other terms. Four
/// times `e + c * a^2 + b^2 / 4` takes one operation less.
fn without_a_coefficient(algebra: &mut Algebra, divisors: &[NodeId]) -> Option<(f64, Vec<NodeId>)> {
    let factor = 1.0 / small_power_of_two(algebra, divisors[0], 0)?;
    let mut cheaper = Vec::new();
    for &divisor in divisors {
        cheaper.push(times_each_term(algebra, divisor, factor, 0)?);
    }
    Some((factor, cheaper))
}

/// Among the coefficients of a sum.
fn small_power_of_two(algebra: &Algebra, id: NodeId, depth: u32) -> Option<f64> {
    let Multiple { coefficient, value } = as_multiple(algebra, id);
    if coefficient != 1.0 || depth == MAX_DEPTH {
        return [0.5, 0.25, 0.125]
            .contains(&coefficient)
            .then_some(coefficient);
    }
    let within = |operand| small_power_of_two(algebra, operand, depth + 1);
    match algebra.graph[value] {
        Node::Apply(Op::Add, [a, b, ..]) => within(b).or_else(|| within(a)),
        Node::Apply(Op::Mul, [a, ..]) => within(a),
        _ => None,
    }
}

/// `None` if a term has no constant to take the factor in.
fn times_each_term(algebra: &mut Algebra, id: NodeId, factor: f64, depth: u32) -> Option<NodeId> {
    let format = algebra.format;
    let scaled = |number: f64| {
        let is_exact = format.is_normal(number) && format.is_normal(number * factor);
        is_exact.then_some(number * factor)
    };
    if let Some(constant) = algebra.constant(id) {
        return Some(algebra.number(scaled(constant)?));
    }
    let Multiple { coefficient, value } = algebra.as_multiple(id);
    if coefficient != 1.0 {
        return Some(algebra.times(scaled(coefficient)?, value));
    }
    if depth == MAX_DEPTH || !algebra.varies(id) {
        return None;
    }
    let node = algebra.graph[id];
    let mut scale = |operand| times_each_term(algebra, operand, factor, depth + 1);
    let node = match node {
        Node::Hold(operand) => Node::Hold(scale(operand)?),
        Node::Apply(Op::Add, [a, b, ..]) => Node::apply(Op::Add, &[scale(a)?, scale(b)?]),
        Node::Apply(Op::Mul, [a, b, ..]) => Node::apply(Op::Mul, &[scale(a)?, b]),
        _ => return None,
    };
    Some(algebra.add(node))
}
