//! Ranks the plans of one segment.
//!
//! There are too many combinations of all lists. So the lists that only pay together are tried in combination, a few at
//! a time, and a coordinate descent does the rest: it tries each value of one list while the others keep theirs.

use super::alternatives::Alternatives;
use super::choice::Choice;
use super::choices::SegmentChoices;
use super::teams::most_compact;
use crate::machine::Cycles;
use crate::model::{Model, Prediction};
use crate::plan::Plan;

/// The most tilings that a thorough and a quick search try, for a segment of up to `CHEAP_SWEEPS`.
const MAX_COMBINATIONS: usize = 2000;
const QUICK_COMBINATIONS: usize = 100;
/// An estimate takes longer with more sweeps, so fewer are made.
const CHEAP_SWEEPS: usize = 8;
/// No list is longer, so none has a greater factor.
const LONGEST_LIST: usize = 16;
/// Of a coordinate descent.
const MOST_ROUNDS: usize = 3;

pub struct Ranking {
    pub plan: Plan,
    pub prediction: Prediction,
    pub alternatives: Alternatives,
}

#[derive(Clone)]
pub struct Search<'a> {
    model: &'a Model<'a>,
    choices: &'a SegmentChoices,
    best: Plan,
    /// The estimate of `best`.
    cycles: Cycles,
}

impl<'a> Search<'a> {
    pub fn new(model: &'a Model<'a>, choices: &'a SegmentChoices) -> Search<'a> {
        let best = choices.first_plan();
        Search {
            model,
            choices,
            cycles: model.cautious_estimate(&best),
            best,
        }
    }

    pub fn thoroughly(&mut self) {
        let choices = self.choices;
        self.try_tilings(&choices.tiling, MAX_COMBINATIONS);
        // The first split makes slabs. On many threads those are thin, and their best tiling suits no other split.
        if let Some(compact) = most_compact(&choices.splits, self.model.schedule.grid.hi) {
            let mut branch = self.forced(&[compact]);
            branch.try_tilings(&choices.tiling, MAX_COMBINATIONS);
            self.keep_if_better(&branch.best, branch.cycles);
        }
        self.try_list(&choices.shuffles);

        let mut unshaped = self.best.clone();
        self.try_combinations(unshaped.clone(), &choices.kernel, 1);
        // A register block or a strip may pay only in a tile that is thicker than the best so far.
        if let Some(thick) = choices.thick_tile {
            unshaped.tile = thick;
            self.try_combinations(unshaped, &choices.kernel, 1);
        }
        self.try_each_list();

        // Memory hid the kernel's shape so far, and the shape moves the best tiling.
        let shaped = self.clone();
        for &preload in &choices.preloads {
            let mut branch = shaped.forced(&[preload]);
            branch.try_tilings(&choices.tiling, MAX_COMBINATIONS);
            self.finish_branch(branch);

            // Streaming stores leave a time block nothing to reuse.
            for &stores in &choices.stores[1..] {
                let mut branch = shaped.forced(&[preload, stores, choices.time_blocks()[0]]);
                branch.try_tilings(&choices.tiling[1..], QUICK_COMBINATIONS);
                self.finish_branch(branch);
            }
        }
    }

    /// For a segment that takes little of the time.
    pub fn quickly(&mut self) {
        let choices = self.choices;
        self.try_tilings(&choices.tiling, QUICK_COMBINATIONS);
        self.try_each_list();
        self.try_list(&choices.stores);
    }

    /// Descends from the branch's plan, and keeps the result if it is the best so far.
    fn finish_branch(&mut self, mut branch: Search) {
        for _ in 0..MOST_ROUNDS {
            if !branch.try_each_list() {
                break;
            }
        }
        self.keep_if_better(&branch.best, branch.cycles);
    }

    /// A search that goes on from the best plan with these values, even if that is worse.
    fn forced(&self, choices: &[Choice]) -> Search<'a> {
        let mut branch = self.clone();
        for choice in choices {
            choice.apply(&mut branch.best);
        }
        branch.cycles = self.model.cautious_estimate(&branch.best);
        branch
    }

    fn keep_if_better(&mut self, plan: &Plan, cycles: Cycles) {
        if cycles < self.cycles * (1.0 - self.model.machine.fitted.plan_margin) {
            self.best = plan.clone();
            self.cycles = cycles;
        }
    }

    fn try_plan(&mut self, plan: &Plan) {
        self.keep_if_better(plan, self.model.cautious_estimate(plan));
    }

    /// One round of the descent. Says whether it gained anything.
    fn try_each_list(&mut self) -> bool {
        let before = self.cycles;
        for list in self.choices.lists() {
            self.try_list(list);
        }
        self.cycles < before
    }

    fn try_list(&mut self, list: &[Choice]) {
        if list.len() == 1 {
            return;
        }
        let mut plan = self.best.clone();
        let present = list.iter().find(|choice| choice.is_in(&plan));
        for choice in list {
            if Some(choice) != present {
                choice.apply(&mut plan);
                self.try_plan(&plan);
            }
        }
    }

    /// Tries about `most` of the combinations of these lists, spread evenly.
    fn try_tilings(&mut self, lists: &[Vec<Choice>], most: usize) {
        let combinations = combinations(lists);
        let sweeps = self.model.schedule.sweeps.len();
        let cost_of_all = combinations * sweeps.div_ceil(CHEAP_SWEEPS).max(1);
        // A stride that shares a factor with the length of a list could miss some of that list's values.
        let mut stride = cost_of_all.div_ceil(most);
        while share_a_factor(stride, combinations) {
            stride += 1;
        }
        self.try_combinations(self.best.clone(), lists, stride);
    }

    /// Tries `plan` with every `stride`-th combination of these lists.
    fn try_combinations(&mut self, mut plan: Plan, lists: &[Vec<Choice>], stride: usize) {
        for number in (0..combinations(lists)).step_by(stride) {
            // The number has a digit for each list, and the last list's is the lowest.
            let mut digits = number;
            for list in lists.iter().rev() {
                list[digits % list.len()].apply(&mut plan);
                digits /= list.len();
            }
            self.try_plan(&plan);
        }
    }

    pub fn ranking(mut self) -> Ranking {
        let choices = self.choices;
        self.try_list(&choices.tailoring);
        let lists = choices.all_lists().filter(|list| list.len() > 1);
        Ranking {
            prediction: self.model.predict(&self.best),
            plan: self.best,
            alternatives: Alternatives {
                lists: lists.map(|list| list.to_vec()).collect(),
            },
        }
    }
}

fn combinations(lists: &[Vec<Choice>]) -> usize {
    lists.iter().map(Vec::len).product()
}

fn share_a_factor(stride: usize, combinations: usize) -> bool {
    (2..=LONGEST_LIST).any(|n| stride.is_multiple_of(n) && combinations.is_multiple_of(n))
}
