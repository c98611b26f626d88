//! How long a plane of an ordered block must wait for the one before.

use super::latency::of_operation;
use crate::machine::{Cycles, Machine};
use crate::program::{Direction, Offset, Offsets};
use crate::schedule::{Body, Scalar, Slot};

/// The time of a value that does not depend on the plane before. Adding a latency leaves it so.
const INDEPENDENT: f64 = f64::NEG_INFINITY;

/// A chain of operations that runs through all planes, so that only independent chains can fill the pipes.
#[derive(Clone, Copy, Debug)]
pub struct Recurrence {
    /// From one plane to the next.
    pub cycles: Cycles,
    /// The points that are in flight beside each other.
    pub points: f64,
}

/// The longest path from a load of what the plane before has stored to a store, or 0 if there is none. Planes are
/// those of the last of `axes`.
///
/// For `u = (u + k * u[z-1]) * m` along `z`, that is the forwarded store, a fused multiply-add and a multiply.
pub fn recurrence_cycles(
    body: &Body,
    axes: &[Direction],
    is_written: impl Fn(Slot) -> bool,
    machine: &Machine,
) -> f64 {
    let Some((inner, outer)) = axes.split_last() else {
        return 0.0;
    };
    let reads_the_plane_before = |offsets: Offsets| {
        offsets.0[inner.axis] == Offset::By(-inner.sign() as i32)
            && outer.iter().all(|way| offsets.0[way.axis] == Offset::By(0))
    };
    let cost = machine.throughput(0);
    // For each value, the cycles from the store of the plane before until it is ready.
    let mut ready = Vec::<f64>::with_capacity(body.steps.len());
    let mut longest = 0.0_f64;
    for step in &body.steps {
        let cycles = match *step {
            Scalar::Load { buffer, offsets }
                if reads_the_plane_before(offsets) && is_written(buffer) =>
            {
                machine.fitted.store_forwarding.0
            }
            Scalar::Apply(op, operands) => {
                let mut latest = INDEPENDENT;
                for &operand in &operands[..op.arity()] {
                    latest = latest.max(ready[operand as usize]);
                }
                latest + of_operation(op, cost)
            }
            Scalar::Store { value, .. } => {
                longest = longest.max(ready[value as usize]);
                INDEPENDENT
            }
            _ => INDEPENDENT,
        };
        ready.push(cycles);
    }
    longest
}
