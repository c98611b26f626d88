//! Text to a syntax tree with spans. Internal to stencilc: the API is unstable.

#![forbid(unsafe_code)]

pub mod ast;
mod explain;
pub mod lexer;
mod parse;
mod span;

pub use ast::MAX_NESTING;
pub use explain::SyntaxError;
pub use parse::{parse_expression, parse_program};
pub use span::Span;
