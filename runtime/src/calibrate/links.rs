//! The cost of each link and how it overlaps, from loops run by one core with their data in each level.

use stencilc_compiler::machine::Machine;
use stencilc_compiler::model::ecm::in_core;
use stencilc_compiler::model::levels::{Level, page_misses};
use stencilc_compiler::program::Precision;

use super::capacity::resident_bytes;
use super::fit::{Observation, fit};
use super::samples::{Output, Sample, Shape};
use super::statistics::undisturbed;

/// Plain streams give the costs. Added arithmetic and added loads show what overlaps.
const STREAMS: [Shape; 7] = [
    Shape::READ,
    Shape::COPY,
    Shape::new(0, 2, 0, Output::InPlace),
    Shape::new(0, 3, 0, Output::Separate),
    Shape::new(0, 6, 0, Output::InPlace),
    Shape::new(0, 1, 8, Output::Separate),
    Shape::new(0, 2, 24, Output::Separate),
];
const STARS: [Shape; 5] = [
    Shape::new(1, 1, 0, Output::Separate),
    Shape::new(1, 4, 4, Output::InPlace),
    Shape::new(2, 1, 4, Output::Separate),
    Shape::new(3, 2, 0, Output::InPlace),
    Shape::new(4, 2, 0, Output::Separate),
];
const STREAMED: [Shape; 2] = [
    Shape::new(0, 1, 0, Output::Streamed),
    Shape::new(1, 1, 0, Output::Streamed),
];

struct Timed {
    sample: Sample,
    in_memory: bool,
    seconds: Vec<f64>,
}

pub struct LinkTimes(Vec<Timed>);

impl LinkTimes {
    pub fn new(machine: &Machine, buffer_bytes: usize) -> LinkTimes {
        let levels = machine.caches.len();
        let in_memory = (8 * machine.share(levels - 1, 1) as usize)
            .max(96 << 20)
            .min(buffer_bytes);
        let mut timed = Vec::new();
        for level in 1..=levels {
            let bytes = if level < levels {
                resident_bytes(machine, level).min(buffer_bytes)
            } else {
                in_memory
            };
            // Planes of half a cache are reused from the next one.
            let planes = machine.caches[..level.min(levels - 1).max(1)]
                .iter()
                .map(|cache| cache.bytes as usize / 2);
            let stars = planes.flat_map(|plane_bytes| STARS.map(|shape| (shape, plane_bytes)));
            let streamed = STREAMED.iter().filter(|_| level == levels);
            let plain = STREAMS
                .iter()
                .chain(streamed)
                .map(|&shape| (shape, machine.caches[0].bytes as usize / 2));
            let samples = plain
                .chain(stars)
                .filter_map(|(shape, plane_bytes)| Sample::new(shape, bytes, plane_bytes));
            timed.extend(samples.map(|sample| Timed {
                sample,
                in_memory: level == levels,
                seconds: Vec::new(),
            }));
        }
        LinkTimes(timed)
    }

    pub fn round(&mut self, data: &mut [u8]) {
        for Timed {
            sample,
            in_memory,
            seconds,
        } in &mut self.0
        {
            seconds.push(if *in_memory {
                sample.time(data)
            } else {
                sample.time_warm(data)
            });
        }
    }

    pub fn describe(&self, machine: &mut Machine) {
        let bits = machine.isa.widest_bits();
        let observe = |timed: &Timed| Observation {
            in_core: in_core(
                &timed.sample.stream.instructions(bits, machine.isa),
                machine,
                bits,
                Precision::F64,
            ),
            traffic: timed.sample.traffic(machine),
            cycles: undisturbed(&timed.seconds) / machine.seconds(1.0),
        };
        let observations: Vec<Observation> = self.0.iter().map(observe).collect();
        *machine = fit(machine, &observations);
        // The loops missed the TLB too, which the model counts by itself.
        let of_pages = page_misses(
            &[Level {
                loaded: 1.0,
                ..Level::default()
            }],
            machine,
        );
        let link = &mut machine
            .caches
            .last_mut()
            .expect("a machine has a cache")
            .link;
        link.load = (link.load - of_pages).max(link.load / 2.0);
    }
}
