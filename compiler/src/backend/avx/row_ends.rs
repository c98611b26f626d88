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
//! before the true one has its first `n` bytes false, and one that starts `n` bytes before the last has only those true.

use iced_x86::{Code, Instruction, Register};

use super::assembler::{at, pooled};
use super::emitter::AvxEmitter;
use super::frame::{ARGUMENTS, INDEX, LIMIT, Mask, TEMPORARY, Word};
use super::opcodes;
use crate::backend::abi;
use crate::region::X;

/// Both are free before the loops start.
const POSITION: Register = INDEX;
const INTO_VECTOR: Register = LIMIT;

impl AvxEmitter<'_> {
    /// Fills the words and the masks of the picture above. A vector starts at the coordinate `anchor`.
    pub(super) fn row_ends(&mut self, anchor: i64) {
        let vector = self.code.vector_bytes() as usize;
        let table = self
            .assembler
            .constant([0, 0xff, 0].into_iter().flat_map(|byte| vec![byte; vector]));
        let (all_true, all_false) = (table + vector, table + 2 * vector);
        let [head, whole, tail] = [0, 1, 2].map(|register| self.vector(register));

        self.load_position(abi::HI);
        self.save(Word::End, POSITION);
        self.round_down_to_vector(anchor);
        self.save(Word::WholeEnd, POSITION);
        self.load_mask_before(tail, all_false);

        self.load_position(abi::LO);
        self.round_down_to_vector(anchor);
        self.save(Word::First, POSITION);
        self.save(Word::Skipped, INTO_VECTOR);
        self.load_mask_before(head, all_true);

        // One vector may hold both ends.
        let apart = self.assembler.label();
        self.with_word(Code::Cmp_r64_rm64, POSITION, Word::WholeEnd);
        self.assembler.jump(Code::Jne_rel32_64, apart);
        self.emit(Instruction::with3(
            self.opcode(opcodes::AND),
            head,
            head,
            tail,
        ));
        self.assembler.bind(apart);

        self.emit(Instruction::with2(
            self.opcode(opcodes::LOAD),
            whole,
            pooled(all_true),
        ));
        for (mask, register) in [(Mask::Head, head), (Mask::Whole, whole), (Mask::Tail, tail)] {
            self.emit(Instruction::with2(
                self.opcode(opcodes::STORE),
                self.frame.mask(mask),
                register,
            ));
        }
    }

    /// Sets `POSITION` to the bytes from x = 0 to this corner of the box.
    fn load_position(&mut self, corner: usize) {
        self.load(POSITION, at(ARGUMENTS, abi::byte_of(corner + X.index())));
        self.emit(Instruction::with2(
            Code::Shl_rm64_imm8,
            POSITION,
            self.element_bytes().ilog2(),
        ));
    }

    /// Moves `POSITION` back to the start of its vector, and sets `INTO_VECTOR` to how far that was.
    fn round_down_to_vector(&mut self, anchor: i64) {
        let vector = self.code.vector_bytes();
        let a_start = (anchor * self.element_bytes()).rem_euclid(vector);
        self.emit(Instruction::with2(
            Code::Lea_r64_m,
            INTO_VECTOR,
            at(POSITION, -a_start as i32),
        ));
        self.emit(Instruction::with2(
            Code::And_rm64_imm32,
            INTO_VECTOR,
            vector as i32 - 1,
        ));
        self.emit(Instruction::with2(
            Code::Sub_r64_rm64,
            POSITION,
            INTO_VECTOR,
        ));
    }

    /// Loads from `INTO_VECTOR` bytes before a place in the pool.
    fn load_mask_before(&mut self, mask: Register, place: usize) {
        self.emit(Instruction::with2(
            Code::Lea_r64_m,
            TEMPORARY,
            pooled(place),
        ));
        self.emit(Instruction::with2(
            Code::Sub_r64_rm64,
            TEMPORARY,
            INTO_VECTOR,
        ));
        self.emit(Instruction::with2(
            self.opcode(opcodes::LOAD),
            mask,
            at(TEMPORARY, 0),
        ));
    }
}
