//! The results of Stengel, Treibig, Hager and Wellein (arXiv 1410.5010), from source text to `explain --json`.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::Folder;
use super::explain::{JACOBI, LONGRANGE, PAPER, UXX, near};

const SUM: &str = include_str!("../../examples/sum.stencil");
const ALL: RangeInclusive<usize> = 1..=8;

/// The ECM tuple, the lines on each link, T_ECM, the MLUP/s of one core and the cores that saturate memory.
type Row = (&'static str, [u8; 3], f64, f64, u64);

/// Gives the loop nest's figures at the first thread count.
#[track_caller]
fn check(
    folder: &Folder,
    flags: &str,
    threads: RangeInclusive<usize>,
    (ecm, lines, cycles, mlups, cores): Row,
) -> Value {
    let on = |threads: usize| {
        let explanation = folder.explain(&format!("{PAPER} --threads {threads} {flags}"));
        let [nest] = &explanation["sweeps"].as_array().unwrap()[..] else {
            panic!("not one loop nest")
        };
        assert_eq!(nest["ecm"], ecm, "{flags} on {threads} threads");
        assert_eq!(
            (&nest["lines"], &nest["saturation_cores"]),
            (&json!(lines.map(f64::from)), &json!(cores))
        );
        near(&nest["cycles"][3], cycles, 0.005);
        near(&nest["single_core_mlups"], mlups, 0.05);
        let together = (threads as f64 * mlups).min(40e3 / nest["bytes_per_lup"].as_f64().unwrap());
        near(&nest["scaling"][threads - 1]["mlups"], together, 0.5);
        // A whole step also has row ends, barriers and shares that are not quite even.
        near(
            &explanation["predicted"]["mlups"],
            together,
            0.02 * together,
        );
        nest.clone()
    };
    threads.map(on).collect::<Vec<_>>().swap_remove(0)
}

#[test]
fn daxpy() {
    let folder = Folder::with(include_str!("../../examples/daxpy.stencil"));
    let nest = check(
        &folder,
        "--size 1e8",
        ALL,
        ("{4 || 4 | 6 | 6 | 12.96}", [3, 3, 3], 28.96, 745.9, 3),
    );
    [4.0, 10.0, 16.0]
        .into_iter()
        .enumerate()
        .for_each(|(level, cycles)| near(&nest["cycles"][level], cycles, 0.0));
}

#[test]
fn sums() {
    let folder = Folder::with(SUM);
    let slow = folder
        .stdout("machine --machine snb")
        .replace("clock_ghz = 2.7", "clock_ghz = 1.6")
        .replace("4.32", "2.56");
    std::fs::write(folder.path("slow.toml"), slow).unwrap();
    for (flags, ecm, cycles, mlups, cores) in [
        ("--in-core 24,4", "{24 || 4 | 2 | 2 | 4.32}", 24.0, 900.0, 6),
        (
            "--in-core 24,4 --machine slow.toml",
            "{24 || 4 | 2 | 2 | 2.56}",
            24.0,
            533.3,
            10,
        ),
        ("--in-core 8,4", "{8 || 4 | 2 | 2 | 4.32}", 12.32, 1753.2, 3),
        ("--in-core 4,2", "{4 || 2 | 2 | 2 | 4.32}", 10.32, 2093.0, 3),
        ("--in-core 2,2", "{2 || 2 | 2 | 2 | 4.32}", 10.32, 2093.0, 3),
        // The paper's sums have one addition a term. Ours has six, which make it independent of order.
        ("", "{12 || 6 | 2 | 2 | 4.32}", 14.32, 1508.4, 4),
    ] {
        check(
            &folder,
            &format!("--size 1e8 {flags}"),
            ALL,
            (ecm, [1, 1, 1], cycles, mlups, cores),
        );
    }
}

#[test]
fn triad() {
    let folder = Folder::with(include_str!("../../examples/triad.stencil"));
    let nest = check(
        &folder,
        "--size 1e8",
        ALL,
        ("{84 || 6 | 10 | 10 | 21.6}", [5, 5, 5], 84.0, 257.1, 4),
    );
    assert_eq!(nest["roofline_mlups"], nest["single_core_mlups"]);
}

#[test]
fn jacobi() {
    for (size, row, cache, bytes) in [
        (
            "20000x400",
            ("{6 || 8 | 6 | 6 | 12.96}", [3, 3, 3], 32.96, 655.3, 3),
            json!("L1"),
            24.0,
        ),
        (
            "10000x3000",
            ("{6 || 8 | 10 | 6 | 12.96}", [5, 3, 3], 36.96, 584.4, 3),
            json!("L2"),
            24.0,
        ),
        (
            "2000x30000",
            ("{6 || 8 | 10 | 10 | 12.96}", [5, 5, 3], 40.96, 527.3, 4),
            json!("L3"),
            24.0,
        ),
        (
            "100x1000000",
            ("{6 || 8 | 10 | 10 | 21.6}", [5, 5, 5], 49.6, 435.5, 3),
            Value::Null,
            40.0,
        ),
    ] {
        let nest = check(&Folder::with(JACOBI), &format!("--size {size}"), ALL, row);
        assert_eq!(
            (&nest["layer_condition"], &nest["unit"]),
            (&cache, &json!(8))
        );
        near(&nest["bytes_per_lup"], bytes, 0.0);
        near(&nest["q"], bytes / 32.0, 0.0);
        near(&nest["roofline_mlups"], 40e3 / bytes, 0.01);
        let widest: Vec<_> = (0..3)
            .map(|cache| &nest["layer_conditions"][cache]["largest_extent"])
            .collect();
        assert_eq!(widest, [512, 4096, 327680]);
    }
}

#[test]
fn uxx() {
    let no_divide = &UXX.replace("dth / d", "dth * d");
    for (source, flags, ecm, cycles, mlups) in [
        (
            UXX,
            "--in-core 84,38",
            "{84 || 38 | 20 | 20 | 25.92}",
            103.92,
            207.9,
        ),
        (
            UXX,
            "--in-core 45,38 --precision f32",
            "{45 || 38 | 20 | 20 | 25.92}",
            103.92,
            415.7,
        ),
        (
            no_divide,
            "--in-core 41,38",
            "{41 || 38 | 20 | 20 | 25.92}",
            103.92,
            207.9,
        ),
        (UXX, "", "{84 || 34 | 20 | 20 | 25.92}", 99.92, 216.2),
    ] {
        check(
            &Folder::with(source),
            &format!("--size 400x120x120 {flags}"),
            ALL,
            (ecm, [10, 10, 6], cycles, mlups, 4),
        );
    }
    let counted = |source, flags| {
        Folder::with(source).explain(&format!("{PAPER} {flags}"))["sweeps"][0]["t_ol"].clone()
    };
    assert_eq!(
        [
            counted(UXX, "--precision f32"),
            counted(no_divide, ""),
            counted(UXX, "--machine ivb")
        ],
        [56.0, 30.0, 56.0]
    );
}

#[test]
fn longrange() {
    let folder = Folder::with(LONGRANGE);
    let check = |flags: &str, threads, row| {
        check(
            &folder,
            &format!("--size 400x160x160 {flags}"),
            threads,
            row,
        )
    };
    let nest = check(
        "--in-core 68,62",
        ALL,
        (
            "{68 || 62 | 24 | 24 | 17.28}",
            [12, 12, 4],
            127.28,
            339.4,
            8,
        ),
    );
    assert_eq!(nest["roofline_saturation_cores"], 4);
    check(
        "--in-core 34,31",
        ALL,
        ("{34 || 31 | 24 | 24 | 17.28}", [12, 12, 4], 96.28, 448.7, 6),
    );
    check(
        "",
        ALL,
        (
            "{52 || 54 | 24 | 24 | 17.28}",
            [12, 12, 4],
            119.28,
            362.2,
            7,
        ),
    );
    check(
        "--in-core 68,62 --size 480",
        1..=1,
        (
            "{68 || 62 | 40 | 24 | 17.28}",
            [20, 12, 4],
            143.28,
            301.5,
            9,
        ),
    );
    check(
        "--in-core 68,62 --size 480",
        2..=2,
        (
            "{68 || 62 | 40 | 24 | 51.84}",
            [20, 12, 12],
            177.84,
            242.9,
            4,
        ),
    );
}

type Offsets = BTreeSet<[i64; 3]>;

/// The lines on each link of snb by reuse distances, for an `out` that is only written and arrays that are only read.
fn lines_by_hand(reads: &[Offsets], [_, ny, nx]: [i64; 3], threads: i64) -> [f64; 3] {
    let mut distances = vec![i64::MAX; reads.len() + 1];
    for offsets in reads {
        let places: Vec<_> = offsets
            .iter()
            .map(|[z, y, x]| (z * ny + y) * nx + x)
            .collect();
        distances.extend(places.windows(2).map(|pair| pair[1] - pair[0]));
    }
    [32 << 10, 256 << 10, (20 << 20) / threads].map(|cache| {
        let fits = |&&t: &&i64| {
            t < i64::MAX && 8 * distances.iter().map(|&d| d.min(t)).sum::<i64>() <= cache / 2
        };
        let served = distances.iter().filter(fits).max().unwrap_or(&0);
        (distances.iter().filter(|&d| d > served).count() + 1) as f64
    })
}

#[track_caller]
fn check_lines(reads: &[Offsets], sum: &str, size: [i64; 3], threads: i64) {
    let fields: String = (0..reads.len())
        .map(|array| format!("field a{array}\n"))
        .collect();
    let [z, y, x] = size;
    let source =
        format!("grid z = {z}, y = {y}, x = {x}\nfield out\n{fields}step {{ out = {sum} }}");
    let explanation = Folder::with(&source).explain(&format!("{PAPER} --threads {threads}"));
    assert_eq!(
        explanation["sweeps"][0]["lines"],
        json!(lines_by_hand(reads, size, threads)),
        "{source}"
    );
}

fn read(array: usize, [z, y, x]: &[i64; 3]) -> String {
    format!("a{array}[z{z:+}, y{y:+}, x{x:+}]")
}

#[test]
fn box_and_variable_coefficient_stencils_move_the_lines_of_their_reuse_distances() {
    let cube: Offsets = (0..27)
        .map(|n| [n / 9 - 1, n / 3 % 3 - 1, n % 3 - 1])
        .collect();
    let star: Offsets = cube
        .iter()
        .copied()
        .filter(|at| at.iter().map(|n| n.abs()).sum::<i64>() <= 1)
        .collect();
    for (size, threads) in [
        ([9000, 15, 32], 1),
        ([900, 100, 100], 8),
        ([400, 300, 700], 1),
        ([400, 300, 700], 4),
        ([90, 90, 9000], 2),
    ] {
        let terms: Vec<_> = cube.iter().map(|at| read(0, at)).collect();
        check_lines(
            std::slice::from_ref(&cube),
            &terms.join(" + "),
            size,
            threads,
        );
        for shape in [&star, &cube] {
            let terms: Vec<_> = shape
                .iter()
                .enumerate()
                .map(|(n, at)| format!("a{} * {}", n + 1, read(0, at)))
                .collect();
            let reads = [
                vec![shape.clone()],
                vec![Offsets::from([[0; 3]]); shape.len()],
            ]
            .concat();
            check_lines(&reads, &terms.join(" + "), size, threads);
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(5010), failure_persistence: None, ..Config::default() })]

    #[test]
    fn so_does_any_stencil(
        reads in vec(btree_set([-3i64..=3, -3..=3, -3..=3], 1..8), 1..4),
        ny in 16i64..400,
        // A shorter last axis would not be the contiguous one.
        nx in 32i64..2000,
        threads in 1i64..=8,
    ) {
        let of = |(array, offsets): (usize, &Offsets)| offsets.iter().map(|at| read(array, at)).collect::<Vec<_>>();
        let terms: Vec<_> = reads.iter().enumerate().flat_map(of).collect();
        check_lines(&reads, &format!("2 * ({})", terms.join(" + ")), [20_000, ny, nx], threads);
    }
}
