//! The memory of the budget. Checkpoints lie at its bottom, and the tape above them.

use stencilc_compiler::layout::SLACK_BYTES;
use stencilc_compiler::machine::LINE_BYTES;

use crate::error::Error;
use crate::storage::memory::Arena;

/// The size of a copy of a buffer, or of all that is on the stack.
#[derive(Clone, Copy, Debug, Default)]
pub struct StackSize {
    /// What the budget counts. It is the same on every rank, so that all decide alike.
    pub counted: f64,
    /// What it takes, with its padding.
    bytes: usize,
}

impl StackSize {
    pub fn new(counted: f64, padded: usize) -> StackSize {
        // An odd number of lines, so that successive layers start in different cache sets.
        StackSize {
            counted,
            bytes: ((padded + 2 * SLACK_BYTES).div_ceil(LINE_BYTES) | 1) * LINE_BYTES,
        }
    }

    /// The least that a copy of so many bytes must count for, on a stack with this overhead.
    pub fn least_counted(padded: usize, overhead: f64) -> u64 {
        (StackSize::new(0.0, padded).bytes as f64 / overhead) as u64 + 1
    }

    /// The memory that it takes for each byte that is counted.
    pub fn overhead(self) -> f64 {
        self.bytes as f64 / self.counted
    }
}

pub struct TapeStack {
    _arena: Arena,
    base: *mut u8,
    capacity: StackSize,
    /// What is in use. Setting it back to an earlier value frees all that was pushed since.
    pub top: StackSize,
}

impl TapeStack {
    /// No size that it will take has a larger overhead. The system gives it memory only as it grows.
    pub fn new(budget: f64, overhead: f64) -> Result<TapeStack, Error> {
        let capacity = StackSize {
            counted: budget,
            bytes: (budget * overhead).ceil() as usize + LINE_BYTES,
        };
        let (arena, starts) = Arena::new(&[capacity.bytes], None)?;
        Ok(TapeStack {
            _arena: arena,
            base: starts[0],
            capacity,
            top: StackSize::default(),
        })
    }

    /// As the budget counts.
    pub fn free(&self) -> f64 {
        self.capacity.counted - self.top.counted
    }

    /// Gives the address for the buffer's data, or `None` if the budget has no room.
    pub fn push(&mut self, size: StackSize) -> Option<*mut u8> {
        let start = self.top.bytes;
        let top = StackSize {
            counted: self.top.counted + size.counted,
            bytes: start + size.bytes,
        };
        if top.counted > self.capacity.counted {
            return None;
        }
        assert!(
            top.bytes <= self.capacity.bytes,
            "the stack has room for the padding"
        );
        self.top = top;
        Some(self.base.wrapping_add(start + SLACK_BYTES))
    }
}
