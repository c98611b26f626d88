//! The rare paths, on which a row function divides after all, or asks the runtime for help. The loops hold only a test and a jump.

use iced_x86::{Code, Instruction, Register};

use super::assembler::{Label, at};
use super::emitter::{AvxEmitter, Detour, K, number};
use super::frame::{ARGUMENTS, TEMPORARY};
use super::opcodes;
use crate::backend::abi::{self, HelpRequest, REQUEST_VECTORS};
use crate::program::Function;
use crate::regalloc::allocate::{Allocation, Location};
use crate::vector::MAX_OPERANDS;
use crate::vector::accumulators::ALARM;

impl AvxEmitter<'_> {
    pub(super) fn patch(&mut self, function: Function, to: u8, operands: [Location; MAX_OPERANDS]) {
        self.test(operands[2]);
        let back = self.detour_if_any(K, Some(HelpRequest::Patch(function)), to, operands);
        self.transfer(Location::Register(to), operands[3]);
        self.assembler.bind(back);
    }

    pub(super) fn rescue(&mut self, first: u32, terms: u8, operands: [Location; MAX_OPERANDS]) {
        let (sizes, alarm) = (
            self.register(operands[0]),
            self.frame.accumulator(first as usize + ALARM),
        );
        self.emit(match self.is_wide() {
            true => Instruction::with3(self.opcode(opcodes::TEST), K, sizes, alarm),
            false => Instruction::with2(Code::VEX_Vptest_ymm_ymmm256, sizes, alarm),
        });
        let back = self.detour_if_any(
            K,
            Some(HelpRequest::Rescue { first, terms }),
            number(operands[0]),
            operands,
        );
        self.assembler.bind(back);
    }

    pub(super) fn confirm(&mut self, to: u8, operands: [Location; MAX_OPERANDS]) {
        const NOT_EQUAL: i32 = 4;
        const ZERO_OR_DENORMAL: i32 = 0b10_0110;
        let [near, far, correction] = [0, 1, 2].map(|index| self.register(operands[index]));
        self.emit(Instruction::with4(
            self.opcode(opcodes::COMPARE),
            K,
            near,
            far,
            NOT_EQUAL,
        ));
        self.emit(Instruction::with3(
            Code::EVEX_Vfpclasspd_kr_k1_zmmm512b64_imm8,
            Register::K2,
            correction,
            ZERO_OR_DENORMAL,
        ));
        let back = self.detour_if_any(Register::K2, None, to, operands);
        if operands[0] != Location::Register(to) {
            self.transfer(Location::Register(to), operands[0]);
        }
        self.assembler.bind(back);
    }

    /// `to` may be the register of either operand.
    fn divide_after_all(&mut self, to: u8, [.., numerator, divisor]: [Location; MAX_OPERANDS]) {
        let (result, kept) = (self.vector(to), self.frame.request_vector(0));
        if !divisor.is_memory() {
            self.emit(Instruction::with2(
                self.opcode(opcodes::STORE),
                kept,
                self.register(divisor),
            ));
        }
        self.transfer(Location::Register(to), numerator);
        let divisor = if divisor.is_memory() {
            self.memory(divisor)
        } else {
            kept
        };
        self.emit(Instruction::with3(
            self.opcode(opcodes::DIV),
            result,
            result,
            divisor,
        ));
    }

    /// Follows a test, which on AVX-512 has set `K` and `also`. The detour may overwrite `to`, and ends at the label that this gives.
    fn detour_if_any(
        &mut self,
        also: Register,
        request: Option<HelpRequest>,
        to: u8,
        operands: [Location; MAX_OPERANDS],
    ) -> Label {
        let (start, back) = (self.assembler.label(), self.assembler.label());
        if self.is_wide() {
            self.emit(Instruction::with2(Code::VEX_Kortestw_kr_kr, K, also));
        }
        self.assembler.jump(Code::Jne_rel32_64, start);
        self.in_temporary = None;
        self.detours.push(Detour {
            start,
            back,
            request,
            to,
            operands,
        });
        back
    }

    pub(super) fn rare_paths(&mut self, allocation: &Allocation) {
        if self.detours.is_empty() {
            return;
        }
        let call_help = self.assembler.label();
        for detour in std::mem::take(&mut self.detours) {
            self.detour(&detour, call_help);
        }
        self.assembler.bind(call_help);
        self.call_help(allocation);
    }

    fn detour(
        &mut self,
        &Detour {
            start,
            back,
            request,
            to,
            operands,
        }: &Detour,
        call_help: Label,
    ) {
        self.assembler.bind(start);
        self.in_temporary = None;
        let Some(request) = request else {
            self.divide_after_all(to, operands);
            return self.assembler.jump(Code::Jmp_rel32_64, back);
        };
        let vectors = match request {
            HelpRequest::Patch(_) => &operands[..REQUEST_VECTORS],
            HelpRequest::Rescue { terms, .. } => &operands[1..=usize::from(terms)],
        };
        for (index, &place) in vectors.iter().enumerate() {
            let register = if place.is_memory() {
                self.vector(to)
            } else {
                self.register(place)
            };
            if place.is_memory() {
                self.transfer(Location::Register(to), place);
            }
            self.emit(Instruction::with2(
                self.opcode(opcodes::STORE),
                self.frame.request_vector(index),
                register,
            ));
        }
        self.emit(Instruction::with2(
            Code::Mov_r64_imm64,
            TEMPORARY,
            request.word(),
        ));
        self.assembler.jump(Code::Call_rel32_64, call_help);
        if let HelpRequest::Patch(_) = request {
            self.emit(Instruction::with2(
                self.opcode(opcodes::LOAD),
                self.vector(to),
                self.frame.request_vector(3),
            ));
        }
        self.assembler.jump(Code::Jmp_rel32_64, back);
    }

    /// A routine that makes the request in `TEMPORARY`, and keeps every other register. An accumulator waits in its own
    /// place, where the runtime may change it.
    fn call_help(&mut self, allocation: &Allocation) {
        // Two return addresses, six saved registers and these eight leave the stack aligned for the call.
        use Register::{R8, R9, R10, R11, RCX, RDI, RDX, RSI};
        let caller_saved = [RCX, RDX, RSI, RDI, R8, R9, R10, R11];
        let place_of = |register: u8| match allocation
            .pinned
            .iter()
            .find(|(pinned, _)| *pinned == register)
        {
            Some(&(_, Location::Accumulator(index))) => {
                (self.vector(register), self.frame.accumulator(index))
            }
            _ => (self.vector(register), self.frame.saved(register.into())),
        };
        let vectors: Vec<_> = (0..self.code.features().vector_registers as u8)
            .map(place_of)
            .collect();
        let (load, store) = (self.opcode(opcodes::LOAD), self.opcode(opcodes::STORE));

        caller_saved
            .iter()
            .for_each(|&register| self.emit(Instruction::with1(Code::Push_r64, register)));
        vectors
            .iter()
            .for_each(|&(register, place)| self.emit(Instruction::with2(store, place, register)));
        self.emit(Ok(Instruction::with(Code::VEX_Vzeroupper)));
        self.emit(Instruction::with2(Code::Mov_r64_rm64, RSI, TEMPORARY));
        self.emit(Instruction::with2(
            Code::Lea_r64_m,
            RDX,
            self.frame.request_vector(0),
        ));
        self.emit(Instruction::with2(
            Code::Mov_r64_imm64,
            RCX,
            self.code.shape.lanes,
        ));
        self.emit(Instruction::with1(
            Code::Call_rm64,
            at(ARGUMENTS, abi::byte_of(abi::HELP)),
        ));
        vectors
            .iter()
            .for_each(|&(register, place)| self.emit(Instruction::with2(load, register, place)));
        caller_saved
            .iter()
            .rev()
            .for_each(|&register| self.emit(Instruction::with1(Code::Pop_r64, register)));
        self.emit(Ok(Instruction::with(Code::Retnq)));
    }
}
