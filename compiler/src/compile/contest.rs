//! Lets the model choose among the candidate schedules of a step, and plans the winner.
//!
//! The first candidate is the *favourite*, since the model's constants were fitted to its kind. It gets a full search for
//! plans. Each other candidate is a *challenger*, and costs at most one estimate, under the favourite's plans. Only a challenger
//! that is clearly faster even so gets a search of its own.

use std::sync::Arc;

use super::compiled::Planned;
use crate::flow::{Flow, Segment};
use crate::machine::{Cycles, Machine, Seconds};
use crate::model::{self, Model};
use crate::plan::{ExecutorKind, Request, ranks};
use crate::planner::{self, Ranking};
use crate::program::Program;
use crate::region::Axis;
use crate::schedule::{Candidate, Ghosts, Strategy};

/// The share of the favourite's time that a challenger must save. Less would be within the model's error.
const MARGIN: f64 = 0.15;

pub struct ScheduledProgram {
    pub program: Program,
    pub flow: Flow,
    pub unscheduled: Arc<[Segment]>,
    /// The favourite first.
    pub candidates: Vec<Candidate>,
}

pub struct PlannedProgram {
    pub program: Program,
    pub flow: Flow,
    pub unscheduled: Arc<[Segment]>,
    pub segments: Vec<Planned>,
}

impl PlannedProgram {
    /// Of buffers. All segments have the same.
    pub fn classes(&self) -> &[Ghosts] {
        &self.segments[0].schedule.ghosts
    }
}

/// A candidate with its plans.
struct Winner {
    /// An index into `ScheduledProgram::candidates`.
    candidate: usize,
    /// One for each segment.
    rankings: Vec<Ranking>,
}

/// The strategies that could win under a request, the favourite first.
pub fn allowed_strategies(request: &Request) -> Vec<Strategy> {
    if let Some(strategy) = request.strategy {
        return vec![strategy];
    }
    // The interpreter uses no schedule.
    if request.executor == ExecutorKind::Interpreter {
        return vec![Strategy::default()];
    }
    // Where whole buffers make a difference, they need more memory.
    let mut strategies = Strategy::ALL.to_vec();
    strategies.retain(|&strategy| strategy != Strategy::Buffered);
    strategies
}

/// The programs get one grid of ranks.
pub fn choose_schedules_and_plans(
    programs: Vec<ScheduledProgram>,
    request: &Request,
    machine: &Machine,
) -> Result<Vec<PlannedProgram>, String> {
    let winners = find_winners(&programs, request, machine)?;
    let mut planned = Vec::new();
    for (mut scheduled, winner) in programs.into_iter().zip(winners) {
        let schedules = scheduled.candidates.swap_remove(winner.candidate).schedules;

        let segments = schedules.into_iter().zip(winner.rankings);
        let segments = segments.map(|(schedule, ranking)| Planned::new(schedule, ranking));
        planned.push(PlannedProgram {
            program: scheduled.program,
            flow: scheduled.flow,
            unscheduled: scheduled.unscheduled,
            segments: segments.collect(),
        });
    }
    Ok(planned)
}

fn find_winners(
    programs: &[ScheduledProgram],
    request: &Request,
    machine: &Machine,
) -> Result<Vec<Winner>, String> {
    let mut all_favourites = Vec::new();
    for scheduled in programs {
        all_favourites.extend(scheduled.models(0, request, machine));
    }
    let mut winners = Vec::new();
    let mut first = 0;
    for scheduled in programs {
        let end = first + scheduled.unscheduled.len();
        let contest = Contest {
            scheduled,
            request,
            machine,
            favourite: &all_favourites[first..end],
            all_favourites: &all_favourites,
        };
        winners.push(contest.winner()?);
        first = end;
    }
    Ok(winners)
}

impl ScheduledProgram {
    /// One for each segment of a candidate.
    fn models<'a>(
        &'a self,
        candidate: usize,
        request: &Request,
        machine: &'a Machine,
    ) -> Vec<Model<'a>> {
        let schedules = Vec::from_iter(&self.candidates[candidate].schedules);
        let per_node = request.ranks_per_node;
        model::models(&self.program, &self.flow, &schedules, machine, per_node)
    }
}

