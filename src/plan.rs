//! The plan that a program runs under, as users see it.

use std::fmt;

use serde::Serialize;
use stencilc_compiler::plan;
use stencilc_compiler::program::Program;
use stencilc_compiler::region::Point;

use crate::{Backend, Stores};

/// How a program is run. Each list has one entry for each axis; [`Options`](crate::Options) says what they mean.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// What made the code.
    pub backend: Backend,
    /// The width of a vector; for scalar code, that of one element.
    pub simd_bits: u32,
    /// The extents of a spatial block; 0 is a whole axis.
    pub block: Vec<u64>,
    /// The steps of a time block.
    pub time_block: u64,
    /// The threads that have work, which may be fewer than were offered.
    pub workers: usize,
    /// The piece of a block that goes through a time block at once.
    pub tile: Vec<u64>,
    /// The points of a row that a kernel takes before it goes down a tile; 0 is all.
    pub strip: u64,
    /// The register block.
    pub unroll: Vec<u64>,
    /// The parts into which threads cut each axis.
    pub split: Vec<u64>,
    /// The parts into which the ranks of a cluster cut each axis.
    pub ranks: Vec<u64>,
    /// How results reach memory.
    pub stores: Stores,
    /// Whether neighbours in a row come from registers.
    pub shuffles: bool,
    /// Whether kernels ask for lines ahead of time.
    pub prefetch: bool,
    /// Where the plan differs from what was asked, and why.
    pub notes: Vec<String>,
}

impl Plan {
    pub(crate) fn new(plan: &plan::Plan, program: &Program) -> Plan {
        let declared = |point: Point| program.grid.as_declared(point).iter().map(|&n| n as u64).collect();
        Plan {
            backend: match plan.backend {
                plan::Backend::Native => Backend::Native,
                plan::Backend::Cranelift => Backend::Cranelift,
                plan::Backend::Reference => Backend::Reference,
            },
            simd_bits: plan.simd_bits.max(8 * program.precision.bytes() as u32),
            block: declared(plan.block),
            time_block: plan.time_block,
            workers: plan.workers,
            tile: declared(plan.tile),
            strip: plan.strip as u64,
            unroll: declared(plan.unroll),
            split: declared(plan.split),
            ranks: declared(plan.rank_grid),
            stores: if plan.streaming { Stores::Streaming } else { Stores::Ordinary },
            shuffles: plan.shuffles,
            prefetch: plan.prefetch,
            notes: plan.notes.clone(),
        }
    }

    /// The command-line flags that select this plan, given the same number of threads.
    pub fn flags(&self) -> String {
        let Plan { backend, time_block, strip, stores, .. } = self;
        let simd = if self.is_scalar() { "scalar".to_owned() } else { self.simd_bits.to_string() };
        let [shuffles, prefetch] = [self.shuffles, self.prefetch].map(|is_on| if is_on { "on" } else { "off" });
        let [block, tile, unroll, split] =
            [&self.block, &self.tile, &self.unroll, &self.split].map(|list| crossed(list));
        format!(
            "--backend {backend} --simd {simd} --block {block} --time-block {time_block} --tile {tile} --strip {strip} \
             --unroll {unroll} --split {split} --stores {stores} --shuffles {shuffles} --prefetch {prefetch}"
        )
    }

    fn is_scalar(&self) -> bool {
        self.simd_bits < 128
    }
}

pub(crate) fn crossed(extents: &[u64]) -> String {
    extents.iter().map(u64::to_string).collect::<Vec<_>>().join("x")
}

/// One line, which leaves out what is switched off.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.backend {
            Backend::Reference => return f.write_str("the reference interpreter"),
            backend if self.is_scalar() => write!(f, "{backend} scalar")?,
            backend => write!(f, "{backend} {}-bit", self.simd_bits)?,
        }
        let mut list = |name: &str, extents: &[u64], off: u64| match extents.iter().all(|&n| n == off) {
            true => Ok(()),
            false => write!(f, ", {name} {}", crossed(extents)),
        };
        list("unroll", &self.unroll, 1)?;
        list("block", &self.block, 0)?;
        list("time block", &[self.time_block], 1)?;
        list("tile", &self.tile, 0)?;
        list("strip", &[self.strip], 0)?;
        list("split", &self.split, 1)?;
        list("ranks", &self.ranks, 1)?;
        if self.shuffles {
            f.write_str(", shuffles")?;
        }
        if self.prefetch {
            f.write_str(", prefetch")?;
        }
        if self.stores == Stores::Streaming {
            f.write_str(", streaming stores")?;
        }
        Ok(())
    }
}
