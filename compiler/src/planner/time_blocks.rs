//! The lengths that a segment's time block may have.

use super::choice::{Choice, list_of};
use super::scope::SegmentScope;
use crate::region::Axis;

/// A time tiling lists each sweep of each pass of a time block for every task, so their number is limited.
const MAX_PIECES: u64 = 1 << 19;
const MAX_TIME_BLOCK: u64 = 4096;
const TIME_BLOCKS: [u64; 12] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];

/// The most passes of a time block, and the reason.
struct Limit {
    passes: u64,
    why: &'static str,
}

impl Limit {
    /// Of two equal limits, the earlier gives the reason.
    fn lower_to(&mut self, passes: u64, why: &'static str) {
        let passes = passes.max(1);
        if passes < self.passes {
            *self = Limit { passes, why };
        }
    }
}

/// `tasks` is the most that any split has.
pub fn time_blocks(scope: SegmentScope, tasks: u64, notes: &mut Vec<String>) -> Vec<Choice> {
    let Limit { passes: most, why } = limit(scope, tasks);
    if let Some(asked) = scope.asked.request.time_block {
        if asked > most {
            notes.push(format!(
                "the time block is {most} steps and not {asked}: {why}"
            ));
        }
        return vec![Choice::TimeBlock(asked.clamp(1, most))];
    }
    // A longer one is allowed, but would never be full.
    let passes = &scope.model.schedule.passes;
    let in_a_row = passes.in_a_row.unwrap_or(most);
    let between_tests = passes.tested_every.unwrap_or(most);
    let useful = most.min(in_a_row).min(between_tests).max(1);
    let mut lengths = TIME_BLOCKS.map(|length| length.min(useful)).to_vec();
    lengths.dedup();
    list_of(lengths, Choice::TimeBlock)
}

fn limit(scope: SegmentScope, tasks: u64) -> Limit {
    let model = scope.model;
    let sweeps = model.schedule.sweeps.len().max(1) as u64;
    let mut limit = Limit {
        passes: (MAX_PIECES / tasks / sweeps).clamp(1, MAX_TIME_BLOCK),
        why: "that is the limit for this many sweeps",
    };
    for axis in Axis::all().filter(|&axis| scope.rank_grid[axis] > 1) {
        let fitting = (scope.part[axis] as f64 / model.halo[axis]) as u64;
        limit.lower_to(fitting, "a halo can be no deeper than a rank's part");
    }
    if model.schedule.kind.is_direct() {
        limit.lower_to(1, "work off the grid has no tiles");
    }
    // A run may have more steps than the program says, but a loop in a step has its passes.
    if let Some(in_a_row) = model.schedule.passes.in_a_row
        && !model.is_whole_step()
    {
        let why = "no more passes follow each other without a reduction or a branch";
        limit.lower_to(in_a_row, why);
    }
    limit
}
