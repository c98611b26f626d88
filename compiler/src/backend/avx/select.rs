//! Instruction selection: each allocated operation becomes one AVX instruction, or a few.
//!
//! A condition is a vector on both targets. AVX-512 moves it into the mask register `K` just before it is used.

use iced_x86::{Code, IcedError, Instruction, Register};

use super::assembler::at;
use super::emitter::{AvxEmitter, emit, instruction, register_number, xmm};
use super::frame::{K, TEMPORARY, argument};
use super::opcodes::{self, FmaForms, Opcode, predicate};
use crate::backend::abi;
use crate::program::{Op, Precision};
use crate::regalloc::allocate::{Location, MachineOp};
use crate::region::Axis;
use crate::vector::{Address, MAX_OPERANDS, VectorOp};

type Operands = [Location; MAX_OPERANDS];

/// The mode of `vround` that rounds down and raises no exception.
const ROUND_DOWN_QUIETLY: i32 = 0b1001;

/// The table of `vfixupimm` that takes the source where that is a quiet or a signalling NaN, in each 32 bits.
const TAKE_NANS: u64 = 0x11 << 32 | 0x11;

/// Evaluates `$build` with the location `$source` as a register or as an operand in memory. Those have different types.
macro_rules! with_source {
    ($emitter:ident, $source:ident => $build:expr) => {
        match $source {
            Location::Register(number) => {
                let $source = $emitter.vector(number);
                $build
            }
            location => {
                let $source = $emitter.memory(location);
                $build
            }
        }
    };
}

fn predicate_of(comparison: Op) -> i32 {
    match comparison {
        Op::Equal => predicate::EQUAL,
        Op::Less => predicate::LESS,
        Op::LessEqual => predicate::LESS_EQUAL,
        Op::NotEqual => predicate::NOT_EQUAL,
        _ => unreachable!("{comparison:?} is no comparison"),
    }
}

