//! The loops of a row function.
//!
//! ```text
//! enter
//! row:      setup
//!           if the box starts inside a vector: MASK = head, goto edge
//! resume:   if a whole turn fits: lead-in
//!           while a whole turn fits: main
//! rest:     if the box has ended: goto next_row
//!           MASK = whole or tail
//! edge:     one masked vector of each row, goto resume
//! next_row: if there are more rows: goto row
//! leave
//! the rare paths
//! ```

use std::ops::Range;

use iced_x86::{Code, Register};

use super::assembler::{CodeLabel, at};
use super::emitter::{AvxEmitter, Detour, emit};
use super::frame::{CALLEE_SAVED, INDEX, LIMIT, MASK, Mask, SCRATCH, TEMPORARY, Word, argument};
use super::machine_code::MachineCode;
use crate::backend::abi;
use crate::program::Offsets;
use crate::regalloc::allocate::{Location, MachineOp, Pinned, allocate};
use crate::region::{X, Y};
use crate::vector::{RowCode, Stream, VectorOp};

pub fn emit(code: &RowCode) -> MachineCode {
    let allocation = allocate(code);
    let mut emitter = AvxEmitter::new(code, &allocation);
    let mut preload_detours = Vec::new();
    emitter.enter();
    let inner_loop = emitter.loops(&mut preload_detours);
    emitter.leave();
    for detour in preload_detours {
        emitter.next_stretch(detour);
    }
    emitter.emit_rare_paths();
    MachineCode {
        text_length: emitter.assembler.position(),
        bytes: emitter.assembler.finish(),
        inner_loop,
        scratch_bytes: emitter.frame.bytes(),
    }
}

