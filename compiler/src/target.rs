//! The kinds of code that the compiler makes, and what each has to work with.
//!
//! A plan names one [`Target`]. Lowering, register allocation, the emitters and the model's counts ask it for its
//! [`Features`], and never guess them from a width. How fast an instruction is belongs to the machine's description.
//!
//! A new target needs a variant, a table of features, and an arm in `backend` if it brings its own [`Emitter`].

use crate::machine::Isa;

/// The general registers that the loops of a row leave for pointers on x86.
pub const X86_POINTERS: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// Scalars and SSE.
    CraneliftX86,
    /// Scalars and NEON.
    CraneliftArm,
    /// The model also takes this for AVX without FMA, whose code is counted but never run.
    Avx2,
    Avx512,
}

/// What turns the vector IR into code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emitter {
    /// `backend/portable/`
    Cranelift,
    /// `backend/avx/`
    Avx,
}

/// What happens to a vector that is only partly inside the box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RowEnds {
    /// There is none: vectors start where the box does, and scalar code takes what is left.
    Scalar,
    /// Vectors are aligned, and only the lanes inside the box are stored.
    Masked,
    /// Vectors are aligned, and the other lanes are stored again as they were. This is quicker than a masked store on
    /// AVX2, but sound only if no other thread writes the row meanwhile. Packed rows, and elements of another type than
    /// the lanes, are masked all the same.
    Blended,
}

#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub emitter: Emitter,
    /// Of its widest vector.
    pub vector_bytes: usize,
    pub vector_registers: usize,
    /// The vector registers that lowering may fill with results to hide latencies, while the rest hold constants and
    /// loaded values. `None` if the emitter orders the instructions itself.
    pub result_registers: Option<usize>,
    /// The vector registers in which loaded values may pass from one turn to the next.
    pub rotating_registers: usize,
    /// The streams that can keep their pointer in a register.
    pub pointer_registers: usize,
    /// Its quickest way to end a row.
    pub row_ends: RowEnds,
    /// The bytes within which one instruction shifts lanes in from a second vector. `None` if it has no such
    /// instruction.
    pub align_bytes: Option<usize>,
    /// Whether conditions have registers of their own, which make a masked store as cheap as a plain one.
    pub has_mask_registers: bool,
    /// Whether arithmetic can take an operand from memory.
    pub folds_loads: bool,
    /// Whether a loaded value that loses its register is read from its array again. Otherwise it is spilled.
    pub repeats_loads: bool,
    /// Whether lowering may add FMAs of its own. Cranelift would make a call of each on a CPU that has none.
    pub may_add_fmas: bool,
    /// Whether it can estimate an f64 reciprocal to 14 bits.
    pub has_reciprocal_estimate: bool,
    /// Whether its loads and stores can convert between f16 and f32.
    pub converts_f16: bool,
    /// The vectors from which one permute picks lanes at computed indices, or 0.
    pub permuted_vectors: usize,
    /// Whether one instruction can load each lane from its own index.
    pub has_gathers: bool,
    pub has_streaming_stores: bool,
    /// Preloads need them too.
    pub has_prefetches: bool,
}

/// Cranelift uses none of the registers that AVX-512 adds.
const CRANELIFT_X86: Features = Features {
    emitter: Emitter::Cranelift,
    vector_bytes: 16,
    vector_registers: 16,
    result_registers: None,
    rotating_registers: 0,
    pointer_registers: X86_POINTERS,
    row_ends: RowEnds::Scalar,
    align_bytes: None,
    has_mask_registers: false,
    folds_loads: true,
    repeats_loads: false,
    may_add_fmas: false,
    has_reciprocal_estimate: false,
    converts_f16: false,
    permuted_vectors: 0,
    has_gathers: false,
    has_streaming_stores: false,
    has_prefetches: false,
};

const CRANELIFT_ARM: Features = Features {
    vector_registers: 32,
    pointer_registers: 20,
    folds_loads: false,
    ..CRANELIFT_X86
};

const AVX2: Features = Features {
    emitter: Emitter::Avx,
    vector_bytes: 32,
    vector_registers: 16,
    result_registers: Some(10),
    rotating_registers: 2,
    pointer_registers: X86_POINTERS,
    row_ends: RowEnds::Blended,
    // `vpalignr` works on each half of a register by itself.
    align_bytes: Some(16),
    has_mask_registers: false,
    folds_loads: true,
    repeats_loads: true,
    may_add_fmas: true,
    has_reciprocal_estimate: false,
    converts_f16: true,
    permuted_vectors: 1,
    has_gathers: true,
    has_streaming_stores: true,
    has_prefetches: true,
};

const AVX512: Features = Features {
    vector_bytes: 64,
    vector_registers: 32,
    result_registers: Some(20),
    rotating_registers: 10,
    row_ends: RowEnds::Masked,
    align_bytes: Some(64),
    has_mask_registers: true,
    has_reciprocal_estimate: true,
    permuted_vectors: 2,
    ..AVX2
};

impl Target {
    /// Cranelift's code for a machine.
    pub fn cranelift(isa: Isa) -> Target {
        match isa {
            Isa::Neon => Target::CraneliftArm,
            Isa::Sse | Isa::Avx | Isa::Avx2 | Isa::Avx512 => Target::CraneliftX86,
        }
    }

    /// Our own emitter's code for vectors of 256 or 512 bits.
    pub fn avx(simd_bits: u32) -> Target {
        match simd_bits {
            512 => Target::Avx512,
            _ => Target::Avx2,
        }
    }

    pub const fn features(self) -> &'static Features {
        match self {
            Target::CraneliftX86 => &CRANELIFT_X86,
            Target::CraneliftArm => &CRANELIFT_ARM,
            Target::Avx2 => &AVX2,
            Target::Avx512 => &AVX512,
        }
    }
}
