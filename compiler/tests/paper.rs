//! The results of Stengel, Treibig, Hager and Wellein (arXiv 1410.5010) on their Sandy Bridge, from instruction counts
//! and offsets. In-core times that they took from the Intel compiler's code are given, since counting cannot find them.

use std::ops::RangeInclusive;

use stencilc_compiler::machine::{Assumptions, Bytes, Cycles, Isa, Lines, Machine, unit};
use stencilc_compiler::model::layers::{self, Layers};
use stencilc_compiler::model::two_level::{self, TwoLevel};
use stencilc_compiler::model::{ArrayUse, Bottleneck, Ecm, InCore, Instructions, Traffic};
use stencilc_compiler::program::Precision::{self, F32, F64};
use stencilc_compiler::region::{Point, Y, Z};

const CENTRE: Point = [0; 3];
const VECTOR: Point = [1, 1, 100_000_000];
const UXX_GRID: Point = [400, 120, 120];
const LONGRANGE_GRID: Point = [400, 160, 160];

#[derive(Clone)]
struct Case {
    machine: Machine,
    arrays: Vec<ArrayUse>,
    /// For one LUP.
    counts: Instructions,
    /// Stands for the counted times.
    given: Option<InCore>,
    grid: Point,
    precision: Precision,
    bits: u32,
    /// A row must hold for each of these thread counts, with each of these parts of a cache.
    threads: RangeInclusive<usize>,
    phis: &'static [f64],
}

fn snb() -> Machine {
    Machine::builtin("snb").unwrap()
}

fn read(offsets: &[Point]) -> ArrayUse {
    ArrayUse {
        width: 1.0,
        offsets: offsets.to_vec(),
        read: true,
        written: false,
        streamed: false,
        axes: [true; 3],
        scale: [1.0; 3],
        size: Bytes::ZERO,
    }
}

fn updated() -> ArrayUse {
    ArrayUse {
        written: true,
        ..read(&[CENTRE])
    }
}

fn written() -> ArrayUse {
    ArrayUse {
        read: false,
        ..updated()
    }
}

fn along(axis: usize, range: RangeInclusive<i64>) -> Vec<Point> {
    range
        .map(|step| std::array::from_fn(|a| if a == axis { step } else { 0 }))
        .collect()
}

/// `counts` are the loads, stores, adds, multiplies and divides of one LUP.
fn case(grid: Point, precision: Precision, counts: [u8; 5], mut arrays: Vec<ArrayUse>) -> Case {
    let [loads, stores, adds, multiplies, divides] = counts.map(f64::from);
    let counts = Instructions {
        loads,
        stores,
        adds,
        multiplies,
        divides,
        ..Instructions::default()
    };
    for array in &mut arrays {
        array.size = Bytes(grid.iter().product::<i64>() as f64 * precision.bytes() as f64);
    }
    Case {
        machine: snb(),
        arrays,
        counts,
        given: None,
        grid,
        precision,
        bits: 256,
        threads: 1..=8,
        phis: &[0.5, 1.0],
    }
}

fn sum(bits: u32) -> Case {
    Case {
        bits,
        ..case(VECTOR, F64, [1, 0, 1, 0, 0], vec![read(&[CENTRE])])
    }
}

fn jacobi(rows: i64, columns: i64) -> Case {
    let neighbours = read(&[[0, 0, -1], [0, 0, 1], [0, -1, 0], [0, 1, 0]]);
    case(
        [1, rows, columns],
        F64,
        [4, 1, 3, 1, 0],
        vec![neighbours, written()],
    )
}

fn uxx(precision: Precision) -> Case {
    let mut arrays = vec![
        updated(),
        read(&[CENTRE, [0, -1, 0], [-1, 0, 0], [-1, -1, 0]]),
    ];
    arrays.extend((0..3).map(|axis| read(&along(axis, -2..=1))));
    case(UXX_GRID, precision, [17, 1, 15, 4, 1], arrays)
}

fn longrange(grid: Point) -> Case {
    let star: Vec<Point> = (0..3).flat_map(|axis| along(axis, -4..=4)).collect();
    case(
        grid,
        F32,
        [27, 1, 26, 7, 0],
        vec![read(&star), updated(), read(&[CENTRE])],
    )
}

impl Case {
    fn given(self, t_ol: f64, t_nol: f64) -> Case {
        Case {
            given: Some(InCore {
                t_ol: Cycles(t_ol),
                t_nol: Cycles(t_nol),
            }),
            ..self
        }
    }

