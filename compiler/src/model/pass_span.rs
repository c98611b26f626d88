//! How far beyond a tile one pass reaches into its buffers.
//!
//! Say that a pass first updates `v` from `s[z-3]` to `s[z+4]`, and then `s`, which has to lag 4 planes behind. A tile of
//! one plane then touches `s` from -4 to 4, a span of 8. A coefficient that only one of the sweeps reads has a span of 0.

use rustc_hash::FxHashMap;

use super::geometry::Extent;
use crate::program::{Offset, Offsets, Precision};
use crate::region::{AXES, Axis, Point, Region, X, by_axis};
use crate::schedule::{Kernel, Schedule, Slot, Work};
use crate::traversal::time_tiled::first_skews;

/// A sweep with less than this part of the largest one's points is an edge, and meets few tiles.
const LEAST_SHARE: f64 = 0.1;

/// The mean span of the buffers over all axes, in places. Larger buffers count for more.
pub(super) fn pass_span(schedule: &Schedule, axes: [bool; AXES], precision: Precision) -> Extent {
    let volumes = schedule.sweeps.values().map(|sweep| sweep.region.volume());
    let largest = volumes.fold(0.0, f64::max);
    let mut reaches = FxHashMap::default();
    for (sweep, skew) in schedule
        .sweeps
        .values()
        .zip(first_skews(schedule, precision))
    {
        let Work::Compute(kernel) = sweep.work else {
            continue;
        };
        if sweep.region.volume() < LEAST_SHARE * largest {
            continue;
        }
        let kernel = &schedule.kernels[kernel];
        let lag = skew.map(|places| -places);
        add_reaches(kernel, Region::at([0; AXES]), lag, &mut reaches);
        let Some(feed) = &kernel.feed else { continue };
        for producer in &feed.producers {
            let mut computed = producer.reach;
            if feed.axis != X {
                // Its ring buffers have the layers behind the foremost.
                computed.lo[feed.axis] = computed.hi[feed.axis] - 1;
            }
            add_reaches(
                &schedule.kernels[producer.kernel],
                computed,
                lag,
                &mut reaches,
            );
        }
    }

    let mut sum = [0.0; AXES];
    let mut weights = 0.0;
    for (slot, buffer) in &schedule.buffers {
        if let Some(reach) = reaches.get(&slot)
            && buffer.axes == axes
            && buffer.ring_buffer.is_none()
        {
            let weight = schedule.ghosts_of(slot).span.volume();
            weights += weight;
            for axis in Axis::all() {
                sum[axis] += weight * (reach.extent()[axis] - 1) as f64;
            }
        }
    }
    sum.map(|sum| sum / f64::max(weights, 1.0))
}

/// Widens each slot's reach by what a kernel touches, if it computes the offsets in `computed` and lags by `lag` places.
fn add_reaches(
    kernel: &Kernel,
    computed: Region,
    lag: Point,
    reaches: &mut FxHashMap<Slot, Region>,
) {
    let stores = kernel.body.stores().map(|slot| (slot, Offsets::NONE));
    for (slot, offsets) in kernel.body.loads().chain(stores) {
        // A fixed index does not move with the tile, and a scaled one stays within a point of the coarser grid.
        let shift = offsets.0.map(|offset| match offset {
            Offset::By(by) => i64::from(by),
            Offset::At(_) | Offset::Scaled(_) => 0,
        });
        let read = computed.shifted(shift);
        let places = Region {
            lo: by_axis(|axis| read.lo[axis] * kernel.ratio[axis]),
            hi: by_axis(|axis| (read.hi[axis] - 1) * kernel.ratio[axis] + 1),
        };
        let reach = reaches.entry(slot).or_insert(Region::EMPTY);
        *reach = reach.hull(&places.shifted(lag));
    }
}
