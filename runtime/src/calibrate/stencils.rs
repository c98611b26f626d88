//! Corrects the links' figures with whole runs of a few stencils, in tiles and time blocks and on several threads.
//!
//! Endless rows on one core show which terms overlap, but they flatter a machine: real sweeps start their streams
//! anew, miss the TLB, and wait for the slowest thread.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stencilc_compiler::check::Overrides;
use stencilc_compiler::machine::{Cycles, Machine};
use stencilc_compiler::model::{Demand, Supposed};
use stencilc_compiler::plan::Request;
use stencilc_compiler::schedule::Strategy;
use stencilc_compiler::{Options, compile};

use super::capacity::resident_bytes;
use super::fit;
use super::load::BackgroundLoad;
use super::statistics::undisturbed;
use crate::{Executable, Inputs, State, host};

const MEMORY_TIME: Duration = Duration::from_millis(1200);
/// Of one visit to a series in a cache. There is a visit before each series in memory.
const CACHE_TIME: Duration = Duration::from_millis(20);
/// A grid in memory has at most so many bytes, unless that is less than [`BEYOND_THE_CACHE`] times the last cache.
const USUAL_MEMORY_BYTES: usize = 256 << 20;
const BEYOND_THE_CACHE: usize = 4;
/// What a run in a cache moves: far more than it takes to start the threads.
const CACHE_RUN_BYTES: usize = 96 << 20;
/// The computed points of a row in a cache.
const SHORT_ROW: u64 = 128;
/// More threads would need a larger grid.
const MAX_THREADS: usize = 4;

struct Stencil {
    /// Zeros stay zeros, so no value is ever slow.
    source: &'static str,
    /// Of all its buffers.
    point_bytes: usize,
    /// The points that a step leaves out on each axis.
    rim: u64,
    /// The computed points of a row in memory.
    long_row: u64,
}

/// Few streams, several arrays, many streams of one array, and many arrays with much arithmetic.
const STENCILS: [Stencil; 4] = [
    Stencil {
        source: "precision f64  field a  step { a = 0.1 * laplace(a, 1) + a[z-1, y+1] }",
        point_bytes: 16,
        rim: 2,
        long_row: 256,
    },
    Stencil {
        source: "precision f64  field a  field b  field c  field d
            step { a += c * (b[z+1] - b + b[x+1])  b += d * (a - a[y-1] + a[x-1]) }",
        point_bytes: 32,
        rim: 2,
        long_row: 256,
    },
    Stencil {
        source: "precision f32  field a  field b  step { a = a * b + laplace(a, 3) }",
        point_bytes: 12,
        rim: 6,
        long_row: 512,
    },
    Stencil {
        source: "precision f32  field f = [0 for k in 0..12]  step {
            let g = [f[k][z + k % 3 - 1, y + floor(k / 3) % 2, x + floor(k / 6)] for k in 0..12]
            let s = sum(g[k] * g[k] for k in 0..12)
            f = [g[k] * (s * g[k] + s) + g[11 - k] for k in 0..12] }",
        point_bytes: 96,
        rim: 2,
        long_row: 192,
    },
];

/// A plan to time.
#[derive(Clone, Copy)]
struct TrialPlan {
    /// On several threads.
    in_team: bool,
    time_block: u64,
    /// 0 is no block.
    block_rows: u64,
    tile_planes: u64,
    /// Of a register block.
    unrolled_planes: u64,
    prefetch: bool,
    /// 0 is no strips.
    strip: u64,
    preload: bool,
    streaming: bool,
    /// With vectors of at most 256 bits.
    is_narrow: bool,
}

impl TrialPlan {
    const ALONE: TrialPlan = TrialPlan {
        in_team: false,
        time_block: 1,
        block_rows: 0,
        tile_planes: 4,
        unrolled_planes: 1,
        prefetch: false,
        strip: 0,
        preload: false,
        streaming: false,
        is_narrow: false,
    };
    const IN_TEAM: TrialPlan = TrialPlan {
        in_team: true,
        ..TrialPlan::ALONE
    };

    fn request(self, machine: &Machine) -> Request {
        let threads = if self.in_team {
            machine.cores.min(MAX_THREADS)
        } else {
            1
        };
        Request {
            threads,
            block: Some(vec![0, self.block_rows, 0]),
            time_block: Some(self.time_block),
            tile: Some(vec![self.tile_planes, 0, 0]),
            strip: Some(self.strip),
            unroll: Some(vec![self.unrolled_planes, 1, 1]),
            split: Some(vec![threads as u64, 1, 1]),
            streaming: Some(self.streaming),
            simd_bits: (self.is_narrow && machine.isa.has_fma())
                .then_some(machine.isa.widest_bits().min(256)),
            shuffles: Some(true),
            prefetch: Some(self.prefetch),
            preload: Some(self.preload),
            strategy: Some(Strategy::Balanced),
            host: Some(host::isa()),
            ..Request::default()
        }
    }
}

