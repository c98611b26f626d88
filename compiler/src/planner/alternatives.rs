//! The plans that came next. Only `explain` and `--tune` want them, so they are ranked on demand.

use super::choice::Choice;
use crate::machine::Cycles;
use crate::model::Model;
use crate::plan::Plan;

const MOST_RUNNERS_UP: usize = 8;

/// The values that each part of a segment's plan could have taken.
#[derive(Clone, Debug)]
pub struct Alternatives {
    pub(super) lists: Vec<Vec<Choice>>,
}

impl Alternatives {
    /// The best plans that differ from the winner in one part, the fastest first.
    pub fn runners_up(&self, winner: &Plan, model: &Model) -> Vec<Plan> {
        let lists = self.lists.iter();
        let mut losers: Vec<_> = lists
            .filter_map(|list| runner_up(list, winner, model))
            .collect();
        losers.sort_by(|(_, a), (_, b)| a.total_cmp(b));
        losers.truncate(MOST_RUNNERS_UP);
        losers.into_iter().map(|(plan, _)| plan).collect()
    }
}

/// The best plan that has another value of this list, if there is one.
fn runner_up(list: &[Choice], winner: &Plan, model: &Model) -> Option<(Plan, Cycles)> {
    let mut best = None::<(Plan, Cycles)>;
    for choice in list.iter().filter(|choice| !choice.is_in(winner)) {
        let mut plan = winner.clone();
        plan.notes.clear();
        choice.apply(&mut plan);
        let cycles = model.cautious_estimate(&plan);
        if best.as_ref().is_none_or(|(_, least)| cycles < *least) {
            best = Some((plan, cycles));
        }
    }
    best
}
