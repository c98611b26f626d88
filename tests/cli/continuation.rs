//! `--start` with what an earlier run saved.

use ndarray::array;

use crate::Folder;

#[test]
fn what_no_step_assigns_is_not_remade_from_a_later_state() {
    for (declarations, fixed) in [
        ("field base = u", "base"),
        ("field base = u[x+1]", "base"),
        ("scalar base = sum(u)", "base"),
        ("field base = x / max(u)", "base"),
        ("field base = clock", "base"),
        ("field base[t] = t * u[x=1]", "base"),
        ("field old = u  field base = old", "base"),
        (
            "field all = [q * u for q in 1..3]  field base = all[1]",
            "all",
        ),
    ] {
        let assignment = if declarations.contains("old") {
            "old = u"
        } else {
            ""
        };
        let folder = Folder::with(format!(
            "grid x = 3  field u = 1 + x  scalar clock = 1  {declarations}
             step {{ {assignment}  u += base  clock += 1 }}"
        ));
        folder.run("--steps 7 --save u=whole.npy --save base=base.npy");
        folder.run(&format!(
            "--steps 4 --save u=u.npy --save clock=clock.npy --save {fixed}=fixed.npy"
        ));
        let later =
            "--steps 3 --start 4 --load u=u.npy --load clock=clock.npy --save u=continued.npy";
        folder.refuses(later, 1, &[&format!("load `{fixed}"), "step 4"]);
        let file = if fixed == "base" {
            "base.npy"
        } else {
            "fixed.npy"
        };
        folder.run(&format!("{later} --load {fixed}={file}"));
        assert_eq!(
            folder.bytes("continued.npy"),
            folder.bytes("whole.npy"),
            "{declarations}"
        );
    }
}

#[test]
fn other_start_values_still_see_what_is_loaded() {
    let folder = Folder::with(
        "grid x = 2  field speed  field square = speed^2  field u  field old = u  step { old += u  u += square }",
    );
    folder.put("in.npy", array![2.0, 3.0].into_dyn().view());
    folder.run("--start 4 --load speed=in.npy --load u=in.npy --save u=u.npy --save old=old.npy");
    assert_eq!(folder.array("u.npy"), array![6.0, 12.0].into_dyn());
    assert_eq!(folder.array("old.npy"), array![4.0, 6.0].into_dyn());

    let folder = Folder::with("grid x = 2  field u  field base = u  step { u += base }");
    folder.put("in.npy", array![2.0, 3.0].into_dyn().view());
    folder.run("--start 0 --load u=in.npy --save u=u.npy");
    assert_eq!(folder.array("u.npy"), array![4.0, 6.0].into_dyn());
}
