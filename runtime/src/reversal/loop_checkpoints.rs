//! Stores a step in its middle, before a pass of a loop, so that a part of its tape can be written again from there.
//!
//! Where the tape of one step does not fit, it is replayed in portions, from the last to the first. Doing the step
//! again for each portion would take time quadratic in its passes. Loop checkpoints are to passes what Revolve's are to
//! steps, and are placed by the same binomial rule.

use cranelift_entity::EntityRef;
use stencilc_compiler::program::FieldId;

use super::stack::{StackSize, TapeStack};
use crate::executor::tape::PausedStep;
use crate::state::State;
use crate::storage::BufferId;
use crate::storage::buffer_pool::BufferPool;

pub struct LoopCheckpoint {
    pub step: u64,
    /// The number of layers of the stretch that come before it.
    pub next_layer: usize,
    /// The top of the stack with it.
    pub top: StackSize,
    /// The statement that opens the loop.
    statement: usize,
    buffer_pool: BufferPool,
    /// Each buffer that held something of the step, with its copy on the stack.
    copies: Vec<(BufferId, *mut u8)>,
    scalars: Vec<f64>,
    results: Vec<f64>,
    samples: Vec<Vec<f64>>,
}

/// Knows what a loop checkpoint must hold, and what that costs.
pub struct LoopCheckpointer {
    /// For each field of the state, whether a step can change it.
    is_changing: Vec<bool>,
    /// For each buffer, the size of a copy of it.
    sizes: Vec<StackSize>,
}

impl LoopCheckpointer {
    /// `overhead` is that of the stack. All ranks call this together.
    pub fn new(state: &State, overhead: f64) -> LoopCheckpointer {
        let program = &state.compiled().program;
        let mut is_changing = vec![false; program.fields.len()];
        for (_, operation) in program.operations() {
            if let Some(field) = operation.target()
                && !program.is_local_field(field)
            {
                is_changing[field] = !program.fields[field].is_table;
            }
        }

        // A local may have more padding than the stack allows for. It then counts for more, and alike on all ranks.
        let buffers = &state.site.storage.buffers;
        let mut here = Vec::new();
        for buffer in buffers.values() {
            here.push(StackSize::least_counted(buffer.bytes, overhead));
        }
        let mut sizes = Vec::new();
        for (buffer, counted) in buffers.values().zip(state.greatest_on_ranks(here)) {
            sizes.push(StackSize::new(counted as f64, buffer.bytes));
        }
        LoopCheckpointer { is_changing, sizes }
    }

    /// Those that hold a local, or a field that the step can change.
    fn buffers(&self, buffer_pool: &BufferPool) -> Vec<BufferId> {
        let is_changing =
            |field: FieldId| self.is_changing.get(field.index()).copied().unwrap_or(true);
        buffer_pool
            .held()
            .filter(|&(field, _)| is_changing(field))
            .map(|(_, buffer)| buffer)
            .collect()
    }

    /// What the budget counts for a checkpoint of this step.
    pub fn bytes(&self, paused: &PausedStep) -> f64 {
        self.buffers(paused.buffer_pool)
            .iter()
            .map(|buffer| self.sizes[buffer.index()].counted)
            .sum()
    }

    /// The stack has room for [`LoopCheckpointer::bytes`].
    pub fn store(
        &self,
        paused: &PausedStep,
        statement: usize,
        next_layer: usize,
        stack: &mut TapeStack,
    ) -> LoopCheckpoint {
        let mut copies = Vec::new();
        for id in self.buffers(paused.buffer_pool) {
            let buffer = &paused.site.storage.buffers[id];
            let copy = stack
                .push(self.sizes[id.index()])
                .expect("the caller has looked for room");
            // SAFETY: the stack has just given out this much, and nothing else uses the buffers while a step is paused.
            unsafe { copy.copy_from_nonoverlapping(buffer.data(), buffer.bytes) };
            copies.push((id, copy));
        }
        LoopCheckpoint {
            step: paused.step,
            next_layer,
            top: stack.top,
            statement,
            buffer_pool: paused.buffer_pool.clone(),
            copies,
            scalars: paused.numbers.scalars.clone(),
            results: paused.numbers.results.clone(),
            samples: paused.numbers.samples.clone(),
        }
    }
}

impl LoopCheckpoint {
    /// Gives the statement of the loop. The checkpoint is of the paused state, and still on the stack.
    pub fn restore(&self, paused: PausedStep) -> usize {
        paused.buffer_pool.clone_from(&self.buffer_pool);
        for (id, buffer) in paused.site.storage.buffers.iter() {
            match self.copies.iter().find(|(copied, _)| *copied == id) {
                // SAFETY: the copy is of this very buffer, and nothing else uses the buffers while a step is paused.
                Some(&(_, copy)) => unsafe {
                    buffer.data().copy_from_nonoverlapping(copy, buffer.bytes)
                },
                None => paused.buffer_pool.edges.forget(id.index()),
            }
        }
        paused.numbers.scalars.clone_from(&self.scalars);
        paused.numbers.results.clone_from(&self.results);
        paused.numbers.samples.clone_from(&self.samples);
        self.statement
    }
}

/// How many of `portions` to pass before the next checkpoint, if there is room for `spare` more.
///
/// With `s` checkpoints, and no portion passed over more than `r` times, `C(s + r, s)` portions can be reversed. Those
/// before the next checkpoint get one repeat less, and those after it one checkpoint less. For 10 portions and 1 spare,
/// `s = 2` and `r = 3`: that is `C(4, 2) = 6` before it, and `C(4, 1) = 4` after.
pub fn portions_before_checkpoint(portions: f64, spare: f64) -> f64 {
    let checkpoints = spare + 1.0;
    let mut repeats = 1.0;
    // What can be reversed with one repeat less: with all checkpoints, and with one less.
    let mut before = 1.0;
    let mut after = 1.0;
    while before * (checkpoints + repeats) / repeats < portions {
        before *= (checkpoints + repeats) / repeats;
        after *= (spare + repeats) / repeats;
        repeats += 1.0;
    }
    before.min(portions - after).max(1.0)
}
