//! Instructions to bytes, with labels, and a table of constants after the code.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};

use crate::backend::abi::VECTOR_BYTES;

/// The bytes of the distance in a jump, or in a read of a constant.
const DISTANCE_BYTES: usize = 4;

/// An index into `RowAssembler::labels`.
#[derive(Clone, Copy)]
pub struct CodeLabel(usize);

/// A distance that is filled in at the end, when its destination is known.
struct Fixup {
    /// Where its bytes are.
    at: usize,
    /// The end of its instruction, from which it counts.
    from: usize,
    to: FixupTarget,
}

enum FixupTarget {
    Label(CodeLabel),
    /// An offset into the constants.
    Constant(usize),
}

pub struct RowAssembler {
    encoder: Encoder,
    /// The bytes encoded so far.
    length: usize,
    /// The position of each label, once it is bound.
    labels: Vec<Option<usize>>,
    fixups: Vec<Fixup>,
    constants: Vec<u8>,
}

/// `[base + displacement]`
pub fn at(base: Register, displacement: i32) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, i64::from(displacement))
}

/// The bytes at an offset into the constants.
pub fn constant_at(offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RIP, offset as i64)
}

impl RowAssembler {
    pub fn new() -> RowAssembler {
        RowAssembler {
            encoder: Encoder::new(64),
            length: 0,
            labels: Vec::new(),
            fixups: Vec::new(),
            constants: Vec::new(),
        }
    }

    pub fn position(&self) -> usize {
        self.length
    }

    pub fn emit(&mut self, instruction: Result<Instruction, IcedError>) {
        let instruction = instruction.expect("the operands suit the instruction");
        let start = self.length;
        self.length += self
            .encoder
            .encode(&instruction, 0)
            .expect("the instruction has an encoding");
        if instruction.is_ip_rel_memory_operand() {
            self.fixups.push(Fixup {
                at: start + self.encoder.get_constant_offsets().displacement_offset(),
                from: self.length,
                to: FixupTarget::Constant(instruction.memory_displacement64() as usize),
            });
        }
    }

    pub fn label(&mut self) -> CodeLabel {
        self.labels.push(None);
        CodeLabel(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: CodeLabel) {
        self.labels[label.0] = Some(self.length);
    }

    /// `code` is a jump or a call with a 32-bit distance.
    pub fn jump(&mut self, code: Code, to: CodeLabel) {
        self.emit(Instruction::with_branch(code, 0));
        self.fixups.push(Fixup {
            at: self.length - DISTANCE_BYTES,
            from: self.length,
            to: FixupTarget::Label(to),
        });
    }

    /// Adds bytes to the constants, and gives their offset.
    pub fn constant(&mut self, bytes: &[u8]) -> usize {
        let offset = self.constants.len();
        self.constants.extend(bytes);
        offset
    }

    /// The instructions, and then the constants, aligned for the widest vector.
    pub fn finish(mut self) -> Vec<u8> {
        const BREAKPOINT: u8 = 0xcc;
        let mut bytes = self.encoder.take_buffer();
        let constants_start = self.length.next_multiple_of(VECTOR_BYTES);
        for Fixup { at, from, to } in self.fixups {
            let destination = match to {
                FixupTarget::Label(label) => self.labels[label.0].expect("every label is bound"),
                FixupTarget::Constant(offset) => constants_start + offset,
            };
            let distance =
                i32::try_from(destination as i64 - from as i64).expect("a function is below 2 GB");
            bytes[at..at + DISTANCE_BYTES].copy_from_slice(&distance.to_le_bytes());
        }
        bytes.resize(constants_start, BREAKPOINT);
        bytes.extend(self.constants);
        bytes
    }
}
