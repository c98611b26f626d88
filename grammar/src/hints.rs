//! Hints for syntax errors that look like a habit from another language.

use crate::error::one_of;
use crate::lexer::{DECLARATION_KEYWORDS, Token};
use crate::stop::ParserStop;

const CONDITIONAL: &str = "a choice is written `if condition then a else b`";
const LOOP: &str =
    "a loop has a greatest number of passes: `for _ in 0..1000 { until condition ... }`";
const REGION: &str = "a region goes in square brackets, as in `u[x = 0] = ...`";
const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];

/// A table of rules on the previous token, the one found and those expected. The first that fits counts, so the vague
/// ones come last.
pub fn grammar_hint(stop: &ParserStop<'_, '_>) -> Option<String> {
    let previous = stop.before.last().map(|lexeme| lexeme.token);
    let hint = match (previous, stop.found?) {
        (Some(Token::Name("while")), _) if stop.expects_assignment() => LOOP,
        (Some(Token::Name("break")), _) if stop.expects_assignment() => {
            "a `for` is left with `until condition`"
        }
        (Some(Token::Name("return")), _) if stop.expects_assignment() => {
            "a procedure assigns to its arguments; a function is written `fn name(a) = value`"
        }
        (Some(Token::Name("axis")), Token::Name(_)) if stop.expects_assignment() => {
            "a data axis is declared outside the step, below the `grid`"
        }
        (Some(Token::Symbol(",")), Token::Keyword("along")) if stop.expects(")") => {
            "no comma comes before it: `sum(u along x)`"
        }
        (Some(Token::Name("axis" | "dim")), Token::Symbol("="))
            if stop.expects(")") && stop.expects(",") =>
        {
            "the axes of a reduction follow `along`: `sum(u along x)`"
        }
        (Some(Token::Symbol("[")), Token::Number(_))
            if stop.last_keyword() == Some("field") && !stop.expects_expression() =>
        {
            "a list of fields is declared by its start values: `field f = [0 for q in 0..9]`"
        }
        (Some(Token::Name(_)), Token::Symbol(","))
            if stop.expects("=") && !stop.expects_operator() && !stop.expects_assignment() =>
        {
            "declare one name at a time"
        }
        (_, Token::Symbol("{" | ":" | ")" | "]"))
            if stop.last_keyword() == Some("in") && stop.expects("..") =>
        {
            "a `for` runs over a range: write `for i in 0..9`, or `for i in 0..len(c)` for the items `c[i]` of a list"
        }
        (_, Token::Number(_))
            if stop.expects("-")
                && stop.expects("name")
                && !stop.expects_expression()
                && !stop.expects_operator() =>
        {
            "a fixed value beyond the edge is written `constant(0)`"
        }
        (_, Token::Keyword("if" | "not" | "let")) if stop.expects_expression() => {
            "put it in parentheses here"
        }
        (_, Token::Keyword("then")) if stop.expects("{") => {
            "statements go in braces, `if c { u = a }`; a choice of values is `u = if c then a else b`"
        }
        (_, Token::Symbol(":")) if stop.expects("{") => "statements go in braces: `{ ... }`",
        (Some(Token::Name("elif" | "elseif")), _) => "write `else if`",
        (_, Token::Keyword("else")) if stop.expects("{") && stop.expects_operator() => CONDITIONAL,
        (_, Token::Keyword("in")) if stop.expects_statement() => {
            "a `let` that stands as a statement takes no `in`"
        }
        (_, Token::Keyword("const")) if stop.expects_statement() => {
            "in a block a value is named with `let`"
        }
        (_, Token::Keyword(keyword))
            if stop.expects_statement() && DECLARATION_KEYWORDS.contains(&keyword) =>
        {
            "this declaration stands outside the step and the procedures"
        }
        (_, Token::Keyword("let" | "record" | "for")) if stop.expects_declaration() => {
            "statements stand inside `step { ... }`; outside it a value is named with `const`"
        }
        (_, Token::Keyword(keyword))
            if stop.expects("name") && !stop.expects_statement() && !stop.expects_expression() =>
        {
            return Some(format!("`{keyword}` is reserved: choose another name"));
        }
        (_, Token::Keyword("steps")) if stop.expects_expression() => {
            "`steps` is reserved; to use the number, write `const n = 100` and `steps n`"
        }
        (_, Token::Symbol(symbol)) if COMPARISONS.contains(&symbol) && stop.expects("and") => {
            "comparisons do not chain: write `a < b and b < c`"
        }
        (Some(Token::Keyword("steps" | "precision")), Token::Symbol("=" | ":")) => {
            "leave it out: `steps 100`, `precision f32`"
        }
        (_, Token::Symbol("="))
            if stop.expects("then") || stop.expects("{") && stop.expects("==") =>
        {
            "equality is tested with `==`"
        }
        (_, Token::Symbol("/=")) if stop.expects("!=") => "\"not equal\" is `!=`",
        (Some(Token::Symbol(")")), Token::Symbol("=" | "+=" | "-=" | "*=" | "/="))
            if stop.expects_statement() =>
        {
            REGION
        }
        (Some(Token::Name(_)), Token::Symbol("=")) if stop.expects(")") && stop.expects(",") => {
            "arguments have no names, and a region goes in square brackets, as in `u[x = 0] = ...`"
        }
        (_, Token::Symbol("==")) if stop.expects("=") && !stop.expects_operator() => {
            "a value is given with a single `=`"
        }
        (_, Token::Symbol("+")) if stop.expects_expression() => {
            "there is no unary `+`, and `u++` is written `u += 1`"
        }
        (_, Token::Symbol(":"))
            if !stop.expects("then") && (stop.expects("]") || stop.expects("@")) =>
        {
            "there are no slices: `u` is the whole field, `u[x+1]` a neighbour and `u[x = 1..5] = ...` a region"
        }
        (_, Token::Symbol("..")) if stop.expects_expression() => {
            "a range needs both ends, as in `0..nx`"
        }
        (_, Token::Symbol(".." | "..=")) => {
            "a range follows `in` or an axis, as in `u[x = 1..5] = ...`"
        }
        (Some(Token::Symbol("..")), Token::Symbol("]" | ",")) => {
            "a range needs both ends, as in `1..nx`"
        }
        (_, Token::Symbol("@")) => "a point set goes in brackets, as in `u[@p]`",
        (_, Token::Symbol("{")) if stop.expects_expression() => {
            "a list is written in square brackets"
        }
        (_, Token::Name("elif" | "elseif")) => "write `else if`",
        (_, Token::Keyword("if")) if stop.expects_operator() => CONDITIONAL,
        _ if stop.expects("then") || stop.expects("else") => CONDITIONAL,
        (_, Token::Name("def" | "function" | "func")) if stop.expects_declaration() => {
            "write `fn name(a, b) = ...`"
        }
        (_, Token::Name(_)) if stop.expects_declaration() => {
            return Some(format!(
                "a declaration begins with `axis`, `scalar`, {}; assignments stand inside `step {{ ... }}`",
                one_of(&DECLARATION_KEYWORDS.map(|keyword| format!("`{keyword}`")))
            ));
        }
        (_, Token::Symbol("(") | Token::Number(_) | Token::Imaginary(_) | Token::Name(_))
            if stop.expects("*") =>
        {
            "if this is a product, it needs `*`"
        }
        (Some(Token::Name(name)), _)
            if stop.expects_assignment() && !stop.before.last()?.starts_line =>
        {
            return Some(format!(
                "`{name}` begins a new statement here; is an operator missing before it?"
            ));
        }
        _ => return None,
    };
    Some(hint.into())
}

