//! Ranks plans with the model. Nothing is timed.

use super::choices::{self, Choice};
use super::{Plan, Request, notes};
use crate::model::predict::{Model, Prediction};

/// A later value in a list wins only by more than this, so that ties go to the earlier, safer one.
const MARGIN: f64 = 0.008;
/// The model is least sure of strips, which can cost a quarter of the speed. So they must promise this much.
pub const STRIP_MARGIN: f64 = 0.15;
/// Half a streamed line may leave for memory before the next turn writes the rest, which can double the time.
const HALF_LINE_MARGIN: f64 = 1.0;
/// The most tilings that are tried in all combinations, for a program of one sweep.
const MAX_COMBINATIONS: usize = 2000;
const ALTERNATIVES: usize = 8;

pub struct Ranking {
    pub plan: Plan,
    pub prediction: Prediction,
    /// The best plans that differ from the winner in one part, with the seconds of a step.
    pub alternatives: Vec<(Plan, f64)>,
}

struct Search<'a> {
    model: &'a Model<'a>,
    best: Plan,
    cycles: f64,
    request: &'a Request,
}

impl Search<'_> {
    /// The model's cycles, marked up for what it does not know. The user's own choices are not held against a plan.
    fn estimate(&self, plan: &Plan) -> f64 {
        let Request { streaming, strip, unroll, .. } = self.request;
        // A streamed line has left the cache, which is where the next step wants it.
        let streams_in_vain = plan.streaming && plan.time_block > 1 && streaming.is_none();
        let chose_strips = plan.strip > 0 && strip.is_none();
        // Hardware prefetchers cannot follow strips.
        if streams_in_vain || chose_strips && !plan.prefetch {
            return f64::INFINITY;
        }
        let streams_half_lines = plan.streams_half_lines() && unroll.is_none();
        let mark_up = |applies: bool, margin: f64| if applies { 1.0 + margin } else { 1.0 };
        self.model.estimate(plan) * mark_up(chose_strips, STRIP_MARGIN) * mark_up(streams_half_lines, HALF_LINE_MARGIN)
    }

    fn offer(&mut self, plan: &Plan) {
        let cycles = self.estimate(plan);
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
}

pub fn choose(request: &Request, model: &Model) -> Result<Ranking, String> {
    let mut choices = choices::list(request, model)?;
    let notes = std::mem::take(&mut choices.start.notes);
    let mut search = Search { model, cycles: f64::INFINITY, best: choices.start.clone(), request };
    search.offer(&choices.start);

    // A stride that is prime to every list's length samples the combinations evenly.
    let combinations: usize = choices.tiling.iter().map(Vec::len).product();
    let wanted = (combinations * model.schedule.sweeps.len().div_ceil(8).max(1)).div_ceil(MAX_COMBINATIONS);
    let stride = (wanted..)
        .find(|&stride| (2..=stride.min(16)).all(|d| stride % d != 0 || !combinations.is_multiple_of(d)))
        .unwrap_or(1);
    search.try_together(&choices.tiling, stride);
    // A register block or a strip may pay only in a tile that is thicker than the best so far.
    let thin = search.best.clone();
    search.try_together(&choices.kernel, 1);
    if let Some(thick) = choices.thick_tile {
        search.try_together_from(Plan { tile: thick, ..thin }, &choices.kernel, 1);
    }
    let all = choices.apart.iter().chain(&choices.kernel).chain(&choices.tiling);
    let lists: Vec<_> = all.filter(|list| list.len() > 1).collect();
    for round in 0..4 {
        let before = search.cycles;
        lists.iter().for_each(|list| search.try_each(list));
        if round == 0 {
            // Memory hid the kernel's shape so far, and the shape moves the best tiling.
            search.try_together(&choices.tiling, stride);
        } else if search.cycles == before {
            break;
        }
    }

    let mut losers: Vec<(Plan, f64)> = Vec::new();
    for list in lists {
        let vary = |choice: &Choice| {
            let mut plan = search.best.clone();
            choice.apply(&mut plan);
            (search.estimate(&plan), plan)
        };
        let others = list.iter().map(vary).filter(|(cycles, plan)| *plan != search.best && cycles.is_finite());
        losers.extend(others.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(cycles, plan)| (plan, cycles)));
    }
    losers.sort_by(|a, b| a.1.total_cmp(&b.1));
    losers.truncate(ALTERNATIVES);

    let mut plan = search.best;
    let prediction = model.predict(&plan, choices.by_layers);
    let seconds = |cycles: f64| prediction.seconds_per_step * cycles / search.cycles;
    let alternatives = losers.into_iter().map(|(plan, cycles)| (plan, seconds(cycles))).collect();
    plan.notes = [notes, notes::limits(&plan, request, model)].concat();
    Ok(Ranking { plan, prediction, alternatives })
}
