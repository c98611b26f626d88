//! Reads at computed indices.
//!
//! Where a core's gather instruction is slow, the indices go to scratch memory and come back one at a time. The
//! elements are then put together in groups of 128 bits.

use iced_x86::{Code, MemoryOperand, Register};

use super::emitter::{AvxEmitter, emit, instruction, register_number, xmm};
use super::frame::{K, TEMPORARY};
use super::opcodes;
use crate::backend::abi::VECTOR_BYTES;
use crate::program::Precision;
use crate::regalloc::allocate::Location;
use crate::vector::{Address, LaneOrder};

const GROUP_BYTES: usize = 16;

impl AvxEmitter<'_> {
    /// See [`VectorOp::Aim`](crate::vector::VectorOp::Aim).
    pub(super) fn aim(&mut self, stream: usize, bytes: Location) {
        self.in_temporary = None;
        let bytes = xmm(register_number(bytes));
        emit!(self, self.opcode(opcodes::TO_BITS), TEMPORARY, bytes);
        match self.pointers[stream] {
            Some(pointer) => emit!(self, Code::Add_r64_rm64, pointer, TEMPORARY),
            None => emit!(
                self,
                Code::Add_rm64_r64,
                self.frame.pointer(stream),
                TEMPORARY
            ),
        }
    }

    /// See [`VectorOp::PermuteTwo`](crate::vector::VectorOp::PermuteTwo). Its instructions overwrite an operand.
    pub(super) fn permute_two(
        &mut self,
        to: u8,
        order: Location,
        first: Location,
        second: Location,
    ) {
        let result = Location::Register(to);
        if first == result {
            return self.binary(opcodes::PERMUTE_OVER_TABLE, to, order, second);
        }
        let work = if second == result {
            self.spare_vector(0)
        } else {
            to
        };
        self.copy(work, order);
        self.binary(opcodes::PERMUTE_OVER_ORDER, work, first, second);
        self.copy(to, Location::Register(work));
    }

    fn copy(&mut self, to: u8, from: Location) {
        if from != Location::Register(to) {
            self.transfer(Location::Register(to), from);
        }
    }

    /// See [`VectorOp::Gather`](crate::vector::VectorOp::Gather).
    pub(super) fn gather(
        &mut self,
        to: u8,
        address: Address,
        indices: Location,
        lane_by_lane: bool,
    ) {
        let lane_bytes = self.code.lane_bytes() as usize;
        if lane_by_lane {
            self.put_aside(0, indices);
            let offsets = (0..self.code.shape.lanes as usize).map(|lane| lane * lane_bytes);
            return self.load_pieces(to, address, &offsets.collect::<Vec<_>>(), lane_bytes);
        }
        // The instruction cannot overwrite its indices.
        let work = if indices == Location::Register(to) {
            self.spare_vector(0)
        } else {
            to
        };
        let code = self.opcode(opcodes::GATHER);
        self.gather_instruction(code, work, address, self.register(indices));
        self.copy(to, Location::Register(work));
    }

    /// See [`VectorOp::GatherFar`](crate::vector::VectorOp::GatherFar).
    pub(super) fn gather_far(&mut self, to: u8, address: Address, halves: [Location; 2]) {
        let mut offsets = Vec::new();
        for (half, indices) in halves.into_iter().enumerate() {
            self.put_aside(half, indices);
            let lanes = 0..self.code.shape.lanes as usize / 2;
            offsets.extend(lanes.map(|lane| half * VECTOR_BYTES + lane * size_of::<i64>()));
        }
        self.load_pieces(to, address, &offsets, size_of::<i64>());
    }

    /// See [`VectorOp::GatherPairs`](crate::vector::VectorOp::GatherPairs).
    pub(super) fn gather_pairs(
        &mut self,
        to: u8,
        address: Address,
        indices: Location,
        high: bool,
        lane_by_lane: bool,
    ) {
        let lane_bytes = self.code.lane_bytes() as usize;
        let is_taken = |lane: &usize| (lane * lane_bytes % GROUP_BYTES >= GROUP_BYTES / 2) == high;
        let lanes = (0..self.code.shape.lanes as usize).filter(is_taken);
        if lane_by_lane {
            self.put_aside(0, indices);
            let offsets: Vec<usize> = lanes.map(|lane| lane * lane_bytes).collect();
            return self.load_pieces(to, address, &offsets, lane_bytes);
        }
        // A pair of f32 is gathered as one f64.
        let taken = self.spare_vector(0);
        let order = LaneOrder::of(lanes.map(|lane| lane as i64));
        self.copy(taken, Location::Order(order));
        self.binary(opcodes::PERMUTE, taken, Location::Register(taken), indices);
        let code = self.opcode(opcodes::GATHER_PAIRS);
        self.gather_instruction(code, to, address, self.half_vector(taken));
    }

    /// See [`VectorOp::Unzip`](crate::vector::VectorOp::Unzip).
    pub(super) fn unzip(&mut self, to: u8, low: Location, high: Location, second: bool) {
        // The immediate names a lane of the group with two bits in f32, and with one for each lane in f64.
        let picks = match (self.precision, second) {
            (Precision::F32, false) => 0b10_00_10_00,
            (Precision::F32, true) => 0b11_01_11_01,
            (Precision::F64, false) => 0,
            (Precision::F64, true) => 0xff,
        };
        self.binary_immediate(opcodes::SHUFFLE, self.vector(to), low, high, picks);
    }

    /// See [`VectorOp::PrefetchAt`](crate::vector::VectorOp::PrefetchAt).
    pub(super) fn prefetch_at(&mut self, address: Address, indices: Location) {
        let index = self.spare_pointer();
        emit!(
            self,
            self.opcode(opcodes::TO_BITS),
            index,
            xmm(register_number(indices))
        );
        if self.precision == Precision::F32 {
            let low_half = Register::EAX + index.number() as u32;
            emit!(self, Code::Movsxd_r64_rm32, index, low_half);
        }
        self.point_temporary_at(address);
        emit!(self, Code::Prefetcht1_m8, self.indexed(address, index));
    }

    /// It overwrites the second spare register.
    fn gather_instruction(&mut self, code: Code, to: u8, address: Address, indices: Register) {
        self.point_temporary_at(address);
        let elements = self.indexed(address, indices);
        let result = self.vector(to);
        // It would otherwise wait for the register's last value.
        emit!(self, self.opcode(opcodes::XOR), result, result, result);
        if self.is_avx512() {
            emit!(
                self,
                Code::VEX_Kxnorw_kr_kr_kr,
                K,
                Register::K0,
                Register::K0
            );
            self.emit_masked(instruction!(code, result, elements));
        } else {
            let all = self.vector(self.spare_vector(1));
            emit!(self, Code::VEX_Vpcmpeqd_ymm_ymm_ymmm256, all, all, all);
            emit!(self, code, result, elements, all);
        }
    }

    /// `TEMPORARY` points to `address`.
    fn indexed(&self, address: Address, index: Register) -> MemoryOperand {
        let scale = self.code.element_at(address).bytes() as u32;
        MemoryOperand::with_base_index_scale(TEMPORARY, index, scale)
    }

    /// Stores indices in one of the vectors of a request, which are free between the rare paths.
    fn put_aside(&mut self, vector: usize, indices: Location) {
        let place = self.frame.request_vector(vector);
        emit!(
            self,
            self.opcode(opcodes::STORE),
            place,
            self.register(indices)
        );
    }

    /// Fills `to` with equal pieces, one for each index. Those lie so many bytes into what has been put aside.
    fn load_pieces(&mut self, to: u8, address: Address, offsets: &[usize], index_bytes: usize) {
        let piece_bytes = self.code.vector_bytes() as usize / offsets.len();
        let load_index = match index_bytes {
            4 => Code::Movsxd_r64_rm32,
            _ => Code::Mov_r64_rm64,
        };
        let index = self.spare_pointer();

        let piece = self.indexed(address, index);
        self.point_temporary_at(address);
        for (group, offsets) in offsets.chunks(GROUP_BYTES / piece_bytes).enumerate() {
            let work = xmm(if group == 0 { to } else { self.spare_vector(0) });
            for (position, &offset) in offsets.iter().enumerate() {
                emit!(self, load_index, index, self.frame.in_request(offset));
                self.load_piece(work, piece, piece_bytes, position as i32);
            }
            if group > 0 {
                let result = self.vector(to);
                let code = self.opcode(opcodes::INSERT_GROUP);
                emit!(self, code, result, result, work, group as i32);
            }
        }
    }

    /// The first piece of a group clears the others.
    fn load_piece(&mut self, group: Register, piece: MemoryOperand, bytes: usize, position: i32) {
        let pick = |[avx2, avx512]: [Code; 2]| if self.is_avx512() { avx512 } else { avx2 };
        match (bytes, position) {
            (4, 0) => emit!(self, pick(opcodes::LOAD_32), group, piece),
            (4, _) => emit!(
                self,
                pick(opcodes::INSERT_32),
                group,
                group,
                piece,
                position << 4
            ),
            (8, 0) => emit!(self, pick(opcodes::LOAD_64), group, piece),
            (8, _) => emit!(self, pick(opcodes::INSERT_HIGH_64), group, group, piece),
            _ => emit!(self, pick(opcodes::LOAD_128), group, piece),
        }
    }
}
