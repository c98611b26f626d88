//! Builds C programs against both libraries with the system's compiler, and runs them.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;
use std::{env, fs};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn stdout_of(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn build_and_run(source: &str, is_static: bool) -> String {
    let (folder, this_test) = (tempfile::tempdir().unwrap(), env::current_exe().unwrap());
    let (program, libraries) = (folder.path().join("program"), this_test.parent().unwrap());
    let mut cc = Command::new(env::var_os("CC").unwrap_or("cc".into()));
    cc.current_dir(ROOT).args([
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
        "-Iinclude",
        source,
        "-o",
    ]);
    cc.arg(&program);
    if is_static {
        cc.arg(libraries.join("libstencilc_c.a"))
            .args(["-lpthread", "-ldl", "-lm"]);
    } else {
        cc.arg("-L")
            .arg(libraries)
            .arg("-lstencilc_c")
            .arg(format!("-Wl,-rpath,{}", libraries.display()));
    }
    stdout_of(&mut cc);
    // Cargo's own search path could hold an older build of the library.
    stdout_of(
        Command::new(program)
            .current_dir(&folder)
            .env_remove("LD_LIBRARY_PATH"),
    )
}

#[test]
fn the_example_runs_with_both_libraries() {
    for is_static in [false, true] {
        let output = build_and_run("examples/heat.c", is_static);
        // Two steps leave 0.2^2 at the centre, and bring 0.2^2 back from each of four neighbours.
        assert!(
            output.contains("peak after 2 steps: 0.200000\n"),
            "{output}"
        );
        assert!(output.contains("total heat: 1.000000\n"), "{output}");
    }
}

#[test]
fn every_function_keeps_its_promises() {
    assert_eq!(
        build_and_run("tests/promises.c", false),
        format!("{}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn a_gradient_has_every_kind_of_term() {
    assert_eq!(build_and_run("tests/gradient.c", false), "44.5 16 8 58\n");
}

#[test]
fn the_header_is_current() {
    let (root, mut generated) = (Path::new(ROOT), Vec::new());
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new()
        .with_config(config)
        .with_src(root.join("src/lib.rs"));
    builder.generate().unwrap().write(&mut generated);
    let header = root.join("include/stencilc.h");
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(
        fs::read(header).unwrap() == generated,
        "run this test with UPDATE_HEADER=1"
    );
}
