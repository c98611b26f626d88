//! What the planner and the model must get right on any host, asked of typical machines.

mod balance;
mod kernels;
mod segments;
mod sweeps;

use stencilc_compiler::check::Overrides;
use stencilc_compiler::machine::{Assumptions, Isa, Machine};
use stencilc_compiler::plan::Request;
use stencilc_compiler::region::X;
use stencilc_compiler::{Compiled, Options, compile};

const HEAT: &str =
    "grid z = 9, y = 9, x = 9  steps 100  field a  step { a = a + 0.1 * laplace(a, 1) }";

fn planned(source: &str, size: [u64; 3], request: Request, machine: &Machine) -> Compiled {
    let overrides = Overrides {
        size: Some(size.to_vec()),
        ..Overrides::default()
    };
    let request = Request {
        host: Some(machine.isa),
        ..request
    };
    compile(
        source,
        &Options {
            overrides,
            fma: true,
            request,
            ..Options::default()
        },
        machine,
    )
    .unwrap()
}

fn typical() -> Machine {
    Machine::generic(Isa::Avx2, 2, &[])
}

#[test]
fn a_streamed_result_comes_back_from_memory_however_small_the_grid() {
    let streaming = Request {
        streaming: Some(true),
        ..Request::default()
    };
    let traffic = planned(HEAT, [14, 18, 130], streaming, &typical())
        .segments
        .remove(0)
        .prediction
        .sweeps[0]
        .traffic[2];
    assert!(
        (traffic.loaded.0 - 1.0).abs() < 1e-9 && traffic.streamed.0 == 1.0,
        "{traffic:?}"
    );
    assert!(
        !planned(HEAT, [14, 18, 130], Request::default(), &typical())
            .segments
            .remove(0)
            .plan
            .streaming
    );
}

#[test]
fn single_steps_in_memory_stream_whole_lines() {
    let request = Request {
        threads: 2,
        time_block: Some(1),
        ..Request::default()
    };
    let plan = planned(HEAT, [400; 3], request, &typical())
        .segments
        .remove(0)
        .plan;
    assert!(
        plan.streaming && plan.unroll[X] * i64::from(plan.simd_bits) >= 512,
        "{plan}"
    );
}

#[test]
fn a_second_thread_must_gain_even_if_barriers_get_slower() {
    let on_two = |barrier_cycles, barrier_caution| {
        let mut machine = Machine {
            barrier_cycles,
            ..typical()
        };
        machine.fitted.barrier_caution = barrier_caution;
        let request = Request {
            threads: 2,
            ..Request::default()
        };
        planned(HEAT, [14, 18, 130], request, &machine)
            .main()
            .plan
            .workers
            == 2
    };
    let dearest_barrier = |caution| {
        let barriers = (1..30).map(|step| 50.0 * f64::from(step));
        barriers
            .filter(|&cycles| on_two(cycles, caution))
            .fold(0.0, f64::max)
    };
    let cautious = dearest_barrier(typical().fitted.barrier_caution);
    assert!(cautious > 0.0 && cautious < 0.7 * dearest_barrier(1.0));
}

#[test]
fn streams_that_crowd_l1_turn_the_planner_from_tall_register_blocks() {
    let rows_of_a_block = |crowding_in_l1| {
        let mut machine = Machine::generic(Isa::Avx512, 1, &[]);
        machine.prefetch.crowding_in_l1 = crowding_in_l1;
        let source = "grid z = 9, y = 9, x = 9  field a  field b  field c  step { a = b * c + laplace(a, 1) }";
        let compiled = planned(source, [10, 10, 258], Request::default(), &machine);
        let [planes, rows, _] = compiled.main().plan.unroll;
        planes * rows
    };
    assert!(rows_of_a_block(8.0) < rows_of_a_block(1.0));
}

#[test]
fn a_small_grid_stays_on_one_core_where_cores_are_far_apart() {
    let workers = |size, barrier_cycles| {
        let request = Request {
            threads: 2,
            ..Request::default()
        };
        planned(
            HEAT,
            size,
            request,
            &Machine {
                barrier_cycles,
                ..typical()
            },
        )
        .main()
        .plan
        .workers
    };
    assert_eq!(
        [
            workers([14, 18, 130], 100.0),
            workers([14, 18, 130], 1500.0),
            workers([200; 3], 1500.0)
        ],
        [2, 1, 2]
    );
}

#[test]
fn a_long_chain_takes_its_latency_unless_the_reorder_buffer_hides_it() {
    let horner = (0..60).fold("a".to_owned(), |inner, n| {
        format!("({inner}) * a + {}", n + 1)
    });
    let source = format!("grid z = 9, y = 9, x = 9  field a  step {{ a = {horner} }}");
    let cycles_a_turn = |reorder_buffer| {
        let request = Request {
            unroll: Some(vec![1]),
            ..Request::default()
        };
        let compiled = planned(
            &source,
            [4, 4, 64],
            request,
            &Machine {
                reorder_buffer,
                ..typical()
            },
        );
        compiled.main().prediction.sweeps[0].ecm.in_core.t_ol.0 / 2.0
    };
    // 60 FMAs take 270 cycles one after the other, and 30 side by side.
    assert!(
        (250.0..290.0).contains(&cycles_a_turn(2.0)),
        "{}",
        cycles_a_turn(2.0)
    );
    assert!(
        (30.0..60.0).contains(&cycles_a_turn(512.0)),
        "{}",
        cycles_a_turn(512.0)
    );
}

