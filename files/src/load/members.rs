//! Picks one of the arrays that a file holds.

use std::io;
use std::path::Path;

use crate::refusal::invalid;

const LISTED: usize = 20;

/// What tells which array is meant.
pub struct Key<'a> {
    /// After the colon.
    pub given: Option<&'a str>,
    /// Of the field.
    pub name: &'a str,
    pub path: &'a Path,
}

impl Key<'_> {
    /// `all` have their groups before them, as in `model/speed`. Only one that `is_data` can be the only one.
    pub fn choose(&self, all: &[String], is_data: impl Fn(&str) -> bool) -> io::Result<String> {
        let name = self.given.unwrap_or(self.name).trim_start_matches('/');
        let own_name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        let tests: [&dyn Fn(&str) -> bool; 4] = [
            &|path| path == name,
            &|path| own_name(path) == name,
            &|path| own_name(path).eq_ignore_ascii_case(name),
            &|path| self.given.is_none() && (all.len() == 1 || is_data(path)),
        ];
        let mut passing = tests.iter().map(|test| {
            all.iter()
                .filter(|path| test(path))
                .cloned()
                .collect::<Vec<_>>()
        });
        match passing.find(|found| !found.is_empty()).as_deref() {
            Some([one]) => Ok(one.clone()),
            Some(several) => Err(invalid(format!(
                "it holds {}; pick one, as in {}:{}",
                listed(several),
                self.path.display(),
                several[0]
            ))),
            None if all.is_empty() => Err(invalid("it holds no array")),
            None => Err(invalid(format!(
                "it has no array `{name}`; it holds {}",
                listed(all)
            ))),
        }
    }
}

fn listed(names: &[String]) -> String {
    let shown: Vec<_> = names
        .iter()
        .take(LISTED)
        .map(|name| format!("`{}`", name.escape_debug()))
        .collect();
    shown.join(", ")
        + if names.len() > LISTED {
            " and more"
        } else {
            ""
        }
}
