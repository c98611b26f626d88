//! Fields with fewer axes, with data axes and over points: their start values, files and checkpoints.

use std::fs::File;

use ndarray::{Array, Axis, array, s};
use serde_json::json;
use stencilc_files::npz;

use crate::Folder;

const ENSEMBLE: &str = "grid y = 3, x = 4  steps 4  axis m = 5  points p = [[1, 0.5], [2, 3]]
    field u[m, y, x] = 100 * m + 10 * y + x  field rate[m] = m  field top[x]  field held[m, p]
    step { u += rate  top = max(u along m, y)  held += u[@p]  record zonal = mean(u along x)  record each = sum(held along p) }";

#[test]
fn windows_cut_data_axes() {
    let folder = Folder::with(ENSEMBLE);
    let report = folder.run(
        "--save u=u.npy --save u[m=3]=one.csv --save u[m=1..3,y=2]=some.npy --save top=top.npy \
         --save held[m=4]=held.npy --save zonal[t=3..,m=2]=zonal.csv --save each[m=3..]=each.csv",
    );
    let u = Array::from_shape_fn((5, 3, 4), |(m, y, x)| (104 * m + 10 * y + x) as f64);
    assert_eq!(folder.array("u.npy"), u.clone().into_dyn());
    assert!(
        folder
            .bytes("one.csv")
            .starts_with(b"312.0,313.0,314.0,315.0\n322.0,")
    );
    assert_eq!(
        folder.array("some.npy"),
        u.slice(s![1..3, 2, ..]).into_dyn()
    );
    assert_eq!(folder.array("top.npy"), u.slice(s![4, 2, ..]).into_dyn());
    assert_eq!(folder.array("held.npy"), array![1682.0, 1732.0].into_dyn());
    assert_eq!(
        folder.bytes("zonal.csv"),
        b"t,zonal_0,zonal_1,zonal_2\n3,209.5,219.5,229.5\n"
    );
    assert!(
        folder
            .bytes("each.csv")
            .starts_with(b"t,each_3,each_4\n0,639.5,841.5\n")
    );
    assert_eq!(report["fields"]["u"]["mean"], u.mean().unwrap());
    assert_eq!(
        report["fields"]["rate"],
        json!({"min": 0.0, "max": 4.0, "mean": 2.0})
    );
    assert_eq!(report["fields"].as_object().unwrap().len(), 4);

    folder.refuses("--save u[m=5]=a.npy", 1, &["from 0 to 4"]);
    folder.refuses("--save u=a.csv", 1, &["3 axes", "`u[m=0]`"]);
    folder.refuses("--load u=top.npy", 1, &["(5, 3, 4), over m, y, x"]);
    folder.refuses("-D nm=16000000 --size 1000", 1, &["not enough memory"]);
}

#[test]
fn a_checkpoint_has_every_layer_and_knows_the_size_of_an_axis() {
    let folder = Folder::with(ENSEMBLE);
    folder.put(
        "p.npy",
        array![[0.0, 0.0], [0.5, 1.0], [2.0, 2.5]].into_dyn().view(),
    );
    folder.run("-D nm=3 --load p=p.npy --checkpoint whole.npz");
    folder.run("-D nm=3 --load p=p.npy --checkpoint parts.npz --steps 1");
    folder.refuses("--resume parts.npz", 1, &["axis m = 3", "axis m = 5"]);
    folder.run(
        "-D nm=3 --resume parts.npz --checkpoint parts.npz --steps 4 --verify --save held=held.npy",
    );
    assert_eq!(folder.bytes("parts.npz"), folder.bytes("whole.npz"));
    assert_eq!(folder.array("held.npy").shape(), [3, 3]);
}

#[test]
fn start_values_reduce_sample_and_look_up() {
    let folder = Folder::with(
        "grid y = 3, x = 4  axis k = 2  points p = [[1, 0.5], [0.5, 3]]  const c = [5, 7, 11, 13]
         field u[k, y, x]  field ramp[x] = x^2
         field columns[k, x] = sum(u along y)  field rows[y] = mean(u[x+1] along k, x)  field most[k] = max(u along y, x)
         field heard = u[@p]  field sloped[p] = ramp[@p]  field both[k] = sum(heard along p)  scalar all = sum(u)
         field flipped[y, x] = u[k = 1, x = nx-1 - x]  field between[k] = ramp[x = k + 1.5]  field listed[x] = c[nx-1 - x]
         field swapped[k] = most[k = 1 - k]
         step { }",
    );
    let u = Array::from_shape_fn((2, 3, 4), |(k, y, x)| (100 * k + 10 * y + x) as f64);
    folder.put("u.npy", u.view().into_dyn());
    folder.put(
        "p.npy",
        array![[1.0, 0.5], [0.5, 3.0], [2.0, 1.5]].into_dyn().view(),
    );
    let start_of = |name: &str| {
        folder.run(&format!(
            "--load u=u.npy --load p=p.npy --save {name}=out.npy"
        ));
        folder.array("out.npy")
    };
    assert_eq!(start_of("columns"), u.sum_axis(Axis(1)).into_dyn());
    assert_eq!(start_of("rows"), array![52.0, 62.0, 72.0].into_dyn());
    assert_eq!(start_of("most"), array![23.0, 123.0].into_dyn());
    assert_eq!(
        start_of("heard"),
        array![[10.5, 8.0, 21.5], [110.5, 108.0, 121.5]].into_dyn()
    );
    assert_eq!(start_of("sloped"), array![0.5, 9.0, 2.5].into_dyn());
    assert_eq!(start_of("both"), array![40.0, 340.0].into_dyn());
    assert_eq!(start_of("all")[[]], u.sum());
    assert_eq!(start_of("flipped"), u.slice(s![1, .., ..;-1]).into_dyn());
    assert_eq!(start_of("between"), array![2.5, 6.5].into_dyn());
    assert_eq!(start_of("listed"), array![13.0, 11.0, 7.0, 5.0].into_dyn());
    assert_eq!(start_of("swapped"), array![123.0, 23.0].into_dyn());
}

