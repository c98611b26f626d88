//! Draws programs and plans, and compares every back end with the interpreter bit for bit. Storage sits against guard
//! pages, with NaN in its padding.
//!
//! `STENCILC_SEEDS=100..5000` tries other programs.

mod gradients;
mod kinds_of_fields;
mod programs;
mod rotation;
mod scheduling;
mod threads_as_ranks;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use cranelift_entity::EntityRef;
use fastrand::Rng;
use ndarray::{ArrayD, Slice};
use stencilc_compiler::check::check;
use stencilc_compiler::machine::{Isa, Machine};
use stencilc_compiler::plan::{ExecutorKind, Request};
use stencilc_compiler::program::{Dimension, FieldId, PointSetId};
use stencilc_compiler::schedule::{Policy, Strategy};
use stencilc_compiler::{Compiled, Options, compile};
use stencilc_files::element::Stored;
use stencilc_files::with_stored;
use stencilc_runtime::cluster::Cluster;
use stencilc_runtime::{Executable, Guard, Inputs, State, host};

const PLANS_EACH: usize = 5;
const USUAL_SEEDS: Range<u64> = 0..200;

/// One process's part of each field, with where it starts, and the records.
struct Ending {
    fields: Vec<(Vec<usize>, ArrayD<f64>)>,
    records: Vec<Vec<f64>>,
    scalars: Vec<f64>,
    /// The steps done, or the error.
    steps: Result<u64, String>,
}

/// What a caller does between two calls.
#[derive(Clone, Copy, Debug)]
struct Pause {
    after_steps: u64,
    /// Keeps a view of every other field from the start.
    lends: bool,
    /// Changes the first field and the scalars, which changes the result.
    meddles: bool,
}

impl Pause {
    const NONE: Pause = Pause {
        after_steps: 0,
        lends: false,
        meddles: false,
    };
}

fn compiled(source: &str, strict: bool, request: Request) -> Compiled {
    compiled_with(Options::default(), source, strict, request)
}

fn compiled_with(options: Options, source: &str, strict: bool, request: Request) -> Compiled {
    let (options, machine) = options_and_machine(options, strict, request);
    compile(source, &options, &machine).unwrap_or_else(|errors| panic!("{errors:?}\n{source}"))
}

fn options_and_machine(options: Options, strict: bool, request: Request) -> (Options, Machine) {
    let mut machine = Machine::builtin("snb").unwrap();
    machine.isa = host::isa();
    let options = Options {
        strict,
        fma: host::isa().has_fma(),
        request: Request {
            host: Some(host::isa()),
            ..request
        },
        ..options
    };
    (options, machine)
}

fn run(compiled: Compiled, inputs: Inputs, pause: Pause) -> Ending {
    let executable = Arc::new(Executable::new(compiled).unwrap());
    let program = &executable.compiled().program;
    let mut state = State::new(executable.clone(), inputs).unwrap();
    state.initialize(&[]).unwrap();
    let stored: Vec<_> = program
        .field_ids()
        .filter(|&field| !program.fields[field].has(Dimension::Time))
        .collect();
    let lent = || stored.iter().step_by(2).filter(|_| pause.lends);
    let element = |field: FieldId| program.fields[field].element;
    let addresses: Vec<_> = lent()
        .map(|&field| with_stored!(element(field), T => state.view::<T>(field).as_ptr().addr()))
        .collect();

    let (all, mut go_on) = (program.steps.unwrap_or(1), |_| ControlFlow::Continue(()));
    let steps = state
        .run(pause.after_steps.min(all), &mut go_on)
        .and_then(|first| {
            if pause.meddles {
                let first = FieldId::new(0);
with_stored!(element(first), T => state.peek_mut::<T>(first).mapv_inplace(|value| T::rounded(0.25 - value.widened())));
                state
                    .scalars_mut()
                    .iter_mut()
                    .for_each(|scalar| *scalar *= 0.5);
            }
            Ok(first.steps
                + if first.converged {
                    0
                } else {
                    state.run(all - first.steps, &mut go_on)?.steps
                })
        });
    assert_eq!(
        lent()
            .map(|&field| with_stored!(element(field), T => state.peek::<T>(field).as_ptr().addr()))
            .collect::<Vec<_>>(),
        addresses
    );
    // A step that is half done leaves nothing to compare.
    let whole = stored.iter().filter(|_| state.check_whole().is_ok());
    let fields = whole
        .map(|&field| {
            (
                state.origin(field),
                with_stored!(element(field), T => state.peek::<T>(field).mapv(T::widened)),
            )
        })
        .collect();
    let (records, scalars) = (state.records().to_vec(), state.scalars().to_vec());
    Ending {
        fields,
        records,
        scalars,
        steps: steps.map_err(|error| error.to_string()),
    }
}

