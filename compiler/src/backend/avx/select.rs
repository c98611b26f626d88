//! Instruction selection: each allocated step becomes one AVX instruction, or a few.

use iced_x86::{Code, Instruction, Register};

use super::assembler::at;
use super::emitter::{AvxEmitter, K, number, with_source};
use super::frame::{ARGUMENTS, INDEX, TEMPORARY, Word};
use super::opcodes::{self, Opcode};
use crate::backend::abi;
use crate::program::{Op, Precision};
use crate::regalloc::allocate::{Location, MachineOp};
use crate::region::{Axis, X};
use crate::vector::{MAX_OPERANDS, VectorOp};

const ROUND_DOWN_QUIETLY: i32 = 0b1001;

impl AvxEmitter<'_> {
    /// A prefetch never faults, whatever its address.
    pub(super) fn prefetches(&mut self) {
        self.in_temporary = None;
        for &address in &self.code.prefetches {
            let line = self.element(address);
            self.emit(Instruction::with1(Code::Prefetcht0_m8, line));
        }
    }

    pub(super) fn steps(&mut self, steps: &[MachineOp]) {
        self.in_temporary = None;
        for &step in steps {
            match step {
                MachineOp::Move { to, from } => self.transfer(to, from),
                MachineOp::Compute {
                    kind,
                    precision,
                    to,
                    operands,
                } => {
                    self.precision = precision;
                    self.compute(kind, to, operands);
                    self.precision = self.code.precision;
                }
            }
        }
    }

    fn compute(&mut self, kind: VectorOp, to: u8, operands: [Location; MAX_OPERANDS]) {
        let (result, [first, second, ..]) = (self.vector(to), operands);
        let instruction = match kind {
            VectorOp::Apply(op) => return self.apply(op, to, operands),
            VectorOp::Store(address) => return self.transfer(Location::Element(address), first),
            VectorOp::StoreStreaming(address) => Instruction::with2(
                self.opcode(opcodes::STORE_STREAMING),
                self.element(address),
                self.register(first),
            ),
            VectorOp::StoreMasked(address) if self.is_wide() => {
                self.test(second);
                Instruction::with2(
                    self.opcode(opcodes::STORE_MASKED),
                    self.element(address),
                    self.register(first),
                )
                .map(masked)
            }
            VectorOp::StoreMasked(address) => {
                let (value, mask) = (self.register(first), self.register(second));
                Instruction::with3(
                    self.opcode(opcodes::STORE_MASKED),
                    self.element(address),
                    mask,
                    value,
                )
            }
            VectorOp::Splat(address) => Instruction::with2(
                self.opcode(opcodes::SPLAT_MEMORY),
                result,
                self.element(address),
            ),
            VectorOp::Uniform(index) => {
                self.in_temporary = None;
                self.emit(Instruction::with2(
                    Code::Mov_r64_rm64,
                    TEMPORARY,
                    at(ARGUMENTS, abi::byte_of(abi::UNIFORMS)),
                ));
                Instruction::with2(
                    self.opcode(opcodes::SPLAT_MEMORY),
                    result,
                    at(TEMPORARY, abi::byte_of(index as usize)),
                )
            }
            VectorOp::Coordinate { axis, offset } => return self.coordinate(to, axis, offset),
            VectorOp::Index(axis) => return self.index(to, axis),
            VectorOp::Rescue { first, terms } => return self.rescue(first, terms, operands),
            VectorOp::Estimate => Instruction::with2(
                Code::EVEX_Vrcp14pd_zmm_k1z_zmmm512b64,
                result,
                self.register(first),
            ),
            VectorOp::Confirm => return self.confirm(to, operands),
            VectorOp::Align(lanes) => {
                let count = i32::from(lanes)
                    * if self.is_wide() {
                        1
                    } else {
                        self.code.precision.bytes() as i32
                    };
                with_source!(
                    self,
                    second,
                    Instruction::with4(
                        self.opcode(opcodes::ALIGN),
                        result,
                        self.register(first),
                        second,
                        count
                    )
                )
            }
            VectorOp::Blend(lanes) => {
                let (code, first) = (self.opcode(opcodes::BLEND_LANES), self.register(first));
                if self.is_wide() {
                    self.choose_lanes(lanes);
                    with_source!(
                        self,
                        second,
                        Instruction::with3(code, result, first, second)
                    )
                    .map(masked)
                } else {
                    with_source!(
                        self,
                        second,
                        Instruction::with4(code, result, first, second, i32::from(lanes))
                    )
                }
            }
            VectorOp::Permute => {
                with_source!(
                    self,
                    second,
                    Instruction::with3(
                        self.opcode(opcodes::PERMUTE),
                        result,
                        self.register(first),
                        second
                    )
                )
            }
            VectorOp::Widen { high } => {
                if high {
                    self.emit(Instruction::with3(
                        self.opcode(opcodes::HIGH_HALF),
                        self.half_vector(to),
                        self.register(first),
                        1,
                    ));
                }
                Instruction::with2(
                    self.opcode(opcodes::WIDEN),
                    result,
                    self.half_vector(if high { to } else { number(first) }),
                )
            }
            VectorOp::Constant(_)
            | VectorOp::LaneNumbers { .. }
            | VectorOp::Order(_)
            | VectorOp::Inside
            | VectorOp::Load(_)
            | VectorOp::Carried(_)
            | VectorOp::Carry(_) => {
                unreachable!("{kind:?} is a place or a move")
            }
        };
        self.emit(instruction);
    }

    fn apply(&mut self, op: Op, to: u8, operands: [Location; MAX_OPERANDS]) {
        let (result, [first, second, third, ..]) = (self.vector(to), operands);
        let binary = |emitter: &mut Self, opcode| {
            with_source!(
                emitter,
                second,
                Instruction::with3(
                    emitter.opcode(opcode),
                    result,
                    emitter.register(first),
                    second
                )
            )
        };
        let instruction = match op {
            Op::Add => binary(self, opcodes::ADD),
            Op::Sub => binary(self, opcodes::SUB),
            Op::Mul => binary(self, opcodes::MUL),
            Op::Div => binary(self, opcodes::DIV),
            Op::Lesser => binary(self, opcodes::MIN),
            Op::Greater => binary(self, opcodes::MAX),
            Op::And => binary(self, opcodes::AND),
            Op::Or => binary(self, opcodes::OR),
            Op::Xor => binary(self, opcodes::XOR),
            Op::IntAdd => binary(self, opcodes::INT_ADD),
            Op::IntSub => binary(self, opcodes::INT_SUB),
            Op::IntMul => binary(self, opcodes::INT_MUL),
            Op::Sqrt => with_source!(
                self,
                first,
                Instruction::with2(self.opcode(opcodes::SQRT), result, first)
            ),
            Op::Floor => with_source!(
                self,
                first,
                Instruction::with3(
                    self.opcode(opcodes::ROUND),
                    result,
                    first,
                    ROUND_DOWN_QUIETLY
                )
            ),
            Op::ShiftLeft(by) => Instruction::with3(
                self.opcode(opcodes::SHIFT_LEFT),
                result,
                self.register(first),
                i32::from(by),
            ),
            Op::ShiftRight(by) => Instruction::with3(
                self.opcode(opcodes::SHIFT_RIGHT),
                result,
                self.register(first),
                i32::from(by),
            ),
            Op::MulAdd => return self.fused(opcodes::MUL_ADD, to, operands),
            Op::MulSub => return self.fused(opcodes::MUL_SUB, to, operands),
            Op::NegMulAdd => return self.fused(opcodes::NEG_MUL_ADD, to, operands),
            Op::Equal => return self.compare(0, to, first, second),
            Op::Less => return self.compare(1, to, first, second),
            Op::LessEqual => return self.compare(2, to, first, second),
            Op::NotEqual => return self.compare(4, to, first, second),
            Op::Select if self.is_wide() => {
                self.test(first);
                with_source!(
                    self,
                    second,
                    Instruction::with3(
                        self.opcode(opcodes::BLEND),
                        result,
                        self.register(third),
                        second
                    )
                )
                .map(masked)
            }
            Op::Select => {
                let (otherwise, condition) = (self.register(third), self.register(first));
                with_source!(
                    self,
                    second,
                    Instruction::with4(
                        self.opcode(opcodes::BLEND),
                        result,
                        otherwise,
                        second,
                        condition
                    )
                )
            }
            Op::Patch(function) => return self.patch(function, to, operands),
            Op::Neg | Op::Abs | Op::Call(_) | Op::Scramble => {
                unreachable!("{op:?} is lowered before")
            }
        };
        self.emit(instruction);
    }

    fn compare(&mut self, predicate: i32, to: u8, first: Location, second: Location) {
        let result = if self.is_wide() { K } else { self.vector(to) };
        let code = self.opcode(opcodes::COMPARE);
        let instruction = with_source!(
            self,
            second,
            Instruction::with4(code, result, self.register(first), second, predicate)
        );
        self.emit(instruction);
        if self.is_wide() {
            let spread = if self.precision == Precision::F32 {
                Code::EVEX_Vpmovm2d_zmm_kr
            } else {
                Code::EVEX_Vpmovm2q_zmm_kr
            };
            self.emit(Instruction::with2(spread, self.vector(to), K));
        }
    }

    /// Picks the form that overwrites `to` and has the operand in memory last.
    fn fused(
        &mut self,
        [form_132, form_213, form_231]: [Opcode; 3],
        to: u8,
        [a, b, addend, ..]: [Location; MAX_OPERANDS],
    ) {
        let factor = if a == Location::Register(to) { b } else { a };
        let (form, middle, last) = match addend == Location::Register(to) {
            true if a.is_memory() => (form_231, b, a),
            true => (form_231, a, b),
            false if factor.is_memory() => (form_132, addend, factor),
            false => (form_213, factor, addend),
        };
        let instruction = with_source!(
            self,
            last,
            Instruction::with3(
                self.opcode(form),
                self.vector(to),
                self.register(middle),
                last
            )
        );
        self.emit(instruction);
    }

    /// Sets `TEMPORARY` to the first lane's.
    pub(super) fn position(&mut self, axis: Axis) {
        self.in_temporary = None;
        if axis == X {
            self.emit(Instruction::with2(Code::Mov_r64_rm64, TEMPORARY, INDEX));
            self.emit(Instruction::with2(
                Code::Sub_r64_rm64,
                TEMPORARY,
                self.frame.word(Word::Row),
            ));
            self.emit(Instruction::with2(
                Code::Sar_rm64_imm8,
                TEMPORARY,
                self.code.precision.bytes().ilog2(),
            ));
        } else {
            self.emit(Instruction::with2(
                Code::Mov_r64_rm64,
                TEMPORARY,
                self.frame.word([Word::Z, Word::Y][axis]),
            ));
        }
    }

    fn index(&mut self, to: u8, axis: Axis) {
        self.position(axis);
        let low = Register::XMM0 + u32::from(to);
        self.emit(Instruction::with2(
            self.opcode(opcodes::FROM_BITS),
            low,
            TEMPORARY,
        ));
        self.emit(Instruction::with2(
            self.opcode(opcodes::SPLAT_REGISTER),
            self.vector(to),
            low,
        ));
    }

    fn coordinate(&mut self, to: u8, axis: Axis, offset: i32) {
        self.position(axis);
        self.emit(Instruction::with2(Code::Add_rm64_imm32, TEMPORARY, offset));
        let (result, low) = (self.vector(to), Register::XMM0 + u32::from(to));
        // The conversion would otherwise wait for the register's last value.
        self.emit(Instruction::with3(
            self.opcode(opcodes::XOR),
            result,
            result,
            result,
        ));
        self.emit(Instruction::with3(
            self.opcode(opcodes::FROM_INTEGER),
            low,
            low,
            TEMPORARY,
        ));
        self.emit(Instruction::with2(
            self.opcode(opcodes::SPLAT_REGISTER),
            result,
            low,
        ));
    }
}

fn masked(mut instruction: Instruction) -> Instruction {
    instruction.set_op_mask(K);
    instruction
}
