//! Declares names and looks them up, with the errors of both.

use std::collections::{HashMap, HashSet};

use stencilc_grammar::ast::Name;

use super::scope::{ScopeEntry, VisibleNames};
use crate::check::errors::limits::MAX_ERRORS;
use crate::check::errors::spelling::{did_you_mean, foreign_name_hint};
use crate::check::names::binding::{Binding, Role};
use crate::check::names::table::{Droppable, Names};
use crate::diagnostic::{Diagnostic, Span};

/// What surrounds the name being resolved, as far as its errors depend on that.
#[derive(Default)]
pub struct Enclosing<'a> {
    /// The innermost part of an `if` statement.
    pub part: Option<Droppable>,
    /// The function that is being declared. `None` in a procedure, which may call itself.
    pub function: Option<&'a str>,
    pub is_subscript: bool,
}

#[derive(Default)]
pub struct Resolver<'a> {
    pub names: Names<'a>,
    pub enclosing: Enclosing<'a>,
    visible: VisibleNames<'a>,
    /// Those outside every `if` statement.
    errors: Vec<Diagnostic>,
    /// Counts also those inside one.
    error_count: usize,
    /// The names of the grid's axes, known from the start for the sake of hints.
    axes: Vec<&'a str>,
    /// The latest declaration of each local let, field and scalar, for an error after its block has ended.
    past_locals: HashMap<&'a str, Span>,
    /// An unknown name is reported once in each part.
    unknown: HashSet<(&'a str, Option<Droppable>)>,
    /// Of the fields and scalars declared so far.
    state_count: u32,
    record_count: u32,
}

impl<'a> Resolver<'a> {
    /// Every name stands at an offset below `text_length`.
    pub fn new(text_length: usize, globals: HashMap<&'a str, Span>, axes: Vec<&'a str>) -> Self {
        Resolver {
            names: Names {
                bindings: vec![Binding::Broken; text_length],
                is_used: vec![false; text_length],
                globals,
                ..Names::default()
            },
            visible: VisibleNames::built_in(),
            axes,
            ..Resolver::default()
        }
    }

    pub fn finish(self) -> (Names<'a>, Vec<Diagnostic>) {
        (self.names, self.errors)
    }

    /// Declares a name for the rest of the program. With a word for its kind, it gets a warning if it is never used.
    pub fn declare(&mut self, name: Name<'a>, binding: Binding, kind: Option<&'static str>) {
        self.note_declaration(name, binding, kind);
        let entry = match self.report_if_taken(name) {
            // Nobody knows which of two declarations a later use means.
            Some(first) => ScopeEntry {
                binding: Binding::Broken,
                ..first
            },
            None => ScopeEntry {
                binding,
                declared: Some(name.span),
            },
        };
        self.visible.add_global(name.text, entry);
    }

    /// A const, or a let at the top level of the step.
    pub fn declare_value(
        &mut self,
        name: Name<'a>,
        binding: fn(u32) -> Binding,
        kind: &'static str,
    ) {
        self.declare(name, binding(self.names.value_count as u32), Some(kind));
        self.names.value_count += 1;
    }

    /// A field or a scalar of the state.
    pub fn declare_state(
        &mut self,
        name: Name<'a>,
        binding: fn(u32) -> Binding,
        kind: &'static str,
    ) {
        self.declare(name, binding(self.state_count), Some(kind));
        self.state_count += 1;
    }

    pub fn declare_record(&mut self, name: Name<'a>) {
        self.declare(name, Binding::Record(self.record_count), None);
        self.record_count += 1;
    }

