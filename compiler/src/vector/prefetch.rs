//! Which lines a turn of the inner loop asks for ahead of time.
//!
//! Hardware prefetchers follow only so many streams, and lose them at each page and row end. A wide stencil has many
//! streams, but few of them meet lines that the sweep has not touched yet. Only those are prefetched.

use std::collections::BTreeMap;

pub use super::shape::{Ahead, LEAST_LINES_AHEAD};
use super::shape::{RowShape, displaced};
use crate::layout::Layout;
use crate::machine::line_points;
use crate::program::{Offset, Offsets};
use crate::region::{Point, Region, X, Y};
use crate::schedule::{Body, Schedule, Slot};

const AHEAD_PLANES: i64 = 2;

/// A point of each line that one turn asks for.
pub fn lines(
    body: &Body,
    schedule: &Schedule,
    layout: &Layout,
    shape: RowShape,
) -> Vec<(Slot, Offsets)> {
    let Some(ahead) = shape.prefetch else {
        return Vec::new();
    };
    let line = line_points(layout.precision);
    let mut distance = [0; 3];
    match ahead {
        Ahead::InTheRow => distance[X] = i64::from(shape.lines_ahead) * line,
        Ahead::InTheNextRows => distance[Y] = shape.unroll[Y],
        Ahead::InTheNextPlanes(direction) => {
            distance[direction.axis] = AHEAD_PLANES * direction.sign()
        }
    }
    let block = Region::of_size(shape.edge_block()).shifted(distance);

    let mut lines = Vec::new();
    for (slot, row) in foremost_rows(body, schedule, layout, shape) {
        for [z, y, x] in block.shifted(row).rows() {
            for further in (0..shape.turn_length()).step_by(line as usize) {
                lines.push((slot, displaced(Offsets::NONE, [z, y, x + further])));
            }
        }
    }
    lines
}

/// For each buffer over all axes, the offset of the row that meets its lines first. The others find them in the cache.
fn foremost_rows(
    body: &Body,
    schedule: &Schedule,
    layout: &Layout,
    shape: RowShape,
) -> BTreeMap<Slot, Point> {
    // A streaming store does not read its line.
    let stores = body
        .stores()
        .filter(|_| !shape.streaming)
        .map(|slot| (slot, Offsets::NONE));
    let descends = shape.descends.contains(&true);
    let mut foremost = BTreeMap::new();
    for (slot, offsets) in body.loads().chain(stores) {
        if schedule.buffers[slot].axes == layout.axes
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
