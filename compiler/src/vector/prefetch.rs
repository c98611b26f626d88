//! Which lines a turn of the inner loop asks for ahead of time.
//!
//! Hardware prefetchers follow only so many streams, and lose them at each page and row end. A wide stencil has many
//! streams, but few of them meet lines that the sweep has not touched yet. Only those are prefetched.
//!
//! They cannot follow a gather at all. But indices on the grid usually change little from one row to the next, so a
//! gather asks for the line a few rows past the one that it reads. It does so under every plan.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

pub use super::shape::{Ahead, LEAST_LINES_AHEAD};
use super::shape::{RowShape, displaced};
use crate::layout::{Layout, line_elements};
use crate::program::{ElementType, Offset, Offsets};
use crate::region::{AXES, Point, Region, X, Y};
use crate::schedule::{Body, Scalar, Schedule, Slot};

const AHEAD_PLANES: i64 = 2;
/// How far a gather looks past its register block: in rows, or on a grid of one axis in lines.
const GATHER_ROWS: i64 = 2;
const GATHER_LINES: i64 = 16;
/// A smaller buffer stays in L2.
const LEAST_PREFETCHED_BYTES: i64 = 256 << 10;

/// The lookups that prefetch if they gather, by their steps of the body, each with the elements that it looks ahead.
pub(super) fn for_gathers(
    body: &Body,
    schedule: &Schedule,
    layouts: &[Layout],
    shape: RowShape,
) -> FxHashMap<usize, i64> {
    // Of the neighbours that an interpolation reads, the last one meets a line first.
    let mut foremost = FxHashMap::default();
    for (number, step) in body.steps.iter().enumerate() {
        if let Scalar::Lookup {
            buffer,
            offsets,
            steps,
            ..
        } = *step
        {
            let known = foremost.entry((buffer, steps)).or_insert((offsets, number));
            *known = (offsets, number).max(*known);
        }
    }
    let mut distances = FxHashMap::default();
    for ((slot, _), (_, number)) in foremost {
        let buffer = &schedule.buffers[slot];
        let layout = &layouts[buffer.ghosts];
        let (strides, length) = layout.shape(buffer.axes);
        let is_large =
            length.saturating_mul(layout.element.bytes() as i64) >= LEAST_PREFETCHED_BYTES;
        if shape.target.features().has_prefetches && buffer.axes == layout.axes && is_large {
            let in_rows = (shape.unroll[Y] + GATHER_ROWS) * strides[Y];
            distances.insert(
                number,
                in_rows.max(GATHER_LINES * line_elements(layout.element)),
            );
        }
    }
    distances
}

/// A point of each line of the present layer that one turn asks for. `layout` is that of the grid.
pub fn lines(
    body: &Body,
    schedule: &Schedule,
    layout: &Layout,
    shape: RowShape,
) -> Vec<(Slot, Offsets)> {
    if shape.prefetch.is_none() {
        return Vec::new();
    }
    let mut lines = Vec::new();
    for (slot, row) in foremost_rows(body, schedule, layout.axes, shape) {
        let element = schedule.ghosts_of(slot).element;
        for start in Region::of_size(shape.edge_block()).shifted(row).rows() {
            let row = displaced(Offsets::NONE, start);
            lines.extend(ahead_of(row, element, shape).map(|offsets| (slot, offsets)));
        }
    }
    lines
}

/// A point of each line that one turn asks for, on behalf of one row.
pub(super) fn ahead_of(
    row: Offsets,
    element: ElementType,
    shape: RowShape,
) -> impl Iterator<Item = Offsets> {
    let line = line_elements(element);
    let mut distance = [0; AXES];
    match shape.prefetch {
        None => {}
        Some(Ahead::InTheRow) => distance[X] = i64::from(shape.lines_ahead) * line,
        Some(Ahead::InTheNextRows) => distance[Y] = shape.unroll[Y],
        Some(Ahead::InTheNextPlanes(direction)) => {
            distance[direction.axis] = AHEAD_PLANES * direction.sign()
        }
    }
    let [z, y, x] = distance;
    let starts = (0..shape.turn_length()).step_by(line as usize);
    starts.map(move |further| displaced(row, [z, y, x + further]))
}

/// Where a step reads the present layer, if it does. A lookup counts as its last corner.
fn read_of(step: &Scalar) -> Option<(Slot, Offsets)> {
    match *step {
        Scalar::Load { buffer, offsets } => Some((buffer, offsets)),
        Scalar::Lookup {
            buffer,
            offsets,
            counts,
            steps: [.., None],
        } => Some((
            buffer,
            displaced(offsets, counts.map(|count| i64::from(count) - 1)),
        )),
        _ => None,
    }
}

/// For each buffer over all axes, the offset of the row that meets its lines first. The others find them in the cache.
fn foremost_rows(
    body: &Body,
    schedule: &Schedule,
    axes: [bool; AXES],
    shape: RowShape,
) -> BTreeMap<Slot, Point> {
    // A streaming store does not read its line.
    let stores = body
        .stores()
        .filter(|_| !shape.streaming)
        .map(|slot| (slot, Offsets::NONE));
    let descends = shape.descends.contains(&true);
    let mut foremost = BTreeMap::new();
    for (slot, offsets) in body.steps.iter().filter_map(read_of).chain(stores) {
        if schedule.buffers[slot].axes == axes
            && let [Offset::By(z), Offset::By(y), Offset::By(_)] = offsets.0
        {
            let row: Point = [z.into(), y.into(), 0];
            let known = foremost.entry(slot).or_insert(row);
            *known = if descends {
                row.min(*known)
            } else {
                row.max(*known)
            };
        }
    }
    foremost
}
