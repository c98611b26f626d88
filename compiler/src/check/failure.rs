//! An error on its way out of an expression or a procedure, collecting the calls that led to it.

use crate::diagnostic::{Diagnostic, Span};

/// The innermost calls and the outermost.
const MAX_RELATED: usize = 4;

pub type Outcome<T> = Result<T, Failure>;

#[derive(Clone)]
pub struct Failure(Option<Box<Traced>>);

#[derive(Clone)]
struct Traced {
    diagnostic: Diagnostic,
    calls: Vec<(Span, String)>,
    /// Calls deeper than this only passed the error along as an argument.
    depth: usize,
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Failure {
        Failure(Some(Box::new(Traced {
            diagnostic,
            calls: Vec::new(),
            depth: usize::MAX,
        })))
    }
}

impl<T> From<Diagnostic> for Outcome<T> {
    fn from(diagnostic: Diagnostic) -> Outcome<T> {
        Err(diagnostic.into())
    }
}

impl Failure {
    /// The consequence of an error that is reported elsewhere.
    pub const REPORTED: Failure = Failure(None);

    /// Marks the failure as that of an argument, written `depth` calls deep.
    pub fn in_argument(mut self, depth: usize) -> Failure {
        if let Some(traced) = &mut self.0 {
            traced.depth = traced.depth.min(depth);
        }
        self
    }

    /// Notes that the failure leaves the body of a call, `depth` calls deep.
    pub fn in_call(mut self, span: Span, depth: usize) -> Failure {
        let is_new = |traced: &Traced| traced.calls.iter().all(|(known, _)| *known != span);
        if let Some(traced) = self
            .0
            .as_mut()
            .filter(|traced| depth <= traced.depth && is_new(traced))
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
    pub fn because(mut self, span: Span, label: String) -> Failure {
        if let Some(traced) = self
            .0
            .as_mut()
            .filter(|traced| traced.diagnostic.related.is_empty())
        {
            traced.diagnostic.related.push((span, label));
        }
        self
    }

    /// About how many bytes a copy takes.
    pub fn size(&self) -> usize {
        self.0.as_ref().map_or(0, |traced| {
            let Diagnostic {
                message,
                label,
                help,
                ..
            } = &traced.diagnostic;
            size_of::<Traced>() + message.len() + label.len() + help.as_ref().map_or(0, String::len)
        })
    }

    pub fn into_diagnostic(self) -> Option<Diagnostic> {
        let Traced {
            mut diagnostic,
            calls,
            ..
        } = *self.0?;
        diagnostic.related.extend(calls);
        Some(diagnostic)
    }
}
