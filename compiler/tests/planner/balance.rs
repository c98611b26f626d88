//! How evenly the planner's plans share the work among threads, measured on the traversals themselves.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use stencilc_compiler::plan::Request;
use stencilc_compiler::region::{Point, Region};
use stencilc_compiler::schedule::{Schedule, SweepId, Work};
use stencilc_compiler::traversal::Traversal;
use stencilc_compiler::traversal::time_tiled::TimeTiling;
use stencilc_compiler::traversal::wavefront::{SlabTile, Wavefront, WavefrontVisitor};
use stencilc_compiler::{Compiled, EntityRef, Options, compile};

use crate::large;

/// Operations, counted as the steps of kernels' bodies.
#[derive(Clone, Copy, Default)]
struct Load {
    /// Of all workers together.
    total: f64,
    /// On the longest chain of work that waits for other work.
    critical_path: f64,
}

fn operations(schedule: &Schedule, sweep: SweepId, points: f64) -> f64 {
    match schedule.sweeps[sweep].work {
        Work::Compute(kernel) => points * schedule.kernels[kernel].body.steps.len() as f64,
        _ => 0.0,
    }
}

/// Of a time block. Workers take the tasks of a phase in turn, and all wait for the slowest.
fn time_tiled_load(tiling: &TimeTiling, schedule: &Schedule, workers: usize) -> Load {
    let mut load = Load::default();
    for phase in &tiling.phases {
        let mut of_workers = vec![0.0; workers];
        for (index, task) in phase.iter().enumerate() {
            for piece in &task.pieces {
                if let Some(points) = piece.in_all_tiles(&schedule.sweeps[piece.sweep]) {
                    of_workers[index % workers] +=
                        operations(schedule, piece.sweep, points.volume());
                }
            }
        }
        load.total += of_workers.iter().sum::<f64>();
        load.critical_path += of_workers.into_iter().fold(0.0, f64::max);
    }
    load
}

#[derive(Clone, Copy, PartialEq)]
enum Event {
    Work(f64),
    Report(u64),
    WaitFor { worker: usize, progress: u64 },
    Barrier,
}

/// Notes what one worker of a wavefront traversal would do.
struct Recorder<'a> {
    schedule: &'a Schedule,
    wavefront: &'a Wavefront,
    events: VecDeque<Event>,
}

impl Recorder<'_> {
    fn work(&mut self, sweep: SweepId, points: f64) {
        let more = operations(self.schedule, sweep, points);
        match self.events.back_mut() {
            Some(Event::Work(so_far)) => *so_far += more,
            _ => self.events.push_back(Event::Work(more)),
        }
    }
}

impl WavefrontVisitor for Recorder<'_> {
    fn start_column(&mut self, _: Point) {}

    fn sweep(&mut self, sweep: SweepId, region: &Region) {
        self.work(sweep, region.volume());
    }

    fn slab_tile(&mut self, nest: usize, tile: &SlabTile, _: Option<&SlabTile>) {
        let wavefront = self.wavefront;
        let slab = wavefront.slabs[nest].as_ref().unwrap();
        for sweep in wavefront.nests[nest].sweep_ids() {
            let region = &wavefront.regions[sweep.index()];
            let cells = slab.cells_holding(tile, region, &slab.cells(tile));
            for lane in cells.lanes() {
                self.work(sweep, cells.diagonals_of_lane(lane).count() as f64);
            }
        }
    }

    fn report(&mut self, progress: u64) {
        self.events.push_back(Event::Report(progress));
    }

    fn wait_for(&mut self, worker: usize, progress: u64) {
        self.events.push_back(Event::WaitFor { worker, progress });
    }

    fn barrier(&mut self) {
        self.events.push_back(Event::Barrier);
    }
}

/// One worker as its events are played. Time is in operations.
struct Player {
    events: VecDeque<Event>,
    clock: f64,
    /// Each progress that it has reported, with the time.
    reports: Vec<(u64, f64)>,
}

/// Plays a worker's next event, unless it is a barrier or has to wait. Says whether it did.
fn play_one(players: &mut [Player], index: usize) -> bool {
    let mut clock = players[index].clock;
    match players[index].events.front().copied() {
        None | Some(Event::Barrier) => return false,
        Some(Event::Work(operations)) => clock += operations,
        Some(Event::Report(progress)) => players[index].reports.push((progress, clock)),
        Some(Event::WaitFor { worker, progress }) => {
            let reports = &players[worker].reports;
            let earlier = reports.partition_point(|&(reported, _)| reported < progress);
            let Some(&(_, time)) = reports.get(earlier) else {
                return false;
            };
            clock = clock.max(time);
        }
    }
    players[index].clock = clock;
    players[index].events.pop_front();
    true
}

