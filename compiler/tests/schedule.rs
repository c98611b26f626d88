//! How many buffers and loop nests a step takes.

use stencilc_compiler::arithmetic::{ArithmeticMode, fix};
use stencilc_compiler::check::{Overrides, check};
use stencilc_compiler::flow::cut;
use stencilc_compiler::machine::{Isa, Machine};
use stencilc_compiler::model::operation_costs;
use stencilc_compiler::schedule::{Candidate, Schedule, Strategy, Work, candidates};

fn candidates_of(source: &str, strategies: &[Strategy]) -> Vec<Candidate> {
    let mode = ArithmeticMode {
        strict: false,
        fma: true,
    };
    let program = fix(check(source, &Overrides::default()).unwrap().program, mode);
    let (_, segments) = cut(&program, false);
    let costs = operation_costs(&Machine::generic(Isa::Avx2, 2, &[]), program.precision);
    candidates(&segments, strategies, &costs)
}

fn scheduled(source: &str) -> Schedule {
    let mut balanced = candidates_of(source, &[Strategy::Balanced]).remove(0);
    balanced.schedules.remove(0)
}

fn yardstick(name: &str) -> String {
    let root = env!("CARGO_MANIFEST_DIR");
    std::fs::read_to_string(format!("{root}/../benches/yardstick/{name}.stencil")).unwrap()
}

fn kernel(name: &str) -> Schedule {
    scheduled(&yardstick(name))
}

fn labels(schedule: &Schedule) -> Vec<&str> {
    schedule
        .kernels
        .iter()
        .map(|kernel| kernel.label.as_str())
        .filter(|label| !label.ends_with("rim"))
        .filter_map(|label| label.split(" (line").next())
        .collect()
}

/// The points that are copied in every step, once the edges have reached all buffers.
fn copied_points(schedule: &Schedule) -> f64 {
    let lasting = schedule
        .sweeps
        .values()
        .zip(schedule.lasting_sweeps(&[]))
        .filter(|&(_, (_, lasts))| lasts);
    let copies =
        lasting.filter(|(sweep, _)| matches!(sweep.work, Work::Copy { .. } | Work::Keep { .. }));
    copies.map(|(sweep, _)| sweep.region.volume()).sum()
}

fn renamed(schedule: &Schedule) -> Vec<u32> {
    schedule
        .renamed
        .values()
        .map(|slot| slot.as_u32())
        .collect()
}

fn operations(schedule: &Schedule) -> usize {
    schedule
        .kernels
        .iter()
        .map(|kernel| kernel.body.steps.len())
        .sum()
}

#[test]
fn uxx_is_updated_in_place() {
    let uxx = kernel("uxx");
    assert_eq!((uxx.buffers.len(), uxx.sweeps.len()), (5, 1));
}

#[test]
fn longrange_overwrites_its_oldest_step() {
    let longrange = kernel("longrange");
    assert_eq!(
        (longrange.buffers.len(), labels(&longrange)),
        (3, vec!["u"])
    );
    assert_eq!(copied_points(&longrange), 0.0);
}

#[test]
fn heat_swaps_two_buffers() {
    let heat = kernel("heat3d");
    assert_eq!(renamed(&heat), [1, 0]);
    assert_eq!(copied_points(&heat), 0.0);
}

#[test]
fn fdtd_is_two_fused_nests_in_place() {
    let fdtd = kernel("fdtd3d");
    assert_eq!(
        (fdtd.buffers.len(), labels(&fdtd)),
        (7, vec!["hx, hy, hz", "ex, ey, ez"])
    );
    assert_eq!(copied_points(&fdtd), 0.0);
}

#[test]
fn whole_field_copies_move_no_data() {
    let rotation = scheduled(
        "grid x = 99  field u  field v  field w  step { let s = u  u = v  v = w  w = s }",
    );
    assert_eq!(
        (rotation.sweeps.len(), renamed(&rotation)),
        (0, vec![1, 2, 0])
    );
}

#[test]
fn an_edge_statement_costs_its_edge() {
    let edge =
        scheduled("grid y = 500, x = 500  field u  step { u *= 2  u[y = 0] = u[y+1] + u[x+1] }");
    assert!(
        edge.sweeps
            .values()
            .skip(1)
            .all(|sweep| sweep.region.volume() <= 500.0),
        "{edge}"
    );
}

