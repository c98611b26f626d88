//! Text to a syntax tree with spans. Internal to stencilc: the API is unstable.

#![forbid(unsafe_code)]

pub mod ast;
mod explain;
pub mod lexer;
mod parse;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all)]
    stencil
);

pub use explain::SyntaxError;
pub use parse::{parse_expression, parse_program};

/// How deep text may be nested. This bounds the depth of the tree, where chains are flat.
pub const MAX_NESTING: usize = 200;

/// The bytes `start..end` of the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Span {
        Span { start, end }
    }

    /// From the start of this span to the end of a later one.
    pub fn to(self, last: Span) -> Span {
        Span::new(self.start, last.end)
    }
}
