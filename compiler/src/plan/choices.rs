//! The values that each part of a plan may take, given what the user fixed.

use super::{Backend, Plan, Request, ranks};
use crate::machine::{Isa, line_points};
use crate::model::predict::Model;
use crate::region::{AXES, Axis, Point, X, Y, Z, by_axis};

const MAX_UNROLL: u64 = 16;
const MAX_TASKS: i64 = 4096;
/// The walk lists each sweep of each step of a time block for every task, so their number is limited.
const MAX_PIECES: u64 = 1 << 19;
/// Threads share a row only if each gets this many lines of it, or if there is no other way.
const LEAST_SPLIT_LINES: i64 = 128;
const MAX_TIME_BLOCK: u64 = 4096;
/// Programs with more operations than this get no register block, which would only spill.
const MAX_UNROLLED_OPERATIONS: usize = 3000;

const TIME_BLOCKS: [u64; 12] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];
const UNROLLS: [Point; 8] = [[1, 1, 1], [1, 1, 2], [1, 1, 4], [2, 1, 1], [4, 1, 1], [1, 2, 1], [1, 4, 1], [2, 2, 1]];
/// Streaming stores want a whole line of each row in one turn.
const STREAMING_UNROLLS: [Point; 2] = [[2, 1, 2], [1, 2, 2]];

/// One value for one part of a plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Width(Backend, u32),
    Registers(Point, bool),
    Streaming(bool),
    Prefetch(bool),
    Block(Axis, i64),
    Tile(Axis, i64),
    Strip(i64),
    TimeBlock(u64),
    Split(Point, usize),
}

impl Choice {
    pub fn apply(self, plan: &mut Plan) {
        match self {
            Choice::Width(backend, bits) => (plan.backend, plan.simd_bits) = (backend, bits),
            Choice::Registers(unroll, shuffles) => (plan.unroll, plan.shuffles) = (unroll, shuffles),
            Choice::Streaming(streaming) => plan.streaming = streaming,
            Choice::Prefetch(prefetch) => plan.prefetch = prefetch,
            Choice::Block(axis, extent) => plan.block[axis] = extent,
            Choice::Tile(axis, extent) => plan.tile[axis] = extent,
            Choice::Strip(points) => plan.strip = points,
            Choice::TimeBlock(steps) => plan.time_block = steps,
            Choice::Split(parts, workers) => (plan.split, plan.workers) = (parts, workers),
        }
    }
}

pub struct Choices {
    /// Has the first value of every list.
    pub start: Plan,
    /// The lists that are searched one at a time.
    pub apart: Vec<Vec<Choice>>,
    /// The lists that shape the kernels, which are searched together.
    pub kernel: Vec<Vec<Choice>>,
    /// The lists that shape the tiles. They only pay together, so they are searched together.
    pub tiling: Vec<Vec<Choice>>,
    /// A tile with room for every register block, unless the user fixed the tile.
    pub thick_tile: Option<Point>,
    /// Whether the plan is the paper's: one row at a time, and ordinary stores.
    pub by_layers: bool,
}

fn per_axis(flag: &str, list: &Option<Vec<u64>>, first_axis: Axis, absent: i64) -> Result<Option<Point>, String> {
    let Some(list) = list else { return Ok(None) };
    let axes = AXES - first_axis.index();
    if list.len() != 1 && list.len() != axes {
        return Err(format!("`--{flag}` has {} numbers, but the grid needs {axes}, or one for every axis", list.len()));
    }
    if absent == 1 && list.contains(&0) {
        return Err(format!("each number of `--{flag}` must be at least 1"));
    }
    let of = |axis: Axis| list[(axis.index() - first_axis.index()) % list.len()].min(1 << 50) as i64;
    Ok(Some(by_axis(|axis| if axis < first_axis { absent } else { of(axis) })))
}

