//! The invariant of a time tiling, checked on each element that the kernels really load and store, ghost cells included. It does
//! not use the summaries (`Access`) that the tiling itself was built from.

mod order;
mod touches;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use stencilc_compiler::machine::{Isa, Machine};
use stencilc_compiler::plan::Request;
use stencilc_compiler::schedule::{Policy, SweepId, Work};
use stencilc_compiler::traversal::Traversal;
use stencilc_compiler::traversal::time_tiled::{Task, TimeTiling};
use stencilc_compiler::{Compiled, Options, Planned, compile};

use crate::order::verify;

const PROGRAMS: [&str; 11] = [
    "grid x = 400  field u  step { u = u[x-2] + u[x+1] }",
    "grid x = 333  field u  boundary u: periodic  step { u = u[x-1] + u[x+3] }",
    "grid z = 13, y = 14, x = 18  field u  step { u += laplace(u, 1) }",
    "grid z = 12, y = 11, x = 17  field u  boundary u: periodic  step { u = u[z-1, y+1, x-1] + u[z+1, y-1] }",
    "grid y = 40, x = 50  field u  field old  boundary u along y: mirror  boundary u along x: constant(1)
     points p = [[3.5, 7]]
     step { let next = 2*u - old + laplace(u, 2)  old = u  u = next  u[@p] += t  record r = u[@p] }",
    "grid y = 37, x = 49  field e  field a  field b
     step { a -= e[y+1] - e  b += e[x+1] - e  e += b - b[x-1] - a + a[y-1]  record energy = sum(e^2) every 2 }",
    "grid y = 41, x = 35  field u
     step { u += laplace(u, 1)  u[y = 0] = u[y+1]  u[x = nx-1] = u[x-2]  u[y = 3..9, x = 4..20] += u[y-1] }",
    "grid y = 44, x = 40  field u  boundary u along y: reflect  boundary u along x: periodic
     step { let k1 = tanh(laplace(u, 1))  let k2 = tanh(laplace(u + k1, 1))  u += laplace(u + k2, 1) }",
    "grid y = 30, x = 33  field u  step { u = u[y-1] + u[x+1] - u[y = 20]  u[x = 0] = u[x = nx-2] }",
    "grid y = 3, x = 70  field u  field v  boundary u: periodic  boundary v: nearest
     step { let s = u  u = v  v = s  u = u[y-4] + v[y+5, x-1] }",
    "grid y = 29, x = 37  field u  field b  boundary u along x: reflect, constant(1)
     step { field r = b - laplace(u, 1)  for _ in 0..5 { r += laplace(r, 1) }
            if max(r) > 1 { u[x = 2..5] += r[y+1] } else { u = u[x-1] + sum(r^2) * r } }",
];

fn compiled(source: &str, request: Request, machine: &Machine) -> Compiled {
    // Grids this small would not be worth ring buffers.
    let policy = request
        .shuffles
        .filter(|&shuffles| shuffles)
        .map(|_| Policy::in_miniature([4, 8, 64]));
    compile(
        source,
        &Options {
            fma: true,
            request,
            policy,
            ..Options::default()
        },
        machine,
    )
    .unwrap()
}

fn tiling_of(compiled: &Compiled, planned: &Planned) -> TimeTiling {
    match compiled.traversal(planned) {
        Traversal::TimeTiled(tiling) => tiling,
        Traversal::Wavefront(_) | Traversal::Direct(_) => {
            panic!("these programs are all tiled in time")
        }
    }
}

fn tiling_for(compiled: &Compiled, planned: &Planned, speeds: &[f64]) -> TimeTiling {
    let Planned { plan, schedule, .. } = planned;
    TimeTiling::for_speeds(plan, schedule, compiled.layout(), schedule.grid, speeds)
}

fn verify_all(source: &str, request: Request) -> Result<(), String> {
    let compiled = compiled(source, request, &Machine::generic(Isa::Avx512, 8, &[]));
    for planned in &compiled.segments {
        verify(planned, &compiled.layouts, &tiling_of(&compiled, planned))
            .map_err(|violation| format!("{violation}\n{}", planned.plan))?;
        let uneven = tiling_for(&compiled, planned, &[0.2, 1.0, 0.9, 0.3, 0.6]);
        verify(planned, &compiled.layouts, &uneven)
            .map_err(|violation| format!("with uneven cuts, {violation}\n{}", planned.plan))?;
    }
    Ok(())
}

