//! One value for one part of a plan.

use crate::plan::{Backend, Plan};
use crate::region::{Axis, Point};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Width(Backend, u32),
    Unroll(Point),
    Shuffles(bool),
    Streaming(bool),
    Prefetch(bool),
    Preload(bool),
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
            Choice::Unroll(unroll) => plan.unroll = unroll,
            Choice::Shuffles(shuffles) => plan.shuffles = shuffles,
            Choice::Streaming(streaming) => plan.streaming = streaming,
            Choice::Prefetch(prefetch) => plan.prefetch = prefetch,
            Choice::Preload(preload) => plan.preload = preload,
            Choice::Block(axis, extent) => plan.block[axis] = extent,
            Choice::Tile(axis, extent) => plan.tile[axis] = extent,
            Choice::Strip(points) => plan.strip = points,
            Choice::TimeBlock(steps) => plan.time_block = steps,
            Choice::Split(parts, workers) => (plan.split, plan.workers) = (parts, workers),
        }
    }
}
