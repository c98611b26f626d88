//! The walk's invariant, checked point by point from what the kernels load and store. It does not use the summaries
//! (`Access`) that the walk itself was built from.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use stencilc_compiler::model::machine::{Isa, Machine};
use stencilc_compiler::plan::walk::{Task, Walk, for_each_strip};
use stencilc_compiler::plan::{Backend, Request};
use stencilc_compiler::program::Offsets;
use stencilc_compiler::region::{Axis, Point, Region, X};
use stencilc_compiler::schedule::{Schedule, Slot, Sweep, SweepId, Work};
use stencilc_compiler::{Compiled, EntityRef, Options, Planned, compile};

const PROGRAMS: [&str; 10] = [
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
];

fn compiled(source: &str, request: Request, machine: &Machine) -> Compiled {
    compile(source, &Options { fma: true, request, ..Options::default() }, machine).unwrap()
}

fn points(region: Region) -> impl Iterator<Item = Point> {
    region.rows().flat_map(move |[z, y, first]| (first..region.hi[X]).map(move |x| [z, y, x]))
}

/// What a sweep reads for one point, and what it writes there.
fn reads_and_writes(sweep: &Sweep, schedule: &Schedule) -> (Vec<(Slot, Offsets)>, Vec<Slot>) {
    let here = |&(_, slot): &(_, Slot)| (slot, Offsets::NONE);
    match &sweep.work {
        Work::Compute(kernel) => {
            let body = &schedule.kernels[*kernel].body;
            (body.loads().collect(), body.stores().collect())
        }
        Work::Copy { from, to } | Work::Keep { from, to, .. } => (vec![(*from, Offsets::NONE)], vec![*to]),
        Work::Clear { to } => (Vec::new(), vec![*to]),
        Work::Inject { to, value } => (value.reads.iter().map(here).collect(), vec![*to]),
        Work::Sample(value) => (value.reads.iter().map(here).collect(), Vec::new()),
    }
}

/// The point whose value a read gets, or `None` for a constant.
fn source_of(mut at: Point, slot: Slot, schedule: &Schedule) -> Option<Point> {
    let rules = schedule.ghosts[schedule.buffers[slot].ghosts].rules;
    for axis in Axis::all() {
        at[axis] = rules[axis].at(at[axis], schedule.grid.hi[axis]).map_or(Some(at[axis]), |source| source.point())?;
    }
    Some(at)
}

/// A step and one of its sweeps. Their order is the program's.
type Turn = (u32, SweepId);

/// The reads, or the writes, of one point of one buffer so far.
#[derive(Default)]
struct Visits {
    latest: Option<Turn>,
    phase: usize,
    /// The tasks of that phase.
    tasks: Vec<usize>,
}

impl Visits {
    fn add(&mut self, turn: Turn, phase: usize, task: usize) {
        if self.phase != phase {
            self.tasks.clear();
        }
        self.tasks.extend((self.tasks.last() != Some(&task)).then_some(task));
        (self.latest, self.phase) = (self.latest.max(Some(turn)), phase);
    }

    fn conflict(&self, turn: Turn, phase: usize, task: usize) -> Option<&'static str> {
        if self.phase == phase && self.tasks.iter().any(|&other| other != task) {
            return Some("races with another task");
        }
        (self.latest > Some(turn)).then_some("comes after a later sweep")
    }
}

fn verify(compiled: &Compiled, walk: &Walk) -> Result<(), String> {
    let Planned { plan, schedule, .. } = compiled.main();
    let mut buffers = vec![(0..schedule.buffers.len()).collect::<Vec<_>>()];
    for step in 0..plan.time_block as usize {
        buffers.push(schedule.renamed.values().map(|&slot| buffers[step][slot.index()]).collect());
    }
    let touches: Vec<_> = schedule.sweeps.values().map(|sweep| reads_and_writes(sweep, schedule)).collect();
    let mut cells: HashMap<(usize, Point), [Visits; 2]> = HashMap::new();
    let mut done = HashSet::new();
    for (phase, tasks) in walk.phases.iter().enumerate() {
        for (task, work) in tasks.iter().enumerate() {
            for (turn @ (step, sweep), at) in in_order(walk, work, compiled) {
                if !schedule.sweeps[sweep].region.holds(at) || !done.insert((turn, at)) {
                    return Err(format!("{at:?} of {turn:?} is done twice, or is not in its sweep"));
                }
                let (reads, writes) = &touches[sweep.index()];
                let reads = reads.iter().filter_map(|&(slot, offsets)| {
                    Some((slot, source_of(offsets.reach(&Region::at(at)).lo, slot, schedule)?, false))
                });
                for (slot, cell, is_write) in reads.chain(writes.iter().map(|&slot| (slot, at, true))) {
                    let [read, written] = cells.entry((buffers[step as usize][slot.index()], cell)).or_default();
                    let with_reads = read.conflict(turn, phase, task).filter(|_| is_write);
                    if let Some(conflict) = written.conflict(turn, phase, task).or(with_reads) {
                        return Err(format!("{at:?} of {turn:?} {conflict} on {cell:?} of slot {slot}"));
                    }
                    if is_write { written } else { read }.add(turn, phase, task);
                }
            }
        }
    }
    let all = plan.time_block as f64 * schedule.sweeps.values().map(|sweep| sweep.region.volume()).sum::<f64>();
    if done.len() as f64 == all { Ok(()) } else { Err(format!("{} of {all} points are done", done.len())) }
}

