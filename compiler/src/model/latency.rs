//! How long a turn of the inner loop takes when its instructions wait for one another.
//!
//! A core starts instructions out of order, but only those in its reorder buffer. A long chain fills the buffer, and
//! leaves the pipes idle although the next turn has work for them. A few turns are simulated to find out.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::machine::{Machine, Throughput};
use crate::program::Op;
use crate::regalloc::allocate::is_fma;
use crate::vector::{RowCode, VectorOp};

// Latencies in cycles, which differ little among today's cores.
const MULTIPLY: f64 = 3.5;
const FMA: f64 = 4.5;
const GATHER: f64 = 25.0;
/// Of the chain of operations that round to a narrow type.
const ROUNDING: f64 = 16.0;
const OTHER: f64 = 1.0;
const TICKS_IN_A_CYCLE: f64 = 16.0;
/// The first turns find the reorder buffer empty, so enough go before the timed ones to fill it so many times.
const WARM_UP_FILLS: f64 = 3.0;
const MOST_TURNS: usize = 16;
/// Waits that lengthen a turn by less than this factor are within the error of the simulation.
const NEGLIGIBLE: f64 = 1.1;

/// The simulation's time.
type Ticks = u64;

/// Limited, so that no edited description makes the slots of a pipe many.
fn ticks(cycles: f64) -> Ticks {
    (cycles.clamp(0.125, 64.0) * TICKS_IN_A_CYCLE).round() as Ticks
}

/// The latency of an operation in cycles.
pub(super) fn of_operation(op: Op, cost: &Throughput) -> f64 {
    match op {
        _ if is_fma(VectorOp::Apply(op)) => FMA,
        Op::Add | Op::Sub | Op::Floor => cost.add_latency,
        Op::Mul | Op::IntMul => MULTIPLY,
        Op::Div | Op::Sqrt => cost.divide_latency,
        Op::RoundTo(_) => ROUNDING,
        _ => OTHER,
    }
}

/// The time of a turn in the latencies of an add, or 0 if the pipes' throughput explains it.
pub(super) fn stalled_turn(code: &RowCode, machine: &Machine) -> f64 {
    let turns_to_fill = WARM_UP_FILLS * machine.reorder_buffer / code.main.len() as f64;
    let turns = (turns_to_fill as usize).clamp(1, MOST_TURNS);
    let mut core = SimulatedCore::new(code, machine);
    core.run(turns);
    let warm = core.now;
    core.run(turns);
    let taken = (core.now - warm) as f64 / turns as f64;

    let busiest = core.pipes.iter().map(|pipe| pipe.busy).max().unwrap_or(0);
    let in_pipes = busiest as f64 / (2 * turns) as f64;
    let in_dispatch = (core.dispatch * code.main.len() as Ticks) as f64;
    if taken > NEGLIGIBLE * in_pipes.max(in_dispatch) {
        taken / TICKS_IN_A_CYCLE / core.cost.add_latency
    } else {
        0.0
    }
}

// Indices of `SimulatedCore::pipes`.
const ADDERS: usize = 0;
const MULTIPLIERS: usize = 1;
const DIVIDER: usize = 2;
const LOGIC: usize = 3;

struct SimulatedCore<'a> {
    code: &'a RowCode,
    cost: &'a Throughput,
    reorder_buffer: f64,
    /// Between two instructions that enter the reorder buffer.
    dispatch: Ticks,
    pipes: [Pipe; 4],
    /// When the latest instruction entered.
    now: Ticks,
    /// For each value, when its latest result is ready.
    finished: Vec<Ticks>,
    /// When each instruction in the reorder buffer starts, and so leaves it. The earliest is on top.
    waiting: BinaryHeap<Reverse<Ticks>>,
}

impl<'a> SimulatedCore<'a> {
    fn new(code: &'a RowCode, machine: &'a Machine) -> SimulatedCore<'a> {
        let cost = machine.throughput(8 * code.vector_bytes() as u32);
        let divide = cost.divide(code.precision);
        SimulatedCore {
            code,
            cost,
            reorder_buffer: machine.reorder_buffer,
            dispatch: ticks(1.0 / machine.issue_width),
            pipes: [cost.add, cost.multiply, divide, cost.logic].map(Pipe::new),
            now: 0,
            finished: vec![0; code.instructions.len()],
            waiting: BinaryHeap::new(),
        }
    }

    fn run(&mut self, turns: usize) {
        let code = self.code;
        for _ in 0..turns {
            for &value in &code.main {
                self.now += self.dispatch;
                let instruction = code.at(value);
                let Some(pipe) = pipe_of(instruction.kind) else {
                    self.finished[value as usize] = self.now;
                    continue;
                };
                // In a full buffer, it waits for the next instruction to leave.
                if self.waiting.len() as f64 >= self.reorder_buffer
                    && let Some(Reverse(leaves)) = self.waiting.pop()
                {
                    self.now = self.now.max(leaves);
                }
                let mut ready = self.now;
                for &operand in instruction.operands().iter() {
                    ready = ready.max(self.finished[operand as usize]);
                }
                let latency = match instruction.kind {
                    VectorOp::Apply(op) => of_operation(op, self.cost),
                    kind if kind.gathered_from().is_some() => GATHER,
                    _ => OTHER,
                };
                let start = self.pipes[pipe].start(ready);
                self.finished[value as usize] = start + ticks(latency);
                self.waiting.push(Reverse(start));
            }
        }
    }
}

/// None for a value that waits for nothing, since loads run ahead.
fn pipe_of(kind: VectorOp) -> Option<usize> {
    match kind {
        VectorOp::Load(_) | VectorOp::Carried(_) => None,
        _ if is_fma(kind) => Some(MULTIPLIERS),
        VectorOp::Apply(Op::Add | Op::Sub | Op::Floor) => Some(ADDERS),
        VectorOp::Apply(Op::Mul | Op::IntMul) => Some(MULTIPLIERS),
        VectorOp::Apply(Op::Div | Op::Sqrt) => Some(DIVIDER),
        _ => Some(LOGIC),
    }
}

/// The units that run one kind of instruction. Their time is cut into slots, each of which starts one.
struct Pipe {
    /// The length of a slot.
    interval: Ticks,
    /// For each slot from time 0. Those beyond the end are free.
    is_taken: Vec<bool>,
    /// The length of all taken slots.
    busy: Ticks,
}

impl Pipe {
    fn new(cycles: f64) -> Pipe {
        Pipe {
            interval: ticks(cycles),
            is_taken: Vec::new(),
            busy: 0,
        }
    }

    /// Takes the first free slot from `ready` on, and returns its time.
    fn start(&mut self, ready: Ticks) -> Ticks {
        let mut slot = (ready / self.interval) as usize;
        while self.is_taken.get(slot) == Some(&true) {
            slot += 1;
        }
        if slot >= self.is_taken.len() {
            self.is_taken.resize(slot + 1, false);
        }
        self.is_taken[slot] = true;
        self.busy += self.interval;
        ready.max(slot as Ticks * self.interval)
    }
}
