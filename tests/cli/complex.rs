//! Complex fields, lists, scalars and records in files.

use ndarray::array;
use stencilc_files::npy;

use crate::Folder;

const TURNING: &str = "grid y = 2, x = 3  steps 4  points p = [[1, 2]]
    field z = x + 1j * y  field f = [z, 2]  field u  scalar s = 1 + 2j
    step { z *= 1j  f += z  s *= 2  u = abs(z)  record heard = z[@p]  record total = sum(z) every 2 }";

impl Folder {
    /// Asserts the whole file: its type, its shape, and the parts of each number in turn.
    #[track_caller]
    fn assert_complex(&self, name: &str, shape: &[usize], parts: &[f64]) {
        let mut header = Vec::new();
        npy::write_header(&mut header, "<c16", shape).unwrap();
        let bytes = self.bytes(name);
        let (numbers, rest) = bytes.strip_prefix(&header[..]).unwrap().as_chunks();
        let numbers: Vec<f64> = numbers.iter().copied().map(f64::from_le_bytes).collect();
        assert_eq!((&numbers[..], rest.len()), (parts, 0));
    }
}

#[test]
fn each_kind_is_saved_as_complex_numbers() {
    let folder = Folder::with(TURNING);
    let report = folder.run(
        "--save z[y=1]=z.npy --save f[y=1,x=2]=f.npy --save s=s.npy --save heard=heard.npy --save total=total.npy \
         --save f[0].imag=part.npy --save z[y=0,x=1]=z_{t}.npy --every 2",
    );
    folder.assert_complex("z.npy", &[3], &[0.0, 1.0, 1.0, 1.0, 2.0, 1.0]);
    folder.assert_complex("f.npy", &[2], &[2.0, 1.0, 2.0, 0.0]);
    folder.assert_complex("s.npy", &[], &[16.0, 32.0]);
    folder.assert_complex(
        "heard.npy",
        &[4, 1],
        &[-1.0, 2.0, -2.0, -1.0, 1.0, -2.0, 2.0, 1.0],
    );
    folder.assert_complex("total.npy", &[2], &[-6.0, -3.0, 6.0, 3.0]);
    folder.assert_complex("z_2.npy", &[], &[-1.0, 0.0]);
    assert_eq!(
        folder.array("part.npy"),
        array![[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]].into_dyn()
    );
    assert_eq!(report["scalars"]["s.imag"], 32.0);
    assert_eq!(report["fields"]["z.real"]["max"], 2.0);
}

#[test]
fn a_run_goes_on_from_its_files_and_from_a_checkpoint() {
    let folder = Folder::with(TURNING);
    let results = |flags: &str| {
        folder.run(&format!(
            "{flags} --save z=end.npy --save f=list.npy --save s=scalar.npy"
        ));
        ["end.npy", "list.npy", "scalar.npy"].map(|name| folder.bytes(name))
    };
    let whole = results("");
    folder.run("--steps 1 --save z=z.npy --save f=f.npy --save s=s.npy --save z,f=both.nc --checkpoint state.npz");
    let rest = "--start 1 --steps 3 --load s=s.npy";
    assert_eq!(
        results(&format!("{rest} --load z=z.npy --load f=f.npy")),
        whole
    );
    let parts =
        "--load z.real=both.nc --load z.imag=both.nc --load f.real=both.nc --load f.imag=both.nc";
    assert_eq!(results(&format!("{rest} {parts}")), whole);
    assert_eq!(results("--resume state.npz --steps 4"), whole);
}

#[test]
fn a_zarr_store_grows_by_complex_frames() {
    let folder = Folder::with(TURNING);
    let flags = "--save z[y=1],u=out.zarr --every 1 --checkpoint state.npz";
    folder.run(&format!("--steps 1 {flags}"));
    folder.run(&format!("--steps 2 --resume state.npz {flags}"));
    let array: serde_json::Value =
        serde_json::from_slice(&folder.bytes("out.zarr/z/.zarray")).unwrap();
    assert_eq!(array["dtype"], "<c16");
    let frames = array["shape"][0].as_u64().unwrap();
    let last = folder.bytes(&format!("out.zarr/z/{}.0", frames - 1));
    let parts: Vec<f64> = last
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(f64::from_le_bytes)
        .collect();
    assert_eq!(parts, [0.0, -1.0, -1.0, -1.0, -2.0, -1.0]);
    assert!(frames >= 2);
}

#[test]
fn a_real_file_has_the_imaginary_part_0() {
    let folder = Folder::with(TURNING);
    folder.put(
        "real.npy",
        array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]].view().into_dyn(),
    );
    folder.run("--steps 0 --load z=real.npy --save z[x=2]=z.npy -D s=3j --save s=s.npy --save heard=heard.npy");
    folder.assert_complex("z.npy", &[2], &[3.0, 0.0, 6.0, 0.0]);
    folder.assert_complex("s.npy", &[], &[0.0, 3.0]);
    folder.assert_complex("heard.npy", &[0, 1], &[]);
}

#[test]
fn what_is_real_takes_only_a_part() {
    let folder = Folder::with(TURNING);
    folder.run("--save z=z.npy --save u=u.npy");
    folder.refuses("--load u=z.npy", 1, &["complex", "`u` is real"]);
    folder.refuses("--load z.real=z.npy", 1, &["complex", "`z.real` is real"]);
    folder.refuses(
        "--load z=z.npy --load z.imag=u.npy",
        1,
        &["`z.imag` is loaded twice"],
    );
    folder.refuses("--save z=z.png", 1, &["complex", "`z.real`"]);
    folder.refuses("--save u.real=u.png", 1, &["no field", "`u.real`"]);
}

#[test]
fn a_fit_takes_squared_magnitudes_and_gives_complex_derivatives() {
    let folder = Folder::with("grid x = 2  field z = x + 1j  scalar s = 2j  step { z *= s }");
    folder.run("-D s=1j --save z=data.npy");
    // The residual is `1j * z`, which is -1 and -1 + 1j.
    let report = folder
        .stdout("gradient p.stencil --json --fit z=data.npy --wrt z=by_z.npy --wrt s=by_s.npy");
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["objective"], 1.5);
    folder.assert_complex("by_z.npy", &[2], &[0.0, 2.0, 2.0, 2.0]);
    folder.assert_complex("by_s.npy", &[], &[0.0, 3.0]);
}