    fn in_core(&self) -> InCore {
        let lanes = (self.bits as usize / 8 / self.precision.bytes()).max(1) as f64;
        let counts = self.counts.scaled(unit(self.precision) / lanes);
        self.given
            .unwrap_or_else(|| InCore::of(&counts, &self.machine, self.bits, self.precision))
    }

    fn layers(&self, threads: usize, phi: f64) -> Layers<'_> {
        Layers {
            arrays: &self.arrays,
            extents: self.grid,
            precision: self.precision,
            machine: &self.machine,
            threads,
            phi,
        }
    }

    fn traffic(&self, threads: usize, phi: f64) -> Vec<Traffic> {
        self.layers(threads, phi).traffic()
    }

    fn ecm(&self) -> Ecm {
        Ecm::new(
            self.in_core(),
            &self.traffic(*self.threads.start(), 0.5),
            &self.machine,
        )
    }

    /// With ideal temporal blocking in L3.
    fn without_memory_traffic(&self) -> Ecm {
        let mut traffic = self.traffic(1, 0.5);
        traffic[2] = Traffic::default();
        Ecm::new(self.in_core(), &traffic, &self.machine)
    }

    fn mlups(&self, ecm: &Ecm, threads: usize) -> f64 {
        threads as f64
            * self
                .machine
                .mlups(ecm.cycles_on(threads, &self.machine), self.precision)
    }

    /// Checks a row of the table: the ECM tuple, the lines on each link, `T_ECM`, one core's speed and the cores that
    /// saturate memory.
    #[track_caller]
    fn row(&self, model: &str, lines: [u8; 3], total: f64, mlups: f64, saturation: usize) -> Ecm {
        for threads in self.threads.clone() {
            for &phi in self.phis {
                let ecm = Ecm::new(self.in_core(), &self.traffic(threads, phi), &self.machine);
                assert_eq!(ecm.to_string(), model, "{threads} threads, phi {phi}");
                assert_eq!(ecm.lines[..], lines.map(f64::from).map(Lines));
                near(ecm.total().0, total, 1e-9);
                near(self.mlups(&ecm, 1), mlups, 0.05);
                assert_eq!(ecm.saturation_cores(&self.machine), Some(saturation));
                let memory_limit = 40e3 / ecm.bytes_per_lup(self.precision);
                near(
                    self.mlups(&ecm, threads),
                    (threads as f64 * self.mlups(&ecm, 1)).min(memory_limit),
                    1e-6,
                );
            }
        }
        self.ecm()
    }
}

#[track_caller]
fn near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}

fn percent_gain(before: &Ecm, after: &Ecm) -> f64 {
    100.0 * (before.total() / after.total() - 1.0)
}

#[test]
fn daxpy() {
    let daxpy = case(
        VECTOR,
        F64,
        [2, 1, 1, 1, 0],
        vec![updated(), read(&[CENTRE])],
    );
    let ecm = daxpy.row("{4 || 4 | 6 | 6 | 12.96}", [3, 3, 3], 28.96, 745.9, 3);
    for (level, published) in [4.0, 10.0, 16.0, 29.0].into_iter().enumerate() {
        near(ecm.cycles[level].0, published, 0.5);
    }
}

#[test]
fn sums() {
    let mut naive = sum(0);
    naive.counts.chain = 1.0;
    let ecm = naive.row("{24 || 4 | 2 | 2 | 4.32}", [1, 1, 1], 24.0, 900.0, 6);
    assert_eq!(
        (ecm.bottleneck(1, &snb()), ecm.bottleneck(8, &snb())),
        (Bottleneck::Core, Bottleneck::Memory)
    );
    Case {
        machine: snb().at_clock(1.6),
        ..naive
    }
    .row("{24 || 4 | 2 | 2 | 2.56}", [1, 1, 1], 24.0, 533.3, 10);

    let unrolled = sum(0).row("{8 || 4 | 2 | 2 | 4.32}", [1, 1, 1], 12.32, 1753.2, 3);
    near(snb().mlups(unrolled.total(), F64), 1800.0, 50.0);
    near(snb().mlups(unrolled.cycles[2], F64), 2700.0, 50.0);
    sum(128).row("{4 || 2 | 2 | 2 | 4.32}", [1, 1, 1], 10.32, 2093.0, 3);
    sum(256).row("{2 || 2 | 2 | 2 | 4.32}", [1, 1, 1], 10.32, 2093.0, 3);
}

