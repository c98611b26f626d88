//! What each name in the text stands for.

use std::collections::HashMap;

use stencilc_grammar::ast::{Function, Name};

use super::builtin::Builtin;
use super::failure::{Failure, Outcome};
use crate::diagnostic::{Diagnostic, Span};
use crate::region::Axis;

/// Fields, point sets, functions and records are numbered in the order of their declarations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// Its error has been reported.
    Broken,
    /// A position in the frame: the parameters, then the `for` variables from the outside in.
    Local(u32),
    /// Consts and lets share their numbers.
    Const(u32),
    Let(u32),
    Axis(Axis),
    Size(Axis),
    Time,
    Pi,
    Field(u32),
    Points(u32),
    Record(u32),
    Function(u32),
    Builtin(Builtin),
}

impl Binding {
    pub fn describe(self) -> &'static str {
        match self {
            Binding::Broken => "unknown",
            Binding::Local(_) => "a parameter or `for` variable",
            Binding::Const(_) => "a const",
            Binding::Let(_) => "a `let`",
            Binding::Axis(_) => "an axis",
            Binding::Size(_) => "the size of an axis",
            Binding::Time => "the number of the step",
            Binding::Pi => "a built-in constant",
            Binding::Field(_) => "a field",
            Binding::Points(_) => "a point set",
            Binding::Record(_) => "a record",
            Binding::Function(_) => "a function",
            Binding::Builtin(_) => "a built-in function",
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
    pub functions: Vec<&'a Function<'a>>,
    pub point_sets: Vec<Name<'a>>,
    pub value_count: usize,
}

impl<'a> Names<'a> {
    pub fn binding(&self, name: Name<'_>) -> Binding {
        self.bindings[name.span.start]
    }

    /// Picks what `name` stands for, which must be `wanted`.
    pub fn expect<T>(&self, name: Name<'_>, wanted: &str, pick: impl FnOnce(Binding) -> Option<T>) -> Outcome<T> {
        match self.binding(name) {
            Binding::Broken => Err(Failure::REPORTED),
            binding => pick(binding).ok_or_else(|| self.wrong_kind(name, binding, wanted).into()),
        }
    }

    /// The error for a name that is not `wanted`.
    pub fn wrong_kind(&self, name: Name<'_>, binding: Binding, wanted: &str) -> Diagnostic {
        let declared = self.declared.get(name.text).copied().filter(|span| self.bindings[span.start] == binding);
        Diagnostic::error(name.span, format!("`{name}` is {}, not {wanted}", binding.describe()))
            .label(format!("expected {wanted}"))
            .related(declared, "declared here")
    }

    pub fn unused(&self) -> Vec<Diagnostic> {
        let mut warnings: Vec<_> = (self.watched.iter())
            .filter(|(_, name)| !self.used[name.span.start] && !name.text.starts_with('_'))
            .map(|(kind, name)| {
                Diagnostic::warning(name.span, format!("the {kind} `{name}` is never used"))
                    .label("never used")
                    .help(format!("remove it, or call it `_{name}` to keep it without a warning"))
            })
            .collect();
        warnings.sort_by_key(|warning| warning.span);
        warnings
    }
}
