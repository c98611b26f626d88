//! Damaged examples give a sound program or a diagnostic, and nothing else.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use stencilc_compiler::check::Overrides;

use crate::files;
use crate::invariants::accepts_or_explains;

const PIECES: &[&str] = &[
    "(", ")", "[", "]", "{", "}", ",", ";", "=", "+=", "-", "^", "%", "<", "..", "@", "#", "\r",
    "\0", "é", "−", "\u{feff}", "if", "else", "not", "for", "let", "field", "step", "record",
    "every", "sum", "max", "random", "t", "x", "nx", "0", "1", "64", "0.5", "1e15", "(0/0)",
    "[x+1]", "[x-64]", "[x=0]", "[t]", "[0]", "[x=1..3]", "/=", "scalar", "until", "in", "mean",
    "len", "along", "axis", "[x-u]", "[x+99]", ":",
];

#[derive(Clone, Debug)]
enum Mutation {
    Delete(Index),
    Insert(Index, &'static str),
    Replace(Index, &'static str),
    /// Puts another word of the text in place of a word, which often still parses.
    Confuse(Index, Index),
    Truncate(Index),
}

fn mutation() -> impl Strategy<Value = Mutation> {
    let at = any::<Index>;
    prop_oneof![
        2 => at().prop_map(Mutation::Delete),
        3 => (at(), select(PIECES)).prop_map(|(at, piece)| Mutation::Insert(at, piece)),
        3 => (at(), select(PIECES)).prop_map(|(at, piece)| Mutation::Replace(at, piece)),
        12 => (at(), at()).prop_map(|(at, other)| Mutation::Confuse(at, other)),
        1 => at().prop_map(Mutation::Truncate),
    ]
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Words and single other characters, without the comments.
fn pieces(text: &str) -> Vec<String> {
    let code: Vec<char> = text
        .lines()
        .flat_map(|line| line.chars().take_while(|&c| c != '#').chain(['\n']))
        .collect();
    code.chunk_by(|&a, &b| is_word(a) && is_word(b))
        .map(String::from_iter)
        .collect()
}

fn mutated(mut pieces: Vec<String>, mutations: &[Mutation]) -> String {
    let words: Vec<_> = (0..pieces.len())
        .filter(|&at| pieces[at].starts_with(is_word))
        .collect();
    for mutation in mutations {
        match mutation {
            Mutation::Delete(at) => at.get_mut(&mut pieces).clear(),
            Mutation::Insert(at, piece) => at.get_mut(&mut pieces).push_str(piece),
            Mutation::Replace(at, piece) => *at.get_mut(&mut pieces) = piece.to_string(),
            Mutation::Confuse(at, other) => {
                pieces[*at.get(&words)] = pieces[*other.get(&words)].clone()
            }
            Mutation::Truncate(at) => pieces[*at.get(&words)..].fill(String::new()),
        }
    }
    pieces.concat()
}

#[test]
fn mutated_examples_are_accepted_or_explained() {
    let examples: Vec<_> = [
        files("examples", "stencil"),
        files("tests/language", "stencil"),
    ]
    .concat()
    .iter()
    .map(|(_, text)| pieces(text))
    .collect();
    let cases = 2000;
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let accepted = Cell::new(0);
    let sources = (any::<Index>(), prop::collection::vec(mutation(), 1..3))
        .prop_map(move |(example, mutations)| mutated(example.get(&examples).clone(), &mutations));
    let outcome = TestRunner::new(config).run(&sources, |source| {
        accepted
            .set(accepted.get() + u32::from(accepts_or_explains(&source, &Overrides::default())));
        Ok(())
    });
    outcome.unwrap();
    assert!(
        (cases / 50..cases / 2).contains(&accepted.get()),
        "{} were accepted",
        accepted.get()
    );
}
