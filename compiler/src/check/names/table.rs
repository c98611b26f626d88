//! What each name in the text stands for.

use std::collections::{HashMap, HashSet};

use stencilc_grammar::ast::{Block, For, Function, Name};

use super::binding::{Binding, Called, Callee};
use crate::check::errors::wording::counted;
use crate::check::errors::{CheckFailure, CheckResult};
use crate::diagnostic::{Diagnostic, Span};

/// A part of an `if` statement that a constant condition may drop, and with it the errors in its names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Droppable {
    /// Of the brace at which it begins.
    offset: usize,
}

impl Droppable {
    pub fn block(block: &Block<'_>) -> Droppable {
        Droppable {
            offset: block.span.start,
        }
    }

    /// The condition of the `else if` that follows `block`.
    pub fn condition_after(block: &Block<'_>) -> Droppable {
        Droppable {
            offset: block.span.end - 1,
        }
    }
}

/// Only the resolver writes to it.
#[derive(Default)]
pub struct Names<'a> {
    /// By the offset at which a name stands, where it is declared and where it is used.
    pub(super) bindings: Vec<Binding>,
    /// By the offset at which a name is declared.
    pub(super) is_used: Vec<bool>,
    /// The declarations that are worth a warning if they are never used, each after the word for its kind.
    pub(super) watched: Vec<(&'static str, Name<'a>)>,
    /// The first declaration of each of the program's global names.
    pub(super) globals: HashMap<&'a str, Span>,
    pub(super) droppable_errors: HashMap<Droppable, Vec<Diagnostic>>,
    /// By the offset of their variable.
    pub(super) loops_with_until: HashSet<usize>,
    /// With the procedures, by the numbers in `Callee`.
    pub(super) functions: Vec<&'a Function<'a>>,
    /// By the numbers in `Binding::Points`.
    pub(super) point_sets: Vec<Name<'a>>,
    /// By the numbers in `Binding::DataAxis`.
    pub(super) data_axes: Vec<Name<'a>>,
    /// Of the consts and the lets at the top level of the step.
    pub(super) value_count: usize,
}

impl<'a> Names<'a> {
    pub fn binding(&self, name: Name<'_>) -> Binding {
        self.bindings[name.span.start]
    }

    /// `declared` is the name in its declaration.
    pub fn is_used(&self, declared: Name<'_>) -> bool {
        self.is_used[declared.span.start]
    }

    pub fn has_until(&self, for_loop: &For<'_>) -> bool {
        self.loops_with_until
            .contains(&for_loop.variable.span.start)
    }

    pub fn errors_in(&self, part: Droppable) -> &[Diagnostic] {
        self.droppable_errors.get(&part).map_or(&[], Vec::as_slice)
    }

    pub fn functions(&self) -> &[&'a Function<'a>] {
        &self.functions
    }

    pub fn point_sets(&self) -> &[Name<'a>] {
        &self.point_sets
    }

    pub fn data_axes(&self) -> &[Name<'a>] {
        &self.data_axes
    }

    pub fn value_count(&self) -> usize {
        self.value_count
    }

    /// The failure for a name that is not `wanted`, which is silent if the name itself has an error.
    pub fn unexpected<T>(&self, name: Name<'_>, wanted: &str) -> CheckResult<T> {
        match self.binding(name) {
            Binding::Broken => Err(CheckFailure::REPORTED),
            binding => self.wrong_kind(name, binding, wanted).into(),
        }
    }

    /// The error for a name that is not `wanted`.
    pub fn wrong_kind(&self, name: Name<'_>, binding: Binding, wanted: &str) -> Diagnostic {
        let global = self.globals.get(name.text).copied();
        let declared = global.filter(|span| self.bindings[span.start] == binding);
        let message = format!("`{name}` is {}, not {wanted}", binding.describe());
        Diagnostic::error(name.span, message)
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
        if matches!(callee, Callee::Procedure(_)) != (called == Called::AsStatement) {
            let help = match called {
                Called::InExpression => {
                    "it has no value: call it as a statement, and let it assign to an argument"
                        .into()
                }
                Called::AsStatement => {
                    format!("its value would be lost: assign it, as in `u = {name}(...)`")
                }
            };
            let error = self.wrong_kind(name, Binding::Callee(callee), called.wanted());
            return Some(error.help(help));
        }

        let arity = match callee {
            Callee::Builtin(builtin) => builtin.arity(),
            Callee::Function(index) | Callee::Procedure(index) => {
                let count = self.functions[index as usize].parameters.len();
                count..=count
            }
        };
        if arity.contains(&given) {
            return None;
        }
        let mut takes = counted(*arity.end(), "argument", "arguments");
        if arity.start() != arity.end() {
            takes = format!("{} or {takes}", arity.start());
        }
        let error = Diagnostic::error(call, format!("`{name}` takes {takes}, not {given}"))
            .label(format!("expected {takes}"));
        Some(match callee {
            Callee::Builtin(builtin) => error.maybe_help(builtin.usage()),
            Callee::Function(index) | Callee::Procedure(index) => {
                error.related(self.functions[index as usize].name.span, "declared here")
            }
        })
    }

    /// The warnings for declarations that nothing uses.
    pub fn unused(&self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for &(kind, name) in &self.watched {
            if self.is_used(name) || name.text.starts_with('_') {
                continue;
            }
            let warning =
                Diagnostic::warning(name.span, format!("the {kind} `{name}` is never used"))
                    .label("never used")
                    .help(format!(
                        "remove it, or call it `_{name}` to keep it without a warning"
                    ));
            warnings.push(warning);
        }
        warnings
    }
}
