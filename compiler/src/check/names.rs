//! What each name in the text stands for.

use std::collections::{HashMap, HashSet};

use stencilc_grammar::ast::{Body, Function, Name};

use super::builtin::Builtin;
use super::failure::{Failure, Outcome};
use super::words::counted;
use crate::diagnostic::{Diagnostic, Span};
use crate::region::Axis;

/// Point sets, functions and records are numbered in the order of their declarations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// Its error has been reported.
    Broken,
    /// A position in the frame: the parameters, then the names of the open blocks and expressions from the outside in.
    Local(u32, Role),
    /// Consts and the lets at the top level of the step share their numbers.
    Const(u32),
    Let(u32),
    Axis(Axis),
    Size(Axis),
    Time,
    Pi,
    /// Fields and scalars of the state share their numbers.
    Field(u32),
    Scalar(u32),
    Points(u32),
    Record(u32),
    Callee(Callee),
}

/// How a local name was declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Parameter,
    Variable,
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
            Binding::Local(_, Role::Variable) => "a `for` variable",
            Binding::Const(_) => "a const",
            Binding::Let(_) | Binding::Local(_, Role::Let) => "a `let`",
            Binding::Axis(_) => "an axis",
            Binding::Size(_) => "the size of an axis",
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

#[derive(Default)]
pub struct Names<'a> {
    /// By the offset at which a name stands, where it is declared and where it is used.
    pub bindings: Vec<Binding>,
    /// By the offset at which a name is declared.
    pub used: Vec<bool>,
    /// What is worth a warning if it is never used.
    pub watched: Vec<(&'static str, Name<'a>)>,
    /// The first declaration of each of the program's global names.
    pub declared: HashMap<&'a str, Span>,
    /// The errors in each block of an `if`, by the offset of its brace. They count only if it is not dropped.
    pub errors_in_branch: HashMap<usize, Vec<Diagnostic>>,
    /// The loops that have an `until`, by the offset of their variable.
    pub may_be_left: HashSet<usize>,
    pub functions: Vec<&'a Function<'a>>,
    pub point_sets: Vec<Name<'a>>,
    pub value_count: usize,
}

impl<'a> Names<'a> {
    pub fn binding(&self, name: Name<'_>) -> Binding {
        self.bindings[name.span.start]
    }

    /// Picks what `name` stands for, which must be `wanted`.
    pub fn expect<T>(
        &self,
        name: Name<'_>,
        wanted: &str,
        pick: impl FnOnce(Binding) -> Option<T>,
    ) -> Outcome<T> {
        match self.binding(name) {
            Binding::Broken => Err(Failure::REPORTED),
            binding => pick(binding).ok_or_else(|| self.wrong_kind(name, binding, wanted).into()),
        }
    }

    /// The error for a name that is not `wanted`.
    pub fn wrong_kind(&self, name: Name<'_>, binding: Binding, wanted: &str) -> Diagnostic {
        let declared = self
            .declared
            .get(name.text)
            .copied()
            .filter(|span| self.bindings[span.start] == binding);
        Diagnostic::error(
            name.span,
            format!("`{name}` is {}, not {wanted}", binding.describe()),
        )
        .label(format!("expected {wanted}"))
        .related(declared, "declared here")
    }

    /// What is wrong with a call of `callee` under this name, with `given` arguments.
    pub fn wrong_call(
        &self,
        name: Name<'_>,
        callee: Callee,
        called: Called,
        given: usize,
        call: Span,
    ) -> Option<Diagnostic> {
        let (function, (least, most), usage) = match callee {
            Callee::Builtin(builtin) => (None, builtin.arity(), builtin.usage()),
            Callee::Function(index) | Callee::Procedure(index) => {
                let function = self.functions[index as usize];
                (
                    Some(function),
                    (function.parameters.len(), function.parameters.len()),
                    None,
                )
            }
        };
        let is_procedure = function.is_some_and(|function| matches!(function.body, Body::Block(_)));
        if is_procedure != (called == Called::AsStatement) {
            let help = match called {
                Called::InExpression => {
                    "it has no value: call it as a statement, and let it assign to an argument"
                        .into()
                }
                Called::AsStatement => {
                    format!("its value would be lost: assign it, as in `u = {name}(...)`")
                }
            };
            return Some(
                self.wrong_kind(name, Binding::Callee(callee), called.wanted())
                    .help(help),
            );
        }
        (!(least..=most).contains(&given)).then(|| {
            let range = if least == most {
                String::new()
            } else {
                format!("{least} or ")
            };
            let takes = range + &counted(most, "argument", "arguments");
            Diagnostic::error(call, format!("`{name}` takes {takes}, not {given}"))
                .label(format!("expected {takes}"))
                .related(function.map(|function| function.name.span), "declared here")
                .maybe_help(usage)
        })
    }

    pub fn unused(&self) -> impl Iterator<Item = Diagnostic> {
        let is_unused =
            |(_, name): &&(_, Name<'_>)| !self.used[name.span.start] && !name.text.starts_with('_');
        self.watched.iter().filter(is_unused).map(|(kind, name)| {
            Diagnostic::warning(name.span, format!("the {kind} `{name}` is never used"))
                .label("never used")
                .help(format!(
                    "remove it, or call it `_{name}` to keep it without a warning"
                ))
        })
    }
}
