//! Instruction selection: each allocated step becomes one AVX instruction, or a few.

use iced_x86::{Code, Instruction, MemoryOperand, Register};

use super::allocate::{Place, Step};
use super::assembler::{at, pooled};
use super::frame::{ARGUMENTS, INDEX, MASK, TEMPORARY, Word};
use super::opcodes::{self, Opcode};
use super::rows::Emitter;
use crate::backend::abi;
use crate::program::{Function, MAX_OPERANDS, Op, Precision};
use crate::region::{Axis, X};
use crate::vector::{Address, Kind};

/// AVX-512 conditions pass through this mask register and never stay in it.
const K: Register = Register::K1;
const ROUND_DOWN_QUIETLY: i32 = 0b1001;

/// Builds an instruction whose operand `$source` is a register or a place in memory.
macro_rules! with_source {
    ($emitter:ident, $source:ident, $build:expr) => {
        match $source {
            Place::Register(register) => {
                let $source = $emitter.vector(register);
                $build
            }
            place => {
                let $source = $emitter.memory(place);
                $build
            }
        }
    };
}

impl Emitter<'_> {
    fn is_wide(&self) -> bool {
        self.code.vector_bytes() == 64
    }

    pub(super) fn opcode(&self, opcode: Opcode) -> Code {
        opcode[2 * usize::from(self.is_wide()) + usize::from(self.code.precision == Precision::F64)]
    }

    pub(super) fn vector(&self, register: u8) -> Register {
        (if self.is_wide() { Register::ZMM0 } else { Register::YMM0 }) + u32::from(register)
    }

    fn half_vector(&self, register: u8) -> Register {
        (if self.is_wide() { Register::YMM0 } else { Register::XMM0 }) + u32::from(register)
    }

    fn register(&self, place: Place) -> Register {
        self.vector(number(place))
    }

    fn memory(&mut self, place: Place) -> MemoryOperand {
        match place {
            Place::Register(_) => unreachable!("a register has no address"),
            Place::Element(address) => self.element(address),
            Place::Spill(slot) => self.frame.spill(slot),
            Place::Inside => at(MASK, 0),
            Place::Accumulator(index) => self.frame.accumulator(index),
            Place::Constant(bits) => self.pooled_vector(Some(bits)),
            Place::LaneNumbers => self.pooled_vector(None),
        }
    }

    /// `bits` in every lane, or else the lanes' numbers.
    fn pooled_vector(&mut self, bits: Option<u64>) -> MemoryOperand {
        let precision = self.code.precision;
        let lanes = (0..self.code.shape.lanes).map(|lane| bits.unwrap_or(precision.encode(lane as f64)));
        let bytes = lanes.flat_map(|lane| lane.to_le_bytes().into_iter().take(precision.bytes()));
        pooled(*self.constants.entry(bits).or_insert_with(|| self.assembler.constant(bytes)))
    }

    fn element(&mut self, address: Address) -> MemoryOperand {
        let stream = address.stream as usize;
        let pointer = self.pointers[stream].unwrap_or(TEMPORARY);
        if pointer == TEMPORARY && self.in_temporary.replace(stream) != Some(stream) {
            let kept = self.kept_pointer(stream);
            self.emit(Instruction::with2(Code::Mov_r64_rm64, TEMPORARY, kept));
        }
        let index = if self.code.streams[stream].strides[X] == 0 { Register::None } else { INDEX };
        let displacement = i64::from(address.offset) * self.code.precision.bytes() as i64;
        MemoryOperand::with_base_index_scale_displ_size(pointer, index, 1, displacement, u32::from(displacement != 0))
    }

    /// A prefetch never faults, whatever its address.
    pub(super) fn prefetches(&mut self) {
        self.in_temporary = None;
        for &address in &self.code.prefetches {
            let line = self.element(address);
            self.emit(Instruction::with1(Code::Prefetcht0_m8, line));
        }
    }

    pub(super) fn steps(&mut self, steps: &[Step]) {
        self.in_temporary = None;
        for &step in steps {
            match step {
                Step::Move { to, from } => self.transfer(to, from),
                Step::Compute { kind, to, operands } => self.compute(kind, to, operands),
            }
        }
    }

    pub(super) fn transfer(&mut self, to: Place, from: Place) {
        let instruction = match to {
            Place::Register(to) => {
                with_source!(self, from, Instruction::with2(self.opcode(opcodes::LOAD), self.vector(to), from))
            }
            _ => Instruction::with2(self.opcode(opcodes::STORE), self.memory(to), self.register(from)),
        };
        self.emit(instruction);
    }

    fn compute(&mut self, kind: Kind, to: u8, operands: [Place; MAX_OPERANDS]) {
        let (result, [first, second, ..]) = (self.vector(to), operands);
        let instruction = match kind {
            Kind::Apply(op) => return self.apply(op, to, operands),
            Kind::Store(address) => return self.transfer(Place::Element(address), first),
            Kind::StoreStreaming(address) => {
                Instruction::with2(self.opcode(opcodes::STORE_STREAMING), self.element(address), self.register(first))
            }
            Kind::StoreMasked(address) if self.is_wide() => {
                self.test(second);
                Instruction::with2(self.opcode(opcodes::STORE_MASKED), self.element(address), self.register(first))
                    .map(masked)
            }
            Kind::StoreMasked(address) => {
                let (value, mask) = (self.register(first), self.register(second));
                Instruction::with3(self.opcode(opcodes::STORE_MASKED), self.element(address), mask, value)
            }
            Kind::Splat(address) => {
                Instruction::with2(self.opcode(opcodes::SPLAT_MEMORY), result, self.element(address))
            }
            Kind::Uniform(index) => {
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
            Kind::Coordinate { axis, offset } => return self.coordinate(to, axis, offset),
            Kind::Align(lanes) => {
                let count = i32::from(lanes) * if self.is_wide() { 1 } else { self.code.precision.bytes() as i32 };
                with_source!(
                    self,
                    second,
                    Instruction::with4(self.opcode(opcodes::ALIGN), result, self.register(first), second, count)
                )
            }
            Kind::Widen { high } => {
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
            Kind::WideAdd => {
                let code = opcodes::ADD[2 * usize::from(self.is_wide()) + 1];
                with_source!(self, second, Instruction::with3(code, result, self.register(first), second))
            }
            Kind::Constant(_)
            | Kind::LaneNumbers
            | Kind::Inside
            | Kind::Load(_)
            | Kind::Carried(_)
            | Kind::Carry(_) => {
                unreachable!("{kind:?} is a place or a move")
            }
        };
        self.emit(instruction);
    }

    fn apply(&mut self, op: Op, to: u8, operands: [Place; MAX_OPERANDS]) {
        let (result, [first, second, third, _]) = (self.vector(to), operands);
        let binary = |emitter: &mut Self, opcode| {
            with_source!(
                emitter,
                second,
                Instruction::with3(emitter.opcode(opcode), result, emitter.register(first), second)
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
            Op::Sqrt => with_source!(self, first, Instruction::with2(self.opcode(opcodes::SQRT), result, first)),
            Op::Floor => with_source!(
                self,
                first,
                Instruction::with3(self.opcode(opcodes::ROUND), result, first, ROUND_DOWN_QUIETLY)
            ),
            Op::ShiftLeft(by) => {
                Instruction::with3(self.opcode(opcodes::SHIFT_LEFT), result, self.register(first), i32::from(by))
            }
            Op::ShiftRight(by) => {
                Instruction::with3(self.opcode(opcodes::SHIFT_RIGHT), result, self.register(first), i32::from(by))
            }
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
                    Instruction::with3(self.opcode(opcodes::BLEND), result, self.register(third), second)
                )
                .map(masked)
            }
            Op::Select => {
                let (otherwise, condition) = (self.register(third), self.register(first));
                with_source!(
                    self,
                    second,
                    Instruction::with4(self.opcode(opcodes::BLEND), result, otherwise, second, condition)
                )
            }
            Op::Patch(function) => return self.patch(function, to, operands),
            Op::Neg | Op::Abs | Op::Call(_) => unreachable!("{op:?} is lowered before"),
        };
        self.emit(instruction);
    }

    /// Sets `K` to the condition on AVX-512, and the zero flag if no lane holds on AVX2.
    fn test(&mut self, condition: Place) {
        let (code, condition) = (self.opcode(opcodes::TEST), self.register(condition));
        self.emit(if self.is_wide() {
            Instruction::with3(code, K, condition, condition)
        } else {
            Instruction::with2(code, condition, condition)
        });
    }

    fn compare(&mut self, predicate: i32, to: u8, first: Place, second: Place) {
        let result = if self.is_wide() { K } else { self.vector(to) };
        let code = self.opcode(opcodes::COMPARE);
        let instruction =
            with_source!(self, second, Instruction::with4(code, result, self.register(first), second, predicate));
        self.emit(instruction);
        if self.is_wide() {
            let spread = if self.code.precision == Precision::F32 {
                Code::EVEX_Vpmovm2d_zmm_kr
            } else {
                Code::EVEX_Vpmovm2q_zmm_kr
            };
            self.emit(Instruction::with2(spread, self.vector(to), K));
        }
    }

    /// Picks the form that overwrites `to` and has the operand in memory last.
    fn fused(&mut self, [form_132, form_213, form_231]: [Opcode; 3], to: u8, [a, b, addend, _]: [Place; MAX_OPERANDS]) {
        let factor = if a == Place::Register(to) { b } else { a };
        let (form, middle, last) = match addend == Place::Register(to) {
            true if a.is_memory() => (form_231, b, a),
            true => (form_231, a, b),
            false if factor.is_memory() => (form_132, addend, factor),
            false => (form_213, factor, addend),
        };
        let instruction = with_source!(
            self,
            last,
            Instruction::with3(self.opcode(form), self.vector(to), self.register(middle), last)
        );
        self.emit(instruction);
    }

    fn coordinate(&mut self, to: u8, axis: Axis, offset: i32) {
        self.in_temporary = None;
        if axis == X {
            self.emit(Instruction::with2(Code::Mov_r64_rm64, TEMPORARY, INDEX));
            self.emit(Instruction::with2(Code::Sub_r64_rm64, TEMPORARY, self.frame.word(Word::Row)));
            self.emit(Instruction::with2(Code::Sar_rm64_imm8, TEMPORARY, self.code.precision.bytes().ilog2()));
        } else {
            self.emit(Instruction::with2(Code::Mov_r64_rm64, TEMPORARY, self.frame.word([Word::Z, Word::Y][axis])));
        }
        self.emit(Instruction::with2(Code::Add_rm64_imm32, TEMPORARY, offset));
        let (result, low) = (self.vector(to), Register::XMM0 + u32::from(to));
        // The conversion would otherwise wait for the register's last value.
        self.emit(Instruction::with3(self.opcode(opcodes::XOR), result, result, result));
        self.emit(Instruction::with3(self.opcode(opcodes::FROM_INTEGER), low, low, TEMPORARY));
        self.emit(Instruction::with2(self.opcode(opcodes::SPLAT_REGISTER), result, low));
    }

    fn patch(&mut self, function: Function, to: u8, operands: [Place; MAX_OPERANDS]) {
        let (rare, done) = (self.assembler.label(), self.assembler.label());
        self.test(operands[2]);
        if self.is_wide() {
            self.emit(Instruction::with2(Code::VEX_Kortestw_kr_kr, K, K));
        }
        self.assembler.jump(Code::Jne_rel32_64, rare);
        self.transfer(Place::Register(to), operands[3]);
        self.assembler.bind(done);
        self.in_temporary = None;
        self.patches.push(PatchSite { rare, done, function, to, operands: operands.map(number) });
    }

    /// The out-of-line half of each patch, and the routine that they share.
    pub(super) fn rare_paths(&mut self) {
        if self.patches.is_empty() {
            return;
        }
        let routine = self.assembler.label();
        let (load, store) = (self.opcode(opcodes::LOAD), self.opcode(opcodes::STORE));
        for site in std::mem::take(&mut self.patches) {
            self.assembler.bind(site.rare);
            for (index, register) in site.operands.into_iter().enumerate() {
                self.emit(Instruction::with2(store, self.frame.patch_operand(index), self.vector(register)));
            }
            self.emit(Instruction::with2(Code::Mov_r64_imm64, TEMPORARY, abi::function_index(site.function)));
            self.assembler.jump(Code::Call_rel32_64, routine);
            self.emit(Instruction::with2(load, self.vector(site.to), self.frame.patch_operand(3)));
            self.assembler.jump(Code::Jmp_rel32_64, site.done);
        }

        // Two return addresses, six saved registers and these eight leave the stack aligned for the call.
        use Register::{R8, R9, R10, R11, RCX, RDI, RDX, RSI};
        let caller_saved = [RCX, RDX, RSI, RDI, R8, R9, R10, R11];
        let vectors = 0..super::registers(self.code) as u8;
        self.assembler.bind(routine);
        caller_saved.iter().for_each(|&register| self.emit(Instruction::with1(Code::Push_r64, register)));
        vectors
            .clone()
            .for_each(|r| self.emit(Instruction::with2(store, self.frame.saved(r as usize), self.vector(r))));
        self.emit(Ok(Instruction::with(Code::VEX_Vzeroupper)));
        self.emit(Instruction::with2(Code::Mov_r64_rm64, R11, at(ARGUMENTS, abi::byte_of(abi::PATCH))));
        self.emit(Instruction::with2(Code::Mov_r64_rm64, RDI, TEMPORARY));
        self.emit(Instruction::with2(Code::Lea_r64_m, RSI, self.frame.patch_operand(0)));
        self.emit(Instruction::with2(Code::Mov_r64_imm64, RDX, self.code.shape.lanes));
        self.emit(Instruction::with1(Code::Call_rm64, R11));
        vectors.for_each(|r| self.emit(Instruction::with2(load, self.vector(r), self.frame.saved(r as usize))));
        caller_saved.iter().rev().for_each(|&register| self.emit(Instruction::with1(Code::Pop_r64, register)));
        self.emit(Ok(Instruction::with(Code::Retnq)));
    }
}

pub(super) struct PatchSite {
    rare: super::assembler::Label,
    done: super::assembler::Label,
    function: Function,
    to: u8,
    operands: [u8; MAX_OPERANDS],
}

fn number(place: Place) -> u8 {
    let Place::Register(register) = place else { unreachable!("the allocator put this operand in a register") };
    register
}

fn masked(mut instruction: Instruction) -> Instruction {
    instruction.set_op_mask(K);
    instruction
}
