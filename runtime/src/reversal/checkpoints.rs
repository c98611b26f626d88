//! Copies parts of a state: to the stack and back between steps, and into the state of a derived program.

use stencilc_compiler::program::{Declared, FieldId};

use stencilc_compiler::region::Axis;

use super::budget::MemoryNeeds;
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
    /// For each field, the size of a copy of it. The budget counts an equal share of its points for each rank. All ranks call
    /// this together.
    ///
    /// A field that is off the grid or one point thick may be mostly padding, or lie on few ranks. It counts for the most
    /// that it takes on any rank, or else the whole stack would be given its overhead.
    pub(super) fn stack_sizes(&self) -> Vec<StackSize> {
        let compiled = self.compiled();
        let program = &compiled.program;
        let padded = |id| StackSize::least_counted(self.buffer(id).bytes, 1.0);
        let most_padded = self.greatest_on_ranks(program.field_ids().map(padded).collect());
        let mut sizes = Vec::new();
        for (id, field) in FieldId::enumerate(&program.fields) {
            let is_thin =
                |axis: Axis| field.span.extent()[axis] == 1 && program.grid.size[axis] > 1;
            let counted = if field.is_off_grid() || Axis::all().any(is_thin) {
                most_padded[id] as f64
            } else {
                let numbers = field.span.volume() * self.layer_count(&field.layers()) as f64;
                let bytes = numbers * field.element.bytes() as f64;
                (bytes / compiled.main().plan.ranks() as f64).ceil()
            };
            sizes.push(StackSize::new(counted, self.buffer(id).bytes));
        }
        sizes
    }

    /// For each of these numbers, the greatest that any rank has in its place. All ranks call this together.
    pub(super) fn greatest_on_ranks(&self, mut here: Vec<u64>) -> Vec<u64> {
        if let Some(cluster) = self.site.cluster.as_deref()
            && !here.is_empty()
        {
            for of_rank in cluster.gather(&here).chunks(here.len()) {
                for (greatest, &other) in here.iter_mut().zip(of_rank) {
                    *greatest = other.max(*greatest);
                }
            }
        }
        here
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

    pub(super) fn checkpoint(&self, needs: &MemoryNeeds, stack: &mut TapeStack) -> StepCheckpoint {
        let below = stack.top;
        let mut copies = Vec::new();
        for &field in &needs.checkpointed {
            let buffer = self.buffer(field);
            let copy = stack
                .push(needs.sizes[field])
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
