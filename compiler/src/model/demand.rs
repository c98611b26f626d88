//! What a kernel asks of a machine under one plan, and the time that it takes there.
//!
//! A demand holds nothing of the machine's speeds or sizes. So calibration can try many machines on the same demands.

use super::ecm::{Instructions, Traffic};
use super::levels::{self, Level, Room};
use super::what_if::Supposed;
use crate::machine::Machine;
use crate::program::Precision;
use crate::vector::prefetch::Ahead;

// Stalls are in the time of a line on their link.
/// What hardware prefetchers lose where a stream starts anew: on a link between outer caches, and on that to memory.
const LOST_AT_A_START: [f64; 2] = [0.5, 24.0];
/// What a line loses that no instruction has asked for.
const UNANNOUNCED: f64 = 0.08;
/// Streams beyond those that the prefetchers follow crowd the others more and more, up to so many.
const CROWDING_STREAMS: f64 = 16.0;
/// Half a streamed line may leave for memory before the next turn writes the rest.
const HALF_LINES: f64 = 2.0;
/// A preloaded line is still there if a cache holds this many tiles.
const TILES_IN_FLIGHT: f64 = 4.0;
/// The part of memory's stalls that pass while the tile before is computed.
const HIDDEN_BY_PRELOADS: f64 = 0.6;
const PAGE_LINES: f64 = 64.0;

#[derive(Clone, Debug)]
pub struct Demand {
    /// For a unit of work, with the ends of its rows.
    pub instructions: Instructions,
    pub simd_bits: u32,
    pub precision: Precision,
    /// The loops of a sweep over one tile, and then those round the sweeps.
    pub levels: Vec<Level>,
    /// How many of them are the sweep's.
    pub sweep_levels: usize,
    pub streamed: f64,
    /// Whether a turn streams less than a line of each row.
    pub half_lines: bool,
    /// The rows of a register block.
    pub block_rows: f64,
    /// The lines that a stream passes before it jumps, as the outer caches see it.
    pub run: f64,
    pub prefetch: Option<Ahead>,
    pub preload: Option<Preload>,
    /// What other NUMA nodes multiply the time of memory by.
    pub remoteness: f64,
    /// The steps that a tile goes through at once.
    pub steps: f64,
    /// The threads that share one machine's caches and memory.
    pub sharing: usize,
    /// What the busiest thread does in a step, halos included.
    pub units: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Preload {
    /// The part of the tiles that have one before them.
    pub share: f64,
    pub tile_bytes: f64,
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
        let mut streams = 0.0;
        for link in 0..links {
            let (room, is_last) = (Room::of(machine, link, self.sharing), link + 1 == links);
            let cold = levels::traffic(&self.levels[..self.sweep_levels], room);
            let warm = levels::traffic(&self.levels, room);
            if link == 0 {
                // A stream that hits in L1 troubles the prefetchers less.
                streams = self.block_rows * (self.levels[0].loaded + cold.loaded) / 2.0;
            }
            let preloaded = self.preload.filter(|_| is_last && !machine.ideal);
            let early = preloaded.map_or(0.0, |own| own.share * room.hits(TILES_IN_FLIGHT * own.tile_bytes));
            let mut rest = Traffic { streamed: self.streamed, ..Traffic::default() };
            if is_last {
                rest.delay = self.remoteness * (1.0 + early * (machine.prefetch.preload - 1.0)) - 1.0;
            }
            if is_last && !machine.ideal {
                rest.stalled = self.page_misses(machine) * machine.tlb.miss / machine.caches[link].link.load;
                rest.delay += (HALF_LINES - 1.0) * f64::from(self.half_lines) * self.streamed
                    / (self.streamed + warm.loaded).max(1.0);
            }
            let stalls = self.stalls(link, streams, machine);
            let traffic = |loaded: f64, evicted| Traffic {
                loaded,
                evicted,
                stalled: (1.0 - HIDDEN_BY_PRELOADS * early) * (rest.stalled + loaded * stalls),
                ..rest
            };
            // Preloads spread the first step's lines over all steps.
            let burst = |cold: f64, warm: f64| warm + (1.0 - early) * (cold.min(warm * self.steps) - warm).max(0.0);
            flow.first.push(traffic(burst(cold.loaded, warm.loaded), burst(cold.evicted, warm.evicted)));
            flow.mean.push(traffic(warm.loaded, warm.evicted));
        }
        flow
    }

    /// The mean traffic if so many threads shared the caches, each with the same tiles.
    pub fn traffic_among(&self, threads: usize, machine: &Machine) -> Vec<Traffic> {
        let mut levels = self.levels.clone();
        // The outermost loop holds a thread's whole share.
        levels.last_mut().into_iter().for_each(|own| own.needs *= self.sharing as f64 / threads as f64);
        Demand { levels, sharing: threads, ..self.clone() }.flow(machine).mean
    }

    /// For each line that a link loads.
    fn stalls(&self, link: usize, streams: f64, machine: &Machine) -> f64 {
        let (unannounced, left) = match self.prefetch {
            _ if machine.ideal => return 0.0,
            None => (UNANNOUNCED, 1.0),
            Some(Ahead::InTheRow) => (0.0, machine.prefetch.in_rows),
            Some(Ahead::InTheNextRows | Ahead::InTheNextPlanes(_)) => (0.0, machine.prefetch.in_strips),
        };
        if link == 0 && machine.caches.len() > 1 {
            return unannounced;
        }
        let starts = LOST_AT_A_START[usize::from(link + 1 == machine.caches.len())] / self.run;
        let crowd = ((streams - machine.prefetch.streams) / CROWDING_STREAMS).clamp(0.0, 1.0);
        unannounced + left * starts + crowd * machine.prefetch.crowding
    }

    /// The TLB is one more cache, whose lines are pages.
    fn page_misses(&self, machine: &Machine) -> f64 {
        levels::traffic(&self.levels, Room::about(machine.tlb.reach_bytes as f64)).loaded / PAGE_LINES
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
            ..*mean
        });
        (time(first) + (self.steps - 1.0) * time(&later.collect::<Vec<_>>())) / self.steps * self.units
    }
}
