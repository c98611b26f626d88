//! Shares a pass over a region among the workers, between runs.

use stencilc_compiler::plan::ranks::owned_by;
use stencilc_compiler::region::{AXES, Axis, Region};

use crate::threads::ThreadPool;

const LEAST_SHARED_POINTS: f64 = 4096.0;
const LEAST_THICKNESS: i64 = 4;

/// Gives each worker's part of a region to `work`. A small region, or any without workers, is one part for the
/// caller's thread.
pub fn in_parts<R: Send>(
    workers: Option<&mut ThreadPool>,
    region: Region,
    work: impl Fn(Region) -> R + Sync,
) -> Vec<R> {
    let Some(workers) = workers.filter(|_| region.volume() >= LEAST_SHARED_POINTS) else {
        return vec![work(region)];
    };
    let count = workers.size() as i64;
    let extent = region.extent();
    let Some(axis) = Axis::all().find(|&axis| extent[axis] >= LEAST_THICKNESS * count) else {
        return vec![work(region)];
    };
    let mut parts = [1; AXES];
    parts[axis] = count;
    workers.map(|member| {
        let part = owned_by(member.index, parts, &Region::of_size(extent));
        work(part.shifted(region.lo))
    })
}
