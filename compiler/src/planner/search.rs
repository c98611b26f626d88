//! Ranks the plans of one segment.

use super::choice::Choice;
use super::choices::Choices;
use crate::machine::{Cycles, Seconds};
use crate::model::{Model, Prediction};
use crate::plan::Plan;

/// A later value in a list wins only by more than this, so that ties go to the earlier, safer one.
const MARGIN: f64 = 0.008;
/// The most tilings that are tried in all combinations, for a program of one sweep.
const MAX_COMBINATIONS: usize = 2000;
const QUICK_COMBINATIONS: usize = 100;
const MOST_ROUNDS: usize = 3;
const ALTERNATIVES: usize = 8;

pub struct Ranking {
    pub plan: Plan,
    pub prediction: Prediction,
    /// The best plans that differ from the winner in one part, with the seconds of a pass.
    pub alternatives: Vec<(Plan, Seconds)>,
}

pub struct Search<'a> {
    model: &'a Model<'a>,
    choices: &'a Choices,
    best: Plan,
    cycles: Cycles,
}

impl<'a> Search<'a> {
    pub fn new(model: &'a Model<'a>, choices: &'a Choices) -> Search<'a> {
        Search::from(choices.start(), model, choices)
    }

    fn from(start: Plan, model: &'a Model<'a>, choices: &'a Choices) -> Search<'a> {
        Search {
            model,
            choices,
            cycles: model.estimate(&start),
            best: start,
        }
    }

    /// Tries the lists of a kind in all combinations, and then one at a time until nothing gains.
    pub fn thoroughly(&mut self) {
        let Choices {
            kernel,
            tiling,
            thick_tile,
            ..
        } = self.choices;
        let stride = self.stride(MAX_COMBINATIONS);
        self.try_together(tiling, stride);
        self.try_each(&self.choices.shuffles);
        // A register block or a strip may pay only in a tile that is thicker than the best so far.
        let mut thin = self.best.clone();
        self.try_together(kernel, 1);
        if let Some(thick) = *thick_tile {
            thin.tile = thick;
            self.try_together_from(thin, kernel, 1);
        }
        self.try_each_list();
        // Memory hid the kernel's shape so far, and the shape moves the best tiling.
        let shaped = self.best.clone();
        for preload in &self.choices.preloads {
            let mut start = shaped.clone();
            preload.apply(&mut start);
            let mut own = Search::from(start, self.model, self.choices);
            own.try_together(tiling, stride);
            (0..MOST_ROUNDS)
                .take_while(|_| own.try_each_list())
                .for_each(drop);
            self.offer(&own.best);
        }
    }

    /// For a segment that takes little of the time.
    pub fn quickly(&mut self) {
        self.try_together(&self.choices.tiling, self.stride(QUICK_COMBINATIONS));
        self.try_each_list();
    }

    /// A stride that is prime to every list's length samples the tilings evenly.
    fn stride(&self, most: usize) -> usize {
        let combinations: usize = self.choices.tiling.iter().map(Vec::len).product();
        let wanted =
            (combinations * self.model.schedule.sweeps.len().div_ceil(8).max(1)).div_ceil(most);
        let is_prime_to_them = |&stride: &usize| {
            (2..=stride.min(16)).all(|d| stride % d != 0 || !combinations.is_multiple_of(d))
        };
        (wanted..).find(is_prime_to_them).unwrap_or(1)
    }

    /// Whether that gained anything.
    fn try_each_list(&mut self) -> bool {
        let before = self.cycles;
        self.choices
            .lists()
            .filter(|list| list.len() > 1)
            .for_each(|list| self.try_each(list));
        self.cycles < before
    }

    fn offer(&mut self, plan: &Plan) {
        let cycles = self.model.estimate(plan);
        if cycles < self.cycles * (1.0 - MARGIN) {
            (self.best, self.cycles) = (plan.clone(), cycles);
        }
    }

    fn try_each(&mut self, list: &[Choice]) {
        let mut plan = self.best.clone();
        for choice in list {
            choice.apply(&mut plan);
            self.offer(&plan);
        }
    }

    fn try_together(&mut self, lists: &[Vec<Choice>], stride: usize) {
        self.try_together_from(self.best.clone(), lists, stride);
    }

    /// Tries every `stride`-th combination.
    fn try_together_from(&mut self, mut plan: Plan, lists: &[Vec<Choice>], stride: usize) {
        for mut index in (0..lists.iter().map(Vec::len).product()).step_by(stride) {
            for list in lists.iter().rev() {
                list[index % list.len()].apply(&mut plan);
                index /= list.len();
            }
            self.offer(&plan);
        }
    }

    /// The best other value of each list, with its cycles.
    fn runners_up(&self) -> Vec<(Plan, Cycles)> {
        let vary = |choice: &Choice| {
            let mut plan = self.best.clone();
            choice.apply(&mut plan);
            (plan != self.best).then(|| (self.model.estimate(&plan), plan))
        };
        let best_of = |list: &Vec<Choice>| {
            list.iter()
                .filter_map(vary)
                .min_by(|a, b| a.0.total_cmp(&b.0))
        };
        let mut losers: Vec<_> = self
            .choices
            .lists()
            .filter_map(best_of)
            .map(|(cycles, plan)| (plan, cycles))
            .collect();
        losers.sort_by(|a, b| a.1.total_cmp(&b.1));
        losers.truncate(ALTERNATIVES);
        losers
    }

    pub fn ranking(self) -> Ranking {
        let prediction = self.model.predict(&self.best);
        let seconds = |cycles: Cycles| prediction.pass_time * (cycles / self.cycles);
        let alternatives = self
            .runners_up()
            .into_iter()
            .map(|(plan, cycles)| (plan, seconds(cycles)))
            .collect();
        Ranking {
            plan: self.best,
            prediction,
            alternatives,
        }
    }
}
