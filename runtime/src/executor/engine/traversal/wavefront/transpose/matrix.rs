//! What a transpose is told.

use stencilc_compiler::traversal::wavefront::Parallelogram;

/// Rows of contiguous elements, `stride` elements apart.
#[derive(Clone, Copy)]
pub struct Matrix<T> {
    pub first: *mut T,
    pub stride: isize,
}

impl<T: Copy> Matrix<T> {
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut T {
        self.starting_at(row as isize, column as isize).first
    }

    #[inline(always)]
    pub fn starting_at(self, row: isize, column: isize) -> Matrix<T> {
        Matrix {
            first: self.first.wrapping_offset(row * self.stride + column),
            ..self
        }
    }
}

/// Which way values go between a field and a slab.
#[derive(Clone, Copy, PartialEq)]
pub enum Transfer {
    /// Into the slab.
    In,
    /// The same, where the slab's cells round those that are wanted may be overwritten too.
    InOverAnything,
    Out,
}

/// The lanes of one cache line of a slab.
pub struct LaneGroup<T> {
    /// A row for each lane, from `first_lane` on, and a column for each diagonal.
    pub in_field: Matrix<T>,
    /// The other way round.
    pub in_slab: Matrix<T>,
    /// Those that are copied. They need not fill the group.
    pub cells: Parallelogram,
    pub first_lane: i64,
}