#[test]
fn a_triad_with_a_divide_agrees_with_roofline() {
    let triad = case(
        VECTOR,
        F64,
        [3, 1, 1, 0, 1],
        vec![written(), read(&[CENTRE]), read(&[CENTRE]), read(&[CENTRE])],
    );
    let ecm = triad.row("{84 || 6 | 10 | 10 | 21.6}", [5, 5, 5], 84.0, 257.1, 4);
    for threads in 1..=8 {
        near(
            ecm.roofline_cycles_on(threads, &snb()).0,
            ecm.cycles_on(threads, &snb()).0,
            1e-9,
        );
    }
    assert_eq!(ecm.roofline_saturation_cores(&snb()), Some(4));
}

#[test]
fn jacobi_under_each_layer_condition() {
    // The cache that holds the rows, the code balance, and the paper's MLUP/s.
    let check = |case: &Case, ecm: Ecm, cache: Option<usize>, bytes: f64, published: f64| {
        assert_eq!(case.layers(1, 0.5).holding_cache(), cache);
        assert_eq!(ecm.bytes_per_lup(F64), bytes);
        assert_eq!(ecm.bottleneck(1, &snb()), Bottleneck::Memory);
        near(case.mlups(&ecm, 1), published, 0.01 * published);
        let roofline = snb().mlups(ecm.roofline_cycles_on(1, &snb()), F64);
        near(roofline, 40e3 / bytes, 1e-6);
    };

    let in_l1 = jacobi(20000, 400);
    let ecm = in_l1.row("{6 || 8 | 6 | 6 | 12.96}", [3, 3, 3], 32.96, 655.3, 3);
    check(&in_l1, ecm, Some(0), 24.0, 659.0);

    let in_l2 = jacobi(10000, 3000);
    let ecm = in_l2.row("{6 || 8 | 10 | 6 | 12.96}", [5, 3, 3], 36.96, 584.4, 3);
    check(&in_l2, ecm, Some(1), 24.0, 587.0);

    let in_l3 = jacobi(2000, 30000);
    let ecm = in_l3.row("{6 || 8 | 10 | 10 | 12.96}", [5, 5, 3], 40.96, 527.3, 4);
    check(&in_l3, ecm, Some(2), 24.0, 529.0);

    let in_none = jacobi(100, 1000000);
    let ecm = in_none.row("{6 || 8 | 10 | 10 | 21.6}", [5, 5, 5], 49.6, 435.5, 3);
    check(&in_none, ecm, None, 40.0, 438.0);
}

#[test]
fn uxx_is_not_bound_by_its_divide() {
    let check = |case: Case, model: &str, mlups: f64, bytes: f64| {
        let ecm = case.row(model, [10, 10, 6], 103.92, mlups, 4);
        assert_eq!(ecm.bytes_per_lup(case.precision), bytes);
    };
    check(
        uxx(F64).given(84.0, 38.0),
        "{84 || 38 | 20 | 20 | 25.92}",
        207.9,
        48.0,
    );
    check(
        uxx(F32).given(45.0, 38.0),
        "{45 || 38 | 20 | 20 | 25.92}",
        415.7,
        24.0,
    );
    check(
        uxx(F64).given(41.0, 38.0),
        "{41 || 38 | 20 | 20 | 25.92}",
        207.9,
        48.0,
    );

    let counted = uxx(F64).row("{84 || 34 | 20 | 20 | 25.92}", [10, 10, 6], 99.92, 216.2, 4);
    near(counted.total().0, 104.0, 0.05 * 104.0);

    assert_eq!(uxx(F32).in_core().t_ol, Cycles(56.0));
    let mut no_divide = uxx(F64);
    no_divide.counts.divides = 0.0;
    assert_eq!(no_divide.in_core().t_ol, Cycles(30.0));
}

#[test]
fn ivy_bridge_hides_the_divides_of_uxx_behind_l2() {
    let ivb = Case {
        machine: Machine::builtin("ivb").unwrap(),
        ..uxx(F64)
    };
    assert_eq!((ivb.machine.cores, ivb.machine.clock_ghz), (10, 3.0));
    assert_eq!(ivb.in_core().t_ol, Cycles(56.0));
    assert_eq!(
        ivb.given(56.0, 38.0).ecm().cycles[..2],
        [56.0, 58.0].map(Cycles)
    );
}

