//! A value for every knob.

use std::fmt;
use std::sync::Arc;

use super::knobs::{Backend, Setting};
use super::request::Request;
use crate::machine::Isa;
use crate::program::{Grid, Precision};
use crate::region::{Axis, Point, by_axis};
use crate::schedule::{Schedule, Strategy};
use crate::target::Target;
use crate::vector::LoweringCosts;

macro_rules! plan {
    ($($(#[$doc:meta])* ($knob:ident: $type:ty) $option:tt $key:tt $kind:ident;)*) => {
        /// How one segment is run. Points are in the order of storage, and a width of 0 is scalar.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Plan {
            $($(#[$doc])* pub $knob: $type,)*
            /// The threads of each rank that have work.
            pub workers: usize,
            /// The parts of each axis that ranks take.
            pub rank_grid: Point,
            /// Where the plan differs from what was asked, or what limited it.
            pub notes: Vec<String>,
            /// What its kernels are lowered by.
            pub lowering_costs: LoweringCosts,
            /// Of the machine that it is for.
            isa: Isa,
            /// The program's, which says in what order its axes were declared.
            grid: Arc<Grid>,
        }

        impl Plan {
            /// It is no plan until each knob has been given a value.
            pub(crate) fn blank(grid: &Grid, rank_grid: Point, isa: Isa) -> Plan {
                Plan {
                    $($knob: Default::default(),)*
                    workers: 1,
                    rank_grid,
                    notes: Vec::new(),
                    lowering_costs: LoweringCosts::default(),
                    isa,
                    grid: Arc::new(grid.clone()),
                }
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

    /// The points of a vector.
    pub fn lanes(&self, precision: Precision) -> i64 {
        (i64::from(self.simd_bits) / 8 / precision.bytes() as i64).max(1)
    }

    /// The extents of a block and of a tile on one axis, each `None` where it does not cut.
    pub fn cuts(&self, axis: Axis, size: i64) -> [Option<i64>; 2] {
        [self.block[axis], self.tile[axis]]
            .map(|extent| (1..size).contains(&extent).then_some(extent))
    }

    /// No tile has more places. It is `i64::MAX` on an axis that neither blocks nor tiles cut.
    pub fn largest_tile(&self) -> Point {
        by_axis(|axis| {
            let cuts = self.cuts(axis, i64::MAX).into_iter().flatten();
            cuts.min().unwrap_or(i64::MAX)
        })
    }

    /// Whether an axis is divided into trapezoids and the wedges between them.
    pub fn has_wedges(&self, axis: Axis, schedule: &Schedule) -> bool {
        let is_cut = self.cuts(axis, schedule.grid.hi[axis]) != [None; 2];
        self.split[axis] > 1 || self.rank_grid[axis] > 1 || schedule.ring[axis] && is_cut
    }
}
