//! Counts the instructions of a row function, except prefetches.

use super::ecm::Instructions;
use super::latency::stalled_turn;
use crate::machine::{LINE_BYTES, Machine};
use crate::program::Op;
use crate::regalloc::allocate::{Location, MachineOp, allocate, is_fma};
use crate::regalloc::pointers::{assign_pointers, stream_of};
use crate::vector::{RowCode, VectorOp};

/// The general instructions that start and end a row, and those that find a row end's mask.
const ROW_WORK: f64 = 22.0;
const EDGE_WORK: f64 = 11.0;
/// A masked store without mask registers, in plain stores.
const MASKED_STORE: f64 = 6.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// One turn of the inner loop.
    pub main: Instructions,
    /// One masked vector of each row of the register block.
    pub edge: Instructions,
    /// Once for the rows of a register block.
    pub row: Instructions,
    /// The stores of `main` that are spills.
    pub spills: usize,
}

/// On a machine without FMA, one counts as a multiply and an add.
pub fn count(code: &RowCode, machine: &Machine) -> Counts {
    let allocation = allocate(code);
    let pointers = assign_pointers(code, &allocation);
    let tally = |steps: &[MachineOp], scalar: f64| {
        let mut counted = Instructions {
            scalar,
            ..Instructions::default()
        };
        let mut in_temporary = None;
        for step in steps {
            add_step(&mut counted, step, code, machine.isa.has_fma());
            if let Some(stream) = stream_of(step).filter(|&stream| pointers[stream].is_none()) {
                counted.scalar += f64::from(in_temporary.replace(stream) != Some(stream));
            }
        }
        counted
    };
    let mut main = tally(&allocation.main, 2.0);
    main.chain = f64::from(code.accumulators > 0).max(stalled_turn(code, machine));
    let spills = allocation
        .main
        .iter()
        .filter(|step| {
            matches!(
                step,
                MachineOp::Move {
                    to: Location::Spill(_),
                    ..
                }
            )
        })
        .count();
    Counts {
        main,
        edge: tally(&allocation.edge, EDGE_WORK),
        row: tally(&allocation.setup, ROW_WORK),
        spills,
    }
}

fn add_step(counted: &mut Instructions, step: &MachineOp, code: &RowCode, has_fma: bool) {
    let sources = match step {
        MachineOp::Move { from, .. } => std::slice::from_ref(from),
        MachineOp::Compute { kind, operands, .. } => &operands[..kind.usual_arity()],
    };
    for source in sources.iter().filter(|source| source.is_memory()) {
        counted.loads += 1.0;
        if matches!(source, Location::Element(address) if i64::from(address.offset) % code.shape.lanes != 0)
        {
            counted.split_loads += code.vector_bytes() as f64 / LINE_BYTES as f64;
        }
    }
    match *step {
        MachineOp::Move { to, .. } if to.is_memory() => counted.stores += 1.0,
        // A copy between registers takes a slot in the front end and no pipe.
        MachineOp::Move { from, .. } => counted.scalar += f64::from(!from.is_memory()),
        MachineOp::Compute { kind, .. } => match kind {
            _ if is_fma(kind) => {
                counted.multiplies += 1.0;
                counted.adds += f64::from(!has_fma);
            }
            VectorOp::Apply(Op::Add | Op::Sub) => counted.adds += 1.0,
            VectorOp::Apply(Op::Mul | Op::IntMul) => counted.multiplies += 1.0,
            VectorOp::Apply(Op::Div) => counted.divides += 1.0,
            VectorOp::Apply(Op::Sqrt) => counted.square_roots += 1.0,
            VectorOp::Align(_) | VectorOp::Permute => counted.shuffles += 1.0,
            VectorOp::Estimate => counted.others += 3.0,
            VectorOp::Confirm => {
                counted.shuffles += 2.0;
                counted.others += 1.0;
                counted.scalar += 2.0;
            }
            VectorOp::Widen { high } => counted.shuffles += 1.0 + f64::from(high),
            VectorOp::Splat(_) | VectorOp::Uniform(_) => counted.loads += 1.0,
            VectorOp::Coordinate { .. } | VectorOp::Index(_) => {
                counted.shuffles += 2.0;
                counted.scalar += 5.0;
            }
            VectorOp::Rescue { .. } => {
                counted.loads += 1.0;
                counted.others += 1.0;
                counted.scalar += 1.0;
            }
            VectorOp::Store(_) | VectorOp::StoreStreaming(_) => counted.stores += 1.0,
            VectorOp::StoreMasked(_) if code.features().has_mask_registers => counted.stores += 1.0,
            VectorOp::StoreMasked(_) => counted.stores += MASKED_STORE,
            _ => counted.others += 1.0,
        },
    }
}