fn in_order(walk: &Walk, task: &Task, compiled: &Compiled) -> Vec<(Turn, Point)> {
    let (Planned { plan, schedule, .. }, layout) = (compiled.main(), &compiled.layout);
    let mut all = Vec::new();
    walk.for_each_tile(task, |tile| {
        for piece in &task.pieces {
            if let Some(region) = piece.within(tile, &schedule.sweeps[piece.sweep].region, &schedule.grid) {
                for_each_strip(&region, plan, layout, |strip| {
                    assert!(!strip.is_empty(), "{region:?} has an empty strip");
                    all.extend(points(*strip).map(|at| ((piece.step, piece.sweep), at)));
                });
            }
        }
    });
    all
}

fn requests(axes: usize) -> impl Strategy<Value = Request> {
    let each_axis = |values: &'static [u64]| prop::collection::vec(prop::sample::select(values), axes);
    let cuts =
        (each_axis(&[0, 0, 3, 8, 17]), each_axis(&[0, 0, 1, 2, 5, 16]), prop::sample::select(&[0, 8, 9, 24][..]));
    (cuts, each_axis(&[1, 1, 2, 3]), each_axis(&[1, 1, 2]), 1..=6u64).prop_map(
        |((block, tile, strip), split, unroll, steps)| Request {
            threads: 8,
            backend: Some(Backend::Native),
            block: Some(block),
            tile: Some(tile),
            strip: Some(strip),
            split: Some(split),
            unroll: Some(unroll),
            time_block: Some(steps),
            ..Request::default()
        },
    )
}

#[test]
fn each_point_is_done_once_after_what_it_needs_and_tasks_are_independent() {
    let machine = Machine::generic(Isa::Avx2, 8, &[]);
    let config = Config { cases: 16, failure_persistence: None, ..Config::default() };
    for (seed, source) in (0..).zip(PROGRAMS) {
        let axes = compiled(source, Request::default(), &machine).program.grid.names.len();
        let mut runner =
            TestRunner::new_with_rng(config.clone(), TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]));
        let outcome = runner.run(&requests(axes), |request| {
            let compiled = compiled(source, request, &machine);
            let walk = Walk::new(&compiled.main().plan, &compiled.main().schedule, &compiled.layout);
            verify(&compiled, &walk)
                .map_err(|breach| TestCaseError::fail(format!("{breach}\n{}", compiled.main().plan)))
        });
        outcome.unwrap_or_else(|failure| panic!("{failure}\n{source}"));
    }
}

#[test]
fn the_check_finds_a_broken_walk() {
    let request = Request { threads: 2, split: Some(vec![2]), time_block: Some(3), ..Request::default() };
    let compiled = compiled(PROGRAMS[0], request, &Machine::generic(Isa::Avx2, 2, &[]));
    let broken = |spoil: fn(&mut Vec<Vec<Task>>)| {
        let mut walk = Walk::new(&compiled.main().plan, &compiled.main().schedule, &compiled.layout);
        spoil(&mut walk.phases);
        verify(&compiled, &walk).unwrap_err()
    };
    assert!(broken(|phases| phases.reverse()).contains("comes after a later sweep"));
    assert!(broken(|phases| *phases = vec![phases.concat()]).contains("races with another task"));
    assert!(broken(|phases| drop(phases.pop())).contains("points are done"));
    assert!(broken(|phases| phases.push(phases[0].clone())).contains("done twice"));
}

#[test]
fn the_default_plan_keeps_64_cores_busy() {
    let heat3d = "grid z = 500, y = 500, x = 500  steps 100  field a
                  step { a = 0.4*a + 0.1 * (a[x-1] + a[x+1] + a[y-1] + a[y+1] + a[z-1] + a[z+1]) }";
    for isa in [Isa::Avx2, Isa::Avx512] {
        let request = Request { threads: 64, host: Some(isa), ..Request::default() };
        let Compiled { mut segments, layout, .. } = compiled(heat3d, request, &Machine::generic(isa, 64, &[]));
        let Planned { plan, schedule, .. } = segments.remove(0);
        let work = |task: &Task| -> f64 {
            let computes = |sweep: SweepId| matches!(schedule.sweeps[sweep].work, Work::Compute(_));
            task.pieces.iter().filter(|piece| computes(piece.sweep)).map(|piece| piece.owners.volume()).sum()
        };
        // Workers take the tasks of a phase in turn, and all wait for the slowest.
        let longest = |tasks: &Vec<Task>| {
            let share = |worker| tasks.iter().skip(worker).step_by(plan.workers).map(work).sum();
            (0..plan.workers).map(share).fold(0.0, f64::max)
        };
        let phases = Walk::new(&plan, &schedule, &layout).phases;
        let (total, critical_path): (f64, f64) =
            (phases.iter().flatten().map(work).sum(), phases.iter().map(longest).sum());
        assert_eq!(total, plan.time_block as f64 * 498f64.powi(3));
        assert!(plan.time_block > 1, "{plan}");
        assert!(total >= 51.0 * critical_path, "{:.1} times the critical path with {plan}", total / critical_path);
    }
}
