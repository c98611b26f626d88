//! Interleaves the chains of a long turn, by list scheduling.
//!
//! Lowering goes depth first, which needs few registers but makes each instruction wait for the one before it. A core
//! looks only as far ahead for other work as its reorder buffer reaches. So where a turn is longer than that, an
//! instruction that would wait lets later ones go first, for as long as there are registers for their results.
//!
//! Time is counted in issue slots: one passes with each instruction that starts.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::code::RowCode;
use super::costs::PipelineCosts;
use super::instruction::{ValueId, VectorOp};
use crate::program::Op;

/// The instructions that are tried before one has to wait. This bounds the time of compiling.
const CANDIDATES: usize = 24;

/// A turn's instructions in a better order, which keeps about `registers` results alive at most.
pub(super) fn interleaved(
    code: &RowCode,
    turn: &[ValueId],
    registers: usize,
    costs: &PipelineCosts,
) -> Vec<ValueId> {
    // Loads are not scheduled, since most become operands in memory.
    let mut operations = turn.to_vec();
    operations.retain(|&value| code.at(value).kind.loaded_from().is_none());
    // Accumulators tie a turn's instructions to their order.
    if operations.len() < costs.reorder_buffer.into() || code.accumulators > 0 {
        return turn.to_vec();
    }

    let mut unplaced_loads = FxHashMap::default();
    for &value in turn {
        if let Some(address) = code.at(value).kind.loaded_from() {
            unplaced_loads.insert(address, value);
        }
    }
    let mut scheduler = ListScheduler::new(code, &operations, costs);
    let mut order = Vec::with_capacity(turn.len());
    while let Some(value) = scheduler.choose(registers) {
        scheduler.start(value);
        // A load stands before its first user, and before a store to its address.
        let instruction = code.at(value);
        for &operand in instruction.operands() {
            if let Some(address) = code.at(operand).kind.loaded_from() {
                order.extend(unplaced_loads.remove(&address));
            }
        }
        if let Some(address) = instruction.kind.stored_at() {
            order.extend(unplaced_loads.remove(&address));
        }
        order.push(value);
    }
    order
}

fn uses_the_divider(kind: VectorOp) -> bool {
    matches!(kind, VectorOp::Apply(Op::Div | Op::Sqrt))
}

/// In cycles.
fn latency(kind: VectorOp, costs: &PipelineCosts) -> u16 {
    match kind {
        _ if uses_the_divider(kind) => costs.divide_latency,
        VectorOp::Apply(Op::Mul | Op::IntMul | Op::MulAdd | Op::MulSub | Op::NegMulAdd) => {
            costs.multiply_latency
        }
        VectorOp::Align(_) => costs.align_latency,
        VectorOp::Estimate => costs.estimate_latency,
        // Its test is a branch, which the core predicts.
        VectorOp::Confirm => 0,
        _ => costs.other_latency,
    }
}

/// How a value is tied to the others that are scheduled.
#[derive(Clone, Default)]
struct Dependences {
    /// False for loads, and for what is computed outside the loop.
    is_scheduled: bool,
    /// Once for each use.
    users: Vec<ValueId>,
    /// The uses that have not started.
    uses_left: usize,
    /// The operands that have not started.
    operands_left: usize,
    /// When the operands that have started will all be there.
    ready_at: u32,
}

struct ListScheduler<'a> {
    code: &'a RowCode,
    costs: &'a PipelineCosts,
    /// For each value.
    dependences: Vec<Dependences>,
    /// The values whose operands have all started, in the order of lowering.
    available: BTreeSet<ValueId>,
    /// The results that wait for a user.
    live: usize,
    now: u32,
    divider_free_at: u32,
}

impl<'a> ListScheduler<'a> {
    fn new(code: &'a RowCode, operations: &[ValueId], costs: &'a PipelineCosts) -> Self {
        let mut dependences = vec![Dependences::default(); code.instructions.len()];
        let mut available = BTreeSet::new();
        for &value in operations {
            dependences[value as usize].is_scheduled = true;
            for &operand in code.at(value).operands() {
                if dependences[operand as usize].is_scheduled {
                    dependences[operand as usize].users.push(value);
                    dependences[operand as usize].uses_left += 1;
                    dependences[value as usize].operands_left += 1;
                }
            }
            if dependences[value as usize].operands_left == 0 {
                available.insert(value);
            }
        }
        ListScheduler {
            code,
            costs,
            dependences,
            available,
            live: 0,
            now: 0,
            divider_free_at: 0,
        }
    }

    fn slots(&self, cycles: u16) -> u32 {
        u32::from(cycles) * u32::from(self.costs.issue_width)
    }

    fn earliest_start(&self, value: ValueId) -> u32 {
        let start = self.dependences[value as usize].ready_at.max(self.now);
        if uses_the_divider(self.code.at(value).kind) {
            start.max(self.divider_free_at)
        } else {
            start
        }
    }

    /// Whether its result takes a register that no operand gives up.
    fn takes_a_register(&self, value: ValueId) -> bool {
        let instruction = self.code.at(value);
        let dies = |&operand: &ValueId| self.dependences[operand as usize].uses_left == 1;
        instruction.kind.has_result() && !instruction.operands().iter().any(dies)
    }

    /// The first in the order of lowering, unless a later one can start sooner and has a register.
    fn choose(&self, registers: usize) -> Option<ValueId> {
        let mut candidates = self.available.iter().copied().take(CANDIDATES);
        let mut best = candidates.next()?;
        for value in candidates {
            if self.earliest_start(best) == self.now {
                break;
            }
            if self.earliest_start(value) < self.earliest_start(best)
                && (self.live < registers || !self.takes_a_register(value))
            {
                best = value;
            }
        }
        Some(best)
    }

    fn start(&mut self, value: ValueId) {
        let instruction = self.code.at(value);
        let start = self.earliest_start(value);
        self.available.remove(&value);
        self.now = start + 1;
        if uses_the_divider(instruction.kind) {
            self.divider_free_at = start + self.slots(self.costs.divide_interval);
        }

        for &operand in instruction.operands() {
            let operand = &mut self.dependences[operand as usize];
            if operand.is_scheduled {
                operand.uses_left -= 1;
                if operand.uses_left == 0 {
                    self.live -= 1;
                }
            }
        }

        let users = std::mem::take(&mut self.dependences[value as usize].users);
        if !users.is_empty() {
            self.live += 1;
        }
        let finish = start + self.slots(latency(instruction.kind, self.costs));
        for user in users {
            let waiting = &mut self.dependences[user as usize];
            waiting.ready_at = waiting.ready_at.max(finish);
            waiting.operands_left -= 1;
            if waiting.operands_left == 0 {
                self.available.insert(user);
            }
        }
    }
}
