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
/// What hardware prefetchers lose where a stream from memory starts anew.
const LOST_AT_A_START: f64 = 20.0;
/// What they lose beyond L2 on each row of a strip, which is too short for them.
const LOST_IN_A_STRIP: f64 = 4.3;
/// The same on the link to L1.
const LOST_IN_A_STRIP_BY_L1: f64 = 1.8;
/// The ends of a streamed row are stored in the ordinary way, and each waits for a line of its own.
const ROW_END: f64 = 10.0;
/// What a line loses that no instruction has asked for.
const UNANNOUNCED: f64 = 0.07;
/// Streams beyond those that the prefetchers follow crowd the others more and more, up to so many.
const CROWDING_STREAMS: f64 = 4.0;
/// The part of the streams that hit in L1 which take up a prefetcher all the same.
const FOLLOWED_HITS: f64 = 0.85;
/// Half a streamed line may leave for memory before the next turn writes the rest.
const HALF_LINES: f64 = 2.0;
/// The part of memory's stalls that pass while the tile before is computed.
const HIDDEN_BY_PRELOADS: f64 = 0.6;

#[derive(Clone, Debug)]
pub struct Demand {
    /// For a unit of work, with the ends of its rows.
    pub instructions: Instructions,
    pub simd_bits: u32,
    pub precision: Precision,
    /// The loops of a sweep over one tile, and then those round the sweeps.
    pub levels: Vec<Level>,
    pub streamed: f64,
    /// The masked vectors for each line of a row.
    pub row_ends: f64,
    /// What a turn takes of each row.
    pub turn_lines: f64,
    /// The rows of a register block.
    pub block_rows: f64,
    /// The lines that a stream passes before it jumps, as the outer caches see it.
    pub run: f64,
    /// The lines of a strip; infinite without strips.
    pub strip: f64,
    pub prefetch: Option<Ahead>,
    pub preload: Option<Preload>,
    /// What other NUMA nodes multiply the time of memory by.
    pub remoteness: f64,
    /// The threads that share one machine's caches and memory.
    pub sharing: usize,
    /// What the busiest thread does in a step, halos included.
    pub units: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Preload {
    /// The part of the lines from memory that it foresees: those of the first pass over a tile that has one before it.
    pub share: f64,
    pub tile_bytes: f64,
}

impl Demand {
    /// On each link, in a mean step.
    pub fn traffic(&self, machine: &Machine) -> Vec<Traffic> {
        let on = |link| Traffic {
            streamed: self.streamed,
            ..levels::traffic(&self.levels, Room::of(machine, link, self.sharing))
        };
        let mut all: Vec<_> = (0..machine.caches.len()).map(on).collect();
        all.last_mut().expect("a machine has a cache").delay = self.remoteness - 1.0;
        if !machine.ideal {
            self.hinder(&mut all, machine);
        }
        all
    }

    /// The same if so many threads shared the caches, each with the same tiles.
    pub fn traffic_among(&self, threads: usize, machine: &Machine) -> Vec<Traffic> {
        let mut levels = self.levels.clone();
        // The outermost loop holds a thread's whole share.
        levels.last_mut().into_iter().for_each(|own| own.needs *= self.sharing as f64 / threads as f64);
        Demand { levels, sharing: threads, ..self.clone() }.traffic(machine)
    }

    /// Adds the time that the links stand idle.
    fn hinder(&self, all: &mut [Traffic], machine: &Machine) {
        let (unannounced, left) = match self.prefetch {
            None => (UNANNOUNCED, 1.0),
            Some(Ahead::InTheRow) => (0.0, machine.prefetch.in_rows),
            Some(Ahead::InTheNextRows | Ahead::InTheNextPlanes(_)) => (0.0, machine.prefetch.in_strips),
        };
        let streams = self.block_rows * (all[0].loaded + FOLLOWED_HITS * (self.levels[0].loaded - all[0].loaded));
        let crowd = ((streams - machine.prefetch.streams) / CROWDING_STREAMS).clamp(0.0, 1.0);
        // A wider turn asks for more lines at once. In a crowd, prefetch instructions only wait for the same buffers.
        let (crowding, unannounced) =
            (machine.prefetch.crowding * self.turn_lines.max(1.0).sqrt(), unannounced * (1.0 - crowd));
        let beyond_l2 = LOST_IN_A_STRIP / self.strip + crowd * crowding;
        for (link, traffic) in all.iter_mut().enumerate() {
            traffic.stalled =
                traffic.loaded * (unannounced + if link > 0 { beyond_l2 } else { LOST_IN_A_STRIP_BY_L1 / self.strip });
        }

        let last = all.len() - 1;
        let (memory, line) = (&mut all[last], machine.caches[last].link.load);
        memory.stalled += (left * memory.loaded + self.streamed) * LOST_AT_A_START / self.run;
        memory.stalled += levels::page_misses(&self.levels, machine) / line;
        memory.stalled += self.streamed * self.row_ends * ROW_END;
        // A preloaded tile waits in L2.
        let room = Room::of(machine, last.min(1), self.sharing);
        let early = self.preload.map_or(0.0, |own| own.share * room.hits(own.tile_bytes));
        memory.stalled *= 1.0 - HIDDEN_BY_PRELOADS * early;
        let slower = (HALF_LINES - 1.0) * f64::from(self.turn_lines < 1.0);
        let streaming = 1.0 + slower * self.streamed / (self.streamed + memory.loaded).max(1.0);
        memory.delay = self.remoteness * streaming * (1.0 + early * (machine.prefetch.preload - 1.0)) - 1.0;
    }

    /// The cycles of a mean step.
    pub fn cycles(&self, machine: &Machine, supposed: &Supposed) -> f64 {
        let core = supposed.in_core(&self.instructions, machine, self.simd_bits, self.precision);
        supposed.ecm(core, &self.traffic(machine), machine).cycles_on(self.sharing, machine) * self.units
    }
}
