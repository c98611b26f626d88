//! Counts the instructions of a row function, except prefetches. They are those that the emitter makes, spills included.

use super::in_core::Instructions;
use super::latency::stalled_turn;
use crate::machine::{LINE_BYTES, Machine};
use crate::program::{ElementType, Op, Precision};
use crate::regalloc::allocate::{Location, MachineOp, allocate, is_fma};
use crate::regalloc::pointers::{assign_pointers, stream_of};
use crate::vector::{Address, RowCode, VectorOp};

// Scalar instructions that the vector IR does not show.
/// Those that count a turn and branch.
const TURN_WORK: f64 = 2.0;
/// Those that start and end a row.
const ROW_WORK: f64 = 22.0;
/// Those that find a row end's mask.
const EDGE_WORK: f64 = 11.0;
/// Those that find the row of a stream, and aim it.
const AIM_WORK: f64 = 12.0;

/// The instructions of each part of a row function.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowCounts {
    /// One turn of the inner loop.
    pub main: Instructions,
    /// One masked vector of each row of the register block.
    pub edge: Instructions,
    /// Once for the rows of a register block.
    pub row: Instructions,
    /// The stores of `main` that are spills.
    pub spills: usize,
}

pub fn count(code: &RowCode, machine: &Machine) -> RowCounts {
    let allocation = allocate(code);
    let pointers = assign_pointers(code, &allocation);
    let tally = |steps: &[MachineOp], scalar: f64| {
        let mut counts = Instructions {
            scalar,
            ..Instructions::default()
        };
        // A stream without a register of its own has its address put in a temporary, which serves until the next one.
        let mut in_temporary = None;
        for step in steps {
            add_step(&mut counts, step, code, machine);
            if let Some(stream) = stream_of(step)
                && pointers[stream].is_none()
                && in_temporary != Some(stream)
            {
                in_temporary = Some(stream);
                counts.scalar += 1.0;
            }
        }
        counts
    };

    let mut main = tally(&allocation.main, TURN_WORK);
    main.chain = stalled_turn(code, machine);
    if code.accumulators > 0 {
        // A turn of a reduction waits for the last one's add.
        main.chain = main.chain.max(1.0);
    }
    RowCounts {
        main,
        edge: tally(&allocation.edge, EDGE_WORK),
        row: tally(&allocation.setup, ROW_WORK) + tally(&allocation.lead_in, 0.0),
        spills: allocation.main.iter().filter(|step| is_spill(step)).count(),
    }
}

fn is_spill(step: &MachineOp) -> bool {
    matches!(
        step,
        MachineOp::Move {
            to: Location::Spill(_),
            ..
        }
    )
}

/// What a load from a buffer takes besides the load itself.
fn add_element_load(counts: &mut Instructions, address: Address, code: &RowCode) {
    let element = code.element_at(address);
    // Of the unaligned vectors that cover a line, one straddles its end.
    if i64::from(address.offset) % code.shape.lanes != 0 {
        let bytes = code.shape.lanes as usize * element.bytes();
        counts.split_loads += bytes as f64 / LINE_BYTES as f64;
    }
    if code.is_narrow(address) {
        counts.shuffles += conversions(element, code);
    }
}

/// The instructions between a narrow element in memory and its lane. f16 gets to f64 through f32.
fn conversions(element: ElementType, code: &RowCode) -> f64 {
    1.0 + f64::from(code.converts(element) && code.precision == Precision::F64)
}

fn add_narrow_store(counts: &mut Instructions, kind: VectorOp, address: Address, code: &RowCode) {
    let element = code.element_at(address);
    let has_masks = code.features().has_mask_registers;
    // A narrowing takes two passes through the shuffle units. Without AVX-512, the halves are then joined.
    counts.shuffles += 1.0 + conversions(element, code);
    counts.others += f64::from(!has_masks && !code.converts(element));
    if matches!(kind, VectorOp::StoreMasked(_)) && !has_masks {
        let lanes = code.shape.lanes as f64;
        counts.stores += lanes;
        counts.scalar += 2.0 * lanes;
    } else {
        counts.stores += 1.0;
    }
}