fn draw_request(rng: &mut Rng, axes: usize) -> Request {
    let mut widths = vec![0, 128];
    if matches!(host::isa(), Isa::Avx2 | Isa::Avx512) {
        widths.extend([
            256,
            256,
            256,
            host::isa().widest_bits(),
            host::isa().widest_bits(),
        ]);
    }
    let mut list = |values: &[u64]| {
        (rng.u8(..6) > 0).then(|| {
            (0..axes)
                .map(|_| *rng.choice(values).unwrap())
                .collect::<Vec<_>>()
        })
    };
    let (block, tile) = (
        list(&[0, 0, 0, 3, 5, 8, 16, 17]),
        list(&[0, 0, 1, 2, 4, 7, 16]),
    );
    let (unroll, split) = (list(&[1, 1, 1, 2, 2, 3]), list(&[1, 1, 1, 2, 2, 3]));
    let simd_bits = rng.choice(widths).unwrap();
    Request {
        threads: rng.usize(1..=4),
        simd_bits: Some(simd_bits),
        block,
        tile,
        // Cranelift takes long over large register blocks.
        unroll: if simd_bits > 128 || rng.u8(..8) == 0 {
            unroll
        } else {
            Some(vec![1])
        },
        split,
        time_block: Some(rng.choice([1, 2, 3, 4, 5, 8, 20]).unwrap()),
        streaming: Some(rng.u8(..5) == 0),
        shuffles: Some(rng.bool()),
        tailor: Some(rng.u8(..4) == 0),
        prefetch: Some(rng.bool()),
        preload: Some(rng.bool()),
        strip: rng.choice([0, 0, 1, 16, 32]),
        ranks: rng.choice([1, 1, 1, 2, 3, 4, 8]).unwrap(),
        strategy: rng.choice(Strategy::ALL).filter(|_| rng.u8(..4) > 0),
        ..Request::default()
    }
}

