//! Gradients through loops with an `until`.

use ndarray::ArrayD;
use serde_json::Value;

use crate::{Folder, assert_failure};

/// Each step solves `u - 5 k laplace(u) = the old u + f`. The loop is on line 5.
const CONJUGATE_GRADIENTS: &str =
    "grid y = 12, x = 12  steps 3  field f = SOURCE  field u  scalar k = 1
    fn apply(v) = v - 5 * k * laplace(v, 1)
    step {
        field r = u + f - apply(u)  field p = r  scalar rr = sum(r^2)
        for i in 0..1000 {
            until rr < 1e-20
            let q = apply(p)  let alpha = rr / sum(p * q)
            u += alpha * p  r -= alpha * q
            let next = sum(r^2)  p = r + next / rr * p  rr = next
        }
    }";

/// The same equation, solved to rounding by passes that have the solution's derivative.
const JACOBI: &str = "grid y = 12, x = 12  steps 3  field f = SOURCE  field u  scalar k = 1
    step { field b = u + f  for _ in 0..600 { u += (b - u + 5 * k * laplace(u, 1)) / (1 + 20 * k) } }";

const ARCHES: &str = "sin(pi * x / 11) * sin(pi * y / 11)";

fn folder(program: &str, source: &str) -> Folder {
    let folder = Folder::with(program.replace("SOURCE", source));
    let weights = ArrayD::from_shape_fn(vec![12, 12], |at| {
        ((at[0] * 12 + at[1]).pow(2) as f64).sin()
    });
    folder.put("w.npy", weights.view());
    folder
}

#[track_caller]
fn assert_solution_is_differentiated(source: &str, by: &str) {
    let [found, exact] = [CONJUGATE_GRADIENTS, JACOBI].map(|program| {
        let folder = folder(program, source);
        folder.stdout(&format!(
            "gradient p.stencil --dot u=w.npy --wrt {by}=g.npy"
        ));
        folder.array("g.npy")
    });
    let largest = |array: &ArrayD<f64>| array.fold(0.0, |most: f64, value| most.max(value.abs()));
    assert!(
        largest(&(&found - &exact)) < 1e-3 * largest(&exact),
        "{source}: {found} {exact}"
    );
}

#[track_caller]
fn assert_refused(folder: &Folder, flags: &str, mentions: &[&str]) {
    assert_failure(
        &folder.output(&format!("gradient p.stencil {flags}")),
        1,
        &[mentions, &["`solver`"]].concat(),
    );
    assert!(!folder.path("g.npy").exists());
}

#[test]
fn conjugate_gradients_on_rough_data_have_the_derivative_of_the_solution() {
    assert_solution_is_differentiated("random(1)", "f");
    assert_solution_is_differentiated("random(1)", "k");
    // This derivative is as smooth as the data.
    assert_solution_is_differentiated(ARCHES, "k");
}

#[test]
fn on_smooth_data_they_are_refused() {
    for source in ["1", ARCHES, &format!("1e6 * {ARCHES}")] {
        assert_refused(
            &folder(CONJUGATE_GRADIENTS, source),
            "--dot u=w.npy --wrt f=g.npy",
            &["p.stencil:5", "`f`"],
        );
    }
    // A small move of `f` is below the tolerance, so the loop makes the same single pass.
    let loose = CONJUGATE_GRADIENTS
        .replace("1e-20", "1e-6")
        .replace("field u ", &format!("field u = {ARCHES} "));
    assert_refused(
        &folder(&loose, "1e-9"),
        "--dot u=w.npy --wrt f=g.npy",
        &["p.stencil:5"],
    );
}

#[test]
fn so_is_a_solve_whose_tolerance_is_too_loose_for_three_digits() {
    let loose = CONJUGATE_GRADIENTS.replace("1e-20", "1e-2");
    for source in ["random(1)", "if x == 5 and y == 8 then 1 else 0"] {
        assert_refused(
            &folder(&loose, source),
            "--dot u=w.npy --wrt f=g.npy",
            &["p.stencil:5", "tolerance"],
        );
    }
}

