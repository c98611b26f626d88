//! Text to tokens. Nothing fails here: what the language lacks becomes a token that no rule takes.

use logos::{Lexer, Logos, Skip};

use crate::span::Span;

pub const DECLARATION_KEYWORDS: [&str; 10] = [
    "precision",
    "grid",
    "steps",
    "const",
    "fn",
    "field",
    "boundary",
    "points",
    "step",
    "until",
];
const OTHER_KEYWORDS: [&str; 12] = [
    "along", "let", "record", "every", "if", "then", "else", "and", "or", "not", "for", "in",
];

// Runs of text that may hold any character are consumed by callbacks. Unoptimized, the generated automaton takes a
// stack frame for each character beyond ASCII.
#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n\x0C]+")]
pub enum Token<'s> {
    Name(&'s str),
    Keyword(&'s str),
    Number(f64),
    /// Such as `2j`.
    Imaginary(f64),
    #[regex(r"[()\[\]{},;:@%^]|\.\.=?|[-+*/<>=]=?|!=")]
    // Operators of other languages, kept whole for the sake of their hints.
    #[regex(r"\*\*|&&|\|\||//|/\*|[%^~:]=|<>|=[<>]")]
    Symbol(&'s str),
    /// The first character of a run. Its callback takes the rest, and gives another token or none.
    #[regex(r"[A-Za-z_]|[^\x00-\x7F]", word)]
    #[regex(r"\.?[0-9]", number)]
    #[token("#", comment)]
    Run,
    /// Such as `2x` or `1.0f`.
    MalformedNumber(&'s str),
    /// Too large for an f64.
    HugeNumber,
    /// A character that is not part of the language.
    Stray(char),
}

/// A token with what error recovery needs to know about its place.
#[derive(Clone, Copy, Debug)]
pub struct Lexeme<'s> {
    pub token: Token<'s>,
    pub span: Span,
    pub starts_line: bool,
}

/// The spans count from `origin`.
pub fn tokenize(text: &str, origin: usize) -> Vec<Lexeme<'_>> {
    let body = text.strip_prefix('\u{feff}').unwrap_or(text);
    let origin = origin + text.len() - body.len();
    let mut lexemes = Vec::new();
    let mut previous_end = 0;
    for (token, range) in Token::lexer(body).spanned() {
        let token = token.unwrap_or_else(|()| {
            Token::Stray(body[range.start..].chars().next().unwrap_or_default())
        });
        let starts_line =
            lexemes.is_empty() || body[previous_end..range.start].contains(['\n', '\r']);
        lexemes.push(Lexeme {
            token,
            span: Span::new(origin + range.start, origin + range.end),
            starts_line,
        });
        previous_end = range.end;
    }
    lexemes
}

fn bump_while<'s>(lexer: &mut Lexer<'s, Token<'s>>, belongs: impl Fn(char) -> bool) {
    let rest = lexer.remainder();
    lexer.bump(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
}

fn comment<'s>(lexer: &mut Lexer<'s, Token<'s>>) -> Skip {
    bump_while(lexer, |c| !matches!(c, '\n' | '\r'));
    Skip
}

/// Unicode lets a name hold a middle dot and invisible joiners. Here the dot would hide a product.
fn continues_name(c: char) -> bool {
    unicode_ident::is_xid_continue(c) && !matches!(c, '·' | '\u{200c}' | '\u{200d}')
}

fn word<'s>(lexer: &mut Lexer<'s, Token<'s>>) -> Token<'s> {
    if let Some(first) = lexer.slice().chars().next()
        && first != '_'
        && !unicode_ident::is_xid_start(first)
    {
        return Token::Stray(first);
    }
    bump_while(lexer, continues_name);
    match lexer.slice() {
        text if DECLARATION_KEYWORDS.contains(&text) || OTHER_KEYWORDS.contains(&text) => {
            Token::Keyword(text)
        }
        text => Token::Name(text),
    }
}

/// Takes all that clings to the number, so that `2x` and `1.0f` are one mistake each.
fn number<'s>(lexer: &mut Lexer<'s, Token<'s>>) -> Token<'s> {
    loop {
        bump_while(lexer, continues_name);
        match lexer.remainder().as_bytes() {
            [b'.', b'.', ..] => break,
            [b'.', ..] => lexer.bump(1),
            [b'+' | b'-', b'0'..=b'9', ..] if lexer.slice().ends_with(['e', 'E']) => lexer.bump(1),
            _ => break,
        }
    }
    let text = lexer.slice();
    let is_digit_at = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    // An underscore stands between two digits.
    let well_grouped = text
        .match_indices('_')
        .all(|(at, _)| is_digit_at(at - 1) && is_digit_at(at + 1));
    let digits = text.strip_suffix('j').unwrap_or(text);
    match digits.replace('_', "").parse::<f64>() {
        Ok(value) if value.is_infinite() => Token::HugeNumber,
        Ok(value) if well_grouped && digits != text => Token::Imaginary(value),
        Ok(value) if well_grouped => Token::Number(value),
        _ => Token::MalformedNumber(text),
    }
}
