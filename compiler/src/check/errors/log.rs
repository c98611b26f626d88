//! The errors and warnings found so far.

use std::collections::BTreeMap;

use super::failure::{CheckFailure, CheckResult};
use super::limits::MAX_ERRORS;
use crate::diagnostic::{Diagnostic, Span};

pub struct Log {
    errors: Vec<Diagnostic>,
    /// Counts also the failures that repeat an error or follow from one.
    failure_count: usize,
    /// One for each place in the source, however often calls and loops copy it.
    warnings: BTreeMap<Span, Diagnostic>,
    is_past_a_limit: bool,
}

impl Log {
    pub fn new(errors: Vec<Diagnostic>) -> Log {
        Log {
            errors,
            failure_count: 0,
            warnings: BTreeMap::new(),
            is_past_a_limit: false,
        }
    }

    /// A mistake in a function is reported for its first call only.
    pub fn report(&mut self, failure: CheckFailure) {
        self.failure_count += 1;
        let Some(error) = failure.into_diagnostic() else {
            return;
        };
        let is_same =
            |known: &Diagnostic| known.span == error.span && known.message == error.message;
        if !self.errors.iter().any(is_same) {
            self.errors.push(error);
        }
    }

    /// Fails with an error after which nothing more is checked.
    pub fn give_up<T>(&mut self, error: Diagnostic) -> CheckResult<T> {
        self.is_past_a_limit = true;
        error.into()
    }

    /// Replaces any earlier warning at `span`.
    pub fn warn(&mut self, span: Span, warning: Diagnostic) {
        self.warnings.insert(span, warning);
    }

    pub fn has_warning_at(&self, span: Span) -> bool {
        self.warnings.contains_key(&span)
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    pub fn failure_count(&self) -> usize {
        self.failure_count
    }

    /// Whether checking is to stop.
    pub fn is_closed(&self) -> bool {
        self.is_past_a_limit || self.errors.len() >= MAX_ERRORS
    }

    pub fn into_errors(self) -> Vec<Diagnostic> {
        self.errors
    }

    pub fn take_warnings(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings).into_values().collect()
    }
}
