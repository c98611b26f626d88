//! Which lines a turn of the inner loop asks for ahead of time.
//!
//! Hardware prefetchers follow only so many streams, and lose them at each page and row end. A wide stencil has many
//! streams, but few of them meet lines that the sweep has not touched yet. Only those are prefetched.

use std::collections::BTreeMap;

use super::Shape;
use super::lower::displaced;
use crate::program::{Offset, Offsets};
use crate::region::{Point, Region, X};
use crate::schedule::{Body, Slot};

/// Far enough to cover a trip to L3, and near enough not to crowd L1.
pub const AHEAD_BYTES: i64 = 256;

/// The first point of each row of a register block that no earlier block of the sweep has touched.
pub fn leading_rows(body: &Body, shape: Shape, is_whole_grid: impl Fn(Slot) -> bool) -> Vec<(Slot, Offsets)> {
    let stores = body.stores().filter(|_| !shape.streaming).map(|slot| (slot, Offsets::NONE));
    let mut foremost: BTreeMap<Slot, Point> = BTreeMap::new();
    for (slot, offsets) in body.loads().chain(stores).filter(|&(slot, _)| is_whole_grid(slot)) {
        if let [Offset::By(z), Offset::By(y), Offset::By(_)] = offsets.0 {
            let row = [z.into(), y.into(), 0];
            foremost.entry(slot).and_modify(|known| *known = row.max(*known)).or_insert(row);
        }
    }
    let mut block = shape.unroll;
    block[X] = 1;
    let of_array = |(slot, row): (Slot, Point)| {
        Region::of_size(block).shifted(row).rows().map(move |row: Point| (slot, displaced(Offsets::NONE, row)))
    };
    foremost.into_iter().flat_map(of_array).collect()
}
