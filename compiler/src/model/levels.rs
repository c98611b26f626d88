//! The lines that cross a link, given what each loop of a plan needs of the cache inside it.
//!
//! Each loop of a nest reuses lines that its last turn has loaded, if the cache holds what came between. So a plan's
//! traffic is a staircase over the size of the cache. A 2D Jacobi sweep over 1000 by 1000 doubles has these steps:
//!
//! | The cache holds | `needs` | `loaded` | `evicted` |
//! |---|---|---|---|
//! | Nothing | 0 | 4 | 1 |
//! | Four rows | 32 kB | 2 | 1 |
//! | Both arrays | 16 MB | 0 | 0 |

use super::ecm::Traffic;
use crate::machine::{Bytes, Cycles, Lines, Machine};

const LINES_IN_A_PAGE: f64 = 64.0;
/// Subtraction leaves a trace below this where a cache holds everything.
const ROUNDING: Lines = Lines(1e-9);

/// One step of the staircase: the lines of a unit of work if a cache holds `needs`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReuseLevel {
    pub needs: Bytes,
    pub loaded: Lines,
    pub evicted: Lines,
}

impl ReuseLevel {
    /// This part of its traffic.
    pub fn scaled(self, part: f64) -> ReuseLevel {
        ReuseLevel {
            needs: self.needs,
            loaded: self.loaded * part,
            evicted: self.evicted * part,
        }
    }
}

/// How much may come between two uses of a line in a cache. Between the two sizes, hits fade with the logarithm.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Up to this, every reuse hits.
    all_hit: Bytes,
    /// From this on, none does.
    none_hit: Bytes,
}

impl Capacity {
    /// What one of `threads` threads has of a cache, where 0 is L1.
    pub fn of(machine: &Machine, cache: usize, threads: usize) -> Capacity {
        let share = machine.share(cache, threads);
        if let Some(part) = machine.assumptions.perfect_cache {
            return Capacity::exactly(part * share);
        }
        // The lines in a set vary about their mean, the ways, by its square root.
        let ways = machine.caches[cache].ways as f64;
        let whole = 1.0 - machine.fitted.set_unevenness / ways.sqrt();
        let mut all_hit = whole.max(machine.fitted.least_whole_cache) * share;
        if cache > machine.private_cache() {
            all_hit = machine.fitted.safe_part_of_a_shared_cache * all_hit;
        }
        Capacity {
            all_hit,
            none_hit: machine.fitted.cache_lingering * share,
        }
    }

    /// With no fading.
    pub fn exactly(size: Bytes) -> Capacity {
        Capacity {
            all_hit: size,
            none_hit: size,
        }
    }

    /// The part of the reuses that hit, if so much comes between.
    pub fn hits(self, between: Bytes) -> f64 {
        if between <= self.all_hit {
            1.0
        } else if between >= self.none_hit {
            0.0
        } else {
            (self.none_hit / between).ln() / (self.none_hit / self.all_hit).ln()
        }
    }
}

/// The traffic beyond a cache. `levels` go from the innermost loop outwards, and the first needs nothing.
pub fn traffic(levels: &[ReuseLevel], capacity: Capacity) -> Traffic {
    let Some((&innermost, outer)) = levels.split_first() else {
        return Traffic::default();
    };
    let mut loaded = innermost.loaded;
    let mut evicted = innermost.evicted;
    let mut inner = innermost;
    let mut hits = 1.0_f64;
    for level in outer {
        // A loop finds no more of its lines than the loops inside it do.
        hits = hits.min(capacity.hits(level.needs));
        if hits <= 0.0 {
            break;
        }
        // It saves its step of the staircase, which never rises, as far as it hits.
        let step = ReuseLevel {
            needs: level.needs,
            loaded: level.loaded.min(inner.loaded),
            evicted: level.evicted.min(inner.evicted),
        };
        loaded -= hits * (inner.loaded - step.loaded);
        evicted -= hits * (inner.evicted - step.evicted);
        inner = step;
    }
    let clean = |lines: Lines| if lines < ROUNDING { Lines::ZERO } else { lines };
    Traffic {
        loaded: clean(loaded),
        evicted: clean(evicted),
        ..Traffic::default()
    }
}

/// The time of TLB misses for a unit of work. The TLB is one more cache, whose lines are pages.
pub fn page_misses(levels: &[ReuseLevel], machine: &Machine) -> Cycles {
    let reach = Bytes(machine.tlb.reach_bytes as f64);
    let capacity = Capacity {
        all_hit: reach / 2.0,
        none_hit: 2.0 * reach,
    };
    let pages = traffic(levels, capacity).loaded / Lines(LINES_IN_A_PAGE);
    pages * machine.fitted.page_miss_in_a_stream * Cycles(machine.tlb.miss)
}
