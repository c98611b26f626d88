//! Proves that every piece of work stays inside the storage of its buffers. Kernel calls rely on this.

use std::collections::BTreeMap;

use cranelift_entity::PrimaryMap;
use stencilc_compiler::layout::Layout;
use stencilc_compiler::program::{Offset, Offsets};
use stencilc_compiler::region::{Axis, Region};
use stencilc_compiler::schedule::{Schedule, Sweep, SweepId};
use stencilc_compiler::traversal::Piece;

use crate::error::Error;

pub fn check_bounds<'a>(
    schedule: &Schedule,
    layouts: &[Layout],
    pieces: impl Iterator<Item = &'a Piece>,
) -> Result<(), Error> {
    let mut ranges = PrimaryMap::<SweepId, Vec<OffsetRange>>::new();
    for sweep in schedule.sweeps.values() {
        ranges.push(offset_ranges(sweep, schedule));
    }
    for piece in pieces {
        let Some(region) = piece.in_all_tiles(&schedule.sweeps[piece.sweep]) else {
            continue;
        };
        for range in &ranges[piece.sweep] {
            if !range.stays_inside(&layouts[range.class], &region, piece) {
                return Err(Error::Code(format!(
                    "a sweep on {region} would leave its buffers, which is a bug in stencilc"
                )));
            }
        }
    }
    Ok(())
}

/// The offsets of one kind at which a sweep touches one class of buffers, on one axis.
struct OffsetRange {
    class: usize,
    axis: Axis,
    least: Offset,
    greatest: Offset,
}

impl OffsetRange {
    /// `region` is what the piece computes.
    fn stays_inside(&self, layout: &Layout, region: &Region, piece: &Piece) -> bool {
        let axis = self.axis;
        let Some(held) = layout.interval(axis, piece.wraps[axis]) else {
            return false;
        };
        let first = self.least.of(region.lo[axis]);
        let last = self.greatest.of(region.hi[axis] - 1);
        held.lo - layout.margin[axis] <= first && last < held.hi + layout.margin[axis]
    }
}

/// A sweep may have thousands of loads, and each of its pieces is checked. So only the extreme offsets are kept.
fn offset_ranges(sweep: &Sweep, schedule: &Schedule) -> Vec<OffsetRange> {
    let (mut touched, stores) = schedule.loads_and_stores(sweep);
    touched.extend(stores.into_iter().map(|slot| (slot, Offsets::NONE)));
    let mut ranges = BTreeMap::new();
    for (slot, offsets) in touched {
        let buffer = &schedule.buffers[slot];
        let class = buffer.ghosts;
        for axis in Axis::all().filter(|&axis| buffer.axes[axis]) {
            let offset = offsets.0[axis];
            // Only offsets with the same factor and divisor have the same order at every point.
            let scale = offset.terms().map(|[times, _, over]| (times, over));
            let range = ranges.entry((class, axis, scale)).or_insert(OffsetRange {
                class,
                axis,
                least: offset,
                greatest: offset,
            });
            range.least = range.least.min(offset);
            range.greatest = range.greatest.max(offset);
        }
    }
    ranges.into_values().collect()
}
