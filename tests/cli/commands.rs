//! Reports, flags and the commands that run nothing.

use serde_json::{Value, json};

use crate::{Folder, SHOT, assert_failure};

const COUNT: &str = "grid y = 5, x = 8  steps 4  const k = 1  field u = x
                     step { u += k  record top = max(u)  record never = min(u) every 100 }";

#[test]
fn the_json_report_has_the_documented_keys() {
    let report = Folder::with(COUNT)
        .run("--threads 3 --backend cranelift --simd scalar --block 2x0 --time-block 2");
    let keys = |value: &Value| {
        value
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let usual = keys(&report).replace(" likely_cause", "");
    assert_eq!(
        usual,
        "grid precision steps ranks threads plan predicted measured fields scalars records"
    );
    assert_eq!(
        keys(&report["plan"]),
        "backend simd_bits unroll tailor block time_block tile strip split shuffles prefetch preload stores schedule workers ranks notes"
    );
    assert_eq!(keys(&report["predicted"]), "seconds mlups bottleneck");
    assert_eq!(keys(&report["measured"]), "seconds mlups compile_seconds");
    assert_eq!(report["grid"].to_string(), r#"{"y":5,"x":8}"#);
    assert_eq!(
        [&report["precision"], &report["steps"], &report["threads"]],
        [&json!("f64"), &json!(4), &json!(3)]
    );
    let plan =
        ["backend", "simd_bits", "block", "time_block"].map(|key| report["plan"][key].clone());
    assert_eq!(
        plan,
        [json!("cranelift"), json!(64), json!([2, 0]), json!(2)]
    );
    assert_eq!(
        report["fields"],
        json!({"u": {"min": 4.0, "max": 11.0, "mean": 7.5}})
    );
    assert_eq!(report["records"], json!({"top": 11.0, "never": null}));
    for speed in [&report["predicted"], &report["measured"]] {
        let updates = speed["mlups"].as_f64().unwrap() * speed["seconds"].as_f64().unwrap() * 1e6;
        assert!((updates - 160.0).abs() < 1e-6, "{speed}");
    }
}

#[test]
fn the_last_of_a_repeated_flag_counts() {
    let report = Folder::with(COUNT)
        .run("--steps 9 -D k=5 --size 3 --json --steps 1e1 -Dk=1/2 --size 2x4 --precision f32");
    assert_eq!(
        report["fields"]["u"],
        json!({"min": 5.0, "max": 8.0, "mean": 6.5})
    );
}

#[test]
fn the_report_for_people_has_the_plan_the_speeds_and_the_ranges() {
    let text = Folder::with(COUNT).stdout("run p.stencil");
    let labels: Vec<_> = text
        .lines()
        .filter_map(|line| line.split(' ').next())
        .filter(|word| !word.is_empty())
        .collect();
    assert_eq!(
        labels.join(" "),
        "grid steps plan ECM predicted measured compiled field u record top never"
    );
    assert!(text.contains("\nu         4    11    7.5\n"), "{text}");
}

#[test]
fn until_reports_convergence() {
    let folder = Folder::with(format!("{COUNT} until top >= 10"));
    let outcome = |flags| ["steps", "converged"].map(|key| folder.run(flags)[key].clone());
    assert_eq!(outcome("--verify"), [json!(3), json!(true)]);
    assert_eq!(outcome("--steps 2"), [json!(2), json!(false)]);
    assert_eq!(outcome("--steps 0"), [json!(0), json!(false)]);
}

#[test]
fn with_allow_nan_a_run_that_blows_up_warns_saves_and_succeeds() {
    let folder = Folder::with("grid x = 3  field u = x  step { u = u / u }");
    let output = folder.output("run p.stencil --json --verify --allow-nan --save u=u.npy");
    assert!(
        output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("NaN or infinity in `u`")
    );
    assert_eq!(
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["fields"]["u"]["mean"],
        Value::Null
    );
    assert!(folder.array("u.npy")[0].is_nan());
}

#[test]
fn verify_allows_for_sums_that_cancel() {
    let source = "grid y = 40, x = 301  steps 6  field u = random(1)  boundary u: periodic  points p = [[3, 4.5]]
                  step { u = (u + u[x+1]) / 2  record drift = sum(u - u[y+1])^3 * max(u) + t * sum(u - u[x-1]) }";
    assert_eq!(
        Folder::with(source).run("--verify --threads 3 --block 7")["verified"],
        true
    );
}

#[test]
fn tuning_times_nothing_that_is_expected_to_pass_its_budget() {
    let source =
        "grid z = 999, y = 999, x = 999  steps 999  field u  step { u += exp(laplace(u, 4)) }";
    let mut options = stencilc::Options::default();
    options.machine = Some(stencilc::Machine::find("snb").unwrap());
    let tuning = stencilc::compile(source, &options)
        .unwrap()
        .tune_within(&mut Default::default(), 0.1)
        .unwrap();
    assert!(tuning.trials.is_empty() && tuning.untried > 0);
    assert!(
        tuning
            .to_string()
            .contains("did not fit the budget of 100 ms")
    );
}

#[test]
fn tuning_keeps_the_result_and_its_flags_select_the_winner() {
    let folder = Folder::with(SHOT);
    folder.put(
        "in.npy",
        ndarray::ArrayD::from_shape_fn(vec![12, 18], |at| at[1] as f64).view(),
    );
    let tuned = folder.run("--tune --load u=in.npy --save u=tuned.npy");
    assert!(
        tuned["tuning"]["trials"]
            .as_array()
            .unwrap()
            .iter()
            .any(|trial| trial["plan"] == tuned["plan"])
    );
    let again = folder.run(&format!(
        "{} --load u=in.npy --save u=again.npy",
        tuned["tuning"]["flags"].as_str().unwrap()
    ));
    for key in [
        "backend",
        "simd_bits",
        "block",
        "time_block",
        "tile",
        "strip",
        "unroll",
        "split",
        "stores",
        "tailor",
        "shuffles",
        "prefetch",
        "preload",
        "schedule",
    ] {
        assert_eq!(tuned["plan"][key], again["plan"][key], "{key}");
    }
    assert_eq!(folder.bytes("tuned.npy"), folder.bytes("again.npy"));
}

#[test]
fn check_is_silent_on_a_good_program() {
    let folder = Folder::with(SHOT);
    let output = folder.output("check p.stencil");
    assert!(output.status.success() && output.stdout.is_empty() && output.stderr.is_empty());
    let declared: Value = serde_json::from_str(&folder.stdout("check p.stencil --json")).unwrap();
    assert_eq!(declared["records"], json!(["shot", "top"]));
    assert_failure(
        &folder.output("check p.stencil --size 3"),
        1,
        &["p.stencil:8:"],
    );
}

#[test]
fn emit_prints_each_stage() {
    let folder = Folder::with(SHOT);
    let program = folder.stdout("emit p.stencil --stage program");
    assert!(
        ["field u[", "expressions:", "step:\n  s0: ", "record "]
            .iter()
            .all(|part| program.contains(part)),
        "{program}"
    );
    let schedule = folder.stdout("emit p.stencil --stage schedule");
    assert!(
        schedule.starts_with("steps, in time blocks: segment 0") && schedule.contains("inject on"),
        "{schedule}"
    );
    assert!(
        folder
            .stdout("emit p.stencil --stage ir")
            .contains("kernel u")
    );
    assert!(
        folder
            .stdout("emit p.stencil --stage clif")
            .contains("function")
    );
    assert!(
        folder
            .stdout("emit p.stencil --stage asm --machine snb")
            .contains("vaddps")
    );
}

#[test]
fn a_printed_machine_can_be_planned_for() {
    let folder = Folder::with(COUNT);
    std::fs::write(
        folder.path("snb.toml"),
        folder.stdout("machine --machine snb"),
    )
    .unwrap();
    assert_eq!(
        folder.run("--machine snb.toml")["predicted"],
        folder.run("--machine snb")["predicted"]
    );
    let host: Value = serde_json::from_str(&folder.stdout("machine --json")).unwrap();
    assert!(host["clock_ghz"].as_f64().unwrap() > 0.0);
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    let folder = Folder::with("");
    assert!(folder.stdout("run --help").contains("Examples:"));
    assert!(["bash", "zsh", "fish"].iter().all(|shell| {
        folder
            .stdout(&format!("completions {shell}"))
            .contains("time-block")
    }));
}

#[test]
fn the_manual_has_every_flag() {
    let flags = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
        words
            .filter(|word| word.starts_with("--"))
            .map(str::to_owned)
            .collect()
    };
    let (folder, documented) = (
        Folder::with(""),
        flags(include_str!("../../docs/command-line.md")),
    );
    for command in [
        "",
        "run",
        "gradient",
        "check",
        "explain",
        "sweep",
        "emit",
        "machine",
        "completions",
    ] {
        let mut missing = flags(&folder.stdout(&format!("{command} --help")));
        missing.retain(|flag| !documented.contains(flag));
        assert_eq!(missing, [""; 0], "{command}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_closed_or_full_output_is_no_panic() {
    let folder = Folder::with(COUNT);
    let full = || {
        std::fs::File::options()
            .write(true)
            .open("/dev/full")
            .unwrap()
    };
    assert_failure(
        &folder
            .command("run p.stencil")
            .stdout(full())
            .output()
            .unwrap(),
        1,
        &["standard output"],
    );
    assert_failure(
        &folder
            .command("run absent")
            .stderr(full())
            .output()
            .unwrap(),
        1,
        &[],
    );
    let (_, unread) = std::io::pipe().unwrap();
    assert!(
        folder
            .command("run p.stencil")
            .stdout(unread)
            .status()
            .unwrap()
            .success()
    );
}
