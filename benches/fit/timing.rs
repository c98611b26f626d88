//! Times each program with its data in L2, in L3 and in memory, under as many plans as there is time for.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use stencilc_compiler::Compiled;
use stencilc_compiler::machine::Machine;
use stencilc_compiler::plan::Request;
use stencilc_compiler::program::Dimension;
use stencilc_runtime::{Executable, Inputs, State, bytes_of_a_run, description};

use crate::cases::Case;
use crate::timings_file::{Timing, Timings};
use crate::{Result, files_in, in_repository};

/// All programs in these are timed. `benches/held_out/` judges the fit, and must never be listed.
const FOLDERS: [&str; 2] = ["benches/yardstick", "benches/more"];
/// These add reductions, ordered blocks, one axis, sources and receivers.
const OTHERS: [&str; 6] = [
    "benches/yardstick/solvers/cg.stencil",
    "benches/yardstick/solvers/lines.stencil",
    "benches/yardstick/solvers/seidel.stencil",
    "examples/acoustic.stencil",
    "examples/langevin.stencil",
    "examples/triad.stencil",
];
/// A run takes whole time blocks for about so long.
const RUN_SECONDS: f64 = 0.02;
/// The part of a series' time in which it adds plans. The rest is for running each again.
const DRAWING: f64 = 0.45;
/// How often each plan runs again. The best time counts.
const RERUNS: usize = 2;
/// Draws that may give no new plan before a series ends early.
const MOST_FAILED_DRAWS: usize = 8;
/// The least that leaves a wide stencil an interior, and a row whole vectors.
const LEAST_LAYERS: f64 = 16.0;
const LEAST_ROW: f64 = 100.0;
/// More would need larger grids.
const MOST_THREADS: usize = 4;

/// The plans of one program at one size.
struct Series {
    program: String,
    /// Of its buffers.
    bytes: f64,
    /// Its claim on the time.
    weight: f64,
}

/// `names` selects programs, unless it is empty.
pub fn time(names: &[String], output: Option<PathBuf>, deadline: Instant) -> Result<()> {
    let programs = programs(names)?;
    if cfg!(debug_assertions) {
        eprintln!(
            "warning: without --release the runtime's own code is slow, and would mislead a fit"
        );
    }
    let machine = description::find(|| eprintln!("calibrating")).machine;
    let output = match output {
        Some(path) => path,
        None => default_output()?,
    };
    let all = all_series(&programs, &machine);
    let mut weight_left: f64 = all.iter().map(|series| series.weight).sum();
    let mut rng = Rng::with_seed(0);
    let mut rows = Vec::new();
    for series in &all {
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            break;
        }
        let seconds = left.as_secs_f64() * series.weight / weight_left;
        weight_left -= series.weight;
        let name = format!("{} with {:.1} MB", series.program, series.bytes / 1e6);
        match time_series(series, seconds, &machine, &mut rng) {
            Ok(timed) => {
                eprintln!("{name}: {} plans", timed.len());
                rows.extend(timed);
            }
            Err(cause) => eprintln!("{name} is left out: {cause}"),
        }
    }
    if rows.is_empty() {
        return Err("nothing was timed".into());
    }
    rows.sort_by(|a, b| a.case.program.cmp(&b.case.program));
    let timings = Timings { machine, rows };
    std::fs::write(&output, timings.to_text())?;
    println!("{} timings are in {}", timings.rows.len(), output.display());
    Ok(())
}

/// Named as the kept description is.
fn default_output() -> Result<PathBuf> {
    let kept = description::path().ok_or("there is no cache folder, so pass --output")?;
    let name = kept.file_name().unwrap_or_default().to_string_lossy();
    let cpu = name.split('.').next().unwrap_or_default();
    Ok(in_repository(&format!("benches/timings/{cpu}.txt")))
}

fn programs(names: &[String]) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for folder in FOLDERS {
        for path in files_in(folder, "stencil")? {
            let file = path.file_name().unwrap_or_default();
            all.push(format!("{folder}/{}", file.display()));
        }
    }
    all.extend(OTHERS.map(String::from));
    if names.is_empty() {
        return Ok(all);
    }
    let mut named = Vec::new();
    for name in names {
        let ending = format!("/{name}.stencil");
        let found = all.iter().find(|program| program.ends_with(&ending));
        named.push(
            found
                .ok_or_else(|| format!("no program of the fit is named {name}"))?
                .clone(),
        );
    }
    Ok(named)
}

/// In a seeded order, so that a slow spell of the host, or the end of the time, hits no one kind.
fn all_series(programs: &[String], machine: &Machine) -> Vec<Series> {
    let l2 = machine.share(machine.private_cache(), 1).0;
    let last_cache = machine.share(machine.last_cache(), 1).0;
    let levels = [
        (0.4 * l2, 1.0),
        ((5.0 * l2).min(0.5 * last_cache), 1.0),
        ((4.0 * last_cache).max(160e6), 3.0),
    ];
    let mut all = Vec::new();
    for program in programs {
        for (bytes, weight) in levels {
            all.push(Series {
                program: program.clone(),
                bytes,
                weight,
            });
        }
    }
    Rng::with_seed(0).shuffle(&mut all);
    all
}

