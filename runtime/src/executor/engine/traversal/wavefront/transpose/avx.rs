//! Transposes a rectangle in squares of four by four.

use std::arch::x86_64::*;

use super::matrix::Matrix;

pub const SIDE: usize = 4;

/// Makes the columns of `from` the rows of `to`.
///
/// # Safety
/// `from` has `rows` rows of `columns` elements, and `to` the reverse. Both numbers are at least `SIDE`. The two are
/// apart, and no other thread writes either or reads `to`.
#[target_feature(enable = "avx")]
pub unsafe fn transpose<T: Copy>(from: Matrix<T>, to: Matrix<T>, rows: usize, columns: usize) {
    let short_side = rows.min(columns);
    let long_side = rows.max(columns);
    for long in (0..long_side).step_by(SIDE) {
        for short in (0..short_side).step_by(SIDE) {
            // The last square of a side that is no multiple of theirs overlaps the one before.
            let short = short.min(short_side - SIDE) as isize;
            let long = long.min(long_side - SIDE) as isize;
            let (row, column) = if rows < columns {
                (short, long)
            } else {
                (long, short)
            };
            // SAFETY: the square is inside both matrices.
            unsafe { transpose_square(from.starting_at(row, column), to.starting_at(column, row)) };
        }
    }
}

/// # Safety
/// Both have `SIDE` rows of `SIDE` elements, which are of 4 or 8 bytes.
#[inline]
#[target_feature(enable = "avx")]
unsafe fn transpose_square<T: Copy>(from: Matrix<T>, to: Matrix<T>) {
    // SAFETY: the caller's promise. Nothing needs to be aligned.
    unsafe {
        if size_of::<T>() == 8 {
            // Loading halves spares the slow shuffles across them.
            for column in [0, 2] {
                let pair = |row| {
                    let low = from.at(row, column);
                    let high = from.at(row + 2, column);
                    _mm256_loadu2_m128d(high.cast(), low.cast())
                };
                let even = pair(0);
                let odd = pair(1);
                _mm256_storeu_pd(to.at(column, 0).cast(), _mm256_unpacklo_pd(even, odd));
                _mm256_storeu_pd(to.at(column + 1, 0).cast(), _mm256_unpackhi_pd(even, odd));
            }
        } else {
            let row = |row| _mm_loadu_ps(from.at(row, 0).cast());
            let [mut a, mut b, mut c, mut d] = [row(0), row(1), row(2), row(3)];
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            for (index, column) in [a, b, c, d].into_iter().enumerate() {
                _mm_storeu_ps(to.at(index, 0).cast(), column);
            }
        }
    }
}
