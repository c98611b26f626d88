//! How the runtime calls a kernel: `kernel(arguments: *const i64)`, with these words.
//!
//! A kernel's loop nest calls row functions as `rows(arguments, z, first_y, end_y)`.

/// Three words: the first point of the box, in the coordinates of the whole grid. The box is not empty.
pub const LO: usize = 0;
/// Three words: the end of the box.
pub const HI: usize = 3;
/// Points to the step's values of `t`, as one 8-byte word each with the value in its low bytes.
pub const UNIFORMS: usize = 6;
/// Points to a worker's own memory, aligned to [`VECTOR_BYTES`]. It starts with one vector for each reduction, which
/// the caller fills with the identity and reads afterwards: f64 lanes for a sum, else lanes of the fields' precision.
pub const SCRATCH: usize = 7;
/// Points to `patch(function: u64, vectors: *mut u8, lanes: u64)`, which does `Op::Patch` on four vectors that lie
/// [`VECTOR_BYTES`] apart, and leaves the result in the last. `function` is an index into `Function::ALL`.
pub const PATCH: usize = 8;
/// From here on, for each of the kernel's buffers, the address that its point (0, 0, 0) has or would have.
pub const BUFFERS: usize = 9;

/// The widest vector.
pub const VECTOR_BYTES: usize = 64;

pub(super) const fn byte_of(word: usize) -> i32 {
    8 * word as i32
}

pub(super) fn function_index(function: crate::program::Function) -> i64 {
    crate::program::Function::ALL.iter().position(|&other| other == function).expect("ALL lists every function") as i64
}
