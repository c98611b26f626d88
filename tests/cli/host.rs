//! The limits and settings that a process gets from the system round it.

use std::fs;

use serde_json::Value;

use crate::Folder;

const PROGRAM: &str = "grid x = 4  field u  step { u += 1 }";

#[test]
fn omp_num_threads_sets_the_default() {
    let folder = Folder::with(PROGRAM);
    let run = |value: &str, flags: &str| {
        let output = folder
            .command(&format!("run p.stencil --json {flags}"))
            .env("OMP_NUM_THREADS", value)
            .output()
            .unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        (
            report["threads"].as_u64().unwrap(),
            String::from_utf8_lossy(&output.stderr).contains("OMP_NUM_THREADS"),
        )
    };
    assert_eq!(
        [run("3", ""), run("5,2", ""), run("3", "--threads 1")],
        [(3, false), (5, false), (1, false)]
    );
    assert_eq!(run("many", ""), (run("", "").0, true));
}

#[cfg(target_os = "linux")]
#[test]
fn resource_limits_count_in_the_memory_check() {
    let folder = Folder::with(PROGRAM);
    for limit in ["ulimit -v", "ulimit -d"] {
        let output = folder
            .script(&format!(
                "{limit} 300000; exec \"$0\" run p.stencil --size 5e7"
            ))
            .output()
            .unwrap();
        crate::assert_failure(&output, 1, &["not enough memory", limit]);
    }
}

#[test]
fn a_kept_description_of_format_1_does_not_prevent_a_calibration() {
    let folder = Folder::with(PROGRAM);
    let told = String::from_utf8(folder.output("machine").stderr).unwrap();
    let kept = std::path::Path::new(told.split_once("kept in ").unwrap().1.trim());
    let name = kept.file_name().unwrap().to_str().unwrap();
    let earlier = folder.path(&name.replace(".v2.", ".v1."));
    let text = include_str!("../../compiler/tests/data/machine-format-1.toml");
    fs::write(&earlier, text).unwrap();
    let output = folder
        .command("run p.stencil")
        .env("STENCILC_CACHE_DIR", folder.path(""))
        .output()
        .unwrap();
    assert!(output.status.success() && folder.path(name).exists());
    assert_eq!(fs::read_to_string(earlier).unwrap(), text);
}

#[test]
fn a_description_that_is_set_aside_is_reported() {
    let folder = Folder::with(PROGRAM);
    let told = String::from_utf8(folder.output("machine").stderr).unwrap();
    let kept = std::path::Path::new(told.split_once("kept in ").unwrap().1.trim());
    fs::write(
        folder.path("").join(kept.file_name().unwrap()),
        "format = 1\nclock_ghz = fast",
    )
    .unwrap();
    let output = folder
        .command("run p.stencil")
        .env("STENCILC_CACHE_DIR", folder.path(""))
        .output()
        .unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && stderr.contains("damaged-1.toml") && stderr.contains("line 2"),
        "{stderr}"
    );
}
