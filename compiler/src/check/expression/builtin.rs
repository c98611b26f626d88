//! Calls of the built-in functions.

use stencilc_grammar::ast::{Expr, ExprKind, Name};

use super::evaluator::Evaluator;
use crate::check::draft::{Assignable, EvalContext};
use crate::check::errors::CheckResult;
use crate::check::errors::limits::MAX_OFFSET;
use crate::check::names::{Binding, Builtin, Called, Callee};
use crate::check::operations::apply::common_set;
use crate::check::operations::operator::{apply_complex_function, operate};
use crate::check::operations::reduction::{Reducer, reduce};
use crate::check::operations::size::{crop, expect_index_span, indices_along, zeros};
use crate::check::operations::subscript::{NamedAxes, as_dimension, expect_axis};
use crate::check::values::affine::AffineSubscript;
use crate::check::values::expect::expect_type;
use crate::check::values::weights::DifferenceFormula;
use crate::check::values::{AxisSet, NodeSummary, SpannedValue, Type, Value, snapped};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Dimension, Distribution, Function, Leaf, Members, Op, Reduction};
use crate::region::Axis;

impl Evaluator<'_> {
    /// The number of arguments is right.
    #[inline(never)]
    pub(super) fn call_builtin(
        &mut self,
        builtin: Builtin,
        name: Name<'_>,
        arguments: &[Expr<'_>],
        span: Span,
    ) -> CheckResult<Value> {
        match (builtin, arguments) {
            (Builtin::Plain(op), _) => self.call_plain(op, arguments, span),
            (Builtin::Complex(function), [of]) => {
                let operand = self.operand(of)?;
                apply_complex_function(&mut self.draft, function, operand, span)
            }
            (Builtin::Min, [_, _]) => self.call_plain(Op::Call(Function::Min), arguments, span),
            (Builtin::Max, [_, _]) => self.call_plain(Op::Call(Function::Max), arguments, span),
            (Builtin::Min | Builtin::Max | Builtin::Sum | Builtin::Mean, [of]) => {
                self.reduce(builtin, name, of, None, span)
            }
            (Builtin::Clamp, [of, low, high]) => self.clamp(of, low, high, span),
            (Builtin::Len, [of]) => self.list_length(of),
            (Builtin::Size, [of, axis]) => self.size(of, axis),
            (Builtin::Zeros, [of]) => {
                let like = self.evaluate_shape(of)?;
                zeros(&mut self.draft, like, span)
            }
            (Builtin::Crop, [of, axis, start, end]) => self.crop(of, axis, start, end, span),
            (Builtin::Diff, [of, position, order, radius]) => {
                self.diff(of, position, order, radius, span)
            }
            (Builtin::Laplace, [of, radius]) => self.laplace(of, radius, span),
            (Builtin::Random(distribution), [seed]) => self.random(distribution, name, seed, span),
            _ => unreachable!("a call with the wrong number of arguments is never evaluated"),
        }
    }

    fn call_plain(&mut self, op: Op, arguments: &[Expr<'_>], span: Span) -> CheckResult<Value> {
        let first = self.operand(&arguments[0])?;
        let Some(second) = arguments.get(1) else {
            return operate(&mut self.draft, op, [first], span);
        };
        let second = self.operand(second)?;
        operate(&mut self.draft, op, [first, second], span)
    }

    #[inline(never)]
    fn clamp(
        &mut self,
        of: &Expr<'_>,
        low: &Expr<'_>,
        high: &Expr<'_>,
        span: Span,
    ) -> CheckResult<Value> {
        let operands = [self.operand(of)?, self.operand(low)?];
        let high = self.operand(high)?;
        let raised = operate(&mut self.draft, Op::Call(Function::Max), operands, span)?;
        operate(
            &mut self.draft,
            Op::Call(Function::Min),
            [raised.at(of.span), high],
            span,
        )
    }

    /// `sum(of along axes)`
    #[inline(never)]
    pub(super) fn reduction_along(
        &mut self,
        name: Name<'_>,
        of: &Expr<'_>,
        axes: &[Name<'_>],
        span: Span,
    ) -> CheckResult<Value> {
        let Callee::Builtin(builtin @ (Builtin::Sum | Builtin::Mean | Builtin::Min | Builtin::Max)) =
            self.callee(name, Called::InExpression, 1, span)?
        else {
            return Diagnostic::error(name.span, format!("`{name}` stands for no reduction"))
                .label("expected `sum`, `mean`, `min` or `max`")
                .into();
        };
        let mut named = NamedAxes::default();
        let mut set = None;
        for &axis in axes {
            let dimension = self.dimension_named(axis, "an axis or a point set")?;
            named.add(&self.draft, dimension, axis.span)?;
            match dimension {
                Dimension::Time => {
                    return Diagnostic::error(axis.span, "no reduction is along `t`")
                        .label("a field holds only its present values")
                        .help("add the steps up in a field: `total += u`")
                        .into();
                }
                Dimension::Points(named) => set = common_set(&self.draft, set, Some(named), span)?,
                Dimension::Axis(_) | Dimension::Data(_) => {}
            }
        }
        self.reduce(
            builtin,
            name,
            of,
            Some(AxisSet::of(&named.dimensions())),
            span,
        )
    }

    #[inline(never)]
    fn reduce(
        &mut self,
        builtin: Builtin,
        name: Name<'_>,
        of: &Expr<'_>,
        along: Option<AxisSet>,
        span: Span,
    ) -> CheckResult<Value> {
        let operand = self.operand(of)?;
        let reducer = Reducer {
            name: name.text,
            reduction: match builtin {
                Builtin::Min => Reduction::Min,
                Builtin::Max => Reduction::Max,
                _ => Reduction::Sum,
            },
            is_mean: builtin == Builtin::Mean,
            along,
        };
        reduce(&mut self.draft, reducer, operand, span)
    }

    /// `len` does not read a list of fields.
    #[inline(never)]
    fn list_length(&mut self, of: &Expr<'_>) -> CheckResult<Value> {
        if let ExprKind::Name(name) = of.kind
            && let Binding::Field(index) = self.names.binding(name)
            && !self.globals.is_state_declared(index)
        {
            return self.globals.too_early(of.span);
        }
        if let Some(Assignable::FieldList { count, .. }) = self.as_assignable(of)? {
            return Ok(Value::Number(count as f64));
        }
        let value = self.evaluate(of)?;
        let Some(length) = self.draft.lists.length(value) else {
            let found = self.draft.terms.type_of(value).describe();
            let axis = self.draft.last_axis_name();
            return Diagnostic::error(of.span, format!("`len` takes a list, not {found}"))
                .label(format!("this is {found}"))
                .help(format!("the size of an axis is a name such as `n{axis}`"))
                .into();
        };
        Ok(Value::Number(length as f64))
    }

    #[inline(never)]
    fn size(&mut self, of: &Expr<'_>, axis: &Expr<'_>) -> CheckResult<Value> {
        let operand = self.evaluate_shape(of)?;
        let axis = self.evaluate_subscript(axis)?;
        if let Some(Dimension::Data(axis)) = as_dimension(&self.draft, axis.value) {
            return Ok(Value::Number(axis.size.into()));
        }
        let axis = expect_axis(&self.draft, axis)?;
        let indices = indices_along(&mut self.draft, operand, axis)?;
        Ok(Value::Number((indices.end - indices.start) as f64))
    }

    #[inline(never)]
    fn crop(
        &mut self,
        of: &Expr<'_>,
        axis: &Expr<'_>,
        start: &Expr<'_>,
        end: &Expr<'_>,
        span: Span,
    ) -> CheckResult<Value> {
        let operand = self.operand(of)?;
        let axis = self.evaluate_subscript(axis)?;
        let axis = expect_axis(&self.draft, axis)?;
        let first = self.evaluate_whole(start, "the start of a span")?;
        let written = first..self.evaluate_whole(end, "the end of a span")?;
        let indices = expect_index_span(&self.draft, axis, written, start.span.to(end.span))?;
        crop(&mut self.draft, operand, axis, indices, span)
    }

    /// Evaluates an expression for its size alone. It reads nothing and emits nothing.
    fn evaluate_shape(&mut self, expr: &Expr<'_>) -> CheckResult<SpannedValue> {
        let outer = self.draft.context;
        self.draft.context = EvalContext::Shape {
            may_use_lets: outer.may_use_lets(),
        };
        let operand = self.operand(expr);
        self.draft.context = outer;
        let operand = operand?;
        if let Value::Callee(_) = operand.value {
            expect_type(&self.draft.terms, Type::Number, operand)?;
        }
        Ok(operand)
    }

    #[inline(never)]
    fn diff(
        &mut self,
        of: &Expr<'_>,
        position: &Expr<'_>,
        order: &Expr<'_>,
        radius: &Expr<'_>,
        span: Span,
    ) -> CheckResult<Value> {
        let operand = self.operand(of)?;
        let (axis, halves) = self.half_points(position)?;
        let formula = DifferenceFormula {
            order: self.evaluate_at_least(0, order, "the order of a derivative")? as usize,
            radius: self.radius(radius)?,
            halves,
        };
        let least = formula.least_radius();
        if formula.radius < least {
            let message = format!(
                "a derivative of order {} needs a radius of at least {least}",
                formula.order
            );
            return Diagnostic::error(radius.span, message)
                .label(format!("this is {}", formula.radius))
                .into();
        }
        self.differences
            .take(&mut self.draft, operand, &[axis], formula, span)
    }

    #[inline(never)]
    fn laplace(&mut self, of: &Expr<'_>, radius: &Expr<'_>, span: Span) -> CheckResult<Value> {
        let operand = self.operand(of)?;
        let formula = DifferenceFormula {
            order: 2,
            radius: self.radius(radius)?,
            halves: 0,
        };
        let axes: Vec<_> = self.draft.grid.axes.iter().copied().rev().collect();
        self.differences
            .take(&mut self.draft, operand, &axes, formula, span)
    }

    /// Reads `x - 1/2`, `x` or `x + 1/2` as the axis with -1, 0 or 1.
    fn half_points(&mut self, position: &Expr<'_>) -> CheckResult<(Axis, i32)> {
        let subscript = self.evaluate_subscript(position)?;
        let affine = AffineSubscript::of(&self.draft.terms, &mut self.draft.budget, subscript)?;
        let displaced = affine.map(|affine| (affine.leaf, affine.displacement()));
        let Some((Leaf::Coordinate(axis), Some(by))) = displaced else {
            return Ok((expect_axis(&self.draft, subscript)?, 0));
        };
        if let halves @ (-1.0 | 0.0 | 1.0) = snapped(2.0 * by) {
            return Ok((axis, halves as i32));
        }
        let name = self.draft.grid.name(axis);
        Diagnostic::error(
            position.span,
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

    fn radius(&mut self, expr: &Expr<'_>) -> CheckResult<usize> {
        let radius = self.evaluate_at_least(1, expr, "a radius")?;
        if radius > MAX_OFFSET {
            return Diagnostic::error(expr.span, format!("a radius may be at most {MAX_OFFSET}"))
                .label(format!("this is {radius}"))
                .into();
        }
        Ok(radius as usize)
    }

    #[inline(never)]
    fn random(
        &mut self,
        distribution: Distribution,
        name: Name<'_>,
        seed: &Expr<'_>,
        span: Span,
    ) -> CheckResult<Value> {
        // Adding 0 makes one seed of 0 and -0.
        let seed = (self.evaluate_constant(seed, "a seed")? + 0.0).to_bits();
        match self.draft.context {
            EvalContext::Start => {
                let leaf = match distribution {
                    Distribution::Uniform => Leaf::Random(seed),
                    Distribution::Normal => Leaf::Normal(seed),
                };
                Ok(self.draft.terms.leaf(leaf, NodeSummary::of_noise(), None))
            }
            EvalContext::Step | EvalContext::Record { .. } | EvalContext::Shape { .. } => {
                // It gets its members with its target.
                let leaf = Leaf::Noise(distribution, seed, Members::default());
                Ok(self.draft.terms.leaf(leaf, NodeSummary::of_noise(), None))
            }
            EvalContext::Constant | EvalContext::Until => {
                let message = format!("`{name}` may stand only in a start value or in the step");
                let help = format!(
                    "for one number, declare `field noise = {name}(1)` and read it at a fixed point"
                );
                Diagnostic::error(span, message)
                    .label("this differs from point to point")
                    .help(help)
                    .into()
            }
        }
    }
}
