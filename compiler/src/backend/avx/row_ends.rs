//! Where the vectors of a row start and end, and the masks of those that are only partly inside the box.
//!
//! ```text
//! First                         WholeEnd End
//! v                             v       v
//! | . . x x | x x x x | x x x x | x x x . |
//! |<-->| Skipped
//!    Head      Whole     Whole     Tail
//! ```
//!
//! A mask is one load from a table of three vectors, which are false, true and false. A load that starts `n` bytes
//! before the true one has its first `n` bytes false, and one that starts `n` bytes before the last has only those
//! true.

use iced_x86::{Code, Register};

use super::assembler::{at, constant_at};
use super::emitter::{AvxEmitter, emit};
use super::frame::{INDEX, LIMIT, Mask, TEMPORARY, Word, argument};
use super::opcodes::{AND, LOAD, STORE};
use crate::backend::abi;
use crate::region::X;

// Both registers are free before the loops start.
const POSITION: Register = INDEX;
const INTO_VECTOR: Register = LIMIT;

impl AvxEmitter<'_> {
    /// Fills the words and the masks of the picture above.
    pub(super) fn find_row_ends(&mut self) {
        let vector_bytes = self.code.vector_bytes() as usize;
        self.assembler.constant(&vec![0; vector_bytes]);
        let all_true = self.assembler.constant(&vec![0xff; vector_bytes]);
        let all_false = self.assembler.constant(&vec![0; vector_bytes]);
        let [head, whole, tail] = [0, 1, 2].map(|number| self.vector(number));

        self.load_position(abi::HI);
        self.store_word(Word::End, POSITION);
        self.round_down_to_vector();
        self.store_word(Word::WholeEnd, POSITION);
        self.load_mask_before(tail, all_false);

        self.load_position(abi::LO);
        self.round_down_to_vector();
        self.store_word(Word::First, POSITION);
        self.store_word(Word::Skipped, INTO_VECTOR);
        self.load_mask_before(head, all_true);

        // One vector may hold both ends.
        let apart = self.assembler.label();
        self.with_word(Code::Cmp_r64_rm64, POSITION, Word::WholeEnd);
        self.assembler.jump(Code::Jne_rel32_64, apart);
        emit!(self, self.opcode(AND), head, head, tail);
        self.assembler.bind(apart);

        emit!(self, self.opcode(LOAD), whole, constant_at(all_true));
        for (mask, register) in [(Mask::Head, head), (Mask::Whole, whole), (Mask::Tail, tail)] {
            emit!(self, self.opcode(STORE), self.frame.mask(mask), register);
        }
    }

    /// Sets `POSITION` to what `INDEX` gains from x = 0 to this corner of the box.
    fn load_position(&mut self, corner: usize) {
        self.load(POSITION, argument(corner + X.index()));
        let shift = self.point_bytes.ilog2();
        emit!(self, Code::Shl_rm64_imm8, POSITION, shift);
    }

    /// Moves `POSITION` back to the start of its vector, and sets `INTO_VECTOR` to how far that was, in bytes of lanes.
    fn round_down_to_vector(&mut self) {
        let vector_bytes = self.code.shape.lanes * self.point_bytes;
        let a_vector_start = (self.code.anchor * self.point_bytes).rem_euclid(vector_bytes);
        let from_that_start = at(POSITION, -a_vector_start as i32);
        emit!(self, Code::Lea_r64_m, INTO_VECTOR, from_that_start);
        emit!(
            self,
            Code::And_rm64_imm32,
            INTO_VECTOR,
            vector_bytes as i32 - 1
        );
        emit!(self, Code::Sub_r64_rm64, POSITION, INTO_VECTOR);
        let widening = (self.code.lane_bytes() / self.point_bytes).ilog2();
        if widening > 0 {
            emit!(self, Code::Shl_rm64_imm8, INTO_VECTOR, widening);
        }
    }

    /// Loads from `INTO_VECTOR` bytes before an offset into the constants.
    fn load_mask_before(&mut self, mask: Register, offset: usize) {
        emit!(self, Code::Lea_r64_m, TEMPORARY, constant_at(offset));
        emit!(self, Code::Sub_r64_rm64, TEMPORARY, INTO_VECTOR);
        emit!(self, self.opcode(LOAD), mask, at(TEMPORARY, 0));
    }
}