/// The program's own shape, shrunk or grown until its buffers have about so many bytes.
fn size_for(own: &Compiled, bytes: f64) -> Vec<u64> {
    let grid = &own.program.grid;
    let extents: Vec<f64> = grid
        .axes
        .iter()
        .map(|&axis| grid.size[axis] as f64)
        .collect();
    let (&own_row, outer) = extents.split_last().expect("a grid has an axis");
    let scale = bytes / bytes_of_a_run(own);
    let row = (own_row * scale.powf(1.0 / extents.len() as f64)).max(LEAST_ROW);
    let factor = (scale * own_row / row).powf(1.0 / outer.len().max(1) as f64);
    let layers = outer
        .iter()
        .map(|extent| (extent * factor).max(LEAST_LAYERS));
    layers
        .chain([row])
        .map(|extent| extent.round() as u64)
        .collect()
}

struct TimedPlan {
    executable: Arc<Executable>,
    /// With the best time so far.
    timing: Timing,
}

fn time_series(
    series: &Series,
    seconds: f64,
    machine: &Machine,
    rng: &mut Rng,
) -> Result<Vec<Timing>> {
    let start = Instant::now();
    let mut open = Case {
        program: series.program.clone(),
        size: Vec::new(),
        request: Request {
            threads: machine.cores.min(MOST_THREADS),
            ..Request::default()
        },
    };
    open.size = size_for(&open.compile(machine)?, series.bytes);
    let default = open.compile(machine)?;
    if !default.has_known_passes() {
        return Err("the passes of its steps depend on its values".into());
    }
    // All plans then have the same buffers.
    open.request.strategy = Some(default.main().plan.strategy);

    let mut state = None;
    let mut plans: Vec<TimedPlan> = Vec::new();
    let mut failed_draws = 0;
    let mut case = open.with(default.main().plan.request());
    loop {
        if plans.iter().any(|plan| plan.timing.case == case) {
            failed_draws += 1;
        } else {
            let mut plan = TimedPlan {
                executable: Arc::new(Executable::new(case.compile(machine)?)?),
                timing: Timing {
                    case,
                    seconds: f64::INFINITY,
                },
            };
            plan.run(&mut state)?;
            plans.push(plan);
        }
        if start.elapsed().as_secs_f64() > DRAWING * seconds || failed_draws > MOST_FAILED_DRAWS {
            break;
        }
        case = open.with(draw_plan(
            &open,
            default.program.grid.axes.len(),
            machine,
            rng,
        )?);
    }
    for _ in 0..RERUNS {
        for plan in &mut plans {
            plan.run(&mut state)?;
        }
    }
    Ok(plans.into_iter().map(|plan| plan.timing).collect())
}

/// Fixes a few knobs at random, and leaves the rest to the planner. Half of the time one of the runners-up then takes the
/// winner's place, so that every knob gets varied.
fn draw_plan(open: &Case, axes: usize, machine: &Machine, rng: &mut Rng) -> Result<Request> {
    let mut request = open.request.clone();
    if rng.bool() {
        request.threads = 1;
    }
    if rng.u8(..3) > 0 {
        request.time_block = rng.choice([1, 1, 2, 4, 8, 16, 32]);
    }
    if rng.u8(..3) == 0 {
        let mut unroll = vec![1; axes];
        unroll[rng.usize(..axes)] = 1 << rng.u32(..3);
        request.unroll = Some(unroll);
    }
    // Left alone, the planner fills the caches as the model expects them, and no timing would show where they really end.
    if axes == 3 && rng.u8(..3) == 0 {
        let rows = 8 << rng.u32(..4);
        request.block = Some(vec![0, rows, 0]);
    }
    if axes == 2 && rng.u8(..3) == 0 {
        let rows = 4 << rng.u32(..4);
        let points = 128 << rng.u32(..5);
        request.tile = Some(vec![rows, points]);
    }
    let compiled = open.with(request).compile(machine)?;
    let main = compiled.main();
    if rng.bool() {
        let models = compiled.models(machine, 1);
        let others = main
            .alternatives
            .runners_up(&main.plan, &models[compiled.main_index()]);
        if let Some(other) = rng.choice(others) {
            return Ok(other.request());
        }
    }
    Ok(main.plan.request())
}

impl TimedPlan {
    /// Times it once more. `state` has the series' fields, once there has been a run.
    fn run(&mut self, state: &mut Option<State>) -> Result<()> {
        let compiled = self.executable.compiled();
        let has_tables = compiled
            .program
            .fields
            .iter()
            .any(|field| field.has(Dimension::Time));
        // The rows of a computed table depend on the time block.
        if has_tables {
            *state = None;
        }
        let state = match state {
            Some(state) => {
                state.replan(self.executable.clone())?;
                state
            }
            None => {
                let state = state.insert(State::new(self.executable.clone(), Inputs::default())?);
                state.initialize(&[]).unwrap();
                state
            }
        };
        let block = compiled.steps_in_a_time_block();
        let blocks = RUN_SECONDS / (block as f64 * compiled.seconds_per_step());
        let mut go_on = |_| ControlFlow::Continue(());
        if blocks > 1.0 {
            // This wakes the workers, and brings the data to their caches.
            state.run(block * (blocks / 8.0).ceil() as u64, &mut go_on)?;
        }
        let outcome = state.run(block * blocks.ceil() as u64, &mut go_on)?;
        let seconds = outcome.seconds / outcome.steps as f64;
        self.timing.seconds = self.timing.seconds.min(seconds);
        Ok(())
    }
}