#[rustfmt::skip]
const IN_MEMORY: [TrialPlan; 12] = [
    TrialPlan { block_rows: 32, unrolled_planes: 2, prefetch: true, ..TrialPlan::ALONE },
    TrialPlan { block_rows: 32, prefetch: true, streaming: true, ..TrialPlan::ALONE },
    TrialPlan { time_block: 4, block_rows: 24, tile_planes: 2, ..TrialPlan::ALONE },
    TrialPlan::IN_TEAM,
    TrialPlan { block_rows: 32, prefetch: true, streaming: true, ..TrialPlan::IN_TEAM },
    TrialPlan { time_block: 8, block_rows: 128, tile_planes: 8, unrolled_planes: 2, prefetch: true, ..TrialPlan::IN_TEAM },
    TrialPlan { time_block: 12, block_rows: 16, unrolled_planes: 4, ..TrialPlan::IN_TEAM },
    // These differ in one thing each, to show what preloads, prefetches and strips are worth.
    THIN_TILES,
    TrialPlan { preload: true, ..THIN_TILES },
    TIME_BLOCKED,
    TrialPlan { prefetch: true, ..TIME_BLOCKED },
    TrialPlan { prefetch: true, strip: 96, ..TIME_BLOCKED },
];
/// Where the trials that are compared with each other start.
const FIRST_COMPARED: usize = 7;
const THIN_TILES: TrialPlan = TrialPlan {
    block_rows: 24,
    tile_planes: 2,
    prefetch: true,
    ..TrialPlan::IN_TEAM
};
const TIME_BLOCKED: TrialPlan = TrialPlan {
    time_block: 4,
    block_rows: 32,
    unrolled_planes: 2,
    ..TrialPlan::IN_TEAM
};

#[rustfmt::skip]
const IN_CACHE: [TrialPlan; 5] = [
    TrialPlan::ALONE,
    TrialPlan { unrolled_planes: 4, ..TrialPlan::ALONE },
    TrialPlan { unrolled_planes: 2, prefetch: true, ..TrialPlan::ALONE },
    TrialPlan { prefetch: true, is_narrow: true, ..TrialPlan::ALONE },
    TrialPlan { time_block: 4, unrolled_planes: 2, ..TrialPlan::IN_TEAM },
];

/// Trials with the data in one level of the memory hierarchy.
struct Series {
    trials: &'static [TrialPlan],
    /// Of the grid.
    bytes: usize,
    /// The computed points of a row.
    row: u64,
    least_steps: u64,
    /// Of one visit, with all trials.
    duration: Duration,
}

struct TimedRun {
    executable: Arc<Executable>,
    steps: u64,
    /// With `overheads`, all that the model needs to time a step on any machine.
    demands: Vec<Demand>,
    overheads: Cycles,
    /// For a step, in each round.
    seconds: Vec<f64>,
}

impl TimedRun {
    fn new(
        stencil: &Stencil,
        series: &Series,
        trial: TrialPlan,
        machine: &Machine,
    ) -> Option<TimedRun> {
        // An even number of steps leaves each field in its own buffer.
        let even = series.least_steps.next_multiple_of(2);
        let steps = even.next_multiple_of(trial.time_block);
        let overrides = Overrides {
            size: Some(grid(stencil, series.bytes, series.row).to_vec()),
            steps: Some(steps),
            ..Overrides::default()
        };
        let options = Options {
            overrides,
            fma: host::isa().has_fma(),
            request: trial.request(machine),
            ..Options::default()
        };
        let source = format!("grid z = 9, y = 9, x = 9  {}", stencil.source);
        let compiled = compile(&source, &options, machine).ok()?;
        let prediction = &compiled.main().prediction;
        let demands = prediction.sweeps.iter().map(|sweep| sweep.demand.clone());
        Some(TimedRun {
            steps,
            demands: demands.collect(),
            overheads: prediction.overheads.total(),
            seconds: Vec::new(),
            executable: Arc::new(Executable::new(compiled).ok()?),
        })
    }

    /// The logarithm of the predicted time over the measured one.
    fn log_error(&self, machine: &Machine) -> f64 {
        let mut predicted = Cycles::ZERO;
        for demand in &self.demands {
            predicted += demand.cycles(machine, &Supposed::default());
        }
        predicted += self.overheads;
        (machine.seconds(predicted).0 / undisturbed(&self.seconds)).ln()
    }
}

