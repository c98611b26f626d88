//! Runs that blow up or do not converge.

use ndarray::{ArrayD, array};

use crate::{Folder, assert_failure};

/// `u` overflows in the fourth step.
const UNSTABLE: &str = "grid x = 8  steps 9  field calm = 1  field u = 1  step { u *= 1e100 }";

/// One point of `u` overflows at `t = 30`, on line 7. `land` is read beside it.
const SPIKE: &str = "grid y = 9, x = 40  steps 5000
    field land
    field v
    field u = if y == 5 and x == 33 then 1 else 0
    step {
        v += land + 1
        u = u * 1e10 + land
    }";
const SPIKE_PLACE: &[&str] = &[
    "p.stencil:7: ",
    "t = 30,",
    "y = 5, x = 33",
    "`u`",
    "--allow-nan",
];

fn with_mask(folder: &Folder, value: f64) {
    let mut land = ArrayD::zeros(vec![9, 40]);
    land[[2, 2]] = value;
    folder.put("land.npy", land.view());
}

fn stderr_of(folder: &Folder, flags: &str) -> String {
    let output = folder.output(&format!("run p.stencil {flags}"));
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    stderr
}

#[test]
fn a_blow_up_is_located_under_every_plan_and_writes_nothing() {
    let folder = Folder::with(SPIKE);
    for plan in [
        "",
        "--backend reference",
        "--threads 3 --time-block 7",
        "--simd scalar --strict",
    ] {
        folder.refuses(
            &format!("{plan} --save u=u.npy --checkpoint c.npz"),
            1,
            SPIKE_PLACE,
        );
    }
    folder.refuses(
        "--every 10 --save u=u.gif --save v=v{t}.npy",
        1,
        SPIKE_PLACE,
    );
    assert_eq!(
        folder.names(),
        ["p.stencil", "v10.npy", "v20.npy", "v30.npy"]
    );
    assert_eq!(folder.run("--steps 30")["steps"], 30);
}

#[test]
fn a_blow_up_leaves_the_state_that_was_loaded() {
    let folder = Folder::with(UNSTABLE);
    folder.run("--steps 2 --save u=u.npy");
    let before = folder.bytes("u.npy");
    folder.refuses(
        "--load u=u.npy --save u=u.npy --start 2",
        1,
        &["t = 3,", "x = 0"],
    );
    assert_eq!(folder.bytes("u.npy"), before);
}

#[test]
fn the_last_of_the_two_flags_counts() {
    let folder = Folder::with(UNSTABLE);
    assert!(
        stderr_of(&folder, "--stop-on-nan --allow-nan --save u=u.npy")
            .contains("NaN or infinity in `u`")
    );
    assert_eq!(folder.array("u.npy")[0], f64::INFINITY);
    folder.refuses("--allow-nan --stop-on-nan --steps 1e15", 1, &["t = 3,"]);
    Folder::with("grid x = 8  field u = 1 / x  step { }").refuses(
        "--stop-on-nan",
        1,
        &["`u` at the start"],
    );
}

#[test]
fn a_mask_may_spread_through_any_arithmetic() {
    let steps = [
        "u = (u[x-1] + u[x+1] + u[y-1]) / 3 + land",
        "u = exp(-abs(u[x-1] + u[y+1] + land)) + sin(u)",
        "u += land  s = mean(u)  u -= s",
        "along x { u = min(u[x-1], land) + tanh(u) }",
    ];
    for step in steps {
        let folder = Folder::with(format!(
            "grid y = 9, x = 40  steps 600  field land  field u  scalar s  step {{ {step} }}"
        ));
        for value in [f64::NAN, f64::NEG_INFINITY] {
            with_mask(&folder, value);
            assert!(
                stderr_of(&folder, "--load land=land.npy").contains("NaN or infinity in `land`"),
                "{step}"
            );
        }
        folder.refuses(
            "--load land=land.npy --stop-on-nan",
            1,
            &["`land` at the start"],
        );
    }
}

