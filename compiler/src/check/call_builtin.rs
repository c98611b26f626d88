//! Calls of the built-in functions.

use stencilc_grammar::ast::{Expr, Name};

use super::builtin::Builtin;
use super::checker::{Checker, Context};
use super::failure::Outcome;
use super::terms::Summary;
use super::value::Value;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Distribution, Function, Leaf, Op, Reduction};
use crate::region::AXES;

impl Checker<'_> {
    /// The number of arguments is right.
    pub(super) fn call_builtin(
        &mut self,
        builtin: Builtin,
        name: Name<'_>,
        arguments: &[Expr<'_>],
        span: Span,
    ) -> Outcome<Value> {
        let (reduction, of) = match (builtin, arguments) {
            (Builtin::Diff, [of, axis, order, radius]) => {
                return self.diff(of, axis, order, radius, span);
            }
            (Builtin::Laplace, [of, radius]) => return self.laplace(of, radius, span),
            (Builtin::Random(distribution), [seed]) => {
                return self.random(distribution, name, seed, span);
            }
            (Builtin::Len, [of]) => return self.len(of),
            (Builtin::Size, [of, axis]) => return self.size(of, axis),
            (Builtin::Zeros, [of]) => return self.zeros(of, span),
            (Builtin::Plain(op), _) => return self.call_plain(op, arguments, span),
            (Builtin::Min, [_, _]) => {
                return self.call_plain(Op::Call(Function::Min), arguments, span);
            }
            (Builtin::Max, [_, _]) => {
                return self.call_plain(Op::Call(Function::Max), arguments, span);
            }
            (Builtin::Sum | Builtin::Mean, [of]) => (Reduction::Sum, of),
            (Builtin::Min, [of]) => (Reduction::Min, of),
            (Builtin::Max, [of]) => (Reduction::Max, of),
            _ => unreachable!("a call with the wrong number of arguments is never evaluated"),
        };
        let (result, points) = self.reduce(reduction, name, of, span)?;
        if builtin == Builtin::Mean {
            self.apply(Op::Div, &[result, Value::Number(points)], span)
        } else {
            Ok(result)
        }
    }

    fn call_plain(&mut self, op: Op, arguments: &[Expr<'_>], span: Span) -> Outcome<Value> {
        let first = (self.evaluate(&arguments[0])?, arguments[0].span);
        let Some(second) = arguments.get(1) else {
            return self.operate(op, [first], span);
        };
        let second = (self.evaluate(second)?, second.span);
        self.operate(op, [first, second], span)
    }

    fn random(
        &mut self,
        distribution: Distribution,
        name: Name<'_>,
        seed: &Expr<'_>,
        span: Span,
    ) -> Outcome<Value> {
        // Adding 0 makes one seed of 0 and -0.
        let seed = (self.evaluate_constant(seed, "a seed")? + 0.0).to_bits();
        // A table draws its numbers along whichever axes it has.
        let (leaf, axes) = match (self.context, distribution) {
            (Context::Start, Distribution::Uniform) => (Leaf::Random(seed), [false; AXES]),
            (Context::Start, Distribution::Normal) => (Leaf::Normal(seed), [false; AXES]),
            (Context::Step | Context::Record { .. } | Context::Shape { .. }, _) => {
                (Leaf::Noise(distribution, seed), self.grid.has_axes())
            }
            (Context::Constant | Context::Until, _) => {
                return Diagnostic::error(
                    span,
                    format!("`{name}` may stand only in a start value or in the step"),
                )
                .label("this differs from point to point")
                .help(format!(
                    "for one number, declare `field noise = {name}(1)` and read it at a fixed point"
                ))
                .into();
            }
        };
        Ok(self.leaf(leaf, Summary::of_noise(axes), None))
    }
}
