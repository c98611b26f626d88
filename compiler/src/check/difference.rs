//! `diff` and `laplace`: finite differences at unit spacing, at a point or half a point from it.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::ToPrimitive;
use stencilc_grammar::ast::Expr;

use super::failure::Outcome;
use super::value::{Type, Value, snapped};
use super::{Checker, MAX_OFFSET};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Leaf, Offset, Offsets, Op};
use crate::region::Axis;

/// A difference formula.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stencil {
    order: usize,
    radius: usize,
    /// Where the derivative is taken, in half points: -1, 0 or 1.
    halves: i32,
}

impl Checker<'_> {
    pub(super) fn diff(
        &mut self,
        of: &Expr<'_>,
        place: &Expr<'_>,
        order: &Expr<'_>,
        radius: &Expr<'_>,
        span: Span,
    ) -> Outcome<Value> {
        let of = (self.evaluate(of)?, of.span);
        let (axis, halves) = self.half_points(place)?;
        let order = self.evaluate_at_least(0, order, "the order of a derivative")? as usize;
        let (reach, least) = (self.radius(radius)?, if halves == 0 { order.div_ceil(2) } else { order / 2 + 1 });
        if reach < least {
            let message = format!("a derivative of order {order} needs a radius of at least {least}");
            return Diagnostic::error(radius.span, message).label(format!("this is {reach}")).into();
        }
        self.differences(of, &[axis], Stencil { order, radius: reach, halves }, span)
    }

    pub(super) fn laplace(&mut self, of: &Expr<'_>, radius: &Expr<'_>, span: Span) -> Outcome<Value> {
        let of = (self.evaluate(of)?, of.span);
        let radius = self.radius(radius)?;
        let axes: Vec<_> = self.grid.axes.iter().copied().rev().collect();
        self.differences(of, &axes, Stencil { order: 2, radius, halves: 0 }, span)
    }

    /// Reads `x`, `x + 1/2` or `x - 1/2`.
    fn half_points(&mut self, place: &Expr<'_>) -> Outcome<(Axis, i32)> {
        let value = self.evaluate_subscript(place)?;
        let Some((Leaf::Coordinate(axis), by)) = self.displacement(value, place.span)? else {
            return Ok((self.axis(value, place.span)?, 0));
        };
        if let halves @ (-1.0 | 0.0 | 1.0) = snapped(2.0 * by) {
            return Ok((axis, halves as i32));
        }
        let name = self.grid.name(axis);
        Diagnostic::error(place.span, "a derivative is taken at a point or half a point from it")
            .label(format!("expected `{name}`, `{name} + 1/2` or `{name} - 1/2`"))
            .help(format!("shift the result for a place further off, as in `diff(...)[{name}+1]`"))
            .into()
    }

    fn radius(&mut self, expr: &Expr<'_>) -> Outcome<usize> {
        match self.evaluate_at_least(1, expr, "a radius")? {
            radius @ ..=MAX_OFFSET => Ok(radius as usize),
            radius => Diagnostic::error(expr.span, format!("a radius may be at most {MAX_OFFSET}"))
                .label(format!("this is {radius}"))
                .into(),
        }
    }

    fn differences(&mut self, (of, at): (Value, Span), axes: &[Axis], stencil: Stencil, span: Span) -> Outcome<Value> {
        self.itemwise([of], span, &|this, [item]| match this.expect(Type::Number, item, at)? {
            item if stencil.order == 0 && stencil.halves == 0 => Ok(item),
            item => this.difference(item, axes, stencil, span),
        })
    }

    /// The sum over `axes`, with one multiplication for each distance from the centre.
    fn difference(&mut self, of: Value, axes: &[Axis], stencil: Stencil, span: Span) -> Outcome<Value> {
        let Stencil { order, radius, halves } = stencil;
        let is_new = !self.weights.contains_key(&stencil);
        self.budget.work(if is_new { 8 * radius * radius } else { 2 * radius * axes.len() }, span)?;
        let compute = if halves == 0 { central_weights } else { staggered_weights };
        let weights = self.weights.entry(stencil).or_insert_with(|| compute(order, radius)).clone();

        let is_even = order.is_multiple_of(2);
        let has_centre = is_even && halves == 0;
        let mut total = has_centre.then(|| self.scale(weights[0] * axes.len() as f64, of, span)).transpose()?;
        for distance in 1..=radius {
            let mut ring = None;
            for &axis in axes {
                let behind = self.neighbour(of, axis, halves.max(0) - distance as i32, span)?;
                let ahead = self.neighbour(of, axis, halves.min(0) + distance as i32, span)?;
                ring = Some(if is_even {
                    let partial = self.add_to(ring, behind, span)?;
                    self.apply(Op::Add, &[partial, ahead], span)?
                } else {
                    self.apply(Op::Sub, &[ahead, behind], span)?
                });
            }
            if let Some(ring) = ring {
                let term = self.scale(weights[distance], ring, span)?;
                total = Some(self.add_to(total, term, span)?);
            }
        }
        Ok(total.unwrap_or(Value::Number(0.0)))
    }

    fn neighbour(&mut self, of: Value, axis: Axis, by: i32, span: Span) -> Outcome<Value> {
        let mut offsets = Offsets::NONE;
        offsets.0[axis] = Offset::By(by);
        self.shift(of, offsets, span)
    }

    /// The first term of a sum is not added to anything.
    fn add_to(&mut self, total: Option<Value>, term: Value, span: Span) -> Outcome<Value> {
        total.map_or(Ok(term), |total| self.apply(Op::Add, &[total, term], span))
    }

    fn scale(&mut self, weight: f64, value: Value, span: Span) -> Outcome<Value> {
        if weight == 1.0 { Ok(value) } else { self.apply(Op::Mul, &[Value::Number(weight), value], span) }
    }
}

