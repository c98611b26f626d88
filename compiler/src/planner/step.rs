//! Plans the segments of a step together: they agree on how threads share the grid, and the heavy ones get the time.

use super::asked::Asked;
use super::choice::Choice;
use super::choices::{SegmentChoices, StepChoices};
use super::notes::add_limits;
use super::search::{Ranking, Search};
use super::teams::suited_to;
use crate::machine::Cycles;
use crate::model::{Geometry, Model};
use crate::plan::Request;
use crate::region::AXES;

/// A segment with less than this share of a step's time gets a quick search.
const LIGHT: f64 = 0.2;
const ONE_THREAD: Choice = Choice::Split {
    parts: [1; AXES],
    workers: 1,
};

/// One ranking for each model. The request applies to all.
pub fn choose(request: &Request, models: &[Model]) -> Result<Vec<Ranking>, String> {
    choose_among(request, models, models)
}

/// The same for one of several programs that hand buffers to each other, and so need one grid of ranks. `all` has the
/// models of them all.
pub fn choose_among(
    request: &Request,
    models: &[Model],
    all: &[Model],
) -> Result<Vec<Ranking>, String> {
    let step = StepChoices::new(Asked::new(request, &models[0])?, models, all)?;
    let mut choices = Vec::new();
    for model in models {
        choices.push(SegmentChoices::new(&step, model));
    }
    let shares_of_time = if models.len() > 1 {
        agree_on_a_split(&step.splits, models, &mut choices)
    } else {
        vec![1.0]
    };
    let mut rankings = Vec::new();
    for (segment, model) in models.iter().enumerate() {
        for split in &mut choices[segment].splits {
            *split = suited_to(model, *split);
        }
        let is_light = shares_of_time[segment] < LIGHT;
        rankings.push(rank(request, model, &choices[segment], is_light));
    }
    Ok(rankings)
}

fn rank(request: &Request, model: &Model, choices: &SegmentChoices, is_light: bool) -> Ranking {
    let mut search = Search::new(model, choices);
    if is_light {
        search.quickly();
    } else {
        search.thoroughly();
    }
    let mut ranking = search.ranking();
    let mut notes = choices.notes.clone();
    if !request.is_for_the_interpreter() {
        let plan = &ranking.plan;
        add_limits(plan, request, model, &mut notes);
        choices
            .traversal
            .add_limits(plan, request, model, &mut notes);
    }
    ranking.plan.notes = notes;
    ranking
}

/// Leaves the segments whose data stays in the cores' caches the one split that serves them best together. Under any
/// other, each pass would fetch its lines from another core. Gives each segment's rough share of a step's time.
fn agree_on_a_split(
    splits: &[Choice],
    models: &[Model],
    choices: &mut [SegmentChoices],
) -> Vec<f64> {
    let volumes = models.iter().map(|model| model.schedule.grid.volume());
    let largest = volumes.fold(0.0, f64::max);
    let mut segments = Vec::new();
    for (model, choices) in models.iter().zip(&*choices) {
        segments.push(SplitCosts::new(splits, model, choices, largest));
    }
    let step_cycles =
        |agreed: Choice| -> Cycles { segments.iter().map(|segment| segment.least(agreed)).sum() };
    let (agreed, total) = splits
        .iter()
        .map(|&split| (split, step_cycles(split)))
        .min_by(|(_, a), (_, b)| a.total_cmp(b))
        .expect("there is a split");

    let mut shares = Vec::new();
    for (segment, choices) in segments.iter().zip(choices) {
        choices.splits = segment.allowed(agreed);
        shares.push(segment.least(agreed) / total);
    }
    shares
}

/// What each split roughly costs one segment.
struct SplitCosts<'a> {
    splits: &'a [Choice],
    /// For each split, of all the segment's passes in a step.
    cycles: Vec<Cycles>,
    /// Whether its data stays in the cores' caches, with as many threads as may be used.
    is_bound: bool,
    /// Whether it may still run on one thread when it is bound.
    may_run_alone: bool,
}

impl<'a> SplitCosts<'a> {
    /// `largest` is the volume of the step's largest grid.
    fn new(
        splits: &'a [Choice],
        model: &Model,
        choices: &SegmentChoices,
        largest: f64,
    ) -> SplitCosts<'a> {
        let mut plan = choices.first_plan();
        let task = Geometry::untiled(&plan, model.schedule).task;
        let mut cycles = Vec::new();
        for &split in splits {
            // With plain code, and the time block that spares the most barriers.
            suited_to(model, split).apply(&mut plan);
            let mut of_a_pass = Cycles::INFINITY;
            for time_block in choices.time_blocks() {
                time_block.apply(&mut plan);
                of_a_pass = of_a_pass.min(model.cautious_estimate(&plan));
            }
            cycles.push(of_a_pass * model.schedule.passes.most_in_a_step);
        }
        let sweeps = model.schedule.sweeps.values();
        let touched: f64 = sweeps.map(|sweep| sweep.region.volume()).sum();
        let touched = if model.schedule.kind.is_direct() {
            0.0
        } else {
            touched
        };
        SplitCosts {
            splits,
            cycles,
            is_bound: model.stays_in_core(task.iter().product()),
            may_run_alone: touched < model.machine.fitted.narrow_segment * largest
                && splits.contains(&ONE_THREAD),
        }
    }

    /// The splits that the segment may have once the step has agreed on one.
    fn allowed(&self, agreed: Choice) -> Vec<Choice> {
        if !self.is_bound {
            self.splits.to_vec()
        } else if self.may_run_alone && agreed != ONE_THREAD {
            vec![agreed, ONE_THREAD]
        } else {
            vec![agreed]
        }
    }

    /// With the best of those.
    fn least(&self, agreed: Choice) -> Cycles {
        let allowed = self.allowed(agreed);
        let mut least = Cycles::INFINITY;
        for (split, &cycles) in self.splits.iter().zip(&self.cycles) {
            if allowed.contains(split) {
                least = least.min(cycles);
            }
        }
        least
    }
}
