//! Which streams keep their pointer in a general register.

use std::cmp::Reverse;

use super::allocate::Allocation;
use super::machine_op::{Location, MachineOp};
use crate::vector::{Address, RowCode};

/// For each stream, which of the target's pointer registers it gets. Those that the inner loop uses most get one.
pub fn assign_pointers(code: &RowCode, allocation: &Allocation) -> Vec<Option<usize>> {
    let mut uses = vec![0usize; code.streams.len()];
    for stream in allocation.main.iter().filter_map(stream_of) {
        uses[stream] += 1;
    }
    let mut busiest: Vec<_> = (0..uses.len()).filter(|&stream| uses[stream] > 0).collect();
    busiest.sort_by_key(|&stream| Reverse(uses[stream]));

    let registers = code.pointer_registers();
    let mut pointers = vec![None; uses.len()];
    for (register, &stream) in busiest.iter().take(registers).enumerate() {
        pointers[stream] = Some(register);
    }
    pointers
}

/// The stream that an instruction's usual path reads or writes. There is at most one.
pub fn stream_of(op: &MachineOp) -> Option<usize> {
    let address = match op {
        MachineOp::Move { to, from } => address_of(to).or(address_of(from)),
        MachineOp::Compute { kind, operands, .. } => {
            let read = operands[..kind.usual_arity()].iter().find_map(address_of);
            kind.stored_at().or(kind.gathered_from()).or(read)
        }
    };
    Some(address?.stream as usize)
}

fn address_of(location: &Location) -> Option<Address> {
    match location {
        Location::Element(address) => Some(*address),
        _ => None,
    }
}
