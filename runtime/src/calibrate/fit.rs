//! Finds the link costs and the overlap with which the ECM model best predicts a set of timed loops.

use stencilc_compiler::machine::{Cycles, Machine};
use stencilc_compiler::model::{Ecm, InCore, Traffic};

use super::figure::{Figure, LEAST_EXPOSED_BEYOND_L2};
use super::statistics::rounded;

/// By how much [`descend`] moves a figure, roughly as a part of it.
const STEPS: [f64; 5] = [0.4, 0.2, 0.1, 0.04, 0.015];
/// How often it goes through all figures with one step.
const MAX_ROUNDS: usize = 6;
/// Errors that differ by less than this ratio are equal within the noise, and the simpler machine wins.
const TIE: f64 = 1.05;
/// How firmly [`adjust`] holds on to the figures that it starts from, since its few runs are noisy.
const INERTIA: f64 = 0.4;

/// A timed loop, for a unit of work.
pub struct Observation {
    pub in_core: InCore,
    /// On each link.
    pub traffic: Vec<Traffic>,
    pub time: Cycles,
}

struct Fitted {
    machine: Machine,
    error: f64,
}

/// `start` with its links and the cost of a streaming store fitted.
pub fn fit(start: &Machine, observations: &[Observation]) -> Machine {
    let links = start.caches.len();
    let figures = Figure::of_links(start);
    let error = |machine: &Machine| {
        let mut sum = 0.0;
        for seen in observations {
            let predicted = Ecm::new(seen.in_core, &seen.traffic, machine).total();
            sum += loss((predicted / seen.time).ln());
        }
        sum
    };

    // Known cores overlap the innermost terms and add the rest: none on Sandy Bridge, all on Zen 2.
    let mut best = descend(with_overlapping(start, links + 1), &figures, error);
    // A single serial term would have nothing to add to, so the next candidate has two.
    for terms in (0..links).rev() {
        let candidate = descend(with_overlapping(start, terms), &figures, error);
        if candidate.error * TIE < best.error {
            best = candidate;
        }
    }
    // A link between caches may be duplex. Memory takes one direction at a time.
    for link in 0..links - 1 {
        let candidate = descend(with_duplex(&best.machine, link), &figures, error);
        if candidate.error <= best.error * TIE {
            best = candidate;
        }
    }
    round_off(best.machine, &figures)
}

/// A starting point at which so many of the ECM terms overlap: first the loads, then the links from L1 outwards.
fn with_overlapping(start: &Machine, terms: usize) -> Machine {
    let mut machine = start.clone();
    machine.loads_overlap = terms > 0;
    for (level, cache) in machine.caches.iter_mut().enumerate() {
        let link = &mut cache.link;
        link.overlaps = terms > level + 1;
        link.duplex = false;
        link.evict = link.load / 2.0;
        link.exposed = if link.overlaps {
            link.exposed.max(LEAST_EXPOSED_BEYOND_L2)
        } else {
            0.0
        };
    }
    machine
}

/// A starting point at which a link between two caches is duplex, and a load takes as long as before.
fn with_duplex(start: &Machine, level: usize) -> Machine {
    let mut machine = start.clone();
    let link = &mut machine.caches[level].link;
    // Each line that comes from a victim cache sends another one there.
    if start.caches[level + 1].victim {
        link.load += link.evict;
    }
    link.evict = link.load;
    link.duplex = true;
    machine
}

/// A machine near `start`, with the same terms overlapping, that has less `error`.
pub fn adjust(start: &Machine, error: impl Fn(&Machine) -> f64) -> Machine {
    let mut figures = vec![
        Figure::TeamSlowdown,
        Figure::PrefetchInRows,
        Figure::PrefetchInStrips,
        Figure::Preload,
        Figure::Crowding,
        Figure::CrowdingInL1,
        Figure::IssueWidth,
        Figure::Bandwidth,
    ];
    figures.extend(Figure::of_links(start));
    figures.extend((1..start.caches.len()).map(Figure::Usable));
    let strained_error = |machine: &Machine| {
        let mut strain = 0.0;
        for figure in &figures {
            strain += figure
                .distance(figure.get(start), figure.get(machine))
                .powi(2);
        }
        error(machine) + INERTIA * strain
    };
    let fitted = descend(start.clone(), &figures, strained_error);
    round_off(fitted.machine, &figures)
}

