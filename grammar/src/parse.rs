//! Runs the parser, and starts it again after an error so that one run finds several.

use lalrpop_util::ParseError;

use self::stencil::{ExprParser, ProgramParser};
use crate::ast::{Declaration, Expr, MAX_NESTING, TooDeep};
use crate::error::SyntaxError;
use crate::explain::explain;
use crate::lexer::{DECLARATION_KEYWORDS, Lexeme, Token, tokenize};
use crate::span::Span;
use crate::stop::ParserStop;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all)]
    stencil
);

const MAX_ERRORS: usize = 20;

/// A token between its start and its end, as the generated parser takes it.
type ParserInput<'s> = Result<(usize, Token<'s>, usize), TooDeep>;
type Tokens<'a, 's> = &'a mut dyn Iterator<Item = ParserInput<'s>>;

pub fn parse_program<'s>(text: &'s str) -> Result<Vec<Declaration<'s>>, Vec<SyntaxError>> {
    let lexemes = tokenize(text, 0);
    let mut errors = Vec::new();
    let mut rest = &lexemes[..];
    let mut open_blocks = 0;
    while errors.len() < MAX_ERRORS {
        let parse = |tokens: Tokens<'_, 's>| {
            let opening = tokens_that_open(open_blocks).map(|token| Ok((0, token, 0)));
            ProgramParser::new().parse(opening.chain(tokens))
        };
        let error = match parse_or_explain(parse, rest, 0) {
            Ok(declarations) if errors.is_empty() => return Ok(declarations),
            Ok(_) => break,
            Err(error) => error,
        };
        let failed_at = rest.partition_point(|lexeme| lexeme.span.start < error.span.start);
        errors.push(error);
        let Some(restart) = find_restart(rest, failed_at, open_blocks) else {
            break;
        };
        rest = &rest[restart.index..];
        open_blocks = restart.open_blocks;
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
fn feed<'s>(lexemes: &[Lexeme<'s>]) -> impl Iterator<Item = ParserInput<'s>> {
    let mut brackets: usize = 0;
    let mut blocks = 0;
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
    let failed_at = match parse(&mut feed(lexemes)) {
        Ok(tree) => return Ok(tree),
        Err(ParseError::User {
            error: TooDeep(span),
        }) => return Err(SyntaxError::too_deep(span)),
        Err(ParseError::UnrecognizedToken {
            token: (start, ..), ..
        }) => start,
        // The text has ended too early.
        Err(_) => usize::MAX,
    };
    let (before, after) =
        lexemes.split_at(lexemes.partition_point(|lexeme| lexeme.span.start < failed_at));
    // The parser may have closed an expression before it refused the token, and so forgotten that an operator would
    // have done too. A token that the grammar does not know stops it on the spot.
    let unknown_token = Ok((failed_at, Token::Run, failed_at));
    let expected = match parse(&mut feed(before).chain([unknown_token])) {
        Err(ParseError::UnrecognizedToken { expected, .. }) => expected,
        _ => Vec::new(),
    };
    let end = before.last().map_or(origin, |last| last.span.end);
    let stop = ParserStop {
        before,
        found: after.first().map(|lexeme| lexeme.token),
        span: after
            .first()
            .map_or(Span::new(end, end), |lexeme| lexeme.span),
        expected: expected.iter().map(|name| name.trim_matches('"')).collect(),
    };
    Err(explain(&stop))
}

/// How many blocks are open after `token`.
fn blocks_after(open: usize, token: Token<'_>) -> usize {
    match token {
        Token::Symbol("{") => open + 1,
        Token::Symbol("}") => open.saturating_sub(1),
        _ => open,
    }
}

/// `; step { if 0 { if 0 { ...`, which puts the parser inside this many blocks.
fn tokens_that_open<'s>(blocks: usize) -> impl Iterator<Item = Token<'s>> {
    (0..blocks).flat_map(|level| match level {
        0 => [
            Token::Symbol(";"),
            Token::Keyword("step"),
            Token::Symbol("{"),
        ],
        _ => [Token::Keyword("if"), Token::Number(0.0), Token::Symbol("{")],
    })
}

/// Where parsing goes on after an error.
struct RecoveryPoint {
    /// Of the lexeme.
    index: usize,
    open_blocks: usize,
}

/// The first lexeme after `failed_at` that surely begins a declaration or a statement. `open_blocks` are those open
/// before all the `lexemes`.
fn find_restart(
    lexemes: &[Lexeme<'_>],
    failed_at: usize,
    mut open_blocks: usize,
) -> Option<RecoveryPoint> {
    for index in 1..lexemes.len() {
        open_blocks = blocks_after(open_blocks, lexemes[index - 1].token);
        if open_blocks > MAX_NESTING {
            return None;
        }
        // The token that failed may be a keyword used as a name, or stand where it cannot.
        if index <= failed_at || !surely_begins(lexemes, index, open_blocks > 0) {
            continue;
        }
        // A block that never closes is reported once, not again for each restart.
        let left_open = lexemes[index..]
            .iter()
            .fold(open_blocks, |open, lexeme| blocks_after(open, lexeme.token));
        if open_blocks > 0 && left_open > 0 {
            return None;
        }
        return Some(RecoveryPoint { index, open_blocks });
    }
    None
}

/// Whether a declaration or a statement begins at `index`, which is not 0.
fn surely_begins(lexemes: &[Lexeme<'_>], index: usize, is_in_block: bool) -> bool {
    let previous = lexemes[index - 1].token;
    if !lexemes[index].starts_line && previous != Token::Symbol(";") {
        return false;
    }
    let next = lexemes.get(index + 1).map(|next| next.token);
    match (lexemes[index].token, next) {
        (Token::Keyword("field" | "boundary" | "until"), _) => true,
        (Token::Keyword("let" | "record"), _) => is_in_block,
        (Token::Keyword(keyword), _) => !is_in_block && DECLARATION_KEYWORDS.contains(&keyword),
        // In brackets, `x = 0` is a subscript.
        (Token::Name(_), Some(Token::Symbol("=" | "+=" | "-=" | "*=" | "/="))) => {
            is_in_block && !matches!(previous, Token::Symbol("," | "["))
        }
        _ => false,
    }
}
