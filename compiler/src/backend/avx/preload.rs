//! Asks for the lines of the next tile, a few in each turn, from the runtime's list of [stretches](abi::Stretch).

use iced_x86::{Code, Instruction, MemoryOperand};

use super::assembler::{Label, at};
use super::emitter::AvxEmitter;
use super::frame::{ARGUMENTS, CURSOR, TEMPORARY};
use crate::backend::abi::{self, Stretch};
use crate::machine::LINE_BYTES;

fn argument(word: usize) -> MemoryOperand {
    at(ARGUMENTS, abi::byte_of(word))
}

impl AvxEmitter<'_> {
    pub(super) fn take_cursor(&mut self) {
        if self.code.shape.preloads > 0 {
            self.load(CURSOR, argument(abi::STRETCH));
        }
    }

    pub(super) fn return_cursor(&mut self) {
        if self.code.shape.preloads > 0 {
            self.emit(Instruction::with2(
                Code::Mov_rm64_r64,
                argument(abi::STRETCH),
                CURSOR,
            ));
        }
    }

    /// Gives the start of its rare path, and where that comes back to.
    pub(super) fn preload(&mut self) -> Option<[Label; 2]> {
        let lines = Some(self.code.shape.preloads).filter(|&lines| lines > 0)?;
        let [ended, back] = std::array::from_fn(|_| self.assembler.label());
        self.emit(Instruction::with2(
            Code::Add_r64_rm64,
            CURSOR,
            argument(abi::PACE),
        ));
        self.emit(Instruction::with2(
            Code::Cmp_r64_rm64,
            CURSOR,
            argument(abi::STRETCH + 1),
        ));
        self.assembler.jump(Code::Jae_rel32_64, ended);
        self.assembler.bind(back);
        for line in 0..i32::from(lines) {
            self.emit(Instruction::with1(
                Code::Prefetcht2_m8,
                at(CURSOR, line * LINE_BYTES as i32),
            ));
        }
        Some([ended, back])
    }

    /// After the last stretch the cursor rests on the arguments, which are in the cache.
    pub(super) fn next_stretch(&mut self, [ended, back]: [Label; 2]) {
        let rest = self.assembler.label();
        self.assembler.bind(ended);
        self.load(TEMPORARY, argument(abi::STRETCHES));
        self.emit(Instruction::with2(
            Code::Cmp_r64_rm64,
            TEMPORARY,
            argument(abi::STRETCHES + 1),
        ));
        self.assembler.jump(Code::Jae_rel32_64, rest);
        self.emit(Instruction::with2(
            Code::Add_rm64_imm8,
            argument(abi::STRETCHES),
            size_of::<Stretch>() as i32,
        ));
        self.load(CURSOR, at(TEMPORARY, 8));
        self.emit(Instruction::with2(
            Code::Mov_rm64_r64,
            argument(abi::STRETCH + 1),
            CURSOR,
        ));
        self.load(CURSOR, at(TEMPORARY, 0));
        self.assembler.jump(Code::Jmp_rel32_64, back);

        self.assembler.bind(rest);
        self.emit(Instruction::with2(Code::Mov_r64_rm64, CURSOR, ARGUMENTS));
        self.emit(Instruction::with2(
            Code::Mov_rm64_imm32,
            argument(abi::PACE),
            0,
        ));
        self.emit(Instruction::with2(
            Code::Mov_rm64_imm32,
            argument(abi::STRETCH + 1),
            abi::RESTING as i32,
        ));
        self.assembler.jump(Code::Jmp_rel32_64, back);
    }
}
