//! `stencilc sweep`. Nothing here depends on a measured speed.

use serde_json::{Value, json};

use super::explain::{JACOBI, PAPER};
use super::{Folder, assert_failure};

fn sweep(folder: &Folder, flags: &str) -> Value {
    serde_json::from_str(&folder.stdout(&format!("sweep p.stencil --json --machine snb {flags}")))
        .unwrap()
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|entry| entry.pointer(key).unwrap().clone())
        .collect()
}

#[test]
fn each_value_reaches_the_plan_and_is_predicted_as_a_run_is() {
    let folder = Folder::with(JACOBI);
    for (over, values, key, expected) in [
        ("size", "20,30x50", "/size", json!([[20, 20], [30, 50]])),
        ("threads", "1,3", "/threads", json!([1, 3])),
        (
            "block",
            "0x16,none",
            "/plan/block",
            json!([[0, 16], [0, 0]]),
        ),
        ("time-block", "1,4", "/plan/time_block", json!([1, 4])),
    ] {
        let flags = "--size 64 --steps 8 --time-block 2";
        let points = &sweep(&folder, &format!("{flags} --over {over} --values {values}"))["points"];
        assert_eq!(column(points, key), expected);
        for point in points.as_array().unwrap() {
            let run = folder.run(&format!(
                "{flags} --machine snb --{over} {}",
                point["value"].as_str().unwrap()
            ));
            assert_eq!(point["predicted_mlups"], run["predicted"]["mlups"]);
            assert!(point["measured_mlups"].as_f64().unwrap() > 0.0);
        }
    }
}

#[test]
fn a_default_range_ends_at_the_flag_and_skips_invalid_sizes() {
    let folder = Folder::with("grid x = 99  field u  step { u += u[x=20] }");
    let xs = |flags: &str| {
        column(
            &sweep(&folder, &format!("--steps 4 --over {flags}"))["points"],
            "/x",
        )
    };
    assert_eq!(xs("size --size 24"), json!([21, 22, 23, 24]));
    assert_eq!(xs("threads --threads 3"), json!([1, 2, 3]));
    assert_eq!(xs("time-block"), json!([1, 2, 3, 4]));
    assert_eq!(xs("block --block 6"), json!([4, 5, 6]));
}

#[test]
fn layer_conditions_are_marked_where_they_break() {
    let flags =
        "--over size --values 40x400,40x5000 --steps 1 --threads 1 --block none --time-block 1";
    let marks = &sweep(&Folder::with(JACOBI), flags)["marks"];
    assert_eq!(
        column(marks, "/label"),
        json!(["the grid outgrows L2", "rows outgrow L1", "rows outgrow L2"])
    );
    assert_eq!(column(marks, "/x"), json!([409.0, 512.0, 4096.0]));
}

#[test]
fn a_plot_keeps_a_name_as_text() {
    let folder = Folder::with("");
    std::fs::write(folder.path("<a>&\u{1}.stencil"), JACOBI).unwrap();
    let flags = format!("{PAPER} --over size --values 20,40,600 --steps 1 --plot p.svg");
    let table = folder.stdout(&format!("sweep <a>&\u{1}.stencil {flags}"));
    assert!(
        table.starts_with("size") && table.contains("at x = 512: rows outgrow L1"),
        "{table}"
    );
    let svg = String::from_utf8(folder.bytes("p.svg")).unwrap();
    assert!(svg.contains("&lt;a&gt;&amp; .stencil") && svg.contains("rows outgrow L1"));
    // One more stands in the legend.
    assert_eq!(svg.matches("<circle").count(), 4);
}

#[test]
fn bad_requests_are_refused_and_write_nothing() {
    let folder = Folder::with(JACOBI);
    for (flags, status, mention) in [
        ("--over size --plot nowhere/p.svg", 1, "nowhere"),
        ("--over size --plot p.png", 1, ".svg"),
        ("--over size --plot p.stencil", 2, "both"),
        ("--over size --values 20,0", 2, "at least 1"),
        ("--over size --values 20,auto", 2, "auto"),
        ("--over size --values 20,1e7 --plot p.svg", 1, "memory"),
        ("--over threads --values 2x2", 1, "one number"),
        ("--over threads --steps 0", 1, "1 step"),
        ("--over colour", 2, "time-block"),
    ] {
        assert_failure(
            &folder.output(&format!("sweep p.stencil --machine snb {flags}")),
            status,
            &[mention],
        );
    }
    assert_eq!(folder.names(), ["p.stencil"]);
}
