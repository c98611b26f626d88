//! Checks what the emitters take for granted. A failure is a bug in lowering.
//!
//! - A value is defined before it is used, in the same loop or in the setup.
//! - Lanes have the precision that their users expect, and every operation is a primitive that the target has.
//! - Nothing is loaded from where the same turn has stored, and no accumulator's value outlives a change to it.
//! - Every access stays within the grid, its margin and the slack of the buffers. Of a lookup, only the place
//!   from which its steps count is checked. The body clamps those.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::accumulators::OF_A_SUM;
use super::code::RowCode;
use super::instruction::{ValueId, VectorOp};
use super::stream::Address;
use crate::layout::{Layout, SLACK_BYTES, dot};
use crate::program::{Op, Precision};
use crate::region::{AXES, Point, Region, X, by_axis};
use crate::target::{Features, RowEnds};
use crate::verifier::{Verdict, ensure};

/// A buffer whose bounds the verifier can check.
#[derive(Clone, Copy)]
pub struct VerifiedBuffer<'a> {
    pub layout: &'a Layout,
    /// Those that it is over.
    pub axes: [bool; AXES],
}

/// The code may run on any box in `region`. `buffers` are its arguments, with `None` for a ring buffer, whose bounds
/// the runtime checks.
pub fn verify(code: &RowCode, region: &Region, buffers: &[Option<VerifiedBuffer>]) -> Verdict {
    let widest = code.features().vector_bytes as i64;
    ensure!(
        code.vector_bytes() <= widest,
        "the vectors are too wide for the target"
    );
    let mut verifier = RowVerifier {
        code,
        region,
        buffers,
        defined: FxHashSet::default(),
        accumulator_precisions: FxHashMap::default(),
    };
    verifier.sequence(&code.setup, Sequence::Setup)?;
    let defined_in_setup = verifier.defined.clone();
    verifier.sequence(&code.lead_in, Sequence::Main)?;
    verifier.defined = defined_in_setup.clone();
    verifier.sequence(&code.main, Sequence::Main)?;
    verifier.defined = defined_in_setup;
    verifier.sequence(&code.edge, Sequence::Edge)
}

#[derive(Clone, Copy, PartialEq)]
enum Sequence {
    Setup,
    Main,
    Edge,
}

struct RowVerifier<'a> {
    code: &'a RowCode,
    region: &'a Region,
    buffers: &'a [Option<VerifiedBuffer<'a>>],
    /// The values that may be used now.
    defined: FxHashSet<ValueId>,
    /// The precision in which each accumulator was first used.
    accumulator_precisions: FxHashMap<usize, Precision>,
}

/// What the instructions of a sequence have done so far.
#[derive(Default)]
struct Effects {
    stored: FxHashSet<Address>,
    /// The accumulators that have been read and not changed since, each with the value that it gave.
    carried: Vec<(usize, ValueId)>,
}

