//! How the runtime calls a kernel: `kernel(arguments: *mut i64)`, with these words.
//!
//! A kernel's loop nest calls row functions as `rows(arguments, z, first_y, end_y)`. On x86 all calls follow System V,
//! on Windows too, since the AVX emitter knows no other convention.

use cranelift_codegen::ir::{AbiParam, Signature, types};
use cranelift_codegen::isa::{CallConv, TargetIsa};

use crate::program::Function;

/// Three words: the first point of the box, in the coordinates of the whole grid. The box is not empty.
pub const LO: usize = 0;
/// Three words: the end of the box.
pub const HI: usize = 3;
/// Points to the uniform values of the pass and the layer, as one 8-byte word each with the value in its low bytes.
pub const UNIFORMS: usize = 6;
/// Points to memory that only this worker uses, aligned to [`VECTOR_BYTES`]. It starts with the kernel's
/// [accumulators](crate::vector::accumulators), which the caller sets and reads afterwards.
pub const SCRATCH: usize = 7;
/// Points to `help(arguments, request: u64, vectors: *mut u8, lanes: u64)`, which serves a [`HelpRequest`]. Its vectors
/// lie [`VECTOR_BYTES`] apart.
pub const HELP: usize = 8;
/// For `help` alone.
pub const CONTEXT: usize = 9;
/// Two words: what is left of the present [`Stretch`]. A kernel that preloads advances them. See also [`RESTING`].
pub const STRETCH: usize = 10;
/// Two words: the address of the next stretch, which the kernel advances too, and the end of their list.
pub const STRETCHES: usize = 12;
/// The bytes of a stretch that each turn passes.
pub const PACE: usize = 14;
/// From here on, for each of the kernel's buffers, the address that its point (0, 0, 0) has or would have.
pub const BUFFERS: usize = 15;

/// The end of the present stretch once the list is used up. No address reaches it, so the kernel looks for no other.
pub const RESTING: i64 = -1;

/// Addresses that a kernel asks the caches for, and never reads.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Stretch {
    pub start: usize,
    pub end: usize,
}

/// Which of a patch's vectors holds its result afterwards.
pub(super) const PATCH_RESULT: usize = 3;
/// The most vectors that a request has.
pub const REQUEST_VECTORS: usize = 4;
/// The widest vector.
pub const VECTOR_BYTES: usize = 64;

pub(super) const fn byte_of(word: usize) -> i32 {
    8 * word as i32
}

/// What a kernel asks of the runtime.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HelpRequest {
    /// `Op::Patch` on four vectors. The result replaces the last.
    Patch(Function),
    /// See [`VectorOp::Rescue`](crate::vector::VectorOp::Rescue). The vectors are the terms.
    Rescue { first: u32, terms: u8 },
    /// See [`VectorOp::Report`](crate::vector::VectorOp::Report). The first vector has the terms, and the second starts
    /// with three words: the point of the first lane.
    Report { reduction: u32 },
}

/// The low byte of a report's word.
const REPORT: u8 = u8::MAX;

impl HelpRequest {
    /// The low byte is the number of terms for a rescue, and 0 for a patch.
    pub(super) fn word(self) -> i64 {
        match self {
            HelpRequest::Patch(function) => (function as i64) << 8,
            HelpRequest::Rescue { first, terms } => i64::from(first) << 8 | i64::from(terms),
            HelpRequest::Report { reduction } => i64::from(reduction) << 8 | i64::from(REPORT),
        }
    }

    pub fn from_word(word: u64) -> HelpRequest {
        match word as u8 {
            0 => HelpRequest::Patch(Function::ALL[word as usize >> 8]),
            REPORT => HelpRequest::Report {
                reduction: (word >> 8) as u32,
            },
            terms => HelpRequest::Rescue {
                first: (word >> 8) as u32,
                terms,
            },
        }
    }
}

pub(super) fn kernel_signature(isa: &dyn TargetIsa) -> Signature {
    signature(1, isa)
}

pub(super) fn rows_signature(isa: &dyn TargetIsa) -> Signature {
    signature(4, isa)
}

/// See [`HELP`].
pub(super) fn help_signature(isa: &dyn TargetIsa) -> Signature {
    signature(4, isa)
}

fn signature(words: usize, isa: &dyn TargetIsa) -> Signature {
    let call_conv = if isa.name() == "x64" {
        CallConv::SystemV
    } else {
        isa.default_call_conv()
    };
    Signature {
        params: vec![AbiParam::new(types::I64); words],
        returns: Vec::new(),
        call_conv,
    }
}