impl AvxEmitter<'_> {
    pub(super) fn sequence(&mut self, ops: &[MachineOp]) {
        self.in_temporary = None;
        self.operations(ops);
    }

    /// A part of a sequence, which no jump leads to.
    pub(super) fn operations(&mut self, ops: &[MachineOp]) {
        for &op in ops {
            match op {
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

    /// Copies a vector. At least one side is a register.
    pub(super) fn transfer(&mut self, to: Location, from: Location) {
        match (to, from) {
            (Location::Register(to), Location::Element(address))
                if self.code.is_narrow(address) =>
            {
                self.load_narrow(to, address)
            }
            (Location::Register(to), _) => self.unary(opcodes::LOAD, to, from),
            (Location::Element(address), _) if self.code.is_narrow(address) => {
                self.store_narrow(address, from)
            }
            _ => {
                let code = self.opcode(opcodes::STORE);
                emit!(self, code, self.memory(to), self.register(from));
            }
        }
    }

    /// Sets `K` to the condition on AVX-512. On AVX2 it sets the zero flag if no lane holds.
    pub(super) fn test(&mut self, condition: Location) {
        let code = self.opcode(opcodes::TEST);
        let condition = self.register(condition);
        if self.is_avx512() {
            emit!(self, code, K, condition, condition);
        } else {
            emit!(self, code, condition, condition);
        }
    }

    fn compute(&mut self, kind: VectorOp, to: u8, operands: Operands) {
        let [first, second, third, ..] = operands;
        match kind {
            VectorOp::Apply(op) => self.apply(op, to, operands),
            VectorOp::Store(address) => self.transfer(Location::Element(address), first),
            VectorOp::StoreStreaming(address) if self.code.is_narrow(address) => {
                self.stream_narrow(address, first)
            }
            VectorOp::StoreMasked(address) if self.code.is_narrow(address) => {
                self.store_narrow_masked(address, first, second)
            }
            VectorOp::StoreStreaming(address) => {
                let code = self.opcode(opcodes::STORE_STREAMING);
                emit!(self, code, self.element(address), self.register(first));
            }
            VectorOp::StoreMasked(address) => self.store_masked(address, first, second),
            VectorOp::Splat(address) => {
                let code = self.opcode(opcodes::SPLAT_MEMORY);
                emit!(self, code, self.vector(to), self.element(address));
            }
            VectorOp::Table(address) => {
                self.transfer(Location::Register(to), Location::Element(address))
            }
            VectorOp::Aim(stream) => self.aim(stream as usize, first),
            VectorOp::Gather {
                address,
                lane_by_lane,
            } => self.gather(to, address, first, lane_by_lane),
            VectorOp::GatherFar(address) => self.gather_far(to, address, [first, second]),
            VectorOp::GatherPairs {
                address,
                high,
                lane_by_lane,
            } => self.gather_pairs(to, address, first, high, lane_by_lane),
            VectorOp::Unzip {
                second: takes_second,
            } => self.unzip(to, first, second, takes_second),
            VectorOp::PrefetchAt(address) => self.prefetch_at(address, first),
            VectorOp::PermuteTwo => self.permute_two(to, first, second, third),
            VectorOp::Report(reported) => self.report(reported, operands),
            VectorOp::Uniform(index) => self.uniform(to, index),
            VectorOp::Coordinate { axis, offset } => self.coordinate(to, axis, offset),
            VectorOp::Index(axis) => self.index(to, axis),
            VectorOp::Rescue { first, terms } => self.rescue(first, terms, operands),
            VectorOp::Estimate => {
                let code = Code::EVEX_Vrcp14pd_zmm_k1z_zmmm512b64;
                emit!(self, code, self.vector(to), self.register(first));
            }
            VectorOp::CompareAndSelect(comparison) => {
                let [a, b, yes, no, ..] = operands;
                self.binary_immediate(opcodes::COMPARE, K, a, b, predicate_of(comparison));
                self.select_by_mask(to, yes, no);
            }
            VectorOp::PickOrNan(pick) => self.pick_or_nan(pick, to, first, second),
            VectorOp::Confirm => self.confirm(to, operands),
            VectorOp::Align(lanes) => self.align(lanes, to, first, second),
            VectorOp::Blend(lanes) => self.blend(lanes, to, first, second),
            VectorOp::Permute => self.binary(opcodes::PERMUTE, to, first, second),
            VectorOp::Widen { high } => self.widen(high, to, first),
            VectorOp::Constant(_)
            | VectorOp::LaneNumbers { .. }
            | VectorOp::Order(_)
            | VectorOp::Inside
            | VectorOp::Load(_)
            | VectorOp::Carried(_)
            | VectorOp::Carry(_) => {
                unreachable!("the allocator made {kind:?} a location or a move")
            }
        }
    }

    fn apply(&mut self, op: Op, to: u8, operands: Operands) {
        let [a, b, c, ..] = operands;
        match op {
            Op::Add => self.binary(opcodes::ADD, to, a, b),
            Op::Sub => self.binary(opcodes::SUB, to, a, b),
            Op::Mul => self.binary(opcodes::MUL, to, a, b),
            Op::Div => self.binary(opcodes::DIV, to, a, b),
            Op::Lesser => self.binary(opcodes::MIN, to, a, b),
            Op::Greater => self.binary(opcodes::MAX, to, a, b),
            Op::And => self.binary(opcodes::AND, to, a, b),
            Op::Or => self.binary(opcodes::OR, to, a, b),
            Op::Xor => self.binary(opcodes::XOR, to, a, b),
            Op::IntAdd => self.binary(opcodes::INT_ADD, to, a, b),
            Op::IntSub => self.binary(opcodes::INT_SUB, to, a, b),
            Op::IntMul => self.binary(opcodes::INT_MUL, to, a, b),
            Op::Sqrt => self.unary(opcodes::SQRT, to, a),
            Op::Floor => self.unary_immediate(opcodes::ROUND, to, a, ROUND_DOWN_QUIETLY),
            Op::ShiftLeft(by) => self.unary_immediate(opcodes::SHIFT_LEFT, to, a, by.into()),
            Op::ShiftRight(by) => self.unary_immediate(opcodes::SHIFT_RIGHT, to, a, by.into()),
            Op::MulAdd => self.fma(&opcodes::MUL_ADD, to, a, b, c),
            Op::MulSub => self.fma(&opcodes::MUL_SUB, to, a, b, c),
            Op::NegMulAdd => self.fma(&opcodes::NEG_MUL_ADD, to, a, b, c),
            Op::Equal | Op::Less | Op::LessEqual | Op::NotEqual => {
                self.compare(predicate_of(op), to, a, b);
            }
            Op::Select => self.select(to, a, b, c),
            Op::Patch(function) => self.patch(function, to, operands),
            Op::Neg | Op::Abs | Op::Call(_) | Op::Scramble | Op::RoundTo(_) | Op::Deposit => {
                unreachable!("{op:?} is lowered before")
            }
        }
    }

    // In these four forms, only the last vector may be in memory.

    fn unary(&mut self, opcode: Opcode, to: u8, source: Location) {
        let code = self.opcode(opcode);
        let to = self.vector(to);
        with_source!(self, source => emit!(self, code, to, source));
    }

    fn unary_immediate(&mut self, opcode: Opcode, to: u8, source: Location, immediate: i32) {
        let code = self.opcode(opcode);
        let to = self.vector(to);
        with_source!(self, source => emit!(self, code, to, source, immediate));
    }

    pub(super) fn binary(&mut self, opcode: Opcode, to: u8, first: Location, second: Location) {
        let code = self.opcode(opcode);
        let to = self.vector(to);
        let first = self.register(first);
        with_source!(self, second => emit!(self, code, to, first, second));
    }

    /// `to` may be a mask register.
    pub(super) fn binary_immediate(
        &mut self,
        opcode: Opcode,
        to: Register,
        first: Location,
        second: Location,
        immediate: i32,
    ) {
        let code = self.opcode(opcode);
        let first = self.register(first);
        with_source!(self, second => emit!(self, code, to, first, second, immediate));
    }

    /// Emits an instruction under the mask `K`.
    pub(super) fn emit_masked(&mut self, mut instruction: Result<Instruction, IcedError>) {
        if let Ok(instruction) = &mut instruction {
            instruction.set_op_mask(K);
        }
        self.assembler.emit(instruction);
    }

    /// Picks the form that overwrites `to` and has the operand in memory last.
    fn fma(&mut self, forms: &FmaForms, to: u8, a: Location, b: Location, addend: Location) {
        if addend == Location::Register(to) {
            if a.is_memory() {
                self.binary(forms.form_231, to, b, a);
            } else {
                self.binary(forms.form_231, to, a, b);
            }
            return;
        }
        let other_factor = if a == Location::Register(to) { b } else { a };
        if other_factor.is_memory() {
            self.binary(forms.form_132, to, addend, other_factor);
        } else {
            self.binary(forms.form_213, to, other_factor, addend);
        }
    }

    fn compare(&mut self, predicate: i32, to: u8, a: Location, b: Location) {
        let result = self.vector(to);
        if self.is_avx512() {
            self.binary_immediate(opcodes::COMPARE, K, a, b, predicate);
            let mask_to_vector = match self.precision {
                Precision::F32 => Code::EVEX_Vpmovm2d_zmm_kr,
                Precision::F64 => Code::EVEX_Vpmovm2q_zmm_kr,
            };
            emit!(self, mask_to_vector, result, K);
        } else {
            self.binary_immediate(opcodes::COMPARE, result, a, b, predicate);
        }
    }

    fn select(&mut self, to: u8, condition: Location, yes: Location, no: Location) {
        if self.is_avx512() {
            self.test(condition);
            self.select_by_mask(to, yes, no);
        } else {
            let code = self.opcode(opcodes::BLEND);
            let to = self.vector(to);
            let no = self.register(no);
            let condition = self.register(condition);
            with_source!(self, yes => emit!(self, code, to, no, yes, condition));
        }
    }

    /// `yes` in the lanes of `K`.
    fn select_by_mask(&mut self, to: u8, yes: Location, no: Location) {
        let code = self.opcode(opcodes::BLEND);
        let to = self.vector(to);
        let no = self.register(no);
        let blend = with_source!(self, yes => instruction!(code, to, no, yes));
        self.emit_masked(blend);
    }

    fn pick_or_nan(&mut self, pick: Op, to: u8, a: Location, b: Location) {
        let opcode = if pick == Op::Lesser {
            opcodes::MIN
        } else {
            opcodes::MAX
        };
        let result = self.vector(to);
        if a == Location::Register(to) {
            // The lanes in which `a` is NaN are left as they are.
            self.binary_immediate(opcodes::COMPARE, K, a, a, predicate::EQUAL);
            let code = self.opcode(opcode);
            let picked = with_source!(self, b => instruction!(code, result, result, b));
            self.emit_masked(picked);
        } else {
            self.binary(opcode, to, a, b);
            self.binary_immediate(opcodes::FIX_UP, result, a, Location::Constant(TAKE_NANS), 0);
        }
    }

    fn blend(&mut self, lanes: u16, to: u8, first: Location, second: Location) {
        if self.is_avx512() {
            let bits = self.memory(Location::Constant(lanes.into()));
            emit!(self, Code::VEX_Kmovw_kr_km16, K, bits);
            self.select_by_mask(to, second, first);
        } else {
            let to = self.vector(to);
            self.binary_immediate(opcodes::BLEND_LANES, to, first, second, lanes.into());
        }
    }

    fn align(&mut self, lanes: u8, to: u8, high: Location, low: Location) {
        // AVX-512 counts lanes, and AVX2 bytes.
        let mut shift = i32::from(lanes);
        if !self.is_avx512() {
            shift *= self.code.lane_bytes() as i32;
        }
        self.binary_immediate(opcodes::ALIGN, self.vector(to), high, low, shift);
    }

    fn store_masked(&mut self, address: Address, value: Location, mask: Location) {
        let code = self.opcode(opcodes::STORE_MASKED);
        let value = self.register(value);
        if self.is_avx512() {
            self.test(mask);
            let store = instruction!(code, self.element(address), value);
            self.emit_masked(store);
        } else {
            let mask = self.register(mask);
            emit!(self, code, self.element(address), mask, value);
        }
    }

    fn widen(&mut self, high: bool, to: u8, source: Location) {
        let mut half = self.half_vector(register_number(source));
        if high {
            half = self.half_vector(to);
            let code = self.opcode(opcodes::HIGH_HALF);
            emit!(self, code, half, self.register(source), 1);
        }
        emit!(self, self.opcode(opcodes::WIDEN), self.vector(to), half);
    }

    fn uniform(&mut self, to: u8, index: u32) {
        self.in_temporary = None;
        self.load(TEMPORARY, argument(abi::UNIFORMS));
        let uniform = at(TEMPORARY, abi::byte_of(index as usize));
        let code = self.opcode(opcodes::SPLAT_MEMORY);
        emit!(self, code, self.vector(to), uniform);
    }

    fn index(&mut self, to: u8, axis: Axis) {
        let result = self.vector(to);
        let low = xmm(to);
        self.load_coordinate(axis);
        emit!(self, self.opcode(opcodes::FROM_BITS), low, TEMPORARY);
        emit!(self, self.opcode(opcodes::SPLAT_REGISTER), result, low);
    }

    fn coordinate(&mut self, to: u8, axis: Axis, offset: i32) {
        let result = self.vector(to);
        let low = xmm(to);
        self.load_coordinate(axis);
        emit!(self, Code::Add_rm64_imm32, TEMPORARY, offset);
        // The conversion would otherwise wait for the register's last value.
        emit!(self, self.opcode(opcodes::XOR), result, result, result);
        let convert = self.opcode(opcodes::FROM_INTEGER);
        emit!(self, convert, low, low, TEMPORARY);
        emit!(self, self.opcode(opcodes::SPLAT_REGISTER), result, low);
    }
}
