//! How the segments of a structured step are planned together, and which schedule wins, asked of typical machines.

use stencilc_compiler::machine::{Isa, Machine};
use stencilc_compiler::plan::{Backend, Plan, Request};
use stencilc_compiler::region::Region;
use stencilc_compiler::schedule::Strategy;
use stencilc_compiler::{Compiled, Options, compile};

use super::planned;

const CONJUGATE_GRADIENTS: &str = "
    grid z = 9, y = 9, x = 9  field u  field r = 1  field p = 1  scalar rr = 1
    step {
        let q = -laplace(p, 1)
        let alpha = rr / sum(p * q)
        u += alpha * p
        r -= alpha * q
        let next = sum(r^2)
        p = r + next / rr * p
        rr = next
    }";

const SOLVER: &str = "
    grid z = 9, y = 9, x = 9  field b = 1  field u
    step {
        u = 0
        for _ in 0..500 {
            for _ in 0..7 { u += (b + laplace(u, 1)) / 6 }
            until max(abs(b + laplace(u, 1))) < 1e-3
        }
    }";

fn typical() -> Machine {
    Machine::generic(Isa::Avx2, 4, &[])
}

fn plans(compiled: &Compiled) -> Vec<&Plan> {
    assert!(compiled.segments.len() > 1);
    compiled
        .segments
        .iter()
        .map(|segment| &segment.plan)
        .collect()
}

fn on_threads(threads: usize) -> Request {
    Request {
        threads,
        ..Request::default()
    }
}

#[test]
fn flags_apply_to_every_segment_and_a_time_block_ends_with_its_loop() {
    let request = Request {
        unroll: Some(vec![1, 2, 1]),
        simd_bits: Some(128),
        time_block: Some(8),
        ..on_threads(2)
    };
    let compiled = planned(SOLVER, [40; 3], request, &typical());
    assert!(
        plans(&compiled)
            .iter()
            .all(|plan| plan.unroll == [1, 2, 1] && plan.backend == Backend::Cranelift)
    );
    assert_eq!(
        plans(&compiled)
            .iter()
            .map(|plan| plan.time_block)
            .collect::<Vec<_>>(),
        [1, 7, 1]
    );
    assert!(
        compiled
            .main()
            .plan
            .notes
            .iter()
            .any(|note| note.contains("7 steps and not 8"))
    );
}

#[test]
fn the_segment_that_reads_furthest_limits_the_ranks_of_all() {
    let source =
        "grid z = 9, y = 9, x = 9  field u  field v  step { v = u[z-6] + u[z+6]  u /= max(v) }";
    let request = Request {
        ranks: 8,
        rank_grid: Some(vec![8, 1, 1]),
        ..Request::default()
    };
    assert!(
        plans(&planned(source, [16, 8, 8], request, &typical()))
            .iter()
            .all(|plan| plan.rank_grid == [2, 1, 1])
    );
}

#[test]
fn a_step_counts_known_passes_and_one_of_a_loop_that_may_end() {
    let compiled = planned(SOLVER, [40; 3], on_threads(1), &typical());
    let seconds: Vec<_> = compiled
        .segments
        .iter()
        .map(|segment| segment.prediction.pass_time.0)
        .collect();
    assert_eq!(
        compiled.seconds_per_step(),
        seconds[0] + 7.0 * seconds[1] + seconds[2]
    );
    assert_eq!(
        (compiled.has_known_passes(), compiled.main_index()),
        (false, 1)
    );
    assert!(planned(CONJUGATE_GRADIENTS, [40; 3], on_threads(1), &typical()).has_known_passes());
}

#[test]
fn segments_whose_data_stays_in_the_cores_share_one_split() {
    let mut counts = Vec::new();
    for barrier_cycles in [30.0, 300.0, 1e3, 3e3, 1e4, 3e4, 1e6] {
        let compiled = planned(
            SOLVER,
            [18, 18, 34],
            on_threads(4),
            &Machine {
                barrier_cycles,
                ..typical()
            },
        );
        let plans = plans(&compiled);
        assert!(
            plans.iter().all(|plan| plan.split == plans[0].split),
            "{barrier_cycles}: {plans:?}"
        );
        counts.push(plans[0].workers);
    }
    assert!(
        counts.is_sorted_by(|a, b| a >= b) && (counts[0], counts[6]) == (4, 1),
        "{counts:?}"
    );
}

#[test]
fn a_segment_on_one_edge_spares_the_barrier() {
    let source = "grid z = 9, y = 9, x = 9  field u  step { u += tanh(laplace(u, 1))  u[z = 0, y = 0] = max(u) }";
    let compiled = planned(source, [24, 24, 34], on_threads(4), &typical());
    assert_eq!(
        plans(&compiled)
            .iter()
            .map(|plan| plan.workers)
            .collect::<Vec<_>>(),
        [4, 1, 4]
    );
}