#[test]
fn nested_stages_grow_linearly() {
    let slopes = [
        "laplace(f, 2)",
        "f[x-1] + f[y+1] - f[z-1]",
        "max(0, min(f[x+1] - f, f - f[x-1])) - (max(0, min(f[y+1] - f, f - f[y-1])))[y-1]",
    ];
    for slope in slopes {
        let nested = |stages: usize| {
            let lets: String = (0..stages)
                .map(|k| format!("let k{} = slope(u + 0.1 * k{k})\n", k + 1))
                .collect();
            scheduled(&format!(
                "grid z = 300, y = 300, x = 300  field u  boundary u: periodic  fn slope(f) = {slope}
                 step {{ let k0 = u  {lets}  u += k{stages} }}"
            ))
        };
        let one = nested(1);
        let many = nested(24);
        assert!(
            operations(&many) <= 3 * 24 * operations(&one),
            "{slope}: {}",
            operations(&many)
        );
        assert!(
            many.buffers.len() <= 5,
            "{slope}: {} buffers",
            many.buffers.len()
        );
    }
}

#[test]
fn a_large_let_is_not_copied() {
    let large = "let g = sum(u * i for i in 0..10000)";
    let once = operations(&scheduled(&format!(
        "grid y = 33, x = 33  field u  step {{ {large}  u = g }}"
    )));
    let uses = [
        "u[y = 16, x = 16] = sum(sum(g[y+j, x+i] for i in -3..4) for j in -3..4)",
        "a = g + u[x+1]  b = g + u[x-1]  c = g + u[y+1]  d = g + u[y-1]",
    ];
    for uses in uses {
        let fields = "field u  field a  field b  field c  field d";
        let schedule = scheduled(&format!(
            "grid y = 33, x = 33  {fields}  step {{ {large}  {uses} }}"
        ));
        assert!(
            operations(&schedule) < 2 * once,
            "{uses}: {} operations",
            operations(&schedule)
        );
    }
}

#[test]
fn a_loop_nest_is_named_by_its_fields_lets_and_lines() {
    let source = "grid y = 99, x = 99  field u  field f = [u for q in 0..9]  boundary u: periodic
        fn slow(e) = exp(e) / (1 + e^2)
        step {
            let flux = sin(u) / (2 + u)
            u += laplace(flux, 2)
            u += laplace(slow(u), 2)
            u += laplace(cos(u) / (3 + u), 2)
            f = 2 * f + u[x+1]
        }";
    let labels: Vec<_> = scheduled(source)
        .kernels
        .into_iter()
        .map(|kernel| kernel.label)
        .collect();
    let parts = [
        "flux (line 4)",
        "u (line 5)",
        "slow(...) (line 6)",
        "u (line 6)",
        "part of laplace(...) (line 7)",
    ];
    assert_eq!(labels, [&parts[..], &["u (line 7)", "f (line 8)"]].concat());
}

#[test]
fn a_reduction_rides_in_the_sweep_that_makes_most_of_its_values() {
    let schedule = scheduled(
        "grid y = 99, x = 99  field u  step { u += laplace(u, 1)  record total = sum(u) }",
    );
    let volumes = schedule
        .sweeps
        .values()
        .filter(|sweep| matches!(sweep.work, Work::Compute(_)));
    assert_eq!(
        volumes.map(|sweep| sweep.region.volume()).sum::<f64>(),
        99.0 * 99.0
    );
}

#[test]
fn zeros_in_a_table_of_directions_cost_nothing() {
    let by_list = scheduled(
        "grid x = 99  const c = [0, 1, 0, -1]  field f = [1, 2, 3, 4]  field u
         step { u = sum(c[q] * f[q] for q in 0..4) }",
    );
    let by_name = scheduled("grid x = 99  field a  field b  field u  step { u = a - b }");
    assert_eq!(operations(&by_list), operations(&by_name));
}

