//! What a row function keeps in each general register and in its scratch memory.

use iced_x86::{MemoryOperand, Register};

use super::assembler::at;
use crate::backend::abi::{REQUEST_VECTORS, VECTOR_BYTES};
use crate::target::X86_POINTERS;
use crate::vector::RowCode;

pub const ARGUMENTS: Register = Register::RDI;
pub const SCRATCH: Register = Register::RBP;
/// The byte offset of the present vector in a whole-grid buffer.
pub const INDEX: Register = Register::RCX;
/// The last `INDEX` at which the inner loop may start a turn.
pub const LIMIT: Register = Register::RDX;
/// Points to the mask of the present row end.
pub const MASK: Register = Register::RBX;
pub const TEMPORARY: Register = Register::RAX;
/// For the busiest streams. The others pass through `TEMPORARY`.
pub const POINTERS: [Register; X86_POINTERS] = {
    use Register::*;
    [RSI, R8, R9, R10, R11, R12, R13, R14, R15]
};
/// The address to preload next, in a row function that does.
pub const CURSOR: Register = POINTERS[X86_POINTERS - 1];
pub const CALLEE_SAVED: [Register; 6] = {
    use Register::*;
    [RBX, RBP, R12, R13, R14, R15]
};

#[derive(Clone, Copy)]
pub enum Word {
    Z,
    Y,
    EndY,
    /// `INDEX` at x = 0.
    Row,
    /// In bytes from x = 0: the first vector, the end of the whole vectors, and the end of the box.
    First,
    WholeEnd,
    End,
    /// The bytes of the first vector that lie before the box.
    Skipped,
}

#[derive(Clone, Copy)]
pub enum Mask {
    Head,
    Whole,
    Tail,
}

/// In vectors: the accumulators, the masks, the words, the vectors of a request, the saved registers, the spills.
/// Then a pointer for each stream.
pub struct Frame {
    accumulators: usize,
    spills: usize,
    streams: usize,
}

const WORDS: usize = 3;
const REQUEST: usize = 4;
const SAVED: usize = REQUEST + REQUEST_VECTORS;
const SPILLS: usize = SAVED + 32;

impl Frame {
    pub fn new(code: &RowCode, spill_slots: u32) -> Frame {
        Frame {
            accumulators: code.accumulators,
            spills: spill_slots as usize,
            streams: code.streams.len(),
        }
    }

    fn byte(&self, vector: usize, offset: usize) -> MemoryOperand {
        at(
            SCRATCH,
            ((self.accumulators + vector) * VECTOR_BYTES + offset) as i32,
        )
    }

    pub fn accumulator(&self, index: usize) -> MemoryOperand {
        at(SCRATCH, (index * VECTOR_BYTES) as i32)
    }

    pub fn mask(&self, mask: Mask) -> MemoryOperand {
        self.byte(mask as usize, 0)
    }

    pub fn word(&self, word: Word) -> MemoryOperand {
        self.byte(WORDS, 8 * word as usize)
    }

    pub fn request_vector(&self, index: usize) -> MemoryOperand {
        self.byte(REQUEST + index, 0)
    }

    pub fn saved(&self, register: usize) -> MemoryOperand {
        self.byte(SAVED + register, 0)
    }

    pub fn spill(&self, slot: u32) -> MemoryOperand {
        self.byte(SPILLS + slot as usize, 0)
    }

    pub fn pointer(&self, stream: usize) -> MemoryOperand {
        self.byte(SPILLS + self.spills, 8 * stream)
    }

    pub fn bytes(&self) -> usize {
        (self.accumulators + SPILLS + self.spills) * VECTOR_BYTES + 8 * self.streams
    }
}
