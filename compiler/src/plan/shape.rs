//! What a plan comes to for the code of one kernel.

use super::chosen::Plan;
use crate::machine::unit;
use crate::program::{Direction, Precision};
use crate::region::{AXES, Point, X, Y, Z, by_axis};
use crate::schedule::{Kernel, Schedule};
use crate::target::RowEnds;
use crate::vector::RowShape;
use crate::vector::prefetch::Ahead;

/// A register block may hold this many operations. Larger ones only spill, and take long to compile.
const MAX_BLOCK_OPERATIONS: i64 = 8192;
/// A tile touches about this many times its own lines.
const HALO_ALLOWANCE: f64 = 4.0 / 3.0;
/// No core has more lines on their way.
const MAX_PRELOADS: f64 = 64.0;

impl Plan {
    /// Leaves out what the kernel has no room for, and what the target lacks.
    pub fn shape_of(&self, kernel: &Kernel, schedule: &Schedule, precision: Precision) -> RowShape {
        let target = self.target();
        let features = target.features();
        let lanes = self.lanes(precision);
        let room = room_for_unrolling(kernel, lanes);
        let descends = |axis| {
            let descends = true;
            kernel.order.contains(&Direction { axis, descends })
        };
        // A blend stores its whole vector, of which another thread may have a part.
        let rows_are_shared = self.workers > 1 && self.has_wedges(X, schedule);
        let row_ends = match features.row_ends {
            RowEnds::Blended if rows_are_shared => RowEnds::Masked,
            quickest => quickest,
        };
        let shuffle_lanes = match features.align_bytes {
            Some(bytes) if self.shuffles => Some((bytes / precision.bytes()) as i64),
            _ => None,
        };
        let mut shape = RowShape {
            target,
            lanes,
            unroll: self.register_block(kernel, room),
            descends: [descends(Z), descends(Y)],
            shuffle_lanes,
            row_ends,
            streaming: false,
            prefetch: None,
            preloads: 0,
        };
        if self.streaming && features.has_streaming_stores {
            // A producer's results are wanted in the cache.
            let is_producer = kernel
                .body
                .stores()
                .any(|slot| schedule.is_ring_buffer(slot));
            shape.streaming = !is_producer;
        }
        if self.prefetch && features.has_prefetches {
            shape.prefetch = Some(self.prefetch_direction(kernel, room));
        }
        if self.preload && features.has_prefetches {
            shape.preloads = self.preloads(schedule, shape.turn_points(), precision);
        }
        shape
    }

    fn register_block(&self, kernel: &Kernel, room: Point) -> Point {
        let unroll = by_axis(|axis| {
            if self.unroll[axis] <= room[axis] {
                self.unroll[axis]
            } else {
                1
            }
        });
        let operations = unroll.iter().product::<i64>() * kernel.body.steps.len() as i64;
        if operations <= MAX_BLOCK_OPERATIONS {
            unroll
        } else {
            [1; AXES]
        }
    }

    /// Where the kernel goes once it has left the lines that it is at.
    fn prefetch_direction(&self, kernel: &Kernel, room: Point) -> Ahead {
        // A plane of an ordered block may be one row, or the few rows that a column has.
        if let Some(&innermost) = kernel.order.last()
            && (innermost.axis == Y || innermost.axis == Z && self.tile[Y] > 0)
        {
            Ahead::InTheNextPlanes(innermost)
        } else if self.strip > 0 || room[X] == 0 {
            Ahead::InTheNextRows
        } else {
            Ahead::InTheRow
        }
    }

    /// The lines that a turn of so many points has to ask for, if all turns of a time block share the next tile's.
    fn preloads(&self, schedule: &Schedule, points: i64, precision: Precision) -> u8 {
        let of_a_unit = HALO_ALLOWANCE * schedule.buffers_per_kernel / self.time_block as f64;
        let lines = of_a_unit * points as f64 / unit(precision);
        lines.ceil().min(MAX_PRELOADS) as u8
    }
}

/// The planes, the rows and the whole vectors that a kernel may compute together.
fn room_for_unrolling(kernel: &Kernel, lanes: i64) -> Point {
    let mut room = kernel.region.extent();
    room[X] /= lanes;
    // Each plane of an ordered block needs the one before.
    for direction in &kernel.order {
        room[direction.axis] = 1;
    }
    room
}
