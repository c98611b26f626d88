//! Adds instructions to a row's code. Equal ones are shared, and those that do not change along a row go to its setup.

use rustc_hash::FxHashMap;

use super::code::{Instruction, LaneOrder, RowCode, ValueId, VectorOp};
use crate::program::{Op, Precision};
use crate::region::X;

pub struct RowWriter {
    pub code: RowCode,
    shared: FxHashMap<Instruction, ValueId>,
    varies: Vec<bool>,
    /// The loop being built.
    turn: Vec<ValueId>,
}

impl RowWriter {
    pub fn new(code: RowCode) -> RowWriter {
        RowWriter {
            code,
            shared: FxHashMap::default(),
            varies: Vec::new(),
            turn: Vec::new(),
        }
    }

    /// In the fields' precision.
    pub fn push(&mut self, kind: VectorOp, operands: &[ValueId]) -> ValueId {
        self.push_in(self.code.precision, kind, operands)
    }

    pub fn push_in(
        &mut self,
        precision: Precision,
        kind: VectorOp,
        operands: &[ValueId],
    ) -> ValueId {
        let instruction = Instruction::new(kind, precision, operands);
        let has_state = matches!(
            kind,
            VectorOp::Carried(_) | VectorOp::Carry(_) | VectorOp::Rescue { .. }
        );
        let value = self.code.instructions.len() as ValueId;
        let shared = if has_state {
            value
        } else {
            *self.shared.entry(instruction).or_insert(value)
        };
        if shared == value {
            let varies = has_state
                || matches!(
                    kind,
                    VectorOp::Load(_)
                        | VectorOp::Inside
                        | VectorOp::Coordinate { axis: X, .. }
                        | VectorOp::Index(X)
                )
                || !kind.has_result()
                || operands
                    .iter()
                    .any(|&operand| self.varies[operand as usize]);
            self.code.instructions.push(instruction);
            self.varies.push(varies);
            if varies {
                &mut self.turn
            } else {
                &mut self.code.setup
            }
            .push(value);
        }
        shared
    }

    /// In the precision of its operands.
    pub fn apply(&mut self, op: Op, operands: &[ValueId]) -> ValueId {
        let precision = self.code.at(operands[0]).precision;
        let sign = 1 << (8 * precision.bytes() - 1);
        let (op, mask) = match op {
            Op::Neg => (Op::Xor, sign),
            Op::Abs => (Op::And, sign - 1),
            _ => return self.push_in(precision, VectorOp::Apply(op), operands),
        };
        let mask = self.push_in(precision, VectorOp::Constant(mask), &[]);
        self.apply(op, &[operands[0], mask])
    }

    pub fn permute(&mut self, order: LaneOrder, value: ValueId) -> ValueId {
        if order == LaneOrder::of(0..self.code.shape.lanes) {
            return value;
        }
        let order = self.push(VectorOp::Order(order), &[]);
        self.push(VectorOp::Permute, &[order, value])
    }

    /// Ends the loop being built, and gives its instructions.
    pub fn end_turn(&mut self) -> Vec<ValueId> {
        self.shared.retain(|_, value| !self.varies[*value as usize]);
        std::mem::take(&mut self.turn)
    }
}
