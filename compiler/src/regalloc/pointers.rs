//! Which streams keep their pointer in a register.

use super::allocate::{Allocation, Location, MachineOp};
use crate::vector::RowCode;

/// Gives the registers, by number, to the streams that the inner loop uses most.
pub fn assign_pointers(code: &RowCode, allocation: &Allocation) -> Vec<Option<usize>> {
    let mut uses = vec![0usize; code.streams.len()];
    allocation
        .main
        .iter()
        .filter_map(stream_of)
        .for_each(|stream| uses[stream] += 1);
    let mut busiest: Vec<_> = (0..uses.len()).filter(|&stream| uses[stream] > 0).collect();
    busiest.sort_by_key(|&stream| std::cmp::Reverse(uses[stream]));
    // The last register follows the next tile's lines.
    let registers = code.features().pointer_registers - usize::from(code.shape.preloads > 0);
    let mut pointers = vec![None; uses.len()];
    busiest
        .into_iter()
        .zip(0..registers)
        .for_each(|(stream, register)| pointers[stream] = Some(register));
    pointers
}

pub fn stream_of(step: &MachineOp) -> Option<usize> {
    let element = |place: &Location| {
        if let Location::Element(address) = place {
            Some(*address)
        } else {
            None
        }
    };
    let address = match step {
        MachineOp::Move { to, from } => element(to).or(element(from)),
        MachineOp::Compute { kind, operands, .. } => kind
            .stored_at()
            .or(operands[..kind.usual_arity()].iter().find_map(element)),
    };
    address.map(|address| address.stream as usize)
}
