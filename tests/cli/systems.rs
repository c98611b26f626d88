//! Scalars and lists of fields in flags, files and reports.

use std::fs;

use ndarray::{Array, ArrayD, Axis, arr0, s};
use serde_json::json;

use crate::Folder;

const SYSTEM: &str = include_str!("../data/system.stencil");

fn start() -> ArrayD<f64> {
    Array::from_shape_fn((3, 5, 6), |(q, y, x)| (100 * q + 10 * y + x) as f64).into_dyn()
}

#[test]
fn a_scalar_is_defined_loaded_saved_and_reported_in_f64() {
    let folder = Folder::with(SYSTEM);
    let report = folder.run("--steps 0 -D rate=1/3 --save rate=rate.npy --save rate=rate.csv");
    assert_eq!(report["scalars"], json!({"rate": 1.0 / 3.0, "total": 0.0}));
    assert_eq!(folder.array("rate.npy"), arr0(1.0 / 3.0).into_dyn());
    assert_eq!(folder.bytes("rate.csv"), b"0.3333333333333333\n");

    folder.put("rate.npy", arr0(92.0).into_dyn().view());
    assert_eq!(
        folder.run("--steps 0 --load rate=rate.npy")["fields"]["scale"]["max"],
        2.0
    );
    let text = folder.stdout("run p.stencil --load rate=rate.npy --verify");
    assert!(
        text.contains("scalar") && text.contains("f[2]") && !text.contains(".start"),
        "{text}"
    );
}

#[test]
fn a_list_has_one_more_axis_first() {
    let folder = Folder::with(SYSTEM);
    folder.run(
        "--steps 0 --save f=f.npy --save f[1]=item.npy --save f[y=2]=cut.npy --save f[2][x=1]=line.npy --save f=f.png \
         --save f[1]=item.png --save f[x=0]=f.csv --save f=f.vti",
    );
    assert_eq!(folder.array("f.npy"), start());
    assert_eq!(folder.array("item.npy"), start().index_axis(Axis(0), 1));
    assert_eq!(folder.array("cut.npy"), start().index_axis(Axis(1), 2));
    assert_eq!(
        folder.array("line.npy"),
        start().slice(s![2, .., 1]).into_dyn()
    );
    assert_eq!(folder.bytes("f.png"), folder.bytes("item.png"));
    assert!(
        folder
            .bytes("f.csv")
            .starts_with(b"0.0,10.0,20.0,30.0,40.0\n100.0,")
    );
    assert!(
        String::from_utf8_lossy(&folder.bytes("f.vti")).contains(r#"WholeExtent="0 5 0 4 0 2""#)
    );

    folder.run("--steps 3 --every 2 --save push=push{t}.npy");
    assert_eq!(
        folder.array("push2.npy"),
        ndarray::array![[0.0, 1.0], [0.0, 2.0]].into_dyn()
    );
}

#[test]
fn a_list_loads_whole_or_by_item() {
    let folder = Folder::with(SYSTEM);
    let mut expected = -start();
    folder.put("f.npy", expected.view());
    folder.put("item.npy", ArrayD::ones(vec![5, 6]).view());
    folder.run("--steps 0 --load f=f.npy --load f[1]=item.npy --save f=f.npy");
    expected.index_axis_mut(Axis(0), 1).fill(1.0);
    assert_eq!(folder.array("f.npy"), expected);
}

#[test]
fn a_checkpoint_holds_scalars_and_lists() {
    let folder = Folder::with(SYSTEM);
    folder.put("total.npy", arr0(7.0).into_dyn().view());
    folder.put("push.npy", ArrayD::ones(vec![2, 9]).view());
    for inputs in ["--load total=total.npy", "--load push=push.npy"] {
        let whole = folder.run(&format!("{inputs} --save f=whole.npy"));
        folder.run(&format!("{inputs} --steps 3 --checkpoint c.npz"));
        assert_eq!(
            folder.run("--resume c.npz --steps 8 --save f=f.npy --verify")["scalars"],
            whole["scalars"]
        );
        assert_eq!(folder.bytes("f.npy"), folder.bytes("whole.npy"));
    }
    folder.refuses(
        "--resume c.npz -D rate=2",
        1,
        &["scalar rate = 0.1", "scalar rate = 2"],
    );
}

#[test]
fn version_1_with_scalars_and_lists_still_loads() {
    let folder = Folder::with(SYSTEM);
    fs::write(
        folder.path("c.npz"),
        include_bytes!("../data/checkpoint-1-system.npz"),
    )
    .unwrap();
    assert_eq!(
        folder.run("--strict --resume c.npz --steps 8")["scalars"],
        folder.run("--strict")["scalars"]
    );
}

#[test]
fn mistakes_name_the_way_out() {
    let folder = Folder::with(SYSTEM);
    folder.put("two.npy", ArrayD::zeros(vec![2]).view());
    for (flags, mention) in [
        ("--load rate=two.npy", "one number"),
        ("--load f=two.npy", "(3, 5, 6)"),
        ("--load push[0]=two.npy", "as a whole"),
        ("--save f[3]=a.npy", "`f[0]` to `f[2]`"),
        ("--save f=a.csv", "`f[0]`"),
        ("--save scale[1]=a.npy", "no list"),
        ("--save rate[x=1]=a.npy", "is a scalar"),
        ("--save total.start=a.npy", "scale, f, push, rate, total"),
    ] {
        folder.refuses(flags, 1, &[mention]);
    }
}

#[test]
fn a_scalar_that_is_not_finite_counts_as_a_field_does() {
    let folder = Folder::with("grid x = 4  steps 9  field u  scalar a = 1  step { a *= 1e100 }");
    folder.refuses("", 1, &["at t = 3, in `a`"]);
    folder.run("--allow-nan --checkpoint c.npz --checkpoint-every 1");
    assert_eq!(folder.run("--resume c.npz --steps 3")["steps"], 0);
}

#[test]
fn a_step_that_fails_half_way_is_not_saved() {
    let source = "grid x = 4  steps 9  field u = 2\nstep { u -= 1  for _ in 0..3 {\nuntil sum(u) / sum(u) < 2 } }";
    let folder = Folder::with(source);
    folder.refuses(
        "--checkpoint c.npz --checkpoint-every 1 --save u=u.npy",
        1,
        &["p.stencil:3: ", "NaN at t = 1"],
    );
    assert_eq!(folder.names(), ["c.npz", "p.stencil"]);
    assert_eq!(
        folder.run("--resume c.npz --steps 1")["fields"]["u"]["max"],
        1.0
    );
}
