//! What the global names stand for, as far as their declarations have been evaluated.

use std::collections::BTreeMap;

use stencilc_grammar::ast::{Expr, Name};

use crate::check::draft::Assignable;
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::values::Value;
use crate::diagnostic::{Diagnostic, Span};

/// A const that needs the size of a field or the length of a list of them, and so waits for that declaration.
#[derive(Clone, Copy)]
pub struct PostponedConst<'a> {
    pub name: Name<'a>,
    pub value: &'a Expr<'a>,
    /// How many fields and scalars are declared above it.
    pub state_above: usize,
}

pub struct Globals<'a> {
    /// By the numbers in `Binding::Const` and `Binding::Let`. `None` until evaluated without an error.
    values: Vec<Option<Value>>,
    /// By the numbers in `Binding::Field` and `Binding::Scalar`, as far as they are declared. `None` after an error.
    state: Vec<Option<Assignable>>,
    /// By the numbers in `Binding::Const`.
    postponed: BTreeMap<u32, PostponedConst<'a>>,
    /// Whether `too_early` has been called since `take_was_too_early`.
    was_too_early: bool,
}

impl<'a> Globals<'a> {
    pub fn new(value_count: usize) -> Self {
        Globals {
            values: vec![None; value_count],
            state: Vec::new(),
            postponed: BTreeMap::new(),
            was_too_early: false,
        }
    }

    /// Of a const or a let, which is used at `span`.
    pub fn value(&mut self, index: u32, span: Span) -> CheckResult<Value> {
        if self.postponed.contains_key(&index) {
            return self.too_early(span);
        }
        self.values[index as usize].ok_or(CheckFailure::REPORTED)
    }

    pub fn set_value(&mut self, index: u32, value: Value) {
        self.values[index as usize] = Some(value);
    }

    pub fn is_state_declared(&self, index: u32) -> bool {
        (index as usize) < self.state.len()
    }

    /// The field or the scalar is declared.
    pub fn state(&self, index: u32) -> CheckResult<Assignable> {
        self.state[index as usize].ok_or(CheckFailure::REPORTED)
    }

    /// `None` if the declaration has an error.
    pub fn add_state(&mut self, declared: Option<Assignable>) {
        self.state.push(declared);
    }

    /// Fails for what needs the size of a field, or the length of a list of them, that is not declared yet.
    pub fn too_early<T>(&mut self, span: Span) -> CheckResult<T> {
        self.was_too_early = true;
        let message = "the size of a field, or the length of a list of fields, is not known yet";
        Diagnostic::error(span, message)
            .label("this needs it")
            .help("the grid, the steps, point sets and boundary values come first: give the number a const of its own")
            .into()
    }

    pub fn take_was_too_early(&mut self) -> bool {
        std::mem::take(&mut self.was_too_early)
    }

    pub fn postpone(&mut self, index: u32, postponed: PostponedConst<'a>) {
        self.postponed.insert(index, postponed);
    }

    /// The first postponed const, if all the state above it is declared by now.
    pub fn take_ready_const(&mut self) -> Option<PostponedConst<'a>> {
        let first = self.postponed.first_entry()?;
        if first.get().state_above > self.state.len() {
            return None;
        }
        Some(first.remove())
    }
}