/// Of a gather that loads so many pieces one by one. Its indices go through memory.
fn add_loaded_lanes(counts: &mut Instructions, pieces: f64) {
    counts.stores += 1.0;
    counts.loads += 2.0 * pieces;
    counts.shuffles += pieces - 1.0;
    counts.scalar += 1.0;
}

/// On a machine without FMA, one counts as a multiply and an add.
fn add_step(counts: &mut Instructions, step: &MachineOp, code: &RowCode, machine: &Machine) {
    let sources = match step {
        MachineOp::Move { from, .. } => std::slice::from_ref(from),
        MachineOp::Compute { kind, operands, .. } => &operands[..kind.usual_arity()],
    };
    for source in sources.iter().filter(|source| source.is_memory()) {
        counts.loads += 1.0;
        if let Location::Element(address) = *source {
            add_element_load(counts, address, code);
        }
    }
    if let MachineOp::Compute { kind, .. } = *step
        && let Some(address) = kind.stored_at()
        && code.is_narrow(address)
    {
        return add_narrow_store(counts, kind, address, code);
    }
    match *step {
        MachineOp::Move { to, .. } if to.is_memory() => counts.stores += 1.0,
        MachineOp::Move { from, .. } if from.is_memory() => {}
        // A copy between registers takes a slot in the front end and no pipe.
        MachineOp::Move { .. } => counts.scalar += 1.0,
        MachineOp::Compute { kind, .. } => match kind {
            _ if is_fma(kind) => {
                counts.multiplies += 1.0;
                counts.adds += f64::from(!machine.isa.has_fma());
            }
            VectorOp::Apply(Op::Add | Op::Sub) => counts.adds += 1.0,
            VectorOp::Apply(Op::Mul | Op::IntMul) => counts.multiplies += 1.0,
            VectorOp::Apply(Op::Div) => counts.divides += 1.0,
            VectorOp::Apply(Op::Sqrt) => counts.square_roots += 1.0,
            VectorOp::Gather {
                lane_by_lane: false,
                ..
            } => {
                counts.gathered += code.shape.lanes as f64;
                counts.scalar += 3.0;
            }
            VectorOp::Gather { .. } | VectorOp::GatherFar(_) => {
                add_loaded_lanes(counts, code.shape.lanes as f64)
            }
            VectorOp::GatherPairs {
                lane_by_lane: true, ..
            } => add_loaded_lanes(counts, code.shape.lanes as f64 / 2.0),
            VectorOp::GatherPairs { .. } => {
                counts.gathered += code.shape.lanes as f64 / 2.0;
                counts.loads += 1.0;
                counts.shuffles += 1.0;
                counts.scalar += 3.0;
            }
            VectorOp::Unzip { .. } => counts.shuffles += 1.0,
            VectorOp::PrefetchAt(_) => {
                counts.prefetches += 1.0;
                counts.shuffles += 1.0;
                counts.scalar += 2.0;
            }
            VectorOp::Aim(_) => counts.scalar += AIM_WORK,
            VectorOp::Report(_) => {
                counts.others += 1.0;
                counts.scalar += 2.0;
            }
            VectorOp::Align(_) | VectorOp::Permute | VectorOp::PermuteTwo => counts.shuffles += 1.0,
            VectorOp::CompareAndSelect(_) | VectorOp::PickOrNan(_) => counts.others += 2.0,
            VectorOp::Estimate => counts.others += 3.0,
            VectorOp::Confirm => {
                counts.shuffles += 2.0;
                counts.others += 1.0;
                counts.scalar += 2.0;
            }
            VectorOp::Widen { high } => counts.shuffles += 1.0 + f64::from(high),
            VectorOp::Splat(_) | VectorOp::Table(_) | VectorOp::Uniform(_) => counts.loads += 1.0,
            VectorOp::Coordinate { .. } | VectorOp::Index(_) => {
                counts.shuffles += 2.0;
                counts.scalar += 5.0;
            }
            VectorOp::Rescue { .. } => {
                counts.loads += 1.0;
                counts.others += 1.0;
                counts.scalar += 1.0;
            }
            VectorOp::Store(_) | VectorOp::StoreStreaming(_) => counts.stores += 1.0,
            VectorOp::StoreMasked(_) => {
                let cost = machine.throughput(8 * code.vector_bytes() as u32);
                counts.stores += cost.masked_store / cost.store;
            }
            _ => counts.others += 1.0,
        },
    }
}
