//! Finds flags that would write over each other's results, or over the program.

use std::path::{Path, PathBuf};

use stencilc_files::atomic;
use stencilc_files::save::{Format, variable_name};

use super::console::{Failure, Result};
use super::values::NamedFile;
use crate::saving::selection::{split_cuts, split_names};

/// A file that a flag writes.
pub struct Written<'a> {
    pub flag: &'static str,
    /// What goes into it, which may be several names. Empty for a checkpoint.
    pub name: &'a str,
    pub path: &'a Path,
}

impl<'a> Written<'a> {
    pub fn each(flag: &'static str, files: &'a [NamedFile]) -> Vec<Written<'a>> {
        files
            .iter()
            .map(|file| Written {
                flag,
                name: &file.name,
                path: &file.path,
            })
            .collect()
    }
}

/// A file, or one array in it, that is spoken for.
struct OutputClaim {
    file: PathBuf,
    /// `None` for the whole file.
    array: Option<String>,
    /// As in `--save u`. A flag that is repeated does not clash with itself.
    owner: String,
}

impl OutputClaim {
    fn clashes_with(&self, other: &OutputClaim) -> bool {
        let overlaps = self.array.is_none() || other.array.is_none() || self.array == other.array;
        self.file == other.file && overlaps && self.owner != other.owner
    }
}

/// The same for any two names of one file, whether or not it exists yet.
pub fn real_path(path: &Path) -> PathBuf {
    let without_last_slash: PathBuf = path.components().collect();
    atomic::destination(&without_last_slash).unwrap_or_else(|_| path.to_owned())
}

/// Fails if two flags would replace one file or one array in it, or a flag the program.
pub fn check_distinct(program: &Path, written: &[Written]) -> Result {
    let mut claims = vec![OutputClaim {
        file: real_path(program),
        array: None,
        owner: "the program".to_owned(),
    }];
    for Written { flag, name, path } in written {
        if !atomic::replaces(path) {
            continue;
        }
        let holds_several = !name.is_empty() && Format::of(path).is_ok_and(Format::holds_several);
        for part in split_names(name) {
            let (array, _) = split_cuts(part);
            let claim = OutputClaim {
                file: real_path(path),
                array: holds_several.then(|| variable_name(array)),
                owner: format!("{flag} {name}").trim_end().to_owned(),
            };
            if let Some(earlier) = claims.iter().find(|earlier| earlier.clashes_with(&claim)) {
                return Err(Failure::Usage(format!(
                    "{} is the file of both {} and {}",
                    path.display(),
                    earlier.owner,
                    claim.owner
                )));
            }
            claims.push(claim);
        }
    }
    Ok(())
}
