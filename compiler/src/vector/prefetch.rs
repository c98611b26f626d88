//! Which lines a turn of the inner loop asks for ahead of time.
//!
//! Hardware prefetchers follow only so many streams, and lose them at each page and row end. A wide stencil has many
//! streams, but few of them meet lines that the sweep has not touched yet. Only those are prefetched.

use std::collections::BTreeMap;

pub use super::shape::Ahead;
use super::shape::{RowShape, displaced};
use crate::layout::Layout;
use crate::machine::line_points;
use crate::program::{Offset, Offsets};
use crate::region::{Point, Region, X, by_axis};
use crate::schedule::{Body, Schedule, Slot};

/// Far enough to cover a trip to L3, and near enough not to crowd L1.
const AHEAD_LINES: i64 = 4;
const AHEAD_PLANES: i64 = 2;

/// A point of each line that one turn asks for.
pub fn lines(
    body: &Body,
    schedule: &Schedule,
    layout: &Layout,
    shape: RowShape,
) -> Vec<(Slot, Offsets)> {
    let line = line_points(layout.precision);
    let ahead = match shape.prefetch {
        None => return Vec::new(),
        Some(Ahead::InTheRow) => [0, 0, AHEAD_LINES * line],
        Some(Ahead::InTheNextRows) => [0, shape.unroll[1], 0],
        Some(Ahead::InTheNextPlanes(way)) => by_axis(|axis| {
            if axis == way.axis {
                AHEAD_PLANES * way.sign()
            } else {
                0
            }
        }),
    };
    let stores = body
        .stores()
        .filter(|_| !shape.streaming)
        .map(|slot| (slot, Offsets::NONE));
    let mut foremost: BTreeMap<Slot, Point> = BTreeMap::new();
    for (slot, offsets) in body
        .loads()
        .chain(stores)
        .filter(|&(slot, _)| schedule.buffers[slot].axes == layout.axes)
    {
        if let [Offset::By(z), Offset::By(y), Offset::By(_)] = offsets.0 {
            let row = [z.into(), y.into(), 0];
            let pick = if shape.descends.contains(&true) {
                Point::min
            } else {
                Point::max
            };
            foremost
                .entry(slot)
                .and_modify(|known| *known = pick(row, *known))
                .or_insert(row);
        }
    }
    let block = Region::of_size([shape.unroll[0], shape.unroll[1], 1]).shifted(ahead);
    let along = (0..shape.unroll[X] * shape.lanes).step_by(line as usize);
    let mut lines = Vec::new();
    for (slot, row) in foremost {
        for [z, y, x] in block.shifted(row).rows() {
            lines.extend(
                along
                    .clone()
                    .map(|further| (slot, displaced(Offsets::NONE, [z, y, x + further]))),
            );
        }
    }
    lines
}
