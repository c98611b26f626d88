//! What the segments of a step mean for one another: they share one layout, and the caches.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::segment::{Model, Shared, WorkingSet};
use crate::flow::{Control, Flow};
use crate::layout::Layout;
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
    schedules.iter().max_by(|a, b| operations(a).total_cmp(&operations(b))).expect("a step has a segment")
}

/// One for each segment. `ranks_per_node` processes share the machine.
pub fn models<'a>(
    program: &'a Program,
    flow: &Flow,
    schedules: &[&'a Schedule],
    machine: &'a Machine,
    ranks_per_node: usize,
) -> Vec<Model<'a>> {
    let (grid, sets) = (&program.grid, program.point_sets.iter().map(|set| &set.positions));
    let shared = Shared {
        program,
        machine,
        ranks_per_node,
        layout: Rc::new(Layout::of(program, heaviest(schedules), grid.region(), grid.region())),
        hulls: sets.clone().map(|positions| hull(positions, grid)).collect(),
        corners: sets.map(|positions| positions.iter().map(|&at| cell(at, grid).volume()).sum()).collect(),
    };
    let mut usage = Usage {
        schedules,
        touched: schedules.iter().map(|schedule| touched_slots(schedule, program)).collect(),
        of_loops: vec![None; schedules.len()],
    };
    if let Flow::Structured(body) = flow {
        usage.measure_loop(body);
    }
    let model = |(segment, schedule): (usize, &&'a Schedule)| {
        let own = usage.touched[segment].len() as f64;
        Model::new(&shared, schedule, WorkingSet { own, of_its_loop: usage.of_loops[segment] })
    };
    schedules.iter().enumerate().map(model).collect()
}

/// The slots over the whole grid that a segment reads, writes or renames.
fn touched_slots(schedule: &Schedule, program: &Program) -> FxHashSet<Slot> {
    let accessed = schedule.sweeps.values().flat_map(|sweep| &sweep.accesses).map(|access| access.slot);
    let changed = schedule.buffers.iter().filter(|(_, buffer)| buffer.changes && buffer.is_used).map(|(slot, _)| slot);
    accessed.chain(changed).filter(|&slot| schedule.buffers[slot].axes == program.grid.has_axes()).collect()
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
        let in_loop: FxHashSet<Slot> = segments.iter().flat_map(|&segment| &self.touched[segment]).copied().collect();
        // Spares and dead locals share memory, so the loop needs only what its fullest segment holds.
        let held = |&segment: &usize| {
            let buffers = self.schedules[segment].buffers.iter();
            buffers
                .filter(|(slot, own)| self.touched[segment].contains(slot) || own.live && in_loop.contains(slot))
                .count()
        };
        let buffers = segments.iter().map(held).max().unwrap_or(0) as f64;
        segments.iter().for_each(|&segment| _ = self.of_loops[segment].get_or_insert(buffers));
        segments
    }

    fn segments_in(&mut self, body: &[Control]) -> Vec<usize> {
        let mut segments = Vec::new();
        stacker::maybe_grow(128 << 10, 4 << 20, || {
            for control in body {
                match control {
                    Control::Once(run) | Control::Repeat { run, .. } => segments.extend(run.segment),
                    Control::Loop { body, .. } => segments.extend(self.measure_loop(body)),
                    Control::If { then, otherwise, .. } => {
                        [then, otherwise].into_iter().for_each(|body| segments.extend(self.segments_in(body)))
                    }
                    Control::Leave { .. } => {}
                }
            }
        });
        segments
    }
}
