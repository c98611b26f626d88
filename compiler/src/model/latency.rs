//! How long a turn of the inner loop takes when its instructions wait for one another.
//!
//! A core starts instructions out of order, but only from a window of waiting ones. A long chain fills the window, and
//! leaves the pipes idle although the next turn has work for them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::machine::Machine;
use crate::program::{Op, Precision};
use crate::regalloc::allocate::is_fma;
use crate::vector::{RowCode, VectorOp};

// Latencies in cycles, which differ little among today's cores.
const MULTIPLY: f64 = 3.5;
const FMA: f64 = 4.5;
const DIVIDE: f64 = 13.0;
const OTHER: f64 = 1.0;
/// Time is counted in this many parts of a cycle.
const TICKS: f64 = 16.0;
/// The first turns find the window empty, so enough instructions go before the timed ones to fill it several times.
const WARM_UP_WINDOWS: f64 = 3.0;
const MOST_TURNS: usize = 16;
/// Waits that add less than this are within the error of the simulation.
const NEGLIGIBLE: f64 = 1.1;

/// The units that run one kind of instruction.
struct Pipe {
    /// The ticks between two instructions.
    interval: u64,
    is_taken: Vec<bool>,
    busy: u64,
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
    fn start(&mut self, ready: u64) -> u64 {
        let first = (ready / self.interval) as usize;
        let slot = (first..)
            .find(|&slot| self.is_taken.get(slot) != Some(&true))
            .unwrap_or(first);
        self.is_taken
            .resize(self.is_taken.len().max(slot + 1), false);
        self.is_taken[slot] = true;
        self.busy += self.interval;
        ready.max(slot as u64 * self.interval)
    }
}

/// Limited, so that no edited description makes the slots many.
fn ticks(cycles: f64) -> u64 {
    (cycles.clamp(0.125, 64.0) * TICKS).round() as u64
}

/// In cycles.
pub(super) fn of_operation(op: Op, add: f64) -> f64 {
    match op {
        _ if is_fma(VectorOp::Apply(op)) => FMA,
        Op::Add | Op::Sub | Op::Floor => add,
        Op::Mul | Op::IntMul => MULTIPLY,
        Op::Div | Op::Sqrt => DIVIDE,
        _ => OTHER,
    }
}

/// The time of a turn in the latencies of an add, or 0 if the pipes' throughput explains it.
pub(super) fn stalled_turn(code: &RowCode, machine: &Machine) -> f64 {
    let cost = machine.throughput(8 * code.vector_bytes() as u32);
    let divide = if code.precision == Precision::F32 {
        cost.divide_f32
    } else {
        cost.divide_f64
    };
    let mut pipes = [cost.add, cost.multiply, divide, cost.logic].map(Pipe::new);
    let dispatch = ticks(1.0 / machine.issue_width);
    let turns = ((WARM_UP_WINDOWS * machine.reorder_buffer / code.main.len() as f64) as usize)
        .clamp(1, MOST_TURNS);

    let mut finished = vec![0; code.instructions.len()];
    let mut waiting = BinaryHeap::new();
    let (mut now, mut warm) = (0, 0);
    for turn in 0..2 * turns {
        if turn == turns {
            warm = now;
        }
        for &value in &code.main {
            let instruction = code.at(value);
            now += dispatch;
            let pipe = match instruction.kind {
                VectorOp::Load(_) | VectorOp::Carried(_) => {
                    finished[value as usize] = now;
                    continue;
                }
                kind if is_fma(kind) => 1,
                VectorOp::Apply(Op::Add | Op::Sub | Op::Floor) => 0,
                VectorOp::Apply(Op::Mul | Op::IntMul) => 1,
                VectorOp::Apply(Op::Div | Op::Sqrt) => 2,
                _ => 3,
            };
            let latency = if let VectorOp::Apply(op) = instruction.kind {
                of_operation(op, cost.add_latency)
            } else {
                OTHER
            };
            if waiting.len() as f64 >= machine.reorder_buffer
                && let Some(Reverse(leaves)) = waiting.pop()
            {
                now = now.max(leaves);
            }
            let ready = instruction
                .operands()
                .iter()
                .map(|&operand| finished[operand as usize])
                .fold(now, u64::max);
            let start = pipes[pipe].start(ready);
            finished[value as usize] = start + ticks(latency);
            waiting.push(Reverse(start));
        }
    }
    let busiest = pipes.iter().map(|pipe| pipe.busy).max().unwrap_or(0) as f64 / (2 * turns) as f64;
    let unhindered = busiest.max((dispatch * code.main.len() as u64) as f64);
    let taken = (now - warm) as f64 / turns as f64;
    if taken > NEGLIGIBLE * unhindered {
        taken / TICKS / cost.add_latency
    } else {
        0.0
    }
}
