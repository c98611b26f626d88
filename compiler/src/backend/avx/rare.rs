//! The rare paths, on which a row function divides after all, or asks the runtime for help. The loops hold only a test
//! and a jump.

use iced_x86::{Code, MemoryOperand, Register};

use super::assembler::CodeLabel;
use super::emitter::{AvxEmitter, RarePath, RareWork, emit, register_number};
use super::frame::{K, TEMPORARY, argument};
use super::opcodes::{COMPARE, DIV, LOAD, STORE, TEST, predicate};
use crate::backend::abi::{self, HelpRequest, PATCH_RESULT, REQUEST_VECTORS, VECTOR_BYTES};
use crate::program::Function;
use crate::regalloc::allocate::Location;
use crate::region::Axis;
use crate::vector::accumulators::ALARM;
use crate::vector::{MAX_OPERANDS, Reported};

type OperandLocations = [Location; MAX_OPERANDS];

/// The classes of `vfpclass` for +0, -0 and denormals.
const ZERO_OR_DENORMAL: i32 = 0b10_0110;

impl AvxEmitter<'_> {
    /// See [`Op::Patch`](crate::program::Op::Patch).
    pub(super) fn patch(&mut self, function: Function, to: u8, operands: OperandLocations) {
        let [_, _, condition, usual, ..] = operands;
        self.test(condition);
        let work = RareWork::Ask(HelpRequest::Patch(function));
        let back = self.jump_if_any_lane(K, work, to, operands);
        self.transfer(Location::Register(to), usual);
        self.assembler.bind(back);
    }

    /// See [`VectorOp::Rescue`](crate::vector::VectorOp::Rescue).
    pub(super) fn rescue(&mut self, first: u32, terms: u8, operands: OperandLocations) {
        let alarm_bits = self.register(operands[0]);
        let alarm = self.frame.accumulator(first as usize + ALARM);
        if self.is_avx512() {
            emit!(self, self.opcode(TEST), K, alarm_bits, alarm);
        } else {
            emit!(self, Code::VEX_Vptest_ymm_ymmm256, alarm_bits, alarm);
        }
        // Nothing uses the first operand afterwards, so the rare path may overwrite it.
        let spare = register_number(operands[0]);
        let work = RareWork::Ask(HelpRequest::Rescue { first, terms });
        let back = self.jump_if_any_lane(K, work, spare, operands);
        self.assembler.bind(back);
    }

    /// See [`VectorOp::Report`](crate::vector::VectorOp::Report).
    pub(super) fn report(&mut self, reported: Reported, operands: OperandLocations) {
        let terms = self.register(operands[0]);
        if self.is_avx512() {
            emit!(self, self.opcode(TEST), K, terms, terms);
        } else {
            emit!(self, Code::VEX_Vptest_ymm_ymmm256, terms, terms);
        }
        let unchanged = register_number(operands[0]);
        let back = self.jump_if_any_lane(K, RareWork::Report(reported), unchanged, operands);
        self.assembler.bind(back);
    }

    /// See [`VectorOp::Confirm`](crate::vector::VectorOp::Confirm).
    pub(super) fn confirm(&mut self, to: u8, operands: OperandLocations) {
        let [near, far, correction] = [0, 1, 2].map(|index| self.register(operands[index]));
        emit!(
            self,
            self.opcode(COMPARE),
            K,
            near,
            far,
            predicate::NOT_EQUAL
        );
        let classify = Code::EVEX_Vfpclasspd_kr_k1_zmmm512b64_imm8;
        emit!(self, classify, Register::K2, correction, ZERO_OR_DENORMAL);
        let back = self.jump_if_any_lane(Register::K2, RareWork::Divide, to, operands);
        if operands[0] != Location::Register(to) {
            self.transfer(Location::Register(to), operands[0]);
        }
        self.assembler.bind(back);
    }

    /// Follows a test, which has set the zero flag on AVX2, and `K` and `other_mask` on AVX-512. The caller binds the
    /// label that this gives, where the rare path comes back.
    fn jump_if_any_lane(
        &mut self,
        other_mask: Register,
        work: RareWork,
        to: u8,
        operands: OperandLocations,
    ) -> CodeLabel {
        let detour = self.new_detour();
        if self.is_avx512() {
            emit!(self, Code::VEX_Kortestw_kr_kr, K, other_mask);
        }
        self.assembler.jump(Code::Jne_rel32_64, detour.start);
        self.in_temporary = None;
        self.rare_paths.push(RarePath {
            detour,
            work,
            to,
            operands,
        });
        detour.back
    }

    pub(super) fn emit_rare_paths(&mut self) {
        if self.rare_paths.is_empty() {
            return;
        }
        let call_help = self.assembler.label();
        for path in std::mem::take(&mut self.rare_paths) {
            self.assembler.bind(path.detour.start);
            self.in_temporary = None;
            match path.work {
                RareWork::Divide => self.divide(path.to, path.operands),
                RareWork::Ask(request) => self.ask(request, path.to, path.operands, call_help),
                RareWork::Report(Reported { reduction, offset }) => {
                    self.note_point(offset);
                    let request = HelpRequest::Report { reduction };
                    self.ask(request, path.to, path.operands, call_help);
                }
            }
            self.assembler.jump(Code::Jmp_rel32_64, path.detour.back);
        }
        self.assembler.bind(call_help);
        self.call_help();
    }

    /// Writes the point of a vector of the register block to the second vector of a request.
    fn note_point(&mut self, offset: [u16; 3]) {
        for axis in Axis::all() {
            self.load_coordinate(axis);
            emit!(
                self,
                Code::Add_rm64_imm32,
                TEMPORARY,
                i32::from(offset[axis])
            );
            let word = VECTOR_BYTES + axis.index() * size_of::<i64>();
            self.store(self.frame.in_request(word), TEMPORARY);
        }
    }

    fn divide(&mut self, to: u8, [.., numerator, mut divisor]: OperandLocations) {
        // Either operand may be in `to`, and narrow elements have to pass through it. So both wait in memory.
        let result = self.vector(to);
        let saved_numerator = self.frame.request_vector(1);
        emit!(self, self.opcode(STORE), saved_numerator, result);
        if divisor.is_memory() {
            self.transfer(Location::Register(to), divisor);
            divisor = Location::Register(to);
        }
        let saved_divisor = self.frame.request_vector(0);
        emit!(
            self,
            self.opcode(STORE),
            saved_divisor,
            self.register(divisor)
        );
        if numerator == Location::Register(to) {
            emit!(self, self.opcode(LOAD), result, saved_numerator);
        } else {
            self.transfer(Location::Register(to), numerator);
        }
        emit!(self, self.opcode(DIV), result, result, saved_divisor);
    }

    fn ask(
        &mut self,
        request: HelpRequest,
        to: u8,
        operands: OperandLocations,
        call_help: CodeLabel,
    ) {
        let vectors = match request {
            HelpRequest::Patch(_) => &operands[..REQUEST_VECTORS],
            HelpRequest::Rescue { terms, .. } => &operands[1..=usize::from(terms)],
            HelpRequest::Report { .. } => &operands[..1],
        };
        for (index, &location) in vectors.iter().enumerate() {
            let register = if location.is_memory() {
                self.transfer(Location::Register(to), location);
                self.vector(to)
            } else {
                self.register(location)
            };
            let slot = self.frame.request_vector(index);
            emit!(self, self.opcode(STORE), slot, register);
        }
        emit!(self, Code::Mov_r64_imm64, TEMPORARY, request.word());
        self.assembler.jump(Code::Call_rel32_64, call_help);
        if let HelpRequest::Patch(_) = request {
            let result = self.frame.request_vector(PATCH_RESULT);
            emit!(self, self.opcode(LOAD), self.vector(to), result);
        }
    }

    /// A routine that makes the request in `TEMPORARY`, and keeps every other register.
    fn call_help(&mut self) {
        use Register::{R8, R9, R10, R11, RCX, RDI, RDX, RSI};
        // Two return addresses, the six callee-saved registers and these eight leave the stack aligned for the call.
        const CALLER_SAVED: [Register; 8] = [RCX, RDX, RSI, RDI, R8, R9, R10, R11];
        let vector_registers = 0..self.code.features().vector_registers as u8;

        for register in CALLER_SAVED {
            emit!(self, Code::Push_r64, register);
        }
        for number in vector_registers.clone() {
            let saved = self.saved_at(number);
            emit!(self, self.opcode(STORE), saved, self.vector(number));
        }
        emit!(self, Code::VEX_Vzeroupper);

        // The first parameter is `ARGUMENTS`, which is in its register already.
        emit!(self, Code::Mov_r64_rm64, RSI, TEMPORARY);
        emit!(self, Code::Lea_r64_m, RDX, self.frame.request_vector(0));
        emit!(self, Code::Mov_r64_imm64, RCX, self.code.shape.lanes);
        emit!(self, Code::Call_rm64, argument(abi::HELP));

        for number in vector_registers {
            let saved = self.saved_at(number);
            emit!(self, self.opcode(LOAD), self.vector(number), saved);
        }
        for register in CALLER_SAVED.into_iter().rev() {
            emit!(self, Code::Pop_r64, register);
        }
        emit!(self, Code::Retnq);
    }

    /// Where a vector register waits during the call. An accumulator waits at its home, where the runtime may change
    /// it.
    fn saved_at(&self, number: u8) -> MemoryOperand {
        for pin in &self.allocation.pinned {
            if pin.register == number
                && let Location::Accumulator(index) = pin.home
            {
                return self.frame.accumulator(index);
            }
        }
        self.frame.saved(number.into())
    }
}
