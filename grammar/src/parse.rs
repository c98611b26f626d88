//! Runs the parser, and starts it again after an error so that one run finds several.

use lalrpop_util::ParseError;

use crate::ast::{Declaration, Expr, TooDeep};
use crate::explain::{Surroundings, SyntaxError};
use crate::lexer::{DECLARATION_KEYWORDS, Lexeme, Token, tokenize};
use crate::stencil::{ExprParser, ProgramParser};
use crate::{MAX_NESTING, Span};

const MAX_ERRORS: usize = 20;

type Tokens<'a, 's> = &'a mut dyn Iterator<Item = Result<(usize, Token<'s>, usize), TooDeep>>;

pub fn parse_program<'s>(text: &'s str) -> Result<Vec<Declaration<'s>>, Vec<SyntaxError>> {
    let lexemes = tokenize(text, 0);
    let mut errors = Vec::new();
    let (mut rest, mut in_step) = (&lexemes[..], false);
    while errors.len() < MAX_ERRORS {
        let reopening = [Token::Keyword("step"), Token::Symbol("{")].map(|token| Ok((0, token, 0)));
        let parse = |tokens: Tokens<'_, 's>| {
            ProgramParser::new().parse(reopening.into_iter().filter(|_| in_step).chain(tokens))
        };
        let error = match parse_or_explain(parse, rest, 0) {
            Ok(declarations) if errors.is_empty() => return Ok(declarations),
            Ok(_) => break,
            Err(error) => error,
        };
        let failed_at = rest.partition_point(|lexeme| lexeme.span.start < error.span.start);
        errors.push(error);
        let Some((at, inside)) = fresh_start(rest, failed_at, in_step) else { break };
        (rest, in_step) = (&rest[at..], inside);
    }
    Err(errors)
}

/// The spans count from `origin`, so that they can be told from those of a program.
pub fn parse_expression(text: &str, origin: usize) -> Result<Expr<'_>, SyntaxError> {
    parse_or_explain(|tokens| ExprParser::new().parse(tokens), &tokenize(text, origin), origin)
}

/// Stops at the first bracket too many, which the parser would notice only at its end.
fn feed<'s>(lexemes: &[Lexeme<'s>]) -> impl Iterator<Item = Result<(usize, Token<'s>, usize), TooDeep>> {
    let mut depth = 0usize;
    lexemes.iter().map(move |&Lexeme { token, span, .. }| {
        match token {
            Token::Symbol("(" | "[") => depth += 1,
            Token::Symbol(")" | "]") => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_NESTING { Err(TooDeep(span)) } else { Ok((span.start, token, span.end)) }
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
        Err(ParseError::User { error: TooDeep(span) }) => return Err(SyntaxError::too_deep(span)),
        Err(ParseError::UnrecognizedToken { token: (start, ..), .. }) => start,
        Err(_) => usize::MAX,
    };
    let (before, after) = lexemes.split_at(lexemes.partition_point(|lexeme| lexeme.span.start < start));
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
        span: after.first().map_or(Span::new(end, end), |lexeme| lexeme.span),
        expected: expected.iter().map(|name| name.trim_matches('"')).collect(),
    };
    Err(surroundings.explain())
}

fn inside_step_after(inside: bool, lexeme: &Lexeme<'_>) -> bool {
    match lexeme.token {
        Token::Symbol("{") => true,
        Token::Symbol("}") => false,
        _ => inside,
    }
}

/// The next place that surely begins a declaration or a statement, and whether it is inside the step.
fn fresh_start(lexemes: &[Lexeme<'_>], failed_at: usize, mut in_step: bool) -> Option<(usize, bool)> {
    for at in 1..lexemes.len() {
        in_step = inside_step_after(in_step, &lexemes[at - 1]);
        let previous = lexemes[at - 1].token;
        // The token that failed may be a keyword used as a name, or stand where it cannot.
        if at <= failed_at || !(lexemes[at].starts_line || previous == Token::Symbol(";")) {
            continue;
        }
        let begins = match (lexemes[at].token, lexemes.get(at + 1).map(|next| next.token)) {
            (Token::Keyword("let" | "record"), _) => in_step,
            (Token::Keyword(keyword), _) => !in_step && DECLARATION_KEYWORDS.contains(&keyword),
            (Token::Name(_), Some(Token::Symbol("=" | "+=" | "-=" | "*=" | "/="))) => {
                in_step && !matches!(previous, Token::Symbol("," | "["))
            }
            _ => false,
        };
        // A step that never closes is reported once, not again for each fresh start.
        let closes = || lexemes[at..].iter().any(|lexeme| lexeme.token == Token::Symbol("}"));
        if begins {
            return (!in_step || closes()).then_some((at, in_step));
        }
    }
    None
}
