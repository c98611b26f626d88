//! Finds the link costs and the overlap with which the ECM model best predicts a set of timed loops.

use stencilc_compiler::model::ecm::{Ecm, InCore, Traffic};
use stencilc_compiler::model::machine::Machine;

use super::rounded;

const STEPS: [f64; 5] = [0.4, 0.2, 0.1, 0.04, 0.015];
const MAX_SWEEPS: usize = 6;
const MIN_LINE_CYCLES: f64 = 0.05;
/// Errors that differ by less than this ratio are equal within the noise, and the simpler machine wins.
const TIE: f64 = 1.05;

pub struct Observation {
    pub in_core: InCore,
    pub traffic: Vec<Traffic>,
    pub cycles: f64,
}

#[derive(Clone, Copy)]
enum Figure {
    Load(usize),
    Evict(usize),
    Exposed(usize),
    StreamingStore,
}

impl Figure {
    fn all(machine: &Machine) -> Vec<Figure> {
        let of_link = |level| [Figure::Load(level), Figure::Evict(level), Figure::Exposed(level)];
        (0..machine.caches.len()).flat_map(of_link).chain([Figure::StreamingStore]).collect()
    }

    fn of(self, machine: &mut Machine) -> &mut f64 {
        match self {
            Figure::Load(level) => &mut machine.caches[level].link.load,
            Figure::Evict(level) => &mut machine.caches[level].link.evict,
            Figure::Exposed(level) => &mut machine.caches[level].link.exposed,
            Figure::StreamingStore => &mut machine.memory.streaming_store,
        }
    }

    fn moved(self, value: f64, step: f64) -> f64 {
        match self {
            Figure::Exposed(_) => (value + step / 2.0).clamp(0.0, 1.0),
            _ => (value * step.exp()).max(MIN_LINE_CYCLES),
        }
    }
}

/// `start` with its links and the cost of a streaming store fitted.
pub fn fit(start: &Machine, observations: &[Observation]) -> Machine {
    let links = start.caches.len();
    // Known cores overlap the innermost terms and add the rest: none on Sandy Bridge, all on Zen 2.
    let with_overlapping = |terms: usize| {
        let mut machine = start.clone();
        machine.loads_overlap = terms > 0;
        for (level, cache) in machine.caches.iter_mut().enumerate() {
            cache.link.overlaps = terms > level + 1;
            cache.link.duplex = false;
            cache.link.evict = cache.link.load / 2.0;
            if !cache.link.overlaps {
                cache.link.exposed = 0.0;
            }
        }
        descend(machine, observations)
    };
    let mut best = with_overlapping(links + 1);
    // A single serial term would have nothing to add to.
    for candidate in (0..links).rev().map(with_overlapping) {
        if candidate.1 * TIE < best.1 {
            best = candidate;
        }
    }
    for level in 0..links {
        let mut machine = best.0.clone();
        let feeds_victim = machine.caches.get(level + 1).is_some_and(|outer| outer.victim);
        let link = &mut machine.caches[level].link;
        link.load += if feeds_victim { link.evict } else { 0.0 };
        (link.evict, link.duplex) = (link.load, true);
        let candidate = descend(machine, observations);
        if candidate.1 <= best.1 * TIE {
            best = candidate;
        }
    }
    let mut machine = best.0;
    for figure in Figure::all(&machine) {
        let value = figure.of(&mut machine);
        *value = rounded((*value * 1e3).round() / 1e3);
    }
    machine
}

/// Moves one figure at a time, in ever finer steps, for as long as that helps. Returns the error too.
fn descend(mut machine: Machine, observations: &[Observation]) -> (Machine, f64) {
    let figures = Figure::all(&machine);
    let mut least = error(&machine, observations);
    for step in STEPS {
        for _ in 0..MAX_SWEEPS {
            let before = least;
            for (&figure, step) in figures.iter().flat_map(|figure| [(figure, step), (figure, -step)]) {
                let value = *figure.of(&mut machine);
                let moved = figure.moved(value, step);
                if moved == value {
                    continue;
                }
                *figure.of(&mut machine) = moved;
                match error(&machine, observations) {
                    lower if lower < least => least = lower,
                    _ => *figure.of(&mut machine) = value,
                }
            }
            if least > 0.99 * before {
                break;
            }
        }
    }
    (machine, least)
}

/// Grows as the square of small relative errors and in step with large ones, so that one odd loop cannot rule.
fn error(machine: &Machine, observations: &[Observation]) -> f64 {
    const SMALL: f64 = 0.1;
    let of_one = |seen: &Observation| {
        (Ecm::new(seen.in_core, &seen.traffic, machine).total() / seen.cycles).ln().hypot(SMALL) - SMALL
    };
    observations.iter().map(of_one).sum()
}

#[cfg(test)]
mod tests {
    use stencilc_compiler::model::machine::Isa;

    use super::*;

    /// What an exact clock would see of various loops on `machine`.
    fn observations(machine: &Machine) -> Vec<Observation> {
        let mut all = Vec::new();
        for level in 1..=3 {
            for (loaded, evicted) in [(2.0, 0.0), (2.0, 1.0), (4.0, 1.0)] {
                for (t_ol, t_nol) in [(2.0, 2.0), (30.0, 4.0), (10.0, 20.0)] {
                    let mut traffic = vec![Traffic::default(); 3];
                    traffic[..level].fill(Traffic { loaded, evicted, streamed: 0.0 });
                    let in_core = InCore { t_ol, t_nol };
                    all.push(Observation { cycles: Ecm::new(in_core, &traffic, machine).total(), in_core, traffic });
                }
            }
        }
        all
    }

    #[test]
    fn serial_and_overlapping_machines_are_recovered() {
        let start = Machine::generic(Isa::Avx2, 8, &[]);
        let mut overlapping = start.clone();
        overlapping.caches[1].link.load = 3.0;
        overlapping.caches[2].link.load = 25.0;
        overlapping.caches[2].link.exposed = 0.5;
        for truth in [Machine::builtin("snb").unwrap(), overlapping] {
            let seen = observations(&truth);
            let fitted = fit(&start, &seen);
            assert_eq!(fitted.loads_overlap, truth.loads_overlap);
            for (predicted, seen) in observations(&fitted).iter().zip(&seen) {
                assert!(
                    (predicted.cycles / seen.cycles - 1.0).abs() < 0.05,
                    "{} for {}",
                    predicted.cycles,
                    seen.cycles
                );
            }
        }
    }
}
