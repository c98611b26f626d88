//! The state of a row function being emitted, and the operands of its instructions.

use iced_x86::{Code, IcedError, Instruction, MemoryOperand, Register};
use rustc_hash::FxHashMap;

use super::assembler::{Assembler, Label, at, pooled};
use super::frame::{ARGUMENTS, Frame, INDEX, MASK, POINTERS, TEMPORARY, Word};
use super::opcodes::{self, Opcode};
use crate::backend::abi::{self, HelpRequest};
use crate::program::Precision;
use crate::regalloc::allocate::{Allocation, Location};
use crate::regalloc::pointers::assign_pointers;
use crate::region::{X, Y};
use crate::target::Target;
use crate::vector::{Address, MAX_OPERANDS, RowCode, Stream};

/// AVX-512 conditions pass through this mask register and never stay in it.
pub const K: Register = Register::K1;

/// Builds an instruction whose operand `$source` is a register or a place in memory.
macro_rules! with_source {
    ($emitter:ident, $source:ident, $build:expr) => {
        match $source {
            Location::Register(register) => {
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
pub(super) use with_source;

pub struct AvxEmitter<'a> {
    pub code: &'a RowCode,
    pub assembler: Assembler,
    pub frame: Frame,
    /// The register of each stream that has one.
    pub pointers: Vec<Option<Register>>,
    /// The stream whose pointer `TEMPORARY` holds.
    pub in_temporary: Option<usize>,
    /// Of the lanes of the instruction being emitted.
    pub precision: Precision,
    /// Where each constant is in the pool.
    constants: FxHashMap<Location, usize>,
    pub detours: Vec<Detour>,
}

/// A jump to a rare path, which is emitted after the loops.
pub struct Detour {
    pub start: Label,
    pub back: Label,
    /// Without one it is the division of a [`VectorOp::Confirm`](crate::vector::VectorOp::Confirm).
    pub request: Option<HelpRequest>,
    pub to: u8,
    pub operands: [Location; MAX_OPERANDS],
}

impl<'a> AvxEmitter<'a> {
    pub fn new(code: &'a RowCode, allocation: &Allocation) -> AvxEmitter<'a> {
        let pointers = assign_pointers(code, allocation);
        AvxEmitter {
            code,
            assembler: Assembler::new(),
            frame: Frame::new(code, allocation.spill_slots),
            pointers: pointers
                .into_iter()
                .map(|register| Some(POINTERS[register?]))
                .collect(),
            in_temporary: None,
            precision: code.precision,
            constants: FxHashMap::default(),
            detours: Vec::new(),
        }
    }

    pub fn emit(&mut self, instruction: Result<Instruction, IcedError>) {
        self.assembler.emit(instruction);
    }

    pub fn load(&mut self, to: Register, from: MemoryOperand) {
        self.emit(Instruction::with2(Code::Mov_r64_rm64, to, from));
    }

    pub fn save(&mut self, word: Word, from: Register) {
        self.emit(Instruction::with2(
            Code::Mov_rm64_r64,
            self.frame.word(word),
            from,
        ));
    }

    /// Emits `code register, word`.
    pub fn with_word(&mut self, code: Code, register: Register, word: Word) {
        self.emit(Instruction::with2(code, register, self.frame.word(word)));
    }

    pub fn element_bytes(&self) -> i64 {
        self.code.precision.bytes() as i64
    }

    /// A stream that `INDEX` does not serve by itself gets a pointer of its own.
    pub fn has_own_pointer(&self, stream: usize) -> bool {
        let stream = &self.code.streams[stream];
        stream.strides != self.code.strides
            || stream.base != 0
            || stream.scales.is_scaled()
            || stream.ring.is_some()
    }

    /// Whether that pointer changes from row to row of a plane.
    pub fn moves_by_row(&self, stream: usize) -> bool {
        let stream = &self.code.streams[stream];
        stream.strides[1..] != self.code.strides[1..]
            || stream.scales.is_scaled()
            || stream.ring_on(Y).is_some()
    }

    pub fn argument_pointer(&self, stream: usize) -> MemoryOperand {
        at(
            ARGUMENTS,
            abi::byte_of(abi::BUFFERS + self.code.streams[stream].buffer),
        )
    }

    pub fn kept_pointer(&self, stream: usize) -> MemoryOperand {
        if self.has_own_pointer(stream) {
            self.frame.pointer(stream)
        } else {
            self.argument_pointer(stream)
        }
    }

    pub fn is_wide(&self) -> bool {
        self.code.shape.target == Target::Avx512
    }

    pub fn opcode(&self, opcode: Opcode) -> Code {
        opcode[2 * usize::from(self.is_wide()) + usize::from(self.precision == Precision::F64)]
    }

    pub fn vector(&self, register: u8) -> Register {
        (if self.is_wide() {
            Register::ZMM0
        } else {
            Register::YMM0
        }) + u32::from(register)
    }

    pub fn half_vector(&self, register: u8) -> Register {
        (if self.is_wide() {
            Register::YMM0
        } else {
            Register::XMM0
        }) + u32::from(register)
    }

    pub fn register(&self, place: Location) -> Register {
        self.vector(number(place))
    }

    pub fn memory(&mut self, place: Location) -> MemoryOperand {
        let fields = self.code.precision;
        match place {
            Location::Register(_) => unreachable!("a register has no address"),
            Location::Element(address) => self.element(address),
            Location::Spill(slot) => self.frame.spill(slot),
            Location::Inside => at(MASK, 0),
            Location::Accumulator(index) => self.frame.accumulator(index),
            Location::Constant(bits) => self.pooled_vector(place, Precision::F64, |_| bits),
            // A permute moves words of 32 bits.
            Location::Order(order) => {
                let words = fields.bytes() as u64 / 4;
                self.pooled_vector(place, Precision::F32, |word| {
                    order.source(word / words) * words + word % words
                })
            }
            Location::LaneNumbers { as_integers: true } => {
                self.pooled_vector(place, fields, |lane| lane)
            }
            Location::LaneNumbers { .. } => {
                self.pooled_vector(place, fields, |lane| fields.encode(lane as f64))
            }
        }
    }

    fn pooled_vector(
        &mut self,
        place: Location,
        precision: Precision,
        lane: impl Fn(u64) -> u64,
    ) -> MemoryOperand {
        let bytes = (0..).flat_map(|index| {
            lane(index)
                .to_le_bytes()
                .into_iter()
                .take(precision.bytes())
        });
        let bytes = bytes.take(self.code.vector_bytes() as usize);
        pooled(
            *self
                .constants
                .entry(place)
                .or_insert_with(|| self.assembler.constant(bytes)),
        )
    }

    pub fn element(&mut self, address: Address) -> MemoryOperand {
        let stream = address.stream as usize;
        let scale = index_scale(&self.code.streams[stream]);
        let pointer = self.pointers[stream]
            .filter(|_| scale.is_some())
            .unwrap_or(TEMPORARY);
        if pointer == TEMPORARY && self.in_temporary != Some(stream) {
            match scale {
                Some(_) => self.load(TEMPORARY, self.kept_pointer(stream)),
                None => self.find_in_the_row(stream),
            }
            self.in_temporary = Some(stream);
        }
        let (index, scale) = match scale {
            Some(scale) if self.code.streams[stream].strides[X] != 0 => (INDEX, scale),
            _ => (Register::None, 1),
        };
        let displacement = i64::from(address.offset) * self.code.precision.bytes() as i64;
        MemoryOperand::with_base_index_scale_displ_size(
            pointer,
            index,
            scale,
            displacement,
            u32::from(displacement != 0),
        )
    }

    /// Sets `K` to these lanes.
    pub fn choose_lanes(&mut self, lanes: u16) {
        let bits = self.memory(Location::Constant(lanes.into()));
        self.emit(Instruction::with2(Code::VEX_Kmovw_kr_km16, K, bits));
    }

    pub fn transfer(&mut self, to: Location, from: Location) {
        let instruction = match to {
            Location::Register(to) => {
                with_source!(
                    self,
                    from,
                    Instruction::with2(self.opcode(opcodes::LOAD), self.vector(to), from)
                )
            }
            _ => Instruction::with2(
                self.opcode(opcodes::STORE),
                self.memory(to),
                self.register(from),
            ),
        };
        self.emit(instruction);
    }

    /// Sets `K` to the condition on AVX-512, and the zero flag if no lane holds on AVX2.
    pub fn test(&mut self, condition: Location) {
        let (code, condition) = (self.opcode(opcodes::TEST), self.register(condition));
        self.emit(if self.is_wide() {
            Instruction::with3(code, K, condition, condition)
        } else {
            Instruction::with2(code, condition, condition)
        });
    }
}

pub fn number(place: Location) -> u8 {
    let Location::Register(register) = place else {
        unreachable!("the allocator put this operand in a register")
    };
    register
}

/// How many times an address can add `INDEX` for this stream, if that finds its place in the row.
fn index_scale(stream: &Stream) -> Option<u32> {
    let [times, _, over] = stream.terms(X);
    Some(times as u32).filter(|times| over == 1 && times.is_power_of_two())
}
