//! The cost of each link and how it overlaps, from loops run by one core with their data in each level.

use stencilc_compiler::machine::{LINE_BYTES, Lines, Machine, Seconds};
use stencilc_compiler::model::{InCore, ReuseLevel, page_misses};
use stencilc_compiler::program::Precision;

use super::capacity::resident_bytes;
use super::cold::ColdParts;
use super::fit::{Observation, fit};
use super::samples::{Sample, StarOutput, StarShape};
use super::statistics::undisturbed;

/// Plain streams give the costs. Added arithmetic and added loads show what overlaps.
const STREAMS: [StarShape; 7] = [
    StarShape::READ,
    StarShape::COPY,
    StarShape::new(0, 2, 0, StarOutput::InPlace),
    StarShape::new(0, 3, 0, StarOutput::Separate),
    StarShape::new(0, 6, 0, StarOutput::InPlace),
    StarShape::new(0, 1, 8, StarOutput::Separate),
    StarShape::new(0, 2, 24, StarOutput::Separate),
];
/// Stars reuse their rows and planes, so the links carry different traffic.
const STARS: [StarShape; 5] = [
    StarShape::new(1, 1, 0, StarOutput::Separate),
    StarShape::new(1, 4, 4, StarOutput::InPlace),
    StarShape::new(2, 1, 4, StarOutput::Separate),
    StarShape::new(3, 2, 0, StarOutput::InPlace),
    StarShape::new(4, 2, 0, StarOutput::Separate),
];
const STREAMED: [StarShape; 2] = [
    StarShape::new(0, 1, 0, StarOutput::Streamed),
    StarShape::new(1, 1, 0, StarOutput::Streamed),
];

/// A loop in memory runs in a [part](ColdParts) of the buffer that is at least so large, or in all of it.
const LEAST_PART_BYTES: usize = 96 << 20;

struct TimedSample {
    sample: Sample,
    /// Where its data is: 1 is L2, and memory follows the last cache.
    level: usize,
    /// The bytes of its part of the buffer. None if it runs in a cache.
    part_bytes: Option<usize>,
    /// For a unit of work, in each round.
    seconds: Vec<f64>,
}

pub struct LinkTimes(Vec<TimedSample>);

impl LinkTimes {
    pub fn new(machine: &Machine, buffer_bytes: usize) -> LinkTimes {
        let mut times = LinkTimes(Vec::new());
        // The data is in L2, then in each further cache, and last in memory.
        for level in 1..=machine.caches.len() {
            times.add_level(machine, level, buffer_bytes);
        }
        times
    }

    fn add_level(&mut self, machine: &Machine, level: usize, buffer_bytes: usize) {
        let in_memory = level == machine.caches.len();
        let mut parts = 1;
        let bytes = if in_memory {
            parts = (buffer_bytes / LEAST_PART_BYTES).max(1);
            buffer_bytes / parts / LINE_BYTES * LINE_BYTES
        } else {
            resident_bytes(machine, level).min(buffer_bytes)
        };
        // Planes of half a cache are reused from the next one.
        let mut add = |shapes: &[StarShape], cache: usize| {
            let plane_bytes = machine.caches[cache].bytes as usize / 2;
            for &shape in shapes {
                if let Some(sample) = Sample::new(shape, bytes, plane_bytes) {
                    self.0.push(TimedSample {
                        sample: sample.in_one_of(parts),
                        level,
                        part_bytes: in_memory.then_some(bytes),
                        seconds: Vec::new(),
                    });
                }
            }
        };
        add(&STREAMS, 0);
        if in_memory {
            add(&STREAMED, 0);
        }
        for cache in 0..level.min(machine.last_cache()).max(1) {
            add(&STARS, cache);
        }
    }

    /// Of the loops whose data is in this level.
    pub fn round(&mut self, level: usize, data: &mut [u8], cold: &mut ColdParts) {
        for timed in self.0.iter_mut().filter(|timed| timed.level == level) {
            let seconds = match timed.part_bytes {
                Some(bytes) => timed.sample.time(cold.next(data, bytes)),
                None => timed.sample.time_warm(data),
            };
            timed.seconds.push(seconds);
        }
    }

    pub fn describe(&self, machine: &mut Machine) {
        let bits = machine.isa.widest_bits();
        let mut observations = Vec::new();
        for timed in &self.0 {
            let counts = timed.sample.stream.instructions(bits, machine.isa);
            observations.push(Observation {
                in_core: InCore::of(&counts, machine, bits, Precision::F64),
                traffic: timed.sample.traffic(machine),
                time: machine.cycles(Seconds(undisturbed(&timed.seconds))),
            });
        }
        *machine = fit(machine, &observations);

        // The loops missed the TLB too, which the model counts by itself.
        let one_line = ReuseLevel {
            loaded: Lines(1.0),
            ..ReuseLevel::default()
        };
        let in_the_tlb = page_misses(&[one_line], machine);
        let last = machine.last_cache();
        let link = &mut machine.caches[last].link;
        link.load = (link.load - in_the_tlb.0).max(link.load / 2.0);
    }
}
