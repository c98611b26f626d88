//! Tables and raw values, and our own files read back. The Python tests have most files that other libraries wrote.

use std::fs;

use ndarray::{Array2, ArrayD, array};

use crate::{Folder, SHOT};

const PLANE: &str = "grid y = 2, x = 3  field u  step { }";
const LINE: &str = "grid x = 3  field u  step { }";

fn plane() -> Array2<f64> {
    array![[1.5, -2.25, 3000.0], [4.0, 0.005, -6.0]]
}

impl Folder {
    /// `u`, from a file with these contents. Flags may follow its name.
    #[track_caller]
    fn loaded(&self, file: &str, contents: impl AsRef<[u8]>) -> ArrayD<f64> {
        fs::write(self.path(file.split([':', ' ']).next().unwrap()), contents).unwrap();
        self.run(&format!(
            "--backend reference --load u={file} --save u=u.npy"
        ));
        self.array("u.npy")
    }

    #[track_caller]
    fn refuses_file(&self, file: &str, contents: impl AsRef<[u8]>, mentions: &[&str]) {
        let name = file.split([':', ' ']).next().unwrap();
        fs::write(self.path(name), contents).unwrap();
        self.refuses(
            &format!("--load u={file}"),
            1,
            &[&[name], mentions].concat(),
        );
    }
}

#[test]
fn a_table_gives_one_field_however_it_is_saved() {
    let folder = Folder::with(PLANE);
    for text in [
        "1.5,-2.25,3000\n4,0.005,-6",
        "1.5, -2.25, 3000,\r4, 0.005, -6,\r",
        "\u{feff}Survey 7,,\r\n,,\r\na,b,c\r\n1.5,-2.25,3000\r\n,,\r\n4,0.005,-6\r\n,,\r\nSource: wells,,\r\n",
        "\"1.5\",\"-2.25\",\"3,000\"\n\"4\",\"0.005\",\"-6\"\n",
        "sep=;\n1,5;-2,25;3.000\n4;0,005;-6\n",
        "\"1,5\",\"-2,25\",3000\n4,\"0,005\",-6\n",
        "1.5\t\u{2212}2.25\t3e3\n4\t.005\t-6\n\n",
        "! by Fortran\n  0.15D+01 -0.225D+01  0.3D+04\n  0.4d1  0.5-002 -6.  # last\n",
        ",0,1,2\n0,1.5,-2.25,3000\n1,4,0.005,-6\n",
        "\"a\" \"b\" \"c\"\n\"1\" 1.5 -2.25 3000\n\"2\" 4 0.005 -6\n",
        "Well 1\t1,5\t-2,25\t3 000\nB\t4\t0,005\t-6\nTotal\t5,5\t-2,245\t2 994\n",
        "1.5 -2.25\t3000\n4\t0.005 -6\n",
        ",,,\n,1.5,-2.25,3000\n,4,0.005,-6\n",
        "site,a,b,c\nnorth,1.5,-2.25,3000\nsouth,4,0.005,-6\n",
    ] {
        assert_eq!(folder.loaded("u.CSV", text), plane().into_dyn(), "{text}");
    }
    let wide = "\u{feff}1.5\t-2.25\t3000\r\n4\t0.005\t-6\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    assert_eq!(
        folder.loaded("u.txt", wide.collect::<Vec<_>>()),
        plane().into_dyn()
    );
    assert_eq!(
        folder.loaded("u.dat --transpose u", "1.5 4\n-2.25 0.005\n3000 -6\n"),
        plane().into_dyn()
    );
}

#[test]
fn a_line_is_a_row_or_a_column() {
    let folder = Folder::with(LINE);
    for (file, text) in [
        ("u.txt", "7.5 2 -3.25"),
        ("u.txt", "amplitude\n7.5\n2\n-3.25\n"),
        ("u.csv", "7,5\n2\n-3,25\n"),
        ("u.csv", "Time (s),value\n0,7.5\n0.1,2\n0.2,-3.25\n"),
        ("u.csv", "T,time\n7.5,0\n2,0.1\n-3.25,0.2\n"),
        ("u.csv", "v,U\n0,7.5\n0,2\n0,-3.25\n"),
        ("u.csv:v", "v,u\n7.5,0\n2,0\n-3.25,0\n"),
    ] {
        assert_eq!(
            folder.loaded(file, text),
            array![7.5, 2.0, -3.25].into_dyn(),
            "{text}"
        );
    }
    folder.refuses_file(
        "u.csv",
        "0,5\n1,25\n2,75\n",
        &["ambiguous", "decimal commas"],
    );
    folder.refuses_file(
        "u.csv",
        "time,value\n0,\n1,\n2,\n",
        &["no values", "column 1"],
    );
}

