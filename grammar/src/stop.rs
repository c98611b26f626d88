//! Where the parser stopped, and what it would have taken there.

use crate::lexer::{Lexeme, Token};
use crate::span::Span;

pub(crate) struct ParserStop<'a, 's> {
    /// What it has accepted.
    pub before: &'a [Lexeme<'s>],
    /// `None` at the end of the text.
    pub found: Option<Token<'s>>,
    pub span: Span,
    /// The terminals of the grammar that could have come next.
    pub expected: Vec<&'a str>,
}

// The parser tells only terminals, so each construct is recognised by one that nothing else begins with.
impl ParserStop<'_, '_> {
    pub fn expects(&self, terminal: &str) -> bool {
        self.expected.contains(&terminal)
    }

    pub fn expects_declaration(&self) -> bool {
        self.expects("grid")
    }

    pub fn expects_statement(&self) -> bool {
        self.expects("record")
    }

    pub fn expects_expression(&self) -> bool {
        self.expects("number")
    }

    /// Whether an expression could end here or go on.
    pub fn expects_operator(&self) -> bool {
        self.expects("+")
    }

    /// Whether it has just taken the left side of what may be an assignment.
    pub fn expects_assignment(&self) -> bool {
        self.expects("+=")
    }

    pub fn last_keyword(&self) -> Option<&str> {
        self.before
            .iter()
            .rev()
            .find_map(|lexeme| match lexeme.token {
                Token::Keyword(word) => Some(word),
                _ => None,
            })
    }
}
