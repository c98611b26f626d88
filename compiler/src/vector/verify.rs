//! Checks what the back ends take for granted. A failure is a bug in lowering.
//!
//! - A value is defined before it is used, in the same loop or in the setup.
//! - Lanes have the precision that their users expect, and every operation is a primitive.
//! - Nothing is loaded from where the same turn has stored, and no accumulator's value outlives a change to it.
//! - Every access stays within the grid, its margin and the slack of the buffers.

use rustc_hash::{FxHashMap, FxHashSet};

use super::accumulators::OF_A_SUM;
use super::code::{Address, RowCode, ValueId, VectorOp};
use crate::layout::{Layout, SLACK_BYTES, dot};
use crate::program::{Op, Precision};
use crate::region::{AXES, Point, Region, X, by_axis};
use crate::verifier::Verdict;

/// The code may run on any box in `region`. Each of its buffers has a layout, and the axes that it is over. A ring buffer
/// has neither, and the runtime checks its bounds.
pub fn verify(
    code: &RowCode,
    region: &Region,
    buffers: &[Option<(&Layout, [bool; AXES])>],
) -> Verdict {
    let mut verifier = Verifier {
        code,
        region,
        buffers,
        defined: Default::default(),
        precisions: Default::default(),
    };
    let [planes, rows, vectors] = code.shape.unroll;
    verifier.sequence(&code.setup, Part::Setup, [planes, rows, 1])?;
    let in_setup = verifier.defined.clone();
    verifier.sequence(
        &code.main,
        Part::Main,
        [planes, rows, vectors * code.shape.lanes],
    )?;
    verifier.defined = in_setup;
    verifier.sequence(&code.edge, Part::Edge, [planes, rows, 1])
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Setup,
    Main,
    Edge,
}

struct Verifier<'a> {
    code: &'a RowCode,
    region: &'a Region,
    buffers: &'a [Option<(&'a Layout, [bool; AXES])>],
    defined: FxHashSet<ValueId>,
    /// Of each accumulator.
    precisions: FxHashMap<usize, Precision>,
}

impl Verifier<'_> {
    /// `block` is the least box on which the sequence runs.
    fn sequence(&mut self, values: &[ValueId], part: Part, block: Point) -> Verdict {
        let (mut stored, mut carried) = (FxHashSet::default(), Vec::new());
        for &value in values {
            let instruction = self
                .code
                .instructions
                .get(value as usize)
                .ok_or(format!("v{value} does not exist"))?;
            let kind = instruction.kind;
            let require = |holds: bool, fault: &str| {
                holds
                    .then_some(())
                    .ok_or_else(|| format!("v{value} = {kind:?} {fault}"))
            };

            let is_defined = |operand| self.defined.contains(operand);
            require(
                instruction.operands().iter().all(is_defined),
                "uses a value that is not defined, or is stale",
            )?;
            require(
                self.is_well_typed(value),
                "has lanes of the wrong precision",
            )?;
            require(is_allowed(kind, part), "cannot stand here")?;
            if let VectorOp::Load(address) | VectorOp::Splat(address) = kind {
                require(
                    !stored.contains(&address),
                    "comes after a store to its address",
                )?;
                require(self.is_in_bounds(address, block), "may leave its buffer")?;
            }
            if let Some(address) = kind.stored_at() {
                require(self.is_in_bounds(address, block), "may leave its buffer")?;
                stored.insert(address);
            }

            let changed = match kind {
                VectorOp::Carried(accumulator) => {
                    carried.push((accumulator, value));
                    0..0
                }
                VectorOp::Carry(accumulator) => accumulator..accumulator + 1,
                VectorOp::Rescue { first, .. } => first as usize..first as usize + OF_A_SUM,
                _ => 0..0,
            };
            require(
                changed.end <= self.code.accumulators,
                "changes an accumulator that does not exist",
            )?;
            for (_, stale) in
                carried.extract_if(.., |(accumulator, _)| changed.contains(accumulator))
            {
                self.defined.remove(&stale);
            }
            require(
                !kind.has_result() || self.defined.insert(value),
                "is defined twice",
            )?;
        }
        Ok(())
    }

    fn is_well_typed(&mut self, value: ValueId) -> bool {
        let (instruction, fields) = (self.code.at(value), self.code.precision);
        let (own, operands) = (instruction.precision, instruction.operands());
        let all_in = |operands: &[ValueId], wanted| {
            operands
                .iter()
                .all(|&id| self.code.at(id).precision == wanted)
        };
        match instruction.kind {
            VectorOp::Constant(bits) => bits <= own.ones(),
            VectorOp::Apply(Op::Patch(_)) => own == fields && all_in(operands, own),
            VectorOp::Apply(_) => all_in(operands, own),
            VectorOp::Widen { .. } => own == Precision::F64 && all_in(operands, Precision::F32),
            VectorOp::Rescue { .. } => {
                all_in(&operands[..1], Precision::F64) && all_in(&operands[1..], fields)
            }
            VectorOp::Carried(accumulator) | VectorOp::Carry(accumulator) => {
                all_in(operands, own) && *self.precisions.entry(accumulator).or_insert(own) == own
            }
            _ => own == fields && all_in(operands, own),
        }
    }

    /// Compares with where the first and last points of the margin lie, as if the buffer held the whole grid.
    fn is_in_bounds(&self, address: Address, block: Point) -> bool {
        let Some(stream) = self.code.streams.get(address.stream as usize) else {
            return false;
        };
        let Some((layout @ &Layout { grid, margin, .. }, axes)) = self.buffers[stream.buffer]
        else {
            return true;
        };
        let storage = layout.shape(axes).0;
        let slack = (SLACK_BYTES / self.code.precision.bytes()) as i64;
        let least = dot(by_axis(|axis| grid.lo[axis] - margin[axis]), storage) - slack;
        let greatest = dot(by_axis(|axis| grid.hi[axis] + margin[axis] - 1), storage) + slack;

        // A vector at a row's end may have only one lane inside the box.
        let (spare_lanes, offset) = (self.code.shape.lanes - 1, i64::from(address.offset));
        let (mut first, last) = (
            self.region.lo,
            by_axis(|axis| self.region.hi[axis] - block[axis]),
        );
        first[X] -= spare_lanes;
        let (first, last) = (
            stream.element(first) + offset,
            stream.element(last) + offset + spare_lanes * stream.strides[X],
        );
        least <= first && last <= greatest
    }
}

fn is_allowed(kind: VectorOp, part: Part) -> bool {
    match kind {
        VectorOp::Apply(Op::Neg | Op::Abs | Op::Call(_) | Op::Scramble) => false,
        VectorOp::Inside | VectorOp::StoreMasked(_) => part == Part::Edge,
        VectorOp::StoreStreaming(_) => part == Part::Main,
        VectorOp::Load(_)
        | VectorOp::Carried(_)
        | VectorOp::Coordinate { axis: X, .. }
        | VectorOp::Index(X) => part != Part::Setup,
        _ => kind.has_result() || part != Part::Setup,
    }
}
