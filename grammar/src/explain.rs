//! Puts a syntax error into words, with a hint where it looks like a habit from another language.

use crate::ast::MAX_NESTING;
use crate::lexer::{DECLARATION_KEYWORDS, Lexeme, Token};
use crate::span::Span;

#[derive(Clone, Debug)]
pub struct SyntaxError {
    pub message: String,
    pub span: Span,
    /// What is wrong at `span`, in a few words.
    pub label: String,
    /// The bracket that is still open.
    pub unclosed: Option<Span>,
    pub help: Option<String>,
}

impl SyntaxError {
    fn new(span: Span, message: String, label: &str, help: Option<String>) -> SyntaxError {
        SyntaxError {
            message,
            span,
            label: label.into(),
            unclosed: None,
            help,
        }
    }

    pub(crate) fn too_deep(span: Span) -> SyntaxError {
        let help = "name the inner parts with `let`, `const` or `fn`".into();
        SyntaxError::new(
            span,
            format!("the text is nested more than {MAX_NESTING} deep"),
            "too deep",
            Some(help),
        )
    }
}

/// `a, b or c`
fn one_of(choices: &[String]) -> String {
    match choices {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => choices.concat(),
    }
}

/// Where the parser stopped.
pub(crate) struct Surroundings<'a, 's> {
    pub before: &'a [Lexeme<'s>],
    /// `None` at the end of the text.
    pub found: Option<Token<'s>>,
    pub span: Span,
    /// The terminals of the grammar that could have come next.
    pub expected: Vec<&'a str>,
}

const CONDITIONAL: &str = "a choice is written `if condition then a else b`";
const LOOP: &str =
    "a loop has a greatest number of passes: `for _ in 0..1000 { until condition ... }`";
const REGION: &str = "a region goes in square brackets, as in `u[x = 0] = ...`";
const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];

impl Surroundings<'_, '_> {
    pub fn explain(&self) -> SyntaxError {
        let error = |message, label, help: Option<&str>| {
            SyntaxError::new(self.span, message, label, help.map(Into::into))
        };
        let found = match self.found {
            Some(Token::Stray(c)) => {
                let shown = if c.is_ascii_graphic() {
                    format!("`{c}`")
                } else {
                    format!("U+{:04X}", u32::from(c))
                };
                return error(
                    format!("unexpected character {shown}"),
                    "not part of the language",
                    stray_hint(c),
                );
            }
            Some(Token::MalformedNumber(text)) => {
                let help = "numbers look like `1`, `.5`, `2.5e-3` or `1_000`, with no suffix; a product needs `*`";
                return error(format!("`{text}` is not a number"), "malformed", Some(help));
            }
            Some(Token::HugeNumber) => {
                return error(
                    "this number is too large for f64".into(),
                    "above 1.8e308",
                    None,
                );
            }
            Some(Token::Symbol(symbol)) if foreign_hint(symbol).is_some() => {
                return error(
                    format!("there is no operator `{symbol}`"),
                    "not part of the language",
                    foreign_hint(symbol),
                );
            }
            Some(Token::Keyword(text)) => format!("the keyword `{text}`"),
            Some(Token::Name(text) | Token::Symbol(text)) => format!("`{text}`"),
            Some(Token::Number(_)) => "a number".into(),
            Some(Token::Run) | None => "the end of the text".into(),
        };
        let wanted = self.wanted();
        SyntaxError {
            message: format!("expected {wanted}, found {found}"),
            span: self.span,
            label: format!("expected {wanted}"),
            unclosed: self.unclosed(),
            help: self.hint(),
        }
    }

    fn expects(&self, terminal: &str) -> bool {
        self.expected.contains(&terminal)
    }

    fn expects_statement(&self) -> bool {
        self.expects("record")
    }

    /// The last one so far.
    fn keyword(&self) -> Option<&str> {
        self.before.iter().rev().find_map(|lexeme| {
            if let Token::Keyword(word) = lexeme.token {
                Some(word)
            } else {
                None
            }
        })
    }

