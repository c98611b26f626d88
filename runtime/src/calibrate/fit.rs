//! Finds the link costs and the overlap with which the ECM model best predicts a set of timed loops.

use stencilc_compiler::machine::Machine;
use stencilc_compiler::model::ecm::{Ecm, InCore, Traffic};

use super::statistics::rounded;

const STEPS: [f64; 5] = [0.4, 0.2, 0.1, 0.04, 0.015];
const MAX_SWEEPS: usize = 6;
const MIN_LINE_CYCLES: f64 = 0.05;
/// Errors that differ by less than this ratio are equal within the noise, and the simpler machine wins.
const TIE: f64 = 1.05;
/// How firmly [`adjust`] holds on to the figures that it starts from, since its few runs are noisy.
const INERTIA: f64 = 0.4;
/// No overlap is perfect. With none exposed, the planner would see no use in a tile that fits an inner cache.
const LEAST_EXPOSED: f64 = 0.15;
/// Endless rows hide more of a link beyond L2 than any stencil does.
const LEAST_EXPOSED_BEYOND_L2: f64 = 0.45;
const MIN_USABLE_SHARE: u64 = 64;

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
    Usable(usize),
    TeamSlowdown,
    PrefetchInRows,
    PrefetchInStrips,
    Preload,
    Crowding,
    IssueWidth,
    Bandwidth,
}

impl Figure {
    fn of_links(machine: &Machine) -> Vec<Figure> {
        let of_link = |level| {
            [
                Figure::Load(level),
                Figure::Evict(level),
                Figure::Exposed(level),
            ]
        };
        (0..machine.caches.len())
            .flat_map(of_link)
            .chain([Figure::StreamingStore])
            .collect()
    }

    fn get(self, machine: &Machine) -> f64 {
        match self {
            Figure::Load(level) => machine.caches[level].link.load,
            Figure::Evict(level) => machine.caches[level].link.evict,
            Figure::Exposed(level) => machine.caches[level].link.exposed,
            Figure::StreamingStore => machine.memory.streaming_store,
            Figure::Usable(level) => machine.caches[level].usable_bytes as f64,
            Figure::TeamSlowdown => machine.team_slowdown,
            Figure::PrefetchInRows => machine.prefetch.in_rows,
            Figure::PrefetchInStrips => machine.prefetch.in_strips,
            Figure::Preload => machine.prefetch.preload,
            Figure::Crowding => machine.prefetch.crowding,
            Figure::IssueWidth => machine.issue_width,
            Figure::Bandwidth => machine.peak_memory_bandwidth() / 1e9,
        }
    }

    /// Sets the nearest value that makes sense.
    fn set(self, machine: &mut Machine, value: f64) {
        match self {
            Figure::Load(level) => machine.caches[level].link.load = value.max(MIN_LINE_CYCLES),
            Figure::Evict(level) => machine.caches[level].link.evict = value.max(MIN_LINE_CYCLES),
            Figure::Exposed(level) => {
                let link = &mut machine.caches[level].link;
                let least = if level == 0 {
                    LEAST_EXPOSED
                } else {
                    LEAST_EXPOSED_BEYOND_L2
                };
                link.exposed = value.clamp(if link.overlaps { least } else { 0.0 }, 1.0);
            }
            Figure::StreamingStore => machine.memory.streaming_store = value.max(MIN_LINE_CYCLES),
            Figure::Usable(level) => {
                let cache = &mut machine.caches[level];
                cache.usable_bytes =
                    (value as u64).clamp(cache.bytes / MIN_USABLE_SHARE, cache.bytes);
            }
            Figure::TeamSlowdown => machine.team_slowdown = value.clamp(1.0, 2.0),
            Figure::PrefetchInRows => machine.prefetch.in_rows = value.clamp(0.1, 1.0),
            Figure::PrefetchInStrips => machine.prefetch.in_strips = value.clamp(0.1, 4.0),
            Figure::Preload => machine.prefetch.preload = value.clamp(0.75, 1.2),
            Figure::Crowding => machine.prefetch.crowding = value.clamp(0.1, 8.0),
            Figure::IssueWidth => machine.issue_width = value.clamp(1.0, 8.0),
            Figure::Bandwidth => {
                let factor = value / self.get(machine);
                machine
                    .memory
                    .bandwidth_gb
                    .iter_mut()
                    .for_each(|gb| *gb *= factor);
            }
        }
    }

    fn moved(self, value: f64, step: f64) -> f64 {
        if let Figure::Exposed(_) = self {
            value + step / 2.0
        } else {
            value * step.exp()
        }
    }

    /// The step that leads from one value to another.
    fn distance(self, from: f64, to: f64) -> f64 {
        if let Figure::Exposed(_) = self {
            2.0 * (to - from)
        } else {
            (to / from).ln()
        }
    }
}

