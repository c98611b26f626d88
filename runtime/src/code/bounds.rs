//! Proves that every piece of work stays inside the storage of its buffers. Kernel calls rely on this.

use std::collections::BTreeMap;

use cranelift_entity::PrimaryMap;
use stencilc_compiler::layout::Layout;
use stencilc_compiler::program::{Offset, Offsets};
use stencilc_compiler::region::Axis;
use stencilc_compiler::schedule::{Schedule, Sweep, SweepId};
use stencilc_compiler::traversal::Piece;

use crate::error::Error;

/// The least and the greatest offset of one kind at which a sweep touches one class of buffers.
struct Reach {
    class: usize,
    axis: Axis,
    ends: [Offset; 2],
}

fn reaches(sweep: &Sweep, schedule: &Schedule) -> Vec<Reach> {
    let ((loads, stores), mut kinds) = (schedule.loads_and_stores(sweep), BTreeMap::new());
    for (slot, offsets) in loads
        .into_iter()
        .chain(stores.into_iter().map(|slot| (slot, Offsets::NONE)))
    {
        let buffer = &schedule.buffers[slot];
        for axis in Axis::all().filter(|&axis| buffer.axes[axis]) {
            let offset = offsets.0[axis];
            let kind = (
                buffer.ghosts,
                axis,
                offset.terms().map(|[times, _, over]| (times, over)),
            );
            let [least, greatest] = kinds.entry(kind).or_insert([offset; 2]);
            (*least, *greatest) = (offset.min(*least), offset.max(*greatest));
        }
    }
    kinds
        .into_iter()
        .map(|((class, axis, _), ends)| Reach { class, axis, ends })
        .collect()
}

pub fn check_bounds(
    schedule: &Schedule,
    layouts: &[Layout],
    pieces: impl Iterator<Item = Piece>,
) -> Result<(), Error> {
    let reaches: PrimaryMap<SweepId, _> = schedule
        .sweeps
        .values()
        .map(|sweep| reaches(sweep, schedule))
        .collect();
    for piece in pieces {
        let Some(region) = piece.in_all_tiles(&schedule.sweeps[piece.sweep]) else {
            continue;
        };
        let is_inside = |&Reach {
                             class,
                             axis,
                             ends: [least, greatest],
                         }: &Reach| {
            let (first, last, margin) = (
                least.of(region.lo[axis]),
                greatest.of(region.hi[axis] - 1),
                layouts[class].margin[axis],
            );
            layouts[class]
                .segment(axis, piece.wraps[axis])
                .is_some_and(|held| held.lo - margin <= first && last < held.hi + margin)
        };
        if !reaches[piece.sweep].iter().all(is_inside) {
            return Err(Error::Code(format!(
                "a sweep on {region} would leave its buffers, which is a bug in stencilc"
            )));
        }
    }
    Ok(())
}
