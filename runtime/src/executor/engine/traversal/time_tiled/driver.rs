//! Phase by phase, task by task and tile by tile, runs each sweep of each pass.

use std::ops::Range;
use std::time::{Duration, Instant};

use stencilc_compiler::program::{Real, is_due};
use stencilc_compiler::region::Region;
use stencilc_compiler::traversal::Piece;
use stencilc_compiler::traversal::time_tiled::{Task, TimeTiling};

use super::preload::Preloader;
use crate::executor::engine::context::SweepContext;
use crate::executor::engine::launch::Launch;
use crate::executor::engine::worker::Worker;
use crate::threads::Member;

/// What one worker keeps from task to task, so that none allocates.
#[derive(Default)]
pub struct TileMemory {
    /// The indices of the present task's pieces that run in this time block.
    due: Vec<usize>,
    preloader: Preloader,
    /// The time at work on tasks that were timed, since it was last taken.
    pub busy: Duration,
}

/// A task goes to the same worker in every time block, and so stays in its caches.
///
/// # Safety
/// `tiling` is one of the launch's segment whose bounds have been checked, and the phases before these are done. Only the members of this round use the site's
/// buffers, and each does this.
pub unsafe fn run_phases<T: Real>(
    launch: &Launch,
    tiling: &TimeTiling,
    phases: Range<usize>,
    is_timed: bool,
    member: &Member,
    worker: &mut Worker,
    memory: &mut TileMemory,
) {
    if worker.totals.is_empty() {
        launch.start_totals(&mut worker.totals);
    }
    for (index, tasks) in tiling.phases[phases].iter().enumerate() {
        // A barrier fails if another worker has panicked.
        if index > 0 && !member.barrier() {
            return;
        }
        let start = is_timed.then(Instant::now);
        for task in tasks.iter().skip(member.index).step_by(member.count) {
            // SAFETY: the tasks of a phase are independent, each goes to one worker, and barriers part the phases.
            unsafe { run_task::<T>(launch, tiling, task, worker, memory) };
        }
        if let Some(start) = start {
            memory.busy += start.elapsed();
        }
    }
}

/// # Safety
/// The task is of such a tiling, all earlier phases are done, and other threads run only tasks of its phase.
unsafe fn run_task<T: Real>(
    launch: &Launch,
    tiling: &TimeTiling,
    task: &Task,
    worker: &mut Worker,
    memory: &mut TileMemory,
) {
    let TileMemory { due, preloader, .. } = memory;
    find_due_pieces(launch, task, due);
    if due.is_empty() {
        return;
    }
    worker.ring_buffers.forget();
    let pieces = due.iter().map(|&index| &task.pieces[index]);
    if !launch.plan.preload {
        return tiling.for_each_tile(task, |tile| {
            // SAFETY: the caller's promise, and the tiles come in order.
            unsafe { run_tile::<T>(launch, pieces.clone(), tile, worker) }
        });
    }
    // A tile preloads the one after it, so each runs only once that is known. An empty one follows the last.
    let mut waiting = None;
    let mut go_on_to = |next: &Region| {
        preloader.look_at(launch, pieces.clone(), next);
        if let Some(tile) = waiting.replace(*next) {
            worker.caller.preload(|list| preloader.list(list));
            // SAFETY: the caller's promise, and the tiles come in order.
            unsafe { run_tile::<T>(launch, pieces.clone(), &tile, worker) };
        }
    };
    tiling.for_each_tile(task, &mut go_on_to);
    go_on_to(&Region::EMPTY);
}

fn find_due_pieces(launch: &Launch, task: &Task, due: &mut Vec<usize>) {
    due.clear();
    for (index, piece) in task.pieces.iter().enumerate() {
        let pass = piece.pass as usize;
        // A time block may be shorter than the plan's.
        if pass >= launch.block.passes {
            break;
        }
        // The edges in a halo are only as deep as the last sweep made them, so they never settle.
        let is_needed = launch.is_needed(pass, piece.sweep) || !piece.is_owned;
        let every = launch.schedule.sweeps[piece.sweep].every;
        if is_needed && is_due(launch.block.step(pass), every) {
            due.push(index);
        }
    }
}

/// # Safety
/// As for [`run_task`]. These are the task's pieces, in order, and its tiles before this one are done.
#[inline]
unsafe fn run_tile<'a, T: Real>(
    launch: &Launch,
    pieces: impl Iterator<Item = &'a Piece>,
    tile: &Region,
    worker: &mut Worker,
) {
    for piece in pieces {
        if let Some(region) = piece.within(tile, &launch.schedule.sweeps[piece.sweep]) {
            // SAFETY: the tiling puts this after all that it depends on, and away from the other tasks.
            unsafe { worker.sweep::<T>(&SweepContext::new(launch, piece, None), &region) };
        }
    }
}
