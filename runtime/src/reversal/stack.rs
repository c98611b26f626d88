//! The memory of the budget. Stored states lie at its bottom, and the tape above them.

use stencilc_compiler::layout::SLACK_BYTES;
use stencilc_compiler::machine::LINE_BYTES;

use crate::error::Error;
use crate::storage::memory::Arena;

/// The size of a copy of a buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    /// What the budget counts. It is the same on every rank, so that all decide alike.
    pub counted: f64,
    bytes: usize,
}

impl Size {
    pub fn new(counted: f64, padded: usize) -> Size {
        // An odd number of lines, so that successive layers start in different cache sets.
        Size {
            counted,
            bytes: ((padded + 2 * SLACK_BYTES).div_ceil(LINE_BYTES) | 1) * LINE_BYTES,
        }
    }

    /// The least that a copy of so many bytes must count for, on a stack with this overhead.
    pub fn least_counted(padded: usize, overhead: f64) -> u64 {
        (Size::new(0.0, padded).bytes as f64 / overhead) as u64 + 1
    }

    /// The memory that it takes for each byte that is counted.
    pub fn overhead(self) -> f64 {
        self.bytes as f64 / self.counted
    }
}

pub struct Stack {
    _arena: Arena,
    base: *mut u8,
    room: Size,
    pub top: Size,
}

impl Stack {
    /// No size that it will take has a larger overhead. The system gives it memory only as it grows.
    pub fn new(budget: f64, overhead: f64) -> Result<Stack, Error> {
        let room = Size {
            counted: budget,
            bytes: (budget * overhead).ceil() as usize + LINE_BYTES,
        };
        let (arena, starts) = Arena::new(&[room.bytes], None)?;
        Ok(Stack {
            _arena: arena,
            base: starts[0],
            room,
            top: Size::default(),
        })
    }

    /// As the budget counts.
    pub fn free(&self) -> f64 {
        self.room.counted - self.top.counted
    }

    pub fn push(&mut self, size: Size) -> Option<*mut u8> {
        let (start, top) = (
            self.top.bytes,
            Size {
                counted: self.top.counted + size.counted,
                bytes: self.top.bytes + size.bytes,
            },
        );
        (top.counted <= self.room.counted).then(|| {
            assert!(
                top.bytes <= self.room.bytes,
                "the stack has room for the padding"
            );
            self.top = top;
            self.base.wrapping_add(start + SLACK_BYTES)
        })
    }
}
