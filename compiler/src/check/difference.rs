//! `diff` and `laplace`: central finite differences at unit spacing.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::ToPrimitive;
use stencilc_grammar::ast::Expr;

use super::failure::Outcome;
use super::value::{Type, Value};
use super::{Checker, MAX_OFFSET};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Offset, Offsets, Op};
use crate::region::Axis;

impl Checker<'_> {
    pub(super) fn diff(
        &mut self,
        of: &Expr<'_>,
        axis: &Expr<'_>,
        order: &Expr<'_>,
        radius: &Expr<'_>,
        span: Span,
    ) -> Outcome<Value> {
        let of = self.evaluate_as(Type::Number, of)?;
        let along = self.evaluate(axis)?;
        let along = self.axis(along, axis.span)?;
        let order = self.evaluate_at_least(0, order, "the order of a derivative")? as usize;
        match self.radius(radius)? {
            _ if order == 0 => Ok(of),
            reach if order <= 2 * reach => self.difference(of, &[along], order, reach, span),
            reach => {
                let message = format!("a derivative of order {order} needs a radius of at least {}", order.div_ceil(2));
                Diagnostic::error(radius.span, message).label(format!("this is {reach}")).into()
            }
        }
    }

    pub(super) fn laplace(&mut self, of: &Expr<'_>, radius: &Expr<'_>, span: Span) -> Outcome<Value> {
        let of = self.evaluate_as(Type::Number, of)?;
        let radius = self.radius(radius)?;
        let axes: Vec<_> = self.grid.axes.iter().copied().rev().collect();
        self.difference(of, &axes, 2, radius, span)
    }

    fn radius(&mut self, expr: &Expr<'_>) -> Outcome<usize> {
        match self.evaluate_at_least(1, expr, "a radius")? {
            radius @ ..=MAX_OFFSET => Ok(radius as usize),
            radius => Diagnostic::error(expr.span, format!("a radius may be at most {MAX_OFFSET}"))
                .label(format!("this is {radius}"))
                .into(),
        }
    }

    /// The sum over `axes`, with one multiplication for each distance from the centre.
    fn difference(&mut self, of: Value, axes: &[Axis], order: usize, radius: usize, span: Span) -> Outcome<Value> {
        let is_new = !self.weights.contains_key(&(order, radius));
        self.budget.work(if is_new { 8 * radius * radius } else { 2 * radius * axes.len() }, span)?;
        let weights = self.weights.entry((order, radius)).or_insert_with(|| central_weights(order, radius)).clone();

        let is_even = order.is_multiple_of(2);
        let mut total = is_even.then(|| self.scale(weights[0] * axes.len() as f64, of, span)).transpose()?;
        for distance in 1..=radius {
            let mut ring = None;
            for &axis in axes {
                let behind = self.neighbour(of, axis, -(distance as i32), span)?;
                let ahead = self.neighbour(of, axis, distance as i32, span)?;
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
    let factorial = |n: usize| (1..=n).product::<BigInt>();
    // The coefficients of `P`, lowest power first.
    let mut product = vec![BigInt::from(1)];
    for k in 1..=radius {
        product.insert(0, BigInt::ZERO);
        for power in 0..k {
            let carried = &product[power + 1] * (k * k);
            product[power] -= carried;
        }
    }
    let weight = |k: usize| {
        let coefficient = if k == 0 {
            &product[order / 2] * (1 - order % 2)
        } else {
            let above = &product[order.div_ceil(2)..];
            let quotient = above.iter().rev().fold(BigInt::ZERO, |quotient, next| quotient * (k * k) + next);
            quotient * if order.is_multiple_of(2) { 1 } else { k }
        };
        let sign = if (radius - k).is_multiple_of(2) { 1 } else { -1 };
        let exact =
            BigRational::new_raw(coefficient * factorial(order) * sign, factorial(radius + k) * factorial(radius - k));
        exact.to_f64().expect("the denominator is not zero")
    };
    (0..=radius).map(weight).collect()
}

#[cfg(test)]
mod tests {
    use super::central_weights;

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
}
