//! `stencilc explain`: what-ifs, losing plans, clusters and refusals.

use serde_json::{Value, json};

use super::{Folder, SHOT, assert_failure};

pub const PAPER: &str = "--machine snb --block none --time-block 1";
pub const JACOBI: &str = include_str!("../../examples/jacobi2d.stencil");
pub const UXX: &str = include_str!("../../examples/uxx.stencil");
pub const LONGRANGE: &str = include_str!("../../examples/longrange.stencil");

impl Folder {
    #[track_caller]
    pub fn explain(&self, flags: &str) -> Value {
        serde_json::from_str(&self.stdout(&format!("explain p.stencil --json {flags}"))).unwrap()
    }
}

#[track_caller]
pub fn near(actual: &Value, expected: f64, tolerance: f64) {
    assert!(
        (actual.as_f64().unwrap() - expected).abs() <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}

fn what_if(source: &str, flags: &str, name: &str) -> Value {
    let explanation = Folder::with(source).explain(&format!("{PAPER} {flags}"));
    explanation["what_if"]
        .as_array()
        .unwrap()
        .iter()
        .find(|what_if| what_if["name"] == name)
        .unwrap()
        .clone()
}

#[test]
fn what_ifs_gain_what_the_paper_found() {
    let uxx = "--size 400x120x120 --threads 1 --in-core 84,38";
    let longrange = "--size 400x160x160 --threads 1 --in-core 68,62";
    for (source, flags, name, gain) in [
        (UXX, uxx, "ideal_time_blocking", 0.237),
        (
            UXX,
            &format!("{uxx} --precision f32 --in-core 45,38"),
            "ideal_time_blocking",
            0.332,
        ),
        (UXX, uxx, "no_divide", 0.0),
        (UXX, uxx, "f32", 1.0),
        (LONGRANGE, longrange, "ideal_time_blocking", 0.157),
        (LONGRANGE, longrange, "half_in_core", 0.322),
        // 24 bytes for an update become 16, and 40 become 24.
        (JACOBI, "--size 20000x400", "streaming_stores", 0.5),
        (
            JACOBI,
            "--size 800x1000000",
            "spatial_blocking",
            40.0 / 24.0 - 1.0,
        ),
        (
            include_str!("../../examples/triad.stencil"),
            "--size 1e8 --threads 1",
            "no_divide",
            84.0 / 47.6 - 1.0,
        ),
    ] {
        near(&what_if(source, flags, name)["gain"], gain, 0.002);
    }
    near(
        &what_if(UXX, &format!("{uxx} --threads 8"), "ideal_time_blocking")["mlups"],
        2057.0,
        10.0,
    );
    assert!(
        what_if(UXX, &format!("{uxx} --threads 8"), "time_blocking")["gain"]
            .as_f64()
            .unwrap()
            > 0.5
    );
    assert_eq!(what_if(JACOBI, "", "no_divide")["gain"], Value::Null);
    assert_eq!(what_if(LONGRANGE, "", "f32")["in_use"], true);
}

#[test]
fn the_text_has_every_part_and_labels_given_times() {
    let text = Folder::with(UXX).stdout(&format!(
        "explain p.stencil {PAPER} --size 400x120x120 --in-core 84,38"
    ));
    for part in [
        "833 MLUP/s",
        "on 8 threads",
        "34 loads, 2 stores, 30 adds, 8 multiplies, 2 divides",
        "{84 || 38 | 20 | 20 | 25.92}",
        "given, not counted",
        "103.92 in memory",
        "48 bytes/LUP",
        "q = 0.3 words/flop, degradation factor 1.3",
        "saturates at 4 cores",
        "x = 146",
        "half the in-core work",
    ] {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

#[test]
fn the_plan_and_the_prediction_are_those_of_a_run() {
    for source in [
        SHOT,
        "grid x = 1  field u  step { u = 1 }",
        "grid x = 9  field u  field v  step { u = v }",
    ] {
        let folder = Folder::with(source);
        let (explained, run) = (folder.explain(""), folder.run(""));
        for key in ["grid", "precision", "threads", "plan"] {
            assert_eq!(explained[key], run[key]);
        }
        let (explained, run) = (&explained["predicted"], &run["predicted"]);
        assert_eq!(explained["bottleneck"], run["bottleneck"]);
        // A run adds its prediction up pass by pass.
        for key in ["seconds", "mlups"] {
            assert!(
                (explained[key].as_f64().unwrap() / run[key].as_f64().unwrap() - 1.0).abs() < 1e-12,
                "{key}"
            );
        }
        assert!(!folder.stdout("explain p.stencil --ranks 3").contains("NaN"));
    }
}

#[test]
fn a_modelled_machine_needs_no_calibration_and_no_memory() {
    let folder = Folder::with(JACOBI);
    let mut command = folder.command("explain p.stencil --machine ivb --size 1e7");
    let output = command
        .env("STENCILC_CACHE_DIR", folder.path("cache"))
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    assert_eq!(folder.names(), ["p.stencil"]);
}

#[test]
fn a_losing_plan_is_slower_for_a_reason() {
    let explanation = Folder::with(JACOBI).explain("--machine snb");
    let (losers, winner) = (
        explanation["alternatives"].as_array().unwrap(),
        &explanation["predicted"]["mlups"],
    );
    assert!(
        losers
            .iter()
            .any(|loser| loser["reason"].as_str().unwrap().contains("grows from"))
    );
    for loser in losers {
        assert!(loser["change"].as_str().unwrap().starts_with("--"));
        assert!(loser["mlups"].as_f64().unwrap() < 1.01 * winner.as_f64().unwrap());
    }
}

#[test]
fn other_schedules_are_listed_unless_one_is_asked_for() {
    let folder = Folder::with(include_str!("../../benches/yardstick/tti3d.stencil"));
    let explanation = folder.explain("--machine snb");
    assert_eq!(explanation["plan"]["schedule"], "balanced");
    let losers = explanation["schedules"].as_array().unwrap();
    let is_listed = |change: &str| losers.iter().any(|loser| loser["change"] == change);
    assert!(is_listed("--schedule buffered"), "{losers:?}");

    let buffered = folder.explain("--machine snb --schedule buffered");
    assert_eq!(buffered["plan"]["schedule"], "buffered");
    assert_eq!(buffered["schedules"], json!([]));
    assert!(buffered["memory_bytes"].as_f64() > explanation["memory_bytes"].as_f64());
}

#[test]
fn a_forced_plan_is_charged_for_what_hinders_it() {
    let folder = Folder::with(LONGRANGE);
    let real = folder
        .stdout("machine --machine snb")
        .replace("ideal = true", "ideal = false");
    std::fs::write(folder.path("real.toml"), real).unwrap();
    let plain = "--size 400 --time-block 1 --tile none --unroll 1 --strip none --stores ordinary --prefetch on";
    let stalls = |flags: &str| {
        folder.explain(&format!("{plain} --machine real.toml {flags}"))["sweeps"][0]["stalls"]
            .clone()
    };
    for (flags, cause) in [
        ("--strip 64", "strips"),
        ("--unroll 2x2x1", "many streams"),
        ("--prefetch off", "no prefetches"),
    ] {
        assert!(
            stalls("")[cause].is_null() && stalls(flags)[cause].as_f64() > Some(0.0),
            "{cause}"
        );
    }
    assert!(stalls("")["the TLB"].as_f64() > Some(0.0) && stalls("--size 40")["the TLB"].is_null());
    assert_eq!(stalls("--strip 64 --machine snb"), json!({}));
}

#[test]
fn a_slow_network_calls_for_deep_halos() {
    let folder = Folder::with(JACOBI);
    let snb = folder.stdout("machine --machine snb");
    let slow = snb.replace(
        "latency_microseconds = 2.0",
        "latency_microseconds = 2000.0",
    );
    std::fs::write(folder.path("slow.toml"), slow).unwrap();
    let cluster = |flags: &str| {
        folder.explain(&format!("--size 800 --block none --tile none {flags}"))["cluster"].clone()
    };
    let (fast, slow) = (
        cluster("--machine snb --ranks 6"),
        cluster("--machine slow.toml --ranks 2x3"),
    );

    let ranks: Vec<_> = fast["strong"]
        .as_array()
        .unwrap()
        .iter()
        .map(|point| &point["ranks"])
        .collect();
    assert_eq!(ranks, [1, 2, 4, 6]);
    near(&fast["strong"][0]["efficiency"], 1.0, 1e-9);
    assert_eq!(fast["weak"][3]["size"], json!([2400, 1600]));
    assert_eq!(
        (&slow["strong"][3]["rank_grid"], &slow["weak"][3]["size"]),
        (&json!([2, 3]), &json!([1600, 2400]))
    );
    assert!(slow["strong"][3]["mlups"].as_f64() < fast["strong"][3]["mlups"].as_f64());
    assert!(slow["best_halo"]["depth"].as_u64() > fast["best_halo"]["depth"].as_u64());
}

#[test]
fn bad_flags_are_refused() {
    let folder = Folder::with(JACOBI);
    for (flags, status, mention) in [
        ("--in-core 84", 2, "84,38"),
        ("--in-core nan,1", 2, "84,38"),
        ("--in-core=-1,1", 2, "84,38"),
        ("--in-core 0,0", 1, "both"),
        ("--ranks 0", 2, "at least 1"),
        ("--ranks 1e9", 1, "65,536"),
        ("--ranks 2x2x2", 1, "axes"),
        ("--simd 512", 1, "256"),
    ] {
        assert_failure(
            &folder.output(&format!("explain p.stencil --machine snb {flags}")),
            status,
            &[mention],
        );
    }
}
