//! Runs that blow up or do not converge.

use crate::Folder;

/// `u` overflows in the fourth step.
const UNSTABLE: &str = "grid x = 8  steps 9  field calm = 1  field u = 1  step { u *= 1e100 }";

#[test]
fn a_small_run_stops_in_the_step_that_overflows() {
    let folder = Folder::with(UNSTABLE);
    folder.refuses("--stop-on-nan --steps 1e15 --save u=u.npy", 1, &["in `u` at t = 4\n"]);
    assert_eq!(folder.names(), ["p.stencil"]);
    assert_eq!(folder.run("--stop-on-nan --steps 3")["steps"], 3);
    Folder::with("grid x = 8  field u = 1 / x  step { }").refuses("--stop-on-nan", 1, &["`u` at the start"]);
}

#[test]
fn a_large_run_is_looked_at_now_and_then_and_at_its_end() {
    let folder = Folder::with("grid x = 2^22  precision f32  field u  step { u[x = 5] = 1 / (300 - t) + u }");
    folder.refuses("--stop-on-nan --steps 1e15 --time-block 1", 1, &["`u` at t = 512", "finite at t = 256"]);
    folder.refuses("--stop-on-nan --steps 301", 1, &["`u` at t = 301"]);
}

#[test]
fn a_finite_checkpoint_outlives_the_run_that_blows_up() {
    let folder = Folder::with(UNSTABLE);
    // The second run finds the file of the first.
    for flags in ["--checkpoint-every 1", "--resume c.npz --steps 9"] {
        let output = folder.output(&format!("run p.stencil --checkpoint c.npz {flags}"));
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && stderr.matches("c.npz keeps its finite state of t = 3").count() == 1,
            "{stderr}"
        );
        assert_eq!(folder.run("--resume c.npz --steps 3")["steps"], 0);
    }
}

#[test]
fn a_state_that_is_never_finite_is_checkpointed() {
    let folder = Folder::with("grid x = 8  steps 5  field far = 1 / x  field u  step { u += 1 }");
    folder.run("--checkpoint c.npz --checkpoint-every 2");
    assert_eq!(folder.run("--resume c.npz")["steps"], 0);
}

#[test]
fn must_converge_fails_after_saving_and_reporting() {
    let folder = Folder::with("grid x = 4  field u  step { u += 1  record top = max(u) }  until top > 4");
    assert_eq!(folder.run("--must-converge --steps 5")["converged"], true);
    let output = folder.output("run p.stencil --must-converge --steps 4 --save u=u.npy");
    assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("by t = 4"));
    assert!(String::from_utf8_lossy(&output.stdout).contains("not converged") && folder.array("u.npy")[0] == 4.0);
    Folder::with(UNSTABLE).refuses("--must-converge", 2, &["`until`"]);
}
