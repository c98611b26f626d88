//! Layer conditions as users ask for them: whether a cache holds the rows or planes of a box, and up to which size.
//!
//! These are the paper's: a sweep takes one row at a time, and a cache either serves a reuse or does not.

use super::distances::{Reuse, Reuses, Route};
use super::ecm::Traffic;
use super::footprint::span;
use super::gaps::{ArrayUse, Gaps};
use super::levels::{self, Capacity, ReuseLevel};
use crate::machine::{Bytes, Lines, Machine};
use crate::program::Precision;
use crate::region::{AXES, Axis, Point};

/// The part of a cache that the paper's layer conditions count on.
pub const PHI: f64 = 0.5;
/// No grid is longer than this along an axis.
const MAX_EXTENT: i64 = 1 << 40;
/// A reuse that loads less when it misses, as that of a small array does, makes no layer condition.
const LEAST_LAYER: Lines = Lines(0.5);

/// A plain sweep through a box on a machine.
#[derive(Clone, Copy)]
pub struct Layers<'a> {
    pub arrays: &'a [ArrayUse],
    /// The grid, or a block with its halo.
    pub extents: Point,
    pub precision: Precision,
    pub machine: &'a Machine,
    /// Those that share the box and the caches.
    pub threads: usize,
    /// The part of a cache to count on: 1 for ideal LRU, or [`PHI`].
    pub phi: f64,
}

/// Whether one cache holds the layers that give reuse along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerCondition {
    /// 0 is L1.
    pub cache: usize,
    /// The layers are planes for z and rows for y.
    pub axis: Axis,
    pub needed: Bytes,
    pub budget: Bytes,
    /// True too if all the arrays fit.
    pub holds: bool,
    /// The largest extent of the next axis inwards at which the layers fit, the others being as they are; 0 if none.
    pub largest_extent: i64,
    /// The same if a plane is square. For rows it equals `largest_extent`.
    pub largest_square: i64,
}

impl Reuses {
    /// Those that make a layer condition, nearest first.
    fn layers(&self) -> impl DoubleEndedIterator<Item = &Reuse> {
        self.sorted
            .iter()
            .filter(|reuse| reuse.lines >= LEAST_LAYER)
    }

    /// The cache that serves every reuse along `axis` and the axes inside it.
    fn need_along(&self, axis: Axis) -> Bytes {
        let farthest = self.layers().rfind(|reuse| reuse.axis >= axis);
        farthest.map_or(Bytes::ZERO, |reuse| self.need(reuse.distance))
    }
}

impl Layers<'_> {
    /// On each link, for a unit of work.
    pub fn traffic(&self) -> Vec<Traffic> {
        let mut evicted = Lines::ZERO;
        let mut streamed = Lines::ZERO;
        for array in self.arrays.iter().filter(|array| array.written) {
            // An array that lacks an axis is written once for all points along it.
            let lacking = Axis::all().filter(|&axis| !array.axes[axis]);
            let shares = lacking.map(|axis| 1.0 / self.extents[axis].max(1) as f64);
            if array.streamed {
                streamed += Lines(shares.product());
            } else {
                evicted += Lines(shares.product());
            }
        }

        // A cache that holds all the arrays serves everything.
        let resident = self.bytes_per_thread();
        let mut levels = self.reuses(self.extents).levels(evicted);
        for level in &mut levels {
            level.needs = level.needs.min(resident);
        }
        levels.push(ReuseLevel {
            needs: resident,
            ..ReuseLevel::default()
        });

        let beyond = |cache| Traffic {
            streamed,
            ..levels::traffic(&levels, Capacity::exactly(self.budget(cache)))
        };
        (0..self.machine.caches.len()).map(beyond).collect()
    }

    /// The innermost cache (0 is L1) that holds the layers of the outermost axis.
    pub fn holding_cache(&self) -> Option<usize> {
        let layers = self.reuses(self.extents).need_along(Axis::Z);
        let needed = layers.min(self.bytes_per_thread());
        (0..self.machine.caches.len()).find(|&cache| needed <= self.budget(cache))
    }

    /// The condition of each cache for each outer axis that has reuse, with the size at which it breaks.
    pub fn conditions(&self) -> Vec<LayerCondition> {
        let reuses = self.reuses(self.extents);
        let mut conditions = Vec::new();
        for cache in 0..self.machine.caches.len() {
            let budget = self.budget(cache);
            for axis in Axis::outer().rev() {
                if !reuses.layers().any(|reuse| reuse.axis == axis) {
                    continue;
                }
                let needed = reuses.need_along(axis);
                conditions.push(LayerCondition {
                    cache,
                    axis,
                    needed,
                    budget,
                    holds: needed.min(self.bytes_per_thread()) <= budget,
                    largest_extent: self.largest_fitting(axis, &axis.inner()[..1], budget),
                    largest_square: self.largest_fitting(axis, axis.inner(), budget),
                });
            }
        }
        conditions
    }

    /// The largest extent of the `resized` axes at which the layers along `axis` fit the budget, or 0.
    fn largest_fitting(&self, axis: Axis, resized: &[Axis], budget: Bytes) -> i64 {
        // The box must be as wide as the stencil.
        let mut smallest = 2;
        for &inner in resized {
            for array in self.arrays {
                smallest = smallest.max(layers_of(array, inner));
            }
        }
        largest(smallest, |extent| {
            let mut extents = self.extents;
            for &inner in resized {
                extents[inner] = extent;
            }
            self.reuses(extents).need_along(axis) <= budget
        })
    }

    fn reuses(&self, extents: Point) -> Reuses {
        let gaps = Gaps::new(self.arrays, [1; AXES], self.precision);
        let route = Route::through(extents.map(|extent| extent.max(1) as f64));
        Reuses::new(&gaps, route)
    }

    fn budget(&self, cache: usize) -> Bytes {
        self.phi * self.machine.share(cache, self.threads)
    }

    fn bytes_per_thread(&self) -> Bytes {
        let all: Bytes = self.arrays.iter().map(|array| array.size).sum();
        all / self.threads.max(1) as f64
    }
}

/// The largest value from `smallest` upwards that `fits`, or 0. It doubles until one does not, and then bisects.
fn largest(smallest: i64, fits: impl Fn(i64) -> bool) -> i64 {
    if !fits(smallest) {
        return 0;
    }
    let mut good = smallest;
    let mut bad = MAX_EXTENT + 1;
    while bad - good > 1 {
        let next = (good + (bad - good) / 2).min(2 * good);
        if fits(next) { good = next } else { bad = next }
    }
    good
}

/// The layers along `axis` from an array's first offset to its last.
fn layers_of(array: &ArrayUse, axis: Axis) -> i64 {
    span(std::slice::from_ref(array), axis) + 1
}

/// The layers that the paper's rule counts: those of the arrays that are read in more than one along `axis`.
pub fn counted_layers(arrays: &[ArrayUse], axis: Axis) -> usize {
    arrays
        .iter()
        .filter(|array| array.read)
        .map(|array| layers_of(array, axis) as usize)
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
    let for_each_element = Bytes((layers.max(1) * precision.bytes()) as f64);
    let limit = machine.share(cache, threads) / 2.0 / for_each_element;
    (limit.ceil() as u64).saturating_sub(1)
}
