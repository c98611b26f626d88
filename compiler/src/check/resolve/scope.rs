//! The names that can be seen at one place in the text, and the errors in declaring and finding them.

use std::collections::{HashMap, HashSet};

use stencilc_grammar::ast::Name;

use crate::check::limits::MAX_ERRORS;
use crate::check::names::{Binding, Callee, Names, Role};
use crate::check::spelling::{did_you_mean, foreign_name_hint};
use crate::diagnostic::{Diagnostic, Span};

#[derive(Clone, Copy)]
pub struct Entry {
    pub binding: Binding,
    /// `None` for what is built in.
    pub declared: Option<Span>,
}

impl Entry {
    fn may_be_hidden(&self) -> bool {
        matches!(
            self.binding,
            Binding::Callee(Callee::Builtin(_)) | Binding::Pi
        )
    }
}

#[derive(Default)]
pub struct Resolver<'a> {
    pub names: Names<'a>,
    pub errors: Vec<Diagnostic>,
    /// With those in branches.
    pub error_count: usize,
    pub scope: HashMap<&'a str, Entry>,
    /// The names of the grid's axes, known from the start for the sake of hints.
    pub axes: Vec<&'a str>,
    /// `nx` and its like, which are written nowhere in the source.
    pub sizes: Vec<(String, Entry)>,
    /// The locals in scope, each with what it hides.
    pub locals: Vec<(&'a str, Option<Entry>)>,
    /// The first of the locals that belongs to the innermost block, parameter list or `let ... in`.
    pub first_own: usize,
    /// The latest declaration of each name whose block has ended.
    pub ended: HashMap<&'a str, Span>,
    /// Unknown names are reported once in each branch.
    pub unknown: HashSet<(&'a str, Option<usize>)>,
    /// Where the innermost block of an `if` begins.
    pub branch: Option<usize>,
    pub function: Option<&'a str>,
    pub in_subscript: bool,
    pub state_count: u32,
    pub record_count: u32,
}

impl<'a> Resolver<'a> {
    /// Declares a name for the rest of the program.
    pub fn declare(&mut self, name: Name<'a>, binding: Binding, watched_as: Option<&'static str>) {
        self.names.bindings[name.span.start] = binding;
        self.names
            .watched
            .extend(watched_as.map(|kind| (kind, name)));
        // Nobody knows which of two declarations a later use means.
        let broken = self.taken(name).map(|first| Entry {
            binding: Binding::Broken,
            ..first
        });
        self.scope.insert(
            name.text,
            broken.unwrap_or(Entry {
                binding,
                declared: Some(name.span),
            }),
        );
    }

    /// Reports an earlier declaration of `name`, and gives it.
    pub fn taken(&mut self, name: Name<'a>) -> Option<Entry> {
        let first = self
            .find(name.text)
            .filter(|first| !first.may_be_hidden())?;
        self.error(|_| match first.binding {
            Binding::Time => {
                Diagnostic::error(name.span, "`t` is taken: it is the number of the step")
                    .label("choose another name")
            }
            Binding::Size(_) => {
                declared_twice(name).related(first.declared, "as the size of this axis")
            }
            _ => declared_twice(name).related(first.declared, "first declared here"),
        });
        Some(first)
    }

    /// Runs `work` in a scope of its own, whose names may hide all others.
    pub fn nested(&mut self, work: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.first_own, self.locals.len());
        work(self);
        for (name, hidden) in self.locals.drain(self.first_own..).rev() {
            match hidden {
                Some(hidden) => self.scope.insert(name, hidden),
                None => self.scope.remove(name),
            };
        }
        self.first_own = outer;
    }

    /// Whether a name was declared in the innermost scope.
    pub fn is_own(&self, binding: Binding) -> bool {
        matches!(binding, Binding::Local(slot, _) if slot as usize >= self.first_own)
    }

    /// Declares a name for the rest of the innermost scope.
    pub fn declare_local(&mut self, name: Name<'a>, role: Role) {
        if self
            .find(name.text)
            .is_some_and(|first| self.is_own(first.binding))
        {
            self.taken(name);
        }
        let watched_as = match role {
            Role::Parameter => Some("parameter"),
            Role::Variable => None,
            Role::Let => Some("`let`"),
            Role::Field => Some("field"),
            Role::Scalar => Some("scalar"),
        };
        self.names
            .watched
            .extend(watched_as.map(|kind| (kind, name)));
        if matches!(role, Role::Let | Role::Field | Role::Scalar) {
            self.ended.insert(name.text, name.span);
        }
        let entry = Entry {
            binding: Binding::Local(self.locals.len() as u32, role),
            declared: Some(name.span),
        };
        self.names.bindings[name.span.start] = entry.binding;
        self.locals
            .push((name.text, self.scope.insert(name.text, entry)));
    }

    pub fn find(&self, name: &str) -> Option<Entry> {
        let size = || {
            self.sizes
                .iter()
                .find(|(size, _)| size == name)
                .map(|(_, entry)| *entry)
        };
        let found = self.scope.get(name).copied();
        found
            .filter(|entry| !entry.may_be_hidden())
            .or_else(size)
            .or(found)
    }

    /// Notes a use of the name.
    pub fn bind(&mut self, name: Name<'a>) -> Binding {
        let Entry { binding, declared } = self.look_up(name);
        if let Some(declared) = declared {
            self.names.used[declared.start] = true;
        }
        binding
    }

    /// Binds the name, without counting that as a use.
    pub fn look_up(&mut self, name: Name<'a>) -> Entry {
        let entry = self.find(name.text).unwrap_or_else(|| {
            if self.unknown.insert((name.text, self.branch)) {
                self.error(|this| this.not_found(name));
            }
            Entry {
                binding: Binding::Broken,
                declared: None,
            }
        });
        self.names.bindings[name.span.start] = entry.binding;
        entry
    }

    fn not_found(&self, name: Name<'a>) -> Diagnostic {
        if self.function == Some(name.text) {
            return Diagnostic::error(name.span, format!("`{name}` calls itself, which only a procedure may"))
                .label("recursive")
                .help("a function is written out where it is called; to repeat, use `sum(e for i in a..b)`");
        }
        if let Some(&declared) = self
            .names
            .declared
            .get(name.text)
            .filter(|declared| name.span < **declared || !self.ended.contains_key(name.text))
        {
            return Diagnostic::error(name.span, format!("`{name}` is used before it is declared"))
                .label("used here")
                .related(declared, "declared here")
                .help("a name can be used from the end of its declaration on");
        }
        if let Some(&declared) = self.ended.get(name.text) {
            return Diagnostic::error(name.span, format!("`{name}` is not known here"))
                .label("used here")
                .related(declared, "declared here")
                .help("a name ends with the block or the expression that declares it: declare it further out");
        }
        let unknown =
            Diagnostic::error(name.span, format!("unknown name `{name}`")).label("not declared");
        // A suggestion looks at every name, and any number of branches may each have an error.
        if self.error_count > MAX_ERRORS {
            return unknown;
        }
        let is_early_size = self.sizes.is_empty()
            && name
                .text
                .strip_prefix('n')
                .is_some_and(|axis| self.axes.contains(&axis));
        let axes: Vec<_> = self
            .axes
            .iter()
            .filter(|_| self.in_subscript)
            .map(|axis| format!("`{axis}`"))
            .collect();
        let candidates = self
            .scope
            .keys()
            .copied()
            .chain(self.sizes.iter().map(|(size, _)| size.as_str()));
        let help = (foreign_name_hint(name.text).map(String::from))
            .or_else(|| {
                is_early_size
                    .then(|| "the size of an axis can be used only after the `grid`".into())
            })
            .or_else(|| did_you_mean(name.text, candidates))
            .or_else(|| {
                (!axes.is_empty()).then(|| format!("the grid's axes are {}", axes.join(", ")))
            });
        unknown.maybe_help(help)
    }

    /// Reports a wrong use of a name, and keeps it from being evaluated.
    pub fn refuse(&mut self, name: Name<'a>, error: impl FnOnce(&Names<'a>) -> Diagnostic) {
        self.error(|this| error(&this.names));
        self.names.bindings[name.span.start] = Binding::Broken;
    }

    /// Where the errors of the present place are kept.
    pub fn errors_here(&mut self) -> &mut Vec<Diagnostic> {
        match self.branch {
            Some(branch) => self.names.errors_in_branch.entry(branch).or_default(),
            None => &mut self.errors,
        }
    }

    pub fn error(&mut self, error: impl FnOnce(&Self) -> Diagnostic) {
        if self.errors_here().len() < MAX_ERRORS {
            self.error_count += 1;
            let error = error(self);
            self.errors_here().push(error);
        }
    }
}

/// Gives the next number.
pub fn next(count: &mut u32) -> u32 {
    *count += 1;
    *count - 1
}

fn declared_twice(name: Name<'_>) -> Diagnostic {
    Diagnostic::error(name.span, format!("`{name}` is declared twice"))
        .label("declared again")
        .help("rename one of them")
}
