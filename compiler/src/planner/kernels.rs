//! The values of the knobs that shape a kernel's code. In each list, ties go to the earlier value.

use super::asked::Asked;
use super::choice::Choice;
use crate::machine::Isa;
use crate::model::Model;
use crate::plan::{Backend, Request};
use crate::region::{AXES, Point, X};

/// The operations of a register block of all kernels. More would only spill, and Cranelift is slow to compile them.
const MAX_UNROLLED_OPERATIONS: usize = 3000;
const MAX_UNROLLED_BY_CRANELIFT: usize = 64;

/// By the outermost axis of the grid.
const UNROLLS: [&[Point]; AXES] = [
    &[
        [1, 1, 1],
        [1, 1, 2],
        [1, 1, 4],
        [2, 1, 1],
        [4, 1, 1],
        [1, 2, 1],
        [2, 2, 1],
        [2, 1, 2],
    ],
    &[
        [1, 1, 1],
        [1, 1, 2],
        [1, 1, 4],
        [1, 2, 1],
        [1, 4, 1],
        [1, 2, 2],
    ],
    &[[1, 1, 1], [1, 1, 2], [1, 1, 4]],
];

/// The widest first.
pub fn widths(
    request: &Request,
    model: &Model,
    notes: &mut Vec<String>,
) -> Result<Vec<Choice>, String> {
    let modelled = model.machine.isa;
    // AVX without FMA is modelled, but not emitted.
    let runs = request.host.map(|isa| {
        if isa == Isa::Avx {
            128
        } else {
            isa.widest_bits()
        }
    });
    let widest = runs.map_or(modelled.widest_bits(), |bits| {
        bits.min(modelled.widest_bits())
    });
    if let Some(bits) = request.simd_bits.filter(|&bits| bits > widest) {
        return Err(format!(
            "this CPU cannot run `--simd {bits}`: its widest usable vectors have {widest} bits"
        ));
    }
    let of_width = |bits: u32| {
        Choice::Width(
            if bits > 128 {
                Backend::Native
            } else {
                Backend::Cranelift
            },
            bits,
        )
    };
    Ok(match (request.backend, request.simd_bits) {
        _ if request.is_for_the_interpreter() => vec![of_width(0)],
        (Some(Backend::Cranelift), bits) => {
            if bits.is_some_and(|bits| bits > 128) {
                notes.push("Cranelift has no vectors above 128 bits, so 128 are used".into());
            }
            vec![of_width(bits.unwrap_or(128).min(128))]
        }
        (Some(Backend::Native), None) if widest < 256 => {
            return Err("`--backend native` needs a CPU with AVX2".into());
        }
        (backend, Some(bits)) => {
            if backend.is_some() && bits <= 128 {
                notes.push("the native emitter makes only 256 and 512 bits, so Cranelift compiles this width".into());
            }
            vec![of_width(bits)]
        }
        (_, None) => [512, 256]
            .into_iter()
            .filter(|&bits| bits < widest)
            .chain([widest])
            .rev()
            .map(of_width)
            .collect(),
    })
}

fn operations(model: &Model) -> usize {
    model
        .schedule
        .kernels
        .iter()
        .map(|kernel| kernel.body.steps.len())
        .sum()
}

pub fn shuffles(asked: &Asked, model: &Model, native: bool) -> Vec<Choice> {
    let can_shuffle = native && matches!(model.machine.isa, Isa::Avx2 | Isa::Avx512);
    let values = match asked.request.shuffles {
        Some(shuffles) => vec![shuffles && can_shuffle],
        None if can_shuffle && !asked.is_plain && operations(model) <= MAX_UNROLLED_OPERATIONS => {
            vec![false, true]
        }
        None => vec![false],
    };
    values.into_iter().map(Choice::Shuffles).collect()
}

pub fn registers(asked: &Asked, model: &Model, native: bool) -> Vec<Choice> {
    unrolls(asked, model, native, operations(model))
        .into_iter()
        .map(Choice::Unroll)
        .collect()
}

fn unrolls(asked: &Asked, model: &Model, native: bool, operations: usize) -> Vec<Point> {
    if let Some(unroll) = asked.unroll {
        return vec![unroll];
    }
    let candidates = if asked.is_plain {
        plain_unrolls(model)
    } else if native {
        UNROLLS[model.program.grid.first_axis()].to_vec()
    } else {
        UNROLLS[X].to_vec()
    };
    let most = if native {
        MAX_UNROLLED_OPERATIONS
    } else {
        MAX_UNROLLED_BY_CRANELIFT
    };
    let smallest = candidates[0];
    let is_allowed = |unroll: &Point| {
        *unroll == smallest || unroll.iter().product::<i64>() as usize * operations <= most
    };
    candidates.into_iter().filter(is_allowed).collect()
}

/// A plain loop takes one row at a time.
fn plain_unrolls(model: &Model) -> Vec<Point> {
    let plain = model.machine.assumptions.plain_loops;
    let mut kernels = model.schedule.kernels.iter();
    let vectors = if kernels.any(|kernel| kernel.body.reductions().next().is_some()) {
        plain.reduction_unrolls
    } else {
        plain.unrolls
    };
    vectors.iter().map(|&count| [1, 1, count]).collect()
}

/// Whether results may go past the caches. The model sees only one segment, and the next wants them if they fit.
pub fn may_stream(model: &Model, part: Point) -> bool {
    model.is_whole_step() || outgrows_the_caches(model, part)
}

pub fn stores(
    asked: &Asked,
    native: bool,
    may_stream: bool,
    notes: &mut Vec<String>,
) -> Vec<Choice> {
    let is_open = !asked.is_plain && may_stream;
    switch(
        asked.request.streaming,
        native,
        is_open,
        "streaming stores",
        notes,
    )
    .into_iter()
    .map(Choice::Streaming)
    .collect()
}

pub fn prefetches(asked: &Asked, native: bool, notes: &mut Vec<String>) -> Vec<Choice> {
    switch(
        asked.request.prefetch,
        native,
        !asked.is_plain,
        "prefetches",
        notes,
    )
    .into_iter()
    .map(Choice::Prefetch)
    .collect()
}

pub fn preloads(
    asked: &Asked,
    model: &Model,
    native: bool,
    notes: &mut Vec<String>,
) -> Vec<Choice> {
    let is_ordered = model.schedule.is_ordered();
    let values = switch(
        asked.request.preload,
        native,
        !asked.only_spatial && !is_ordered,
        "preloads",
        notes,
    );
    values
        .into_iter()
        .map(|preload| Choice::Preload(preload && !is_ordered))
        .collect()
}

/// Off and on, for a feature of the native emitter.
fn switch(
    asked: Option<bool>,
    native: bool,
    is_open: bool,
    name: &str,
    notes: &mut Vec<String>,
) -> Vec<bool> {
    match asked {
        Some(true) if !native => {
            notes.push(format!("only the native emitter has {name}"));
            vec![false]
        }
        None if native && is_open => vec![false, true],
        _ => vec![asked.unwrap_or(false)],
    }
}

fn outgrows_the_caches(model: &Model, part: Point) -> bool {
    let points = part.iter().map(|&n| n as f64).product();
    model.touched_bytes(points) > model.machine.share(model.machine.last_cache(), 1)
}
