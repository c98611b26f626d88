//! Chooses the rows whose x-neighbours are shuffled together from fewer loads.
//!
//! With 8 lanes, the five reads `u[x-2]` to `u[x+2]` are five loads, of which four straddle two cache lines. They can
//! instead be cut from three aligned loads, at -8, 0 and 8, with one [`Align`](super::VectorOp::Align) each.

use rustc_hash::{FxHashMap, FxHashSet};

use super::addresses::Addresses;
use super::code::RowCode;
use super::costs::LoweringCosts;
use super::shape::displaced;
use crate::machine::LINE_BYTES;
use crate::program::Offset;
use crate::region::Point;
use crate::schedule::{Body, Slot};

/// A row of a buffer, seen from the first row of the register block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ReadRow {
    pub slot: Slot,
    pub z: Offset,
    pub y: Offset,
}

/// The rows where shuffles make the loads of a register block with these `points` cheaper.
pub(super) fn rows_to_shuffle(
    body: &Body,
    addresses: &Addresses,
    points: &[Point],
    code: &RowCode,
    costs: &LoweringCosts,
) -> FxHashSet<ReadRow> {
    let mut shuffled = FxHashSet::default();
    let Some(group) = code.shape.shuffle_lanes else {
        return shuffled;
    };
    for (row, direct) in loads_by_row(body, addresses, points) {
        let mut rounded = FxHashSet::default();
        for x in &direct {
            rounded.insert(x.div_euclid(group) * group);
            rounded.insert((x + group - 1).div_euclid(group) * group);
        }
        if cost_of(&rounded, code, costs) < cost_of(&direct, code, costs) {
            shuffled.insert(row);
        }
    }
    shuffled
}

/// The offsets on x at which each row is loaded. Rows that the kernel writes are left out.
fn loads_by_row(
    body: &Body,
    addresses: &Addresses,
    points: &[Point],
) -> FxHashMap<ReadRow, FxHashSet<i64>> {
    let stored: FxHashSet<Slot> = body.stores().collect();
    let mut rows: FxHashMap<ReadRow, FxHashSet<i64>> = FxHashMap::default();
    for (slot, offsets) in body.loads() {
        if stored.contains(&slot) || !addresses.has_rows(slot) {
            continue;
        }
        for &point in points {
            if let [z, y, Offset::By(x)] = displaced(offsets, point).0 {
                rows.entry(ReadRow { slot, z, y })
                    .or_default()
                    .insert(x.into());
            }
        }
    }
    rows
}

/// Of loads at these offsets, in plain loads.
fn cost_of(loads: &FxHashSet<i64>, code: &RowCode, costs: &LoweringCosts) -> f64 {
    let misaligned = loads.iter().filter(|&x| x % code.shape.lanes != 0).count();
    // Of a row's misaligned vectors, one in each line straddles the line's end.
    let split = misaligned as f64 * code.vector_bytes() as f64 / LINE_BYTES as f64;
    loads.len() as f64 + split * (costs.split_load - 1.0)
}
