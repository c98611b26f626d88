//! Interleaves the chains of a long turn.
//!
//! Lowering goes depth first, which needs few registers but makes each instruction wait for the one before it. A core
//! looks only a hundred or so instructions ahead for other work. So where a turn is longer than that, an instruction
//! that would wait lets later ones go first, for as long as there are registers for their results.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::code::{Address, Kind, RowCode, Value};
use crate::program::Op;

/// A core overlaps the chains of a shorter turn by itself.
const LEAST_OPERATIONS: usize = 96;
/// The instructions that are tried before one has to wait.
const CANDIDATES: usize = 24;
/// Time is counted in the instructions that a core starts, of which it manages about this many in a cycle.
const CYCLE: u32 = 3;
/// Between the starts of two divides.
const DIVIDER_BUSY: u32 = 5 * CYCLE;

fn divides(kind: Kind) -> bool {
    matches!(kind, Kind::Apply(Op::Div | Op::Sqrt))
}

fn latency(kind: Kind) -> u32 {
    CYCLE
        * match kind {
            _ if divides(kind) => 16,
            Kind::Apply(Op::Mul | Op::IntMul | Op::MulAdd | Op::MulSub | Op::NegMulAdd)
            | Kind::Align(_) => 4,
            Kind::Estimate => 8,
            Kind::Confirm => 0,
            _ => 3,
        }
}

/// Gives the inner loop's instructions in a better order.
pub(super) fn interleaved(code: &RowCode) -> Vec<Value> {
    // The rest hold constants and loaded values.
    let registers = if code.vector_bytes() == 64 { 20 } else { 10 };
    let is_load = |value: Value| matches!(code.at(value).kind, Kind::Load(_));
    let operations: Vec<Value> = code
        .main
        .iter()
        .copied()
        .filter(|&value| !is_load(value))
        .collect();
    // Accumulators tie a turn's instructions to their order.
    if operations.len() < LEAST_OPERATIONS || code.accumulators > 0 {
        return code.main.clone();
    }
    let mut list = List::new(code, &operations);
    let mut loads: FxHashMap<Address, Value> = FxHashMap::default();
    let address_of = |value: Value| {
        if let Kind::Load(address) = code.at(value).kind {
            Some(address)
        } else {
            None
        }
    };
    loads.extend(
        code.main
            .iter()
            .filter_map(|&value| Some((address_of(value)?, value))),
    );

    let mut order = Vec::with_capacity(code.main.len());
    while let Some(value) = list.next(registers) {
        let instruction = code.at(value);
        // A load stands before its first user, and before a store to its address.
        let needed = instruction
            .operands()
            .iter()
            .filter_map(|&operand| address_of(operand));
        order.extend(
            needed
                .chain(instruction.kind.stored_at())
                .filter_map(|address| loads.remove(&address)),
        );
        order.push(value);
    }
    order
}

#[derive(Clone, Default)]
struct Node {
    is_operation: bool,
    /// Once for each use.
    users: Vec<Value>,
    uses_left: usize,
    operands_left: usize,
    /// When its operands will all be there.
    ready_at: u32,
}

struct List<'a> {
    code: &'a RowCode,
    nodes: Vec<Node>,
    /// Those whose operands have all been started. Values are numbered in the order of lowering.
    open: BTreeSet<Value>,
    /// The results that wait for a user.
    live: usize,
    now: u32,
    divider_free_at: u32,
}

impl<'a> List<'a> {
    fn new(code: &'a RowCode, operations: &[Value]) -> List<'a> {
        let mut nodes = vec![Node::default(); code.instructions.len()];
        for &value in operations {
            nodes[value as usize].is_operation = true;
            for &operand in code.at(value).operands() {
                if nodes[operand as usize].is_operation {
                    nodes[operand as usize].users.push(value);
                    nodes[operand as usize].uses_left += 1;
                    nodes[value as usize].operands_left += 1;
                }
            }
        }
        let open = operations
            .iter()
            .copied()
            .filter(|&value| nodes[value as usize].operands_left == 0)
            .collect();
        List {
            code,
            nodes,
            open,
            live: 0,
            now: 0,
            divider_free_at: 0,
        }
    }

    fn start_of(&self, value: Value) -> u32 {
        let pipe_free_at = if divides(self.code.at(value).kind) {
            self.divider_free_at
        } else {
            0
        };
        self.nodes[value as usize]
            .ready_at
            .max(pipe_free_at)
            .max(self.now)
    }

    /// Whether its result takes a register that no operand gives up.
    fn takes_a_register(&self, value: Value) -> bool {
        let instruction = self.code.at(value);
        let dies = |&operand: &Value| self.nodes[operand as usize].uses_left == 1;
        instruction.kind.has_result() && !instruction.operands().iter().any(dies)
    }

    fn next(&mut self, registers: usize) -> Option<Value> {
        let mut candidates = self.open.iter().copied().take(CANDIDATES);
        let mut best = candidates.next()?;
        for value in candidates {
            if self.start_of(best) == self.now {
                break;
            }
            if self.start_of(value) < self.start_of(best)
                && (self.live < registers || !self.takes_a_register(value))
            {
                best = value;
            }
        }
        self.start(best);
        Some(best)
    }

    fn start(&mut self, value: Value) {
        let (instruction, start) = (self.code.at(value), self.start_of(value));
        self.open.remove(&value);
        self.now = start + 1;
        if divides(instruction.kind) {
            self.divider_free_at = start + DIVIDER_BUSY;
        }
        for &operand in instruction.operands() {
            let node = &mut self.nodes[operand as usize];
            node.uses_left -= usize::from(node.is_operation);
            self.live -= usize::from(node.is_operation && node.uses_left == 0);
        }
        let users = std::mem::take(&mut self.nodes[value as usize].users);
        self.live += usize::from(!users.is_empty());
        for user in users {
            let node = &mut self.nodes[user as usize];
            node.ready_at = node.ready_at.max(start + latency(instruction.kind));
            node.operands_left -= 1;
            self.open.extend((node.operands_left == 0).then_some(user));
        }
    }
}