impl RowVerifier<'_> {
    fn sequence(&mut self, values: &[ValueId], sequence: Sequence) -> Verdict {
        let mut effects = Effects::default();
        for &value in values {
            ensure!(
                (value as usize) < self.code.instructions.len(),
                "v{value} does not exist"
            );
            if let Err(fault) = self.instruction(value, sequence, &mut effects) {
                return Err(format!("v{value} = {:?} {fault}", self.code.at(value).kind));
            }
        }
        Ok(())
    }

    fn instruction(
        &mut self,
        value: ValueId,
        sequence: Sequence,
        effects: &mut Effects,
    ) -> Verdict {
        let instruction = self.code.at(value);
        let kind = instruction.kind;
        for operand in instruction.operands() {
            ensure!(
                self.defined.contains(operand),
                "uses a value that is not defined, or is stale"
            );
        }
        ensure!(
            self.is_well_typed(value),
            "has lanes of the wrong precision"
        );
        ensure!(may_stand_in(kind, sequence), "cannot stand here");
        ensure!(
            is_among(kind, self.code.features()),
            "is no instruction of the target"
        );

        if let VectorOp::Load(address) | VectorOp::Splat(address) = kind {
            ensure!(
                !effects.stored.contains(&address),
                "comes after a store to its address"
            );
            ensure!(self.is_in_bounds(address, sequence), "may leave its buffer");
        }
        if let Some(address) = kind.gathered_from() {
            ensure!(self.is_in_bounds(address, sequence), "may leave its buffer");
        }
        if let Some(address) = kind.stored_at() {
            ensure!(self.is_in_bounds(address, sequence), "may leave its buffer");
            effects.stored.insert(address);
        }

        if let VectorOp::Carried(accumulator) = kind {
            effects.carried.push((accumulator, value));
        }
        let changed = changed_accumulators(kind);
        ensure!(
            changed.end <= self.code.accumulators + self.code.rotating,
            "changes an accumulator that does not exist"
        );
        for (_, stale) in effects
            .carried
            .extract_if(.., |(accumulator, _)| changed.contains(accumulator))
        {
            self.defined.remove(&stale);
        }

        if kind.has_result() {
            let is_new = self.defined.insert(value);
            ensure!(is_new, "is defined twice");
        }
        Ok(())
    }

    fn is_well_typed(&mut self, value: ValueId) -> bool {
        let instruction = self.code.at(value);
        let operands = instruction.operands();
        let precision = instruction.precision;
        let of_fields = self.code.precision;
        let all_in = |operands: &[ValueId], wanted| {
            operands
                .iter()
                .all(|&id| self.code.at(id).precision == wanted)
        };
        match instruction.kind {
            VectorOp::Constant(bits) => bits <= precision.ones(),
            VectorOp::Apply(Op::Patch(_)) => precision == of_fields && all_in(operands, precision),
            VectorOp::Apply(_) => all_in(operands, precision),
            VectorOp::Widen { .. } => {
                precision == Precision::F64 && all_in(operands, Precision::F32)
            }
            VectorOp::Aim(_) => precision == Precision::F64 && all_in(operands, precision),
            VectorOp::GatherFar(_) => {
                precision == Precision::F32 && all_in(operands, Precision::F64)
            }
            VectorOp::Load(address) | VectorOp::Table(address) | VectorOp::Splat(address) => {
                precision == of_fields && self.code.element_at(address).bytes() <= precision.bytes()
            }
            kind if let Some(address) = kind.stored_at() => {
                let widens = self.code.element_at(address).bytes() > of_fields.bytes();
                let wanted = if widens { Precision::F64 } else { of_fields };
                precision == wanted && all_in(operands, precision)
            }
            VectorOp::Rescue { .. } => {
                all_in(&operands[..1], Precision::F64) && all_in(&operands[1..], of_fields)
            }
            VectorOp::Carried(accumulator) | VectorOp::Carry(accumulator) => {
                let first_used_in = *self
                    .accumulator_precisions
                    .entry(accumulator)
                    .or_insert(precision);
                precision == first_used_in && all_in(operands, precision)
            }
            _ => precision == of_fields && all_in(operands, precision),
        }
    }

    /// The least box on which a sequence runs.
    fn least_box(&self, sequence: Sequence) -> Point {
        let mut extent = self.code.shape.edge_block();
        if sequence == Sequence::Main {
            extent[X] = self.code.shape.turn_length();
        }
        extent
    }

    /// Compares with where the first and last points of the margin lie, as if the buffer held the whole grid.
    fn is_in_bounds(&self, address: Address, sequence: Sequence) -> bool {
        let Some(stream) = self.code.streams.get(address.stream as usize) else {
            return false;
        };
        let Some(VerifiedBuffer { layout, axes }) = self.buffers[stream.buffer] else {
            return true;
        };
        let Layout { grid, margin, .. } = layout;
        let (strides, _) = layout.shape(axes);
        let slack = SLACK_BYTES as i64 / stream.element_bytes();
        let least = dot(by_axis(|axis| grid.lo[axis] - margin[axis]), strides) - slack;
        let greatest = dot(by_axis(|axis| grid.hi[axis] + margin[axis] - 1), strides) + slack;

        // A vector at a row's end may have only one lane inside the box.
        let spare_lanes = self.code.shape.lanes - 1;
        let mut first_point = self.region.lo;
        first_point[X] -= spare_lanes;
        let extent = self.least_box(sequence);
        let last_point = by_axis(|axis| self.region.hi[axis] - extent[axis]);

        let offset = i64::from(address.offset);
        let first = stream.element(first_point) + offset;
        let last = stream.element(last_point) + offset + spare_lanes * stream.strides[X];
        least <= first && last <= greatest
    }
}

fn changed_accumulators(kind: VectorOp) -> Range<usize> {
    match kind {
        VectorOp::Carry(accumulator) => accumulator..accumulator + 1,
        VectorOp::Rescue { first, .. } => first as usize..first as usize + OF_A_SUM,
        _ => 0..0,
    }
}

fn may_stand_in(kind: VectorOp, sequence: Sequence) -> bool {
    match kind {
        VectorOp::Apply(
            Op::Neg | Op::Abs | Op::Call(_) | Op::Scramble | Op::RoundTo(_) | Op::Deposit,
        ) => false,
        VectorOp::Aim(_) | VectorOp::Table(_) => sequence == Sequence::Setup,
        VectorOp::Inside | VectorOp::StoreMasked(_) => sequence == Sequence::Edge,
        VectorOp::StoreStreaming(_) => sequence == Sequence::Main,
        VectorOp::Load(_)
        | VectorOp::Carried(_)
        | VectorOp::Coordinate { axis: X, .. }
        | VectorOp::Index(X) => sequence != Sequence::Setup,
        _ => kind.has_result() || sequence != Sequence::Setup,
    }
}

/// Whether a target with these features has the instruction.
fn is_among(kind: VectorOp, features: &Features) -> bool {
    match kind {
        VectorOp::Inside | VectorOp::StoreMasked(_) => features.row_ends != RowEnds::Scalar,
        VectorOp::Align(_) => features.align_bytes.is_some(),
        VectorOp::CompareAndSelect(_) | VectorOp::PickOrNan(_) => features.has_mask_registers,
        VectorOp::Estimate | VectorOp::Confirm => features.has_reciprocal_estimate,
        VectorOp::StoreStreaming(_) => features.has_streaming_stores,
        VectorOp::GatherPairs { .. } | VectorOp::Unzip { .. } => features.has_gathers,
        VectorOp::PrefetchAt(_) => features.has_prefetches,
        VectorOp::Table(_) => features.permuted_vectors > 0,
        VectorOp::PermuteTwo => features.permuted_vectors > 1,
        VectorOp::Gather { lane_by_lane, .. } => lane_by_lane || features.has_gathers,
        _ => true,
    }
}
