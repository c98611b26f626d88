//! Says what kept a plan from going further.

use crate::model::{Geometry, Model, TraversalModel};
use crate::plan::{Plan, Request};
use crate::region::X;

pub fn limits(plan: &Plan, request: &Request, model: &Model) -> Vec<String> {
    let (program, mut notes) = (model.program, Vec::new());
    if request.is_for_the_interpreter() {
        return notes;
    }
    if request.threads > plan.workers && request.split.is_none() {
        let cores = model.machine.cores;
        let why = if plan.workers == cores {
            format!("there are {cores} cores")
        } else {
            "the grid is too small to pay for more".into()
        };
        notes.push(format!(
            "{} of {} threads are used: {why}",
            plan.workers, request.threads
        ));
    }
    if let Some(last) = program.grid.axes.last().filter(|&&last| last != X) {
        let (along, last) = (program.grid.name(X), program.grid.name(*last));
        notes.push(format!(
            "rows and vectors run along axis `{along}` in memory, because `{last}` is short"
        ));
    }
    let cuts_short = |&every: &u64| {
        every <= plan.time_block && request.time_block.is_none_or(|asked| asked > every)
    };
    if let Some(every) = model.schedule.passes.tested_every.filter(cuts_short) {
        notes.push(format!(
            "a time block ends wherever `until` is tested, which is every {every} step(s)"
        ));
    }
    let TraversalModel::TimeTiled(growth) = &model.traversal else {
        return notes;
    };
    let geometry = Geometry::time_tiled(plan, model.schedule, growth);
    for (&axis, name) in program.grid.axes.iter().zip(&program.grid.names) {
        let is_far = |access: &crate::schedule::Access| {
            let reach = access.greatest[axis].max(-access.least[axis]);
            model.schedule.buffers[access.slot].changes
                && access.touched.extent()[axis] == 1
                && 4 * reach >= model.schedule.grid.hi[axis].max(16)
        };
        if request.time_block != Some(1)
            && model
                .schedule
                .sweeps
                .values()
                .flat_map(|sweep| &sweep.accesses)
                .any(is_far)
        {
            notes.push(format!(
                "a time block cannot cut axis `{name}`: a field that changes is read at a distant fixed `{name}`"
            ));
        } else if plan.has_wedges(axis, model.schedule) && plan.time_block > 1 {
            let fitting = growth.passes_within(axis, geometry.task[axis]);
            if fitting < geometry.passes.floor() {
                notes.push(format!(
                    "the parts of axis `{name}` are narrow, so tiles advance at most {} step(s) between barriers",
                    fitting.max(1.0)
                ));
            }
        }
    }
    notes
}