impl AvxEmitter<'_> {
    fn enter(&mut self) {
        for register in CALLEE_SAVED {
            emit!(self, Code::Push_r64, register);
        }
        self.load(SCRATCH, argument(abi::SCRATCH));
        self.store_parameters();
        self.find_row_ends();
        self.load_cursor();

        let followed_by_index = Stream {
            buffer: 0,
            element_type: self.code.precision.into(),
            aim: None,
            scales: Offsets::NONE,
            strides: self.code.strides,
            base: 0,
            ring: None,
        };
        self.row_offset(&followed_by_index, self.point_bytes);
        self.store_word(Word::Row, TEMPORARY);
        self.set_fixed_pointers();
        // What is spilled comes from the setup, and is loaded for each row.
        for &Pinned { register, home } in &self.allocation.pinned {
            if !matches!(home, Location::Spill(_)) {
                self.transfer(Location::Register(register), home);
            }
        }
    }

    /// Those after `ARGUMENTS`, in System V's registers.
    fn store_parameters(&mut self) {
        let [z, mut first_y, mut end_y] = [Register::RSI, Register::RDX, Register::RCX];
        if self.code.shape.descends[Y] {
            // From `end_y - 1` down to just before `first_y - 1`.
            emit!(self, Code::Dec_rm64, first_y);
            emit!(self, Code::Dec_rm64, end_y);
            std::mem::swap(&mut first_y, &mut end_y);
        }
        self.store_word(Word::Z, z);
        self.store_word(Word::Y, first_y);
        self.store_word(Word::EndY, end_y);
    }

    /// Gives the bytes of the inner loop.
    fn loops(&mut self, preload_detours: &mut Vec<Detour>) -> Range<usize> {
        let [row, resume, inner, rest, edge, next_row] =
            std::array::from_fn(|_| self.assembler.label());
        let vector_bytes = (self.code.shape.lanes * self.point_bytes) as i32;
        let turn_bytes = vector_bytes * self.code.shape.unroll[X] as i32;

        self.assembler.bind(row);
        self.start_row(turn_bytes);
        emit!(self, Code::Lea_r64_m, MASK, self.frame.mask(Mask::Head));
        emit!(self, Code::Cmp_rm64_imm8, self.frame.word(Word::Skipped), 0);
        self.assembler.jump(Code::Jne_rel32_64, edge);

        self.assembler.bind(resume);
        emit!(self, Code::Cmp_r64_rm64, INDEX, LIMIT);
        self.assembler.jump(Code::Jg_rel32_64, rest);
        self.sequence(&self.allocation.lead_in);
        self.assembler.bind(inner);
        let inner_start = self.assembler.position();
        self.turn(&self.allocation.main, turn_bytes, preload_detours);
        emit!(self, Code::Cmp_r64_rm64, INDEX, LIMIT);
        self.assembler.jump(Code::Jle_rel32_64, inner);
        let inner_end = self.assembler.position();

        self.assembler.bind(rest);
        self.choose_mask_or_jump(next_row);
        self.assembler.bind(edge);
        self.turn(&self.allocation.edge, vector_bytes, preload_detours);
        self.assembler.jump(Code::Jmp_rel32_64, resume);

        self.assembler.bind(next_row);
        self.advance_to_next_row(row);
        inner_start..inner_end
    }

    /// Runs the setup, and sets `INDEX` and `LIMIT`.
    fn start_row(&mut self, turn_bytes: i32) {
        self.set_row_pointers();
        self.sequence(&self.allocation.setup);
        for &Pinned { register, home } in &self.allocation.pinned {
            if matches!(home, Location::Spill(_)) {
                self.transfer(Location::Register(register), home);
            }
        }
        self.load_word(INDEX, Word::Row);
        emit!(self, Code::Lea_r64_m, LIMIT, at(INDEX, -turn_bytes));
        self.with_word(Code::Add_r64_rm64, INDEX, Word::First);
        self.with_word(Code::Add_r64_rm64, LIMIT, Word::WholeEnd);
    }

    /// Computes so many bytes of each row, and moves `INDEX` past them.
    fn turn(&mut self, ops: &[MachineOp], bytes: i32, preload_detours: &mut Vec<Detour>) {
        if self.code.shape.preloads > 0 {
            preload_detours.push(self.advance_cursor());
        }
        // The jump that led here may have left anything in `TEMPORARY`.
        self.in_temporary = None;
        // A core has few buffers for lines on their way, and stalls if all are taken. So requests are spread over the turn.
        let prefetches = &self.code.prefetches;
        let requests = prefetches.len() + usize::from(self.code.shape.preloads);
        let mut done = 0;
        for request in 0..requests {
            let due = ops.len() * request / requests;
            self.operations(&ops[done..due]);
            done = due;
            match prefetches.get(request) {
                // A prefetch never faults, whatever its address.
                Some(&address) => emit!(self, Code::Prefetcht0_m8, self.element(address)),
                None => self.preload_line(request - prefetches.len()),
            }
        }
        self.operations(&ops[done..]);
        emit!(self, Code::Add_rm64_imm32, INDEX, bytes);
    }

    /// Points `MASK` to the mask of the vector at `INDEX`, or jumps if the box has ended.
    fn choose_mask_or_jump(&mut self, ended: CodeLabel) {
        emit!(self, Code::Mov_r64_rm64, TEMPORARY, INDEX);
        self.with_word(Code::Sub_r64_rm64, TEMPORARY, Word::Row);
        self.with_word(Code::Cmp_r64_rm64, TEMPORARY, Word::End);
        self.assembler.jump(Code::Jge_rel32_64, ended);
        self.with_word(Code::Cmp_r64_rm64, TEMPORARY, Word::WholeEnd);
        emit!(self, Code::Lea_r64_m, MASK, self.frame.mask(Mask::Whole));
        emit!(
            self,
            Code::Lea_r64_m,
            TEMPORARY,
            self.frame.mask(Mask::Tail)
        );
        emit!(self, Code::Cmovge_r64_rm64, MASK, TEMPORARY);
    }

    /// Jumps back to `row` unless this was the last.
    fn advance_to_next_row(&mut self, row: CodeLabel) {
        let (step, jump_if_more) = if self.code.shape.descends[Y] {
            (-1, Code::Jg_rel32_64)
        } else {
            (self.code.shape.unroll[Y], Code::Jl_rel32_64)
        };
        let step_bytes = step * self.code.strides[Y] * self.point_bytes;
        emit!(self, Code::Mov_r64_imm64, TEMPORARY, step_bytes);
        emit!(
            self,
            Code::Add_rm64_r64,
            self.frame.word(Word::Row),
            TEMPORARY
        );
        self.load_word(TEMPORARY, Word::Y);
        emit!(self, Code::Add_rm64_imm32, TEMPORARY, step as i32);
        self.store_word(Word::Y, TEMPORARY);
        self.with_word(Code::Cmp_r64_rm64, TEMPORARY, Word::EndY);
        self.assembler.jump(jump_if_more, row);
    }

    fn leave(&mut self) {
        for &Pinned { register, home } in &self.allocation.pinned {
            if matches!(home, Location::Accumulator(_)) {
                self.transfer(home, Location::Register(register));
            }
        }
        self.store_cursor();
        // Without a fence, streaming stores are not ordered before the barrier that hands their rows to another thread.
        let is_streaming = |&value| matches!(self.code.at(value).kind, VectorOp::StoreStreaming(_));
        if self.code.main.iter().any(is_streaming) {
            emit!(self, Code::Sfence);
        }
        emit!(self, Code::VEX_Vzeroupper);
        for register in CALLEE_SAVED.into_iter().rev() {
            emit!(self, Code::Pop_r64, register);
        }
        emit!(self, Code::Retnq);
    }
}