/// `start` with its links and the cost of a streaming store fitted.
pub fn fit(start: &Machine, observations: &[Observation]) -> Machine {
    let (links, figures) = (start.caches.len(), Figure::of_links(start));
    let error = |machine: &Machine| -> f64 {
        let predicted = |seen: &Observation| Ecm::new(seen.in_core, &seen.traffic, machine).total();
        observations
            .iter()
            .map(|seen| loss((predicted(seen) / seen.cycles).ln()))
            .sum()
    };
    // Known cores overlap the innermost terms and add the rest: none on Sandy Bridge, all on Zen 2.
    let with_overlapping = |terms: usize| {
        let mut machine = start.clone();
        machine.loads_overlap = terms > 0;
        for (level, cache) in machine.caches.iter_mut().enumerate() {
            cache.link.overlaps = terms > level + 1;
            cache.link.duplex = false;
            cache.link.evict = cache.link.load / 2.0;
            cache.link.exposed = if cache.link.overlaps {
                cache.link.exposed.max(LEAST_EXPOSED_BEYOND_L2)
            } else {
                0.0
            };
        }
        descend(machine, &figures, error)
    };
    let mut best = with_overlapping(links + 1);
    // A single serial term would have nothing to add to.
    for candidate in (0..links).rev().map(with_overlapping) {
        if candidate.1 * TIE < best.1 {
            best = candidate;
        }
    }
    // Memory takes one direction at a time.
    for level in 0..links - 1 {
        let mut machine = best.0.clone();
        let feeds_victim = machine
            .caches
            .get(level + 1)
            .is_some_and(|outer| outer.victim);
        let link = &mut machine.caches[level].link;
        link.load += if feeds_victim { link.evict } else { 0.0 };
        (link.evict, link.duplex) = (link.load, true);
        let candidate = descend(machine, &figures, error);
        if candidate.1 <= best.1 * TIE {
            best = candidate;
        }
    }
    round_off(best.0, &figures)
}

/// A machine near `start`, with the same terms overlapping, that has less `error`.
pub fn adjust(start: &Machine, error: impl Fn(&Machine) -> f64) -> Machine {
    use Figure::*;
    let mut figures = vec![
        TeamSlowdown,
        PrefetchInRows,
        PrefetchInStrips,
        Preload,
        Crowding,
        IssueWidth,
        Bandwidth,
    ];
    figures.extend(Figure::of_links(start));
    figures.extend(
        start
            .caches
            .len()
            .checked_sub(1)
            .filter(|&last| last > 0)
            .map(Usable),
    );
    let strain = |machine: &Machine| -> f64 {
        figures
            .iter()
            .map(|figure| {
                figure
                    .distance(figure.get(start), figure.get(machine))
                    .powi(2)
            })
            .sum()
    };
    let (machine, _) = descend(start.clone(), &figures, |machine| {
        error(machine) + INERTIA * strain(machine)
    });
    round_off(machine, &figures)
}

fn round_off(mut machine: Machine, figures: &[Figure]) -> Machine {
    for figure in figures {
        let value = figure.get(&machine);
        figure.set(&mut machine, rounded((value * 1e3).round() / 1e3));
    }
    machine
        .memory
        .bandwidth_gb
        .iter_mut()
        .for_each(|gb| *gb = rounded(*gb));
    machine
}

/// Moves one figure at a time, in ever finer steps, for as long as that helps. Returns the error too.
fn descend(
    mut machine: Machine,
    figures: &[Figure],
    error: impl Fn(&Machine) -> f64,
) -> (Machine, f64) {
    let mut least = error(&machine);
    for step in STEPS {
        for _ in 0..MAX_SWEEPS {
            let before = least;
            for (&figure, step) in figures
                .iter()
                .flat_map(|figure| [(figure, step), (figure, -step)])
            {
                let value = figure.get(&machine);
                figure.set(&mut machine, figure.moved(value, step));
                if figure.get(&machine) == value {
                    continue;
                }
                match error(&machine) {
                    lower if lower < least => least = lower,
                    _ => figure.set(&mut machine, value),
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
pub fn loss(log_error: f64) -> f64 {
    const SMALL: f64 = 0.1;
    log_error.hypot(SMALL) - SMALL
}

#[cfg(test)]
mod tests {
    use stencilc_compiler::machine::Isa;

    use super::*;

    /// What an exact clock would see of various loops on `machine`.
    fn observations(machine: &Machine) -> Vec<Observation> {
        let mut all = Vec::new();
        for level in 1..=3 {
            for (loaded, evicted) in [(2.0, 0.0), (2.0, 1.0), (4.0, 1.0)] {
                for (t_ol, t_nol) in [(2.0, 2.0), (30.0, 4.0), (10.0, 20.0)] {
                    let mut traffic = vec![Traffic::default(); 3];
                    traffic[..level].fill(Traffic {
                        loaded,
                        evicted,
                        ..Traffic::default()
                    });
                    let in_core = InCore { t_ol, t_nol };
                    all.push(Observation {
                        cycles: Ecm::new(in_core, &traffic, machine).total(),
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
                    (predicted.cycles / seen.cycles - 1.0).abs() < 0.05,
                    "{} for {}",
                    predicted.cycles,
                    seen.cycles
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
