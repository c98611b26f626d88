//! The headers of SEG-Y: those that place traces when it is loaded, and those that are written.

use std::fs;

use ndarray::{Array, ArrayD};

use crate::Folder;

const SAMPLES: usize = 3;

/// A big-endian file of IEEE singles.
struct Segy {
    header: Vec<u8>,
    traces: Vec<Vec<u8>>,
    trailer: Vec<u8>,
}

fn put(header: &mut [u8], start: usize, bytes: &[u8]) {
    header[start..start + bytes.len()].copy_from_slice(bytes);
}

fn value(sample: usize, line: usize, trace: usize) -> f64 {
    (10_000 * sample + 100 * line + trace) as f64
}

fn cube(lines: usize, traces: usize) -> ArrayD<f64> {
    Array::from_shape_fn((SAMPLES, lines, traces), |(sample, line, trace)| {
        value(sample, line, trace)
    })
    .into_dyn()
}

fn text(start: &str) -> Vec<u8> {
    format!("{start:3200}").into_bytes()
}

impl Segy {
    /// Sorted by inline. `numbers` gives the inline and the crossline number of each line and trace.
    fn of_cube(lines: usize, traces: usize, numbers: impl Fn(i32, i32) -> [i32; 2]) -> Segy {
        let mut header = vec![0; 3600];
        put(&mut header, 3220, &(SAMPLES as u16).to_be_bytes());
        put(&mut header, 3224, &[0, 5]);
        let mut segy = Segy {
            header,
            traces: Vec::new(),
            trailer: Vec::new(),
        };
        for (line, trace) in ndarray::indices((lines, traces)) {
            let mut bytes = vec![0; 240];
            let [inline, crossline] = numbers(line as i32, trace as i32);
            put(&mut bytes, 114, &(SAMPLES as u16).to_be_bytes());
            put(&mut bytes, 188, &inline.to_be_bytes());
            put(&mut bytes, 192, &crossline.to_be_bytes());
            for sample in 0..SAMPLES {
                bytes.extend((value(sample, line, trace) as f32).to_be_bytes());
            }
            segy.traces.push(bytes);
        }
        segy
    }

    fn numbered(lines: usize, traces: usize) -> Segy {
        Segy::of_cube(lines, traces, |line, trace| [line + 1, 2 * trace - 3])
    }

    fn sort_by_crossline(&mut self) {
        self.traces
            .sort_by_key(|trace| i32::from_be_bytes(trace[192..196].try_into().unwrap()));
    }

    fn state_in_traces(&mut self, samples: impl Fn(u16) -> u16) {
        for (at, trace) in self.traces.iter_mut().enumerate() {
            put(trace, 114, &samples(at as u16).to_be_bytes());
        }
    }

    fn beside(&self, source: &str) -> Folder {
        let folder = Folder::with(source);
        fs::write(
            folder.path("u.sgy"),
            [&self.header[..], &self.traces.concat(), &self.trailer].concat(),
        )
        .unwrap();
        folder
    }

    fn beside_a_grid(&self, lines: usize, traces: usize) -> Folder {
        self.beside(&format!(
            "grid z = {SAMPLES}, y = {lines}, x = {traces}  field u  step {{ }}"
        ))
    }

    #[track_caller]
    fn loaded(&self, lines: usize, traces: usize) -> ArrayD<f64> {
        let folder = self.beside_a_grid(lines, traces);
        folder.run("--backend reference --load u=u.sgy --save u=u.npy");
        folder.array("u.npy")
    }

    #[track_caller]
    fn is_refused(&self, lines: usize, traces: usize, cause: &str) {
        self.beside_a_grid(lines, traces)
            .refuses("--load u=u.sgy", 1, &["u.sgy", cause]);
    }
}

#[test]
fn traces_are_placed_by_their_numbers_in_any_order() {
    for (lines, traces) in [(3, 2), (21, 10), (4, 4), (2, 6)] {
        let mut segy = Segy::numbered(lines, traces);
        assert_eq!(segy.loaded(lines, traces), cube(lines, traces));
        segy.sort_by_crossline();
        assert_eq!(segy.loaded(lines, traces), cube(lines, traces));
        segy.traces.reverse();
        segy.traces.swap(1, 4);
        assert_eq!(segy.loaded(lines, traces), cube(lines, traces));
    }
}

#[test]
fn a_cube_that_is_sorted_by_crossline_also_fits_crosslines_first() {
    let mut segy = Segy::numbered(2, 5);
    segy.sort_by_crossline();
    assert_eq!(segy.loaded(5, 2), cube(2, 5).permuted_axes(vec![0, 2, 1]));
}

#[test]
fn without_both_numbers_the_order_of_the_file_counts() {
    let numberings: [fn(i32, i32) -> [i32; 2]; 5] = [
        |_, _| [0, 0],
        |line, _| [line, 0],
        |_, trace| [7, trace],
        |line, trace| [line, 4 * line + trace],
        |line, trace| [4 * line + trace, 0],
    ];
    for numbers in numberings {
        assert_eq!(Segy::of_cube(3, 4, numbers).loaded(3, 4), cube(3, 4));
    }
}

