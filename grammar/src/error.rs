//! What a syntax error says.

use crate::ast::MAX_NESTING;
use crate::span::Span;

#[derive(Clone, Debug)]
pub struct SyntaxError {
    pub message: String,
    pub span: Span,
    /// What is wrong at `span`, in a few words.
    pub label: String,
    /// The bracket that is still open.
    pub unclosed: Option<Span>,
    pub help: Option<String>,
}

impl SyntaxError {
    pub(crate) fn new(span: Span, message: String, label: &str, help: Option<&str>) -> SyntaxError {
        SyntaxError {
            message,
            span,
            label: label.into(),
            unclosed: None,
            help: help.map(Into::into),
        }
    }

    pub(crate) fn too_deep(span: Span) -> SyntaxError {
        let message = format!("the text is nested more than {MAX_NESTING} deep");
        let help = "name the inner parts with `let`, `const` or `fn`";
        SyntaxError::new(span, message, "too deep", Some(help))
    }
}

/// `a, b or c`
pub(crate) fn one_of(choices: &[String]) -> String {
    match choices {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => choices.concat(),
    }
}