fn check(seed: u8, cases: u32, drawn: impl Strategy<Value = (String, Request)>) {
    let config = Config {
        cases,
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    };
    let mut runner = TestRunner::new_with_rng(
        config,
        TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]),
    );
    let outcome = runner.run(&drawn, |(source, request)| {
        verify_all(&source, request).map_err(TestCaseError::fail)
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn requests(axes: usize) -> impl Strategy<Value = Request> {
    let each_axis = |values: &'static [u64]| prop::collection::vec(select(values), axes);
    let cuts = (
        each_axis(&[0, 0, 3, 8, 17]),
        each_axis(&[0, 0, 1, 2, 5, 16]),
        select(&[0, 8, 9, 24][..]),
    );
    let code = (
        select(&[256, 256, 512, 128][..]),
        each_axis(&[1, 1, 2]),
        any::<[bool; 2]>(),
    );
    (cuts, code, each_axis(&[1, 1, 2, 3]), 1..=6u64).prop_map(
        |((block, tile, strip), (bits, unroll, [streaming, shuffles]), split, steps)| Request {
            threads: 8,
            simd_bits: Some(bits),
            block: Some(block),
            tile: Some(tile),
            strip: Some(strip),
            split: Some(split),
            unroll: Some(unroll),
            streaming: Some(streaming),
            shuffles: Some(shuffles),
            time_block: Some(steps),
            ..Request::default()
        },
    )
}

/// Statements on a few columns each, so that several write the same vectors, with rows that wait for different ones.
fn narrow_programs() -> impl Strategy<Value = String> {
    let field = || select(&["a", "b", "c", "d", "w", "w"][..]);
    let columns = (select(&[0, 0, 2, 2, 3, 16, 18][..]), 1..3);
    let statement = (field(), columns, field(), select(&["z", "y"][..]), -2..=2).prop_map(
        |(target, (first, width), source, axis, by)| {
            let last = first + width;
            let value = format!("{source}[{axis}{by:+}]");
            format!(
                "{target}[x = {first}..{last}] += {}",
                if source == target { "1" } else { &value }
            )
        },
    );
    let boundary = select(
        &[
            "",
            "boundary w along x: periodic",
            "boundary w along x: mirror",
        ][..],
    );
    (prop::collection::vec(statement, 3..8), boundary).prop_map(|(statements, boundary)| {
        format!(
            "precision f64  grid z = 8, y = 8, x = 21  field a  field b  field c  field d  field w  field edge  {boundary}
             step {{ {}  edge[z = 0, y = 0] = w[x-1] + w[x+1] }}",
            statements.join("  ")
        )
    })
}

#[test]
fn each_point_is_done_once_after_what_it_needs_and_tasks_are_independent() {
    for (seed, source) in (0..).zip(PROGRAMS) {
        let machine = Machine::generic(Isa::Avx2, 1, &[]);
        let program = compiled(source, Request::default(), &machine).program;
        let axes = program.grid.names.len();
        check(seed, 12, (Just(source.to_owned()), requests(axes)));
    }
}

#[test]
fn tasks_that_write_narrow_regions_share_no_vector() {
    let blended =
        (select(&[[2, 2, 1], [4, 1, 1], [1, 3, 1]][..]), 1..=2u64).prop_map(|(split, steps)| {
            Request {
                threads: 4,
                simd_bits: Some(256),
                split: Some(split.to_vec()),
                time_block: Some(steps),
                unroll: Some(vec![1]),
                ..Request::default()
            }
        });
    check(
        0,
        150,
        (
            narrow_programs(),
            prop_oneof![4 => blended, 1 => requests(3)],
        ),
    );
}

#[test]
fn wedges_of_neighbouring_cuts_share_no_vector() {
    let source = "grid y = 8, x = 64  field a  field b  field w
                  step { a[x=0..2] += 1  w[x=0..2] += a[y+2]  b[x=2..4] += 1  w[x=2..4] += b[y-2] }";
    for time_block in [None, Some(1), Some(2)] {
        let request = Request {
            threads: 2,
            simd_bits: Some(256),
            split: Some(vec![4, 1]),
            time_block,
            ..Request::default()
        };
        assert_eq!(verify_all(source, request), Ok(()));
    }
}

#[test]
fn faster_workers_get_larger_shares() {
    let percent = |split: [u64; 2], speeds: [f64; 4]| -> Vec<f64> {
        let request = Request {
            threads: 4,
            split: Some(split.to_vec()),
            time_block: Some(1),
            ..Request::default()
        };
        let source = "grid y = 4000, x = 4000  field u  step { u += 1 }";
        let compiled = compiled(source, request, &Machine::generic(Isa::Avx2, 4, &[]));
        let shares = tiling_for(&compiled, compiled.main(), &speeds).shares(4);
        shares.iter().map(|share| (100.0 * share).round()).collect()
    };
    assert_eq!(percent([4, 1], [1.0; 4]), [25.0; 4]);
    assert_eq!(
        percent([4, 1], [4.0, 1.0, 2.0, 3.0]),
        [40.0, 10.0, 20.0, 30.0]
    );
    assert_eq!(
        percent([2, 2], [2.0, 2.0, 1.0, 1.0]),
        [33.0, 33.0, 17.0, 17.0]
    );
    assert_eq!(
        percent([2, 2], [2.0, 1.0, 2.0, 1.0]),
        [33.0, 17.0, 33.0, 17.0]
    );
}

#[test]
fn the_check_finds_a_broken_tiling() {
    let request = Request {
        threads: 2,
        split: Some(vec![2]),
        time_block: Some(3),
        ..Request::default()
    };
    let compiled = compiled(PROGRAMS[0], request, &Machine::generic(Isa::Avx2, 2, &[]));
    let broken = |spoil: fn(&mut Vec<Vec<Task>>)| {
        let mut tiling = tiling_of(&compiled, compiled.main());
        spoil(&mut tiling.phases);
        verify(compiled.main(), &compiled.layouts, &tiling).unwrap_err()
    };
    assert!(broken(|phases| phases.reverse()).contains("comes after a later sweep"));
    assert!(broken(|phases| *phases = vec![phases.concat()]).contains("races with another task"));
    assert!(broken(|phases| drop(phases.pop())).contains("points are done"));
    assert!(broken(|phases| phases.push(phases[0].clone())).contains("done twice"));
}

#[test]
fn the_check_finds_blends_in_rows_that_threads_share() {
    let source = "grid x = 64  field u  boundary u: periodic  step { u = u[x-1] + u[x+1] }";
    let request = Request {
        threads: 2,
        simd_bits: Some(256),
        split: Some(vec![2]),
        ..Request::default()
    };
    let Compiled {
        mut segments,
        layouts,
        ..
    } = compiled(source, request, &Machine::generic(Isa::Avx2, 2, &[]));
    let planned = &mut segments[0];
    // One worker would get blends, and cuts that are off the lines put two tasks into one vector.
    planned.plan.workers = 1;
    let shapes = planned.plan.shapes(&planned.schedule, layouts[0].precision);
    for (sweep, shape) in planned.prediction.sweeps.iter_mut().zip(shapes) {
        sweep.shape = Some(shape);
    }
    let mut tiling = TimeTiling::new(
        &planned.plan,
        &planned.schedule,
        &layouts[0],
        planned.schedule.grid,
    );
    tiling.phases[0][0].pieces[0].places.hi[2] -= 1;
    let mut stolen = tiling.phases[0][0].clone();
    stolen.pieces.truncate(1);
    let places = &mut stolen.pieces[0].places;
    places.lo[2] = places.hi[2];
    places.hi[2] += 1;
    tiling.phases[0].push(stolen);
    assert!(
        verify(planned, &layouts, &tiling)
            .unwrap_err()
            .contains("another task's")
    );
}

#[test]
fn the_default_plan_keeps_64_cores_busy() {
    let heat3d = "grid z = 500, y = 500, x = 500  steps 100  field a
                  step { a = 0.4*a + 0.1 * (a[x-1] + a[x+1] + a[y-1] + a[y+1] + a[z-1] + a[z+1]) }";
    for isa in [Isa::Avx2, Isa::Avx512] {
        let request = Request {
            threads: 64,
            host: Some(isa),
            ..Request::default()
        };
        // A server's 4 MiB of L3 for each core. With half of that, streaming stores are predicted to do as well.
        let mut machine = Machine::generic(isa, 64, &[]);
        machine.caches[2].bytes = 32 << 20;
        machine.caches[2].usable_bytes = 32 << 20;
        let Compiled {
            mut segments,
            layouts,
            ..
        } = compiled(heat3d, request, &machine);
        let Planned { plan, schedule, .. } = segments.remove(0);
        let work = |task: &Task| -> f64 {
            let computes = |sweep: SweepId| matches!(schedule.sweeps[sweep].work, Work::Compute(_));
            task.pieces
                .iter()
                .filter(|piece| computes(piece.sweep))
                .map(|piece| piece.places.volume())
                .sum()
        };
        // Workers take the tasks of a phase in turn, and all wait for the slowest.
        let longest = |tasks: &Vec<Task>| {
            let share = |worker| {
                tasks
                    .iter()
                    .skip(worker)
                    .step_by(plan.workers)
                    .map(work)
                    .sum()
            };
            (0..plan.workers).map(share).fold(0.0, f64::max)
        };
        let phases = TimeTiling::new(&plan, &schedule, &layouts[0], schedule.grid).phases;
        let total: f64 = phases.iter().flatten().map(work).sum();
        let critical_path: f64 = phases.iter().map(longest).sum();
        assert_eq!(total, plan.time_block as f64 * 498f64.powi(3));
        assert!(plan.time_block > 1, "{plan}");
        assert!(
            total >= 51.0 * critical_path,
            "{:.1} times the critical path with {plan}",
            total / critical_path
        );
    }
}