/// `None` for a symbol of the language.
pub fn foreign_operator_hint(symbol: &str) -> Option<&'static str> {
    Some(match symbol {
        "**" => "a power is written with `^`",
        "&&" => "write `and`",
        "||" => "write `or`",
        "//" => "a comment begins with `#`, and division that rounds down is `floor(a / b)`",
        "/*" => "a comment begins with `#` and runs to the end of the line",
        "%=" | "^=" => {
            "only `+=`, `-=`, `*=` and `/=` exist: write the update out, as in `u = u^2`"
        }
        "~=" | "<>" => "\"not equal\" is `!=`",
        ":=" => "write `=`",
        "=<" => "write `<=`",
        "=>" => "write `>=`",
        _ => return None,
    })
}

pub fn stray_character_hint(c: char) -> Option<&'static str> {
    Some(match c {
        '!' => "negation is `not`, and a comment begins with `#`",
        '~' | '¬' => "write `not`",
        '&' => "write `and`; a line continues with no mark",
        '|' => "write `or`, or `abs(a)` for a magnitude",
        '?' => CONDITIONAL,
        '\\' => "a line continues with no mark",
        '.' => "functions have no prefix (`sin`, not `np.sin`), and operators no dots (`*`, `and`)",
        '"' | '\'' | '“' | '”' | '‘' | '’' => {
            "there are no strings: write the name without quotes"
        }
        '−' | '–' | '—' | '‐' | '‑' => {
            "this looks like a minus sign but is not one: type `-`"
        }
        '×' | '·' | '⋅' | '∗' => "write `*`",
        '÷' | '∕' | '⁄' => "write `/`",
        '²' | '³' => "a power is written with `^`",
        '≤' => "write `<=`",
        '≥' => "write `>=`",
        '≠' => "write `!=`",
        '…' => "a range is written with two dots: `0..n`",
        '\0' => "the file may be UTF-16: save it as UTF-8",
        '\u{a0}' | '\u{202f}' => "this is a no-break space: type a plain space",
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{ad}' => {
            "this character is invisible: delete it"
        }
        _ if c.is_whitespace() => "this looks like a space but is not one: type a plain space",
        _ => return None,
    })
}
