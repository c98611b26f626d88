//! Puts a syntax error into words.

use crate::error::{SyntaxError, one_of};
use crate::hints::{foreign_operator_hint, grammar_hint, stray_character_hint};
use crate::lexer::Token;
use crate::span::Span;
use crate::stop::ParserStop;

/// The terminals that a message may name, in the order in which it lists them.
const NAMED_TERMINALS: [&str; 17] = [
    ")", "]", "}", "then", "else", "in", "..", "..=", "=", "+=", "-=", "*=", "/=", ",", "along",
    ":", "{",
];

pub(crate) fn explain(stop: &ParserStop<'_, '_>) -> SyntaxError {
    let error = |message, label, help| SyntaxError::new(stop.span, message, label, help);
    let found = match stop.found {
        Some(Token::Stray(c)) => {
            let message = if c.is_ascii_graphic() {
                format!("unexpected character `{c}`")
            } else {
                format!("unexpected character U+{:04X}", u32::from(c))
            };
            return error(message, "not part of the language", stray_character_hint(c));
        }
        Some(Token::MalformedNumber(text)) => {
            let help = "numbers look like `1`, `.5`, `2.5e-3`, `1_000` or the imaginary `2j`; a product needs `*`";
            return error(format!("`{text}` is not a number"), "malformed", Some(help));
        }
        Some(Token::HugeNumber) => {
            let message = "this number is too large for f64".into();
            return error(message, "above 1.8e308", None);
        }
        Some(Token::Symbol(symbol)) if foreign_operator_hint(symbol).is_some() => {
            let message = format!("there is no operator `{symbol}`");
            return error(
                message,
                "not part of the language",
                foreign_operator_hint(symbol),
            );
        }
        Some(Token::Keyword(text)) => format!("the keyword `{text}`"),
        Some(Token::Name(text) | Token::Symbol(text)) => format!("`{text}`"),
        Some(Token::Number(_) | Token::Imaginary(_)) => "a number".into(),
        Some(Token::Run) | None => "the end of the text".into(),
    };
    let wanted = wanted(stop);
    SyntaxError {
        message: format!("expected {wanted}, found {found}"),
        span: stop.span,
        label: format!("expected {wanted}"),
        unclosed: unclosed_bracket(stop),
        help: grammar_hint(stop),
    }
}

/// What could have come next. Where many terminals could, it names their kind.
fn wanted(stop: &ParserStop<'_, '_>) -> String {
    if stop.expects_expression() {
        return "an expression".into();
    }
    let mut choices = Vec::new();
    for terminal in NAMED_TERMINALS {
        // After an expression, `along` begins a statement, or else suits only the few calls that are reductions.
        let is_far_fetched = terminal == "along" && (stop.expects_statement() || stop.expects(")"));
        if stop.expects(terminal) && !is_far_fetched {
            choices.push(format!("`{terminal}`"));
        }
    }
    // Any name could go on as a call, which is worth saying only where it begins a statement.
    if stop.expects("(") && (stop.expected.len() == 1 || stop.expects_assignment()) {
        choices.push("`(`".into());
    }
    if stop.expects("name") && !stop.expects_statement() {
        choices.push("a name".into());
    }
    if stop.expects_operator() {
        choices.push("an operator".into());
    }
    if stop.expects_statement() {
        choices.push("a statement".into());
    }
    if stop.expects_declaration() {
        choices.push("a declaration".into());
    }
    one_of(&choices)
}

/// The innermost open bracket, if closing it is what may be missing.
fn unclosed_bracket(stop: &ParserStop<'_, '_>) -> Option<Span> {
    let is_in_brackets = (stop.expects(")") || stop.expects("]")) && !stop.expects_expression();
    let is_past_the_block =
        stop.expects("}") && matches!(stop.found, None | Some(Token::Keyword("step" | "fn")));
    if !is_in_brackets && !is_past_the_block {
        return None;
    }
    let mut open = Vec::new();
    for lexeme in stop.before {
        match lexeme.token {
            Token::Symbol("(" | "[" | "{") => open.push(lexeme.span),
            Token::Symbol(")" | "]" | "}") => {
                open.pop();
            }
            _ => {}
        }
    }
    open.pop()
}
