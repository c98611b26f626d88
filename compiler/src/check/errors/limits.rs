//! The limits on a program, other than the budget of its expansion.

pub const MAX_SOURCE_BYTES: usize = 1 << 20;
pub const MAX_FIELDS: usize = 1024;
pub const MAX_DECLARED_DATA_AXES: usize = 32;
/// How far a shift may read from the point being computed, in points of the field that it reads. A longer offset
/// becomes a lookup.
pub const MAX_OFFSET: i64 = 64;
/// What one subscript may add to an index.
pub const MAX_LONG_OFFSET: i64 = 1 << 30;
/// Kernels find the element of a lookup by an offset of 32 bits with a sign.
pub const MAX_LOOKUP_ELEMENTS: f64 = (1u64 << 31) as f64;
/// Far beyond any memory, and far enough below 2^63 that no coordinate overflows.
pub const MAX_AXIS_SIZE: i64 = 1 << 40;
/// What the nested factors of one read may multiply to, and likewise its divisors.
pub const MAX_TOTAL_SCALE: i64 = 1 << 20;
/// Up to here an f32 holds every coordinate.
pub const MAX_F32_AXIS_SIZE: i64 = 1 << 24;
/// Checking stops once it has found this many errors.
pub const MAX_ERRORS: usize = 50;

/// Runs one level of a recursion whose depth the program decides.
pub fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, work)
}

/// Of a record that varies along the grid. Each is a receiver, and takes the memory of one.
pub const MAX_RECORDED_POINTS: f64 = (1 << 20) as f64;