#[test]
fn a_table_over_t_reduces_and_looks_up_in_each_step() {
    let folder = Folder::with(
        "grid y = 2, x = 3  steps 5  axis k = 3  field level[k] = k^2  field g = x + y
         field forcing[t] = level[k = t / 2]  field push[t, k, x] = t * sum(g along y) + k  field u[k, y, x]
         step { u += forcing + push }",
    );
    folder.run(
        "--verify --time-block 2 --save forcing=forcing.npy --save push=push.npy --save u=u.npy",
    );
    assert_eq!(
        folder.array("forcing.npy"),
        array![0.0, 0.5, 1.0, 2.5, 4.0].into_dyn()
    );
    let push = Array::from_shape_fn((5, 3, 3), |(t, k, x)| ((2 * x + 1) * t + k) as f64);
    assert_eq!(folder.array("push.npy"), push.view().into_dyn());
    assert_eq!(
        folder.array("u.npy").slice(s![.., 1, ..]),
        push.sum_axis(Axis(0)) + 8.0
    );
    folder.refuses("--steps 6", 1, &["p.stencil:2", "k = 2.5", "t = 5"]);
}

#[test]
fn a_bad_index_in_a_start_value_names_the_first_point() {
    let folder = Folder::with(
        "grid y = 100, x = 100  axis k = 2  field u\nfield v[k, y, x] = u[x = x + k * y / 2]\nstep { }",
    );
    for threads in [1, 3] {
        let flags = format!("--threads {threads}");
        folder.refuses(
            &flags,
            1,
            &["p.stencil:2", "`x = 99.5`", "k = 1, y = 1, x = 99"],
        );
    }
}

#[test]
fn each_member_starts_with_its_own_random_numbers() {
    let folder = Folder::with(
        "grid x = 50  axis m = 4  points p = [[1], [2]]
         field u[m, x] = random(1)  field each[m] = random(1)  field kick[m, p] = normal(1)  step { }",
    );
    for name in ["u", "each", "kick"] {
        folder.run(&format!("--save {name}=four.npy"));
        folder.run(&format!("-D nm=2 --save {name}=two.npy"));
        let four = folder.array("four.npy");
        assert_eq!(
            four.slice_axis(Axis(0), (0..2).into()),
            folder.array("two.npy")
        );
        let mut bits: Vec<u64> = four.iter().map(|value| value.to_bits()).collect();
        bits.sort_unstable();
        bits.dedup();
        assert_eq!(bits.len(), four.len(), "{name}");
    }
}

#[test]
fn a_part_of_a_start_value_is_kept_only_while_something_reads_it() {
    let folder = Folder::with(
        "grid y = 2, x = 3  steps 4  const c = [1, 2, 4]  field u = x  scalar top = max(u)
         field once[x] = sum(u[x = u] along y)  field push[t, x] = t * sum(u along y)
         step { u += push + once + c[x] + top }",
    );
    folder.run("--save u=whole.npy");
    folder.run("--steps 2 --checkpoint state.npz");
    let archive = npz::Reader::new(File::open(folder.path("state.npz")).unwrap()).unwrap();
    let mut hidden = archive.names();
    hidden.retain(|name| name.contains('.') && !name.starts_with("stencilc."));
    // The reductions in `top` and in `push`.
    assert_eq!(hidden.len(), 2, "{hidden:?}");
    folder.run("--resume state.npz --steps 4 --save u=resumed.npy");
    assert_eq!(folder.bytes("resumed.npy"), folder.bytes("whole.npy"));

    folder.put("once.npy", array![1.0, 2.0, 3.0].into_dyn().view());
    folder.refuses("--load u=whole.npy", 1, &["p.stencil:2", "computed index"]);
    folder.run("--load u=whole.npy --load once=once.npy");
}

#[test]
fn a_blow_up_names_the_axes_of_its_field() {
    for (axes, divisor, place) in [
        ("x", "x + t - 7", "x = 4"),
        ("k, y, x", "k + t - 5", "k = 2, y = 0, x = 0"),
        ("k, p", "k + p + t - 6", "k = 2, p = 1"),
    ] {
        let folder = Folder::with(format!(
            "grid y = 4, x = 5  steps 5  axis k = 3  points p = [[0, 0], [1, 1]]
             field u[{axes}] = 1  step {{ u /= {divisor} }}"
        ));
        folder.refuses("", 1, &[&format!("t = 3, first at {place}, in `u`")]);
    }
}

#[test]
fn the_hidden_fields_and_scalars_of_a_checkpoint_have_different_names() {
    let folder = Folder::with(
        "grid y = 2, x = 3  field u = x  field push[t, x] = t * sum(u along y)
         scalar s = sum(u) + min(u) + max(u) + sum(u^2) + sum(u^3)  step { u += push + s }",
    );
    folder.run("--steps 1 --checkpoint state.npz");
    let report = folder.run("--resume state.npz --steps 2");
    assert_eq!(report["fields"]["u"]["max"], 2.0 + 2.0 * 36.0 + 4.0);
}
