//! Every example runs, and agrees with the interpreter.

use std::fs;

use crate::Folder;

#[test]
fn every_example_runs_and_is_verified() {
    let paths = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let programs: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "stencil"))
        .collect();
    assert!(programs.len() >= 13);
    for path in programs {
        let output = Folder::with(fs::read(&path).unwrap())
            .output("run p.stencil --size 24 --steps 5 --verify");
        let stderr = String::from_utf8_lossy(&output.stderr);
        let clean = output.status.success() && !stderr.to_lowercase().contains("warning");
        assert!(clean, "{}: {}: {stderr}", path.display(), output.status);
    }
}

#[test]
fn the_manuals_program_converges() {
    let manual = include_str!("../../docs/command-line.md");
    let program = manual
        .split_once("```stencil")
        .and_then(|(_, rest)| rest.split_once("```"))
        .unwrap()
        .0;
    assert_eq!(Folder::with(program).run("")["converged"], true);
}