#[test]
fn longrange_is_bound_by_the_core_and_the_caches() {
    let case = longrange(LONGRANGE_GRID);
    let full = case.clone().given(68.0, 62.0).row(
        "{68 || 62 | 24 | 24 | 17.28}",
        [12, 12, 4],
        127.28,
        339.4,
        8,
    );
    assert_eq!(full.roofline_saturation_cores(&snb()), Some(4));
    let halved = case.clone().given(34.0, 31.0).row(
        "{34 || 31 | 24 | 24 | 17.28}",
        [12, 12, 4],
        96.28,
        448.7,
        6,
    );
    near(percent_gain(&full, &halved), 32.2, 0.05);
    let counted = case.row(
        "{52 || 54 | 24 | 24 | 17.28}",
        [12, 12, 4],
        119.28,
        362.2,
        7,
    );
    near(counted.total().0, 127.0, 0.07 * 127.0);
}

#[test]
fn a_large_longrange_needs_blocking_from_two_threads() {
    let case = longrange([480; 3]).given(68.0, 62.0);
    Case {
        threads: 1..=1,
        ..case.clone()
    }
    .row(
        "{68 || 62 | 40 | 24 | 17.28}",
        [20, 12, 4],
        143.28,
        301.5,
        9,
    );
    let two = Case {
        threads: 2..=2,
        phis: &[0.5],
        ..case.clone()
    };
    two.row(
        "{68 || 62 | 40 | 24 | 51.84}",
        [20, 12, 12],
        177.84,
        242.9,
        4,
    );

    let rows_in_l1 = case.layers(1, 1.0).conditions()[0];
    assert_eq!(
        (rows_in_l1.cache, rows_in_l1.axis, rows_in_l1.holds),
        (0, Y, false)
    );
    near(rows_in_l1.needed.0, 36480.0, 4.0 * 19.0);
    let block = |threads| layers::half_cache_rule(9, F32, &snb(), 2, threads) / 480;
    assert_eq!([1, 2, 8].map(block), [606, 303, 75]);
}

#[test]
fn ideal_temporal_blocking() {
    let gain = |case: &Case| percent_gain(&case.ecm(), &case.without_memory_traffic());
    let double = uxx(F64).given(84.0, 38.0);
    near(gain(&double), 23.7, 0.05);
    near(gain(&uxx(F32).given(45.0, 38.0)), 33.2, 0.05);
    near(
        gain(&longrange(LONGRANGE_GRID).given(68.0, 62.0)),
        15.7,
        0.05,
    );
    near(
        double.mlups(&double.without_memory_traffic(), 8),
        2057.0,
        0.5,
    );
    near(double.mlups(&double.ecm(), 8), 833.0, 0.5);
    assert_eq!(
        double.without_memory_traffic().saturation_cores(&snb()),
        None
    );
}

#[test]
fn streaming_stores_drop_the_write_allocate() {
    let mut case = jacobi(20000, 400);
    case.arrays[1].streamed = true;
    assert_eq!(case.ecm().bytes_per_lup(F64), 16.0);
}

#[test]
fn the_reuse_distances_of_uxx() {
    let case = uxx(F64);
    // A budget of exactly need(t) serves the reuses up to t, and one byte less does not.
    let loaded = |budget: f64| case.traffic(1, budget / 32768.0)[0].loaded.0;
    for (need, fewer, lines) in [
        (13464.0, 14.0, 9.0),
        (1032984.0, 9.0, 8.0),
        (1040664.0, 8.0, 5.0),
    ] {
        assert_eq!((loaded(need - 1.0), loaded(need)), (fewer, lines));
    }
    let conditions = case.layers(8, 0.5).conditions();
    let found: Vec<_> = conditions
        .iter()
        .map(|c| (c.needed.0, c.budget.0, c.holds))
        .collect();
    let expected = [(16384.0, false), (131072.0, false), (1310720.0, true)]
        .map(|(budget, planes)| [(13464.0, budget, true), (1040664.0, budget, planes)]);
    assert_eq!(found, expected.concat());

    let planes = conditions[5];
    let holds = |grid| {
        let layers = Layers {
            extents: grid,
            ..case.layers(8, 0.5)
        };
        layers.holding_cache().is_some()
    };
    let rows = planes.largest_extent;
    let side = planes.largest_square;
    assert!(holds([400, rows, 120]) && !holds([400, rows + 1, 120]));
    assert!(holds([400, side, side]) && !holds([400, side + 1, side + 1]));
}

