//! What a row function keeps in each general register and in its scratch memory.

use iced_x86::{MemoryOperand, Register};

use super::assembler::at;
use crate::backend::abi::{self, REQUEST_VECTORS, VECTOR_BYTES};
use crate::target::{Target, X86_POINTERS};
use crate::vector::RowCode;

/// Points to the words that [`abi`] lists.
pub const ARGUMENTS: Register = Register::RDI;
/// Points to the [`ScratchFrame`].
pub const SCRATCH: Register = Register::RBP;
/// The byte offset of the present vector in a whole-grid buffer of the kernel's narrowest elements.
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
/// AVX-512 conditions pass through this mask register and never stay in it.
pub const K: Register = Register::K1;

/// One of the words that [`abi`] lists.
pub fn argument(word: usize) -> MemoryOperand {
    at(ARGUMENTS, abi::byte_of(word))
}

/// The integers that have no register. `row_ends` has a picture of the last four.
#[derive(Clone, Copy)]
pub enum Word {
    /// The coordinates of the present row.
    Z,
    Y,
    /// The y at which the function returns.
    EndY,
    /// `INDEX` at x = 0.
    Row,
    /// The first vector, as what `INDEX` gains from x = 0.
    First,
    /// The end of the whole vectors, likewise.
    WholeEnd,
    /// The end of the box, likewise.
    End,
    /// The part of the first vector that lies before the box. Not 0 if there is any.
    Skipped,
}

/// The masks of a row's first vector, of a whole one, and of its last.
#[derive(Clone, Copy)]
pub enum Mask {
    Head,
    Whole,
    Tail,
}

/// The layout of scratch memory, in vectors of the widest kind:
///
/// ```text
/// accumulators | 3 masks | words | a request's vectors | saved registers | spills | a pointer for each stream
/// ```
pub struct ScratchFrame {
    /// How many there are of each. Rotating vectors count as accumulators.
    accumulators: usize,
    spills: usize,
    streams: usize,
}

// Where each part starts, after the accumulators.
const MASKS: usize = 0;
const WORDS: usize = MASKS + 3;
const REQUEST: usize = WORDS + 1;
const SAVED: usize = REQUEST + REQUEST_VECTORS;
const SPILLS: usize = SAVED + Target::Avx512.features().vector_registers;

impl ScratchFrame {
    pub fn new(code: &RowCode, spill_slots: u32) -> ScratchFrame {
        ScratchFrame {
            accumulators: code.accumulators + code.rotating,
            spills: spill_slots as usize,
            streams: code.streams.len(),
        }
    }

    /// `offset` bytes into a vector after the accumulators.
    fn byte(&self, vector: usize, offset: usize) -> MemoryOperand {
        let start = (self.accumulators + vector) * VECTOR_BYTES;
        at(SCRATCH, (start + offset) as i32)
    }

    pub fn accumulator(&self, index: usize) -> MemoryOperand {
        at(SCRATCH, (index * VECTOR_BYTES) as i32)
    }

    pub fn mask(&self, mask: Mask) -> MemoryOperand {
        self.byte(MASKS + mask as usize, 0)
    }

    pub fn word(&self, word: Word) -> MemoryOperand {
        self.byte(WORDS, 8 * word as usize)
    }

    pub fn request_vector(&self, index: usize) -> MemoryOperand {
        self.byte(REQUEST + index, 0)
    }

    /// So many bytes into the vectors of a request.
    pub fn in_request(&self, offset: usize) -> MemoryOperand {
        self.byte(REQUEST, offset)
    }

    /// Where a vector register waits during a call to the runtime.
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