fn widths(request: &Request, model: &Model, notes: &mut Vec<String>) -> Result<Vec<Choice>, String> {
    let modelled = model.machine.isa;
    // AVX without FMA is modelled, but not emitted.
    let runs = request.host.map(|isa| if isa == Isa::Avx { 128 } else { isa.widest_bits() });
    let widest = runs.map_or(modelled.widest_bits(), |bits| bits.min(modelled.widest_bits()));
    if let Some(bits) = request.simd_bits.filter(|&bits| bits > widest) {
        return Err(format!("this CPU cannot run `--simd {bits}`: its widest usable vectors have {widest} bits"));
    }
    let of_width = |bits: u32| Choice::Width(if bits > 128 { Backend::Native } else { Backend::Cranelift }, bits);
    Ok(match (request.backend, request.simd_bits) {
        (Some(Backend::Reference), _) => vec![Choice::Width(Backend::Reference, 0)],
        (Some(Backend::Cranelift), bits) => {
            if bits.is_some_and(|bits| bits > 128) {
                notes.push("Cranelift has no vectors above 128 bits, so 128 are used".into());
            }
            vec![of_width(bits.unwrap_or(128).min(128))]
        }
        (Some(Backend::Native), None) if widest < 256 => return Err("`--backend native` needs a CPU with AVX2".into()),
        (backend, Some(bits)) => {
            if backend.is_some() && bits <= 128 {
                notes.push("the native emitter makes only 256 and 512 bits, so Cranelift compiles this width".into());
            }
            vec![of_width(bits)]
        }
        (_, None) => [512, 256].into_iter().filter(|&bits| bits < widest).chain([widest]).rev().map(of_width).collect(),
    })
}

fn registers(request: &Request, model: &Model, native: bool, one_row: bool) -> Result<Vec<Choice>, String> {
    let first_axis = model.program.grid.first_axis();
    let operations: usize = model.schedule.kernels.iter().map(|kernel| kernel.body.steps.len()).sum();
    let unrolls = match per_axis("unroll", &request.unroll, first_axis, 1)? {
        Some(unroll) if unroll.iter().any(|&n| n as u64 > MAX_UNROLL) => {
            return Err(format!("`--unroll` goes up to {MAX_UNROLL}"));
        }
        Some(unroll) => vec![unroll],
        // The paper's loops share no load between vectors, and hide the latency of a reduction.
        None if one_row && request.host.is_none() => {
            let reduces = model.schedule.kernels.iter().any(|kernel| kernel.body.reductions().next().is_some());
            vec![[1, 1, if reduces { 4 } else { 1 }]]
        }
        None => {
            let allowed = |unroll: &Point| {
                let points = unroll.iter().product::<i64>() as usize;
                let outer = if one_row || !native { X } else { first_axis };
                points == 1
                    || unroll[..outer.index()].iter().all(|&n| n == 1)
                        && points * operations <= if native { MAX_UNROLLED_OPERATIONS } else { 64 }
            };
            let is_single_step = request.time_block.or(model.schedule.passes.in_a_row) == Some(1);
            let wider = STREAMING_UNROLLS.into_iter().filter(|_| request.streaming.unwrap_or(is_single_step));
            UNROLLS.into_iter().chain(wider).filter(allowed).collect()
        }
    };
    let can_shuffle = native && matches!(model.machine.isa, Isa::Avx2 | Isa::Avx512);
    let shuffles = match request.shuffles {
        Some(shuffles) => vec![shuffles && can_shuffle],
        None if can_shuffle && !one_row && operations <= MAX_UNROLLED_OPERATIONS => vec![false, true],
        None => vec![false],
    };
    Ok(shuffles
        .into_iter()
        .flat_map(|shuffles| unrolls.iter().map(move |&unroll| Choice::Registers(unroll, shuffles)))
        .collect())
}

fn splits(request: &Request, model: &Model, part: Point, backend: Backend) -> Result<Vec<Choice>, String> {
    let threads = if backend == Backend::Reference { 1 } else { request.threads.max(1) };
    let line = line_points(model.program.precision);
    let most: Point = by_axis(|axis| if axis == X { (part[X] / line).max(1) } else { part[axis] });
    if let Some(asked) = per_axis("split", &request.split, model.program.grid.first_axis(), 1)? {
        let parts: Point = by_axis(|axis| asked[axis].min(most[axis]).min(MAX_TASKS + 1));
        let tasks = parts.iter().product::<i64>();
        return match tasks <= MAX_TASKS {
            true => Ok(vec![Choice::Split(parts, threads.min(tasks as usize))]),
            false => Err(format!("`--split` makes at most {MAX_TASKS} parts")),
        };
    }
    // More threads than cores would only take turns.
    let cores = threads.min(model.machine.cores) as i64;
    let mut counts = vec![cores];
    counts.extend((0..=cores.ilog2()).rev().map(|power| 1 << power));
    counts.dedup();
    // A modelled machine is asked about exactly so many threads, if they can be used at all.
    if request.host.is_none() && request.time_block == Some(1) {
        counts = (1..=cores).rev().find(|&count| !ranks::factorings(count, most).is_empty()).into_iter().collect();
    }
    let of_count = |count: i64| {
        let mut all = ranks::factorings(count, most);
        let fewest = all.iter().map(|parts| parts[X]).min().unwrap_or(1);
        all.retain(|parts| parts[X] == fewest || most[X] / parts[X] >= LEAST_SPLIT_LINES);
        all
    };
    let all =
        counts.into_iter().flat_map(of_count).map(|parts| Choice::Split(parts, parts.iter().product::<i64>() as usize));
    Ok(all.chain([Choice::Split([1; AXES], 1)].into_iter().filter(|_| request.host.is_some())).collect())
}