/// A grid of about `bytes`, with rows of `width` computed points and planes of at most as many rows.
fn grid(stencil: &Stencil, bytes: usize, width: u64) -> [u64; 3] {
    let rows = (bytes / stencil.point_bytes) as u64 / (width + stencil.rim);
    let least = stencil.rim + 4;
    let in_plane = rows.isqrt().clamp(least, width);
    [(rows / in_plane).max(least), in_plane, width + stencil.rim]
}

/// `level` is that of a cache beyond L1.
fn in_a_cache(level: usize, machine: &Machine, memory_bytes: usize) -> Series {
    let bytes = resident_bytes(machine, level).min(memory_bytes);
    Series {
        trials: &IN_CACHE,
        bytes,
        row: SHORT_ROW,
        least_steps: CACHE_RUN_BYTES.div_ceil(bytes) as u64,
        duration: CACHE_TIME,
    }
}

/// `number` is the stencil's place among the [`STENCILS`].
fn in_memory(number: usize, machine: &Machine, memory_bytes: usize) -> Series {
    let last_cache = machine.caches[machine.last_cache()].usable_bytes as usize;
    let bytes = memory_bytes.min(USUAL_MEMORY_BYTES.max(BEYOND_THE_CACHE * last_cache));
    // All trials would take too long on a larger grid, so the stencils share them.
    let trials = match number {
        _ if bytes <= USUAL_MEMORY_BYTES => &IN_MEMORY[..],
        0 | 3 => &IN_MEMORY[..FIRST_COMPARED],
        _ => &IN_MEMORY[FIRST_COMPARED..],
    };
    Series {
        trials,
        bytes,
        row: STENCILS[number].long_row,
        least_steps: 2,
        duration: MEMORY_TIME,
    }
}

struct TimedSeries {
    runs: Vec<TimedRun>,
    duration: Duration,
}

impl TimedSeries {
    fn new(stencil: &Stencil, series: &Series, machine: &Machine) -> Option<TimedSeries> {
        let mut runs = Vec::new();
        for &trial in series.trials {
            runs.push(TimedRun::new(stencil, series, trial, machine)?);
        }
        Some(TimedSeries {
            runs,
            duration: series.duration,
        })
    }

    /// Runs the trials in one or more rounds, all on the same fields.
    fn visit(&mut self) -> Option<()> {
        let mut state = State::new(self.runs[0].executable.clone(), Inputs::default()).ok()?;
        let start = Instant::now();
        loop {
            for run in &mut self.runs {
                state.replan(run.executable.clone()).ok()?;
                let outcome = state
                    .run(run.steps, &mut |_| ControlFlow::Continue(()))
                    .ok()?;
                run.seconds.push(outcome.seconds / run.steps as f64);
            }
            if start.elapsed() >= self.duration {
                return Some(());
            }
        }
    }
}

/// None if there is not enough memory, or threads cannot be had.
pub fn correct(
    machine: &Machine,
    memory_bytes: usize,
    load: &mut BackgroundLoad,
) -> Option<Machine> {
    let mut in_caches = Vec::new();
    for stencil in &STENCILS {
        for level in 1..machine.caches.len() {
            let series = in_a_cache(level, machine, memory_bytes);
            in_caches.push(TimedSeries::new(stencil, &series, machine)?);
        }
    }
    let mut runs = Vec::new();
    for (number, stencil) in STENCILS.iter().enumerate() {
        // A shared host changes its speed within seconds, so the short series are spread over the whole time.
        for series in &mut in_caches {
            series.visit()?;
        }
        load.look();
        let series = in_memory(number, machine, memory_bytes);
        let mut timed = TimedSeries::new(stencil, &series, machine)?;
        timed.visit()?;
        runs.extend(timed.runs);
        load.look();
    }
    runs.extend(in_caches.into_iter().flat_map(|series| series.runs));
    let error = |candidate: &Machine| {
        runs.iter()
            .map(|run| fit::loss(run.log_error(candidate)))
            .sum()
    };
    Some(fit::adjust(machine, error))
}

#[cfg(test)]
mod tests {
    use stencilc_compiler::machine::Isa;

    use super::*;

    #[test]
    fn grids_in_memory_outgrow_a_large_cache_and_share_the_trials() {
        let mut machine = Machine::generic(Isa::Avx512, 2, &[]);
        let sizes = |machine: &Machine, number| {
            let series = in_memory(number, machine, 900 << 20);
            (series.bytes >> 20, series.trials.len())
        };
        assert_eq!(sizes(&machine, 0), (256, 12));
        machine.caches[2].usable_bytes = 150 << 20;
        assert_eq!(sizes(&machine, 0), (600, 7));
        assert_eq!(sizes(&machine, 1), (600, 5));
    }
}
