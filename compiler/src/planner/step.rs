//! Plans the segments of a step together: they agree on how threads share the grid, and the heavy ones get the time.

use super::asked::Asked;
use super::choice::Choice;
use super::choices::{Choices, Common};
use super::notes;
use super::search::{Ranking, Search};
use crate::model::{Geometry, Model};
use crate::plan::Request;
use crate::region::AXES;

/// A segment with less than this share of a step's time gets a quick search.
const LIGHT: f64 = 0.2;
/// A segment that touches less than this share of the largest grid moves few lines between cores, whoever runs it.
const NARROW: f64 = 0.125;
const ALONE: Choice = Choice::Split([1; AXES], 1);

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
    let common = Common::new(Asked::new(request, &models[0])?, models, all)?;
    let mut choices: Vec<_> = models
        .iter()
        .map(|model| Choices::new(&common, model))
        .collect();
    let shares = if models.len() > 1 {
        agree(&common.splits, models, &mut choices)
    } else {
        vec![1.0]
    };
    let rank = |((model, choices), share): ((&Model, &Choices), f64)| {
        let mut search = Search::new(model, choices);
        if share < LIGHT {
            search.quickly()
        } else {
            search.thoroughly()
        }
        let mut ranking = search.ranking();
        ranking.plan.notes = [
            &choices.notes[..],
            &notes::limits(&ranking.plan, request, model),
        ]
        .concat();
        ranking
    };
    Ok(models.iter().zip(&choices).zip(shares).map(rank).collect())
}

/// Leaves the segments whose data stays in the cores' caches the one split that serves them best together. Under any
/// other, each pass would fetch its lines from another core. Gives each segment's rough share of a step's time.
fn agree(splits: &[Choice], models: &[Model], choices: &mut [Choices]) -> Vec<f64> {
    let largest = models
        .iter()
        .map(|model| model.schedule.grid.volume())
        .fold(0.0, f64::max);
    let allowed_with = |split: Choice| -> Vec<Vec<Choice>> {
        let allowed = |(model, choices): (&Model, &Choices)| match () {
            () if !stays_in_cores(model, choices) => splits.to_vec(),
            () if is_narrow(model, largest) && split != ALONE && splits.contains(&ALONE) => {
                vec![split, ALONE]
            }
            () => vec![split],
        };
        models.iter().zip(&*choices).map(allowed).collect()
    };
    let costs: Vec<Vec<(Choice, f64)>> = (models.iter().zip(&*choices))
        .map(|(model, choices)| {
            splits
                .iter()
                .map(|&split| (split, rough_cycles(model, choices, split)))
                .collect()
        })
        .collect();
    let cycles_with = |allowed: &[Vec<Choice>]| -> Vec<f64> {
        let least = |(costs, allowed): (&Vec<(Choice, f64)>, &Vec<Choice>)| {
            costs
                .iter()
                .filter(|(split, _)| allowed.contains(split))
                .map(|&(_, cycles)| cycles)
                .fold(f64::INFINITY, f64::min)
        };
        costs.iter().zip(allowed).map(least).collect()
    };
    let candidates = splits
        .iter()
        .map(|&split| allowed_with(split))
        .map(|allowed| (cycles_with(&allowed), allowed));
    let total = |cycles: &[f64]| cycles.iter().sum::<f64>();
    let (cycles, allowed) = candidates
        .min_by(|a, b| total(&a.0).total_cmp(&total(&b.0)))
        .expect("there is a split");
    choices
        .iter_mut()
        .zip(allowed)
        .for_each(|(choices, splits)| choices.splits = splits);
    cycles.iter().map(|own| own / total(&cycles)).collect()
}

/// The cycles of a segment's passes in a step, with plain code and the time block that spares the most barriers.
fn rough_cycles(model: &Model, choices: &Choices, split: Choice) -> f64 {
    let mut plan = choices.start();
    split.apply(&mut plan);
    let pass = |time_block: &Choice| {
        time_block.apply(&mut plan);
        model.estimate(&plan).0
    };
    choices.tiling[0]
        .iter()
        .map(pass)
        .fold(f64::INFINITY, f64::min)
        * model.schedule.passes.most_in_a_step
}

/// With as many threads as may be used.
fn stays_in_cores(model: &Model, choices: &Choices) -> bool {
    model.stays_in_core(
        Geometry::untiled(&choices.start(), model.schedule)
            .task
            .iter()
            .product(),
    )
}

fn is_narrow(model: &Model, largest: f64) -> bool {
    model
        .schedule
        .sweeps
        .values()
        .map(|sweep| sweep.region.volume())
        .sum::<f64>()
        < NARROW * largest
}