#[test]
fn the_working_set_is_that_of_the_innermost_loop() {
    let machine = typical();
    let source = "grid z = 9, y = 9, x = 9  field u  field f = [1 for _ in 0..30]  scalar s
                  step { f += s  for _ in 0..9 { u -= s  s = max(u)  until s < 0 } }";
    let compiled = planned(source, [64; 3], on_threads(1), &machine);
    let sets: Vec<_> = compiled
        .models(&machine, 1)
        .iter()
        .map(|model| model.working_set.of_its_loop)
        .collect();
    assert_eq!(sets, [Some(31.0), Some(1.0)]);

    // One field fits the last cache, but does not stay there while thirty others pass through.
    let from_memory = |source: &str| {
        let compiled = planned(source, [64; 3], on_threads(1), &machine);
        compiled.segments[1].prediction.sweeps[0].traffic[2]
            .loaded
            .0
    };
    assert_eq!(from_memory(source), 0.0);
    assert!(
        from_memory(&source.replace(
            "for _ in 0..9 { u -= s  s = max(u)  until s < 0 }",
            "u -= max(f[0])"
        )) > 0.5
    );
}

#[test]
fn results_stream_only_if_the_next_segment_could_not_find_them_in_a_cache() {
    let streams = |size, items: usize| {
        let source = format!(
            "grid z = 9, y = 9, x = 9  field u  field v  field f = [1 for _ in 0..{items}]
            step {{ v = 2 * u  f += max(v) * v  u += max(f[0]) }}"
        );
        planned(&source, size, on_threads(4), &typical()).segments[0]
            .plan
            .streaming
    };
    assert_eq!([streams([48; 3], 60), streams([400; 3], 1)], [false, true]);
}

const V_CYCLE: &str = "
    grid z = 9, y = 9, x = 9  field b = 1  field u
    fn up(e, a) = (e[floor(a/2)] + e[floor((a+1)/2)]) / 2
    fn cycle(v, f) {
        v += (f + laplace(v, 1)) / 7
        if size(v, x) > 3 {
            field coarse = (f + laplace(v, 1))[2*z, 2*y, 2*x]
            field e = zeros(coarse)
            cycle(e, coarse)
            v += up(up(up(e, x), y), z)
        }
        v += (f + laplace(v, 1)) / 7
    }
    step { cycle(u, b) }";

#[test]
fn a_level_goes_through_the_cache_once_each_way_and_coarse_ones_take_fewer_threads() {
    let compiled = planned(V_CYCLE, [257; 3], on_threads(4), &typical());
    let sizes: Vec<_> = compiled
        .segments
        .iter()
        .map(|segment| segment.schedule.grid.hi[2])
        .collect();
    // The last is the splice of one cycle with the next.
    assert_eq!(
        sizes,
        [
            257, 129, 65, 33, 17, 9, 5, 3, 5, 9, 17, 33, 65, 129, 257, 257
        ]
    );
    assert_eq!(
        [0, 6, 7, 14].map(|segment| plans(&compiled)[segment].workers),
        [4, 1, 1, 4]
    );
    assert_ne!(plans(&compiled)[0].tile, [0; 3]);
}

#[test]
fn coarse_levels_leave_ranks_without_a_point_and_small_ones_share_strides() {
    let compiled = planned(
        V_CYCLE,
        [129; 3],
        Request {
            ranks: 64,
            ..on_threads(1)
        },
        &typical(),
    );
    let owned = |size| {
        (0..64)
            .map(|rank| {
                compiled
                    .shares
                    .owned(rank, Region::of_size([size; 3]))
                    .volume()
            })
            .collect::<Vec<_>>()
    };
    for size in [129, 33, 3] {
        assert_eq!(owned(size).iter().sum::<f64>(), (size * size * size) as f64);
    }
    let busy = |size| {
        owned(size)
            .into_iter()
            .filter(|&points| points > 0.0)
            .count()
    };
    assert!(busy(129) == 64 && busy(3) <= 27);

    let alone = planned(V_CYCLE, [129; 3], on_threads(1), &typical());
    let strides = |size| {
        alone
            .layouts
            .iter()
            .find(|layout| layout.grid.hi[2] == size)
            .unwrap()
            .strides()
    };
    assert!(strides(3) == strides(33) && strides(33) != strides(65));
}

/// Its fluxes are cheap, so storing them barely pays even in arithmetic.
const FLUX_LIMITER: &str = include_str!("../../../benches/held_out/limited.stencil");

#[test]
fn another_schedule_wins_only_by_a_clear_margin_and_if_none_is_asked_for() {
    let mut machine = Machine::builtin("snb").unwrap();
    // The scheduler does not weigh what it costs to call a producer.
    machine.fitted.producer_call_on_planes.0 *= 5.0;
    let planned_with = |strategy| {
        let request = Request {
            strategy,
            ..on_threads(8)
        };
        let options = Options {
            request,
            ..Options::default()
        };
        compile(FLUX_LIMITER, &options, &machine).unwrap()
    };
    let free = planned_with(None);
    let balanced = planned_with(Some(Strategy::Balanced));
    assert_eq!(free.main().plan.strategy, Strategy::Recomputed);
    assert_eq!(balanced.main().plan.strategy, Strategy::Balanced);
    assert!(free.seconds_per_step() < 0.85 * balanced.seconds_per_step());

    let rivals = free.rivals(&Request::default(), &machine);
    assert!(
        rivals
            .iter()
            .any(|rival| rival.strategy == Strategy::Balanced)
    );
}