    /// Declares `x`, and with it `nx`.
    pub fn declare_axis(
        &mut self,
        name: Name<'a>,
        axis: Binding,
        its_size: Binding,
        kind: Option<&'static str>,
    ) {
        let size = format!("n{name}");
        let same_name = self.visible.find(name.text);
        let is_repeated = same_name
            .is_some_and(|entry| matches!(entry.binding, Binding::Axis(_) | Binding::DataAxis(_)));
        if let Some(first) = self.visible.find(&size).and_then(|entry| entry.declared)
            && !is_repeated
        {
            self.error(|_| {
                Diagnostic::error(name.span, format!("`{size}` is declared twice"))
                    .label(format!("this axis declares `{size}`, its size"))
                    .related(first, "first declared here")
                    .help("rename one of them")
            });
        }
        self.declare(name, axis, kind);
        self.visible.add_size(size, its_size, name.span);
    }

    /// Declares a name for the rest of the innermost scope. It may hide the names of the other scopes.
    pub fn declare_local(&mut self, name: Name<'a>, role: Role) {
        let first = self.visible.find(name.text);
        if first.is_some_and(|first| self.is_in_innermost_scope(first.binding)) {
            self.report_if_taken(name);
        }
        if matches!(role, Role::Let | Role::Field | Role::Scalar) {
            self.past_locals.insert(name.text, name.span);
        }
        let kind = match role {
            Role::Parameter => Some("parameter"),
            Role::Counter => None,
            Role::Let => Some("`let`"),
            Role::Field => Some("field"),
            Role::Scalar => Some("scalar"),
        };
        let binding = self.visible.add_local(name, role);
        self.note_declaration(name, binding, kind);
    }

    /// Reports a declaration of `name` in any scope but the innermost.
    pub fn forbid_hiding(&mut self, name: Name<'a>) {
        let first = self.visible.find(name.text);
        if first.is_some_and(|first| !self.is_in_innermost_scope(first.binding)) {
            self.report_if_taken(name);
        }
    }

    fn note_declaration(&mut self, name: Name<'a>, binding: Binding, kind: Option<&'static str>) {
        self.names.bindings[name.span.start] = binding;
        if let Some(kind) = kind {
            self.names.watched.push((kind, name));
        }
    }

    /// Gives the earlier declaration of `name`, if there is one.
    fn report_if_taken(&mut self, name: Name<'a>) -> Option<ScopeEntry> {
        let first = self.visible.find(name.text)?;
        if first.may_be_hidden() {
            return None;
        }
        self.error(|_| declared_twice(name, first));
        Some(first)
    }

    /// Runs `work` in a new scope.
    pub fn nested(&mut self, work: impl FnOnce(&mut Self)) {
        let outer = self.visible.open_scope();
        work(self);
        self.visible.close_scope(outer);
    }

    pub fn is_in_innermost_scope(&self, binding: Binding) -> bool {
        self.visible.is_in_innermost_scope(binding)
    }

    /// Binds the name, and counts that as a use.
    pub fn bind(&mut self, name: Name<'a>) -> Binding {
        let ScopeEntry { binding, declared } = self.bind_without_use(name);
        if let Some(declared) = declared {
            self.names.is_used[declared.start] = true;
        }
        binding
    }

    pub fn bind_without_use(&mut self, name: Name<'a>) -> ScopeEntry {
        let found = self.visible.find(name.text);
        if found.is_none() && self.unknown.insert((name.text, self.enclosing.part)) {
            self.error(|this| this.not_found(name));
        }
        let entry = found.unwrap_or(ScopeEntry {
            binding: Binding::Broken,
            declared: None,
        });
        self.names.bindings[name.span.start] = entry.binding;
        entry
    }

    /// Binds the left side of an assignment. If the name is declared nowhere, the help speaks of what can be assigned.
    pub fn bind_target(&mut self, name: Name<'a>) {
        let next_error = self.errors_here().len();
        self.bind(name);
        let error = self.errors_here().get(next_error);
        let is_declared_nowhere = error.is_some_and(|error| error.related.is_empty());
        if is_declared_nowhere {
            let help = self.help_for_target(name);
            self.errors_here()[next_error].help = Some(help);
        }
    }

