//! What a back end has to work with on an instruction set. A machine's description says how fast each instruction is.

use crate::machine::Isa;
use crate::vector::{RowCode, RowEnds};

/// The general registers that a row's loops leave for pointers.
pub const X86_POINTERS: usize = 9;
const ARM_POINTERS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub vector_registers: usize,
    /// The streams that keep their pointer in a register.
    pub pointers: usize,
    /// Whether arithmetic can take an operand from memory.
    pub folds_loads: bool,
    /// Whether a loaded value that loses its register is read from its array again. Otherwise it is spilled.
    pub repeats_loads: bool,
    /// What a masked store costs, in plain ones.
    pub masked_store: f64,
}

impl Target {
    const AVX2: Target = Target {
        vector_registers: 16,
        pointers: X86_POINTERS,
        folds_loads: true,
        repeats_loads: true,
        masked_store: 6.0,
    };
    const AVX512: Target = Target {
        vector_registers: 32,
        masked_store: 1.0,
        ..Target::AVX2
    };
    /// Cranelift uses none of the registers that AVX-512 adds.
    const CRANELIFT_X86: Target = Target {
        repeats_loads: false,
        ..Target::AVX2
    };
    const CRANELIFT_ARM: Target = Target {
        vector_registers: 32,
        pointers: ARM_POINTERS,
        folds_loads: false,
        ..Target::CRANELIFT_X86
    };

    /// Of our own emitter.
    pub fn native(code: &RowCode) -> Target {
        if code.vector_bytes() == 64 {
            Target::AVX512
        } else {
            Target::AVX2
        }
    }

    /// Of whichever back end compiles this code. Only Cranelift's has scalar row ends.
    pub fn of(code: &RowCode, isa: Isa) -> Target {
        match (code.shape.row_ends, isa) {
            (RowEnds::Scalar, Isa::Neon) => Target::CRANELIFT_ARM,
            (RowEnds::Scalar, _) => Target::CRANELIFT_X86,
            (RowEnds::Masked | RowEnds::Blended, _) => Target::native(code),
        }
    }
}
