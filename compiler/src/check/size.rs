//! The size of an expression, and the built-ins `size` and `zeros`.

use stencilc_grammar::ast::Expr;

use super::checker::{Checker, Context};
use super::coverage::depends_on_the_pass;
use super::failure::Outcome;
use super::limits::with_stack;
use super::reach::{Size, Window};
use super::value::{Type, Value};
use crate::diagnostic::Span;
use crate::region::{Axis, Point};

impl Checker<'_> {
    /// A list has the least size that its items give.
    pub(super) fn size_of(&mut self, value: Value, span: Span) -> Outcome<Point> {
        let mut size = self.grid.size;
        for axis in self.grid.axes.clone() {
            size[axis] = self.size_along(value, axis, span)?;
        }
        Ok(size)
    }

    fn size_along(&mut self, value: Value, axis: Axis, span: Span) -> Outcome<i64> {
        let grid = self.grid.size[axis];
        let [size, always] = self
            .given_sizes(value, axis, span)?
            .map(|size| size.0.unwrap_or(grid));
        if size != always {
            return depends_on_the_pass(span);
        }
        self.axis_size(self.grid.name(axis), size as f64, Some(span))
    }

    /// The size that the reads and the `zeros` in `value` give, and what is left of it in every pass of a loop.
    pub(super) fn given_sizes(
        &mut self,
        value: Value,
        axis: Axis,
        span: Span,
    ) -> Outcome<[Size; 2]> {
        if let Value::Varying(term) = value {
            let (along, window) = (
                &self.terms.summary(term.id).along[axis],
                self.terms.window(term.window),
            );
            return Ok([along.size, along.always_size].map(|size| size.least(window.sizes[axis])));
        }
        let length = self
            .length(value)
            .filter(|_| !self.is_constant(value))
            .unwrap_or(0);
        self.budget.work(length, span)?;
        (0..length).try_fold([Size(None); 2], |[size, always], position| {
            let item = self.item(value, position);
            let given = with_stack(|| self.given_sizes(item, axis, span))?;
            Ok([size.least(given[0]), always.least(given[1])])
        })
    }

    /// Evaluates an expression for its size alone. It reads nothing and emits nothing.
    fn shape(&mut self, expr: &Expr<'_>) -> Outcome<Value> {
        let outer = self.context;
        let has_lets = !matches!(
            outer,
            Context::Constant | Context::Start | Context::Shape { has_lets: false }
        );
        self.context = Context::Shape { has_lets };
        let value = self.evaluate(expr);
        self.context = outer;
        match value? {
            value @ Value::Callee(_) => self.expect(Type::Number, value, expr.span),
            value => Ok(value),
        }
    }

    pub(super) fn size(&mut self, of: &Expr<'_>, axis: &Expr<'_>) -> Outcome<Value> {
        let (value, named) = (self.shape(of)?, self.evaluate_subscript(axis)?);
        let axis = self.axis(named, axis.span)?;
        Ok(Value::Number(self.size_along(value, axis, of.span)? as f64))
    }

    pub(super) fn zeros(&mut self, of: &Expr<'_>, span: Span) -> Outcome<Value> {
        let value = self.shape(of)?;
        self.itemwise([value], span, &|this, [item]| {
            let (size, mut window) = (this.size_of(item, of.span)?, Window::OPEN);
            this.grid
                .axes
                .iter()
                .for_each(|&axis| window.sizes[axis] = Size(Some(size[axis])));
            this.limit(Value::Number(0.0), &window, span)
        })
    }
}
