//! The built-in functions.

use std::ops::RangeInclusive;

use crate::program::{Distribution, Function, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    /// Works on numbers, and on lists item by item.
    Plain(Op),
    Complex(ComplexFunction),
    Min,
    Max,
    Clamp,
    Sum,
    Mean,
    Len,
    Size,
    Zeros,
    Crop,
    Diff,
    Laplace,
    Random(Distribution),
}

/// These take real numbers too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComplexFunction {
    Real,
    Imaginary,
    Conjugate,
    Argument,
}

impl Builtin {
    pub const ALL: &[(&str, Builtin)] = &[
        ("sqrt", Builtin::Plain(Op::Sqrt)),
        ("abs", Builtin::Plain(Op::Abs)),
        ("floor", Builtin::Plain(Op::Floor)),
        ("exp", Builtin::Plain(Op::Call(Function::Exp))),
        ("log", Builtin::Plain(Op::Call(Function::Log))),
        ("sin", Builtin::Plain(Op::Call(Function::Sin))),
        ("cos", Builtin::Plain(Op::Call(Function::Cos))),
        ("tan", Builtin::Plain(Op::Call(Function::Tan))),
        ("asin", Builtin::Plain(Op::Call(Function::Asin))),
        ("acos", Builtin::Plain(Op::Call(Function::Acos))),
        ("atan", Builtin::Plain(Op::Call(Function::Atan))),
        ("atan2", Builtin::Plain(Op::Call(Function::Atan2))),
        ("sinh", Builtin::Plain(Op::Call(Function::Sinh))),
        ("cosh", Builtin::Plain(Op::Call(Function::Cosh))),
        ("tanh", Builtin::Plain(Op::Call(Function::Tanh))),
        ("erf", Builtin::Plain(Op::Call(Function::Erf))),
        ("ceil", Builtin::Plain(Op::Call(Function::Ceil))),
        ("round", Builtin::Plain(Op::Call(Function::Round))),
        ("sign", Builtin::Plain(Op::Call(Function::Sign))),
        ("real", Builtin::Complex(ComplexFunction::Real)),
        ("imag", Builtin::Complex(ComplexFunction::Imaginary)),
        ("conj", Builtin::Complex(ComplexFunction::Conjugate)),
        ("arg", Builtin::Complex(ComplexFunction::Argument)),
        ("min", Builtin::Min),
        ("max", Builtin::Max),
        ("clamp", Builtin::Clamp),
        ("sum", Builtin::Sum),
        ("mean", Builtin::Mean),
        ("len", Builtin::Len),
        ("size", Builtin::Size),
        ("zeros", Builtin::Zeros),
        ("crop", Builtin::Crop),
        ("diff", Builtin::Diff),
        ("laplace", Builtin::Laplace),
        ("random", Builtin::Random(Distribution::Uniform)),
        ("normal", Builtin::Random(Distribution::Normal)),
    ];

    /// How many arguments it takes.
    pub fn arity(self) -> RangeInclusive<usize> {
        match self {
            Builtin::Plain(op) => op.arity()..=op.arity(),
            Builtin::Complex(_)
            | Builtin::Sum
            | Builtin::Mean
            | Builtin::Len
            | Builtin::Zeros
            | Builtin::Random(_) => 1..=1,
            Builtin::Min | Builtin::Max => 1..=2,
            Builtin::Size | Builtin::Laplace => 2..=2,
            Builtin::Clamp => 3..=3,
            Builtin::Crop | Builtin::Diff => 4..=4,
        }
    }

    /// The help for a call with the wrong number of arguments.
    pub fn usage(self) -> Option<&'static str> {
        match self {
            Builtin::Plain(_) | Builtin::Complex(_) | Builtin::Len => None,
            Builtin::Clamp => Some("write `clamp(e, low, high)`"),
            Builtin::Mean => Some("write `mean(e)`, or `mean(e along x)` for one axis alone"),
            Builtin::Min => Some(
                "for three values, nest it: `min(a, min(b, c))`; for more, `min(e for i in a..b)`",
            ),
            Builtin::Max => Some(
                "for three values, nest it: `max(a, max(b, c))`; for more, `max(e for i in a..b)`",
            ),
            Builtin::Sum => Some(
                "write `sum(e)` for a sum over the grid, `sum(e along x)` or `sum(e for i in a..b)`",
            ),
            Builtin::Size => Some("write `size(e, axis)`, as in `size(u, x)`"),
            Builtin::Zeros => Some(
                "`zeros(e)` has the size of `e`; a field states its own as in `field c[y = 4, x = 5]`",
            ),
            Builtin::Crop => Some("write `crop(e, axis, start, end)`, as in `crop(u, x, 0, 20)`"),
            Builtin::Diff => Some("write `diff(f, axis, order, radius)`, as in `diff(u, x, 1, 2)`"),
            Builtin::Laplace => Some("write `laplace(f, radius)`, as in `laplace(u, 1)`"),
            Builtin::Random(_) => Some("give it a constant seed, as in `random(1)` or `normal(1)`"),
        }
    }
}
