//! Picks one of the arrays that a file holds.

use std::io;
use std::path::Path;

use crate::refusal::invalid;

/// A message names at most so many arrays.
const MAX_LISTED: usize = 20;

/// What tells which array is meant.
pub struct MemberKey<'a> {
    /// What followed a colon in the path.
    pub given: Option<&'a str>,
    /// That of the field which is loaded.
    pub name: &'a str,
    /// The file, for messages.
    pub path: &'a Path,
}

impl MemberKey<'_> {
    /// `all` have their groups before them, as in `model/speed`. If no name was given and none is the field's, a file
    /// may still have only one array that `is_data`.
    pub fn choose(&self, all: &[String], is_data: impl Fn(&str) -> bool) -> io::Result<String> {
        let name = self.given.unwrap_or(self.name).trim_start_matches('/');
        // The strictest comes first, and the first that any array passes decides.
        let tests: [&dyn Fn(&str) -> bool; 4] = [
            &|path| path == name,
            &|path| without_groups(path) == name,
            &|path| without_groups(path).eq_ignore_ascii_case(name),
            &|path| self.given.is_none() && (all.len() == 1 || is_data(path)),
        ];
        for test in tests {
            let mut found = all.to_vec();
            found.retain(|path| test(path));
            match &found[..] {
                [] => {}
                [one] => return Ok(one.clone()),
                [first, ..] => {
                    return Err(invalid(format!(
                        "it holds {}; pick one, as in {}:{first}",
                        listed(&found),
                        self.path.display()
                    )));
                }
            }
        }
        if all.is_empty() {
            return Err(invalid("it holds no array"));
        }
        Err(invalid(format!(
            "it has no array `{name}`; it holds {}",
            listed(all)
        )))
    }
}

fn without_groups(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn listed(names: &[String]) -> String {
    let shown: Vec<_> = names
        .iter()
        .take(MAX_LISTED)
        .map(|name| format!("`{}`", name.escape_debug()))
        .collect();
    let mut text = shown.join(", ");
    if names.len() > MAX_LISTED {
        text += " and more";
    }
    text
}
