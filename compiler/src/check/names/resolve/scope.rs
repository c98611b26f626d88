//! The names that can be seen at one place in the text.

use std::collections::HashMap;

use stencilc_grammar::ast::Name;

use crate::check::names::binding::{Binding, Callee, Role};
use crate::check::names::builtin::Builtin;
use crate::diagnostic::Span;

#[derive(Clone, Copy)]
pub struct ScopeEntry {
    pub binding: Binding,
    /// `None` for what is built in.
    pub declared: Option<Span>,
}

impl ScopeEntry {
    pub fn may_be_hidden(&self) -> bool {
        matches!(
            self.binding,
            Binding::Callee(Callee::Builtin(_)) | Binding::Pi
        )
    }
}

#[derive(Default)]
pub struct VisibleNames<'a> {
    entries: HashMap<&'a str, ScopeEntry>,
    /// `nx` and its like. They are written nowhere in the source, so `entries` cannot borrow their names.
    sizes: Vec<(String, ScopeEntry)>,
    /// By slot: the name of each local, and what it hides.
    locals: Vec<(&'a str, Option<ScopeEntry>)>,
    /// The first slot of the innermost scope, which is a block, a parameter list or a `let ... in`.
    innermost: usize,
}

impl<'a> VisibleNames<'a> {
    pub fn built_in() -> Self {
        let functions = Builtin::ALL
            .iter()
            .map(|&(name, builtin)| (name, Binding::Callee(Callee::Builtin(builtin))));
        let mut visible = VisibleNames::default();
        for (name, binding) in functions.chain([("t", Binding::Time), ("pi", Binding::Pi)]) {
            let declared = None;
            visible.add_global(name, ScopeEntry { binding, declared });
        }
        visible
    }

    pub fn find(&self, name: &str) -> Option<ScopeEntry> {
        let found = self.entries.get(name).copied();
        if found.is_some_and(|entry| !entry.may_be_hidden()) {
            return found;
        }
        // The size of an axis `ormal` hides the built-in `normal`.
        match self.sizes.iter().find(|(size, _)| size == name) {
            Some(&(_, size)) => Some(size),
            None => found,
        }
    }

    /// In no particular order.
    pub fn all(&self) -> impl Iterator<Item = (&str, Binding)> {
        let entries = self
            .entries
            .iter()
            .map(|(&name, entry)| (name, entry.binding));
        let sizes = self
            .sizes
            .iter()
            .map(|(name, entry)| (name.as_str(), entry.binding));
        entries.chain(sizes)
    }

    pub fn has_sizes(&self) -> bool {
        !self.sizes.is_empty()
    }

    pub fn is_in_innermost_scope(&self, binding: Binding) -> bool {
        matches!(binding, Binding::Local(slot, _) if slot as usize >= self.innermost)
    }

    pub fn add_global(&mut self, name: &'a str, entry: ScopeEntry) {
        self.entries.insert(name, entry);
    }

    pub fn add_size(&mut self, name: String, binding: Binding, declared: Span) {
        let entry = ScopeEntry {
            binding,
            declared: Some(declared),
        };
        self.sizes.push((name, entry));
    }

    /// Gives the name the next slot, for the rest of the innermost scope.
    pub fn add_local(&mut self, name: Name<'a>, role: Role) -> Binding {
        let entry = ScopeEntry {
            binding: Binding::Local(self.locals.len() as u32, role),
            declared: Some(name.span),
        };
        let hidden = self.entries.insert(name.text, entry);
        self.locals.push((name.text, hidden));
        entry.binding
    }

    /// Gives the first slot of the scope outside it, for `close_scope`.
    pub fn open_scope(&mut self) -> usize {
        std::mem::replace(&mut self.innermost, self.locals.len())
    }

    pub fn close_scope(&mut self, outer: usize) {
        for (name, hidden) in self.locals.drain(self.innermost..).rev() {
            match hidden {
                Some(hidden) => self.entries.insert(name, hidden),
                None => self.entries.remove(name),
            };
        }
        self.innermost = outer;
    }
}
