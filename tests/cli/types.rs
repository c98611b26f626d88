//! Fields of each stored type, in files and checkpoints.

use ndarray::{ArrayD, array};
use serde_json::json;

use crate::Folder;

const EVERY_TYPE: &str = "precision f32  grid y = 2, x = 3  steps 4
    field byte: u8  field short: i16  field half: f16  field brain: bf16  field single  field double: f64
    step { byte += 1  short -= 1  half *= 1.1  brain *= 1.1  single *= 1.1  double += 0.1 }";
const NAMES: [&str; 6] = ["byte", "short", "half", "brain", "single", "double"];

/// One flag for each field, with `NAME` replaced.
fn for_each_field(flag: &str) -> String {
    NAMES.map(|name| flag.replace("NAME", name)).join(" ")
}

fn awkward() -> ArrayD<f64> {
    let just_past_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
    array![[just_past_a_tie, 2.5, -32767.0], [255.5, 0.1, 40000.0]].into_dyn()
}

fn has(bytes: &[u8], text: &str) -> bool {
    bytes
        .windows(text.len())
        .any(|window| window == text.as_bytes())
}

fn loaded() -> Folder {
    let folder = Folder::with(EVERY_TYPE);
    folder.put("in.npy", awkward().view());
    let loads = for_each_field("--load NAME=in.npy");
    folder.run(&format!(
        "--steps 0 {loads} {}",
        for_each_field("--save NAME=NAME.npy")
    ));
    folder
}

#[test]
fn loading_rounds_once_and_saving_keeps_the_type() {
    let folder = loaded();
    let values = |name: &str| folder.array(&format!("{name}.npy"));
    assert_eq!(
        values("byte"),
        array![[1.0, 2.0, 0.0], [255.0, 0.0, 255.0]].into_dyn()
    );
    assert_eq!(
        values("short"),
        array![[1.0, 2.0, -32767.0], [256.0, 0.0, 32767.0]].into_dyn()
    );
    assert_eq!(values("half")[[0, 0]], 1.0 + 2f64.powi(-10));
    assert_eq!(values("brain")[[1, 2]], 39936.0);
    assert_eq!(values("double"), awkward());
    for (name, descr) in NAMES
        .into_iter()
        .zip(["|u1", "<i2", "<f2", "<f4", "<f4", "<f8"])
    {
        assert!(has(&folder.bytes(&format!("{name}.npy")), descr), "{name}");
    }
    let declared = folder.stdout("check p.stencil --json");
    let declared: serde_json::Value = serde_json::from_str(&declared).unwrap();
    assert_eq!(
        declared["types"],
        json!({"byte": "u8", "short": "i16", "half": "f16", "brain": "bf16", "single": "f32", "double": "f64"})
    );
}

#[test]
fn each_type_comes_back_from_each_format() {
    let folder = loaded();
    let loads = for_each_field("--load NAME=NAME.npy");
    for ending in ["nc", "csv"] {
        let saves = for_each_field(&format!("--save NAME=NAME.{ending}"));
        folder.run(&format!("--steps 0 {loads} {saves}"));
        let loads = for_each_field(&format!("--load NAME=NAME.{ending}"));
        folder.run(&format!(
            "--steps 0 {loads} {}",
            for_each_field("--save NAME=NAME_again.npy")
        ));
        for name in NAMES {
            assert_eq!(
                folder.bytes(&format!("{name}_again.npy")),
                folder.bytes(&format!("{name}.npy")),
                "{name}.{ending}"
            );
        }
    }
    assert_eq!(folder.bytes("byte.csv"), b"1,2,0\n255,0,255\n");

    folder.run(&format!(
        "--steps 0 {loads} {}",
        for_each_field("--save NAME=NAME.vti --save NAME=all.zarr")
    ));
    for (name, kind) in NAMES
        .into_iter()
        .zip(["UInt8", "Int16", "Float32", "Float32", "Float32", "Float64"])
    {
        assert!(
            has(
                &folder.bytes(&format!("{name}.vti")),
                &format!("type=\"{kind}\"")
            ),
            "{name}"
        );
        let chunk = folder.bytes(&format!("all.zarr/{name}/0.0"));
        assert!(
            folder.bytes(&format!("{name}.npy")).ends_with(&chunk),
            "{name}"
        );
    }
}

#[test]
fn pictures_movies_and_traces_show_the_values_whatever_their_type() {
    let files = |stated: &str| {
        let folder = Folder::with(format!(
            "grid y = 3, x = 5  steps 4  field u: {stated} = x * y  step {{ u += x }}"
        ));
        folder.run("--every 2 --save u=u.gif --save u=u.png --save u=u.sgy --sample-interval 1ms");
        ["u.gif", "u.png", "u.sgy"].map(|name| folder.bytes(name))
    };
    let expected = files("f64");
    for stated in ["u8", "i16", "f16", "bf16", "f32"] {
        assert!(files(stated) == expected, "{stated}");
    }
}

#[test]
fn a_checkpoint_and_its_frames_go_on_in_each_type() {
    let folder = loaded();
    let loads = for_each_field("--load NAME=in.npy");
    let saves = |stem: &str| format!("--allow-nan --every 1 --save {}={stem}.nc", NAMES.join(","));
    folder.run(&format!(
        "{loads} {} --checkpoint whole.npz",
        saves("whole")
    ));
    folder.run(&format!(
        "{loads} {} --steps 2 --checkpoint parts.npz",
        saves("parts")
    ));
    folder.run(&format!(
        "--resume parts.npz {} --steps 4 --checkpoint parts.npz --verify",
        saves("parts")
    ));
    assert_eq!(folder.bytes("parts.nc"), folder.bytes("whole.nc"));
    assert_eq!(folder.bytes("parts.npz"), folder.bytes("whole.npz"));
}

#[test]
fn an_overflow_of_half_precision_is_a_blow_up_and_a_mask_is_none() {
    let folder = Folder::with("grid x = 4  steps 20  field u: f16 = x\nstep { u *= 2 }");
    folder.refuses("", 1, &["p.stencil:2", "t = 14", "x = 2", "`u`"]);

    let folder = Folder::with(
        "grid x = 40  steps 300  field u: f16  field v  step { u = (u[x-1] + u[x+1]) / 2  v = u }",
    );
    let mut masked = ArrayD::zeros(vec![40]);
    masked[[20]] = f64::NAN;
    folder.put("u.npy", masked.view());
    let report = folder.run("--load u=u.npy");
    assert!(report["fields"]["v"]["max"].is_null());
}
