//! `stencilc gradient`.

use ndarray::{ArrayD, array};
use serde_json::Value;

use crate::{Folder, assert_failure};

const SHOT: &str = "
    grid y = 12, x = 18
    steps 40
    const radius = 1
    points gun = [[5.5, 8]]
    points ears = [[2, 3], [9.25, 14.5], [6, 6]]
    field speed = 1 + x / 50
    field roc = (0.4 * speed)^2
    field u
    field old
    step {
        let next = 2*u - old + roc * laplace(u, radius)
        old = u
        u = next
        u[@gun] += sin(t / 2)
        record traces = u[@ears]
    }";

impl Folder {
    #[track_caller]
    fn gradient(&self, flags: &str) -> Value {
        serde_json::from_str(&self.stdout(&format!("gradient p.stencil --json {flags}"))).unwrap()
    }

    #[track_caller]
    fn refuses_gradient(&self, flags: &str, status: i32, mentions: &[&str]) {
        assert_failure(
            &self.output(&format!("gradient p.stencil {flags}")),
            status,
            mentions,
        );
    }
}

#[test]
fn each_kind_of_term_and_of_start_value_has_its_derivative() {
    let source = "grid y = 2, x = 3  steps 2  scalar k = 3  field w[x] = k * x  field f = [1, 2]
        step { f *= w  record top = sum(f[1]) }";
    let folder = Folder::with(source);
    folder.put("rows.npy", array![1.0, 0.0].into_dyn().view());
    folder.put("k.npy", ndarray::arr0(1.0).into_dyn().view());
    let flags = "--sum f --dot top=rows.npy --fit k=k.npy --save f=end.npy";
    let report = folder.gradient(&format!(
        "{flags} --wrt k=by_k.npy --wrt w=by_w.npy --wrt f[1][y=0]=by_f.npy"
    ));
    assert_eq!(report["objective"], 270.0 + 36.0 + 2.0);
    assert_eq!(folder.array("end.npy").sum(), 270.0);
    assert_eq!(folder.array("by_w.npy"), array![4.0, 40.0, 76.0].into_dyn());
    assert_eq!(folder.array("by_k.npy")[[]], 40.0 + 2.0 * 76.0 + 2.0);
    assert_eq!(folder.array("by_f.npy"), array![0.0, 12.0, 42.0].into_dyn());
}

#[test]
fn less_memory_costs_steps_and_changes_no_bit() {
    let folder = Folder::with(SHOT);
    let recomputed = |flags: &str| {
        let report = folder.gradient(&format!("--sum traces --wrt speed=g.npy {flags}"));
        (
            report["measured"]["recomputed_steps"].as_u64().unwrap(),
            folder.bytes("g.npy"),
        )
    };
    let (least, some, all) = (
        recomputed("--memory 6912"),
        recomputed("--memory 30K --time-block 4"),
        recomputed(""),
    );
    assert!(
        least.0 > some.0 && some.0 > all.0,
        "{} {} {}",
        least.0,
        some.0,
        all.0
    );
    assert!(least.1 == all.1 && some.1 == all.1 && folder.array("g.npy").sum() != 0.0);
    folder.refuses_gradient("--sum traces --wrt speed=g.npy --memory 6911", 1, &["6912"]);
    // The program is linear in `u`, so its adjoint needs nothing of the run.
    assert_eq!(
        folder.gradient("--sum traces --wrt u=g.npy --memory 0")["measured"]["recomputed_steps"],
        0
    );
}

#[test]
fn data_comes_in_any_format_that_a_run_saves() {
    let folder = Folder::with(SHOT);
    folder.run("--save traces=d.npy --save traces=d.nc --save traces=d.csv --save traces=d.sgy --sample-interval 1ms");
    folder.put("turned.npy", folder.array("d.npy").t());
    for data in [
        "d.npy",
        "d.nc",
        "d.csv",
        "d.sgy",
        "turned.npy --transpose traces",
    ] {
        let misfit = folder.gradient(&format!(
            "--wrt speed=g.png --range 99% --fit traces={data}"
        ))["objective"]
            .as_f64();
        assert!(
            misfit.unwrap() <= if data == "d.sgy" { 1e-12 } else { 0.0 },
            "{data}: {misfit:?}"
        );
    }
    folder.refuses_gradient(
        "--wrt speed=g.npy --fit traces=turned.npy",
        1,
        &["(40, 3)", "--transpose traces"],
    );
}

#[test]
fn data_for_a_run_that_ends_early_has_its_rows() {
    let folder = Folder::with(
        "grid x = 4  steps 99  field u = 1  step { u *= 2  record top = max(u) }  until top > 7",
    );
    folder.put("three.npy", ArrayD::zeros(vec![3]).view());
    folder.put("four.npy", ArrayD::zeros(vec![4]).view());
    assert_eq!(
        folder.gradient("--fit top=three.npy --wrt u=g.npy")["objective"],
        42.0
    );
    assert_eq!(folder.array("g.npy"), ArrayD::from_elem(vec![4], 21.0));
    folder.refuses_gradient("--fit top=four.npy --wrt u=g.npy", 1, &["[4]", "3 steps"]);
}