#[test]
fn the_two_rules_have_different_thresholds() {
    let case = jacobi(20000, 400);
    assert_eq!(layers::counted_layers(&case.arrays, Y), 3);
    assert_eq!(layers::counted_layers(&uxx(F64).arrays, Z), 4 + 2);
    assert_eq!(
        layers::counted_layers(&longrange(LONGRANGE_GRID).arrays, Z),
        9
    );
    assert_eq!(
        [0, 1, 2].map(|cache| layers::half_cache_rule(3, F64, &snb(), cache, 1)),
        [682, 5461, 436906]
    );
    let widest = |phi| -> Vec<i64> {
        case.layers(1, phi)
            .conditions()
            .iter()
            .map(|c| c.largest_extent)
            .collect()
    };
    assert_eq!(widest(0.5), [512, 4096, 327680]);
    assert_eq!(widest(1.0), [1024, 8192, 655360]);
}

#[test]
fn a_grid_that_fits_in_a_cache_goes_no_further() {
    assert_eq!(jacobi(60, 100).ecm().lines[..], [3.0, 0.0, 0.0].map(Lines));
}

#[test]
fn a_table_costs_lines_only_where_it_does_not_stay_cached() {
    let loaded = |axes| {
        let mut case = case([100, 100, 200], F64, [2, 1, 1, 0, 0], vec![updated()]);
        case.arrays.push(ArrayUse {
            axes,
            ..read(&[CENTRE])
        });
        case.traffic(1, 0.5)
            .iter()
            .map(|link| (link.loaded.0 * 10.0).round() / 10.0)
            .collect::<Vec<_>>()
    };
    assert_eq!(loaded([false, false, true]), [1.0, 1.0, 1.0]);
    assert_eq!(loaded([true, true, false]), [1.0, 1.0, 1.0]);
    assert_eq!(loaded([true, false, true]), [1.0, 1.0, 1.0]);
    assert_eq!(loaded([false, true, true]), [2.0, 2.0, 1.0]);
}

#[test]
fn victim_caches_duplex_links_and_overlap() {
    let mut case = jacobi(2000, 30000);
    case.machine.caches[2].victim = true;
    case.machine.caches[0].link.duplex = true;
    assert_eq!(
        case.machine.share(2, 8),
        Bytes((20 << 20) as f64 / 8.0 + 262144.0)
    );
    assert_eq!(case.ecm().lines[..], [5.0, 8.0, 3.0].map(Lines));
    assert_eq!(case.ecm().to_string(), "{6 || 8 | 8 | 16 | 12.96}");
    case.machine.loads_overlap = true;
    case.machine.caches[0].link.overlaps = true;
    near(case.ecm().total().0, 16.0 + 12.96, 1e-9);
    assert_eq!(case.ecm().bottleneck(1, &case.machine).name(), "L3");
}

#[test]
fn partial_overlap_and_hardware_threads() {
    let mut machine = Machine::generic(Isa::Avx2, 4, &[]);
    machine.effective_cores = 2.0;
    machine.caches[0].shared_by = 2;
    for (cache, exposed) in machine.caches.iter_mut().zip([0.0, 0.0, 0.25]) {
        cache.link.exposed = exposed;
    }
    assert_eq!(
        [2, 4].map(|threads| machine.share(0, threads)),
        [32768.0, 16384.0].map(Bytes)
    );
    let ecm = Ecm::new(
        InCore {
            t_ol: Cycles(48.0),
            t_nol: Cycles(8.0),
        },
        &[Traffic {
            loaded: Lines(1.0),
            ..Traffic::default()
        }; 3],
        &machine,
    );
    assert_eq!(ecm.to_string(), "{48 || 8 | 2 | 2 | 12}");
    // Memory is busy for a quarter of the time, so half of its exposed part shows.
    assert_eq!(ecm.cycles[..], [48.0, 48.0, 48.0, 49.5].map(Cycles));
    machine.assumptions = Assumptions::PAPER;
    assert_eq!(ecm.cycles_on(2, &machine), Cycles(49.5));
    near(ecm.cycles_on(4, &machine).0, 97.06, 0.01);
}

#[test]
fn the_two_level_model() {
    for access_cycles in [5.0, 30.0] {
        let model = TwoLevel {
            flop_cycles: 1.0,
            access_cycles,
        };
        near(model.half_peak_q(), 1.0 / access_cycles, 1e-12);
        near(model.degradation(model.half_peak_q()), 1.0, 1e-12);
        near(model.fraction_of_peak(model.half_peak_q()), 0.5, 1e-12);
    }
    near(
        TwoLevel::new(&snb(), 2, 256, F64).gflops(0.0, 2.7),
        21.6,
        1e-9,
    );
    assert_eq!(two_level::stencil_q(24.0, 4.0, F64), Some(0.75));
    assert_eq!(two_level::stencil_q(24.0, 0.0, F64), None);
}
