//! Stores a step in its middle, before a pass of a loop, so that a part of its tape can be written again from there.
//!
//! Where the tape of one step does not fit, it is written in windows, from the last to the first. Doing the step again
//! for each window would take time quadratic in its passes. Bookmarks are to passes what stored states are to steps,
//! and are placed by the same binomial rule.

use cranelift_entity::EntityRef;

use super::stack::{Size, Stack};
use crate::executor::tape::PausedStep;
use crate::state::State;
use crate::storage::BufferId;
use crate::storage::buffer_pool::BufferPool;

pub struct Bookmark {
    pub step: u64,
    /// The layers of the stretch that come before it.
    pub layers: usize,
    /// The top of the stack with it.
    pub top: Size,
    /// The statement that opens the loop.
    statement: usize,
    buffer_pool: BufferPool,
    /// Each buffer that held something of the step, with its copy on the stack.
    copies: Vec<(BufferId, *mut u8)>,
    scalars: Vec<f64>,
    results: Vec<f64>,
    samples: Vec<Vec<f64>>,
}

/// What a bookmark holds, and what that costs.
pub struct Contents {
    /// For each field of the state, whether a step can change it.
    is_changing: Vec<bool>,
    /// For each buffer.
    sizes: Vec<Size>,
}

impl Contents {
    /// `overhead` is that of the stack. All ranks call this together.
    pub fn of(state: &State, overhead: f64) -> Contents {
        let program = &state.compiled().program;
        let mut is_changing = vec![false; program.fields.len()];
        for (_, operation) in program.operations() {
            if let Some(field) = operation
                .target()
                .filter(|&field| field < is_changing.len())
            {
                is_changing[field] = !program.fields[field].is_table;
            }
        }

        // A local may have more padding than the stack allows for. It then counts for more, and alike on all ranks.
        let buffers = &state.site.storage.buffers;
        let own: Vec<u64> = buffers
            .values()
            .map(|buffer| Size::least_counted(buffer.bytes, overhead))
            .collect();
        let all = state
            .site
            .cluster
            .as_deref()
            .map_or_else(|| own.clone(), |cluster| cluster.gather(&own));
        let mut sizes = Vec::new();
        for (id, buffer) in buffers.iter() {
            let counted = all
                .iter()
                .skip(id.index())
                .step_by(own.len())
                .copied()
                .fold(0, u64::max);
            sizes.push(Size::new(counted as f64, buffer.bytes));
        }
        Contents { is_changing, sizes }
    }

    fn buffers(&self, buffer_pool: &BufferPool) -> Vec<BufferId> {
        let is_changing = |field: usize| self.is_changing.get(field).copied().unwrap_or(true);
        buffer_pool
            .held()
            .filter(|&(field, _)| is_changing(field))
            .map(|(_, buffer)| buffer)
            .collect()
    }

    /// What the budget counts for a bookmark at this pause.
    pub fn bytes(&self, pause: &PausedStep) -> f64 {
        self.buffers(pause.buffer_pool)
            .iter()
            .map(|buffer| self.sizes[buffer.index()].counted)
            .sum()
    }

    /// The stack has room for [`Contents::bytes`].
    pub fn store(
        &self,
        pause: &PausedStep,
        statement: usize,
        layers: usize,
        stack: &mut Stack,
    ) -> Bookmark {
        let mut copies = Vec::new();
        for id in self.buffers(pause.buffer_pool) {
            let buffer = &pause.site.storage.buffers[id];
            let copy = stack
                .push(self.sizes[id.index()])
                .expect("the caller has looked for room");
            // SAFETY: the stack has just given out this much, and nothing else uses the buffers during a pause.
            unsafe { copy.copy_from_nonoverlapping(buffer.data(), buffer.bytes) };
            copies.push((id, copy));
        }
        Bookmark {
            step: pause.step,
            layers,
            top: stack.top,
            statement,
            buffer_pool: pause.buffer_pool.clone(),
            copies,
            scalars: pause.numbers.scalars.clone(),
            results: pause.numbers.results.clone(),
            samples: pause.numbers.samples.clone(),
        }
    }
}

impl Bookmark {
    /// Gives the statement of the loop. The bookmark is of the paused state, and still on the stack.
    pub fn restore(&self, pause: PausedStep) -> usize {
        pause.buffer_pool.clone_from(&self.buffer_pool);
        for (id, buffer) in pause.site.storage.buffers.iter() {
            match self.copies.iter().find(|(copied, _)| *copied == id) {
                // SAFETY: the copy is of this very buffer, and nothing else uses the buffers during a pause.
                Some(&(_, copy)) => unsafe {
                    buffer.data().copy_from_nonoverlapping(copy, buffer.bytes)
                },
                None => pause.buffer_pool.edges.forget(id.index()),
            }
        }
        pause.numbers.scalars.clone_from(&self.scalars);
        pause.numbers.results.clone_from(&self.results);
        pause.numbers.samples.clone_from(&self.samples);
        self.statement
    }
}

/// How many of `windows` to pass before the next bookmark, if there is room for `spare` more.
///
/// With `s` places to start from, and no window done more than `r` times off the tape, `C(s + r, s)` windows can be
/// reversed. Those before the next bookmark get one repeat less, and those after it one place less.
pub fn windows_before_bookmark(windows: f64, spare: f64) -> f64 {
    let mut repeats = 1.0;
    let mut before = 1.0;
    let mut after = 1.0;
    while before * (spare + 1.0 + repeats) / repeats < windows {
        before *= (spare + 1.0 + repeats) / repeats;
        after *= (spare + repeats) / repeats;
        repeats += 1.0;
    }
    before.min(windows - after).max(1.0)
}