fn round_off(mut machine: Machine, figures: &[Figure]) -> Machine {
    for figure in figures {
        let value = figure.get(&machine);
        figure.set(&mut machine, rounded((value * 1e3).round() / 1e3));
    }
    for gb in &mut machine.memory.bandwidth_gb {
        *gb = rounded(*gb);
    }
    machine
}

/// Coordinate descent: moves one figure at a time, in ever finer steps, for as long as that helps.
fn descend(machine: Machine, figures: &[Figure], error: impl Fn(&Machine) -> f64) -> Fitted {
    let mut fitted = Fitted {
        error: error(&machine),
        machine,
    };
    for step in STEPS {
        for _ in 0..MAX_ROUNDS {
            let before = fitted.error;
            for &figure in figures {
                fitted.try_step(figure, step, &error);
                fitted.try_step(figure, -step, &error);
            }
            if fitted.error > 0.99 * before {
                break;
            }
        }
    }
    fitted
}

impl Fitted {
    /// Keeps the step if it lowers the error.
    fn try_step(&mut self, figure: Figure, step: f64, error: impl Fn(&Machine) -> f64) {
        let value = figure.get(&self.machine);
        figure.set(&mut self.machine, figure.moved(value, step));
        if figure.get(&self.machine) == value {
            return;
        }
        let moved_error = error(&self.machine);
        if moved_error < self.error {
            self.error = moved_error;
        } else {
            figure.set(&mut self.machine, value);
        }
    }
}

/// Grows as the square of small relative errors and in step with large ones, so that one odd loop cannot rule.
pub fn loss(log_error: f64) -> f64 {
    const SMALL: f64 = 0.1;
    log_error.hypot(SMALL) - SMALL
}

#[cfg(test)]
mod tests {
    use stencilc_compiler::machine::{Isa, Lines};

    use super::*;

    /// What an exact clock would see of various loops on `machine`.
    fn observations(machine: &Machine) -> Vec<Observation> {
        let mut all = Vec::new();
        for level in 1..=3 {
            for (loaded, evicted) in [(2.0, 0.0), (2.0, 1.0), (4.0, 1.0)] {
                for (t_ol, t_nol) in [(2.0, 2.0), (30.0, 4.0), (10.0, 20.0)] {
                    let mut traffic = vec![Traffic::default(); 3];
                    traffic[..level].fill(Traffic {
                        loaded: Lines(loaded),
                        evicted: Lines(evicted),
                        ..Traffic::default()
                    });
                    let in_core = InCore {
                        t_ol: Cycles(t_ol),
                        t_nol: Cycles(t_nol),
                    };
                    all.push(Observation {
                        time: Ecm::new(in_core, &traffic, machine).total(),
                        in_core,
                        traffic,
                    });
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
                    (predicted.time / seen.time - 1.0).abs() < 0.05,
                    "{:?} for {:?}",
                    predicted.time,
                    seen.time
                );
            }
        }
    }

    #[test]
    fn an_adjustment_moves_only_what_the_runs_speak_of() {
        let start = Machine::generic(Isa::Avx2, 8, &[]);
        let adjusted = adjust(&start, |machine| {
            50.0 * loss((machine.team_slowdown / 1.3).ln())
        });
        assert!((adjusted.team_slowdown - 1.3).abs() < 0.02);
        assert_eq!(
            (&adjusted.caches[2], &adjusted.memory),
            (&start.caches[2], &start.memory)
        );
    }
}