/// The weights at the distances `0..=radius` ahead, each correctly rounded. `order` is in `1..=2 * radius`.
///
/// A weight is the derivative at 0 of the polynomial that is 1 at its point and 0 at the others. With `s = x^2`,
/// `r = radius` and `P(s) = (s - 1)(s - 4)...(s - r^2)`, that polynomial is `P(s) / ((-1)^r r!^2)` for the centre, and
/// `x (x + k) P(s) / (s - k^2) / ((-1)^(r-k) (r+k)! (r-k)!)` for the distance `k`.
fn central_weights(order: usize, radius: usize) -> Vec<f64> {
    let product = with_roots((1..=radius).map(|k| k * k));
    let weight = |k: usize| {
        let coefficient = if k == 0 {
            &product[order / 2] * (1 - order % 2)
        } else {
            let quotient = quotient(&product, k * k, order.div_ceil(2) - 1);
            quotient * if order.is_multiple_of(2) { 1 } else { k }
        };
        let sign = if (radius - k).is_multiple_of(2) { 1 } else { -1 };
        let exact =
            BigRational::new_raw(coefficient * factorial(order) * sign, factorial(radius + k) * factorial(radius - k));
        exact.to_f64().expect("the denominator is not zero")
    };
    (0..=radius).map(weight).collect()
}

/// The weights of the points `k - 1/2` ahead, at index `k` in `1..=radius`. `order` is below `2 * radius`.
///
/// In half points those are the odd `m = 2k - 1`. With `s = x^2` and `Q(s) = (s - 1)(s - 9)... / (s - m^2)`, the
/// polynomial that is 1 at `m` and 0 at the others is `(x + m) Q(s) / (2m Q(m^2))`.
fn staggered_weights(order: usize, radius: usize) -> Vec<f64> {
    let odd = || (1..2 * radius).step_by(2);
    let product = with_roots(odd().map(|m| m * m));
    let weight = |m: usize| {
        let coefficient = quotient(&product, m * m, order / 2) * if order.is_multiple_of(2) { m } else { 1 };
        let at_m: BigInt = odd().filter(|&other| other != m).map(|other| BigInt::from(m * m) - other * other).product();
        let exact = BigRational::new((coefficient * factorial(order)) << order, at_m * (2 * m));
        exact.to_f64().expect("the denominator is not zero")
    };
    std::iter::once(0.0).chain(odd().map(weight)).collect()
}

fn factorial(n: usize) -> BigInt {
    (1..=n).product()
}

/// The coefficients of the monic polynomial with these roots, lowest power first.
fn with_roots(roots: impl Iterator<Item = usize>) -> Vec<BigInt> {
    let mut product = vec![BigInt::from(1)];
    for root in roots {
        product.insert(0, BigInt::ZERO);
        for power in 0..product.len() - 1 {
            let carried = &product[power + 1] * root;
            product[power] -= carried;
        }
    }
    product
}

/// The coefficient of one power in `polynomial / (s - root)`.
fn quotient(polynomial: &[BigInt], root: usize, power: usize) -> BigInt {
    polynomial[power + 1..].iter().rev().fold(BigInt::ZERO, |quotient, next| quotient * root + next)
}

#[cfg(test)]
mod tests {
    use super::{central_weights, staggered_weights};

    #[test]
    fn weights_are_the_nearest_f64_to_the_known_fractions() {
        assert_eq!(central_weights(1, 2), [0.0, 2.0 / 3.0, -1.0 / 12.0]);
        assert_eq!(central_weights(2, 1), [-2.0, 1.0]);
        assert_eq!(central_weights(2, 4), [-205.0 / 72.0, 8.0 / 5.0, -1.0 / 5.0, 8.0 / 315.0, -1.0 / 560.0]);
        assert_eq!(central_weights(3, 3), [0.0, -13.0 / 8.0, 1.0, -1.0 / 8.0]);
        assert_eq!(central_weights(4, 3), [28.0 / 3.0, -13.0 / 2.0, 2.0, -1.0 / 6.0]);
        assert_eq!(central_weights(1, 64)[1], 64.0 / 65.0);
        assert_eq!(central_weights(128, 64)[62..], [8128.0, -128.0, 1.0]);
    }

    #[test]
    fn so_are_the_weights_at_half_points() {
        assert_eq!(staggered_weights(0, 2)[1..], [9.0 / 16.0, -1.0 / 16.0]);
        assert_eq!(staggered_weights(1, 1)[1..], [1.0]);
        assert_eq!(staggered_weights(1, 4)[1..], [1225.0 / 1024.0, -245.0 / 3072.0, 49.0 / 5120.0, -5.0 / 7168.0]);
        assert_eq!(staggered_weights(2, 2)[1..], [-0.5, 0.5]);
        assert_eq!(staggered_weights(127, 64)[63..], [-127.0, 1.0]);
    }
}
