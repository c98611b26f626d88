//! The arrays that a kernel touches.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

pub use super::distances::Extent;
use super::distances::{Array, Gaps, Route};
use super::levels::Level;
use crate::program::{Offset, Precision};
use crate::region::{AXES, Axis, Point, by_axis};
use crate::schedule::{Kernel, Schedule};

/// What a kernel does with each of its buffers.
pub fn arrays_of(
    kernel: &Kernel,
    schedule: &Schedule,
    precision: Precision,
    streaming: bool,
) -> Vec<Array> {
    let mut arrays: BTreeMap<_, Array> = BTreeMap::new();
    let loads = kernel
        .body
        .loads()
        .map(|(slot, offsets)| (slot, offsets.0, false));
    for (slot, offsets, writes) in loads.chain(
        kernel
            .body
            .stores()
            .map(|slot| (slot, [Offset::By(0); AXES], true)),
    ) {
        let (size, terms) = (schedule.ghosts_of(slot).size, offsets.map(Offset::terms));
        // An axis of one point repeats nothing, so it may count as the array's own.
        let axes = by_axis(|a| {
            schedule.grid.hi[a] == 1 || schedule.buffers[slot].axes[a] && terms[a].is_some()
        });
        let bytes = Axis::all()
            .filter(|&a| axes[a])
            .map(|a| size[a] as f64)
            .product::<f64>()
            * precision.bytes() as f64;
        let fractions = terms.map(|terms| terms.map_or((1, 1), |[times, _, over]| (times, over)));
        let scale = fractions.map(|(times, over)| times as f64 / over as f64);
        let blank = Array {
            offsets: Vec::new(),
            read: false,
            written: false,
            streamed: false,
            axes,
            scale,
            bytes,
        };
        let array = arrays.entry((slot, axes, fractions)).or_insert(blank);
        array
            .offsets
            .push(terms.map(|terms| terms.map_or(0, |[_, plus, over]| plus / over)));
        array.read |= !writes;
        array.written |= writes;
        array.streamed = streaming && array.written && !array.read;
    }
    arrays.into_values().collect()
}

pub struct Footprint {
    arrays: Vec<Array>,
    pub written: f64,
    /// The arrays that are written and not read.
    pub outputs: f64,
    /// From the least offset of all arrays to the greatest.
    pub span: Extent,
    /// The mean of that for each array.
    pub mean_span: Extent,
    precision: Precision,
    /// By register block.
    gaps: RefCell<FxHashMap<Point, Gaps>>,
}

fn span_of<'a>(offsets: impl Iterator<Item = &'a Point> + Clone, axis: Axis) -> f64 {
    let along = offsets.map(|offset| offset[axis]);
    (along.clone().max().unwrap_or(0) - along.min().unwrap_or(0)) as f64
}

impl Footprint {
    pub fn new(arrays: Vec<Array>, precision: Precision) -> Footprint {
        let count = |is_it: fn(&&Array) -> bool| arrays.iter().filter(is_it).count() as f64;
        let spans = |axis: Axis| {
            arrays
                .iter()
                .map(|array| span_of(array.offsets.iter(), axis))
                .sum::<f64>()
        };
        Footprint {
            written: count(|array| array.written),
            outputs: count(|array| !array.read),
            span: by_axis(|axis| span_of(arrays.iter().flat_map(|array| &array.offsets), axis)),
            mean_span: by_axis(|axis| spans(axis) / arrays.len().max(1) as f64),
            arrays,
            precision,
            gaps: RefCell::default(),
        }
    }

    /// The lines that a unit of work loads from a large grid, if every reuse hits.
    pub fn least_lines(&self) -> f64 {
        self.levels([1; AXES], Route::through([1e3; AXES]))
            .last()
            .map_or(0.0, |level| level.loaded)
    }

    /// Those of one sweep over a tile.
    pub fn levels(&self, unroll: Point, route: Route) -> Vec<Level> {
        let block = by_axis(|axis| {
            if unroll[axis] as f64 <= route.extent[axis] {
                unroll[axis]
            } else {
                1
            }
        });
        let mut gaps = self.gaps.borrow_mut();
        let gaps = gaps
            .entry(block)
            .or_insert_with(|| Gaps::new(&self.arrays, block, self.precision));
        gaps.reuses(route)
            .levels(self.written - if route.streaming { self.outputs } else { 0.0 })
    }
}

pub fn volume(extent: Extent) -> f64 {
    extent[0] * extent[1] * extent[2]
}
