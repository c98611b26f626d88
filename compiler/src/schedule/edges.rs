//! Finds when the points that a statement leaves alone no longer need carrying over.
//!
//! Fixed edges pass from buffer to buffer, and after a few steps every buffer has them. This plays the steps through
//! on a sketch of the buffers, until the sketch repeats.

use super::{Schedule, Work};
use crate::region::Region;

const MAX_STEPS: u64 = 32;

/// Outside `changed`, the buffer equals every other one of the same `origin`.
#[derive(Clone, Copy, PartialEq)]
struct Sketch {
    origin: usize,
    changed: Region,
}

impl Schedule {
    /// For each sweep, the number of steps from the start of a run for which it is needed.
    /// `points` holds the hull of each point set's corners.
    pub fn steps_needed(&self, points: &[Region]) -> Vec<u64> {
        let mut sketches: Vec<_> =
            (0..self.buffers.len()).map(|origin| Sketch { origin, changed: Region::EMPTY }).collect();
        let mut needed = vec![0; self.sweeps.len()];
        for step in 1..=MAX_STEPS {
            let before = sketches.clone();
            let ran = self.play(&mut sketches, points);
            sketches = canonical(self.renamed.iter().map(|&slot| sketches[slot]).collect());
            let settled = sketches == before;
            for (needed, _) in needed.iter_mut().zip(ran).filter(|(_, ran)| *ran) {
                *needed = if settled { u64::MAX } else { step };
            }
            if settled {
                return needed;
            }
        }
        vec![u64::MAX; self.sweeps.len()]
    }

    /// Plays one step, and tells which sweeps had an effect.
    fn play(&self, sketches: &mut [Sketch], points: &[Region]) -> Vec<bool> {
        let mut ran = Vec::with_capacity(self.sweeps.len());
        // The boxes round one hole stand together, and are judged together.
        let mut judged = None;
        for sweep in &self.sweeps {
            if let Work::Keep { from, to, hole } = sweep.work {
                if judged.is_none_or(|(target, _)| target != to) {
                    let (source, target) = (sketches[from], sketches[to]);
                    let alike = source.origin == target.origin && hole.contains(&source.changed.hull(&target.changed));
                    sketches[to] = Sketch { origin: source.origin, changed: source.changed.hull(&hole) };
                    judged = Some((to, !alike));
                }
                ran.extend(judged.map(|(_, runs)| runs));
                continue;
            }
            judged = None;
            ran.push(true);
            let written = if let Work::Inject { value, .. } = &sweep.work { points[value.set] } else { sweep.region };
            for access in sweep.accesses.iter().filter(|access| access.writes) {
                sketches[access.slot].changed = sketches[access.slot].changed.hull(&written.intersect(&self.grid));
            }
        }
        ran
    }
}

/// Names each origin by the first slot that has it.
fn canonical(mut sketches: Vec<Sketch>) -> Vec<Sketch> {
    let mut names = vec![None; sketches.len()];
    for (slot, sketch) in sketches.iter_mut().enumerate() {
        sketch.origin = *names[sketch.origin].get_or_insert(slot);
    }
    sketches
}
