//! `--load`, `--save` and `--every`.

use std::io::Write;
use std::process::Stdio;

use ndarray::{Array, ArrayD, array, s};

use crate::{Folder, SHOT};

const CUBE: &str = "grid z = 3, y = 4, x = 5  steps 7  field u = 100*z + 10*y + x  points p = [[0, 0, 1], [2, 3, 0.5]]
                    step { u += 1000  record seen = u[@p] every 2  record top = max(u) every 3 }";

fn cube(steps: usize) -> ArrayD<f64> {
    Array::from_shape_fn((3, 4, 5), |(z, y, x)| {
        (1000 * steps + 100 * z + 10 * y + x) as f64
    })
    .into_dyn()
}

#[test]
fn saving_and_loading_one_path_continues_a_run() {
    let folder = Folder::with(SHOT);
    folder.run("--save u=whole.npy");
    folder.run("--steps 7 --save u=u.npy --save old=old.npy");
    folder.run("--steps 13 --start 7 --load u=u.npy --load old=old.npy --save u=u.npy");
    assert_eq!(folder.bytes("u.npy"), folder.bytes("whole.npy"));
}

#[test]
fn loaded_points_size_the_fields_and_records_over_them() {
    let folder = Folder::with(
        "grid x = 9  field u  points p = [[0]]  field w[p]  step { u[@p] += w  record r = u[@p] }",
    );
    folder.put("p.npy", array![[1.0], [4.0], [7.0]].into_dyn().view());
    folder.put("w.npy", array![5.0, 6.0, 7.0].into_dyn().view());
    folder.run("--load w=w.npy --load p=p.npy --save r=r.npy --verify");
    assert_eq!(folder.array("r.npy"), array![[5.0, 6.0, 7.0]].into_dyn());
    folder.refuses("--load w=w.npy", 1, &["w.npy", "(3,)", "(1,)"]);
}

#[test]
fn loaded_points_are_the_bottleneck_once_they_outweigh_the_kernels() {
    let folder = Folder::with(
        "grid x = 20000  field u  points p = [[0]]  step { u = u[x+1] + 1  u[@p] += 1 }",
    );
    let many = ndarray::Array2::from_shape_fn((10000, 1), |(point, _)| point as f64);
    folder.put("p.npy", many.into_dyn().view());
    let bottleneck = |flags: &str| {
        let report = folder.run(&format!("--machine snb --threads 1 --steps 4 {flags}"));
        report["predicted"]["bottleneck"].clone()
    };
    assert_ne!(bottleneck(""), "points");
    assert_eq!(bottleneck("--load p=p.npy"), "points");
}

#[test]
fn records_and_tables_keep_their_shape_and_type() {
    let folder = Folder::with(SHOT);
    folder.run("--steps 0 --save shot=shot.npy --save top=top.npy");
    assert_eq!(
        [
            folder.array("shot.npy").shape(),
            folder.array("top.npy").shape()
        ],
        [&[0, 2][..], &[0]]
    );
    let has = |name, descr: &str| String::from_utf8_lossy(&folder.bytes(name)).contains(descr);
    assert!(has("shot.npy", "'<f4'") && has("top.npy", "'<f8'"));
    folder.run("--steps 2 --save pulse=pulse.npy");
    assert_eq!(folder.array("pulse.npy"), array![1.0, 0.5].into_dyn());
}

#[test]
fn csv_has_the_step_of_each_row() {
    let folder = Folder::with(CUBE);
    folder.run(
        "--start 3 --steps 4 --save seen=seen.csv --save top=top.CSV --save u[z=1,x=2]=line.csv",
    );
    assert_eq!(
        folder.bytes("seen.csv"),
        b"t,seen_0,seen_1\n3,1001.0,1230.5\n5,3001.0,3230.5\n"
    );
    assert_eq!(folder.bytes("top.CSV"), b"t,top\n5,3234.0\n");
    assert_eq!(
        folder.bytes("line.csv"),
        b"4102.0\n4112.0\n4122.0\n4132.0\n"
    );
}

