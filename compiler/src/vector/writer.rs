//! Adds instructions to a row's code. Equal ones are shared, and those that do not change along a row go to its setup.

use rustc_hash::FxHashMap;

use super::code::RowCode;
use super::instruction::{Instruction, LaneOrder, ValueId, VectorOp};
use super::masks;
use crate::program::{Op, Precision};
use crate::region::X;

pub struct RowWriter {
    pub code: RowCode,
    /// The instructions that an equal one can reuse: those of the setup and of the present turn.
    shared: FxHashMap<Instruction, ValueId>,
    /// For each value, whether it is computed in a turn rather than in the setup.
    varies: Vec<bool>,
    /// The instructions of the turn being written.
    turn: Vec<ValueId>,
    /// Whether one of them does the comparison of another.
    has_fused: bool,
}

/// Whether two equal instructions of this kind can differ, because an accumulator changes between them.
fn has_state(kind: VectorOp) -> bool {
    matches!(
        kind,
        VectorOp::Carried(_) | VectorOp::Carry(_) | VectorOp::Rescue { .. }
    )
}

/// Whether it belongs in a turn even if its operands do not.
fn varies_by_itself(kind: VectorOp) -> bool {
    let depends_on_x = matches!(
        kind,
        VectorOp::Load(_)
            | VectorOp::Inside
            | VectorOp::Coordinate { axis: X, .. }
            | VectorOp::Index(X)
    );
    let acts_on_each_point = !kind.has_result() && !matches!(kind, VectorOp::Aim(_));
    depends_on_x || has_state(kind) || acts_on_each_point
}

impl RowWriter {
    pub fn new(code: RowCode) -> RowWriter {
        RowWriter {
            code,
            shared: FxHashMap::default(),
            varies: Vec::new(),
            turn: Vec::new(),
            has_fused: false,
        }
    }

    /// Whether a value is computed in a turn rather than in the setup.
    pub fn varies(&self, value: ValueId) -> bool {
        self.varies[value as usize]
    }

    /// In the kernel's precision.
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
        let value = self.code.instructions.len() as ValueId;
        if !has_state(kind) {
            let first_equal = *self.shared.entry(instruction).or_insert(value);
            if first_equal != value {
                return first_equal;
            }
        }
        let varies = varies_by_itself(kind)
            || operands
                .iter()
                .any(|&operand| self.varies[operand as usize]);
        self.code.instructions.push(instruction);
        self.varies.push(varies);
        if varies {
            self.turn.push(value);
        } else {
            self.code.setup.push(value);
        }
        value
    }

    /// In the precision of its operands. `Neg` and `Abs` become operations on the sign bit.
    pub fn apply(&mut self, op: Op, operands: &[ValueId]) -> ValueId {
        let precision = self.code.at(operands[0]).precision;
        if let Some(fused) = masks::fuse(&self.code, op, operands)
            && self.varies[fused.condition as usize]
        {
            self.has_fused = true;
            return self.push_in(precision, fused.kind, &fused.operands);
        }
        let sign = 1 << (8 * precision.bytes() - 1);
        let (op, mask) = match op {
            Op::Neg => (Op::Xor, sign),
            Op::Abs => (Op::And, sign - 1),
            _ => return self.push_in(precision, VectorOp::Apply(op), operands),
        };
        let mask = self.push_in(precision, VectorOp::Constant(mask), &[]);
        self.apply(op, &[operands[0], mask])
    }

    pub fn number(&mut self, number: f64) -> ValueId {
        self.push(VectorOp::Constant(self.code.precision.encode(number)), &[])
    }

    /// With a constant as the second operand.
    pub fn with_bits(&mut self, op: Op, value: ValueId, bits: u64) -> ValueId {
        let constant = self.push_in(self.code.at(value).precision, VectorOp::Constant(bits), &[]);
        self.apply(op, &[value, constant])
    }

    pub fn with_number(&mut self, op: Op, value: ValueId, number: f64) -> ValueId {
        self.with_bits(op, value, self.code.at(value).precision.encode(number))
    }

    /// `sum + value * factor`, where the product is exact.
    pub fn plus_multiple(&mut self, sum: ValueId, value: ValueId, factor: f64) -> ValueId {
        if factor == 1.0 {
            return self.apply(Op::Add, &[sum, value]);
        }
        let precision = self.code.at(value).precision;
        let factor = self.push_in(precision, VectorOp::Constant(precision.encode(factor)), &[]);
        if self.code.features().may_add_fmas {
            return self.apply(Op::MulAdd, &[value, factor, sum]);
        }
        let product = self.apply(Op::Mul, &[value, factor]);
        self.apply(Op::Add, &[sum, product])
    }

    /// `value` in these lanes, and in the others what there is `so_far`.
    pub fn blend(&mut self, so_far: Option<ValueId>, lanes: u16, value: ValueId) -> ValueId {
        match so_far {
            Some(so_far) => self.push(VectorOp::Blend(lanes), &[so_far, value]),
            None => value,
        }
    }

    pub fn permute(&mut self, order: LaneOrder, value: ValueId) -> ValueId {
        if order == LaneOrder::of(0..self.code.shape.lanes) {
            return value;
        }
        let order = self.push(VectorOp::Order(order), &[]);
        self.push(VectorOp::Permute, &[order, value])
    }

    /// Gives the instructions of the present turn. The next can share only the setup with it.
    pub fn end_turn(&mut self) -> Vec<ValueId> {
        self.shared.retain(|_, value| !self.varies[*value as usize]);
        if std::mem::take(&mut self.has_fused) {
            masks::drop_replaced(&self.code, &mut self.turn);
        }
        std::mem::take(&mut self.turn)
    }
}
