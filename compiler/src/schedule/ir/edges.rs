//! Finds when the points that a statement leaves alone need no carrying over.
//!
//! Fixed edges pass from buffer to buffer, and after a few steps every buffer has them. A sketch of each buffer tells
//! when. The runtime keeps the sketches of its own buffers, and the model plays passes until they repeat.
//!
//! Say that a step writes the interior of `u` into a spare buffer, and the two then trade places. The first step copies
//! the edges, which gives the spare the origin of `u`. From then on the two differ only in the interior, which each step
//! overwrites, so no later step copies anything.

use cranelift_entity::{EntityRef, PrimaryMap};

use super::handles::{Slot, SweepId};
use super::sweeps::{Schedule, Work};
use crate::region::Region;

/// The model gives up after so many, and counts every sweep.
const MAX_PASSES: u64 = 32;

/// Outside `changed`, the buffer equals every other one of the same `origin`.
#[derive(Clone, Copy, PartialEq)]
struct Sketch {
    origin: usize,
    changed: Region,
}

/// A sketch of each of some buffers, which go by number.
#[derive(Clone)]
pub struct Edges {
    sketches: Vec<Sketch>,
    /// How many have been named so far.
    origins: usize,
}

impl Edges {
    pub fn new(buffers: usize) -> Edges {
        let sketches = (0..buffers)
            .map(|origin| Sketch {
                origin,
                changed: Region::EMPTY,
            })
            .collect();
        Edges {
            sketches,
            origins: buffers,
        }
    }

    /// The buffer may hold anything.
    pub fn forget(&mut self, buffer: usize) {
        self.sketches[buffer] = Sketch {
            origin: self.origins,
            changed: Region::EMPTY,
        };
        self.origins += 1;
    }

    pub fn copy(&mut self, from: usize, to: usize) {
        self.sketches[to] = self.sketches[from];
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        self.sketches.swap(a, b);
    }

    /// Plays one pass, and tells `needed` of each sweep in turn whether it has an effect. `points` holds the hull of
    /// each point set's corners.
    pub fn play(
        &mut self,
        schedule: &Schedule,
        buffer_of: impl Fn(Slot) -> usize,
        points: &[Region],
        mut needed: impl FnMut(bool),
    ) {
        let whole = |slot| schedule.ghosts_of(slot).span;
        // The boxes round one hole stand together, and are judged together. This is their target, and the verdict.
        let mut judged: Option<(Slot, bool)> = None;
        for sweep in schedule.sweeps.values() {
            if let Work::Keep { from, to, hole } = sweep.work {
                let runs = match judged {
                    Some((target, runs)) if target == to => runs,
                    _ => self.keep(buffer_of(from), buffer_of(to), &hole, &whole(to)),
                };
                judged = Some((to, runs));
                needed(runs);
                continue;
            }
            judged = None;
            needed(true);
            for access in sweep.accesses.iter().filter(|access| access.writes) {
                let written = match &sweep.work {
                    // Each column may take the place of the first.
                    _ if schedule.stays_in_place(access.slot) => whole(access.slot),
                    Work::Inject { value, .. } => points[value.set],
                    Work::Evaluate(_) => whole(access.slot),
                    _ => sweep.region,
                };
                let changed = &mut self.sketches[buffer_of(access.slot)].changed;
                *changed = changed.hull(&written.intersect(&whole(access.slot)));
            }
        }
    }

    /// Whether the two may differ outside `hole`. Afterwards they do not.
    fn keep(&mut self, from: usize, to: usize, hole: &Region, grid: &Region) -> bool {
        if self.sketches[from].changed == *grid {
            self.forget(from);
        }
        let source = self.sketches[from];
        let target = self.sketches[to];
        self.sketches[to] = Sketch {
            origin: source.origin,
            changed: source.changed.hull(hole),
        };
        source.origin != target.origin || !hole.contains(&source.changed.hull(&target.changed))
    }

    /// Moves each sketch to the slot that its buffer becomes, and names each origin by the first slot that has it.
    fn renamed(&self, renamed: &PrimaryMap<Slot, Slot>) -> Edges {
        let mut names = vec![None; self.origins];
        let mut sketches = Vec::with_capacity(renamed.len());
        for (slot, from) in renamed.iter() {
            let mut sketch = self.sketches[from.index()];
            sketch.origin = *names[sketch.origin].get_or_insert(slot.index());
            sketches.push(sketch);
        }
        Edges {
            sketches,
            origins: renamed.len(),
        }
    }
}

impl Schedule {
    /// For each sweep, whether it is still needed once passes in a row have carried the edges to all buffers.
    pub fn lasting_sweeps(&self, points: &[Region]) -> PrimaryMap<SweepId, bool> {
        let mut edges = Edges::new(self.buffers.len());
        for _ in 0..MAX_PASSES {
            let before = edges.sketches.clone();
            let mut needed = PrimaryMap::new();
            edges.play(self, Slot::index, points, |runs| {
                needed.push(runs);
            });
            edges = edges.renamed(&self.renamed);
            if edges.sketches == before {
                return needed;
            }
        }
        self.sweeps.keys().map(|_| true).collect()
    }
}
