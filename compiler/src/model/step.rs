//! What the segments of a step mean for one another: they share their layouts, and the caches.

use rustc_hash::{FxHashMap, FxHashSet};

use super::scattered;
use super::segment::{Model, Shared, WorkingSet};
use crate::flow::{Control, Flow};
use crate::layout::{Held, Layout};
use crate::machine::Machine;
use crate::points::{cell, hull};
use crate::program::Program;
use crate::schedule::{Kernel, Schedule, Slot};

/// The segment that has the most operations in a step. All rows are aligned for it.
pub fn heaviest<'a>(schedules: &[&'a Schedule]) -> &'a Schedule {
    let operations = |schedule: &Schedule| {
        let of = |kernel: &Kernel| kernel.region.volume() * kernel.body.steps.len() as f64;
        schedule.kernels.iter().map(of).sum::<f64>() * schedule.passes.most_in_a_step
    };
    schedules
        .iter()
        .max_by(|a, b| operations(a).total_cmp(&operations(b)))
        .expect("a step has a segment")
}

/// One for each segment. `ranks_per_node` processes share the machine.
pub fn models<'a>(
    program: &'a Program,
    flow: &Flow,
    schedules: &[&'a Schedule],
    machine: &'a Machine,
    ranks_per_node: usize,
) -> Vec<Model<'a>> {
    let (grid, sets) = (
        &program.grid,
        program.point_sets.iter().map(|set| &set.positions),
    );
    let mut shared = Shared {
        bodies: Default::default(),
        program,
        machine,
        ranks_per_node,
        layouts: Layout::all(
            program,
            &schedules[0].ghosts,
            heaviest(schedules),
            Held::all_of,
        )
        .into(),
        tables: scattered::tables_over_time(program),
        hulls: sets
            .clone()
            .map(|positions| hull(positions, grid))
            .collect(),
        corners: sets
            .map(|positions| positions.iter().map(|&at| cell(at, grid).volume()).sum())
            .collect(),
    };
    let mut usage = Usage {
        schedules,
        touched: schedules
            .iter()
            .map(|schedule| touched_slots(schedule, program))
            .collect(),
        of_loops: vec![None; schedules.len()],
    };
    if let Flow::Structured(body) = flow {
        usage.measure_loop(body);
    }
    let model = |(segment, schedule): (usize, &&'a Schedule)| {
        let own = usage.touched[segment]
            .iter()
            .map(|&slot| weight(schedule, slot, schedule))
            .sum();
        Model::new(
            &mut shared,
            schedule,
            WorkingSet {
                own,
                of_its_loop: usage.of_loops[segment],
            },
        )
    };
    schedules.iter().enumerate().map(model).collect()
}

/// A slot of `holder` in the units of the [`WorkingSet`] of `user`. A buffer on a finer grid counts for nothing: a coarse
/// level finds what was last written in the cache, however much came before.
fn weight(holder: &Schedule, slot: Slot, user: &Schedule) -> f64 {
    Some(holder.ghosts_of(slot).region().volume() / user.grid.volume())
        .filter(|&share| share < 2.0)
        .unwrap_or(0.0)
}

/// The slots over all axes that a segment reads, writes or renames.
fn touched_slots(schedule: &Schedule, program: &Program) -> FxHashSet<Slot> {
    let accessed = schedule.accessed();
    let changed = schedule
        .buffers
        .iter()
        .filter(|(_, buffer)| buffer.changes && buffer.is_used)
        .map(|(slot, _)| slot);
    accessed
        .chain(changed)
        .filter(|&slot| schedule.buffers[slot].axes == program.grid.has_axes())
        .collect()
}

struct Usage<'a> {
    schedules: &'a [&'a Schedule],
    touched: Vec<FxHashSet<Slot>>,
    /// For each segment, the buffers of the innermost loop round it, or else of the step.
    of_loops: Vec<Option<f64>>,
}

impl Usage<'_> {
    /// Gives the segments of a loop's body, inner loops included.
    fn measure_loop(&mut self, body: &[Control]) -> Vec<usize> {
        let segments = self.segments_in(body);
        let in_loop: FxHashSet<Slot> = segments
            .iter()
            .flat_map(|&segment| &self.touched[segment])
            .copied()
            .collect();
        // Spares and dead locals share memory, so the loop needs only what its fullest segment holds.
        let held = |segment: usize, user: &Schedule| {
            let holder = self.schedules[segment];
            let buffers = holder.buffers.iter();
            let kept = buffers.filter(|(slot, own)| {
                self.touched[segment].contains(slot) || own.live && in_loop.contains(slot)
            });
            kept.map(|(slot, _)| weight(holder, slot, user))
                .sum::<f64>()
        };
        let mut by_grid = FxHashMap::default();
        for &segment in &segments {
            let user = self.schedules[segment];
            let fullest = || {
                segments
                    .iter()
                    .map(|&other| held(other, user))
                    .fold(0.0, f64::max)
            };
            self.of_loops[segment]
                .get_or_insert_with(|| *by_grid.entry(user.grid).or_insert_with(fullest));
        }
        segments
    }

    fn segments_in(&mut self, body: &[Control]) -> Vec<usize> {
        let mut segments = Vec::new();
        stacker::maybe_grow(128 << 10, 4 << 20, || {
            for control in body {
                match control {
                    Control::Once(run) | Control::Repeat { run, .. } => {
                        segments.extend(run.segment)
                    }
                    Control::Loop { body, .. } => segments.extend(self.measure_loop(body)),
                    Control::If {
                        then, otherwise, ..
                    } => [then, otherwise]
                        .into_iter()
                        .for_each(|body| segments.extend(self.segments_in(body))),
                    Control::Leave { .. } => {}
                }
            }
        });
        segments
    }
}