    fn help_for_target(&self, name: Name<'a>) -> String {
        let assignable = self
            .visible
            .all()
            .filter_map(|(name, binding)| match binding {
                Binding::Field(_)
                | Binding::Scalar(_)
                | Binding::Local(_, Role::Field | Role::Scalar | Role::Parameter) => Some(name),
                _ => None,
            });
        if self.can_afford_suggestions()
            && let Some(suggestion) = did_you_mean(name.text, assignable)
        {
            return suggestion;
        }
        format!("declare `field {name}` or `scalar {name}` first, or write `let {name} = ...`")
    }

    fn not_found(&self, name: Name<'a>) -> Diagnostic {
        if self.enclosing.function == Some(name.text) {
            let message = format!("`{name}` calls itself, which only a procedure may");
            return Diagnostic::error(name.span, message)
                .label("recursive")
                .help("a function is written out where it is called; to repeat, use `sum(e for i in a..b)`");
        }
        let past_local = self.past_locals.get(name.text).copied();
        if let Some(&declared) = self.names.globals.get(name.text)
            && (name.span < declared || past_local.is_none())
        {
            return Diagnostic::error(name.span, format!("`{name}` is used before it is declared"))
                .label("used here")
                .related(declared, "declared here")
                .help("a name can be used from the end of its declaration on");
        }
        if let Some(declared) = past_local {
            return Diagnostic::error(name.span, format!("`{name}` is not known here"))
                .label("used here")
                .related(declared, "declared here")
                .help("a name ends with the block or the expression that declares it: declare it further out");
        }
        Diagnostic::error(name.span, format!("unknown name `{name}`"))
            .label("not declared")
            .maybe_help(self.help_for_unknown(name.text))
    }

    fn help_for_unknown(&self, name: &str) -> Option<String> {
        if !self.can_afford_suggestions() {
            return None;
        }
        if let Some(hint) = foreign_name_hint(name) {
            return Some(hint.into());
        }
        let is_size = name
            .strip_prefix('n')
            .is_some_and(|axis| self.axes.contains(&axis));
        if is_size && !self.visible.has_sizes() {
            return Some("the size of an axis can be used only after the `grid`".into());
        }
        if let Some(suggestion) = did_you_mean(name, self.visible.all().map(|(name, _)| name)) {
            return Some(suggestion);
        }
        if self.enclosing.is_subscript && !self.axes.is_empty() {
            return Some(format!("the grid's axes are `{}`", self.axes.join("`, `")));
        }
        None
    }

    /// A suggestion looks at every name, and any number of branches may each have an error.
    fn can_afford_suggestions(&self) -> bool {
        self.error_count <= MAX_ERRORS
    }

    /// Reports a wrong use of a name, and keeps it from being evaluated.
    pub fn refuse(&mut self, name: Name<'a>, error: impl FnOnce(&Names<'a>) -> Diagnostic) {
        self.error(|this| error(&this.names));
        self.names.bindings[name.span.start] = Binding::Broken;
    }

    /// The error is made only if there is room for it.
    pub fn error(&mut self, error: impl FnOnce(&Self) -> Diagnostic) {
        if self.errors_here().len() < MAX_ERRORS {
            self.error_count += 1;
            let error = error(self);
            self.errors_here().push(error);
        }
    }

    fn errors_here(&mut self) -> &mut Vec<Diagnostic> {
        match self.enclosing.part {
            Some(part) => self.names.droppable_errors.entry(part).or_default(),
            None => &mut self.errors,
        }
    }
}

fn declared_twice(name: Name<'_>, first: ScopeEntry) -> Diagnostic {
    let first_label = match first.binding {
        Binding::Time => {
            return Diagnostic::error(name.span, "`t` is taken: it is the number of the step")
                .label("choose another name");
        }
        Binding::Size(_) | Binding::DataSize(_) => "as the size of this axis",
        _ => "first declared here",
    };
    Diagnostic::error(name.span, format!("`{name}` is declared twice"))
        .label("declared again")
        .related(first.declared, first_label)
        .help("rename one of them")
}
