//! The text by which a checkpoint knows its program.
//!
//! Checkpoints outlive releases, so this must never change for a given program. It is made from the source's tokens
//! and the options that change their meaning, and from nothing that the compiler derives. Comments, spacing, `steps`
//! and the plan leave no trace in it, and an override gives the same text as the edit that it stands for.

use stencilc_grammar::lexer::{Token, tokenize};
use stencilc_grammar::parse_program;

use crate::Checked;

/// One line for each declaration.
pub fn identity(checked: &Checked) -> String {
    let grid: Vec<String> = checked
        .grid()
        .iter()
        .map(|(axis, size)| format!("{axis} = {size}"))
        .collect();
    let arithmetic = if checked.options.strict {
        "strict"
    } else {
        "default"
    };
    let mut lines = vec![
        format!("precision {}", checked.precision()),
        format!("grid {}", grid.join(", ")),
        format!("arithmetic {arithmetic}"),
    ];
    for declaration in declarations(checked.source().text()) {
        match &declaration[..] {
            [keyword, ..] if matches!(keyword.as_str(), "precision" | "grid" | "steps") => {}
            [keyword, name, ..] if let Some(value) = overriding_value(checked, keyword, name) => {
                let head = declaration
                    .split(|word| word == "=")
                    .next()
                    .unwrap_or_default();
                lines.push(format!("{} = {}", head.join(" "), words(value).join(" ")));
            }
            _ => lines.push(declaration.join(" ")),
        }
    }
    lines.join("\n")
}

/// What the options give a declaration in place of its own value.
fn overriding_value<'a>(checked: &'a Checked, keyword: &str, name: &str) -> Option<&'a str> {
    match keyword {
        "const" | "scalar" => checked.options.defined(name),
        "axis" => checked.options.defined(&format!("n{name}")),
        _ => None,
    }
}

/// The words of each declaration of a program without errors.
fn declarations(text: &str) -> Vec<Vec<String>> {
    let declarations = parse_program(text).expect("the program has been checked");
    declarations
        .iter()
        .map(|declaration| words(&text[declaration.span.start..declaration.span.end]))
        .collect()
}

/// The tokens as they are spelt, without semicolons.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for lexeme in tokenize(text, 0) {
        if !matches!(lexeme.token, Token::Symbol(";")) {
            words.push(text[lexeme.span.start..lexeme.span.end].to_owned());
        }
    }
    words
}

/// An excerpt of each text from just before the first word in which they differ.
pub fn first_difference(a: &str, b: &str) -> Option<(String, String)> {
    const CONTEXT: usize = 8;
    if a == b {
        return None;
    }
    let same_lines = a.lines().zip(b.lines()).take_while(|(a, b)| a == b).count();
    let a = words_of_line(a, same_lines);
    let b = words_of_line(b, same_lines);
    let same_words = a.iter().zip(&b).take_while(|(a, b)| a == b).count();
    let start = same_words.saturating_sub(CONTEXT);
    let excerpt = |words: &[&str]| words[start..words.len().min(start + 2 * CONTEXT)].join(" ");
    Some((excerpt(&a), excerpt(&b)))
}

fn words_of_line(text: &str, line: usize) -> Vec<&str> {
    text.lines()
        .nth(line)
        .unwrap_or("no more declarations")
        .split(' ')
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Options, Precision, check};

    const PLAIN: &str = "precision f32  grid y = 4, x = 6  const k = 0.5  field u  step { u += k }";

    #[test]
    fn only_meaning_counts() {
        let expected = "precision f32\ngrid y = 4, x = 6\narithmetic default\nconst k = 0.5\nfield u\nstep { u += k }";
        assert_eq!(
            identity(&check(PLAIN, &Options::default()).unwrap()),
            expected
        );

        let dressed = "\u{feff}# A remark.\r\ngrid y=1,x=1\r\nconst k = 1 / 3\r\nfield u steps 7\r\nstep{u+=k;}";
        let options = Options {
            size: Some(vec![4, 6]),
            precision: Some(Precision::F32),
            defines: vec![("k".into(), "2".into()), ("k".into(), " 0.5".into())],
            threads: Some(3),
            ..Options::default()
        };
        assert_eq!(identity(&check(dressed, &options).unwrap()), expected);
    }

    #[test]
    fn a_scalar_is_a_declaration_of_its_own() {
        let options = Options {
            defines: vec![("b".into(), "3".into())],
            ..Options::default()
        };
        let checked = check(
            "grid x = 4  steps 2  scalar a = 1  scalar b  step { field c  a += b }",
            &options,
        )
        .unwrap();
        assert!(
            identity(&checked).ends_with("\nscalar a = 1\nscalar b = 3\nstep { field c a += b }")
        );
    }

    #[test]
    fn the_first_difference_is_quoted() {
        let of = |source: &str| identity(&check(source, &Options::default()).unwrap());
        let found = first_difference(&of(PLAIN), &of(&PLAIN.replace("+=", "-=")));
        assert_eq!(
            found,
            Some(("step { u += k }".into(), "step { u -= k }".into()))
        );
    }
}