/// Among the candidates of one program.
struct Contest<'a> {
    scheduled: &'a ScheduledProgram,
    request: &'a Request,
    machine: &'a Machine,
    /// The model of each of the favourite's segments.
    favourite: &'a [Model<'a>],
    /// Those of all programs, which decide the grid of ranks whoever wins.
    all_favourites: &'a [Model<'a>],
}

impl Contest<'_> {
    fn winner(&self) -> Result<Winner, String> {
        let favourite = self.plan(0, self.favourite)?;
        let Some(candidate) = self.best_challenger(&favourite.rankings) else {
            return Ok(favourite);
        };
        let models = self.scheduled.models(candidate, self.request, self.machine);
        let challenger = self.plan(candidate, &models)?;
        // An estimate looks at the heaviest kernels only, so the full prediction has the last word.
        if self.seconds(&challenger) < (1.0 - MARGIN) * self.seconds(&favourite) {
            Ok(challenger)
        } else {
            Ok(favourite)
        }
    }

    fn plan(&self, candidate: usize, models: &[Model]) -> Result<Winner, String> {
        Ok(Winner {
            candidate,
            rankings: planner::choose_among(self.request, models, self.all_favourites)?,
        })
    }

    /// The candidate that saves the most under the favourite's plans, if that is more than the margin.
    fn best_challenger(&self, rankings: &[Ranking]) -> Option<usize> {
        let candidates = &self.scheduled.candidates;
        if candidates.len() == 1 {
            return None;
        }
        let cycles = |models: &[Model], segment: usize| {
            // Tailoring would lower each kernel in every register block.
            let mut plan = rankings[segment].plan.clone();
            plan.tailor = false;
            models[segment].estimate(&plan) * self.passes(segment)
        };
        let favourite_cycles: Vec<Cycles> = (0..rankings.len())
            .map(|segment| cycles(self.favourite, segment))
            .collect();

        let mut best = None;
        let mut saving_to_beat = MARGIN * favourite_cycles.iter().copied().sum::<Cycles>();
        for (index, candidate) in candidates.iter().enumerate().skip(1) {
            let changed = candidate.segments_unlike(&candidates[0]);
            let before: Cycles = changed.iter().map(|&at| favourite_cycles[at]).sum();
            // An estimate lowers the kernels, which is not worth doing if their arithmetic alone takes too long.
            let least_after = self.arithmetic_time(candidate, &changed, rankings);
            if before - least_after <= saving_to_beat || !self.is_eligible(candidate, rankings) {
                continue;
            }
            let models = self.scheduled.models(index, self.request, self.machine);
            let after: Cycles = changed.iter().map(|&at| cycles(&models, at)).sum();
            if before - after > saving_to_beat {
                best = Some(index);
                saving_to_beat = before - after;
            }
        }
        best
    }

    /// Of these segments in a step.
    fn arithmetic_time(
        &self,
        candidate: &Candidate,
        segments: &[usize],
        rankings: &[Ranking],
    ) -> Cycles {
        let mut total = Cycles::ZERO;
        for &segment in segments {
            let schedule = &candidate.schedules[segment];
            let plan = &rankings[segment].plan;
            let of_a_pass =
                model::arithmetic_time(schedule, plan, self.machine, schedule.precision);
            total += of_a_pass * self.passes(segment);
        }
        total
    }

    /// A challenger may need no more memory than the favourite, and its halos must fit the same grid of ranks.
    fn is_eligible(&self, challenger: &Candidate, rankings: &[Ranking]) -> bool {
        if challenger.needs_more_memory_than(&self.scheduled.candidates[0]) {
            return false;
        }
        let rank_grid = rankings[0].plan.rank_grid;
        let most_parts = ranks::most_parts(self.scheduled.program.grid.size, &challenger.schedules);
        Axis::all().all(|axis| rank_grid[axis] <= most_parts[axis])
    }

    /// Of a segment in a step, if no loop ends early.
    fn passes(&self, segment: usize) -> f64 {
        self.scheduled.unscheduled[segment].passes.most_in_a_step
    }

    /// Of such a step.
    fn seconds(&self, planned: &Winner) -> Seconds {
        let rankings = planned.rankings.iter().enumerate();
        rankings
            .map(|(segment, ranking)| ranking.prediction.pass_time * self.passes(segment))
            .sum()
    }
}