#[test]
fn the_items_of_a_list_may_be_cubes() {
    let mut segy = Segy::numbered(2, 4);
    segy.traces.extend(segy.traces.clone().into_iter().rev());
    let folder = segy.beside("grid z = 3, y = 2, x = 4  field u = [0 * x for q in 0..2]  step { }");
    folder.run("--load u=u.sgy --save u=u.npy");
    assert_eq!(
        folder.array("u.npy"),
        cube(2, 4).broadcast(vec![2, 3, 2, 4]).unwrap()
    );
}

#[test]
fn a_cube_of_another_shape_is_refused() {
    Segy::numbered(2, 6).is_refused(3, 4, "2 lines of 6 traces");
    Segy::numbered(4, 3).is_refused(3, 4, "4 lines of 3 traces");
    Segy::numbered(1, 12).is_refused(3, 4, "1 line of 12 traces");
    Segy::of_cube(2, 6, |line, _| [line, 0]).is_refused(3, 4, "2 lines of 6 traces");
    Segy::of_cube(3, 4, |line, trace| [line, line + trace]).is_refused(3, 4, "unevenly");
}

#[test]
fn a_stale_count_of_samples_is_passed_over() {
    // A trace of 66 samples is as long as two of 3.
    for stale in [1000, 66] {
        let mut segy = Segy::numbered(2, 2);
        put(&mut segy.header, 3220, &u16::to_be_bytes(stale));
        assert_eq!(segy.loaded(2, 2), cube(2, 2));

        let mut segy = Segy::numbered(2, 2);
        segy.state_in_traces(|_| stale);
        assert_eq!(segy.loaded(2, 2), cube(2, 2));
        segy.state_in_traces(|at| 1975 * at + stale);
        assert_eq!(segy.loaded(2, 2), cube(2, 2));
    }
}

#[test]
fn traces_of_different_lengths_are_refused() {
    let mut segy = Segy::of_cube(2, 2, |_, _| [0, 0]);
    segy.state_in_traces(|at| [3, 3, 2, 4][usize::from(at)]);
    segy.traces[2].truncate(248);
    segy.traces[3].extend([0; 4]);
    segy.is_refused(2, 2, "trace 3 has 2");
}

#[test]
fn further_headers_are_skipped() {
    let with = |revision: [u8; 2], change: &dyn Fn(&mut Segy)| {
        let mut segy = Segy::numbered(2, 3);
        put(&mut segy.header, 3500, &revision);
        change(&mut segy);
        assert_eq!(segy.loaded(2, 3), cube(2, 3));
    };
    for count in [-1i16, 0, 2] {
        with([1, 0], &|segy| {
            put(&mut segy.header, 3504, &count.to_be_bytes());
            segy.header
                .extend([text("((SEG: Location Data))"), text("((SEG: EndText))")].concat());
        });
        // Before revision 1 the count means nothing.
        with([0, 0], &|segy| {
            put(&mut segy.header, 3504, &count.to_be_bytes())
        });
    }
    for (revision, count) in [([2, 0], [0, 0, 0, 2]), ([2, 1], [0, 2, 0, 1])] {
        with(revision, &|segy| {
            put(&mut segy.header, 3506, &count);
            for trace in &mut segy.traces {
                trace.splice(240..240, [7; 480]);
            }
        });
    }
    with([2, 0], &|segy| {
        put(&mut segy.header, 3520, &3700u64.to_be_bytes());
        segy.header.resize(3700, 1);
    });
    for count in [-1i32, 1] {
        with([2, 0], &|segy| {
            put(&mut segy.header, 3528, &count.to_be_bytes());
            segy.trailer = text("((SEG: EndText))");
        });
    }
}

#[test]
fn written_headers_have_positions_by_name_and_the_delay() {
    let long = |header: &[u8], start: usize| {
        i32::from_be_bytes(header[start..start + 4].try_into().unwrap())
    };
    let short =
        |header: &[u8], start: usize| i16::from_be_bytes([header[start], header[start + 1]]);
    for (grid, x_y_elevation) in [
        ("x = 9, z = 9", [150, 0, -200]),
        ("y = 9, x = 9", [200, 150, 0]),
    ] {
        let folder = Folder::with(format!(
            "grid {grid}  field u  points p = [[1.5, 2]]  step {{ record r = u[@p] }}"
        ));
        folder.run(
            "--steps 20 --save r=all.sgy --save r[t=10..]=late.sgy --save r[t=3..]=early.sgy --sample-interval 500us",
        );
        let header = &folder.bytes("all.sgy")[3600..];
        assert_eq!([80, 84, 40].map(|start| long(header, start)), x_y_elevation);
        for (file, delay_and_scale) in [
            ("all.sgy", [0, 1]),
            ("late.sgy", [5, 1]),
            ("early.sgy", [15, -10]),
        ] {
            let header = &folder.bytes(file)[3600..];
            assert_eq!(
                [short(header, 108), short(header, 214)],
                delay_and_scale,
                "{file}"
            );
        }
    }
}
