//! Each mistake gets its exit status and a message that names the cause, and costs neither time nor an earlier file.

use std::fs;

use ndarray::ArrayD;

use crate::{Folder, SHOT, assert_failure};

#[test]
fn mistakes_are_refused_before_calibrating() {
    let folder = Folder::with(SHOT);
    folder.put("turned.npy", ArrayD::zeros(vec![18, 12]).view());
    fs::write(folder.path("short.npy"), &folder.bytes("turned.npy")[..200]).unwrap();
    fs::write(folder.path("kept.npy"), "an earlier result").unwrap();
    let before = folder.names();
    for (flags, status, mentions) in [
        ("--size 0x5", 2, &["--size"][..]),
        ("--steps 1.5", 2, &["whole"]),
        ("--simd 64", 2, &["scalar"]),
        ("--save u", 2, &["NAME=FILE"]),
        ("--every 5", 2, &["{t}"]),
        ("--checkpoint-every 5", 2, &["--checkpoint"]),
        ("--save old=./kept.npy", 2, &["both"]),
        ("--checkpoint p.stencil", 2, &["the program"]),
        ("--threads 1025", 1, &["1,024"]),
        ("--size 1000000", 1, &["memory"]),
        ("-D omega=1", 1, &["omega"]),
        ("--machine skylake", 1, &["skylake", "snb"]),
        ("--save v=v.npy", 1, &["`v`", "old, shot"]),
        ("--save line=line.npy", 1, &["point set"]),
        ("--save u=u.jpg", 1, &[".png"]),
        ("--save u[z=0]=u.png", 1, &["`z`"]),
        ("--save u[y=12]=u.png", 1, &["0 to 11"]),
        ("--save old=nowhere/old.npy", 1, &["nowhere"]),
        ("--checkpoint nowhere/c.npz", 1, &["nowhere"]),
        ("--load u=absent.npy", 1, &["absent.npy"]),
        ("--load u=short.npy", 1, &["short.npy", "cut short"]),
        (
            "--load u=turned.npy",
            1,
            &["(18, 12)", "(12, 18)", "transpose"],
        ),
        ("--load line=turned.npy", 1, &["(any, 2)"]),
        ("--load shot=turned.npy", 1, &["record"]),
        ("--resume turned.npy", 1, &["turned.npy", ".npz"]),
    ] {
        let mut command = folder.command(&format!(
            "run p.stencil --steps 1e12 --save u=kept.npy {flags}"
        ));
        assert_failure(
            &command
                .env("STENCILC_CACHE_DIR", folder.path("cache"))
                .output()
                .unwrap(),
            status,
            mentions,
        );
        assert_eq!(folder.names(), before, "{flags}");
    }
    assert_eq!(folder.bytes("kept.npy"), b"an earlier result");
}

#[test]
fn bad_text_is_refused_with_its_place() {
    Folder::with("grid x = 4\nfield u\nstep { u = v }").refuses("", 1, &["p.stencil:3:12"]);
    Folder::with(b"grid x = 4\n# W\xe4rme").refuses("", 1, &["p.stencil:2:4", "UTF-8"]);
    Folder::with(" ".repeat(2 << 20)).refuses("", 1, &["1 MiB"]);
}

#[test]
fn a_short_table_is_refused_before_the_first_snapshot() {
    let folder = Folder::with(SHOT);
    folder.put("pulse.npy", ArrayD::zeros(vec![19]).view());
    folder.refuses(
        "--load pulse=pulse.npy --every 2 --save u={t}.npy",
        1,
        &["pulse", "19"],
    );
    assert_eq!(folder.names(), ["p.stencil", "pulse.npy"]);
}