fn rank_grid(request: &Request, model: &Model, backend: Backend, notes: &mut Vec<String>) -> Result<Point, String> {
    let ranks = request.ranks.max(1);
    let asked = per_axis("ranks", &request.rank_grid, model.program.grid.first_axis(), 1)?;
    if let Some(count) =
        asked.map(|parts| parts.iter().map(|&n| n as f64).product::<f64>()).filter(|&count| count > ranks as f64)
    {
        return Err(format!("`--ranks` asks for {count} ranks, but there are {ranks}"));
    }
    if ranks == 1 {
        return Ok([1; AXES]);
    }
    let parts = match asked {
        _ if backend == Backend::Reference => [1; AXES],
        Some(asked) => by_axis(|axis| asked[axis].min(model.most_parts[axis])),
        None => ranks::best_grid(ranks, model.most_parts, model.schedule.grid.hi),
    };
    let idle = ranks - parts.iter().product::<i64>() as usize;
    if idle > 0 && asked != Some(parts) {
        let why = if backend == Backend::Reference {
            "the interpreter runs on one"
        } else {
            "a rank's part must be as thick as what a step reads beyond it"
        };
        notes.push(format!("{idle} of {ranks} ranks are idle: {why}"));
    }
    Ok(parts)
}

fn time_blocks(
    request: &Request,
    model: &Model,
    plan: &Plan,
    part: Point,
    tasks: i64,
    notes: &mut Vec<String>,
) -> Vec<Choice> {
    let listed = (MAX_PIECES / tasks as u64 / model.schedule.sweeps.len().max(1) as u64).clamp(1, MAX_TIME_BLOCK);
    let shared = Axis::all().filter(|&axis| plan.rank_grid[axis] > 1);
    let halo = shared.map(|axis| (part[axis] as f64 / model.halo[axis]) as u64).min().unwrap_or(u64::MAX).max(1);
    if let Some(asked) = request.time_block {
        let steps = asked.clamp(1, listed.min(halo));
        if steps < asked {
            let why = if halo < listed {
                "a halo can be no deeper than a rank's part"
            } else {
                "that is the limit for this many sweeps"
            };
            notes.push(format!("the time block is {steps} steps and not {asked}: {why}"));
        }
        return vec![Choice::TimeBlock(steps)];
    }
    let tested = model.schedule.passes.tested_every.unwrap_or(u64::MAX);
    let most = model.schedule.passes.in_a_row.unwrap_or(u64::MAX).clamp(1, tested).min(listed).min(halo);
    let mut steps: Vec<_> = TIME_BLOCKS.iter().map(|&steps| steps.min(most)).collect();
    steps.dedup();
    steps.into_iter().map(Choice::TimeBlock).collect()
}

/// 0 for the whole axis, then sizes that divide it about evenly.
fn extents(size: i64, wanted: &[i64], unit: i64) -> Vec<i64> {
    let even = |wanted: i64| {
        let parts = (size + wanted - 1) / wanted;
        if parts > 8 { wanted } else { ((size + parts - 1) / parts + unit - 1) / unit * unit }
    };
    let mut extents: Vec<_> =
        [0].into_iter().chain(wanted.iter().map(|&wanted| even(wanted)).filter(|&extent| extent < size)).collect();
    extents.dedup();
    extents
}

