//! Layer conditions: which of a sweep's accesses each cache serves.
//!
//! An array's offsets, sorted by address, follow one another at *reuse distances*. An LRU cache serves every reuse up
//! to distance `t` if it holds `need(t) = s * sum(min(d, t))` bytes; each longer one loads a line per unit of work.
//! `phi` is the part of a cache to count on: 1 for ideal LRU, and 1/2 for the paper's margin.

use super::ecm::Traffic;
use crate::machine::Machine;
use crate::program::Precision;
use crate::region::{AXES, Axis, Point, X, by_axis};

/// No grid is longer than this along an axis.
const MAX_EXTENT: i64 = 1 << 40;

/// How a sweep uses one array.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// Every offset that is read or written.
    pub offsets: Vec<Point>,
    pub read: bool,
    pub written: bool,
    /// Written with streaming stores.
    pub streamed: bool,
    /// The axes that it has. A table is the same all along the others.
    pub axes: [bool; AXES],
    /// How far it is read further on each axis for each point of the sweep: a factor, or one over a divisor.
    pub scale: [f64; AXES],
    /// Of the whole array.
    pub bytes: f64,
}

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

#[derive(Clone, Copy, Debug)]
struct Reuse {
    /// In grid points. An array's leading access has no earlier one, and is infinitely far.
    distance: f64,
    /// Lines loaded per unit of work if it misses: 1, or less for a table.
    lines: f64,
    /// The outermost axis that it crosses.
    axis: Axis,
}

/// The reuses of all arrays, nearest first.
struct Reuses {
    sorted: Vec<Reuse>,
    element_bytes: f64,
}

impl Reuses {
    fn new(arrays: &[Array], extents: Point, precision: Precision) -> Reuses {
        let extents = extents.map(|extent| extent.max(1) as f64);
        let strides = [extents[1] * extents[X], extents[X], 1.0];
        let mut sorted = Vec::new();
        let mut places: Vec<(f64, Point)> = Vec::new();
        for array in arrays.iter().filter(|array| array.read || (array.written && !array.streamed)) {
            places.clear();
            places.extend(array.offsets.iter().map(|offset| {
                let offset: Point = by_axis(|axis| if array.axes[axis] { offset[axis] } else { 0 });
                (Axis::all().map(|axis| offset[axis] as f64 * strides[axis]).sum::<f64>(), offset)
            }));
            places.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let gaps = places.windows(2).filter(|pair| pair[1].0 > pair[0].0).map(|pair| {
                (pair[1].0 - pair[0].0, Axis::outer().find(|&axis| pair[0].1[axis] != pair[1].1[axis]).unwrap_or(X))
            });
            for (distance, axis) in gaps.chain([(f64::INFINITY, Axis::Z)]) {
                // Along an axis that a table lacks, every step but the first meets the same elements again.
                let mut lines = 1.0;
                for lacking in
                    Axis::all().rev().filter(|&a| !array.axes[a] && extents[a] > 1.0 && strides[a] < distance)
                {
                    let first = lines / extents[lacking];
                    if lacking != X {
                        sorted.push(Reuse { distance: strides[lacking], lines: lines - first, axis: lacking });
                    }
                    lines = first;
                }
                sorted.push(Reuse { distance, lines, axis });
            }
        }
        sorted.sort_unstable_by(|a, b| a.distance.total_cmp(&b.distance));
        Reuses { sorted, element_bytes: precision.bytes() as f64 }
    }

    fn need(&self, distance: f64) -> f64 {
        self.element_bytes * self.sorted.iter().map(|reuse| reuse.lines * reuse.distance.min(distance)).sum::<f64>()
    }

    fn lines_loaded(&self, budget: f64) -> f64 {
        let hits = self.sorted.partition_point(|reuse| self.need(reuse.distance) <= budget);
        self.sorted[hits..].iter().fold(0.0, |lines, reuse| lines + reuse.lines)
    }

    /// The reuses that make a layer condition. Those of a small table cost next to nothing when they miss.
    fn layers(&self) -> impl DoubleEndedIterator<Item = &Reuse> {
        self.sorted.iter().filter(|reuse| reuse.distance.is_finite() && reuse.lines >= 0.5)
    }

    /// The bytes that serve every reuse along `axis` and the axes inside it.
    fn need_along(&self, axis: Axis) -> f64 {
        self.layers().rfind(|reuse| reuse.axis >= axis).map_or(0.0, |reuse| self.need(reuse.distance))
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
        let stored = arrays.iter().filter(|array| array.written && array.streamed == streamed);
        stored.fold(0.0, |lines, array| {
            lines + Axis::all().filter(|&a| !array.axes[a]).map(|a| 1.0 / extents[a].max(1) as f64).product::<f64>()
        })
    };
    let (evicted, streamed) = (written(false), written(true));
    let all = bytes_per_thread(arrays, threads);
    let link = |level| match phi * machine.share(level, threads) {
        budget if all <= budget => Traffic { streamed, ..Traffic::default() },
        budget => Traffic { loaded: reuses.lines_loaded(budget), evicted, streamed, stalled: 0.0 },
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
    let need = Reuses::new(arrays, extents, precision).need_along(Axis::Z).min(bytes_per_thread(arrays, threads));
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
        for axis in Axis::outer().rev().filter(|&axis| reuses.layers().any(|reuse| reuse.axis == axis)) {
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
    along().max().zip(along().min()).map_or(1, |(last, first)| last - first + 1)
}

fn reach(arrays: &[Array], axis: Axis) -> i64 {
    arrays.iter().map(|array| span(array, axis)).fold(1, i64::max)
}

/// The layers that the paper's rule counts: those of the arrays that are read in more than one along `axis`.
pub fn counted_layers(arrays: &[Array], axis: Axis) -> usize {
    arrays.iter().filter(|array| array.read).map(|array| span(array, axis) as usize).filter(|&layers| layers > 1).sum()
}

/// The most elements in a layer by the paper's coarser rule, `layers * elements * s * threads sharing < C/2`.
pub fn half_cache_rule(layers: usize, precision: Precision, machine: &Machine, cache: usize, threads: usize) -> u64 {
    let limit = machine.share(cache, threads) / 2.0 / (layers.max(1) * precision.bytes()) as f64;
    (limit.ceil() as u64).saturating_sub(1)
}
