//! Copies parts of a state: to the stack and back between steps, and into the state of a derived program.

use stencilc_compiler::program::{Declared, FieldId};

use super::stack::{StackSize, TapeStack};
use crate::state::State;

/// Less than this is copied sooner than the other workers wake.
const LEAST_SHARED_BYTES: usize = 1 << 18;

/// The state before a step, with its fields on the stack.
pub struct StepCheckpoint {
    pub step: u64,
    /// The top of the stack without it.
    pub below: StackSize,
    /// Each field, with the address of its copy.
    fields: Vec<(FieldId, *mut u8)>,
    scalars: Vec<f64>,
}

impl State {
    /// The size of a copy of a field. The budget counts an equal share of its points for each rank.
    pub(super) fn stack_size_of(&self, field: FieldId) -> StackSize {
        let compiled = self.compiled();
        let points = compiled.program.fields[field].span.volume();
        let bytes = points * compiled.program.precision.bytes() as f64;
        let share = (bytes / compiled.main().plan.ranks() as f64).ceil();
        StackSize::new(share, self.buffer(field).bytes)
    }

    /// # Safety
    /// Both are the starts of `bytes` bytes that are apart, and that nothing else uses meanwhile.
    unsafe fn copy_bytes(&self, from: *const u8, to: *mut u8, bytes: usize) {
        // Unlike pointers, addresses can be shared with the workers.
        let from = from.expose_provenance();
        let to = to.expose_provenance();
        let mut thread_pool = self.thread_pool();
        let workers = if bytes < LEAST_SHARED_BYTES {
            1
        } else {
            thread_pool.size()
        };
        thread_pool.run(workers, &|member| {
            let start = bytes * member.index / member.count;
            let end = bytes * (member.index + 1) / member.count;
            let from = std::ptr::with_exposed_provenance::<u8>(from + start);
            let to = std::ptr::with_exposed_provenance_mut::<u8>(to + start);
            // SAFETY: the caller's promise, and these bytes are this worker's alone.
            unsafe { to.copy_from_nonoverlapping(from, end - start) };
        });
    }

    pub(super) fn checkpoint(&self, fields: &[FieldId], stack: &mut TapeStack) -> StepCheckpoint {
        let below = stack.top;
        let mut copies = Vec::new();
        for &field in fields {
            let buffer = self.buffer(field);
            let copy = stack
                .push(self.stack_size_of(field))
                .expect("Revolve has left room");
            // SAFETY: the stack has just given out this much, and no step runs.
            unsafe { self.copy_bytes(buffer.data(), copy, buffer.bytes) };
            copies.push((field, copy));
        }
        StepCheckpoint {
            step: self.step,
            below,
            fields: copies,
            scalars: self.scalars().to_vec(),
        }
    }

    /// The checkpoint is of this state, and still on the stack.
    pub(super) fn restore(&mut self, checkpoint: &StepCheckpoint) {
        for &(field, copy) in &checkpoint.fields {
            let buffer = self.buffer(field);
            // SAFETY: all buffers that a field can be in have one size, and `self` is borrowed for writing.
            unsafe { self.copy_bytes(copy, buffer.data(), buffer.bytes) };
            *self.loans[field].was_written.get_mut() = true;
        }
        self.scalars_mut().copy_from_slice(&checkpoint.scalars);
        self.step = checkpoint.step;
    }

    /// Copies `from` of `other` to `to` here. The two programs were compiled together.
    pub(super) fn copy_from(&mut self, other: &State, from: Declared, to: Declared) {
        match (from, to) {
            (Declared::Scalar(from), Declared::Scalar(to)) => {
                self.scalars_mut()[to] = other.scalars()[from];
            }
            (Declared::Field(from), Declared::Field(to)) => {
                let source = other.buffer(from);
                let target = self.buffer(to);
                assert!(
                    source.bytes == target.bytes && source.layout == target.layout,
                    "the layouts are shared"
                );
                // SAFETY: the buffers are alike and of two states, of which this one is borrowed for writing.
                unsafe {
                    self.copy_bytes(source.data(), target.data(), target.bytes);
                    self.site.executable.ghosts[target.spec.class].fill_constants(target);
                }
                *self.loans[to].was_written.get_mut() = true;
            }
            _ => unreachable!("a field is not paired with a scalar"),
        }
    }
}