const POINTS: &str =
    "grid z = 9, x = 9  field u = 10*z + x  points rec = [[0, 0]]  step { record r = u[@rec] }";

impl Folder {
    /// What the points of this table see of `POINTS`.
    #[track_caller]
    fn seen_by(&self, table: &str, flags: &str) -> Vec<f64> {
        fs::write(self.path("p.csv"), table).unwrap();
        self.run(&format!(
            "--backend reference --load rec=p.csv --save r=r.npy {flags}"
        ));
        self.array("r.npy").into_iter().collect()
    }
}

#[test]
fn headings_give_points_their_order() {
    let folder = Folder::with(POINTS);
    for text in [
        "1,2\n3,4.5\n",
        "X;Z\n2;1\n4,5;3\n",
        "id,x (m),gain,z (m)\nA1,2,9,1\nA2,4.5,9,3\n",
        "# x z\n2 1\n4.5 3",
        "# receivers along x, every 10 m\n1,2\n3,4.5\n",
        "x_m,z_m,vel_x,vel_z\n2,1,0,0\n4.5,3,0,0\n",
        "src_x,src_z,rec_x,rec_z\n0,0,2,1\n0,0,4.5,3\n",
        "index,x,height\n7,2,1\n8,4.5,3\n",
    ] {
        assert_eq!(folder.seen_by(text, ""), [12.0, 34.5], "{text}");
    }
    for header in [
        "rec_x,rec_z",
        "SourceX,SourceZ",
        "GroupX,Elevation",
        "Receiver X (m),Receiver Depth (m)",
        "XCoord,ZCoord",
        "pos.x,pos.z",
        "Position (x),Position (z)",
        "x-position,z-position",
        "gx,gz",
        "sx,sy",
        "XREC,ZREC",
        "x0,z0",
        "offset,depth",
        "Easting,Depth",
        "col,row",
    ] {
        assert_eq!(
            folder.seen_by(&format!("{header}\n2,1\n4.5,3\n"), ""),
            [12.0, 34.5],
            "{header}"
        );
    }
    assert_eq!(
        folder.seen_by("x,2,4.5\nz,1,3\n", "--transpose rec"),
        [12.0, 34.5]
    );
}

#[test]
fn a_header_of_numbers_is_no_point() {
    let folder = Folder::with(POINTS);
    for text in [
        "0,1\n1.0,2.0\n3.0,4.5\n",
        "# my points\n0;1\n1,0;2,0\n3,0;4,5\n",
        ",0,1\n0,1,2\n1,3,4.5\n",
    ] {
        assert_eq!(folder.seen_by(text, ""), [12.0, 34.5], "{text}");
    }
    for text in ["0,1\n1,2\n", "z,x\n0,1\n1.0,2.0\n", "0.0,1\n1.0,2.0\n"] {
        assert_eq!(folder.seen_by(text, ""), [1.0, 12.0], "{text}");
    }
    let wavelet = Folder::with("grid x = 1  field u[t]  step { }");
    assert_eq!(
        wavelet.loaded("u.txt", "0\n0.5\n1\n"),
        array![0.0, 0.5, 1.0].into_dyn()
    );
    wavelet.refuses_file("u.txt", "0\n0.5\n1.0\n", &["line 1 is ambiguous"]);
    assert_eq!(
        Folder::with(LINE).loaded("u.csv", "0\n0.5\n1.0\n2.5\n"),
        array![0.5, 1.0, 2.5].into_dyn()
    );
}

#[test]
fn points_with_two_readings_are_refused() {
    let folder = Folder::with(POINTS);
    for (text, cause) in [
        ("0,1\n1,2\n3,4.5\n", "line 1 is ambiguous"),
        (
            "SourceX,SourceZ,GroupX,GroupZ\n1,2,3,4\n",
            "columns 2 and 4",
        ),
        ("id,x\n1,2\n", "no column is named `z`"),
        ("x_z,b\n1,2\n", "names two axes"),
    ] {
        fs::write(folder.path("p.csv"), text).unwrap();
        folder.refuses("--load rec=p.csv", 1, &["p.csv", cause]);
    }
}

