//! The built-in functions.

use stencilc_grammar::ast::{Expr, Name};

use super::failure::Outcome;
use super::terms::Summary;
use super::value::{Type, Value};
use super::{Checker, Context};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Function, Leaf, Op, Reduction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    Unary(Op),
    Min,
    Max,
    Sum,
    Diff,
    Laplace,
    Random,
}

impl Builtin {
    pub const ALL: [(&str, Builtin); 14] = [
        ("sqrt", Builtin::Unary(Op::Sqrt)),
        ("abs", Builtin::Unary(Op::Abs)),
        ("floor", Builtin::Unary(Op::Floor)),
        ("exp", Builtin::Unary(Op::Call(Function::Exp))),
        ("log", Builtin::Unary(Op::Call(Function::Log))),
        ("sin", Builtin::Unary(Op::Call(Function::Sin))),
        ("cos", Builtin::Unary(Op::Call(Function::Cos))),
        ("tanh", Builtin::Unary(Op::Call(Function::Tanh))),
        ("min", Builtin::Min),
        ("max", Builtin::Max),
        ("sum", Builtin::Sum),
        ("diff", Builtin::Diff),
        ("laplace", Builtin::Laplace),
        ("random", Builtin::Random),
    ];

    /// The least and the greatest number of arguments.
    pub fn arity(self) -> (usize, usize) {
        match self {
            Builtin::Unary(_) | Builtin::Sum | Builtin::Random => (1, 1),
            Builtin::Min | Builtin::Max => (1, 2),
            Builtin::Laplace => (2, 2),
            Builtin::Diff => (4, 4),
        }
    }

    pub fn usage(self) -> Option<&'static str> {
        match self {
            Builtin::Unary(_) => None,
            Builtin::Min | Builtin::Max => Some("for three values, nest it: `max(a, max(b, c))`"),
            Builtin::Sum => Some("write `sum(e)` in a record, or `sum(e for i in a..b)`"),
            Builtin::Diff => Some("write `diff(f, axis, order, radius)`, as in `diff(u, x, 1, 2)`"),
            Builtin::Laplace => Some("write `laplace(f, radius)`, as in `laplace(u, 1)`"),
            Builtin::Random => Some("write `random(seed)`, as in `random(1)`"),
        }
    }
}

impl Checker<'_> {
    /// The number of arguments is right.
    pub(super) fn call_builtin(
        &mut self,
        builtin: Builtin,
        name: Name<'_>,
        arguments: &[Expr<'_>],
        span: Span,
    ) -> Outcome<Value> {
        let (op, first) = match (builtin, arguments) {
            (Builtin::Diff, [of, axis, order, radius]) => return self.diff(of, axis, order, radius, span),
            (Builtin::Laplace, [of, radius]) => return self.laplace(of, radius, span),
            (Builtin::Random, [seed]) => return self.random(seed, span),
            (Builtin::Sum, [of]) => return self.reduce(Reduction::Sum, name, of, span),
            (Builtin::Min, [of]) => return self.reduce(Reduction::Min, name, of, span),
            (Builtin::Max, [of]) => return self.reduce(Reduction::Max, name, of, span),
            (Builtin::Min, [first, _]) => (Op::Call(Function::Min), first),
            (Builtin::Max, [first, _]) => (Op::Call(Function::Max), first),
            (Builtin::Unary(op), [first]) => (op, first),
            _ => unreachable!("a call with the wrong number of arguments is never evaluated"),
        };
        let first = self.evaluate_as(Type::Number, first)?;
        let second = arguments.get(1).map_or(Ok(first), |second| self.evaluate_as(Type::Number, second))?;
        self.warn_of_rounding([(first, arguments[0].span), (second, arguments[arguments.len() - 1].span)]);
        self.apply(op, &[first, second][..arguments.len()], span)
    }

    fn random(&mut self, seed: &Expr<'_>, span: Span) -> Outcome<Value> {
        if self.context != Context::Start {
            return Diagnostic::error(span, "`random` may appear only in the start value of a field")
                .label("not in a start value")
                .help("declare `field noise = random(1)` and read that")
                .into();
        }
        // Adding 0 makes one seed of 0 and -0.
        let seed = self.evaluate_constant(seed, "a seed")? + 0.0;
        Ok(self.leaf(Leaf::Random(seed.to_bits()), Summary { random: true, ..Summary::default() }, None))
    }
}
