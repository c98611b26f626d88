//! The plans that lost, each with the term of the model that grows most.

use serde::Serialize;
use stencilc_compiler::machine::unit;
use stencilc_compiler::model::predict::Prediction;
use stencilc_compiler::{Planned, plan};

use super::study::Study;
use crate::Plan;
use crate::report::{counted, significant};

/// A plan that is slower by less than this counts as equal.
const TIE: f64 = 0.005;
/// Beside the main segment, only those with this share of the time are asked for their losers.
const LEAST_SHARE: f64 = 0.2;

#[derive(Clone, Debug, Serialize)]
pub struct Loser {
    /// The others keep their plans.
    pub segment: usize,
    pub plan: Plan,
    /// Where it differs from the winner.
    pub change: String,
    pub mlups: f64,
    pub reason: String,
}

/// In cycles a pass.
pub fn overheads(prediction: &Prediction) -> [(&'static str, f64); 5] {
    let overheads = &prediction.overheads;
    [
        ("tiles", overheads.tiles),
        ("barriers", overheads.barriers),
        ("edges", overheads.edges),
        ("points", overheads.points),
        ("tables", overheads.tables),
    ]
}

impl Study<'_> {
    pub(super) fn losers(&self) -> Vec<Loser> {
        let (seconds, main) = (self.seconds(), self.compiled.main_index());
        let heavy = (0..seconds.len())
            .filter(|&own| own == main || self.share(own, seconds[own]) >= LEAST_SHARE);
        heavy.flat_map(|segment| self.losers_in(segment)).collect()
    }

    fn losers_in(&self, segment: usize) -> Vec<Loser> {
        let Planned {
            plan: winner,
            prediction: its_prediction,
            alternatives,
            ..
        } = &self.compiled.segments[segment];
        let before = self.terms(winner, its_prediction);
        let loser = |(plan, _): &(plan::Plan, f64)| {
            let prediction = self.models[segment].predict(plan);
            let terms = before.iter().zip(self.terms(plan, &prediction));
            let grown = terms
                .map(|((_, before), (name, after))| (name, *before, after))
                .filter(|(_, before, after)| *after > before * (1.0 + TIE))
                .max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)));
            let is_no_slower =
                prediction.seconds_per_step < its_prediction.seconds_per_step * (1.0 + TIE);
            let reason = match grown {
                _ if is_no_slower => "about as fast, which is not enough to win".to_owned(),
                _ if plan.workers < winner.workers => {
                    format!("only {} at work", counted(plan.workers, "thread"))
                }
                Some((name, before, after)) => {
                    format!(
                        "{name} grows from {} to {} cycles",
                        significant(before, 3),
                        significant(after, 3)
                    )
                }
                None => {
                    "more time goes into row ends, uneven shares or a tile's first step".to_owned()
                }
            };
            let (plan, mut seconds) = (self.public(plan), self.seconds());
            seconds[segment] = prediction.seconds_per_step;
            Loser {
                segment,
                change: self.public(winner).change_to(&plan),
                plan,
                mlups: self.mlups(seconds),
                reason,
            }
        };
        let mut losers: Vec<_> = alternatives.iter().map(loser).collect();
        losers.sort_by(|a, b| b.mlups.total_cmp(&a.mlups));
        losers
    }

    /// Each term of the model over a whole pass, in cycles for a cache line of lattice updates.
    fn terms(&self, plan: &plan::Plan, prediction: &Prediction) -> Vec<(String, f64)> {
        let (program, machine) = (&self.compiled.program, self.models[0].machine);
        let updates = program.updates_per_step().max(1.0);
        let links = (0..machine.caches.len()).map(|level| {
            format!(
                "the {}-{} transfer",
                machine.level_name(level),
                machine.level_name(level + 1)
            )
        });
        let names = [
            "T_OL (arithmetic and stores)".to_owned(),
            "T_nOL (loads)".to_owned(),
        ]
        .into_iter()
        .chain(links);
        let mut terms: Vec<_> = names.map(|name| (name, 0.0)).collect();
        for sweep in &prediction.sweeps {
            let core = [sweep.ecm.in_core.t_ol, sweep.ecm.in_core.t_nol];
            for ((_, sum), cycles) in terms
                .iter_mut()
                .zip(core.iter().chain(&sweep.ecm.transfers))
            {
                *sum += cycles * sweep.points / updates;
            }
        }
        let units = updates / unit(program.precision) / plan.workers as f64;
        terms.extend(
            overheads(prediction)
                .map(|(name, cycles)| (format!("the cost of {name}"), cycles / units)),
        );
        terms
    }
}
