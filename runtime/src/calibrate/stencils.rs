//! Corrects the links' figures with whole runs of a few stencils, in tiles and time blocks and on several threads.
//!
//! Endless rows on one core show which terms overlap, but they flatter a machine: real sweeps start their streams
//! anew, miss the TLB, and wait for the slowest thread.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stencilc_compiler::check::Overrides;
use stencilc_compiler::machine::Machine;
use stencilc_compiler::model::demand::Demand;
use stencilc_compiler::model::what_if::Supposed;
use stencilc_compiler::plan::Request;
use stencilc_compiler::schedule::Strategy;
use stencilc_compiler::{Options, compile};

use super::capacity::resident_bytes;
use super::fit;
use super::load::Load;
use super::statistics::undisturbed;
use crate::{Executable, Inputs, State, host};

const MEMORY_TIME: Duration = Duration::from_millis(1200);
const CACHE_TIME: Duration = Duration::from_millis(80);
const MAX_MEMORY_BYTES: usize = 256 << 20;
/// What a run in a cache moves: far more than it takes to start the threads.
const CACHE_RUN_BYTES: usize = 96 << 20;
/// More threads would need a larger grid.
const MAX_THREADS: usize = 4;

struct Stencil {
    /// Zeros stay zeros, so no value is ever slow.
    source: &'static str,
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

#[derive(Clone, Copy)]
struct Trial {
    in_team: bool,
    time_block: u64,
    block_rows: u64,
    /// The planes of a tile, and of a register block.
    planes: [u64; 2],
    prefetch: bool,
    strip: u64,
    preload: bool,
    streaming: bool,
    /// With vectors of at most 256 bits.
    is_narrow: bool,
}

impl Trial {
    const fn new(
        in_team: bool,
        time_block: u64,
        block_rows: u64,
        planes: [u64; 2],
        prefetch: bool,
    ) -> Trial {
        let (strip, preload, streaming, is_narrow) = (0, false, false, false);
        Trial {
            in_team,
            time_block,
            block_rows,
            planes,
            prefetch,
            strip,
            preload,
            streaming,
            is_narrow,
        }
    }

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
            tile: Some(vec![self.planes[0], 0, 0]),
            strip: Some(self.strip),
            unroll: Some(vec![self.planes[1], 1, 1]),
            split: Some(vec![threads as u64, 1, 1]),
            streaming: Some(self.streaming),
            simd_bits: Some(machine.isa.widest_bits().min(256))
                .filter(|_| self.is_narrow && machine.isa.has_fma()),
            shuffles: Some(true),
            prefetch: Some(self.prefetch),
            preload: Some(self.preload),
            strategy: Some(Strategy::Balanced),
            host: Some(host::isa()),
            ..Request::default()
        }
    }
}

const IN_MEMORY: [Trial; 12] = [
    Trial::new(false, 1, 32, [4, 2], true),
    Trial {
        streaming: true,
        ..Trial::new(false, 1, 32, [4, 1], true)
    },
    Trial::new(false, 4, 24, [2, 1], false),
    Trial::new(true, 1, 0, [4, 1], false),
    Trial {
        streaming: true,
        ..Trial::new(true, 1, 32, [4, 1], true)
    },
    Trial::new(true, 8, 128, [8, 2], true),
    Trial::new(true, 12, 24, [2, 1], true),
    // These differ in one thing each, to show what preloads, prefetches and strips are worth.
    Trial::new(true, 1, 24, [2, 1], true),
    Trial {
        preload: true,
        ..Trial::new(true, 1, 24, [2, 1], true)
    },
    Trial::new(true, 4, 32, [4, 2], false),
    Trial::new(true, 4, 32, [4, 2], true),
    Trial {
        strip: 96,
        ..Trial::new(true, 4, 32, [4, 2], true)
    },
];
const IN_CACHE: [Trial; 4] = [
    Trial::new(false, 1, 0, [4, 1], false),
    Trial::new(false, 1, 0, [4, 2], true),
    Trial {
        is_narrow: true,
        ..Trial::new(false, 1, 0, [4, 1], true)
    },
    Trial::new(true, 4, 0, [4, 2], false),
];

