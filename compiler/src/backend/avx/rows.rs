//! The loops of a row function.
//!
//! ```text
//! for y in (first_y..end_y).step_by(rows):
//!     setup
//!     a masked vector, if the box starts inside one
//!     the inner loop, on aligned vectors
//!     masked vectors, until the box ends
//! ```

use iced_x86::{Code, Instruction, Register};

use super::assembler::{Label, MachineCode, at};
use super::emitter::AvxEmitter;
use super::frame::{ARGUMENTS, CALLEE_SAVED, INDEX, LIMIT, MASK, Mask, SCRATCH, TEMPORARY, Word};
use crate::backend::abi;
use crate::program::Offsets;
use crate::regalloc::allocate::{Allocation, Location};
use crate::region::X;
use crate::vector::{RowCode, Stream, VectorOp};

/// The code, and the bytes of scratch memory that it needs.
pub(super) fn emit(code: &RowCode, allocation: &Allocation) -> (MachineCode, usize) {
    let mut emitter = AvxEmitter::new(code, allocation);
    emitter.enter(allocation, code.anchor);
    let (inner_loop, preloads) = emitter.rows(allocation);
    emitter.leave(allocation);
    preloads
        .into_iter()
        .flatten()
        .for_each(|labels| emitter.next_stretch(labels));
    emitter.rare_paths(allocation);
    (emitter.assembler.finish(inner_loop), emitter.frame.bytes())
}

