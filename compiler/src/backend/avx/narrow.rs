//! Loads and stores of elements that are narrower than the lanes.

use iced_x86::{Code, IcedError, Instruction, MemoryOperand, Register};

use super::assembler::at;
use super::emitter::{AvxEmitter, emit, instruction, xmm};
use super::frame::{MASK, TEMPORARY};
use super::opcodes::{self, Opcode};
use crate::program::Precision;
use crate::regalloc::allocate::Location;
use crate::vector::Address;

/// The mode of `vcvtps2ph` that rounds to nearest, whatever the control word says.
const TO_NEAREST: i32 = 0;
/// In the order of `vpshufb`, a byte that becomes 0.
const NO_BYTE: u8 = 0x80;

impl AvxEmitter<'_> {
    /// See [`VectorOp::Load`](crate::vector::VectorOp::Load).
    pub(super) fn load_narrow(&mut self, to: u8, address: Address) {
        let element = self.code.element_at(address);
        let source = self.element(address);
        let result = self.vector(to);
        if !self.code.converts(element) {
            let code = self.opcode(by_bytes(opcodes::EXTEND, element.bytes()));
            return emit!(self, code, result, source);
        }
        let code = self.opcode(opcodes::FROM_F16);
        match self.precision {
            Precision::F32 => emit!(self, code, result, source),
            Precision::F64 => {
                let singles = self.half_vector(to);
                emit!(self, code, singles, source);
                emit!(self, self.opcode(opcodes::WIDEN), result, singles);
            }
        }
    }

    pub(super) fn store_narrow(&mut self, address: Address, value: Location) {
        if self.is_avx512() {
            let store = self.narrowing_store(address, value);
            return self.assembler.emit(store);
        }
        let packed = xmm(self.pack(address, value));
        let destination = self.element(address);
        let code = match self.stored_bytes(address) {
            4 => Code::VEX_Vmovd_rm32_xmm,
            8 => Code::VEX_Vmovq_xmmm64_xmm,
            _ => Code::VEX_Vmovups_xmmm128_xmm,
        };
        emit!(self, code, destination, packed);
    }

    pub(super) fn stream_narrow(&mut self, address: Address, value: Location) {
        let packed = self.pack(address, value);
        let (code, packed) = match (self.is_avx512(), self.stored_bytes(address)) {
            (true, 32) => (Code::EVEX_Vmovntps_m256_ymm, self.half_vector(packed)),
            (true, _) => (Code::EVEX_Vmovntps_m128_xmm, xmm(packed)),
            (false, _) => (Code::VEX_Vmovntps_m128_xmm, xmm(packed)),
        };
        emit!(self, code, self.element(address), packed);
    }

    /// `mask` is that of the row end.
    pub(super) fn store_narrow_masked(
        &mut self,
        address: Address,
        value: Location,
        mask: Location,
    ) {
        if self.is_avx512() {
            self.test(mask);
            let store = self.narrowing_store(address, value);
            return self.emit_masked(store);
        }
        // AVX2 has no masks for bytes, so each lane is stored by itself.
        let bytes = self.code.element_at(address).bytes() as i32;
        let extract = match bytes {
            1 => Code::VEX_Vpextrb_r32m8_xmm_imm8,
            2 => Code::VEX_Vpextrw_r32m16_xmm_imm8,
            _ => Code::VEX_Vpextrd_rm32_xmm_imm8,
        };
        let packed = xmm(self.pack(address, value));
        self.point_temporary_at(address);
        for lane in 0..self.code.shape.lanes as i32 {
            let skipped = self.assembler.label();
            let is_inside = at(MASK, lane * self.code.lane_bytes() as i32);
            emit!(self, Code::Cmp_rm8_imm8, is_inside, 0);
            self.assembler.jump(Code::Je_rel32_64, skipped);
            emit!(self, extract, at(TEMPORARY, lane * bytes), packed, lane);
            self.assembler.bind(skipped);
        }
    }

    fn stored_bytes(&self, address: Address) -> usize {
        self.code.shape.lanes as usize * self.code.element_at(address).bytes()
    }

    /// AVX-512's instruction that narrows and stores. What it needs before is emitted.
    fn narrowing_store(
        &mut self,
        address: Address,
        value: Location,
    ) -> Result<Instruction, IcedError> {
        let element = self.code.element_at(address);
        if self.code.converts(element) {
            let singles = self.as_singles(value);
            let code = self.opcode(opcodes::TO_F16);
            instruction!(code, self.element(address), singles, TO_NEAREST)
        } else {
            let code = self.opcode(by_bytes(opcodes::TRUNCATE, element.bytes()));
            instruction!(code, self.element(address), self.register(value))
        }
    }

    /// Lanes of f64 must be exact in f32.
    fn as_singles(&mut self, value: Location) -> Register {
        if self.precision == Precision::F32 {
            return self.register(value);
        }
        let singles = self.half_vector(self.spare_vector(0));
        emit!(
            self,
            self.opcode(opcodes::NARROW),
            singles,
            self.register(value)
        );
        singles
    }

    /// Puts the elements side by side at the start of a spare register, and gives its number.
    fn pack(&mut self, address: Address, value: Location) -> u8 {
        let element = self.code.element_at(address);
        let spare = self.spare_vector(0);
        let packed = if self.stored_bytes(address) == 32 {
            self.half_vector(spare)
        } else {
            xmm(spare)
        };
        if self.code.converts(element) {
            let singles = self.as_singles(value);
            emit!(
                self,
                self.opcode(opcodes::TO_F16),
                packed,
                singles,
                TO_NEAREST
            );
        } else if self.is_avx512() {
            let code = self.opcode(by_bytes(opcodes::TRUNCATE, element.bytes()));
            emit!(self, code, packed, self.register(value));
        } else {
            let order = self.packing_order(element.bytes());
            let value = self.register(value);
            let upper = xmm(self.spare_vector(1));
            emit!(
                self,
                Code::VEX_Vpshufb_ymm_ymm_ymmm256,
                self.vector(spare),
                value,
                order
            );
            emit!(
                self,
                self.opcode(opcodes::HIGH_HALF),
                upper,
                self.vector(spare),
                1
            );
            emit!(self, Code::VEX_Vpor_xmm_xmm_xmmm128, packed, packed, upper);
        }
        spare
    }

    /// For `vpshufb`, which works on each half of a register by itself. It moves each element to where it belongs among
    /// all, and clears the rest.
    fn packing_order(&mut self, element_bytes: usize) -> MemoryOperand {
        const HALF: usize = 16;
        let lane_bytes = self.code.lane_bytes() as usize;
        let mut order = [NO_BYTE; 2 * HALF];
        for lane in 0..self.code.shape.lanes as usize {
            for byte in 0..element_bytes {
                let source = lane * lane_bytes + byte;
                let half_start = source / HALF * HALF;
                order[half_start + lane * element_bytes + byte] = (source % HALF) as u8;
            }
        }
        self.constant_bytes(order.to_vec())
    }
}

/// From a table for elements of 1, 2 and 4 bytes.
fn by_bytes(table: [Opcode; 3], bytes: usize) -> Opcode {
    table[bytes.ilog2() as usize]
}
