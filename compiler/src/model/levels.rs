//! The lines that cross a link, given what each loop of a plan needs of the cache inside it.

use super::ecm::Traffic;
use crate::machine::Machine;

const LEAST_WHOLE: f64 = 0.15;
const PAGE_LINES: f64 = 64.0;
/// A missing page also halts the prefetchers, and so costs a stream this many times what it costs one load.
const MISS_IN_A_STREAM: f64 = 2.4;
/// The share of a cache that the paper's layer conditions count on.
pub const PHI: f64 = 0.5;

/// The lines for a unit of work if a cache holds `needs` bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub needs: f64,
    pub loaded: f64,
    pub evicted: f64,
}

/// Reuse is whole up to the first of these sizes, and fades with the logarithm until the second.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub whole: f64,
    pub none: f64,
}

impl Room {
    /// What one of `threads` threads has of a cache, where 0 is L1.
    pub fn of(machine: &Machine, level: usize, threads: usize) -> Room {
        let bytes = machine.share(level, threads);
        let assumed = &machine.assumptions;
        let ways = machine.caches[level].ways as f64;
        let even = assumed.cache_fill - assumed.set_unevenness / ways.sqrt();
        Room {
            whole: even.max(LEAST_WHOLE) * bytes,
            none: assumed.cache_lingering * bytes,
        }
    }

    /// With no fading.
    pub fn exactly(bytes: f64) -> Room {
        Room {
            whole: bytes,
            none: bytes,
        }
    }

    /// The part of the reuses that hit, if so many bytes come between.
    pub fn hits(self, needs: f64) -> f64 {
        match needs {
            _ if needs <= self.whole => 1.0,
            _ if needs >= self.none => 0.0,
            _ => (self.none / needs).ln() / (self.none / self.whole).ln(),
        }
    }
}

/// The levels go from the innermost outwards.
pub fn traffic(levels: &[Level], room: Room) -> Traffic {
    let mut levels = levels.iter().copied();
    let mut last = levels.next().unwrap_or_default();
    let (mut loaded, mut evicted, mut hits) = (last.loaded, last.evicted, 1.0f64);
    for level in levels {
        hits = hits.min(room.hits(level.needs));
        if hits <= 0.0 {
            break;
        }
        let level = Level {
            loaded: level.loaded.min(last.loaded),
            evicted: level.evicted.min(last.evicted),
            ..level
        };
        loaded -= hits * (last.loaded - level.loaded);
        evicted -= hits * (last.evicted - level.evicted);
        last = level;
    }
    // Subtraction leaves a trace of rounding where a cache holds everything.
    let clean = |lines: f64| if lines < 1e-9 { 0.0 } else { lines };
    Traffic {
        loaded: clean(loaded),
        evicted: clean(evicted),
        ..Traffic::default()
    }
}

/// Their cycles for a unit of work. The TLB is one more cache, whose lines are pages.
pub fn page_misses(levels: &[Level], machine: &Machine) -> f64 {
    let reach = machine.tlb.reach_bytes as f64;
    let lines = traffic(
        levels,
        Room {
            whole: reach / 2.0,
            none: 2.0 * reach,
        },
    )
    .loaded;
    lines / PAGE_LINES * MISS_IN_A_STREAM * machine.tlb.miss
}
