//! What a kernel asks of a machine under one plan, and the time that it takes there.
//!
//! A demand holds nothing of the machine's speeds or sizes. So calibration can try many machines on the same demands.

use super::ecm::{Instructions, Traffic};
use super::footprint::{self, Level};
use super::what_if::Supposed;
use crate::machine::Machine;
use crate::program::Precision;
use crate::vector::prefetch::Ahead;

/// The time, in lines, that hardware prefetchers lose where a stream starts anew: on L1-L2, on a link between outer
/// caches, and on the link to memory.
const LOST_AT_A_START: [f64; 3] = [3.0, 4.0, 30.0];
/// What each stream that misses a cache adds to the cost of the others' lines.
const CROWDING: f64 = 0.015;
/// What prefetch instructions do for the L1-L2 link, as a part of what they do for the others.
const PREFETCH_EFFECT_ON_L1: f64 = 1.0 / 3.0;

#[derive(Clone, Debug)]
pub struct Demand {
    /// For a unit of work, with the ends of its rows.
    pub instructions: Instructions,
    pub simd_bits: u32,
    pub precision: Precision,
    /// The loops of a sweep over one tile, and then those round the sweeps.
    pub levels: Vec<Level>,
    pub streamed: f64,
    /// The rows of a register block.
    pub block_rows: f64,
    /// The lines that a stream passes before it jumps, as L1 and as the outer caches see it.
    pub runs: [f64; 2],
    pub prefetch: Option<Ahead>,
    /// The steps that a tile goes through at once.
    pub steps: f64,
    /// The threads that share one machine's caches and memory.
    pub sharing: usize,
    /// What the busiest thread does in a step, halos included.
    pub units: f64,
}

/// The traffic on each link.
#[derive(Clone, Debug)]
pub struct Flow {
    /// In the step that loads a tile. Later steps load only what its skew uncovers.
    pub first: Vec<Traffic>,
    pub mean: Vec<Traffic>,
}

impl Demand {
    pub fn flow(&self, machine: &Machine) -> Flow {
        let links = machine.caches.len();
        let mut flow = Flow { first: Vec::with_capacity(links), mean: Vec::with_capacity(links) };
        let left_by_prefetches = match self.prefetch {
            None => 1.0,
            Some(Ahead::InTheRow) => machine.prefetch.in_rows,
            Some(Ahead::InTheNextRows | Ahead::InTheNextPlanes(_)) => machine.prefetch.in_strips,
        };
        for link in 0..links {
            let capacity = machine.share(link, self.sharing);
            let cold = footprint::traffic(&self.levels[..footprint::SWEEP_LEVELS], capacity);
            let warm = footprint::traffic(&self.levels, capacity);
            let lost = LOST_AT_A_START[if link + 1 == links { 2 } else { link.min(1) }];
            let stalls = (lost / self.runs[link.min(1)] + CROWDING * cold.loaded * self.block_rows)
                * if link > 0 { left_by_prefetches } else { 1.0 + (left_by_prefetches - 1.0) * PREFETCH_EFFECT_ON_L1 };
            let traffic =
                |loaded: f64, evicted| Traffic { loaded, evicted, streamed: self.streamed, stalled: loaded * stalls };
            let burst = |cold: f64, warm: f64| cold.min(warm * self.steps).max(warm);
            flow.first.push(traffic(burst(cold.loaded, warm.loaded), burst(cold.evicted, warm.evicted)));
            flow.mean.push(traffic(warm.loaded, warm.evicted));
        }
        flow
    }

    /// The cycles of a mean step.
    pub fn cycles(&self, machine: &Machine, supposed: &Supposed) -> f64 {
        self.cycles_with(&self.flow(machine), machine, supposed)
    }

    pub fn cycles_with(&self, Flow { first, mean }: &Flow, machine: &Machine, supposed: &Supposed) -> f64 {
        let core = supposed.in_core(&self.instructions, machine, self.simd_bits, self.precision);
        let time = |traffic: &[Traffic]| supposed.ecm(core, traffic, machine).cycles_on(self.sharing, machine);
        if self.steps <= 1.0 {
            return time(mean) * self.units;
        }
        let rest = |mean: f64, first: f64| ((mean * self.steps - first) / (self.steps - 1.0)).max(0.0);
        let later = mean.iter().zip(first).map(|(mean, first)| Traffic {
            loaded: rest(mean.loaded, first.loaded),
            evicted: rest(mean.evicted, first.evicted),
            stalled: rest(mean.stalled, first.stalled),
            streamed: mean.streamed,
        });
        (time(first) + (self.steps - 1.0) * time(&later.collect::<Vec<_>>())) / self.steps * self.units
    }
}
