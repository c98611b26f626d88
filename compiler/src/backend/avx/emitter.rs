//! The state of a row function being emitted, and the small steps that all its parts use.

use iced_x86::{Code, MemoryOperand, Register};
use rustc_hash::FxHashMap;

use super::assembler::{CodeLabel, RowAssembler};
use super::frame::{POINTERS, ScratchFrame, Word};
use super::opcodes::Opcode;
use crate::backend::abi::HelpRequest;
use crate::program::Precision;
use crate::regalloc::allocate::{Allocation, Location};
use crate::regalloc::pointers::assign_pointers;
use crate::target::Target;
use crate::vector::{MAX_OPERANDS, Reported, RowCode, Stream};

/// `emit!(emitter, code, operands...)` emits one instruction, with its operands in Intel's order. They are evaluated
/// first, so finding an address may emit instructions too.
macro_rules! emit {
    ($emitter:ident, $($code_and_operands:expr),+) => {{
        let instruction = $crate::backend::avx::emitter::instruction!($($code_and_operands),+);
        $emitter.assembler.emit(instruction)
    }};
}

/// Builds an instruction from a code and any number of operands.
macro_rules! instruction {
    ($code:expr) => {
        Ok(iced_x86::Instruction::with($code))
    };
    ($code:expr, $a:expr) => {
        iced_x86::Instruction::with1($code, $a)
    };
    ($code:expr, $a:expr, $b:expr) => {
        iced_x86::Instruction::with2($code, $a, $b)
    };
    ($code:expr, $a:expr, $b:expr, $c:expr) => {
        iced_x86::Instruction::with3($code, $a, $b, $c)
    };
    ($code:expr, $a:expr, $b:expr, $c:expr, $d:expr) => {
        iced_x86::Instruction::with4($code, $a, $b, $c, $d)
    };
}

pub(super) use {emit, instruction};

pub struct AvxEmitter<'a> {
    pub code: &'a RowCode,
    pub allocation: &'a Allocation,
    pub assembler: RowAssembler,
    pub frame: ScratchFrame,
    /// For each stream, the register of its pointer. The others are in memory.
    pub pointers: Vec<Option<Register>>,
    /// The stream whose pointer `TEMPORARY` holds, if any.
    pub in_temporary: Option<usize>,
    /// Of the lanes of the instruction being emitted.
    pub precision: Precision,
    /// What `INDEX` gains from one point to the next: the bytes of the narrowest elements that move along the row.
    pub point_bytes: i64,
    /// The vector registers from this one on hold no values.
    first_spare: u8,
    /// The general register for indices, if the code loads any.
    spare_pointer: Option<Register>,
    /// The offset of each vector that has been added to the assembler's constants.
    pub constants: FxHashMap<Vec<u8>, usize>,
    /// Those that have been jumped to, and are emitted after the loops.
    pub rare_paths: Vec<RarePath>,
}

/// The labels of some code that lies outside the loops.
#[derive(Clone, Copy)]
pub struct Detour {
    pub start: CodeLabel,
    /// Where the loop goes on.
    pub back: CodeLabel,
}

/// What an instruction does when its test fails.
pub struct RarePath {
    pub detour: Detour,
    pub work: RareWork,
    /// A vector register that it may overwrite, and that takes its result if it has one.
    pub to: u8,
    /// Those of the instruction.
    pub operands: [Location; MAX_OPERANDS],
}

#[derive(Clone, Copy)]
pub enum RareWork {
    /// The division of a [`VectorOp::Confirm`](crate::vector::VectorOp::Confirm).
    Divide,
    Ask(HelpRequest),
    Report(Reported),
}

impl<'a> AvxEmitter<'a> {
    pub fn new(code: &'a RowCode, allocation: &'a Allocation) -> AvxEmitter<'a> {
        let numbers = assign_pointers(code, allocation).into_iter();
        let moving = code
            .streams
            .iter()
            .filter(|stream| stream.moves_along_the_row());
        AvxEmitter {
            point_bytes: moving
                .map(Stream::element_bytes)
                .fold(code.lane_bytes(), i64::min),
            first_spare: code.vector_registers() as u8,
            spare_pointer: POINTERS.get(code.pointer_registers()).copied(),
            code,
            allocation,
            assembler: RowAssembler::new(),
            frame: ScratchFrame::new(code, allocation.spill_slots),
            pointers: numbers.map(|number| Some(POINTERS[number?])).collect(),
            in_temporary: None,
            precision: code.precision,
            constants: FxHashMap::default(),
            rare_paths: Vec::new(),
        }
    }

    pub fn is_avx512(&self) -> bool {
        self.code.shape.target == Target::Avx512
    }

    /// The encoding for the target and the present precision.
    pub fn opcode(&self, opcode: Opcode) -> Code {
        opcode[2 * usize::from(self.is_avx512()) + usize::from(self.precision == Precision::F64)]
    }

    pub fn vector(&self, number: u8) -> Register {
        let first = if self.is_avx512() {
            Register::ZMM0
        } else {
            Register::YMM0
        };
        first + u32::from(number)
    }

    /// The low half of a vector register.
    pub fn half_vector(&self, number: u8) -> Register {
        let first = if self.is_avx512() {
            Register::YMM0
        } else {
            Register::XMM0
        };
        first + u32::from(number)
    }

    /// Of an operand that cannot be in memory.
    pub fn register(&self, location: Location) -> Register {
        self.vector(register_number(location))
    }

    /// The number of a register that any one instruction may overwrite. See [`RowCode::vector_registers`].
    pub fn spare_vector(&self, which: u8) -> u8 {
        let number = self.first_spare + which;
        assert!(usize::from(number) < self.code.features().vector_registers);
        number
    }

    /// See [`RowCode::pointer_registers`].
    pub fn spare_pointer(&self) -> Register {
        self.spare_pointer.expect("a register is kept for indices")
    }

    pub fn new_detour(&mut self) -> Detour {
        Detour {
            start: self.assembler.label(),
            back: self.assembler.label(),
        }
    }

    /// Loads a general register.
    pub fn load(&mut self, to: Register, from: MemoryOperand) {
        emit!(self, Code::Mov_r64_rm64, to, from);
    }

    /// Stores a general register.
    pub fn store(&mut self, to: MemoryOperand, from: Register) {
        emit!(self, Code::Mov_rm64_r64, to, from);
    }

    pub fn load_word(&mut self, to: Register, word: Word) {
        self.load(to, self.frame.word(word));
    }

    pub fn store_word(&mut self, word: Word, from: Register) {
        self.store(self.frame.word(word), from);
    }

    /// Emits `code register, word`.
    pub fn with_word(&mut self, code: Code, register: Register, word: Word) {
        emit!(self, code, register, self.frame.word(word));
    }
}

/// The lowest 128 bits of a vector register.
pub fn xmm(number: u8) -> Register {
    Register::XMM0 + u32::from(number)
}

pub fn register_number(location: Location) -> u8 {
    let Location::Register(number) = location else {
        unreachable!("the allocator put this operand in a register")
    };
    number
}