#[test]
fn a_mask_hides_no_blow_up() {
    // A reduction loses the marks of NaNs, so only a trace can tell.
    for source in [
        SPIKE.to_owned(),
        SPIKE.replace("v += land + 1", "v += sum(land)"),
    ] {
        let folder = Folder::with(source);
        for value in [f64::NAN, f64::INFINITY] {
            with_mask(&folder, value);
            folder.refuses("--load land=land.npy", 1, SPIKE_PLACE);
        }
    }
    let folder = Folder::with(
        "grid y = 9, x = 40  steps 99  field land  field u\nstep { u = land + sqrt(50 - t + y) }",
    );
    with_mask(&folder, f64::NAN);
    folder.refuses(
        "--load land=land.npy",
        1,
        &["p.stencil:2: ", "t = 51,", "y = 0, x = 0"],
    );
}

#[test]
fn the_statement_that_made_it_is_named_and_not_one_that_passed_it_on() {
    let source = "grid x = 6  steps 9  field u = x  scalar s  points p = [[2]]  step {
        field harmless = 1 / x
        field guilty = DIVISION
        u = if x > 0 then harmless + guilty else 0
        SCALAR
    }";
    let case = |division: &str, scalar: &str| {
        Folder::with(
            source
                .replace("DIVISION", division)
                .replace("SCALAR", scalar),
        )
    };
    case("1 / (x + t - 9)", "").refuses(
        "",
        1,
        &["p.stencil:3: ", "t = 4,", "x = 5", "reached `u`"],
    );
    case("1", "s = log(3 - t)").refuses("", 1, &["p.stencil:5: ", "t = 3, in `s`"]);
    case("1", "s = sum(u / (t - 2))").refuses("--stop-on-nan", 1, &["p.stencil:5: ", "t = 2,"]);
    case("1", "u[@p] += 1 / (t - 8)").refuses("", 1, &["p.stencil:5: ", "t = 8,", "x = 2"]);
    assert_eq!(case("1", "").run("")["steps"], 9);
}

#[test]
fn an_until_that_meets_a_nan_says_where_it_was_made() {
    let in_a_loop = "grid x = 4  steps 9  field u = 1  step {
        for i in 0..3 {
            u *= 1e60
            until sum(u - u) > 1
        }
    }";
    Folder::with(in_a_loop).refuses(
        "",
        1,
        &["p.stencil:4: this `until`", "p.stencil:3: ", "t = 1,"],
    );
    let below = "grid x = 4  steps 9  field u  step {\nu = sqrt(2 - t + u * 0)\nrecord top = max(u) }  until top > 9";
    Folder::with(below).refuses("", 1, &["`top`", "p.stencil:2: ", "t = 3,"]);
}

#[test]
fn a_large_run_is_replayed_from_its_inputs() {
    let folder = Folder::with(
        "grid x = 2^19  precision f32  field u\nstep { u[x = 5] = 1 / (300 - t) + u }",
    );
    folder.refuses(
        "--steps 1e15 --time-block 1",
        1,
        &["p.stencil:2: ", "t = 300,", "x = 5"],
    );
    folder.refuses(
        "--steps 301 --checkpoint c.npz --checkpoint-every 200",
        1,
        &["t = 300,", "x = 5"],
    );
    folder.refuses(
        "--steps 301 --checkpoint c.npz --resume c.npz",
        1,
        &["t = 300,", "x = 5"],
    );
}

#[cfg(unix)]
#[test]
fn a_run_that_cannot_be_replayed_gives_the_command_that_does() {
    let folder = Folder::with("grid x = 2^19  steps 9  field u\nstep { u *= 1e100 }");
    folder.put("u.npy", ArrayD::ones(vec![1 << 19]).view());
    let run = |command: &str| {
        folder
            .script(&format!("cat u.npy | {command}"))
            .output()
            .unwrap()
    };
    let output = run("\"$0\" run p.stencil --load u=/dev/stdin --save u=out.npy");
    assert_failure(&output, 1, &["between t = 0 and t = 8", "--allow-nan"]);
    let stderr = String::from_utf8(output.stderr).unwrap();
    let command = stderr.lines().last().unwrap();
    assert!(!command.contains("--save"), "{command}");
    assert_failure(&run(command), 1, &["p.stencil:2: ", "t = 3,"]);
}

