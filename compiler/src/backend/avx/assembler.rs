//! Instructions to bytes, with labels and a pool of constants.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};

#[derive(Clone, Copy)]
pub struct Label(usize);

pub struct Assembler {
    encoder: Encoder,
    length: usize,
    labels: Vec<usize>,
    /// The end of each jump, whose last four bytes are its distance.
    jumps: Vec<(usize, Label)>,
    /// The end of each instruction that reads the pool, the bytes after its distance, and its place in the pool.
    pool_reads: Vec<(usize, usize, usize)>,
    pool: Vec<u8>,
}

/// Machine code that runs at any address that is a multiple of 64.
#[derive(Clone, Debug)]
pub struct MachineCode {
    pub bytes: Vec<u8>,
    /// The constants follow.
    pub text_length: usize,
    pub inner_loop: std::ops::Range<usize>,
}

pub fn at(base: Register, displacement: i32) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, i64::from(displacement))
}

/// A place in the pool.
pub fn pooled(offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RIP, offset as i64)
}

impl Assembler {
    pub fn new() -> Assembler {
        let (labels, jumps, pool_reads, pool) = Default::default();
        Assembler {
            encoder: Encoder::new(64),
            length: 0,
            labels,
            jumps,
            pool_reads,
            pool,
        }
    }

    pub fn position(&self) -> usize {
        self.length
    }

    pub fn emit(&mut self, instruction: Result<Instruction, IcedError>) {
        let instruction = instruction.expect("the operands suit the instruction");
        let length = self
            .encoder
            .encode(&instruction, 0)
            .expect("the instruction has an encoding");
        self.length += length;
        if instruction.is_ip_rel_memory_operand() {
            let trailing = length - self.encoder.get_constant_offsets().displacement_offset() - 4;
            self.pool_reads.push((
                self.length,
                trailing,
                instruction.memory_displacement64() as usize,
            ));
        }
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(usize::MAX);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.length;
    }

    /// `code` is a jump or a call with a 32-bit distance.
    pub fn jump(&mut self, code: Code, to: Label) {
        self.emit(Instruction::with_branch(code, 0));
        self.jumps.push((self.length, to));
    }

    /// Adds bytes to the pool, and gives their place.
    pub fn constant(&mut self, bytes: impl IntoIterator<Item = u8>) -> usize {
        let offset = self.pool.len();
        self.pool.extend(bytes);
        offset
    }

    pub fn finish(mut self, inner_loop: std::ops::Range<usize>) -> MachineCode {
        const BREAKPOINT: u8 = 0xcc;
        let mut bytes = self.encoder.take_buffer();
        let pool_start = self.length.next_multiple_of(64);
        let jumps = self
            .jumps
            .iter()
            .map(|&(end, label)| (end, 0, self.labels[label.0]));
        let reads = self
            .pool_reads
            .iter()
            .map(|&(end, trailing, offset)| (end, trailing, pool_start + offset));
        for (end, trailing, target) in jumps.chain(reads) {
            let distance = i32::try_from(target as i64 - end as i64).expect("every label is bound");
            bytes[end - trailing - 4..end - trailing].copy_from_slice(&distance.to_le_bytes());
        }
        bytes.resize(pool_start, BREAKPOINT);
        bytes.extend(self.pool);
        MachineCode {
            bytes,
            text_length: self.length,
            inner_loop,
        }
    }
}
