//! What a kernel asks of a machine under one plan, and the time that it takes there.
//!
//! A demand holds nothing of the machine's speeds or sizes. So calibration can try many machines on the same demands.

use super::ecm::{Instructions, Traffic};
use super::levels::{self, Level, Room};
use super::what_if::Supposed;
use crate::machine::{MAX_CACHES, Machine};
use crate::program::Precision;
use crate::vector::prefetch::Ahead;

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
        let mut hindered = [Traffic::default(); MAX_CACHES];
        self.hindrances(&all, machine, |_, link, effect| {
            effect.apply(&mut hindered[link])
        });
        all.iter_mut()
            .zip(hindered)
            .for_each(|(own, Traffic { stalled, delay, .. })| {
                (own.stalled, own.delay) = (stalled, delay)
            });
        all
    }

    /// The same if so many threads shared the caches, each with the same tiles.
    pub fn traffic_among(&self, threads: usize, machine: &Machine) -> Vec<Traffic> {
        let mut levels = self.levels.clone();
        // The outermost loop holds a thread's whole share.
        levels
            .last_mut()
            .into_iter()
            .for_each(|own| own.needs *= self.sharing as f64 / threads as f64);
        Demand {
            levels,
            sharing: threads,
            ..self.clone()
        }
        .traffic(machine)
    }

    /// The cycles of a mean step.
    pub fn cycles(&self, machine: &Machine, supposed: &Supposed) -> f64 {
        let core = supposed.in_core(&self.instructions, machine, self.simd_bits, self.precision);
        supposed
            .ecm(core, &self.traffic(machine), machine)
            .cycles_on(self.sharing, machine)
            * self.units
    }
}
