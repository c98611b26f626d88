//! A value for every knob.

use std::fmt;
use std::sync::Arc;

use super::knobs::{Backend, Setting};
use super::request::Request;
use crate::machine::{Isa, unit};
use crate::program::{Direction, Grid, Precision};
use crate::region::{AXES, Axis, Point, X, Y, Z, by_axis};
use crate::schedule::{Kernel, Schedule, Strategy};
use crate::target::{RowEnds, Target};
use crate::vector::prefetch::Ahead;
use crate::vector::{LoweringCosts, RowShape};

/// A register block may hold this many operations. Larger ones only spill, and take long to compile.
const MAX_BLOCK_OPERATIONS: i64 = 8192;
/// A tile touches about this many times its own lines.
const HALO_ALLOWANCE: f64 = 4.0 / 3.0;
/// No core has more lines on their way.
const MAX_PRELOADS: f64 = 64.0;

macro_rules! plan {
    ($($(#[$doc:meta])* ($knob:ident: $type:ty) $option:tt $key:tt $kind:ident;)*) => {
        /// How one segment is run. Points are in the order of storage, and a width of 0 is scalar.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Plan {
            $($(#[$doc])* pub $knob: $type,)*
            pub workers: usize,
            /// The parts of each axis that ranks take.
            pub rank_grid: Point,
            /// Where the plan differs from what was asked, or what limited it.
            pub notes: Vec<String>,
            /// What its kernels are lowered by.
            pub lowering_costs: LoweringCosts,
            /// Of the machine that it is for.
            isa: Isa,
            grid: Arc<Grid>,
        }

        impl Plan {
            /// It is no plan until each knob has been given a value.
            pub(crate) fn blank(grid: &Grid, rank_grid: Point, isa: Isa) -> Plan {
                Plan { $($knob: Default::default(),)* workers: 1, rank_grid, notes: Vec::new(), lowering_costs: LoweringCosts::default(), isa, grid: Arc::new(grid.clone()) }
            }

            /// The request that selects exactly this plan.
            pub fn request(&self) -> Request {
                Request {
                    $($knob: Some(self.$knob.asked(&self.grid)),)*
                    threads: self.workers,
                    ranks: self.ranks(),
                    rank_grid: Some(self.rank_grid.asked(&self.grid)),
                    ..Request::default()
                }
            }
        }

        impl fmt::Display for Plan {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                $(write!(f, "{} {:?}, ", stringify!($knob), self.$knob.asked(&self.grid))?;)*
                write!(f, "workers {}", self.workers)
            }
        }
    };
}

crate::with_knobs!(plan);

impl Plan {
    /// The ranks that have work.
    pub fn ranks(&self) -> usize {
        self.rank_grid.iter().product::<i64>() as usize
    }

    /// The parts into which the threads of one rank cut its box.
    pub fn tasks(&self) -> usize {
        self.split.iter().product::<i64>() as usize
    }

    /// The kind of code that its kernels are.
    pub fn target(&self) -> Target {
        if self.backend == Backend::Native {
            Target::avx(self.simd_bits)
        } else {
            Target::cranelift(self.isa)
        }
    }

    pub fn lanes(&self, precision: Precision) -> i64 {
        (i64::from(self.simd_bits) / 8 / precision.bytes() as i64).max(1)
    }

    /// The extents of a block and of a tile on one axis, each `None` where it does not cut.
    pub fn cuts(&self, axis: Axis, size: i64) -> [Option<i64>; 2] {
        [self.block[axis], self.tile[axis]]
            .map(|extent| (1..size).contains(&extent).then_some(extent))
    }

    /// Whether an axis is divided into trapezoids and the wedges between them.
    pub fn has_wedges(&self, axis: Axis, schedule: &Schedule) -> bool {
        let is_cut = self.cuts(axis, schedule.grid.hi[axis]) != [None; 2];
        self.split[axis] > 1 || self.rank_grid[axis] > 1 || schedule.ring[axis] && is_cut
    }

    /// The lines that a turn of so many points has to ask for, if all turns of a time block share the next tile's.
    fn preloads(&self, schedule: &Schedule, points: i64, precision: Precision) -> u8 {
        let of_a_unit = HALO_ALLOWANCE * schedule.buffers_per_kernel / self.time_block as f64;
        (of_a_unit * points as f64 / unit(precision))
            .ceil()
            .min(MAX_PRELOADS) as u8
    }

    pub fn shape_of(&self, kernel: &Kernel, schedule: &Schedule, precision: Precision) -> RowShape {
        let lanes = self.lanes(precision);
        let mut room = kernel.region.extent();
        room[X] /= lanes;
        // Each plane of an `along` block needs the one before.
        kernel.order.iter().for_each(|own| room[own.axis] = 1);
        let descends = [Z, Y].map(|axis| {
            kernel.order.contains(&Direction {
                axis,
                descends: true,
            })
        });
        let mut unroll: Point = by_axis(|axis| {
            if self.unroll[axis] <= room[axis] {
                self.unroll[axis]
            } else {
                1
            }
        });
        if unroll.iter().product::<i64>() * kernel.body.steps.len() as i64 > MAX_BLOCK_OPERATIONS {
            unroll = [1; AXES];
        }
        let target = self.target();
        let features = target.features();
        let rows_are_shared = self.workers > 1 && self.has_wedges(X, schedule);
        let row_ends = match features.row_ends {
            RowEnds::Blended if rows_are_shared => RowEnds::Masked,
            quickest => quickest,
        };
        let shuffle_lanes = match features.align_bytes {
            Some(bytes) if self.shuffles => Some((bytes / precision.bytes()) as i64),
            _ => None,
        };
        let ahead = match kernel.order.last() {
            Some(&way) if way.axis == Y || way.axis == Z && self.tile[Y] > 0 => {
                Ahead::InTheNextPlanes(way)
            }
            _ if self.strip > 0 || room[X] == 0 => Ahead::InTheNextRows,
            _ => Ahead::InTheRow,
        };
        let streaming = features.has_streaming_stores
            && self.streaming
            && !kernel
                .body
                .stores()
                .any(|slot| schedule.is_ring_buffer(slot));
        let prefetch = (features.has_prefetches && self.prefetch).then_some(ahead);
        let preloads = if features.has_prefetches && self.preload {
            self.preloads(schedule, lanes * unroll.iter().product::<i64>(), precision)
        } else {
            0
        };
        RowShape {
            target,
            lanes,
            unroll,
            descends,
            shuffle_lanes,
            streaming,
            prefetch,
            preloads,
            row_ends,
        }
    }
}
