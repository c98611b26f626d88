//! Reads the values of flags.

use std::path::PathBuf;

pub(super) use crate::options::spelling::whole;
use crate::options::spelling::{at_least, auto, list};

/// A value, or `auto`. It is a type of its own because clap gives `Option` another meaning.
#[derive(Clone, Debug)]
pub struct Auto<T>(pub Option<T>);

/// As in `64x64x128`.
#[derive(Clone, Debug)]
pub struct Extents(pub Vec<u64>);

#[derive(Clone, Debug)]
pub struct NamedFile {
    pub name: String,
    pub path: PathBuf,
}

pub fn positive(text: &str) -> Result<u64, String> {
    at_least(text, 1)
}

pub fn size(text: &str) -> Result<Extents, String> {
    list(text, 1).map(Extents)
}

pub fn bytes(text: &str) -> Result<u64, String> {
    crate::options::spelling::bytes(text)
}

/// The name alone of `NAME` or `NAME=FILE`.
pub fn name(text: &str) -> Result<String, String> {
    match assignment(text, "") {
        Ok((name, _)) => Ok(name.to_owned()),
        Err(_) => Ok(text.trim().to_owned()),
    }
}

/// Factors, which `none` sets to 1.
pub fn auto_factors(text: &str) -> Result<Auto<Extents>, String> {
    auto(if text == "none" { "1" } else { text }, size).map(Auto)
}

/// Splits at the first `=` that is not in the brackets of a plane.
fn assignment<'a>(text: &'a str, form: &str) -> Result<(&'a str, &'a str), String> {
    let mut in_brackets = false;
    for (at, character) in text.char_indices() {
        match character {
            '[' => in_brackets = true,
            ']' => in_brackets = false,
            '=' if !in_brackets => {
                let name = text[..at].trim();
                let value = &text[at + 1..];
                if name.is_empty() || value.is_empty() {
                    break;
                }
                return Ok((name, value));
            }
            _ => {}
        }
    }
    Err(format!("write it as {form}"))
}

pub fn define(text: &str) -> Result<(String, String), String> {
    assignment(text, "NAME=VALUE").map(|(name, value)| (name.to_owned(), value.to_owned()))
}

pub fn named_file(text: &str) -> Result<NamedFile, String> {
    assignment(text, "NAME=FILE").map(|(name, path)| NamedFile {
        name: name.to_owned(),
        path: path.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_are_spelt_as_in_the_language() {
        assert_eq!(
            ["1_000", "1e3", "1000.", "18446744073709551615"].map(whole),
            [1000, 1000, 1000, u64::MAX].map(Ok)
        );
        assert!(
            ["", "-1", "1.5", "1e30", "nan", "inf", "ten"]
                .iter()
                .all(|text| whole(text).is_err())
        );
    }

    #[test]
    fn sizes_of_memory_count_in_powers_of_two() {
        assert_eq!(
            ["8", "40K", "1.5m", "2 GiB", "1TB"].map(bytes),
            [8, 40 << 10, 3 << 19, 2 << 30, 1 << 40].map(Ok)
        );
        assert!(
            ["", "G", "-1M", "nan", "2X", "lots"]
                .iter()
                .all(|text| bytes(text).is_err())
        );
    }

    #[test]
    fn a_name_ends_at_the_first_equals_sign_outside_a_plane() {
        assert_eq!(assignment("u[z=3]=a=b.png", ""), Ok(("u[z=3]", "a=b.png")));
        assert_eq!(assignment("f[2][z=3]=a", ""), Ok(("f[2][z=3]", "a")));
        assert_eq!(assignment("c=[1, 2]", ""), Ok(("c", "[1, 2]")));
        assert!(
            ["u", "u=", "=a", "u[z=3]"]
                .iter()
                .all(|text| assignment(text, "").is_err())
        );
    }
}