impl AvxEmitter<'_> {
    fn enter(&mut self, allocation: &Allocation, anchor: i64) {
        CALLEE_SAVED
            .iter()
            .for_each(|&register| self.emit(Instruction::with1(Code::Push_r64, register)));
        self.load(SCRATCH, at(ARGUMENTS, abi::byte_of(abi::SCRATCH)));
        let mut ends = [Register::RDX, Register::RCX];
        if self.code.shape.descends[1] {
            ends.iter()
                .for_each(|&end| self.emit(Instruction::with1(Code::Dec_rm64, end)));
            ends.reverse();
        }
        for (word, argument) in [
            (Word::Z, Register::RSI),
            (Word::Y, ends[0]),
            (Word::EndY, ends[1]),
        ] {
            self.save(word, argument);
        }
        self.row_ends(anchor);
        self.take_cursor();
        self.row_offset(&Stream {
            buffer: 0,
            scales: Offsets::NONE,
            strides: self.code.strides,
            base: 0,
            ring: None,
        });
        self.save(Word::Row, TEMPORARY);
        for stream in 0..self.code.streams.len() {
            match (self.pointers[stream], self.has_own_pointer(stream)) {
                (Some(register), false) => self.load(register, self.argument_pointer(stream)),
                (_, true) if !self.moves_by_row(stream) => self.find_pointer(stream),
                _ => {}
            }
        }
        for &(register, from) in allocation
            .pinned
            .iter()
            .filter(|(_, from)| !matches!(from, Location::Spill(_)))
        {
            self.transfer(Location::Register(register), from);
        }
    }

    fn find_pointer(&mut self, index: usize) {
        let stream = &self.code.streams[index];
        self.row_offset(stream);
        self.emit(Instruction::with2(
            Code::Add_r64_rm64,
            TEMPORARY,
            self.argument_pointer(index),
        ));
        self.take_out_the_row(stream);
        match self.pointers[index] {
            Some(register) => {
                self.emit(Instruction::with2(Code::Mov_r64_rm64, register, TEMPORARY))
            }
            None => self.emit(Instruction::with2(
                Code::Mov_rm64_r64,
                self.frame.pointer(index),
                TEMPORARY,
            )),
        }
    }

    fn start_row(&mut self, allocation: &Allocation) {
        for stream in 0..self.code.streams.len() {
            if self.moves_by_row(stream) {
                self.find_pointer(stream);
            }
        }
        self.steps(&allocation.setup);
        for &(register, from) in allocation
            .pinned
            .iter()
            .filter(|(_, from)| matches!(from, Location::Spill(_)))
        {
            self.transfer(Location::Register(register), from);
        }
    }

    /// Gives the inner loop's bytes, and the labels of the preloads.
    fn rows(
        &mut self,
        allocation: &Allocation,
    ) -> (std::ops::Range<usize>, [Option<[Label; 2]>; 2]) {
        let [row, resume, inner, rest, edge, next_row] =
            std::array::from_fn(|_| self.assembler.label());
        let vector = self.code.vector_bytes() as i32;
        let turn = vector * self.code.shape.unroll[X] as i32;

        self.assembler.bind(row);
        self.start_row(allocation);
        self.load(INDEX, self.frame.word(Word::Row));
        self.emit(Instruction::with2(Code::Lea_r64_m, LIMIT, at(INDEX, -turn)));
        self.with_word(Code::Add_r64_rm64, INDEX, Word::First);
        self.with_word(Code::Add_r64_rm64, LIMIT, Word::WholeEnd);
        self.emit(Instruction::with2(
            Code::Lea_r64_m,
            MASK,
            self.frame.mask(Mask::Head),
        ));
        self.emit(Instruction::with2(
            Code::Cmp_rm64_imm8,
            self.frame.word(Word::Skipped),
            0,
        ));
        self.assembler.jump(Code::Jne_rel32_64, edge);

        self.assembler.bind(resume);
        self.emit(Instruction::with2(Code::Cmp_r64_rm64, INDEX, LIMIT));
        self.assembler.jump(Code::Jg_rel32_64, rest);
        self.assembler.bind(inner);
        let start = self.assembler.position();
        let in_main = self.preload();
        self.prefetches();
        self.steps(&allocation.main);
        self.emit(Instruction::with2(Code::Add_rm64_imm32, INDEX, turn));
        self.emit(Instruction::with2(Code::Cmp_r64_rm64, INDEX, LIMIT));
        self.assembler.jump(Code::Jle_rel32_64, inner);
        let inner_loop = start..self.assembler.position();

        self.assembler.bind(rest);
        self.emit(Instruction::with2(Code::Mov_r64_rm64, TEMPORARY, INDEX));
        self.with_word(Code::Sub_r64_rm64, TEMPORARY, Word::Row);
        self.with_word(Code::Cmp_r64_rm64, TEMPORARY, Word::End);
        self.assembler.jump(Code::Jge_rel32_64, next_row);
        self.with_word(Code::Cmp_r64_rm64, TEMPORARY, Word::WholeEnd);
        self.emit(Instruction::with2(
            Code::Lea_r64_m,
            MASK,
            self.frame.mask(Mask::Whole),
        ));
        self.emit(Instruction::with2(
            Code::Lea_r64_m,
            TEMPORARY,
            self.frame.mask(Mask::Tail),
        ));
        self.emit(Instruction::with2(Code::Cmovge_r64_rm64, MASK, TEMPORARY));
        self.assembler.bind(edge);
        let in_edge = self.preload();
        self.prefetches();
        self.steps(&allocation.edge);
        self.emit(Instruction::with2(Code::Add_rm64_imm32, INDEX, vector));
        self.assembler.jump(Code::Jmp_rel32_64, resume);

        self.assembler.bind(next_row);
        let rows = if self.code.shape.descends[1] {
            -1
        } else {
            self.code.shape.unroll[1]
        };
        self.emit(Instruction::with2(
            Code::Mov_r64_imm64,
            TEMPORARY,
            rows * self.code.strides[1] * self.element_bytes(),
        ));
        self.emit(Instruction::with2(
            Code::Add_rm64_r64,
            self.frame.word(Word::Row),
            TEMPORARY,
        ));
        self.load(TEMPORARY, self.frame.word(Word::Y));
        self.emit(Instruction::with2(
            Code::Add_rm64_imm32,
            TEMPORARY,
            rows as i32,
        ));
        self.save(Word::Y, TEMPORARY);
        self.with_word(Code::Cmp_r64_rm64, TEMPORARY, Word::EndY);
        self.assembler.jump(
            if rows < 0 {
                Code::Jg_rel32_64
            } else {
                Code::Jl_rel32_64
            },
            row,
        );
        (inner_loop, [in_main, in_edge])
    }

    fn leave(&mut self, allocation: &Allocation) {
        for &(register, to) in allocation
            .pinned
            .iter()
            .filter(|(_, to)| matches!(to, Location::Accumulator(_)))
        {
            self.transfer(to, Location::Register(register));
        }
        self.return_cursor();
        // Streaming stores are not ordered before the barrier that hands their rows to another thread.
        if self
            .code
            .main
            .iter()
            .any(|&value| matches!(self.code.at(value).kind, VectorOp::StoreStreaming(_)))
        {
            self.emit(Ok(Instruction::with(Code::Sfence)));
        }
        self.emit(Ok(Instruction::with(Code::VEX_Vzeroupper)));
        CALLEE_SAVED
            .iter()
            .rev()
            .for_each(|&register| self.emit(Instruction::with1(Code::Pop_r64, register)));
        self.emit(Ok(Instruction::with(Code::Retnq)));
    }
}
