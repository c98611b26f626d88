//! Text to a syntax tree with spans. Internal to stencilc: the API is unstable.

#![forbid(unsafe_code)]

pub mod ast;
mod error;
mod explain;
mod hints;
pub mod lexer;
mod parse;
mod span;
mod stop;

pub use ast::MAX_NESTING;
pub use error::SyntaxError;
pub use parse::{parse_expression, parse_program};
pub use span::Span;
