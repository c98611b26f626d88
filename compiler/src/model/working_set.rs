//! What must stay in a cache for a segment to find its data there again. The segments of a step share the caches.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::{Control, Flow};
use crate::program::Program;
use crate::schedule::{Schedule, Slot};

/// In buffers that have a point at each of the segment's places.
#[derive(Clone, Copy, Debug)]
pub struct WorkingSet {
    /// From one pass to the next in a row.
    pub of_a_pass: f64,
    /// From one turn of the loop round the segment to the next. `None` if it is the whole step, and nothing comes
    /// between its passes.
    pub of_its_loop: Option<f64>,
}

/// One for each segment.
pub(super) fn working_sets(
    program: &Program,
    flow: &Flow,
    schedules: &[&Schedule],
) -> Vec<WorkingSet> {
    let mut census = SegmentSets {
        schedules,
        touched: Vec::new(),
        sets: Vec::new(),
    };
    for schedule in schedules {
        let touched = touched_slots(schedule, program);
        let weights = touched.iter().map(|&slot| weight(schedule, slot, schedule));
        census.sets.push(WorkingSet {
            of_a_pass: weights.sum(),
            of_its_loop: None,
        });
        census.touched.push(touched);
    }
    // The step is the outermost loop.
    if let Flow::Structured { body, .. } = flow {
        census.measure_loop(body);
    }
    census.sets
}

/// A slot of `holder` in the units of the [`WorkingSet`] of `user`. A buffer on a finer grid counts for nothing: a coarse
/// level finds what was last written in the cache, however much came before.
fn weight(holder: &Schedule, slot: Slot, user: &Schedule) -> f64 {
    let class = holder.ghosts_of(slot);
    let share = class.span.volume() / user.grid.volume();
    if share < 2.0 {
        share * class.weight(user.precision)
    } else {
        0.0
    }
}

/// The slots over all axes that a segment reads, writes or renames.
fn touched_slots(schedule: &Schedule, program: &Program) -> FxHashSet<Slot> {
    let buffers = schedule.buffers.iter();
    let changed = buffers.filter(|(_, buffer)| buffer.changes && buffer.is_used);
    schedule
        .accessed()
        .chain(changed.map(|(slot, _)| slot))
        .filter(|&slot| schedule.buffers[slot].axes == program.grid.has_axes())
        .collect()
}

/// Each list has an entry for each segment.
struct SegmentSets<'a> {
    schedules: &'a [&'a Schedule],
    touched: Vec<FxHashSet<Slot>>,
    sets: Vec<WorkingSet>,
}

impl SegmentSets<'_> {
    /// Fills in `of_its_loop` for the segments whose innermost loop this is. Returns all segments of its body.
    fn measure_loop(&mut self, body: &[Control]) -> Vec<usize> {
        let segments = self.segments_in(body);
        let mut in_loop = FxHashSet::default();
        for &segment in &segments {
            in_loop.extend(self.touched[segment].iter().copied());
        }
        // The answer depends only on a segment's grid.
        let mut by_grid = FxHashMap::default();
        for &segment in &segments {
            if self.sets[segment].of_its_loop.is_some() {
                continue;
            }
            let user = self.schedules[segment];
            // Spares and dead locals share memory, so the loop needs only what its fullest segment holds.
            let fullest = *by_grid.entry(user.grid).or_insert_with(|| {
                let held = segments
                    .iter()
                    .map(|&other| self.held(other, &in_loop, user));
                held.fold(0.0, f64::max)
            });
            self.sets[segment].of_its_loop = Some(fullest);
        }
        segments
    }

    /// While `segment` runs: the buffers that it touches, and the live ones that the rest of its loop does.
    fn held(&self, segment: usize, in_loop: &FxHashSet<Slot>, user: &Schedule) -> f64 {
        let holder = self.schedules[segment];
        let mut sum = 0.0;
        for (slot, buffer) in holder.buffers.iter() {
            if self.touched[segment].contains(&slot) || (buffer.live && in_loop.contains(&slot)) {
                sum += weight(holder, slot, user);
            }
        }
        sum
    }

    /// Inner loops are measured on the way.
    fn segments_in(&mut self, body: &[Control]) -> Vec<usize> {
        let mut segments = Vec::new();
        stacker::maybe_grow(128 << 10, 4 << 20, || {
            for control in body {
                match control {
                    Control::Once(run) | Control::Repeat { run, .. } => {
                        segments.extend(run.segment);
                        segments.extend(run.splice.map(|splice| splice.segment));
                    }
                    Control::Loop { body, .. } => segments.extend(self.measure_loop(body)),
                    Control::If {
                        then, otherwise, ..
                    } => {
                        segments.extend(self.segments_in(then));
                        segments.extend(self.segments_in(otherwise));
                    }
                    Control::Leave { .. } => {}
                }
            }
        });
        segments
    }
}
