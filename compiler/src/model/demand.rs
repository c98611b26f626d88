//! What a kernel asks of a machine under one plan, and the time that it takes there.
//!
//! A demand holds nothing of the machine's speeds or sizes. So calibration can try many machines on the same demands.

use super::ecm::{ByLevel, Traffic};
use super::in_core::Instructions;
use super::levels::{self, Capacity, ReuseLevel};
use super::what_if::Supposed;
use crate::machine::{Bytes, Cycles, Lines, Machine};
use crate::program::Precision;
use crate::vector::prefetch::Ahead;

#[derive(Clone, Debug)]
pub struct Demand {
    /// For a unit of work, with the ends of its rows.
    pub instructions: Instructions,
    /// 0 is scalar.
    pub simd_bits: u32,
    pub precision: Precision,
    /// Those of a sweep over one tile, and then those of the loops round the sweeps.
    pub levels: Vec<ReuseLevel>,
    /// What a unit of work writes with streaming stores.
    pub streamed: Lines,
    /// The masked vectors for each line of a row.
    pub row_ends: f64,
    /// What a turn of the inner loop takes of each row.
    pub turn: Lines,
    /// The rows of a register block.
    pub block_rows: f64,
    /// What a stream passes before it jumps, as the outer caches see it. Infinite if it never does.
    pub run: Lines,
    /// The width of a strip. Infinite without strips.
    pub strip: Lines,
    /// Where prefetch instructions point, if there are any.
    pub prefetch: Option<Ahead>,
    pub preload: Option<PreloadDemand>,
    /// What other NUMA nodes multiply the time of memory by.
    pub remoteness: f64,
    /// The threads that share one machine's caches and memory.
    pub sharing: usize,
    /// The units of work that the busiest thread does in a pass, halos included.
    pub units: f64,
}

/// A kernel that asks for the next tile's lines while it computes.
#[derive(Clone, Copy, Debug)]
pub struct PreloadDemand {
    /// The part of the lines from memory that it foresees: those of the first pass over a tile that has one before it.
    pub share: f64,
    /// What a tile has of all buffers.
    pub tile: Bytes,
}

impl Demand {
    /// On each link, for a unit of work in a mean pass.
    pub fn traffic(&self, machine: &Machine) -> ByLevel<Traffic> {
        let unhindered = self.unhindered_traffic(machine);
        let mut traffic = unhindered.clone();
        self.visit_hindrances(&unhindered, machine, |hindrance| {
            hindrance.apply(&mut traffic)
        });
        traffic
    }

    /// The same without stalls or delays.
    pub(super) fn unhindered_traffic(&self, machine: &Machine) -> ByLevel<Traffic> {
        let beyond = |cache| Traffic {
            streamed: self.streamed,
            ..levels::traffic(&self.levels, Capacity::of(machine, cache, self.sharing))
        };
        (0..machine.caches.len()).map(beyond).collect()
    }

    /// The traffic if so many threads shared the caches, each with the same tiles.
    pub fn traffic_among(&self, threads: usize, machine: &Machine) -> ByLevel<Traffic> {
        let mut demand = self.clone();
        demand.sharing = threads;
        // The outermost loop holds a thread's whole share of the grid.
        if let Some(outermost) = demand.levels.last_mut() {
            outermost.needs = outermost.needs * (self.sharing as f64 / threads as f64);
        }
        demand.traffic(machine)
    }

    /// The time of a mean pass.
    pub fn cycles(&self, machine: &Machine, supposed: &Supposed) -> Cycles {
        self.cycles_with(&self.traffic(machine), machine, supposed)
    }

    /// The same for a caller that has the [`Demand::traffic`] already.
    pub fn cycles_with(
        &self,
        traffic: &[Traffic],
        machine: &Machine,
        supposed: &Supposed,
    ) -> Cycles {
        let in_core = supposed.in_core(&self.instructions, machine, self.simd_bits, self.precision);
        let ecm = supposed.ecm(in_core, traffic, machine);
        ecm.cycles_on(self.sharing, machine) * self.units
    }
}
