//! An error on its way out of an expression or a procedure, collecting the calls that led to it.

use crate::diagnostic::{Diagnostic, Span};

/// An error shows so many calls: the innermost ones, and the outermost.
const MAX_RELATED: usize = 4;

pub type CheckResult<T> = Result<T, CheckFailure>;

/// Empty for [`CheckFailure::REPORTED`]. The box keeps every [`CheckResult`] small, and so the frames of the recursion.
#[derive(Clone)]
pub struct CheckFailure(Option<Box<TracedError>>);

#[derive(Clone)]
struct TracedError {
    diagnostic: Diagnostic,
    /// The calls that it has left, the innermost first, each with its label.
    calls: Vec<(Span, String)>,
    /// Calls deeper than this only passed the error along as an argument.
    depth: usize,
}

impl From<Diagnostic> for CheckFailure {
    fn from(diagnostic: Diagnostic) -> CheckFailure {
        CheckFailure(Some(Box::new(TracedError {
            diagnostic,
            calls: Vec::new(),
            depth: usize::MAX,
        })))
    }
}

impl<T> From<Diagnostic> for CheckResult<T> {
    fn from(diagnostic: Diagnostic) -> CheckResult<T> {
        Err(diagnostic.into())
    }
}

impl CheckFailure {
    /// The consequence of an error that is reported elsewhere.
    pub const REPORTED: CheckFailure = CheckFailure(None);

    /// Marks the failure as that of an argument, written `depth` calls deep.
    pub fn in_argument(mut self, depth: usize) -> CheckFailure {
        if let Some(traced) = &mut self.0 {
            traced.depth = traced.depth.min(depth);
        }
        self
    }

    /// Notes that the failure leaves the body of a call, `depth` calls deep.
    pub fn in_call(mut self, span: Span, depth: usize) -> CheckFailure {
        if let Some(traced) = &mut self.0
            && depth <= traced.depth
            && traced.calls.iter().all(|(known, _)| *known != span)
        {
            traced.calls.truncate(MAX_RELATED - 1);
            let label = if traced.calls.is_empty() {
                "in this call"
            } else {
                "reached from this call"
            };
            traced.calls.push((span, label.into()));
        }
        self
    }

    pub fn span(&self) -> Option<Span> {
        self.0.as_ref()?.diagnostic.span
    }

    /// Adds a cause, unless the failure has one.
    pub fn because(mut self, span: Span, label: String) -> CheckFailure {
        if let Some(traced) = &mut self.0
            && traced.diagnostic.related.is_empty()
        {
            traced.diagnostic.related.push((span, label));
        }
        self
    }

    /// About how many bytes a copy takes.
    pub fn size(&self) -> usize {
        let Some(traced) = &self.0 else {
            return 0;
        };
        let diagnostic = &traced.diagnostic;
        let help = diagnostic.help.as_ref().map_or(0, String::len);
        size_of::<TracedError>() + diagnostic.message.len() + diagnostic.label.len() + help
    }

    /// `None` if it is reported elsewhere.
    pub fn into_diagnostic(self) -> Option<Diagnostic> {
        let TracedError {
            mut diagnostic,
            calls,
            ..
        } = *self.0?;
        diagnostic.related.extend(calls);
        Some(diagnostic)
    }
}

/// Fails the trial of a loop, which is then written out with a constant for its counter. So no user sees this error.
pub fn depends_on_the_iteration<T>(span: Span) -> CheckResult<T> {
    let message = "this differs in form from one pass of the loop to the next";
    Diagnostic::error(span, message).into()
}