#[test]
fn pictures_show_the_middle_plane_or_a_named_one() {
    let folder = Folder::with(CUBE);
    folder.run(
        "--save u=u.png --save u[z=1]=middle.png --save u[y=3]=side.png --save u[y=3]=side.npy",
    );
    assert_eq!(folder.bytes("u.png"), folder.bytes("middle.png"));
    // The width and the height.
    assert_eq!(folder.bytes("side.png")[16..24], [0, 0, 0, 5, 0, 0, 0, 3]);
    assert_eq!(
        folder.array("side.npy"),
        cube(7).slice(s![.., 3, ..]).into_dyn()
    );
}

#[test]
fn windows_and_strides_keep_their_points() {
    let folder = Folder::with(CUBE);
    let saved = |what: &str| {
        let output = folder
            .command("run p.stencil --save")
            .arg(format!("{what}=part.npy"))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{what}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        folder.array("part.npy")
    };
    assert_eq!(
        saved("u[z = 1..3, x = 1..=3]"),
        cube(7).slice(s![1..3, .., 1..=3]).into_dyn()
    );
    assert_eq!(
        saved("u[x = 1.. every 3, y = 2]"),
        cube(7).slice(s![.., 2, 1..;3]).into_dyn()
    );
    assert_eq!(
        saved("u[every 2]"),
        cube(7).slice(s![..;2, ..;2, ..;2]).into_dyn()
    );
    assert_eq!(
        saved("seen[t = 3.., p = 1..2]"),
        array![[4230.5], [6230.5]].into_dyn()
    );
    folder.refuses("--save u[x=2..9]=no.npy", 1, &["`x`", "0..5"]);
    folder.refuses("--save u[x=2..2]=no.npy", 1, &["`x`", "empty"]);
    folder.refuses("--save u=no.npy --range 99%", 2, &["--range", ".png"]);
    folder.refuses("--save seen=no.sgy --sample-interval 2", 2, &["0.032767"]);
}

#[test]
fn vti_has_x_first_and_the_values_in_c_order() {
    let folder = Folder::with(CUBE);
    folder.run("--save u=u.vti");
    let bytes = folder.bytes("u.vti");
    assert!(String::from_utf8_lossy(&bytes).contains(r#"WholeExtent="0 4 0 3 0 2""#));
    let data: Vec<u8> = 480u64
        .to_le_bytes()
        .into_iter()
        .chain(cube(7).iter().flat_map(|v| v.to_le_bytes()))
        .collect();
    assert!(bytes.windows(data.len()).any(|window| window == data));
}

#[test]
fn snapshots_fall_on_multiples_and_at_the_end() {
    let folder = Folder::with(CUBE);
    assert_eq!(
        folder.run("--every 3 --time-block 2 --save u=u{t:02}.npy --save top=top.npy")["steps"],
        7
    );
    assert_eq!(
        folder.names(),
        ["p.stencil", "top.npy", "u03.npy", "u06.npy", "u07.npy"]
    );
    assert!(
        [3, 6, 7]
            .iter()
            .all(|&t| folder.array(&format!("u{t:02}.npy")) == cube(t))
    );
}

#[cfg(unix)]
#[test]
fn arrays_go_through_pipes() {
    let folder = Folder::with(CUBE);
    folder.put("in.npy", cube(2).view());
    let mut command = folder.command("run p.stencil --verify --load u=/dev/stdin --save u=out.npy");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(&folder.bytes("in.npy"))
        .unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(folder.array("out.npy"), cube(9));
}

#[cfg(unix)]
#[test]
fn a_redirected_descriptor_is_written_where_it_stands() {
    let folder = Folder::with(CUBE);
    let script = "echo before > log
                  \"$0\" run p.stencil --save u=/dev/stdout --save top=/dev/fd/1 --save u=u.npy --save top=top.npy >> log";
    assert!(folder.script(script).status().unwrap().success());
    let start = [
        b"before\n".to_vec(),
        folder.bytes("u.npy"),
        folder.bytes("top.npy"),
        b"grid".to_vec(),
    ]
    .concat();
    assert!(folder.bytes("log").starts_with(&start));

    let output = folder
        .script("\"$0\" run p.stencil --save u=/dev/stdin < u.npy")
        .output()
        .unwrap();
    crate::assert_failure(&output, 1, &["only for reading"]);
}
