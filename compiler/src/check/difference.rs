//! `diff` and `laplace`: finite differences at unit spacing, at a point or half a point from it.

use stencilc_grammar::ast::Expr;

use super::checker::Checker;
use super::failure::Outcome;
use super::limits::MAX_OFFSET;
use super::value::{Type, Value, snapped};
use super::weights::Stencil;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Leaf, Offset, Offsets, Op};
use crate::region::Axis;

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
        let (reach, least) = (
            self.radius(radius)?,
            if halves == 0 {
                order.div_ceil(2)
            } else {
                order / 2 + 1
            },
        );
        if reach < least {
            let message =
                format!("a derivative of order {order} needs a radius of at least {least}");
            return Diagnostic::error(radius.span, message)
                .label(format!("this is {reach}"))
                .into();
        }
        self.differences(
            of,
            &[axis],
            Stencil {
                order,
                radius: reach,
                halves,
            },
            span,
        )
    }

    pub(super) fn laplace(
        &mut self,
        of: &Expr<'_>,
        radius: &Expr<'_>,
        span: Span,
    ) -> Outcome<Value> {
        let of = (self.evaluate(of)?, of.span);
        let radius = self.radius(radius)?;
        let axes: Vec<_> = self.grid.axes.iter().copied().rev().collect();
        self.differences(
            of,
            &axes,
            Stencil {
                order: 2,
                radius,
                halves: 0,
            },
            span,
        )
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
        Diagnostic::error(
            place.span,
            "a derivative is taken at a point or half a point from it",
        )
        .label(format!(
            "expected `{name}`, `{name} + 1/2` or `{name} - 1/2`"
        ))
        .help(format!(
            "shift the result for a place further off, as in `diff(...)[{name}+1]`"
        ))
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

    fn differences(
        &mut self,
        (of, at): (Value, Span),
        axes: &[Axis],
        stencil: Stencil,
        span: Span,
    ) -> Outcome<Value> {
        self.itemwise(
            [of],
            span,
            &|this, [item]| match this.expect(Type::Number, item, at)? {
                item if stencil.order == 0 && stencil.halves == 0 => Ok(item),
                item => this.difference(item, axes, stencil, span),
            },
        )
    }

    /// The sum over `axes`, with one multiplication for each distance from the centre.
    fn difference(
        &mut self,
        of: Value,
        axes: &[Axis],
        stencil: Stencil,
        span: Span,
    ) -> Outcome<Value> {
        let Stencil {
            order,
            radius,
            halves,
        } = stencil;
        let is_new = !self.weights.contains_key(&stencil);
        self.budget.work(
            if is_new {
                8 * radius * radius
            } else {
                2 * radius * axes.len()
            },
            span,
        )?;
        let weights = self
            .weights
            .entry(stencil)
            .or_insert_with(|| stencil.weights())
            .clone();

        let is_even = order.is_multiple_of(2);
        let has_centre = is_even && halves == 0;
        let mut total = has_centre
            .then(|| self.scale(weights[0] * axes.len() as f64, of, span))
            .transpose()?;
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
        if weight == 1.0 {
            Ok(value)
        } else {
            self.apply(Op::Mul, &[Value::Number(weight), value], span)
        }
    }
}