pub fn list(request: &Request, model: &Model) -> Result<Choices, String> {
    let (first_axis, size) = (model.program.grid.first_axis(), model.schedule.grid.hi);
    let mut notes = Vec::new();
    let widths = widths(request, model, &mut notes)?;
    let Choice::Width(backend, simd_bits) = widths[0] else { unreachable!("the list holds widths") };
    let rank_grid = rank_grid(request, model, backend, &mut notes)?;
    let part: Point = by_axis(|axis| size[axis] / rank_grid[axis]);
    let (block, mut tile) =
        (per_axis("block", &request.block, first_axis, 0)?, per_axis("tile", &request.tile, first_axis, 0)?);
    let only_spatial = block.is_some() && request.time_block == Some(1) && tile.is_none_or(|tile| tile == [0; AXES]);
    let one_row = only_spatial && (block == Some([0; AXES]) || request.host.is_none());
    let one_row = one_row
        && request.unroll.as_ref().is_none_or(|unroll| {
            unroll.iter().rev().skip(1).all(|&n| n == 1) && (unroll.len() > 1 || first_axis == X || unroll[0] == 1)
        });
    if only_spatial {
        tile = Some([0; AXES]);
    }

    let native = backend == Backend::Native;
    let mut switch = |asked: Option<bool>, name: &str, choice: fn(bool) -> Choice| match asked {
        Some(true) if !native => {
            notes.push(format!("only the native emitter has {name}"));
            vec![choice(false)]
        }
        None if native && !one_row => vec![choice(false), choice(true)],
        _ => vec![choice(asked.unwrap_or(false))],
    };
    let streaming = switch(request.streaming, "streaming stores", Choice::Streaming);
    let mut prefetch = switch(request.prefetch, "prefetches", Choice::Prefetch);
    // Planes in memory make more streams than the hardware follows well, so there a tie goes to prefetching.
    let field_bytes = part.iter().map(|&n| n as f64).product::<f64>() * model.program.precision.bytes() as f64;
    if first_axis == Z && field_bytes > model.machine.share(model.machine.caches.len() - 1, 1) {
        prefetch.reverse();
    }
    let splits = splits(request, model, part, backend)?;
    let tasks = splits
        .iter()
        .map(|split| if let Choice::Split(parts, _) = split { parts.iter().product() } else { 1 })
        .max()
        .unwrap_or(1);
    let line = line_points(model.program.precision);
    let in_lines = |lines: &[i64]| extents(part[X], &lines.iter().map(|lines| lines * line).collect::<Vec<_>>(), line);
    let strips = match request.strip {
        Some(points) => vec![points.min(1 << 50).next_multiple_of(line as u64) as i64],
        // On two axes a narrow tile does the same.
        None if only_spatial || first_axis > Z || !native => vec![0],
        None => in_lines(&[16, 12, 8, 6, 4]),
    };
    let strips = strips.into_iter().map(Choice::Strip).collect();
    let apart = vec![splits, widths];
    let kernel = vec![streaming, strips, prefetch, registers(request, model, native, one_row)?];

    let mut start = Plan {
        backend,
        simd_bits,
        unroll: [1; AXES],
        shuffles: false,
        streaming: false,
        prefetch: false,
        block: block.unwrap_or_default(),
        tile: tile.unwrap_or_default(),
        strip: 0,
        time_block: 1,
        split: [1; AXES],
        workers: 1,
        rank_grid,
        notes: Vec::new(),
        first_axis,
    };
    let mut tiling = vec![time_blocks(request, model, &start, part, tasks, &mut notes)];
    let mut add = |choice: fn(Axis, i64) -> Choice, axis: Axis, extents: Vec<i64>| {
        tiling.push(extents.into_iter().map(|extent| choice(axis, extent)).collect())
    };
    if tile.is_none() && backend != Backend::Reference {
        match first_axis {
            Z => {
                add(Choice::Tile, Z, extents(part[0], &[4, 2, 8], 4));
                add(Choice::Tile, Y, extents(part[1], &[32, 16, 12, 8], 4));
            }
            Y => {
                add(Choice::Tile, Y, extents(part[1], &[4, 8, 16, 32, 64], 4));
                add(Choice::Tile, X, in_lines(&[512, 256, 128]));
            }
            _ => add(Choice::Tile, X, in_lines(&[32, 64, 128, 512, 2048])),
        }
    }
    if block.is_none() && backend != Backend::Reference {
        if first_axis == Z {
            add(Choice::Block, Y, extents(part[1], &[16, 24, 32, 48, 64, 96], 8));
        }
        if first_axis < X {
            // Shorter stretches of a row cost more, in streams that start anew, than any cache gives back.
            add(Choice::Block, X, in_lines(if first_axis == Z { &[256, 128] } else { &[2048, 512, 256] }));
        }
    }
    apart.iter().chain(&kernel).chain(&tiling).for_each(|list| list[0].apply(&mut start));
    start.notes = notes;
    let thick_tile = (tile.is_none() && first_axis < X).then_some(if first_axis == Z { [4, 0, 0] } else { [0, 32, 0] });
    Ok(Choices { start, apart, kernel, tiling, thick_tile, by_layers: one_row })
}