fn seeds(usual: Range<u64>) -> Range<u64> {
    std::env::var("STENCILC_SEEDS").map_or(usual, |seeds| {
        let (first, end) = seeds.split_once("..").expect("STENCILC_SEEDS is a range");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

fn difference(found: &Ending, expected: &Ending, reference: &Compiled) -> Option<String> {
    if found.steps != expected.steps {
        return Some(format!("steps {:?}, not {:?}", found.steps, expected.steps));
    }
    // A time block goes on past a bad index, and is then dropped.
    if found
        .steps
        .as_ref()
        .is_err_and(|error| error.contains("computed index"))
    {
        return None;
    }
    if found
        .scalars
        .iter()
        .zip(&expected.scalars)
        .any(|(&a, &b)| !same(a, b))
    {
        return Some(format!(
            "the scalars are {:?}, not {:?}",
            found.scalars, expected.scalars
        ));
    }
    for (field, ((origin, part), (_, whole))) in
        found.fields.iter().zip(&expected.fields).enumerate()
    {
        let wanted = whole.slice_each_axis(|a| {
            Slice::from(origin[a.axis.0]..origin[a.axis.0] + part.shape()[a.axis.0])
        });
        if let Some(((index, a), b)) = part
            .indexed_iter()
            .zip(&wanted)
            .find(|((_, a), b)| !same(**a, **b))
        {
            return Some(format!(
                "stored field {field} at {origin:?} + {index:?} is {a}, not {b}"
            ));
        }
    }
    for ((record, found), expected) in reference
        .program
        .records
        .iter()
        .zip(&found.records)
        .zip(&expected.records)
    {
        if found.len() != expected.len() || found.iter().zip(expected).any(|(&a, &b)| !same(a, b)) {
            return Some(format!(
                "record {} is {found:?}, not {expected:?}",
                record.name
            ));
        }
    }
    None
}

fn draw_chunk(rng: &mut Rng) -> Option<[i64; 3]> {
    rng.bool()
        .then(|| [(); 3].map(|()| rng.choice([1, 2, 5, 99, 99]).unwrap()))
}

#[test]
fn a_sweep_refuses_scales_that_come_to_no_single_one() {
    let reading = |read| {
        format!(
            "grid x = 32  field u  field v  step {{ let far = {read}  along x {{ v = v[x-1] + far }} }}"
        )
    };
    let errors = check(&reading("u[2*x][floor(x/2)]"), &Default::default())
        .err()
        .unwrap();
    assert!(
        errors[0]
            .message
            .contains("in an `along` block, nested scales")
    );
    compiled(&reading("u[floor(x/2)][2*x]"), false, Request::default());
}

/// The corners of the window's reach miss the row that is written, but the points between them do not.
#[test]
fn a_row_that_its_producer_reads_sideways_is_not_updated_in_place() {
    let source = "grid y = 12, x = 56  steps 2  field u = random(1)
        step { field g = tanh(u)  u[y = 6] = 0.3 * (g[y-2] + g[y+2] + g[x-2] + g[x-1] + g[x+1]) }";
    let pause = Pause::NONE;
    let reference = compiled(
        source,
        false,
        Request {
            executor: ExecutorKind::Interpreter,
            ..Request::default()
        },
    );
    let fed = compiled_with(
        Options {
            policy: Some(Policy::in_miniature([1, 1, 5])),
            ..Options::default()
        },
        source,
        false,
        Request::default(),
    );
    assert!(
        fed.main()
            .schedule
            .kernels
            .iter()
            .any(|kernel| kernel.feed.is_some())
    );
    let [found, expected] = [fed, reference.clone()].map(|own| run(own, Inputs::default(), pause));
    assert_eq!(difference(&found, &expected, &reference), None);
}

/// What `docs/arithmetic.md` promises between CPUs. The interpreter computes as either kind does.
#[test]
fn strict_arithmetic_has_the_same_bits_with_and_without_fma() {
    let source = "grid y = 9, x = 40  steps 5  field u = sin(x) + random(1)  field v = exp(y / 9)  scalar s = 0.3
        points p = [[1.5, 2.25]]  boundary u, v: -reflect(0.1)
        step {
            u = 0.3 * u + 0.1 * laplace(u, 2) / (1 + v^2) + sqrt(abs(v)) * cos(t + s) - random(2) / 3
            v = max(u, v)^-3 % 0.7 + (1e4 * u) % v + floor(u) * ceil(v) - round(u) * sign(v) + 1.1
            along x { u = 0.6 * u[x-1] + 0.3 * u }
            s = tanh(mean(u * v))  u[@p] += 0.3 * v  record seen = u[@p]
        }";
    let pause = Pause::NONE;
    for precision in ["f32", "f64"] {
        let [with, without] = [true, false].map(|fma| {
            let request = Request {
                executor: ExecutorKind::Interpreter,
                ..Request::default()
            };
            let (options, machine) = options_and_machine(Options::default(), true, request);
            compile(
                &format!("precision {precision}  {source}"),
                &Options { fma, ..options },
                &machine,
            )
            .unwrap()
        });
        let expected = run(with.clone(), Inputs::default(), pause);
        assert!(expected.scalars[0].is_finite());
        assert_eq!(
            difference(&run(without, Inputs::default(), pause), &expected, &with),
            None
        );
    }
}

/// `s` has a point more than `u`, so its rim reads the `u` that the same loop nest stores and then replaces.
#[test]
fn a_value_that_dies_on_a_rim_gets_a_buffer_of_its_own() {
    let source = "grid x = 8  field u = x  boundary u: periodic  field s[x = nx+1]  step { u = u[x+1]  s = u  u = 1 }";
    let pause = Pause::NONE;
    let ending = run(
        compiled(source, false, Request::default()),
        Inputs::default(),
        pause,
    );
    let [u, s] = [0, 1].map(|field| ending.fields[field].1.iter().copied().collect::<Vec<_>>());
    assert_eq!(u, [1.0; 8]);
    assert_eq!(s, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 0.0, 1.0]);
}

/// Such a local would otherwise share the segment of the `along` block, which cannot store its inner read.
#[test]
fn scales_that_come_to_no_single_one_may_stand_before_a_sweep() {
    let source = "grid x = 6  field u = x  field v  step { field even = u[2*x][floor(x/2)]  along x { v = v[x-1] + even } }";
    let pause = Pause::NONE;
    let ending = run(
        compiled(source, false, Request::default()),
        Inputs::default(),
        pause,
    );
    assert_eq!(
        ending.fields[1].1.as_slice().unwrap(),
        [0.0, 0.0, 2.0, 4.0, 8.0, 12.0]
    );
}

/// Solvers whose loops are spliced and end in each way, and records that share a sweep in some steps.
#[test]
fn solvers_give_the_same_bits_wherever_their_loops_end() {
    let fields = "grid y = 13, x = 37  steps 6
        field u  field r = random(1)  field p = r  field k = 1 + random(2)  scalar rr = sum(r^2)
        boundary p: reflect  boundary k: periodic
        fn apply(f) = 9 * f - k[x+1] * f[x+1] - k * f[x-1] - f[y-1] - f[y+1]
        fn first() { field w = apply(p)  let alpha = rr / sum(p * w)  u += alpha * p  r -= alpha * w }
        fn second() { let next = sum(r^2)  p = r + next / rr * p  rr = next }";
    let steps = [
        "step { first()  second()  record left = rr }",
        "step { first()  second() }  until rr < 0.1",
        "step { if t % 3 == 1 { p += 0.1 * u }  first()  second()  if t == 4 { r -= p[x+1] } }",
        "step { for i in 0..9 { first()  second()  until i >= t } }",
        "step { for i in 0..9 { until i > t  first()  until i == 3  second() }  r += cos(t) * k }",
        "step { let old = u  for _ in 0..5 { first()  second() }  r += (u - old) / max(u) }",
        "step { let e = tanh(p)  let next = e[y-1] + e[y+1] - e[x-1] - e[x+1] + e
            record change = max(abs(next - p)) every 3  p = next / 2
            record rough = sum(laplace(exp(p), 2)) every 3  u += p  record total = sum(u) every 2 }",
    ];
    for (seed, step) in (0..).zip(steps) {
        check_program(&format!("{fields}\n{step}"), seed);
    }
}

#[test]
fn a_run_that_is_cancelled_finishes_its_last_step() {
    let source = "grid x = 20  field u = 1 + x  step { u /= sum(u) / (t + 1) }";
    let compiled = compiled(source, false, Request::default());
    assert_eq!(compiled.segments.len(), 3);
    let executable = Arc::new(Executable::new(compiled).unwrap());
    let mut state = State::new(executable, Inputs::default()).unwrap();
    state.initialize(&[]).unwrap();
    let mut stop_at_three = |done| match done {
        3 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    assert!(state.run(9, &mut stop_at_three).unwrap().cancelled);
    assert!((state.peek::<f64>(FieldId::new(0)).sum() - 3.0).abs() < 1e-12);
}

fn check_seed(seed: u64) {
    check_program(&programs::draw(seed), seed);
}

/// The seed draws the plans.
fn check_program(source: &str, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (strict, first_step) = (rng.u8(..4) == 0, rng.choice([0, 0, 7]).unwrap());
    let reference = compiled(
        source,
        strict,
        Request {
            executor: ExecutorKind::Interpreter,
            ..Request::default()
        },
    );
    let shared_pause = Pause {
        after_steps: rng.u64(..4),
        lends: false,
        meddles: rng.u8(..3) == 0,
    };
    let expected = run(
        reference.clone(),
        Inputs {
            first_step,
            ..Inputs::default()
        },
        shared_pause,
    );
    for _ in 0..PLANS_EACH {
        let request = draw_request(&mut rng, reference.program.grid.names.len());
        let after_steps = if shared_pause.meddles {
            shared_pause.after_steps
        } else {
            rng.choice([0, 0, 1, 3]).unwrap()
        };
        let (guard, pause) = (
            rng.choice([Guard::Start, Guard::End]),
            Pause {
                after_steps,
                lends: rng.bool(),
                ..shared_pause
            },
        );
        let contiguous = rng
            .choice(reference.program.grid.axes.clone())
            .filter(|_| rng.u8(..3) == 0);
        let chunk = draw_chunk(&mut rng);
        let speeds = rng
            .bool()
            .then(|| (0..8).map(|_| 0.2 + 0.8 * rng.f64()).collect::<Vec<_>>());
        let run_rank = |cluster: Option<Arc<dyn Cluster>>| {
            let rank = cluster.as_ref().map_or(0, |cluster| cluster.rank());
            let options = Options {
                contiguous,
                policy: chunk.map(Policy::in_miniature),
                ..Options::default()
            };
            let compiled = compiled_with(
                options,
                source,
                strict,
                Request {
                    rank,
                    ..request.clone()
                },
            );
            let plan = format!(
                "{}, rank {rank} of {:?}",
                compiled.main().plan,
                compiled.main().plan.rank_grid
            );
            (
                run(
                    compiled,
                    Inputs {
                        first_step,
                        cluster,
                        guard,
                        speeds: speeds.clone(),
                        ..Inputs::default()
                    },
                    pause,
                ),
                plan,
            )
        };
        let endings = if request.ranks == 1 {
            vec![run_rank(None)]
        } else {
            threads_as_ranks::run(request.ranks, |cluster| run_rank(Some(cluster)))
        };
        for (found, plan) in endings {
            if let Some(difference) = difference(&found, &expected, &reference) {
                panic!(
                    "seed {seed}: {difference}\nplan: {plan}, strict {strict}, start {first_step}, {pause:?}, contiguous {contiguous:?}, chunk {chunk:?}, speeds {speeds:?}\n{source}"
                );
            }
        }
    }
}

#[test]
fn every_plan_gives_the_interpreters_bits() {
    if host::isa() != Isa::Avx512 {
        eprintln!(
            "this CPU has {}: wider kernels are only decoded, not run",
            host::isa().name()
        );
    }
    for seed in seeds(USUAL_SEEDS) {
        let checked = std::panic::catch_unwind(|| check_seed(seed));
        assert!(
            checked.is_ok(),
            "try again with STENCILC_SEEDS={seed}..{}\n{}",
            seed + 1,
            programs::draw(seed)
        );
    }
}

/// Drawn programs seldom pass values along all three axes, and their rows are too short for some ways of copying them.
#[test]
fn bands_that_go_through_the_planes_give_the_interpreters_bits() {
    const UPDATES: [&str; 5] = [
        "u = (b + three(three(three(u, x), y), z)) / 30",
        "u = (b[z+1] - b + u[z-1] + u[z+1] + u[y-1] + u[y+1] + u[x-1] + u[x+1]) / 7",
        "u = (u[z-2, y+1] + u[z+1, y-2, x+1] + u[z-1, x+2] + u[x-1] + b[z-1, y-1] + y) / 5",
        "u = b + (u[z-1, y+1] + u[y-1] + u[x-1] - u[y-1, x-1]) / 4",
        "b = (u[z+1, y-1] + b[x-1] + b[z-1]) / 3  u = (b + b[z-1, y+1] + u[x+1]) / 3",
    ];
    const BOUNDARIES: [&str; 5] = ["none", "none", "constant(1)", "mirror", "periodic"];
    for seed in 0..25 {
        let mut rng = Rng::with_seed(seed);
        let precision = rng.choice(["f32", "f64"]).unwrap();
        let [nz, ny] = [rng.u32(5..9), rng.u32(6..70)];
        let nx = rng.choice([7, 20, 140]).unwrap();
        let boundary = rng.choice(BOUNDARIES).unwrap();
        let update = UPDATES[seed as usize % UPDATES.len()];
        let [z, y, x] = [(); 3].map(|()| rng.choice(["", "-"]).unwrap());
        let source = format!(
            "grid z = {nz}, y = {ny}, x = {nx}  precision {precision}  steps 2
            field u = random(1)  field b = random(2)  boundary u: {boundary}
            fn three(e, a) = e[a-1] + e + e[a+1]
            step {{ along z, y, x {{ {update} }}  along {z}z, {y}y, {x}x {{ {update} }} }}"
        );
        check_program(&source, seed);
    }
}

#[test]
fn the_usual_seeds_draw_every_construct() {
    const CONSTRUCTS: &str = "f32|f64|steps 0|random(|[t]|[t, p|f0 * cos(t)|: periodic|: nearest|: reflect|: mirror\
        |: constant(| along |let g|let c| += | -= | *= |..=|] = |[x = |[@p0] += |[@p0] -= |)[@p0]|(1 + p0)|= sum(\
        |= min(|= max(|record probe| every |until |if | and | or |not | < | <= | > | >= | == | != | % |^-|sqrt(|abs(\
        |floor(|exp(|log(|sin(|cos(|tanh(|pi|(min(|(max(|diff(|laplace(|for r in|filter(|mix([|mean_of(plain(|mean_of(sharp(|over(\
        |scalar s|    scalar s|= mean(f0)|field local|boundary local|field list|len(list|/= |    if |else if |    else {\
        |    for pass|    until |relax(f|trade(f|damp(f|let a = |-reflect(|-mirror|none|squash(sum(| % 2])\
        |= zeros(|[2*|[floor(|+1)/2)|3*|field f0[\
        |    along -|y, x {|, -x {|for turn|: sinc|= crop(|field strip0[|boundary strip|@inside\
        |: complex|periodic(exp(|periodic(-1)|conj(|sqrt(6 + |(4 + 0.5j|arg(|gain = 0.9j|record amplitude|record profile|= [min(\
        |axis member|field surface| along member|[member + 1]|[@floats]|record shaped|let flow|rates[|chart[|* near(\
        |field carried|: f64|: f16|: bf16|: u8|: i16";
    let drawn = |seed| programs::draw(seed).replace(programs::PRELUDE, "");
    let all: String = USUAL_SEEDS.map(drawn).collect();
    let missing: Vec<_> = CONSTRUCTS
        .split('|')
        .filter(|construct| !all.contains(construct))
        .collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn guarded_storage_starts_as_nan() {
    let executable = Executable::new(compiled(
        "grid y = 3, x = 5  field u  step { }",
        false,
        Request::default(),
    ));
    let inputs = Inputs {
        guard: Some(Guard::End),
        ..Inputs::default()
    };
    let state = State::new(Arc::new(executable.unwrap()), inputs).unwrap();
    assert!(
        state
            .view::<f64>(FieldId::new(0))
            .iter()
            .all(|value| value.is_nan())
    );
}

#[test]
fn a_large_table_over_t_shortens_the_time_block_instead_of_growing() {
    let source = "grid y = 2000, x = 2000  field w[t, y, x] = t  field u  step { u += w }";
    let compiled = compiled(
        source,
        false,
        Request {
            time_block: Some(64),
            ..Request::default()
        },
    );
    let mut state = State::new(
        Arc::new(Executable::new(compiled).unwrap()),
        Inputs::default(),
    )
    .unwrap();
    assert_eq!(state.shape(FieldId::new(0)), [2, 2000, 2000]);
    state.initialize(&[]).unwrap();
    state.run(5, &mut |_| ControlFlow::Continue(())).unwrap();
    assert!(
        state
            .view::<f64>(FieldId::new(1))
            .iter()
            .all(|&value| value == 10.0)
    );
}

#[test]
fn the_production_kernels_give_the_interpreters_bits_where_they_are_cut() {
    let pause = Pause::NONE;
    for source in [
        include_str!("../../benches/yardstick/elastic3d.stencil"),
        include_str!("../../benches/yardstick/tti3d.stencil"),
    ] {
        let source = source
            .replace("z = 200, y = 200, x = 200", "z = 19, y = 21, x = 43")
            .replace("steps 24", "steps 3");
        let reference = compiled(
            &source,
            false,
            Request {
                executor: ExecutorKind::Interpreter,
                ..Request::default()
            },
        );
        let (expected, mut rng) = (
            run(reference.clone(), Inputs::default(), pause),
            Rng::with_seed(13),
        );
        for strategy in Strategy::ALL {
            let request = Request {
                strategy: Some(strategy),
                ranks: 1,
                unroll: None,
                ..draw_request(&mut rng, 3)
            };
            let found = run(compiled(&source, false, request), Inputs::default(), pause);
            assert_eq!(difference(&found, &expected, &reference), None);
        }
    }
}

#[test]
fn a_run_predicts_for_the_points_that_it_was_given() {
    let source = "grid y = 99, x = 99  points p = [[1.5, 1.5]]  field w[t, p] = t  field u  step { u[@p] += w }";
    let executable =
        Arc::new(Executable::new(compiled(source, false, Request::default())).unwrap());
    let predicted = |count: usize| {
        let inputs = Inputs {
            points: vec![(PointSetId::new(0), vec![[0.0, 2.5, 3.5]; count])],
            ..Inputs::default()
        };
        let mut state = State::new(executable.clone(), inputs).unwrap();
        state
            .run(1, &mut |_| ControlFlow::Continue(()))
            .unwrap()
            .predicted_seconds
            .unwrap()
    };
    let [one, two, many] = [1, 2, 1001].map(predicted);
    assert_eq!(one, executable.compiled().seconds_per_step());
    assert!(
        two > one && ((many - one) / (two - one) - 1000.0).abs() < 1e-3,
        "{one} {two} {many}"
    );
}

/// Drawn programs seldom have nothing but `t` or a record to cut them.
#[test]
fn shortcuts_give_the_interpreters_bits() {
    const EXTRAS: [&str; 9] = [
        "if t == 0 { u /= max(abs(u)) }",
        "if t % 6 == 5 { u[y = 0] = t  n += 1 }",
        "if t >= 9 { u[x = nx-1] = u[x-1] } else { v += 0.1 * u }",
        "if t > 3 { if t != 12 { u[@p] += w * n } else { for _ in 0..2 { v = v[y+1] } } }",
        "let old = v  if t < 2 { v = u / sum(v^2) }  u += 0.1 * old",
        "if t % 8 != 3 { field h = u * v  boundary h: nearest  v += 0.01 * h[x+1] }",
        "record zonal = mean(u along x) every 5  record peak = max(u) every 2",
        "record spread = mean((u - mean(u))^2) every 7  record seen = u[@p]",
        "if t == 1 { along x { v = (v + v[x-1]) / 2 } }  n += t",
    ];
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let boundary = rng.choice(["none", "periodic", "reflect"]).unwrap();
        let mut parts = vec!["u += 0.1 * laplace(u, 1)"];
        parts.extend(rng.choose_multiple(EXTRAS, 2));
        rng.shuffle(&mut parts);
        let source = format!(
            "grid y = 19, x = 37  steps 30
            field u = random(1)  field v = random(2)  boundary u: {boundary}
            points p = [[4.5, 7], [11, 20.25]]  field w[t] = sin(t)  scalar n = 1
            step {{ {} }}",
            parts.join("\n")
        );
        let flow = compiled(&source, false, Request::default()).flow;
        assert!(!flow.whole_steps().is_empty(), "{source}");
        check_program(&source, seed);
    }
}

#[test]
fn a_value_that_an_assignment_shares_with_a_rare_record_is_stored_in_every_step() {
    let source = "grid z = 9, y = 12, x = 19  steps 7
        field u = random(1)  field v = random(2)
        step {
            let dear = exp(sin(v)) * cos(v + t)
            let blurred = dear[z-1] + dear[y-1] + dear[x-1] - dear
            u += 0.5 * (blurred - u)
            record total = sum((u - 0.7 * blurred)^2) every 5
        }";
    for seed in 0..4 {
        check_program(source, seed);
    }
}

#[test]
fn a_wide_statement_updates_each_point_once_in_short_strips() {
    let run_with = |source: &str, request: Request| {
        let compiled = compiled(source, false, request);
        let pause = Pause {
            after_steps: 0,
            lends: false,
            meddles: false,
        };
        (run(compiled.clone(), Inputs::default(), pause), compiled)
    };
    // The second statement decides where rows are aligned.
    for first in 1..16 {
        let source = format!(
            "precision f32  grid y = 2, x = 50
            field u: f64 = random(1)  field v = random(2)
            step {{ u *= 0.5  v[x = {first}..nx] = exp(sin(v)) }}"
        );
        let interpreted = Request {
            executor: ExecutorKind::Interpreter,
            ..Request::default()
        };
        let in_strips = Request {
            simd_bits: Some(host::isa().widest_bits().min(256)),
            strip: Some(8),
            ..Request::default()
        };
        let (expected, reference) = run_with(&source, interpreted);
        let (found, _) = run_with(&source, in_strips);
        assert_eq!(difference(&found, &expected, &reference), None, "{source}");
    }
}
