//! Runs the parser, and starts it again after an error so that one run finds several.

use lalrpop_util::ParseError;

use self::stencil::{ExprParser, ProgramParser};
use crate::ast::{Declaration, Expr, MAX_NESTING, TooDeep};
use crate::explain::{Surroundings, SyntaxError};
use crate::lexer::{DECLARATION_KEYWORDS, Lexeme, Token, tokenize};
use crate::span::Span;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all)]
    stencil
);

const MAX_ERRORS: usize = 20;

type Tokens<'a, 's> = &'a mut dyn Iterator<Item = Result<(usize, Token<'s>, usize), TooDeep>>;

pub fn parse_program<'s>(text: &'s str) -> Result<Vec<Declaration<'s>>, Vec<SyntaxError>> {
    let lexemes = tokenize(text, 0);
    let mut errors = Vec::new();
    let (mut rest, mut open_blocks) = (&lexemes[..], 0);
    while errors.len() < MAX_ERRORS {
        let parse = |tokens: Tokens<'_, 's>| {
            ProgramParser::new().parse(
                reopening(open_blocks)
                    .map(|token| Ok((0, token, 0)))
                    .chain(tokens),
            )
        };
        let error = match parse_or_explain(parse, rest, 0) {
            Ok(declarations) if errors.is_empty() => return Ok(declarations),
            Ok(_) => break,
            Err(error) => error,
        };
        let failed_at = rest.partition_point(|lexeme| lexeme.span.start < error.span.start);
        errors.push(error);
        let Some((at, open)) = fresh_start(rest, failed_at, open_blocks) else {
            break;
        };
        (rest, open_blocks) = (&rest[at..], open);
    }
    Err(errors)
}

/// The spans count from `origin`, so that they can be told from those of a program.
pub fn parse_expression(text: &str, origin: usize) -> Result<Expr<'_>, SyntaxError> {
    parse_or_explain(
        |tokens| ExprParser::new().parse(tokens),
        &tokenize(text, origin),
        origin,
    )
}

/// Stops at the first bracket too many, which the parser would notice only at its end.
fn feed<'s>(
    lexemes: &[Lexeme<'s>],
) -> impl Iterator<Item = Result<(usize, Token<'s>, usize), TooDeep>> {
    let (mut brackets, mut blocks) = (0usize, 0usize);
    lexemes.iter().map(move |&Lexeme { token, span, .. }| {
        match token {
            Token::Symbol("(" | "[") => brackets += 1,
            Token::Symbol(")" | "]") => brackets = brackets.saturating_sub(1),
            _ => blocks = blocks_after(blocks, token),
        }
        if brackets.max(blocks) > MAX_NESTING {
            Err(TooDeep(span))
        } else {
            Ok((span.start, token, span.end))
        }
    })
}

/// `origin` is where an empty text ends.
fn parse_or_explain<'s, T>(
    parse: impl Fn(Tokens<'_, 's>) -> Result<T, ParseError<usize, Token<'s>, TooDeep>>,
    lexemes: &[Lexeme<'s>],
    origin: usize,
) -> Result<T, SyntaxError> {
    let start = match parse(&mut feed(lexemes)) {
        Ok(tree) => return Ok(tree),
        Err(ParseError::User {
            error: TooDeep(span),
        }) => return Err(SyntaxError::too_deep(span)),
        Err(ParseError::UnrecognizedToken {
            token: (start, ..), ..
        }) => start,
        Err(_) => usize::MAX,
    };
    let (before, after) =
        lexemes.split_at(lexemes.partition_point(|lexeme| lexeme.span.start < start));
    // The parser may have closed an expression before it refused the token, and so forgotten that an operator would
    // have done too. A token that the grammar does not know stops it on the spot.
    let expected = match parse(&mut feed(before).chain([Ok((start, Token::Run, start))])) {
        Err(ParseError::UnrecognizedToken { expected, .. }) => expected,
        _ => Vec::new(),
    };
    let end = before.last().map_or(origin, |last| last.span.end);
    let surroundings = Surroundings {
        before,
        found: after.first().map(|lexeme| lexeme.token),
        span: after
            .first()
            .map_or(Span::new(end, end), |lexeme| lexeme.span),
        expected: expected.iter().map(|name| name.trim_matches('"')).collect(),
    };
    Err(surroundings.explain())
}

fn blocks_after(open: usize, token: Token<'_>) -> usize {
    match token {
        Token::Symbol("{") => open + 1,
        Token::Symbol("}") => open.saturating_sub(1),
        _ => open,
    }
}

/// Text that leaves this many blocks open.
fn reopening<'s>(blocks: usize) -> impl Iterator<Item = Token<'s>> {
    (0..blocks).flat_map(|level| match level {
        0 => [
            Token::Symbol(";"),
            Token::Keyword("step"),
            Token::Symbol("{"),
        ],
        _ => [Token::Keyword("if"), Token::Number(0.0), Token::Symbol("{")],
    })
}

/// The next place that surely begins a declaration or a statement, and how many blocks are open there.
fn fresh_start(
    lexemes: &[Lexeme<'_>],
    failed_at: usize,
    mut open: usize,
) -> Option<(usize, usize)> {
    for at in 1..lexemes.len() {
        let previous = lexemes[at - 1].token;
        open = blocks_after(open, previous);
        if open > MAX_NESTING {
            return None;
        }
        // The token that failed may be a keyword used as a name, or stand where it cannot.
        if at <= failed_at || !(lexemes[at].starts_line || previous == Token::Symbol(";")) {
            continue;
        }
        let begins = match (
            lexemes[at].token,
            lexemes.get(at + 1).map(|next| next.token),
        ) {
            (Token::Keyword("field" | "boundary" | "until"), _) => true,
            (Token::Keyword("let" | "record"), _) => open > 0,
            (Token::Keyword(keyword), _) => open == 0 && DECLARATION_KEYWORDS.contains(&keyword),
            (Token::Name(_), Some(Token::Symbol("=" | "+=" | "-=" | "*=" | "/="))) => {
                open > 0 && !matches!(previous, Token::Symbol("," | "["))
            }
            _ => false,
        };
        if begins {
            // A block that never closes is reported once, not again for each fresh start.
            let left_open = lexemes[at..]
                .iter()
                .fold(open, |open, lexeme| blocks_after(open, lexeme.token));
            return (open == 0 || left_open == 0).then_some((at, open));
        }
    }
    None
}
