//! Operands in memory, and the pointers of streams.
//!
//! An element is at `[pointer + INDEX + displacement]`. `INDEX` counts from a buffer's point (0, 0, 0) with the strides
//! that most streams have, so their pointer is simply the kernel's argument, and one addition advances them all.
//!
//! Any other stream needs an *adjusted* pointer: the address of its own row, less what `INDEX` holds at x = 0. If it
//! moves 2, 4 or 8 times as fast as `INDEX`, by a factor or by wider elements, the address scales `INDEX`. At another
//! speed, or with a divisor, each access computes its address in `TEMPORARY`.

use iced_x86::{Code, MemoryOperand, Register};

use super::assembler::{at, constant_at};
use super::emitter::{AvxEmitter, emit};
use super::frame::{INDEX, LIMIT, MASK, TEMPORARY, Word, argument};
use crate::backend::abi;
use crate::program::Precision;
use crate::regalloc::allocate::Location;
use crate::region::{Axis, X, Y, Z};
use crate::vector::{Address, Stream};

impl AvxEmitter<'_> {
    pub(super) fn memory(&mut self, location: Location) -> MemoryOperand {
        let precision = self.code.precision;
        match location {
            Location::Register(_) => unreachable!("a register has no address"),
            Location::Element(address) => self.element(address),
            Location::Spill(slot) => self.frame.spill(slot),
            Location::Inside => at(MASK, 0),
            Location::Accumulator(index) => self.frame.accumulator(index),
            Location::Constant(bits) => self.constant_vector(Precision::F64, |_| bits),
            Location::Order(order) => {
                // A permute moves words of 32 bits, of which a lane of f64 has two.
                let words = precision.bytes() as u64 / 4;
                let source = |word| order.source(word / words) * words + word % words;
                self.constant_vector(Precision::F32, source)
            }
            Location::LaneNumbers { as_integers: true } => {
                self.constant_vector(precision, |lane| lane)
            }
            Location::LaneNumbers { as_integers: false } => {
                self.constant_vector(precision, |lane| precision.encode(lane as f64))
            }
        }
    }

    pub(super) fn constant_vector(
        &mut self,
        precision: Precision,
        bits_of_lane: impl Fn(u64) -> u64,
    ) -> MemoryOperand {
        let lanes = self.code.vector_bytes() as usize / precision.bytes();
        let mut bytes = Vec::new();
        for lane in 0..lanes as u64 {
            bytes.extend(&bits_of_lane(lane).to_le_bytes()[..precision.bytes()]);
        }
        self.constant_bytes(bytes)
    }

    /// Adds a vector to the constants when it is first used.
    pub(super) fn constant_bytes(&mut self, bytes: Vec<u8>) -> MemoryOperand {
        let known = self.constants.entry(bytes);
        constant_at(*known.or_insert_with_key(|bytes| self.assembler.constant(bytes)))
    }

    pub(super) fn point_temporary_at(&mut self, address: Address) {
        emit!(self, Code::Lea_r64_m, TEMPORARY, self.element(address));
        self.in_temporary = None;
    }

    /// This may first set `TEMPORARY`.
    pub(super) fn element(&mut self, address: Address) -> MemoryOperand {
        let id = address.stream as usize;
        let stream = &self.code.streams[id];
        let scale = self.index_scale(stream);
        let pointer = match (self.pointers[id], scale) {
            (Some(register), Some(_)) => register,
            _ => TEMPORARY,
        };
        if pointer == TEMPORARY && self.in_temporary != Some(id) {
            match scale {
                Some(_) => self.load(TEMPORARY, self.pointer_in_memory(id)),
                None => self.find_in_the_row(id),
            }
            self.in_temporary = Some(id);
        }
        let (index, scale) = match scale {
            Some(scale @ 1..) => (INDEX, scale),
            _ => (Register::None, 1),
        };
        let displacement = i64::from(address.offset) * stream.element_bytes();
        // To the encoder, a size of 1 means the shortest that fits.
        let size = u32::from(displacement != 0);
        MemoryOperand::with_base_index_scale_displ_size(pointer, index, scale, displacement, size)
    }

    /// Sets the pointers that are the same in all rows of a call. `Word::Row` must be set.
    pub(super) fn set_fixed_pointers(&mut self) {
        for id in 0..self.code.streams.len() {
            if self.is_adjusted(id) {
                if !self.is_adjusted_for_each_row(id) {
                    self.adjust_pointer(id);
                }
            } else if let Some(register) = self.pointers[id] {
                self.load(register, self.buffer_argument(id));
            }
        }
    }

    /// Sets the other pointers.
    pub(super) fn set_row_pointers(&mut self) {
        for id in 0..self.code.streams.len() {
            if self.is_adjusted_for_each_row(id) {
                self.adjust_pointer(id);
            }
        }
    }

    fn is_adjusted(&self, id: usize) -> bool {
        let stream = &self.code.streams[id];
        stream.strides != self.code.strides
            || stream.base != 0
            || stream.scales.is_scaled()
            || stream.ring.is_some()
            || stream.aim.is_some()
    }

    /// Whether its pointer changes from row to row of a plane.
    fn is_adjusted_for_each_row(&self, id: usize) -> bool {
        let stream = &self.code.streams[id];
        stream.strides[Y] != self.code.strides[Y]
            || stream.strides[X] != self.code.strides[X]
            || stream.scales.is_scaled()
            || stream.ring_on(Y).is_some()
            || stream.aim.is_some()
    }

    fn buffer_argument(&self, id: usize) -> MemoryOperand {
        argument(abi::BUFFERS + self.code.streams[id].buffer)
    }

    /// Of a stream that has no register.
    fn pointer_in_memory(&self, id: usize) -> MemoryOperand {
        if self.is_adjusted(id) {
            self.frame.pointer(id)
        } else {
            self.buffer_argument(id)
        }
    }

    fn adjust_pointer(&mut self, id: usize) {
        let stream = &self.code.streams[id];
        self.row_offset(stream, stream.element_bytes());
        emit!(
            self,
            Code::Add_r64_rm64,
            TEMPORARY,
            self.buffer_argument(id)
        );
        self.subtract_row_index(stream);
        match self.pointers[id] {
            Some(register) => emit!(self, Code::Mov_r64_rm64, register, TEMPORARY),
            None => self.store(self.frame.pointer(id), TEMPORARY),
        }
    }

    /// Sets `TEMPORARY` to the byte offset of the stream's present row in its buffer. Destroys `LIMIT` and `INDEX`.
    pub(super) fn row_offset(&mut self, stream: &Stream, element_bytes: i64) {
        emit!(
            self,
            Code::Mov_r64_imm64,
            INDEX,
            stream.base * element_bytes
        );
        for (axis, word) in [(Z, Word::Z), (Y, Word::Y)] {
            if stream.strides[axis] == 0 {
                continue;
            }
            let [times, plus, over] = stream.terms(axis);
            self.load_word(TEMPORARY, word);
            self.add_and_divide(plus, over);
            if let Some(ring) = stream.ring_on(axis) {
                emit!(self, Code::Add_rm64_imm32, TEMPORARY, ring.plus);
                self.take_remainder(ring.layers);
            }
            let stride = times * stream.strides[axis] * element_bytes;
            emit!(self, Code::Mov_r64_imm64, LIMIT, stride);
            emit!(self, Code::Imul_r64_rm64, TEMPORARY, LIMIT);
            emit!(self, Code::Add_r64_rm64, INDEX, TEMPORARY);
        }
        emit!(self, Code::Mov_r64_rm64, TEMPORARY, INDEX);
    }

    /// Takes from `TEMPORARY` what `INDEX` adds to the stream's addresses at x = 0. Destroys `LIMIT`.
    fn subtract_row_index(&mut self, stream: &Stream) {
        match self.speed(stream) {
            Some(1) => self.with_word(Code::Sub_r64_rm64, TEMPORARY, Word::Row),
            Some(times @ 2..) => {
                let row = self.frame.word(Word::Row);
                emit!(self, Code::Imul_r64_rm64_imm32, LIMIT, row, times as i32);
                emit!(self, Code::Sub_r64_rm64, TEMPORARY, LIMIT);
            }
            // These do not add `INDEX`.
            _ => {}
        }
    }

    /// Sets `TEMPORARY` to the address of the present vector, for a stream that has no [`Self::index_scale`].
    fn find_in_the_row(&mut self, id: usize) {
        let stream = &self.code.streams[id];
        let [_, plus, over] = stream.terms(X);
        if let Some(times) = self.speed(stream) {
            emit!(
                self,
                Code::Imul_r64_rm64_imm32,
                TEMPORARY,
                INDEX,
                times as i32
            );
        } else {
            self.load_coordinate(X);
            self.add_and_divide(plus, over);
            let shift = stream.element_bytes().ilog2();
            emit!(self, Code::Shl_rm64_imm8, TEMPORARY, shift);
        }
        match self.pointers[id] {
            Some(pointer) => emit!(self, Code::Add_r64_rm64, TEMPORARY, pointer),
            None => emit!(
                self,
                Code::Add_r64_rm64,
                TEMPORARY,
                self.pointer_in_memory(id)
            ),
        }
    }

    /// Sets `TEMPORARY` to a coordinate of the first lane.
    pub(super) fn load_coordinate(&mut self, axis: Axis) {
        self.in_temporary = None;
        match axis {
            Z => self.load_word(TEMPORARY, Word::Z),
            Y => self.load_word(TEMPORARY, Word::Y),
            X => {
                emit!(self, Code::Mov_r64_rm64, TEMPORARY, INDEX);
                self.with_word(Code::Sub_r64_rm64, TEMPORARY, Word::Row);
                let shift = self.point_bytes.ilog2();
                emit!(self, Code::Sar_rm64_imm8, TEMPORARY, shift);
            }
        }
    }

    /// Replaces `TEMPORARY` with `TEMPORARY mod layers`. Destroys `LIMIT`.
    fn take_remainder(&mut self, layers: i32) {
        if (layers as u32).is_power_of_two() {
            return emit!(self, Code::And_rm64_imm32, TEMPORARY, layers - 1);
        }
        emit!(self, Code::Mov_r64_rm64, LIMIT, TEMPORARY);
        self.add_and_divide(0, layers.into());
        emit!(
            self,
            Code::Imul_r64_rm64_imm32,
            TEMPORARY,
            TEMPORARY,
            -layers
        );
        emit!(self, Code::Add_r64_rm64, TEMPORARY, LIMIT);
    }

    /// Replaces `TEMPORARY` with `floor((TEMPORARY + plus) / over)`.
    fn add_and_divide(&mut self, plus: i64, over: i64) {
        use Register::RDX;
        if plus != 0 {
            emit!(self, Code::Add_rm64_imm32, TEMPORARY, plus as i32);
        }
        if !(over as u64).is_power_of_two() {
            // `floor(n / over)` is the high word of `(2 n + 1) * (2^63 / over)`, which is `(n + 1/2) / over`. The half
            // keeps that away from a whole number, so the rounding of the factor cannot change its floor.
            emit!(self, Code::Push_r64, RDX);
            emit!(self, Code::Add_r64_rm64, TEMPORARY, TEMPORARY);
            emit!(self, Code::Inc_rm64, TEMPORARY);
            emit!(self, Code::Mov_r64_imm64, RDX, i64::MAX / over);
            emit!(self, Code::Imul_rm64, RDX);
            emit!(self, Code::Mov_r64_rm64, TEMPORARY, RDX);
            emit!(self, Code::Pop_r64, RDX);
        } else if over > 1 {
            emit!(self, Code::Sar_rm64_imm8, TEMPORARY, over.ilog2());
        }
    }

    /// The bytes that a stream moves while `INDEX` gains 1, unless it has a divisor.
    fn speed(&self, stream: &Stream) -> Option<i64> {
        match stream.terms(X) {
            _ if !stream.moves_along_the_row() => Some(0),
            [times, _, 1] => Some(times * stream.element_bytes() / self.point_bytes),
            _ => None,
        }
    }

    /// The scale with which an address can add `INDEX` to find this stream's place in the row, if there is one.
    fn index_scale(&self, stream: &Stream) -> Option<u32> {
        match self.speed(stream)? {
            speed @ (0 | 1 | 2 | 4 | 8) => Some(speed as u32),
            _ => None,
        }
    }
}