struct Timed {
    executable: Arc<Executable>,
    steps: u64,
    demands: Vec<Demand>,
    overhead_cycles: f64,
    /// For a step.
    seconds: Vec<f64>,
}

impl Timed {
    fn new(
        stencil: &Stencil,
        size: [u64; 3],
        trial: Trial,
        least_steps: u64,
        machine: &Machine,
    ) -> Option<Timed> {
        let steps = least_steps.next_multiple_of(trial.time_block);
        let overrides = Overrides {
            size: Some(size.to_vec()),
            steps: Some(steps),
            ..Overrides::default()
        };
        let options = Options {
            overrides,
            fma: host::isa().has_fma(),
            request: trial.request(machine),
            ..Options::default()
        };
        let compiled = compile(
            &format!("grid z = 9, y = 9, x = 9  {}", stencil.source),
            &options,
            machine,
        )
        .ok()?;
        let demands = compiled
            .main()
            .prediction
            .sweeps
            .iter()
            .map(|sweep| sweep.demand.clone())
            .collect();
        let overhead_cycles = compiled.main().prediction.overheads.total();
        let executable = Arc::new(Executable::new(compiled).ok()?);
        Some(Timed {
            executable,
            steps,
            demands,
            overhead_cycles,
            seconds: Vec::new(),
        })
    }

    fn log_error(&self, machine: &Machine) -> f64 {
        let kernels: f64 = self
            .demands
            .iter()
            .map(|demand| demand.cycles(machine, &Supposed::default()))
            .sum();
        (machine.seconds(kernels + self.overhead_cycles) / undisturbed(&self.seconds)).ln()
    }
}

/// A grid of about `bytes`, with rows of `width` computed points and planes of at most as many rows.
fn grid(stencil: &Stencil, bytes: usize, width: u64) -> [u64; 3] {
    let rows = (bytes / stencil.point_bytes) as u64 / (width + stencil.rim);
    let least = stencil.rim + 4;
    let in_plane = rows.isqrt().clamp(least, width);
    [(rows / in_plane).max(least), in_plane, width + stencil.rim]
}

/// Runs the trials in rounds, all on the same fields.
fn time_rounds(mut all: Vec<Timed>, duration: Duration) -> Option<Vec<Timed>> {
    let mut state = State::new(all.first()?.executable.clone(), Inputs::default()).ok()?;
    let start = Instant::now();
    while start.elapsed() < duration || all[0].seconds.is_empty() {
        for timed in &mut all {
            state.replan(timed.executable.clone()).ok()?;
            let outcome = state
                .run(timed.steps, &mut |_| ControlFlow::Continue(()))
                .ok()?;
            timed.seconds.push(outcome.seconds / timed.steps as f64);
        }
    }
    Some(all)
}

/// None if there is not enough memory, or threads cannot be had.
pub fn correct(machine: &Machine, memory_bytes: usize, load: &mut Load) -> Option<Machine> {
    let mut all = Vec::new();
    for stencil in &STENCILS {
        let mut time =
            |bytes: usize, width: u64, trials: &[Trial], least_steps: usize, duration: Duration| {
                let size = grid(stencil, bytes, width);
                // An even number of steps leaves each field in its own buffer.
                let least_steps = (least_steps as u64).next_multiple_of(2);
                let timed = trials
                    .iter()
                    .map(|&trial| Timed::new(stencil, size, trial, least_steps, machine));
                all.extend(time_rounds(timed.collect::<Option<_>>()?, duration)?);
                load.look();
                Some(())
            };
        for level in 1..machine.caches.len() {
            let bytes = resident_bytes(machine, level).min(memory_bytes);
            time(
                bytes,
                128,
                &IN_CACHE,
                CACHE_RUN_BYTES.div_ceil(bytes),
                CACHE_TIME,
            )?;
        }
        time(
            memory_bytes.min(MAX_MEMORY_BYTES),
            stencil.long_row,
            &IN_MEMORY,
            2,
            MEMORY_TIME,
        )?;
    }
    Some(fit::adjust(machine, |machine| {
        all.iter()
            .map(|timed| fit::loss(timed.log_error(machine)))
            .sum()
    }))
}