#[test]
fn statements_that_share_few_of_many_rows_are_not_fused() {
    let elastic = kernel("elastic3d");
    assert_eq!(
        (elastic.buffers.len(), labels(&elastic)),
        (
            12,
            vec!["vx", "vy", "vz", "sxx, syy, szz", "sxy, sxz", "syz"]
        )
    );
    // Apart, the second statement would need a copy of the old `a`.
    let reading = |old| {
        let step = format!("let old = {old}  a += laplace(c, 4) * e  b += laplace(d, 4) * e * old");
        scheduled(&format!(
            "grid z = 99, y = 99, x = 99  field a  field b  field c  field d  field e  step {{ {step} }}"
        ))
    };
    assert_eq!(
        [labels(&reading("e")), labels(&reading("a"))],
        [vec!["a", "b"], vec!["a, b"]]
    );
}

#[test]
fn a_crowded_expression_is_cut_without_a_buffer() {
    let tilted = kernel("tti3d");
    let producers: Vec<_> = tilted
        .kernels
        .iter()
        .flat_map(|kernel| &kernel.feed)
        .flat_map(|feed| &feed.producers)
        .collect();
    let mut reaches: Vec<_> = producers
        .iter()
        .map(|producer| producer.reach.volume())
        .collect();
    reaches.sort_by(f64::total_cmp);
    assert_eq!(
        (
            reaches,
            tilted
                .buffers
                .values()
                .filter(|buffer| buffer.is_used)
                .count()
        ),
        (vec![1.0, 125.0], 10)
    );
}

#[test]
fn strategies_that_come_out_the_same_give_one_candidate() {
    assert_eq!(candidates_of(&yardstick("heat3d"), &Strategy::ALL).len(), 1);
}

#[test]
fn strategies_fuse_more_or_less() {
    let strategies = [Strategy::Fused, Strategy::Balanced, Strategy::Split];
    let candidates = candidates_of(&yardstick("elastic3d"), &strategies);
    let nests: Vec<_> = candidates
        .iter()
        .map(|candidate| labels(&candidate.schedules[0]).len())
        .collect();
    assert!(nests[0] < nests[1] && nests[1] < nests[2], "{nests:?}");
}

#[test]
fn whole_buffers_take_more_memory_than_ring_buffers() {
    let strategies = [Strategy::Balanced, Strategy::Buffered];
    let [balanced, buffered] = &candidates_of(&yardstick("tti3d"), &strategies)[..] else {
        panic!("the two should differ");
    };
    assert!(!buffered.schedules[0].has_ring_buffers());
    assert!(buffered.needs_more_memory_than(balanced));
    assert_eq!(buffered.segments_unlike(balanced), [0]);
}

#[test]
fn a_record_of_some_steps_shares_the_sweep_of_its_field() {
    let schedule = scheduled(
        "grid y = 99, x = 99  field u
        step { let next = u + laplace(u, 1) / 8  record change = max(abs(next - u)) every 10  u = next }",
    );
    let sweeps = schedule.sweeps.values();
    let turns: Vec<_> = sweeps
        .flat_map(|sweep| schedule.kernels_of(sweep))
        .collect();
    assert_eq!(labels(&schedule), ["u", "change, u"]);
    assert_eq!(turns, [(1, 0.1), (0, 0.9)]);
}

#[test]
fn a_record_of_some_steps_gives_an_assignment_no_rim() {
    let schedule = scheduled(
        "grid y = 99, x = 99  field u
        step { u *= 0.9  record rough = max(laplace(u, 1)) every 3  record inner = max(u[x = 1..98]) every 2 }",
    );
    let mut kernels = schedule.kernels.iter();
    assert!(kernels.all(|kernel| kernel.between_records.is_none()));
    assert_eq!(schedule.kernels.len(), 3);
}

#[test]
fn a_strip_that_is_read_all_over_the_grid_needs_no_ghost_cells() {
    let schedule = scheduled(
        "grid y = 100, x = 300  field u
        field left[y, x = 0..20]  field right[y, x = 280..300]  boundary left, right: constant(0)
        step { left += u  right += u  u += left + right }",
    );
    assert!(schedule.ghosts.iter().all(|class| class.margin == [0; 3]));
    assert!(
        schedule
            .lattices
            .iter()
            .all(|lattice| lattice.ratio == [1; 3])
    );
    let mut pieces = Vec::new();
    for sweep in schedule.sweeps.values().skip(2) {
        pieces.push((sweep.region.lo[2], sweep.region.hi[2]));
    }
    pieces.sort_unstable();
    assert_eq!(pieces, [(0, 20), (20, 280), (280, 300)]);
}