#[test]
fn what_has_no_derivative_is_refused_by_name() {
    let folder = Folder::with(SHOT);
    folder.refuses_gradient("--sum u --wrt radius=g.npy", 1, &["constant", "`scalar`"]);
    folder.refuses_gradient("--sum u --wrt ears=g.npy", 1, &["positions"]);
    folder.refuses_gradient("--sum u --wrt traces=g.npy", 1, &["record"]);
    folder.refuses_gradient("--sum trace --wrt u=g.npy", 1, &["traces"]);
    folder.refuses_gradient("--sum u --wrt u=g.npy --wrt old=g.npy", 2, &["both"]);
    folder.refuses_gradient("--wrt u=g.npy", 2, &["--sum"]);
    assert_eq!(folder.names(), ["p.stencil"]);
}

#[test]
fn only_an_index_that_the_compiler_cannot_follow_is_scattered() {
    for (read, scatters) in [
        ("u[k = 2]", false),
        ("u[k + 1, x-1]", false),
        ("u[k = nk-1 - k]", false),
        ("u[x + u]", true),
    ] {
        let folder = Folder::with(format!(
            "grid x = 20  axis k = 5  field u[k, x]  boundary u: periodic  boundary u along k: periodic
             step {{ u += {read} }}"
        ));
        let adjoint = folder.stdout("emit p.stencil --stage program --sum u --wrt u");
        assert_eq!(adjoint.contains("Deposit"), scatters, "{adjoint}");
    }
}

#[test]
fn repeated_steps_check_the_indices_that_the_run_had() {
    // The tape needs nothing of `i`, which would leave the field if it went on from the end of the run.
    let folder = Folder::with(
        "grid x = 40  steps 30  field u = random(1)  field i  field seen  field ramp = x
         step { u = sin(u)  seen = ramp[x = i]  i += 1.25 }",
    );
    folder.gradient("--sum u --wrt u=all.npy");
    let report = folder.gradient("--sum u --wrt u=few.npy --memory 3K");
    assert!(report["measured"]["recomputed_steps"].as_u64().unwrap() > 0);
    assert_eq!(folder.bytes("few.npy"), folder.bytes("all.npy"));
}

#[test]
fn an_index_may_mix_a_point_with_its_corners() {
    let folder = Folder::with(
        "grid y = 2, x = 3  points p = [[1, 0.25]]  field py[p] = 0.5  field u = 4 * y  step { record r = u[y = py][@p] }",
    );
    folder.gradient("--sum r --wrt u=by_u.npy --wrt py=by_py.npy");
    assert_eq!(
        folder.array("by_u.npy"),
        array![[0.375, 0.125, 0.0], [0.375, 0.125, 0.0]].into_dyn()
    );
    assert_eq!(folder.array("by_py.npy"), array![4.0].into_dyn());
}

#[test]
fn the_adjoint_is_a_program_to_emit_and_explain() {
    let folder = Folder::with(SHOT);
    let text = folder.stdout("emit p.stencil --stage program --fit traces --wrt speed");
    assert!(
        text.contains("roc.adjoint") && text.contains("with t counting down"),
        "{text}"
    );
    assert!(
        !folder
            .stdout("emit p.stencil --stage program --sum u --wrt u")
            .contains("tape")
    );
    assert_ne!(
        folder.stdout("explain p.stencil --sum u --wrt speed"),
        folder.stdout("explain p.stencil")
    );
}

#[cfg(unix)]
#[test]
fn an_interrupt_writes_nothing() {
    use std::io::Read;

    let folder = Folder::with("grid y = 64, x = 64  steps 1e5  field u = 1  step { u = sin(u) }");
    // With room for two states, the way back would take hours.
    let mut command =
        folder.command("gradient p.stencil --sum u --wrt u=g.npy --save u=end.sgy --memory 64K");
    let mut child = command
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    // The warning about the sample interval shows that the command has begun.
    let stderr = child.stderr.as_mut().unwrap();
    stderr.read_exact(&mut [0]).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(500));
    // SAFETY: the child has not been waited for, so the number is still its own.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    assert_failure(&child.wait_with_output().unwrap(), 1, &["interrupted"]);
    assert_eq!(folder.names(), ["p.stencil"]);
}

#[test]
fn a_save_has_the_end_of_the_run_although_steps_were_done_again() {
    let folder = Folder::with(
        "grid x = 4096  steps 30  field u = random(1)  scalar k = 1
         step { u = k * sin(u[x-1] + u)  k *= 0.99  record top = max(u) }",
    );
    let saves = "--save u=u.npy --save k=k.npy --save top=top.npy";
    folder.run(saves);
    let files = ["u.npy", "k.npy", "top.npy"];
    let expected = files.map(|file| folder.bytes(file));
    for file in files {
        std::fs::remove_file(folder.path(file)).unwrap();
    }
    let report = folder.gradient(&format!("--sum top --wrt u=g.npy --memory 200K {saves}"));
    assert!(report["measured"]["recomputed_steps"].as_u64() > Some(0));
    assert_eq!(files.map(|file| folder.bytes(file)), expected);
}
