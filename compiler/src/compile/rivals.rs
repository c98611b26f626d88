//! The schedules that lost, for `explain` and `--tune`. They are made again on demand, since a run has no use for them.

use super::compiled::Compiled;
use crate::machine::Machine;
use crate::model::{self, Model};
use crate::plan::{ExecutorKind, Request};
use crate::schedule::{self, Schedule, Strategy};

/// Another way to schedule a compiled program.
pub struct Rival {
    pub strategy: Strategy,
    /// One for each segment.
    schedules: Vec<Schedule>,
    /// The segments in which it differs from the winner. There is at least one.
    pub changed: Vec<usize>,
    /// Then it cannot win, however fast it is.
    pub needs_more_memory: bool,
}

impl Compiled {
    /// One for each other strategy that makes a difference. There are none if the request leaves no choice.
    pub fn rivals(&self, request: &Request, machine: &Machine) -> Vec<Rival> {
        if request.strategy.is_some() || self.executor == ExecutorKind::Interpreter {
            return Vec::new();
        }
        // With the winner first, a strategy that comes to the same is skipped.
        let strategies = [&[self.segments[0].plan.strategy][..], &Strategy::ALL].concat();
        let costs = model::operation_costs(machine, self.program.precision);
        let mut candidates = schedule::candidates(&self.unscheduled, &strategies, &costs);
        let winner = candidates.remove(0);
        let mut rivals = Vec::new();
        for candidate in candidates {
            let changed = candidate.segments_unlike(&winner);
            if !changed.is_empty() {
                rivals.push(Rival {
                    strategy: candidate.strategy(),
                    changed,
                    needs_more_memory: candidate.needs_more_memory_than(&winner),
                    schedules: candidate.schedules,
                });
            }
        }
        rivals
    }
}

impl Rival {
    /// As [`Compiled::models`].
    pub fn models<'a>(
        &'a self,
        compiled: &'a Compiled,
        machine: &'a Machine,
        ranks_per_node: usize,
    ) -> Vec<Model<'a>> {
        let Compiled { program, flow, .. } = compiled;
        let schedules = Vec::from_iter(&self.schedules);
        model::models(program, flow, &schedules, machine, ranks_per_node)
    }
}