    fn wanted(&self) -> String {
        if self.expects("number") {
            return "an expression".into();
        }
        let after_expression = self.expects("+");
        let mut choices: Vec<String> = [
            ")", "]", "}", "then", "else", "in", "..", "..=", "=", "+=", "-=", "*=", "/=", ",",
            "along", ":", "{",
        ]
        .iter()
        .filter(|&&terminal| {
            self.expects(terminal) && !(terminal == "along" && self.expects_statement())
        })
        .map(|terminal| format!("`{terminal}`"))
        .collect();
        let kinds = [
            (
                self.expects("(") && (self.expected.len() == 1 || self.expects("+=")),
                "`(`",
            ),
            (self.expects("name") && !self.expects_statement(), "a name"),
            (after_expression, "an operator"),
            (self.expects_statement(), "a statement"),
            (self.expects("grid"), "a declaration"),
        ];
        choices.extend(
            kinds
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, kind)| kind.to_string()),
        );
        one_of(&choices)
    }

    /// The innermost open bracket, if closing it is what may be missing.
    fn unclosed(&self) -> Option<Span> {
        let mut open = Vec::new();
        for lexeme in self.before {
            match lexeme.token {
                Token::Symbol("(" | "[" | "{") => open.push(lexeme.span),
                Token::Symbol(")" | "]" | "}") => drop(open.pop()),
                _ => {}
            }
        }
        let in_brackets = (self.expects(")") || self.expects("]")) && !self.expects("number");
        let past_the_block =
            self.expects("}") && matches!(self.found, None | Some(Token::Keyword("step" | "fn")));
        open.pop().filter(|_| in_brackets || past_the_block)
    }

    fn hint(&self) -> Option<String> {
        let previous = self.before.last().map(|lexeme| lexeme.token);
        let wants_expression = self.expects("number");
        let hint = match (previous, self.found?) {
            (Some(Token::Name("while")), _) if self.expects("+=") => LOOP,
            (Some(Token::Name("break")), _) if self.expects("+=") => {
                "a `for` is left with `until condition`"
            }
            (Some(Token::Name("return")), _) if self.expects("+=") => {
                "a procedure assigns to its arguments; a function is written `fn name(a) = value`"
            }
            (Some(Token::Symbol("[")), Token::Number(_))
                if self.keyword() == Some("field") && !wants_expression =>
            {
                "a list of fields is declared by its start values: `field f = [0 for q in 0..9]`"
            }
            (Some(Token::Name(_)), Token::Symbol(","))
                if self.expects("=") && !self.expects("+") && !self.expects("+=") =>
            {
                "declare one name at a time"
            }
            (_, Token::Symbol("{" | ":" | ")" | "]"))
                if self.keyword() == Some("in") && self.expects("..") =>
            {
                "a `for` runs over a range: write `for i in 0..9`, or `for i in 0..len(c)` for the items `c[i]` of a list"
            }
            (_, Token::Number(_))
                if self.expects("-")
                    && self.expects("name")
                    && !wants_expression
                    && !self.expects("+") =>
            {
                "a fixed value beyond the edge is written `constant(0)`"
            }
            (_, Token::Keyword("if" | "not" | "let")) if wants_expression => {
                "put it in parentheses here"
            }
            (_, Token::Keyword("then")) if self.expects("{") => {
                "statements go in braces, `if c { u = a }`; a choice of values is `u = if c then a else b`"
            }
            (_, Token::Symbol(":")) if self.expects("{") => "statements go in braces: `{ ... }`",
            (Some(Token::Name("elif" | "elseif")), _) => "write `else if`",
            (_, Token::Keyword("else")) if self.expects("{") && self.expects("+") => CONDITIONAL,
            (_, Token::Keyword("in")) if self.expects_statement() => {
                "a `let` that stands as a statement takes no `in`"
            }
            (_, Token::Keyword("const")) if self.expects_statement() => {
                "in a block a value is named with `let`"
            }
            (_, Token::Keyword(keyword))
                if self.expects_statement() && DECLARATION_KEYWORDS.contains(&keyword) =>
            {
                "this declaration stands outside the step and the procedures"
            }
            (_, Token::Keyword("let" | "record" | "for")) if self.expects("grid") => {
                "statements stand inside `step { ... }`; outside it a value is named with `const`"
            }
            (_, Token::Keyword(keyword))
                if self.expects("name") && !self.expects_statement() && !wants_expression =>
            {
                return Some(format!("`{keyword}` is reserved: choose another name"));
            }
            (_, Token::Keyword("steps")) if wants_expression => {
                "`steps` is reserved; to use the number, write `const n = 100` and `steps n`"
            }
            (_, Token::Symbol(symbol)) if COMPARISONS.contains(&symbol) && self.expects("and") => {
                "comparisons do not chain: write `a < b and b < c`"
            }
            (Some(Token::Keyword("steps" | "precision")), Token::Symbol("=" | ":")) => {
                "leave it out: `steps 100`, `precision f32`"
            }
            (_, Token::Symbol("="))
                if self.expects("then") || self.expects("{") && self.expects("==") =>
            {
                "equality is tested with `==`"
            }
            (_, Token::Symbol("/=")) if self.expects("!=") => "\"not equal\" is `!=`",
            (Some(Token::Symbol(")")), Token::Symbol("=" | "+=" | "-=" | "*=" | "/="))
                if self.expects_statement() =>
            {
                REGION
            }
            (Some(Token::Name(_)), Token::Symbol("="))
                if self.expects(")") && self.expects(",") =>
            {
                "arguments have no names, and a region goes in square brackets, as in `u[x = 0] = ...`"
            }
            (_, Token::Symbol("==")) if self.expects("=") && !self.expects("+") => {
                "a value is given with a single `=`"
            }
            (_, Token::Symbol("+")) if wants_expression => {
                "there is no unary `+`, and `u++` is written `u += 1`"
            }
            (_, Token::Symbol(":"))
                if !self.expects("then") && (self.expects("]") || self.expects("@")) =>
            {
                "there are no slices: `u` is the whole field, `u[x+1]` a neighbour and `u[x = 1..5] = ...` a region"
            }
            (_, Token::Symbol("..")) if wants_expression => {
                "a range needs both ends, as in `0..nx`"
            }
            (_, Token::Symbol(".." | "..=")) => {
                "a range follows `in` or an axis, as in `u[x = 1..5] = ...`"
            }
            (Some(Token::Symbol("..")), Token::Symbol("]" | ",")) => {
                "a range needs both ends, as in `1..nx`"
            }
            (_, Token::Symbol("@")) => "a point set goes in brackets, as in `u[@p]`",
            (_, Token::Symbol("{")) if wants_expression => "a list is written in square brackets",
            (_, Token::Name("elif" | "elseif")) => "write `else if`",
            (_, Token::Keyword("if")) if self.expects("+") => CONDITIONAL,
            _ if self.expects("then") || self.expects("else") => CONDITIONAL,
            (_, Token::Name("def" | "function" | "func")) if self.expects("grid") => {
                "write `fn name(a, b) = ...`"
            }
            (_, Token::Name(_)) if self.expects("grid") => {
                return Some(format!(
                    "a declaration begins with `scalar`, {}; assignments stand inside `step {{ ... }}`",
                    one_of(&DECLARATION_KEYWORDS.map(|keyword| format!("`{keyword}`")))
                ));
            }
            (_, Token::Symbol("(") | Token::Number(_) | Token::Name(_)) if self.expects("*") => {
                "if this is a product, it needs `*`"
            }
            (Some(Token::Name(name)), _)
                if self.expects("+=") && !self.before.last()?.starts_line =>
            {
                return Some(format!(
                    "`{name}` begins a new statement here; is an operator missing before it?"
                ));
            }
            _ => return None,
        };
        Some(hint.into())
    }
}

fn foreign_hint(symbol: &str) -> Option<&'static str> {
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

fn stray_hint(c: char) -> Option<&'static str> {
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
