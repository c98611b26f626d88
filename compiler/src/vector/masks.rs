//! Keeps a condition in a mask register, where a target has those.
//!
//! A condition is a vector. Moving it out of the mask register that a comparison sets takes one instruction, and moving it
//! back for a selection takes another. An instruction that does its own comparison needs neither.

use rustc_hash::FxHashSet;

use super::code::RowCode;
use super::instruction::{ValueId, VectorOp};
use crate::program::Op;

/// An instruction that gives the same as an operation, without the condition that is its operand.
pub(super) struct Fused {
    pub kind: VectorOp,
    pub operands: Vec<ValueId>,
    pub condition: ValueId,
}

pub(super) fn fuse(code: &RowCode, op: Op, operands: &[ValueId]) -> Option<Fused> {
    if !code.features().has_mask_registers {
        return None;
    }
    match (op, operands) {
        (Op::Select, &[condition, yes, no]) => {
            let (comparison, a, b) = as_binary(code, condition)?;
            comparison.is_comparison().then(|| Fused {
                kind: VectorOp::CompareAndSelect(comparison),
                operands: vec![a, b, yes, no],
                condition,
            })
        }
        (Op::Or, &[first, second]) => {
            as_extreme(code, first, second).or_else(|| as_extreme(code, second, first))
        }
        _ => None,
    }
}

/// `min` and `max` are `Lesser(a, b) | (a != a)` and its like.
fn as_extreme(code: &RowCode, picked: ValueId, condition: ValueId) -> Option<Fused> {
    let (pick, a, b) = as_binary(code, picked)?;
    let is_extreme = matches!(pick, Op::Lesser | Op::Greater)
        && as_binary(code, condition)? == (Op::NotEqual, a, a);
    is_extreme.then(|| Fused {
        kind: VectorOp::PickOrNan(pick),
        operands: vec![a, b],
        condition,
    })
}

fn as_binary(code: &RowCode, value: ValueId) -> Option<(Op, ValueId, ValueId)> {
    let instruction = code.at(value);
    match (instruction.kind, instruction.operands()) {
        (VectorOp::Apply(op), &[a, b]) => Some((op, a, b)),
        _ => None,
    }
}

/// Removes the instructions of a turn that fusing has left without a user.
pub(super) fn drop_replaced(code: &RowCode, turn: &mut Vec<ValueId>) {
    let mut used = FxHashSet::default();
    for &value in turn.iter() {
        used.extend(code.at(value).operands().iter().copied());
    }
    turn.retain(|value| {
        let may_be_replaced = as_binary(code, *value)
            .is_some_and(|(op, ..)| op.is_comparison() || matches!(op, Op::Lesser | Op::Greater));
        !may_be_replaced || used.contains(value)
    });
}
