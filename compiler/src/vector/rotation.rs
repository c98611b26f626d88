//! Places the instructions that hand rotating vectors to the next turn.

use rustc_hash::FxHashMap;

use super::code::RowCode;
use super::instruction::ValueId;

/// One rotating vector of the inner loop.
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    /// Reads what the turn before has left.
    pub old: ValueId,
    /// Leaves the next value in its place.
    pub carry: ValueId,
}

/// The inner loop with each carry as early as it can be, which frees the register of its operand. The rotations of a row
/// come hindmost first, so each old value has been handed on before it is replaced.
pub(super) fn with_rotations(code: &RowCode, rotations: &[Rotation]) -> Vec<ValueId> {
    if rotations.is_empty() {
        return code.main.clone();
    }
    let mut defined_at = FxHashMap::default();
    let mut last_used_at = FxHashMap::default();
    for (position, &value) in code.main.iter().enumerate() {
        defined_at.insert(value, position);
        for &operand in code.at(value).operands() {
            last_used_at.insert(operand, position);
        }
    }

    // Each value with its position. A carry follows the instruction whose position it has.
    let mut placed: Vec<(usize, ValueId)> = code.main.iter().copied().enumerate().collect();
    for rotation in rotations {
        let new = code.at(rotation.carry).operands()[0];
        let position = defined_at[&new].max(last_used_at[&rotation.old]);
        placed.push((position, rotation.carry));
        let last_use = last_used_at.entry(new).or_insert(position);
        *last_use = position.max(*last_use);
    }
    placed.sort_by_key(|&(position, _)| position);
    placed.into_iter().map(|(_, value)| value).collect()
}
