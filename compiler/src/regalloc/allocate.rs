//! Allocates the registers of a row's four sequences, and chooses the values that keep one all along the row.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::belady::{Allocated, Homes, allocate_setup, allocate_turn};
pub use super::machine_op::{Location, MachineOp, Pinned, is_fma};
use crate::vector::{RowCode, ValueId, VectorOp};

/// Registers that are never pinned: the most that one instruction needs.
const LEAST_FREE: usize = 5;

/// The sequences are those of [`RowCode`].
#[derive(Clone, Debug)]
pub struct Allocation {
    pub setup: Vec<MachineOp>,
    pub lead_in: Vec<MachineOp>,
    pub main: Vec<MachineOp>,
    pub edge: Vec<MachineOp>,
    /// From the highest register down.
    pub pinned: Vec<Pinned>,
    pub spill_slots: u32,
}

pub fn allocate(code: &RowCode) -> Allocation {
    let mut in_setup = vec![false; code.instructions.len()];
    for &value in &code.setup {
        in_setup[value as usize] = true;
    }
    let homes = find_homes(code, &in_setup);
    let candidates = candidates_for_pinning(code, &homes, &in_setup);
    let (pinned, main) = best_pinning(code, &homes, &candidates);
    let lead_in = allocate_turn(code, &code.lead_in, &homes, &pinned);
    let edge = allocate_turn(code, &code.edge, &homes, &pinned);
    let setup = allocate_setup(code, &homes, pinned.len());
    Allocation {
        spill_slots: setup
            .spill_slots
            .max(lead_in.spill_slots)
            .max(main.spill_slots)
            .max(edge.spill_slots),
        setup: setup.ops,
        lead_in: lead_in.ops,
        main: main.ops,
        edge: edge.ops,
        pinned,
    }
}

/// What the setup computes for the loops waits in the first spill slots.
fn find_homes(code: &RowCode, in_setup: &[bool]) -> Homes {
    let mut homes = Homes {
        of_value: code.instructions.iter().map(Location::home_of).collect(),
        reserved_slots: 0,
    };
    for &value in code.lead_in.iter().chain(&code.main).chain(&code.edge) {
        for &operand in code.at(value).operands() {
            let home = &mut homes.of_value[operand as usize];
            if in_setup[operand as usize] && home.is_none() {
                *home = Some(Location::Spill(homes.reserved_slots));
                homes.reserved_slots += 1;
            }
        }
    }
    homes
}

/// What a register would gain. The fields are compared in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PinningGain {
    /// Whether each turn writes it, so that the next would wait for a store and a load.
    is_carried: bool,
    /// In a turn.
    uses: usize,
    /// Breaks ties.
    first_value: Reverse<ValueId>,
}

/// What could stay in a register all along a row, with what gains most first.
fn candidates_for_pinning(code: &RowCode, homes: &Homes, in_setup: &[bool]) -> Vec<Location> {
    let mut gains: FxHashMap<Location, PinningGain> = FxHashMap::default();
    for &value in &code.main {
        let instruction = code.at(value);
        for &operand in instruction.operands() {
            let outlives_a_turn =
                in_setup[operand as usize] || matches!(code.at(operand).kind, VectorOp::Carried(_));
            if outlives_a_turn && let Some(home) = homes.of_value[operand as usize] {
                let unused = PinningGain {
                    is_carried: false,
                    uses: 0,
                    first_value: Reverse(operand),
                };
                gains.entry(home).or_insert(unused).uses += 1;
            }
        }
        if let VectorOp::Carry(accumulator) = instruction.kind
            && let Some(gain) = gains.get_mut(&Location::Accumulator(accumulator))
        {
            gain.is_carried = true;
        }
    }
    let mut candidates: Vec<_> = gains.keys().copied().collect();
    candidates.sort_unstable_by_key(|home| Reverse(gains[home]));
    candidates
}

/// A pinned constant saves loads, but takes a register that might have saved more. So the inner loop is allocated with
/// a few numbers of them, and the lightest wins.
fn best_pinning(
    code: &RowCode,
    homes: &Homes,
    candidates: &[Location],
) -> (Vec<Pinned>, Allocated) {
    let registers = code.vector_registers();
    let most = candidates.len().min(registers - LEAST_FREE);
    let mut counts = vec![most];
    if most > registers / 6 {
        counts.extend([most * 2 / 3, most / 3]);
        counts.dedup();
    }
    let mut trials = Vec::new();
    for count in counts {
        let mut pinned = Vec::with_capacity(count);
        for (index, &home) in candidates[..count].iter().enumerate() {
            let register = (registers - 1 - index) as u8;
            pinned.push(Pinned { register, home });
        }
        let main = allocate_turn(code, &code.main, homes, &pinned);
        trials.push((pinned, main));
    }
    trials
        .into_iter()
        .min_by_key(|(_, main)| weight(&main.ops))
        .expect("there is a trial")
}

/// Each instruction weighs 1, and each trip to memory more.
fn weight(ops: &[MachineOp]) -> usize {
    const LOAD: usize = 4;
    const STORE: usize = 8;
    let mut weight = ops.len();
    for op in ops {
        match op {
            MachineOp::Move { to, from } => {
                weight +=
                    STORE * usize::from(to.is_memory()) + LOAD * usize::from(from.is_memory());
            }
            MachineOp::Compute { kind, operands, .. } => {
                for operand in &operands[..kind.usual_arity()] {
                    weight += LOAD * usize::from(operand.is_memory());
                }
            }
        }
    }
    weight
}
