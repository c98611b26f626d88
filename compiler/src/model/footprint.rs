//! The lines that cross each link under any tiling.
//!
//! The loops of a plan nest from a row out to a thread's whole share of the grid. Successive turns of a loop reuse each
//! other's lines if what one turn touches fits the cache. That is the layer condition, carried over to register blocks,
//! tiles and time blocks.

use std::collections::BTreeMap;

use super::ecm::Traffic;
use super::layers::Array;
use crate::machine::{LINE_BYTES, unit};
use crate::program::{Offset, Precision};
use crate::region::{AXES, Axis, Point, X, by_axis};
use crate::schedule::{Kernel, Schedule};

pub type Extent = [f64; AXES];

/// Reuse is whole up to the first of these shares of a cache, and fades with the logarithm until the second. Real caches
/// are not perfectly LRU.
const FADING: (f64, f64) = (0.5, 3.0);
/// The loops of a sweep over one tile.
pub const SWEEP_LEVELS: usize = 4;

/// What a kernel does with each of its buffers.
pub fn arrays_of(kernel: &Kernel, schedule: &Schedule, precision: Precision, streaming: bool) -> Vec<Array> {
    let mut arrays: BTreeMap<_, Array> = BTreeMap::new();
    let loads = kernel.body.loads().map(|(slot, offsets)| (slot, offsets.0, false));
    for (slot, offsets, writes) in loads.chain(kernel.body.stores().map(|slot| (slot, [Offset::By(0); AXES], true))) {
        let (size, terms) = (schedule.ghosts_of(slot).size, offsets.map(Offset::terms));
        // An axis of one point repeats nothing, so it may count as the array's own.
        let axes = by_axis(|a| schedule.grid.hi[a] == 1 || schedule.buffers[slot].axes[a] && terms[a].is_some());
        let bytes =
            Axis::all().filter(|&a| axes[a]).map(|a| size[a] as f64).product::<f64>() * precision.bytes() as f64;
        let fractions = terms.map(|terms| terms.map_or((1, 1), |[times, _, over]| (times, over)));
        let scale = fractions.map(|(times, over)| times as f64 / over as f64);
        let blank = Array { offsets: Vec::new(), read: false, written: false, streamed: false, axes, scale, bytes };
        let array = arrays.entry((slot, axes, fractions)).or_insert(blank);
        array.offsets.push(terms.map(|terms| terms.map_or(0, |[_, plus, over]| plus / over)));
        array.read |= !writes;
        array.written |= writes;
        array.streamed = streaming && array.written && !array.read;
    }
    arrays.into_values().collect()
}

/// The outline of one array's offsets.
#[derive(Clone, Copy, Debug)]
struct Outline {
    axes: [bool; AXES],
    scale: Extent,
    span: Extent,
    rows: f64,
    is_output: bool,
}

/// What a kernel touches, as a function of the box that it computes.
#[derive(Clone, Debug)]
pub struct Footprint {
    outlines: Vec<Outline>,
    pub written: f64,
    /// The arrays that are written and not read.
    pub outputs: f64,
    line: f64,
}

impl Footprint {
    pub fn new(arrays: &[Array], precision: Precision) -> Footprint {
        let outline = |array: &Array| {
            let along = |axis: Axis| array.offsets.iter().map(move |offset: &Point| offset[axis]);
            let span = by_axis(|axis| (along(axis).max().unwrap_or(0) - along(axis).min().unwrap_or(0)) as f64);
            let mut rows: Vec<_> = along(Axis::Z).zip(along(Axis::Y)).collect();
            rows.sort_unstable();
            rows.dedup();
            Outline { axes: array.axes, scale: array.scale, span, rows: rows.len() as f64, is_output: !array.read }
        };
        let outlines: Vec<_> = arrays.iter().map(outline).collect();
        let outputs = outlines.iter().filter(|outline| outline.is_output).count() as f64;
        Footprint {
            outlines,
            written: arrays.iter().filter(|array| array.written).count() as f64,
            outputs,
            line: unit(precision),
        }
    }

    /// The mean reach of the arrays' offsets on an axis.
    pub fn mean_span(&self, axis: Axis) -> f64 {
        self.outlines.iter().map(|outline| outline.span[axis]).sum::<f64>() / self.outlines.len().max(1) as f64
    }

    pub fn lines(&self, [planes, rows, points]: Extent) -> f64 {
        let of = |outline: &Outline| {
            let ends = if outline.span[X] > 0.0 { 1.0 } else { 0.0 };
            outline.rows(planes, rows)
                * if outline.axes[X] { (points * outline.scale[X] / self.line).ceil() + ends } else { 1.0 / self.line }
        };
        self.outlines.iter().map(of).sum()
    }

    /// The loops of one sweep over a tile, from a register block's rows outwards.
    pub fn levels(&self, unroll: Point, strip: f64, tile: Extent, streaming: bool) -> [Level; SWEEP_LEVELS] {
        let (planes, rows) = ((unroll[0] as f64).min(tile[0]), (unroll[1] as f64).min(tile[1]));
        let streamed = if streaming { self.outputs } else { 0.0 };
        let mut held = 0.0;
        [[planes, rows, strip], [planes, tile[1], strip], [planes, tile[1], tile[X]], tile].map(|extent| {
            let lines = self.lines(extent);
            let loaded = (lines * self.line / volume(extent) - streamed).max(0.0);
            let needs = std::mem::replace(&mut held, lines * LINE_BYTES as f64);
            Level { needs, loaded, evicted: self.written - streamed }
        })
    }
}

impl Outline {
    fn rows(&self, planes: f64, rows: f64) -> f64 {
        let (planes, rows) = (if self.axes[0] { planes } else { 1.0 }, if self.axes[1] { rows } else { 1.0 });
        let most = self.rows * planes * rows;
        let (planes, rows) =
            (((planes - 1.0) * self.scale[0]).ceil() + 1.0, ((rows - 1.0) * self.scale[1]).ceil() + 1.0);
        let corners = (self.rows - 1.0 - self.span[0] - self.span[1]).max(0.0);
        (planes * rows + planes * self.span[1] + rows * self.span[0] + corners).min(most)
    }
}

pub fn volume(extent: Extent) -> f64 {
    extent[0] * extent[1] * extent[2]
}

/// The lines for a unit of work if a cache holds `needs` bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub needs: f64,
    pub loaded: f64,
    pub evicted: f64,
}

/// The traffic below a cache of `capacity` bytes, given the levels from the innermost outwards.
pub fn traffic(levels: &[Level], capacity: f64) -> Traffic {
    let mut levels = levels.iter().copied();
    let mut last = levels.next().unwrap_or_default();
    let mut traffic = Traffic { loaded: last.loaded, evicted: last.evicted, ..Traffic::default() };
    let mut hits: f64 = 1.0;
    for level in levels {
        if level.needs > FADING.0 * capacity {
            hits = hits.min((FADING.1 * capacity / level.needs).ln() / (FADING.1 / FADING.0).ln());
        }
        if hits <= 0.0 {
            break;
        }
        let level = Level { loaded: level.loaded.min(last.loaded), evicted: level.evicted.min(last.evicted), ..level };
        traffic.loaded -= hits * (last.loaded - level.loaded);
        traffic.evicted -= hits * (last.evicted - level.evicted);
        last = level;
    }
    // Subtraction leaves a trace of rounding where a cache holds everything.
    let clean = |lines: f64| if lines < 1e-9 { 0.0 } else { lines };
    Traffic { loaded: clean(traffic.loaded), evicted: clean(traffic.evicted), ..traffic }
}
