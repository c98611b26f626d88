//! Says what kept a plan from going further, in any traversal.

use crate::model::Model;
use crate::plan::{Plan, Request};
use crate::region::X;

pub fn add_limits(plan: &Plan, request: &Request, model: &Model, notes: &mut Vec<String>) {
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
    let grid = &model.program.grid;
    if let Some(&last) = grid.axes.last()
        && last != X
    {
        notes.push(format!(
            "rows and vectors run along axis `{}` in memory, because `{}` is short",
            grid.name(X),
            grid.name(last)
        ));
    }
    if let Some(every) = model.schedule.passes.tested_every
        && every <= plan.time_block
        && request.time_block.is_none_or(|asked| asked > every)
    {
        notes.push(format!(
            "a time block ends wherever `until` is tested, which is every {every} step(s)"
        ));
    }
}
