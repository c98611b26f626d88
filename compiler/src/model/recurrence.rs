//! How long a plane of an `along` block must wait for the one before.

use super::latency::of_operation;
use crate::machine::Machine;
use crate::program::{Direction, Offset};
use crate::schedule::{Body, Scalar, Slot};

/// The cycles from the store of a vector until a load has it.
const THROUGH_MEMORY: f64 = 11.0;

/// A chain of operations that runs through all planes, so that only independent chains can fill the pipes.
#[derive(Clone, Copy, Debug)]
pub struct Recurrence {
    /// From one plane to the next.
    pub cycles: f64,
    /// The points that are in flight beside each other.
    pub points: f64,
}

/// The longest way from a load of what was written on the last plane of `axes` to a store, or 0 if there is none.
pub fn latency(
    body: &Body,
    axes: &[Direction],
    is_written: impl Fn(Slot) -> bool,
    machine: &Machine,
) -> f64 {
    let Some((inner, outer)) = axes.split_last() else {
        return 0.0;
    };
    let (mut ready, mut longest) = (Vec::<f64>::with_capacity(body.steps.len()), 0.0_f64);
    for step in &body.steps {
        ready.push(match *step {
            Scalar::Load { buffer, offsets } => {
                let is_of_the_last = offsets.0[inner.axis] == Offset::By(-inner.sign() as i32)
                    && outer.iter().all(|own| offsets.0[own.axis] == Offset::By(0));
                if is_of_the_last && is_written(buffer) {
                    THROUGH_MEMORY
                } else {
                    f64::NEG_INFINITY
                }
            }
            Scalar::Apply(op, operands) => {
                let operands = operands[..op.arity()]
                    .iter()
                    .map(|&operand| ready[operand as usize]);
                operands.fold(f64::NEG_INFINITY, f64::max)
                    + of_operation(op, machine.throughput(0).add_latency)
            }
            Scalar::Store { value, .. } => {
                longest = longest.max(ready[value as usize]);
                f64::NEG_INFINITY
            }
            _ => f64::NEG_INFINITY,
        });
    }
    longest
}
