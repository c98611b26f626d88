//! The addresses of streams that `INDEX` does not serve by itself: those with other strides, a factor or a divisor.

use iced_x86::{Code, Instruction, Register};

use super::emitter::AvxEmitter;
use super::frame::{INDEX, LIMIT, TEMPORARY, Word};
use crate::region::{Axis, X};
use crate::vector::Stream;

impl AvxEmitter<'_> {
    /// Sets `TEMPORARY` to the bytes of the stream's element at x = 0, as if x had no scale. Destroys `LIMIT` and `INDEX`.
    pub(super) fn row_offset(&mut self, stream: &Stream) {
        self.emit(Instruction::with2(
            Code::Mov_r64_imm64,
            INDEX,
            stream.base * self.element_bytes(),
        ));
        for (word, axis) in [Word::Z, Word::Y]
            .into_iter()
            .zip(Axis::outer())
            .filter(|&(_, axis)| stream.strides[axis] != 0)
        {
            let [times, plus, over] = stream.terms(axis);
            self.load(TEMPORARY, self.frame.word(word));
            self.divide(plus, over);
            if let Some(ring) = stream.ring_on(axis) {
                self.emit(Instruction::with2(
                    Code::Add_rm64_imm32,
                    TEMPORARY,
                    ring.plus,
                ));
                self.emit(Instruction::with2(
                    Code::And_rm64_imm32,
                    TEMPORARY,
                    ring.layers - 1,
                ));
            }
            self.emit(Instruction::with2(
                Code::Mov_r64_imm64,
                LIMIT,
                times * stream.strides[axis] * self.element_bytes(),
            ));
            self.emit(Instruction::with2(Code::Imul_r64_rm64, TEMPORARY, LIMIT));
            self.emit(Instruction::with2(Code::Add_r64_rm64, INDEX, TEMPORARY));
        }
        self.emit(Instruction::with2(Code::Mov_r64_rm64, TEMPORARY, INDEX));
    }

    /// `INDEX` counts from the start of a buffer, so the pointer in `TEMPORARY` gives back the start of the row.
    pub(super) fn take_out_the_row(&mut self, stream: &Stream) {
        match stream.terms(X) {
            [1, _, 1] if stream.strides[X] != 0 => {
                self.with_word(Code::Sub_r64_rm64, TEMPORARY, Word::Row)
            }
            [times @ (2..), _, 1] => {
                self.emit(Instruction::with3(
                    Code::Imul_r64_rm64_imm32,
                    LIMIT,
                    self.frame.word(Word::Row),
                    times as i32,
                ));
                self.emit(Instruction::with2(Code::Sub_r64_rm64, TEMPORARY, LIMIT));
            }
            _ => {}
        }
    }

    /// Sets `TEMPORARY` to the address of the present vector, for a stream that has no scale of `INDEX`.
    pub(super) fn find_in_the_row(&mut self, index: usize) {
        let ([times, plus, over], shift) = (
            self.code.streams[index].terms(X),
            self.element_bytes().ilog2(),
        );
        if over == 1 {
            self.emit(Instruction::with3(
                Code::Imul_r64_rm64_imm32,
                TEMPORARY,
                INDEX,
                times as i32,
            ));
        } else {
            self.position(X);
            self.divide(plus, over);
            self.emit(Instruction::with2(Code::Shl_rm64_imm8, TEMPORARY, shift));
        }
        self.emit(match self.pointers[index] {
            Some(pointer) => Instruction::with2(Code::Add_r64_rm64, TEMPORARY, pointer),
            None => Instruction::with2(Code::Add_r64_rm64, TEMPORARY, self.kept_pointer(index)),
        });
    }

    /// Replaces `TEMPORARY` with `floor((TEMPORARY + plus) / over)`.
    fn divide(&mut self, plus: i64, over: i64) {
        if plus != 0 {
            self.emit(Instruction::with2(
                Code::Add_rm64_imm32,
                TEMPORARY,
                plus as i32,
            ));
        }
        if !(over as u64).is_power_of_two() {
            // The high word of `(2 n + 1) * (2^63 / over)`. The added half keeps the rounded factor from changing it.
            self.emit(Instruction::with1(Code::Push_r64, Register::RDX));
            self.emit(Instruction::with2(Code::Add_r64_rm64, TEMPORARY, TEMPORARY));
            self.emit(Instruction::with1(Code::Inc_rm64, TEMPORARY));
            self.emit(Instruction::with2(
                Code::Mov_r64_imm64,
                Register::RDX,
                i64::MAX / over,
            ));
            self.emit(Instruction::with1(Code::Imul_rm64, Register::RDX));
            self.emit(Instruction::with2(
                Code::Mov_r64_rm64,
                TEMPORARY,
                Register::RDX,
            ));
            self.emit(Instruction::with1(Code::Pop_r64, Register::RDX));
        } else if over > 1 {
            self.emit(Instruction::with2(
                Code::Sar_rm64_imm8,
                TEMPORARY,
                over.ilog2(),
            ));
        }
    }
}
