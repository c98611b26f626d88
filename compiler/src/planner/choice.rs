//! One value for one part of a plan.

use crate::plan::{Backend, Plan};
use crate::region::{Axis, Point};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    /// In bits. The back end follows from it.
    Width(u32),
    Unroll(Point),
    Tailor(bool),
    Shuffles(bool),
    Streaming(bool),
    Prefetch(bool),
    Preload(bool),
    Block(Axis, i64),
    Tile(Axis, i64),
    Strip(i64),
    TimeBlock(u64),
    Split {
        parts: Point,
        workers: usize,
    },
}

impl Choice {
    pub fn apply(self, plan: &mut Plan) {
        match self {
            Choice::Width(bits) => {
                plan.backend = backend_of(bits);
                plan.simd_bits = bits;
            }
            Choice::Unroll(unroll) => plan.unroll = unroll,
            Choice::Tailor(tailor) => plan.tailor = tailor,
            Choice::Shuffles(shuffles) => plan.shuffles = shuffles,
            Choice::Streaming(streaming) => plan.streaming = streaming,
            Choice::Prefetch(prefetch) => plan.prefetch = prefetch,
            Choice::Preload(preload) => plan.preload = preload,
            Choice::Block(axis, extent) => plan.block[axis] = extent,
            Choice::Tile(axis, extent) => plan.tile[axis] = extent,
            Choice::Strip(points) => plan.strip = points,
            Choice::TimeBlock(steps) => plan.time_block = steps,
            Choice::Split { parts, workers } => {
                plan.split = parts;
                plan.workers = workers;
            }
        }
    }

    /// Whether the plan has this value already.
    pub fn is_in(self, plan: &Plan) -> bool {
        match self {
            Choice::Width(bits) => plan.simd_bits == bits,
            Choice::Unroll(unroll) => plan.unroll == unroll,
            Choice::Tailor(tailor) => plan.tailor == tailor,
            Choice::Shuffles(shuffles) => plan.shuffles == shuffles,
            Choice::Streaming(streaming) => plan.streaming == streaming,
            Choice::Prefetch(prefetch) => plan.prefetch == prefetch,
            Choice::Preload(preload) => plan.preload == preload,
            Choice::Block(axis, extent) => plan.block[axis] == extent,
            Choice::Tile(axis, extent) => plan.tile[axis] == extent,
            Choice::Strip(points) => plan.strip == points,
            Choice::TimeBlock(steps) => plan.time_block == steps,
            Choice::Split { parts, workers } => plan.split == parts && plan.workers == workers,
        }
    }
}

/// Cranelift has no vectors above 128 bits, and the native emitter none below 256.
pub fn backend_of(bits: u32) -> Backend {
    if bits > 128 {
        Backend::Native
    } else {
        Backend::Cranelift
    }
}

/// A list of these values, each made a choice by `choice`.
pub fn list_of<T>(
    values: impl IntoIterator<Item = T>,
    choice: impl Fn(T) -> Choice,
) -> Vec<Choice> {
    values.into_iter().map(choice).collect()
}