#[test]
fn an_array_or_a_column_may_be_named_like_a_type() {
    let folder = Folder::with("grid x = 3  field u7 = 7  field u8 = 8 + x  field u  step { }");
    folder.run("--checkpoint all.npz");
    let expected = array![8.0, 9.0, 10.0].into_dyn();
    assert_eq!(folder.loaded("u.npz:u8", folder.bytes("all.npz")), expected);
    for file in ["u.csv:u8", "u.dat:u8"] {
        assert_eq!(folder.loaded(file, "u7,u8\n7,8\n7,9\n7,10\n"), expected);
    }
    assert_eq!(
        folder.loaded("u.dat:u8", "123"),
        array![49.0, 50.0, 51.0].into_dyn()
    );

    // Any number of bytes would fit along `t`.
    let wavelet = Folder::with("grid x = 1  field u[t]  step { }");
    wavelet.refuses_file("u.npz:i8", folder.bytes("all.npz"), &["no array `i8`"]);
    wavelet.refuses_file("u.npy:f32", folder.bytes("u.npy"), &["its own type"]);
    wavelet.refuses_file("u.csv:f32", "1.5\n2.5\n", &["no column `f32`"]);
}

#[test]
fn a_faulty_table_is_refused_with_the_place_and_the_cause() {
    let folder = Folder::with(PLANE);
    for (text, mentions) in [
        ("1,2,3\n4,,6\n", &["line 2, column 2", "empty"][..]),
        ("1,2,3\n4,5\n", &["line 2, column 3"]),
        ("# note\n1,2,3\n4,#N/A,6\n", &["line 3, column 2", "#N/A"]),
        ("1.500;2.250;3.125\n4;5;6\n", &["line 1", "ambiguous"]),
        ("1.5;2;3\n4;5,5;6\n", &["decimal point", "decimal comma"]),
        ("1,4\n2,5\n3,6\n", &["(3, 2)", "(2, 3)", "--transpose u"]),
        ("a,b,c\n", &["no row of numbers"]),
        ("", &["empty"]),
        ("\0\0\x01\0", &["not text", "u.csv:f32"]),
    ] {
        folder.refuses_file("u.csv", text, mentions);
    }
}

#[test]
fn raw_values_need_a_type_and_the_right_size() {
    let folder = Folder::with(PLANE);
    let big: Vec<u8> = plane()
        .iter()
        .flat_map(|value| value.to_be_bytes())
        .collect();
    assert_eq!(folder.loaded("u.csv:f64be", &big), plane().into_dyn());
    let traces: Vec<u8> = [1i16, -4, 2, -5, 3, -6]
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect();
    assert_eq!(
        folder.loaded("vp:i16 --transpose u", traces),
        array![[1.0, 2.0, 3.0], [-4.0, -5.0, -6.0]].into_dyn()
    );
    folder.refuses_file("u.bin:f32", &big, &["48 bytes", "24 bytes"]);
    folder.refuses_file("u.RAW", &big, &["u.RAW:f32"]);
    folder.refuses_file("u.bin:f33", &big, &["`f33` is no type"]);
}

#[test]
fn npy_is_known_by_its_contents_and_may_have_extra_axes() {
    let folder = Folder::with(PLANE);
    folder.put(
        "in.npy",
        plane()
            .into_shape_with_order((1, 2, 1, 3))
            .unwrap()
            .into_dyn()
            .view(),
    );
    for name in ["u.csv", "u.bin", "u.png", "u"] {
        assert_eq!(
            folder.loaded(name, folder.bytes("in.npy")),
            plane().into_dyn(),
            "{name}"
        );
    }
}

#[test]
fn our_own_files_load_back() {
    let shot = Folder::with(SHOT);
    let reader =
        Folder::with("precision f32  grid x = 2  points p = [[0], [1]]  field w[t, p]  step { }");
    shot.run("--save u=u.npy --save shot=shot.npy");
    for ending in ["csv", "nc", "sgy"] {
        shot.run(&format!("--save u=u.{ending} --save shot=shot.{ending}"));
        shot.run(&format!("--steps 0 --load u=u.{ending} --save u=back.npy"));
        assert_eq!(shot.bytes("back.npy"), shot.bytes("u.npy"), "{ending}");
        fs::write(
            reader.path(&format!("w.{ending}")),
            shot.bytes(&format!("shot.{ending}")),
        )
        .unwrap();
        reader.run(&format!("--load w=w.{ending} --save w=w.npy"));
        assert_eq!(reader.bytes("w.npy"), shot.bytes("shot.npy"), "{ending}");
    }
}

/// `data/edge_chunks.py` wrote the file.
#[test]
fn hdf5_chunks_at_the_edges_may_skip_their_filters() {
    let folder = Folder::with("grid y = 5, x = 8  field u  step { }");
    let expected = Array2::from_shape_fn((5, 8), |(y, x)| (8 * y + x) as f64 / 7.0);
    let contents = include_bytes!("../data/edge_chunks.h5");
    for header in ["old", "new"] {
        for name in ["shuffled", "packed", "grown", "filtered"] {
            let found = folder.loaded(&format!("u.h5:{header}_{name}"), contents);
            assert_eq!(found, expected.clone().into_dyn(), "{header}_{name}");
        }
    }
}