#[test]
fn a_gradient_of_a_run_that_blows_up_is_refused() {
    let folder = Folder::with(SPIKE);
    let command = "gradient p.stencil --steps 40 --sum v --wrt v=by_v.npy --save u=u.npy";
    assert_failure(&folder.output(command), 1, SPIKE_PLACE);
    assert_eq!(folder.names(), ["p.stencil"]);
    folder.stdout(&format!("{command} --allow-nan"));
    assert_eq!(folder.array("by_v.npy")[[0, 0]], 1.0);
}

#[test]
fn loops_that_run_out_of_passes_are_counted() {
    let source = "grid x = 4  steps 5  field u  step {
        for i in 0..3 { u += 1  until i >= t }
        for _ in 0..99 { u += 1 }
    }";
    let folder = Folder::with(source);
    for plan in ["", "--backend reference"] {
        assert_eq!(
            folder.run(plan)["exhausted_loops"],
            serde_json::json!([{ "line": 2, "count": 2 }])
        );
    }
    assert!(
        stderr_of(&folder, "")
            .contains("line 2 ran out of passes before its `until` held, 2 times")
    );
    assert!(folder.run("--steps 3").get("exhausted_loops").is_none());
}

#[test]
fn a_finite_checkpoint_outlives_the_run_that_blows_up() {
    let folder = Folder::with(UNSTABLE);
    folder.refuses("--checkpoint c.npz --checkpoint-every 1", 1, &["t = 3,"]);
    for flags in ["--resume c.npz --checkpoint-every 1", "--resume c.npz"] {
        let stderr = stderr_of(&folder, &format!("--checkpoint c.npz --allow-nan {flags}"));
        assert_eq!(
            stderr
                .matches("c.npz keeps its finite state of t = 3")
                .count(),
            1,
            "{stderr}"
        );
        assert_eq!(folder.run("--resume c.npz --steps 3")["steps"], 0);
    }
}

#[test]
fn a_mask_blocks_no_checkpoint() {
    let folder = Folder::with("grid x = 2  steps 5  field u  step { u += 2 }");
    folder.run("--checkpoint c.npz");
    std::fs::write(
        folder.path("p.stencil"),
        "grid x = 2  field land  field u  step { u += if t > 2 then land else 1 }",
    )
    .unwrap();
    folder.put("land.npy", array![0.0, f64::NAN].into_dyn().view());
    folder.run("--load land=land.npy --steps 2 --checkpoint c.npz --allow-nan");
    folder.run("--resume c.npz --steps 6 --checkpoint c.npz --checkpoint-every 1");
    assert_eq!(folder.run("--resume c.npz --steps 7")["steps"], 1);
}

#[test]
fn a_state_that_is_never_finite_is_checkpointed() {
    let folder = Folder::with("grid x = 8  steps 5  field far = 1 / x  field u  step { u += 1 }");
    folder.run("--checkpoint c.npz --checkpoint-every 2");
    assert_eq!(folder.run("--resume c.npz")["steps"], 0);
}

#[test]
fn must_converge_fails_after_saving_and_reporting() {
    let folder =
        Folder::with("grid x = 4  field u  step { u += 1  record top = max(u) }  until top > 4");
    assert_eq!(folder.run("--must-converge --steps 5")["converged"], true);
    let output = folder.output("run p.stencil --must-converge --steps 4 --save u=u.npy");
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8_lossy(&output.stderr).contains("by t = 4")
    );
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("not converged")
            && folder.array("u.npy")[0] == 4.0
    );
    Folder::with(UNSTABLE).refuses("--must-converge", 2, &["`until`"]);
}
