//! What one error or warning says.

use stencilc_grammar::{Span, SyntaxError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// `None` where the cause is not in the source, as with an override.
    pub span: Option<Span>,
    /// What is wrong at `span`, in a few words.
    pub label: String,
    /// Other places that matter, each with its label.
    pub related: Vec<(Span, String)>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn error(span: impl Into<Option<Span>>, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            severity: Severity::Error,
            message: message.into(),
            span: span.into(),
            label: "here".into(),
            related: Vec::new(),
            help: None,
        }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            severity: Severity::Warning,
            ..Diagnostic::error(span, message)
        }
    }

    pub fn label(self, label: impl Into<String>) -> Diagnostic {
        Diagnostic {
            label: label.into(),
            ..self
        }
    }

    /// Adds nothing without a span.
    pub fn related(
        mut self,
        span: impl Into<Option<Span>>,
        label: impl Into<String>,
    ) -> Diagnostic {
        if let Some(span) = span.into() {
            self.related.push((span, label.into()));
        }
        self
    }

    pub fn help(self, help: impl Into<String>) -> Diagnostic {
        self.maybe_help(Some(help))
    }

    /// `None` keeps any earlier help.
    pub fn maybe_help(self, help: Option<impl Into<String>>) -> Diagnostic {
        Diagnostic {
            help: help.map(Into::into).or(self.help),
            ..self
        }
    }
}

impl From<SyntaxError> for Diagnostic {
    fn from(error: SyntaxError) -> Diagnostic {
        Diagnostic::error(error.span, error.message)
            .label(error.label)
            .related(error.unclosed, "this is still open")
            .maybe_help(error.help)
    }
}
