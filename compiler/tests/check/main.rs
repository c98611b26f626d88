//! The front end, from text to a program or a diagnostic.

mod axes;
mod complex;
mod control;
mod diagnostics;
mod documents;
mod edges;
mod grids;
mod indices;
mod invariants;
mod limits;
mod meaning;
mod mutation;
mod systems;

use std::path::{Path, PathBuf};

use stencilc_compiler::check::{Overrides, check};
use stencilc_compiler::diagnostic::render;
use stencilc_compiler::program::Program;

const HEAD: &str = "grid y = 20, x = 30\nfield u\n";

fn program_with(source: &str, overrides: &Overrides) -> Program {
    let checked = check(source, overrides)
        .unwrap_or_else(|errors| panic!("{}", render(&errors, "a", source, false)));
    invariants::verify(&checked.program);
    checked.program
}

fn program(source: &str) -> Program {
    program_with(source, &Overrides::default())
}

/// The errors, or the warnings if there are none.
fn report_with(source: &str, overrides: &Overrides) -> String {
    let diagnostics = match check(source, overrides) {
        Ok(checked) => checked.warnings,
        Err(errors) => errors,
    };
    render(&diagnostics, "a.stencil", source, false)
}

fn report(source: &str) -> String {
    report_with(source, &Overrides::default())
}

fn defining(defines: &[(&str, &str)]) -> Overrides {
    Overrides {
        defines: defines
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect(),
        ..Overrides::default()
    }
}

fn sized(size: &[u64]) -> Overrides {
    Overrides {
        size: Some(size.to_vec()),
        ..Overrides::default()
    }
}

/// The files with this extension in a folder of the repository, each with its text.
fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let entries = std::fs::read_dir(repository.join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
        .into_iter()
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}
