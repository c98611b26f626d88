//! What the planner and the model must get right on any host, asked of typical machines.

use stencilc_compiler::check::Overrides;
use stencilc_compiler::model::machine::{Isa, Machine};
use stencilc_compiler::plan::Request;
use stencilc_compiler::{Compiled, Options, compile};

const HEAT: &str = "grid z = 9, y = 9, x = 9  steps 100  field a  step { a = a + 0.1 * laplace(a, 1) }";

fn planned(source: &str, size: [u64; 3], request: Request, machine: &Machine) -> Compiled {
    let overrides = Overrides { size: Some(size.to_vec()), ..Overrides::default() };
    let request = Request { host: Some(machine.isa), ..request };
    compile(source, &Options { overrides, fma: true, request, ..Options::default() }, machine).unwrap()
}

fn typical() -> Machine {
    Machine::generic(Isa::Avx2, 2, &[])
}

#[test]
fn a_streamed_result_comes_back_from_memory_however_small_the_grid() {
    let streaming = Request { streaming: Some(true), ..Request::default() };
    let traffic =
        planned(HEAT, [14, 18, 130], streaming, &typical()).segments.remove(0).prediction.sweeps[0].traffic[2];
    assert!((traffic.loaded - 1.0).abs() < 1e-9 && traffic.streamed == 1.0, "{traffic:?}");
    assert!(!planned(HEAT, [14, 18, 130], Request::default(), &typical()).segments.remove(0).plan.streaming);
}

#[test]
fn single_steps_in_memory_stream_whole_lines() {
    let request = Request { threads: 2, time_block: Some(1), ..Request::default() };
    let plan = planned(HEAT, [400; 3], request, &typical()).segments.remove(0).plan;
    assert!(plan.streaming && !plan.streams_half_lines(), "{plan}");
}

#[test]
fn a_small_grid_stays_on_one_core_where_cores_are_far_apart() {
    let workers = |size, barrier_cycles| {
        let request = Request { threads: 2, ..Request::default() };
        planned(HEAT, size, request, &Machine { barrier_cycles, ..typical() }).main().plan.workers
    };
    assert_eq!([workers([14, 18, 130], 100.0), workers([14, 18, 130], 1500.0), workers([200; 3], 1500.0)], [2, 1, 2]);
}

#[test]
fn a_long_chain_takes_its_latency_unless_the_window_hides_it() {
    let horner = (0..60).fold("a".to_owned(), |inner, n| format!("({inner}) * a + {}", n + 1));
    let source = format!("grid z = 9, y = 9, x = 9  field a  step {{ a = {horner} }}");
    let cycles_a_turn = |window| {
        let request = Request { unroll: Some(vec![1]), ..Request::default() };
        let compiled = planned(&source, [4, 4, 64], request, &Machine { window, ..typical() });
        compiled.main().prediction.sweeps[0].ecm.in_core.t_ol / 2.0
    };
    // 60 FMAs take 270 cycles one after the other, and 30 side by side.
    assert!((250.0..290.0).contains(&cycles_a_turn(2.0)), "{}", cycles_a_turn(2.0));
    assert!((30.0..60.0).contains(&cycles_a_turn(512.0)), "{}", cycles_a_turn(512.0));
}
