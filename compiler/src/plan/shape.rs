//! What a plan comes to for the code of one kernel.

use super::chosen::Plan;
use crate::machine::{line_points, unit};
use crate::program::{Direction, Precision};
use crate::region::{AXES, Axis, Point, X, Y, Z};
use crate::schedule::{Kernel, Schedule};
use crate::target::RowEnds;
use crate::vector::prefetch::Ahead;
use crate::vector::{RowShape, suits_streaming};

/// A register block may hold this many operations. Larger ones only spill, and take long to compile.
const MAX_BLOCK_OPERATIONS: i64 = 8192;
/// A tile touches about this many times its own lines.
const HALO_ALLOWANCE: f64 = 4.0 / 3.0;
/// No core has more lines on their way.
const MAX_PRELOADS: f64 = 64.0;
/// Prefetches along a tile's row that is no longer than this would mostly ask for the lines of the next tile.
const SHORT_ROW_LINES: i64 = 32;

/// The register blocks that are worth trying, by the outermost axis of the grid.
pub const REGISTER_BLOCKS: [&[Point]; AXES] = [
    &[
        [1, 1, 1],
        [1, 1, 2],
        [1, 1, 4],
        [2, 1, 1],
        [4, 1, 1],
        [1, 2, 1],
        [2, 2, 1],
        [2, 1, 2],
    ],
    &[
        [1, 1, 1],
        [1, 1, 2],
        [1, 1, 4],
        [1, 2, 1],
        [1, 4, 1],
        [1, 2, 2],
    ],
    &[[1, 1, 1], [1, 1, 2], [1, 1, 4]],
];
/// The operations of a register block that is worth trying, in all kernels. More would only spill, and take long to compile.
pub const MAX_TRIED_OPERATIONS: usize = 3000;

impl Plan {
    /// One for each kernel, before the model has refined them. See [`Planned::shapes`](crate::Planned::shapes).
    pub fn shapes(&self, schedule: &Schedule, precision: Precision) -> Vec<RowShape> {
        let kernels = schedule.kernels.iter();
        kernels
            .map(|kernel| self.shape_of(kernel, schedule, precision))
            .collect()
    }

    /// The other register blocks that a kernel may take in a tile of this extent, if the plan tailors them.
    pub fn other_register_blocks(
        &self,
        schedule: &Schedule,
        first_axis: Axis,
        tile: [f64; AXES],
    ) -> Vec<Point> {
        // The limit is that of the planner's list, whose blocks have been lowered already.
        let of_a_point = schedule.operations();
        let mut blocks = Vec::new();
        for &block in REGISTER_BLOCKS[first_axis] {
            let operations = block.iter().product::<i64>() as usize * of_a_point;
            let fits = Axis::outer().all(|axis| block[axis] as f64 <= tile[axis]);
            // A strip has the planes of the plan's register block.
            let suits_strips = self.strip == 0 || block[Z] == self.unroll[Z];
            if block != self.unroll && fits && suits_strips && operations <= MAX_TRIED_OPERATIONS {
                blocks.push(block);
            }
        }
        blocks
    }

    /// Leaves out what the kernel has no room for, and what the target lacks.
    pub fn shape_of(&self, kernel: &Kernel, schedule: &Schedule, precision: Precision) -> RowShape {
        self.shape_with(self.unroll, kernel, schedule, precision)
    }

    /// The same with another register block than the plan's.
    pub fn shape_with(
        &self,
        unroll: Point,
        kernel: &Kernel,
        schedule: &Schedule,
        precision: Precision,
    ) -> RowShape {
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
            unroll: fitting_block(unroll, kernel, room),
            descends: [descends(Z), descends(Y)],
            shuffle_lanes,
            row_ends,
            ..RowShape::plain(target, lanes)
        };
        if self.streaming && features.has_streaming_stores {
            // A producer's results are wanted in the cache.
            let is_producer = kernel
                .body
                .stores()
                .any(|slot| schedule.is_ring_buffer(slot));
            shape.streaming = !is_producer && suits_streaming(&kernel.body, schedule);
        }
        if self.prefetch && features.has_prefetches {
            shape.prefetch = Some(self.prefetch_direction(kernel, room, precision));
        }
        // In an ordered segment only the slabs preload, and they have schedules of their own.
        if self.preload && features.has_prefetches && !schedule.is_ordered() {
            shape.preloads = self.preloads(schedule, shape.turn_points(), precision);
        }
        shape
    }

    /// Where the kernel goes once it has left the lines that it is at.
    fn prefetch_direction(&self, kernel: &Kernel, room: Point, precision: Precision) -> Ahead {
        let width = self.largest_tile()[X];
        let has_short_rows = width < room[X] * self.lanes(precision)
            && width <= SHORT_ROW_LINES * line_points(precision);
        // A plane of an ordered block may be one row, or the few rows that a column has.
        if let Some(&innermost) = kernel.order.last()
            && (innermost.axis == Y || innermost.axis == Z && self.tile[Y] > 0)
        {
            Ahead::InTheNextPlanes(innermost)
        } else if self.strip > 0 || room[X] == 0 || has_short_rows && kernel.order.is_empty() {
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

/// Halves a register block until the kernel has room for it, and then along its longest side until it is not too much code.
fn fitting_block(mut block: Point, kernel: &Kernel, room: Point) -> Point {
    for axis in Axis::all() {
        while block[axis] > room[axis].max(1) {
            block[axis] /= 2;
        }
    }
    let steps = kernel.body.steps.len() as i64;
    while block != [1; AXES] && block.iter().product::<i64>() * steps > MAX_BLOCK_OPERATIONS {
        let longest = Axis::all()
            .max_by_key(|&axis| block[axis])
            .expect("there are axes");
        block[longest] /= 2;
    }
    block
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
