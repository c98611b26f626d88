//! How a schedule is run: vector width, register block, tiles, time block and the split among threads and ranks.
//!
//! Invariant: any plan is legal for any schedule. Where dependences forbid a cut, the walk falls back to barriers.

mod choices;
mod notes;
pub mod ranks;
mod search;
pub mod skew;
pub mod walk;

use std::fmt;

pub use search::{Ranking, STRIP_MARGIN, choose};

use crate::machine::{Isa, LINE_BYTES};
use crate::program::Precision;
use crate::region::{AXES, Axis, Point, X, by_axis};
use crate::schedule::{Kernel, Schedule};
use crate::vector::prefetch::Ahead;
use crate::vector::{RowEnds, Shape};

/// A register block may hold this many operations. Larger ones only spill, and take long to compile.
const MAX_BLOCK_OPERATIONS: i64 = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backend {
    Native,
    Cranelift,
    Reference,
}

/// What the user fixed. A list has a number for each declared axis, or one for all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// 0 counts as 1.
    pub threads: usize,
    pub backend: Option<Backend>,
    /// 0 is scalar.
    pub simd_bits: Option<u32>,
    pub block: Option<Vec<u64>>,
    pub time_block: Option<u64>,
    pub tile: Option<Vec<u64>>,
    pub strip: Option<u64>,
    pub unroll: Option<Vec<u64>>,
    pub split: Option<Vec<u64>>,
    pub streaming: Option<bool>,
    pub shuffles: Option<bool>,
    pub prefetch: Option<bool>,
    /// Set when the code will run here.
    pub host: Option<Isa>,
    /// Processes in all; 0 counts as 1.
    pub ranks: usize,
    pub rank_grid: Option<Vec<u64>>,
    /// The process that the code is for. The plan does not depend on it.
    pub rank: usize,
    /// Processes that share one machine's caches and memory; 0 counts as 1.
    pub ranks_per_node: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub backend: Backend,
    /// 0 is scalar.
    pub simd_bits: u32,
    /// The register block: planes, rows and vectors that are computed together.
    pub unroll: Point,
    /// Takes x-neighbours from registers where that saves loads.
    pub shuffles: bool,
    pub streaming: bool,
    /// Asks for the lines of the leading rows ahead of time.
    pub prefetch: bool,
    /// Blocks are finished one after the other. 0 is the whole axis.
    pub block: Point,
    /// The piece of a block that goes through all sweeps of a time block at once. 0 is the whole block.
    pub tile: Point,
    /// A kernel goes down a tile's rows in strips of so many points, which are whole cache lines. 0 is the whole row.
    pub strip: i64,
    pub time_block: u64,
    /// The parts of each axis that threads take.
    pub split: Point,
    pub workers: usize,
    /// The parts of each axis that ranks take.
    pub rank_grid: Point,
    /// Where the plan differs from what was asked, or what limited it.
    pub notes: Vec<String>,
    first_axis: Axis,
}

impl Plan {
    /// The request that selects exactly this plan.
    pub fn request(&self) -> Request {
        let list = |point: Point| Some(point[self.first_axis.index()..].iter().map(|&n| n as u64).collect());
        Request {
            threads: self.workers,
            backend: Some(self.backend),
            simd_bits: Some(self.simd_bits),
            block: list(self.block),
            time_block: Some(self.time_block),
            tile: list(self.tile),
            strip: Some(self.strip as u64),
            unroll: list(self.unroll),
            split: list(self.split),
            streaming: Some(self.streaming),
            shuffles: Some(self.shuffles),
            prefetch: Some(self.prefetch),
            ranks: self.ranks(),
            rank_grid: list(self.rank_grid),
            ..Request::default()
        }
    }

    /// The ranks that have work.
    pub fn ranks(&self) -> usize {
        self.rank_grid.iter().product::<i64>() as usize
    }

    pub fn lanes(&self, precision: Precision) -> i64 {
        (i64::from(self.simd_bits) / 8 / precision.bytes() as i64).max(1)
    }

    pub fn streams_half_lines(&self) -> bool {
        self.streaming && self.unroll[X] as usize * self.simd_bits as usize / 8 < LINE_BYTES
    }

    /// The extents of a block and of a tile on one axis, each `None` where it does not cut.
    pub fn cuts(&self, axis: Axis, size: i64) -> [Option<i64>; 2] {
        [self.block[axis], self.tile[axis]].map(|extent| (1..size).contains(&extent).then_some(extent))
    }

    /// Whether an axis is divided into trapezoids and the wedges between them.
    pub fn has_wedges(&self, axis: Axis, schedule: &Schedule) -> bool {
        let is_cut = self.cuts(axis, schedule.grid.hi[axis]) != [None; 2];
        self.split[axis] > 1 || self.rank_grid[axis] > 1 || schedule.ring[axis] && is_cut
    }

    pub fn shape_of(&self, kernel: &Kernel, schedule: &Schedule, precision: Precision) -> Shape {
        let lanes = self.lanes(precision);
        let mut room = kernel.region.extent();
        room[X] /= lanes;
        let mut unroll: Point = by_axis(|axis| if self.unroll[axis] <= room[axis] { self.unroll[axis] } else { 1 });
        if unroll.iter().product::<i64>() * kernel.body.steps.len() as i64 > MAX_BLOCK_OPERATIONS {
            unroll = [1; AXES];
        }
        let native = self.backend == Backend::Native;
        let rows_are_shared = self.workers > 1 && self.has_wedges(X, schedule);
        let row_ends = match native {
            false => RowEnds::Scalar,
            true if self.simd_bits == 512 || rows_are_shared => RowEnds::Masked,
            true => RowEnds::Blended,
        };
        // AVX2 shifts bytes only within each half of a register.
        let group = if self.simd_bits == 512 { lanes } else { lanes / 2 };
        let shuffle_lanes = (native && self.shuffles).then_some(group);
        let ahead = if self.strip > 0 { Ahead::InTheNextRows } else { Ahead::InTheRow };
        let (streaming, prefetch) = (native && self.streaming, (native && self.prefetch).then_some(ahead));
        Shape { lanes, unroll, shuffle_lanes, streaming, prefetch, row_ends }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |point: Point| point[self.first_axis.index()..].iter().map(i64::to_string).collect::<Vec<_>>().join("x");
        write!(f, "{:?} {} bits, unroll {}", self.backend, self.simd_bits, list(self.unroll))?;
        let switches = [("shuffles", self.shuffles), ("prefetch", self.prefetch), ("streaming", self.streaming)];
        switches.iter().filter(|(_, is_on)| *is_on).try_for_each(|(name, _)| write!(f, ", {name}"))?;
        write!(f, ", block {}, tile {}, time block {}", list(self.block), list(self.tile), self.time_block)?;
        if self.strip > 0 {
            write!(f, ", strip {}", self.strip)?;
        }
        write!(f, ", split {} on {} workers", list(self.split), self.workers)
    }
}