/// Of a pass. Records every worker's events, and plays them with each wait and barrier.
fn wavefront_load(wavefront: &Wavefront, schedule: &Schedule, workers: usize) -> Load {
    let mut total = 0.0;
    let mut players = Vec::new();
    for worker in 0..workers {
        let mut recorder = Recorder {
            schedule,
            wavefront,
            events: VecDeque::new(),
        };
        wavefront.visit(worker, workers, &mut recorder);
        for event in &recorder.events {
            if let Event::Work(operations) = event {
                total += operations;
            }
        }
        players.push(Player {
            events: recorder.events,
            clock: 0.0,
            reports: Vec::new(),
        });
    }
    loop {
        let mut has_moved = false;
        for worker in 0..workers {
            while play_one(&mut players, worker) {
                has_moved = true;
            }
        }
        if has_moved {
            continue;
        }
        let latest = players
            .iter()
            .map(|player| player.clock)
            .fold(0.0, f64::max);
        if players.iter().all(|player| player.events.is_empty()) {
            return Load {
                total,
                critical_path: latest,
            };
        }
        for player in &mut players {
            let event = player.events.pop_front();
            assert!(
                event == Some(Event::Barrier),
                "the workers are in a deadlock"
            );
            player.clock = latest;
        }
    }
}

/// A thread's mean work in a step, over that of the critical path. 1 is perfect. Every segment counts, for as many
/// passes as it has.
fn balance(compiled: &Compiled, threads: usize) -> f64 {
    let mut step = Load::default();
    for planned in &compiled.segments {
        let schedule = &planned.schedule;
        let workers = planned.plan.workers;
        let (load, passes) = match compiled.traversal(planned) {
            Traversal::TimeTiled(tiling) => (
                time_tiled_load(&tiling, schedule, workers),
                planned.plan.time_block as f64,
            ),
            Traversal::Wavefront(wavefront) => (wavefront_load(&wavefront, schedule, workers), 1.0),
            Traversal::Direct(_) => unreachable!("these programs do nothing off the grid"),
        };
        let mut of_a_pass = 0.0;
        for (id, sweep) in &schedule.sweeps {
            of_a_pass += operations(schedule, id, sweep.region.volume());
        }
        assert_eq!(load.total, of_a_pass * passes, "all work is measured");

        let times = schedule.passes.most_in_a_step / passes;
        step.total += times * load.total;
        step.critical_path += times * load.critical_path;
    }
    step.total / threads as f64 / step.critical_path
}

fn balance_of(source: &str, threads: usize, split: Option<Vec<u64>>) -> f64 {
    let options = Options {
        fma: true,
        request: Request {
            threads,
            split,
            ..Request::default()
        },
        ..Options::default()
    };
    balance(
        &compile(source, &options, &large(threads)).unwrap(),
        threads,
    )
}

fn benchmarks() -> Vec<PathBuf> {
    let benches = Path::new(env!("CARGO_MANIFEST_DIR")).join("../benches");
    let mut paths = Vec::new();
    for folder in ["yardstick", "more", "held_out"] {
        for file in benches.join(folder).read_dir().unwrap() {
            paths.push(file.unwrap().path());
        }
    }
    paths.retain(|path| path.extension() == Some("stencil".as_ref()));
    paths
}

#[test]
fn many_threads_share_every_benchmark_evenly() {
    let mut uneven = Vec::new();
    for path in benchmarks() {
        let source = std::fs::read_to_string(&path).unwrap();
        for (threads, least) in [(8, 0.9), (64, 0.8), (192, 0.8)] {
            let found = balance_of(&source, threads, None);
            if found < least || found.is_nan() {
                uneven.push(format!("{path:?} keeps {threads} threads {found:.2} busy"));
            }
        }
    }
    assert!(uneven.is_empty(), "{uneven:#?}");
}

const GAUSS_SEIDEL_2D: &str =
    "grid y = 4000, x = 4000  field u  step { along y, x { u += laplace(u, 1) / 4 } }";
const GAUSS_SEIDEL_3D: &str =
    "grid z = 400, y = 400, x = 400  field u  step { along z, y, x { u += laplace(u, 1) / 6 } }";
/// Its bands are tilted.
const GAUSS_SEIDEL_BOX: &str = "grid z = 400, y = 400, x = 400  field u
    fn three(e, a) = e[a-1] + e + e[a+1]
    step { along z, y, x { u = three(three(three(u, x), y), z) / 27 } }";

#[test]
fn a_pipeline_keeps_its_threads_busy() {
    for source in [GAUSS_SEIDEL_2D, GAUSS_SEIDEL_3D, GAUSS_SEIDEL_BOX] {
        let found = balance_of(source, 8, None);
        // It has to fill and to drain, so it cannot be perfect.
        assert!((0.8..1.0).contains(&found), "{found:.2} for {source}");
    }
}

#[test]
fn the_measure_finds_uneven_columns() {
    // Of two threads, one takes two of the three parts.
    let source = "grid z = 50, y = 300, x = 64  field u  step { along z { u += u[z-1] } }";
    assert_eq!(balance_of(source, 2, Some(vec![1, 3, 1])), 0.75);
}
