//! Layer conditions as users ask for them: whether a cache holds the rows or planes of a box, and up to which size.
//!
//! `phi` is the part of a cache to count on: 1 for ideal LRU, and 1/2 for the paper's margin.

pub use super::distances::Array;
use super::distances::{Gaps, Reuse, Reuses, Route};
use super::ecm::Traffic;
use super::levels::{self, Level, Room};
use crate::machine::Machine;
use crate::program::Precision;
use crate::region::{AXES, Axis, Point};

/// No grid is longer than this along an axis.
const MAX_EXTENT: i64 = 1 << 40;

/// Whether one cache holds the layers that give reuse along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Condition {
    /// 0 is L1.
    pub cache: usize,
    /// The layers are planes for axis 0 and rows for axis 1.
    pub axis: Axis,
    pub needed_bytes: f64,
    pub budget_bytes: f64,
    /// True too if all the arrays fit.
    pub holds: bool,
    /// The largest extent of the next axis inwards at which the layers fit, the others being as they are; 0 if none.
    pub largest_extent: i64,
    /// The same if a plane is square. For rows it equals `largest_extent`.
    pub largest_square: i64,
}

impl Reuses {
    /// Of a box that is taken one row at a time.
    fn new(arrays: &[Array], extents: Point, precision: Precision) -> Reuses {
        Gaps::new(arrays, [1; AXES], precision)
            .reuses(Route::through(extents.map(|extent| extent.max(1) as f64)))
    }

    /// The reuses that make a layer condition. Those of a small table cost next to nothing when they miss.
    fn layers(&self) -> impl DoubleEndedIterator<Item = &Reuse> {
        self.sorted.iter().filter(|reuse| reuse.lines >= 0.5)
    }

    /// The bytes that serve every reuse along `axis` and the axes inside it.
    fn need_along(&self, axis: Axis) -> f64 {
        self.layers()
            .rfind(|reuse| reuse.axis >= axis)
            .map_or(0.0, |reuse| self.need(reuse.distance))
    }
}

fn bytes_per_thread(arrays: &[Array], threads: usize) -> f64 {
    arrays.iter().map(|array| array.bytes).sum::<f64>() / threads.max(1) as f64
}

/// The lines per unit of work on each cache's outward link. `extents` is the grid, or a block with its halo.
pub fn traffic(
    arrays: &[Array],
    extents: Point,
    precision: Precision,
    machine: &Machine,
    threads: usize,
    phi: f64,
) -> Vec<Traffic> {
    let reuses = Reuses::new(arrays, extents, precision);
    let written = |streamed: bool| {
        let stored = arrays
            .iter()
            .filter(|array| array.written && array.streamed == streamed);
        stored.fold(0.0, |lines, array| {
            lines
                + Axis::all()
                    .filter(|&a| !array.axes[a])
                    .map(|a| 1.0 / extents[a].max(1) as f64)
                    .product::<f64>()
        })
    };
    let (evicted, streamed) = (written(false), written(true));
    let mut all = reuses.levels(evicted);
    let resident = bytes_per_thread(arrays, threads);
    all.iter_mut()
        .for_each(|level| level.needs = level.needs.min(resident));
    all.push(Level {
        needs: resident,
        ..Level::default()
    });
    let link = |level| Traffic {
        streamed,
        ..levels::traffic(&all, Room::exactly(phi * machine.share(level, threads)))
    };
    (0..machine.caches.len()).map(link).collect()
}

/// The innermost cache (0 is L1) that holds the layers of the outermost axis.
pub fn layer_condition(
    arrays: &[Array],
    extents: Point,
    precision: Precision,
    machine: &Machine,
    threads: usize,
    phi: f64,
) -> Option<usize> {
    let need = Reuses::new(arrays, extents, precision)
        .need_along(Axis::Z)
        .min(bytes_per_thread(arrays, threads));
    (0..machine.caches.len()).find(|&level| need <= phi * machine.share(level, threads))
}

/// The condition of each cache for each outer axis that has reuse, with the size at which it breaks.
pub fn conditions(
    arrays: &[Array],
    extents: Point,
    precision: Precision,
    machine: &Machine,
    threads: usize,
    phi: f64,
) -> Vec<Condition> {
    let reuses = Reuses::new(arrays, extents, precision);
    let mut conditions = Vec::new();
    for cache in 0..machine.caches.len() {
        let budget_bytes = phi * machine.share(cache, threads);
        for axis in Axis::outer()
            .rev()
            .filter(|&axis| reuses.layers().any(|reuse| reuse.axis == axis))
        {
            let largest_with = |resized: &[Axis]| {
                let smallest = resized.iter().map(|&a| reach(arrays, a)).fold(2, i64::max);
                largest(smallest, |extent| {
                    let mut extents = extents;
                    resized.iter().for_each(|&a| extents[a] = extent);
                    Reuses::new(arrays, extents, precision).need_along(axis) <= budget_bytes
                })
            };
            let needed_bytes = reuses.need_along(axis);
            conditions.push(Condition {
                cache,
                axis,
                needed_bytes,
                budget_bytes,
                holds: needed_bytes.min(bytes_per_thread(arrays, threads)) <= budget_bytes,
                largest_extent: largest_with(&axis.inner()[..1]),
                largest_square: largest_with(axis.inner()),
            });
        }
    }
    conditions
}

/// The largest value from `smallest` upwards that `fits`, or 0.
fn largest(smallest: i64, fits: impl Fn(i64) -> bool) -> i64 {
    if !fits(smallest) {
        return 0;
    }
    let (mut good, mut bad) = (smallest, MAX_EXTENT + 1);
    while bad - good > 1 {
        let next = (good + (bad - good) / 2).min(2 * good);
        if fits(next) { good = next } else { bad = next }
    }
    good
}

/// The layers along `axis` from an array's first offset to its last.
fn span(array: &Array, axis: Axis) -> i64 {
    let along = || array.offsets.iter().map(|offset| offset[axis]);
    along()
        .max()
        .zip(along().min())
        .map_or(1, |(last, first)| last - first + 1)
}

fn reach(arrays: &[Array], axis: Axis) -> i64 {
    arrays
        .iter()
        .map(|array| span(array, axis))
        .fold(1, i64::max)
}

/// The layers that the paper's rule counts: those of the arrays that are read in more than one along `axis`.
pub fn counted_layers(arrays: &[Array], axis: Axis) -> usize {
    arrays
        .iter()
        .filter(|array| array.read)
        .map(|array| span(array, axis) as usize)
        .filter(|&layers| layers > 1)
        .sum()
}

/// The most elements in a layer by the paper's coarser rule, `layers * elements * s * threads sharing < C/2`.
pub fn half_cache_rule(
    layers: usize,
    precision: Precision,
    machine: &Machine,
    cache: usize,
    threads: usize,
) -> u64 {
    let limit = machine.share(cache, threads) / 2.0 / (layers.max(1) * precision.bytes()) as f64;
    (limit.ceil() as u64).saturating_sub(1)
}
