//! The plans and the schedules that lost, each with the term of the model that grows most.

use serde::Serialize;
use stencilc_compiler::machine::{Cycles, unit};
use stencilc_compiler::model::Prediction;
use stencilc_compiler::{Planned, Rival, plan};

use super::study::{LISTED_OVERHEADS, Study};
use crate::Plan;
use crate::report::{counted, significant};

/// A plan that is slower by less than this counts as equal.
const TIE: f64 = 0.005;
/// Beside the main segment, only those with this share of the time are asked for their losers.
const LEAST_SHARE: f64 = 0.2;

#[derive(Clone, Debug, Serialize)]
pub struct Loser {
    /// The others keep their plans. For a schedule, which applies to all, it is the heaviest that changes.
    pub segment: usize,
    pub plan: Plan,
    /// Where it differs from the winner.
    pub change: String,
    pub mlups: f64,
    pub reason: String,
}

/// One term of the model over a whole pass.
struct CostTerm {
    name: String,
    /// For a cache line of lattice updates.
    cycles: Cycles,
}

impl Study<'_> {
    /// For each heavy segment, the plans that differ from its own in one knob.
    pub(super) fn losers(&self) -> Vec<Loser> {
        let main = self.compiled.main_index();
        let mut all = Vec::new();
        for (segment, seconds) in self.pass_times().into_iter().enumerate() {
            if segment == main || self.share(segment, seconds) >= LEAST_SHARE {
                let Planned {
                    plan, alternatives, ..
                } = &self.compiled.segments[segment];
                let plans = alternatives.runners_up(plan, &self.models[segment]);
                let losers = plans.iter().map(|plan| self.losing_plan(segment, plan));
                all.extend(fastest_first(losers.collect()));
            }
        }
        all
    }

    /// The other schedules, each under the plans of the one that won.
    pub(super) fn losing_schedules(&self) -> Vec<Loser> {
        let rivals = self.compiled.rivals(self.request, self.machine());
        let losers = rivals.iter().map(|rival| self.losing_schedule(rival));
        fastest_first(losers.collect())
    }

    fn losing_plan(&self, segment: usize, plan: &plan::Plan) -> Loser {
        let winner = &self.compiled.segments[segment];
        let prediction = self.models[segment].predict(plan);
        let tie = winner.prediction.pass_time * (1.0 + TIE);
        let is_faster = prediction.pass_time * (1.0 + TIE) < winner.prediction.pass_time;
        let waits_more = prediction.overheads.barriers > winner.prediction.overheads.barriers;
        let reason = if is_faster && waits_more {
            "faster only while barriers are as quick as they were measured".to_owned()
        } else if prediction.pass_time < tie {
            "about as fast, which is not enough to win".to_owned()
        } else if plan.workers < winner.plan.workers {
            format!("only {} at work", counted(plan.workers, "thread"))
        } else {
            self.why_slower(segment, plan, &prediction)
        };
        let mut seconds = self.pass_times();
        seconds[segment] = prediction.pass_time;
        self.loser(segment, plan, self.mlups(seconds), reason)
    }

    fn losing_schedule(&self, rival: &Rival) -> Loser {
        let compiled = self.compiled;
        let machine = self.machine();
        let mut models = rival.models(compiled, machine, self.request.ranks_per_node);
        let mut seconds = self.pass_times();
        let mut predictions = Vec::new();
        for &segment in &rival.changed {
            models[segment].supposed.in_core = self.given;
            let prediction = models[segment].predict(&compiled.segments[segment].plan);
            seconds[segment] = prediction.pass_time;
            predictions.push((segment, prediction));
        }
        let weight = |segment: usize| compiled.segments[segment].most_seconds();
        let (heaviest, prediction) = predictions
            .into_iter()
            .max_by(|(a, _), (b, _)| weight(*a).total_cmp(&weight(*b)))
            .expect("a rival changes a segment");

        let mut plan = compiled.segments[heaviest].plan.clone();
        plan.strategy = rival.strategy;
        let mlups = self.mlups(seconds);
        let reason = if mlups * (1.0 + TIE) <= self.mlups(self.pass_times()) {
            self.why_slower(heaviest, &plan, &prediction)
        } else if rival.needs_more_memory {
            "needs more memory".to_owned()
        } else {
            "not clearly faster, which is not enough to win".to_owned()
        };
        self.loser(heaviest, &plan, mlups, reason)
    }

    fn loser(&self, segment: usize, plan: &plan::Plan, mlups: f64, reason: String) -> Loser {
        let winner = self.public(&self.compiled.segments[segment].plan);
        let plan = self.public(plan);
        Loser {
            segment,
            change: winner.change_to(&plan),
            plan,
            mlups,
            reason,
        }
    }

    /// Names the term that grows most from the winner's prediction for a segment to this one.
    fn why_slower(&self, segment: usize, plan: &plan::Plan, prediction: &Prediction) -> String {
        let winner = &self.compiled.segments[segment];
        let before = self.terms(&winner.plan, &winner.prediction);
        let after = self.terms(plan, prediction);
        let growth = |term: usize| after[term].cycles - before[term].cycles;
        let grown = (0..before.len())
            .filter(|&term| after[term].cycles > before[term].cycles * (1.0 + TIE))
            .max_by(|&a, &b| growth(a).total_cmp(&growth(b)));
        match grown {
            Some(term) => format!(
                "{} grows from {} to {} cycles",
                before[term].name,
                significant(before[term].cycles.0, 3),
                significant(after[term].cycles.0, 3)
            ),
            None => "more time goes into row ends, uneven shares or a tile's first step".to_owned(),
        }
    }

    /// The in-core times, the transfers from L1 outwards, and the overheads.
    fn terms(&self, plan: &plan::Plan, prediction: &Prediction) -> Vec<CostTerm> {
        let program = &self.compiled.program;
        let machine = self.machine();
        let mut names = vec![
            "T_OL (arithmetic and stores)".to_owned(),
            "T_nOL (loads)".to_owned(),
        ];
        for level in 0..machine.caches.len() {
            let inner = machine.level_name(level);
            let outer = machine.level_name(level + 1);
            names.push(format!("the {inner}-{outer} transfer"));
        }
        let mut terms = Vec::new();
        for name in names {
            terms.push(CostTerm {
                name,
                cycles: Cycles::ZERO,
            });
        }
        let updates = program.updates_per_step().max(1.0);
        for sweep in &prediction.sweeps {
            let in_core = [sweep.ecm.in_core.t_ol, sweep.ecm.in_core.t_nol];
            let all = in_core.iter().chain(&sweep.ecm.transfers);
            for (term, &cycles) in terms.iter_mut().zip(all) {
                term.cycles += cycles * sweep.points / updates;
            }
        }
        let lines_per_worker = updates / unit(program.precision) / plan.workers as f64;
        for overhead in LISTED_OVERHEADS {
            terms.push(CostTerm {
                name: format!("the cost of {}", overhead.name()),
                cycles: prediction.overheads[overhead] / lines_per_worker,
            });
        }
        terms
    }
}

fn fastest_first(mut losers: Vec<Loser>) -> Vec<Loser> {
    losers.sort_by(|a, b| b.mlups.total_cmp(&a.mlups));
    losers
}
