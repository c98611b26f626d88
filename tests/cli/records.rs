//! Records of lists, and along the grid's axes.

use ndarray::{Array, array};

use crate::Folder;

const DOUBLING: &str = "grid y = 3, x = 4  steps 2  points p = [[0, 1], [2, 2.5]]
    field u = 10 * y + x  field strip[y, x = 2..4] = u
    step {
        u *= 2
        record line = u[y = 1]
        record slope = (u[x+1] - u)[y = 1..3] * x
        record pair = [u[y = 0], u[y = 0, x-1], max(u)]
        record ends = [min(u + 1), u[y = 1, x = 2]] every 2
        record heard = [u[@p], -u[@p]]
        record inner = strip[y = 2] + u[y = 0]
    }";

#[test]
fn a_row_has_the_items_and_the_points_at_which_all_can_be_read() {
    let folder = Folder::with(DOUBLING);
    let names = ["line", "slope", "pair", "ends", "heard", "inner"];
    for plan in ["--backend reference", "--time-block 2"] {
        let saves = names
            .map(|name| format!("--save {name}={name}.npy"))
            .join(" ");
        folder.run(&format!("{plan} {saves}"));
        let [line, slope, pair, ends, heard, inner] =
            names.map(|name| folder.array(&format!("{name}.npy")));
        let growth = |row: usize| [2.0, 4.0][row];
        assert_eq!(
            line,
            Array::from_shape_fn((2, 4), |(t, x)| growth(t) * (10 + x) as f64).into_dyn()
        );
        assert_eq!(
            slope,
            Array::from_shape_fn((2, 2, 3), |(t, _, x)| growth(t) * x as f64).into_dyn()
        );
        let items = |(t, item, x): (usize, usize, usize)| growth(t) * [x + 1, x, 23][item] as f64;
        assert_eq!(pair, Array::from_shape_fn((2, 3, 3), items).into_dyn());
        assert_eq!(ends, array![[1.0, 48.0]].into_dyn());
        let samples = |(t, item, point): (usize, usize, usize)| {
            growth(t) * [1.0, -1.0][item] * [1.0, 22.5][point]
        };
        assert_eq!(heard, Array::from_shape_fn((2, 2, 2), samples).into_dyn());
        assert_eq!(inner, array![[26.0, 29.0], [30.0, 35.0]].into_dyn());
    }
}

#[test]
fn windows_and_files_have_the_true_indices() {
    let folder = Folder::with(DOUBLING);
    folder.run("--save pair[t=1..2,x=3]=pair.npy --save inner=inner.csv --save ends=ends.csv --save pair,slope=all.nc");
    assert_eq!(
        folder.array("pair.npy"),
        array![[12.0, 8.0, 92.0]].into_dyn()
    );
    assert_eq!(
        folder.bytes("inner.csv"),
        b"t,inner_2,inner_3\n0,26.0,29.0\n1,30.0,35.0\n"
    );
    assert_eq!(folder.bytes("ends.csv"), b"t,ends_0,ends_1\n1,1.0,48.0\n");
    folder.refuses("--save inner[x=0]=a.npy", 1, &["from 2 to 3"]);
    folder.refuses("--save heard=a.csv", 1, &["3 axes"]);
    folder.refuses("--load line.points=pair.npy", 1, &["`line.points`"]);
}

#[test]
fn a_checkpoint_keeps_the_rows() {
    let folder = Folder::with(DOUBLING);
    folder.run("--save pair=whole.npy");
    folder.run("--steps 1 --checkpoint state.npz");
    folder.run("--resume state.npz --steps 2 --save pair=resumed.npy --verify");
    assert_eq!(folder.bytes("resumed.npy"), folder.bytes("whole.npy"));
}

#[test]
fn each_item_and_point_has_its_own_weight() {
    let source = "grid y = 2, x = 3  field u = 1 + x + 3 * y  step { record r = [u[y = 1]^2, 1 / u[y = 0, x = 1]] }";
    let folder = Folder::with(source);
    folder.put(
        "w.npy",
        array![[[1.0, 2.0, 3.0], [4.0, 8.0, 16.0]]]
            .view()
            .into_dyn(),
    );
    folder.stdout("gradient p.stencil --dot r=w.npy --wrt u=by_u.npy");
    assert_eq!(
        folder.array("by_u.npy"),
        array![[0.0, -7.0, 0.0], [8.0, 20.0, 36.0]].into_dyn()
    );
}