#[test]
fn a_solve_that_ends_at_once_is_refused() {
    assert_refused(
        &folder(CONJUGATE_GRADIENTS, "0"),
        "--sum u --wrt f=g.npy",
        &["p.stencil:5", "t = 0", "no pass"],
    );
}

#[test]
fn so_is_a_pressure_solve_for_fluid_at_rest() {
    let projection = Folder::with(include_str!("../../examples/projection.stencil"));
    assert_refused(
        &projection,
        "--size 12x12 --steps 1 --sum p --wrt u=g.npy",
        &["p.stencil:", "this loop"],
    );
}

#[test]
fn so_are_steps_that_are_the_passes_of_a_solve() {
    let program = "grid y = 12, x = 12  steps 500  field f = SOURCE  field u
        field r = f + laplace(u, 1)  field p = r  scalar rr = sum(r^2)
        step {
            let q = -laplace(p, 1)  let alpha = rr / sum(p * q)  u += alpha * p  r -= alpha * q
            let next = sum(r^2)  p = r + next / rr * p  rr = next
        }
        until rr < 1e-20";
    assert_refused(
        &folder(program, ARCHES),
        "--dot u=w.npy --wrt f=g.npy",
        &["p.stencil:7", "`until`"],
    );
    folder(program, "random(1)").stdout("gradient p.stencil --dot u=w.npy --wrt f=g.npy");
}

fn recomputed_steps(folder: &Folder, flags: &str) -> u64 {
    let report: Value =
        serde_json::from_str(&folder.stdout(&format!("gradient p.stencil --json {flags}")))
            .unwrap();
    report["measured"]["recomputed_steps"].as_u64().unwrap()
}

#[test]
fn other_loops_keep_the_derivative_as_they_ran_and_are_not_run_again() {
    let jacobi = Folder::with(
        "grid x = 3  field f  field u  step { for _ in 0..9 { until max(abs(f - u)) < 1e-9  u += (f - u) / 2 } }",
    );
    assert_eq!(recomputed_steps(&jacobi, "--sum u --wrt f=g.npy"), 0);
    assert_eq!(jacobi.array("g.npy").sum(), 0.0);

    let burgers = Folder::with(
        "grid x = 40  steps 999  field u = 2 + sin(2 * pi * x / nx)  boundary u: periodic  scalar time
         step { let dt = min(0.8 / max(abs(u)), 5 - time)  u -= dt * (u^2 - u[x-1]^2) / 2  time += dt }
         until time >= 5",
    );
    assert_eq!(recomputed_steps(&burgers, "--sum u --wrt u=g.npy"), 0);
    assert!(
        burgers
            .array("g.npy")
            .iter()
            .all(|slope| (slope - 1.0).abs() < 1e-12)
    );
}

#[test]
fn a_loop_whose_tape_does_not_fit_is_repeated_only_a_few_times() {
    for body in [
        "for i in 0..4000 { u = sin(u + u[x-1]) / 2 + 1 / (1 + i) }",
        "field w = u  for i in 0..5000 { until i + sum(u) > 4000  w = cos(w[x+1] * u)  u += (w - u) / 999 }",
        "for j in 0..4 { field w = u^2  if j != 1 { for _ in 0..1300 { u += sin(w - u[x+1]) / 999 } } }",
    ] {
        let folder = Folder::with(format!(
            "grid x = 128  steps 2  field u = random(1)  step {{ {body} }}"
        ));
        assert_eq!(recomputed_steps(&folder, "--sum u --wrt u=all.npy"), 0);
        // The budget holds 40 fields, so starting each window from the step's start would take over 100 steps.
        let steps = recomputed_steps(&folder, "--sum u --wrt u=g.npy --memory 40K");
        assert!((2..=16).contains(&steps), "{body}: {steps}");
        assert_eq!(folder.bytes("g.npy"), folder.bytes("all.npy"), "{body}");
    }
}