#[test]
fn lists_are_in_the_declared_order_however_the_grid_is_stored() {
    let request = Request {
        block: Some(vec![0, 3, 2]),
        split: Some(vec![2, 1, 1]),
        threads: 2,
        ..Request::default()
    };
    let compiled = planned(HEAT, [1_000_000, 5, 4], request.clone(), &typical());
    let plan = &compiled.main().plan;
    let grid = &compiled.program.grid;
    assert_eq!((grid.name(X), plan.split[X], plan.block[X]), ("z", 2, 0));
    assert_eq!(
        (plan.request().block, plan.request().split),
        (request.block, request.split)
    );
    assert!(
        plan.notes
            .iter()
            .any(|note| note.contains("along axis `z`")),
        "{:?}",
        plan.notes
    );
    let again = planned(HEAT, [1_000_000, 5, 4], plan.request(), &typical());
    assert_eq!(again.main().plan.request(), plan.request());
}

#[test]
fn each_target_is_costed_with_its_own_registers() {
    // Each of twenty values is needed twice, the second time after all of them.
    let terms = |form: fn(usize) -> String| (0..20).map(form).collect::<Vec<_>>().join(" + ");
    let first = terms(|n| format!("a[x+{n}]"));
    let second = terms(|n| format!("a[x+{n}] / s"));
    let source = format!(
        "grid z = 9, y = 9, x = 99  field a  field b  step {{ let s = {first}  b = {second} }}"
    );
    let spills = |isa| {
        let request = Request {
            simd_bits: Some(128),
            unroll: Some(vec![1]),
            ..Request::default()
        };
        let machine = Machine::generic(isa, 1, &[]);
        let options = Options {
            strict: true,
            request,
            ..Options::default()
        };
        let compiled = compile(&source, &options, &machine).unwrap();
        compiled
            .main()
            .prediction
            .sweeps
            .iter()
            .map(|sweep| sweep.spills)
            .sum::<usize>()
    };
    assert!(
        spills(Isa::Neon) == 0 && spills(Isa::Avx512) > 0,
        "{} and {}",
        spills(Isa::Neon),
        spills(Isa::Avx512)
    );
}

/// Two sockets, eight cores under each L3.
fn large(cores: usize) -> Machine {
    let mut machine = Machine::generic(Isa::Avx512, cores, &[]);
    machine.memory.nodes = 2;
    machine.memory.remote = 2.0;
    machine
}

#[test]
fn sockets_get_whole_planes_unless_planes_are_larger_than_pages() {
    let seconds = |split: [u64; 3], size| {
        let request = Request {
            threads: 16,
            split: Some(split.to_vec()),
            time_block: Some(1),
            ..Request::default()
        };
        let on = |machine| planned(HEAT, size, request.clone(), &machine).seconds_per_step();
        on(large(16)) / on(Machine::generic(Isa::Avx512, 16, &[]))
    };
    assert!(seconds([2, 8, 1], [400; 3]) < 1.02 && seconds([1, 16, 1], [400; 3]) > 1.3);
    assert!(seconds([1, 16, 1], [20, 4000, 4000]) < 1.05);
}

#[test]
fn the_plan_for_a_description_does_not_depend_on_the_host() {
    for block in [None, Some(vec![0, 16, 0])] {
        let request = Request {
            threads: 2,
            time_block: Some(1),
            block,
            ..Request::default()
        };
        let on_the_host = planned(HEAT, [300; 3], request.clone(), &typical());
        let overrides = Overrides {
            size: Some(vec![300]),
            ..Overrides::default()
        };
        let elsewhere = compile(
            HEAT,
            &Options {
                overrides,
                fma: true,
                request,
                ..Options::default()
            },
            &typical(),
        )
        .unwrap();
        assert_eq!(on_the_host.main().plan, elsewhere.main().plan);
        assert_eq!(on_the_host.seconds_per_step(), elsewhere.seconds_per_step());
    }
}

#[test]
fn a_register_block_shares_rows_and_a_thin_tile_loses_them() {
    let loaded = |unroll: [u64; 3], tile: [u64; 3]| {
        let request = Request {
            unroll: Some(unroll.to_vec()),
            tile: Some(tile.to_vec()),
            block: Some(vec![0]),
            time_block: Some(1),
            strip: Some(0),
            streaming: Some(false),
            ..Request::default()
        };
        planned(
            HEAT,
            [402, 402, 130],
            request,
            &Machine {
                assumptions: Assumptions::PAPER,
                ..typical()
            },
        )
        .main()
        .prediction
        .sweeps[0]
            .traffic[0]
            .loaded
            .0
    };
    // Three planes and the result; four planes and two results for two; and the rows beside a tile of eight.
    assert_eq!(
        [
            loaded([1; 3], [0; 3]),
            loaded([2, 1, 1], [0; 3]),
            loaded([1; 3], [0, 8, 0])
        ],
        [4.0, 3.0, 4.25]
    );
}
