//! What a name can stand for.

use super::builtin::Builtin;
use crate::program::PointSetId;
use crate::region::Axis;

/// Data axes, point sets, functions and records are numbered in the order of their declarations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// Its error has been reported.
    Broken,
    /// A slot of the call's frame: the parameters, then the names of the open blocks and expressions from the outside in.
    Local(u32, Role),
    /// Consts and the lets at the top level of the step share their numbers.
    Const(u32),
    Let(u32),
    Axis(Axis),
    /// `nx` and its like.
    Size(Axis),
    DataAxis(u32),
    DataSize(u32),
    Time,
    Pi,
    /// Fields and scalars of the state share their numbers.
    Field(u32),
    Scalar(u32),
    Points(PointSetId),
    Record(u32),
    Callee(Callee),
}

/// How a local name was declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Parameter,
    /// The variable of a `for`.
    Counter,
    Let,
    Field,
    Scalar,
}

/// Functions and procedures share their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    Function(u32),
    Procedure(u32),
    Builtin(Builtin),
}

/// Where a call stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Called {
    InExpression,
    AsStatement,
}

impl Called {
    /// What may be called there.
    pub fn wanted(self) -> &'static str {
        match self {
            Called::InExpression => "a function",
            Called::AsStatement => "a procedure",
        }
    }
}

impl Binding {
    pub fn describe(self) -> &'static str {
        match self {
            Binding::Broken => "unknown",
            Binding::Local(_, Role::Parameter) => "a parameter",
            Binding::Local(_, Role::Counter) => "a `for` variable",
            Binding::Const(_) => "a const",
            Binding::Let(_) | Binding::Local(_, Role::Let) => "a `let`",
            Binding::Axis(_) => "an axis",
            Binding::DataAxis(_) => "a data axis",
            Binding::Size(_) | Binding::DataSize(_) => "the size of an axis",
            Binding::Time => "the number of the step",
            Binding::Pi => "a built-in constant",
            Binding::Field(_) | Binding::Local(_, Role::Field) => "a field",
            Binding::Scalar(_) | Binding::Local(_, Role::Scalar) => "a scalar",
            Binding::Points(_) => "a point set",
            Binding::Record(_) => "a record",
            Binding::Callee(Callee::Function(_)) => "a function",
            Binding::Callee(Callee::Procedure(_)) => "a procedure",
            Binding::Callee(Callee::Builtin(_)) => "a built-in function",
        }
    }
}
