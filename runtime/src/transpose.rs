//! Transposes blocks of numbers, in registers where the CPU allows.

use stencilc_compiler::program::Real;

/// Rows of elements, `stride` apart.
#[derive(Clone, Copy)]
pub struct Rows<T> {
    pub first: *mut T,
    pub stride: isize,
}

impl<T: Copy> Rows<T> {
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut T {
        self.first.wrapping_offset(row as isize * self.stride + column as isize)
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn from(self, row: usize, column: usize) -> Rows<T> {
        Rows { first: self.at(row, column), ..self }
    }
}

/// Makes the columns of `from` the rows of `to`.
///
/// # Safety
/// `from` has `rows` rows of `columns` elements, and `to` the reverse. They are apart, and no other thread writes either
/// or reads `to`.
pub unsafe fn transpose<T: Real>(from: Rows<T>, to: Rows<T>, rows: usize, columns: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the CPU has the instructions, the squares fit, and the caller vouches for the rest.
    unsafe {
        if rows.min(columns) >= x86::line::<T>() && is_x86_feature_detected!("avx512f") {
            return x86::in_lines(from, to, rows, columns);
        } else if rows.min(columns) >= x86::SIDE && is_x86_feature_detected!("avx") {
            return x86::in_fours(from, to, rows, columns);
        }
    }
    let (across, along) = (rows.min(columns), rows.max(columns));
    for (short, long) in (0..across).flat_map(|short| (0..along).map(move |long| (short, long))) {
        let (row, column) = if rows < columns { (short, long) } else { (long, short) };
        // SAFETY: the caller's promise.
        unsafe { to.at(column, row).write(from.at(row, column).read()) };
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::Rows;

    pub const SIDE: usize = 4;

    pub const fn line<T>() -> usize {
        64 / size_of::<T>()
    }

    /// Goes along the longer side. The last square of a side that is no multiple of theirs overlaps the one before.
    #[inline(always)]
    fn for_each_square(side: usize, rows: usize, columns: usize, mut turn: impl FnMut(usize, usize)) {
        let (across, along) = (rows.min(columns), rows.max(columns));
        for long in (0..along).step_by(side) {
            for short in (0..across).step_by(side) {
                let (short, long) = (short.min(across - side), long.min(along - side));
                let (row, column) = if rows < columns { (short, long) } else { (long, short) };
                turn(row, column);
            }
        }
    }

    /// # Safety
    /// As for [`super::transpose`], and both sides are at least a line.
    #[target_feature(enable = "avx512f")]
    pub unsafe fn in_lines<T: Copy>(from: Rows<T>, to: Rows<T>, rows: usize, columns: usize) {
        let (side, words) = (line::<T>(), size_of::<T>() / 4);
        // The words that interleave the first halves of two lines, and the second halves.
        let [low, high] = [0, 8].map(|half| {
            let word = |at: usize| (half + at / words % 2 * 16 + at / words / 2 * words + at % words) as i32;
            // SAFETY: both are sixteen words.
            unsafe { std::mem::transmute::<[i32; 16], __m512i>(std::array::from_fn(word)) }
        });
        for_each_square(side, rows, columns, |row, column| {
            let mut lines = [_mm512_setzero_si512(); 16];
            for (index, line) in lines[..side].iter_mut().enumerate() {
                // SAFETY: each square is inside both blocks. Nothing needs to be aligned.
                *line = unsafe { _mm512_loadu_si512(from.at(row + index, column).cast()) };
            }
            // Each perfect shuffle moves one bit from the row's number to the column's.
            for _ in 0..side.ilog2() {
                let before = lines;
                for index in 0..side / 2 {
                    lines[2 * index] = _mm512_permutex2var_epi32(before[index], low, before[index + side / 2]);
                    lines[2 * index + 1] = _mm512_permutex2var_epi32(before[index], high, before[index + side / 2]);
                }
            }
            for (index, &line) in lines[..side].iter().enumerate() {
                // SAFETY: as above.
                unsafe { _mm512_storeu_si512(to.at(column + index, row).cast(), line) };
            }
        });
    }

    /// # Safety
    /// As for [`super::transpose`], and both sides are at least `SIDE`.
    #[target_feature(enable = "avx")]
    pub unsafe fn in_fours<T: Copy>(from: Rows<T>, to: Rows<T>, rows: usize, columns: usize) {
        // SAFETY: each square is inside both blocks.
        for_each_square(SIDE, rows, columns, |row, column| unsafe {
            square(from.from(row, column), to.from(column, row))
        });
    }

    /// # Safety
    /// Both have `SIDE` rows of `SIDE` elements, which are of 4 or 8 bytes.
    #[inline]
    #[target_feature(enable = "avx")]
    unsafe fn square<T: Copy>(from: Rows<T>, to: Rows<T>) {
        // SAFETY: the caller's promise. Nothing needs to be aligned.
        unsafe {
            if size_of::<T>() == 8 {
                // Loading halves spares the slow shuffles across them.
                for column in [0, 2] {
                    let pair = |row| _mm256_loadu2_m128d(from.at(row + 2, column).cast(), from.at(row, column).cast());
                    let (even, odd) = (pair(0), pair(1));
                    _mm256_storeu_pd(to.at(column, 0).cast(), _mm256_unpacklo_pd(even, odd));
                    _mm256_storeu_pd(to.at(column + 1, 0).cast(), _mm256_unpackhi_pd(even, odd));
                }
            } else {
                let row = |row| _mm_loadu_ps(from.at(row, 0).cast());
                let (mut a, mut b, mut c, mut d) = (row(0), row(1), row(2), row(3));
                _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
                for (index, turned) in [a, b, c, d].into_iter().enumerate() {
                    _mm_storeu_ps(to.at(index, 0).cast(), turned);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turns_every_shape<T: Real + std::fmt::Debug>() {
        for (rows, columns) in (1..20).flat_map(|rows| (1..20).map(move |columns| (rows, columns))) {
            let mut from: Vec<T> = (0..400).map(|index| T::round_from(f64::from(index + 1))).collect();
            let mut to = vec![T::default(); 400];
            let [a, b] = [&mut from, &mut to].map(|own| Rows { first: own.as_mut_ptr(), stride: 20 });
            // SAFETY: both are 20 by 20.
            unsafe { transpose(a, b, rows, columns) };
            for (index, &value) in to.iter().enumerate() {
                let (column, row) = (index / 20, index % 20);
                assert_eq!(value, if row < rows && column < columns { from[20 * row + column] } else { T::default() });
            }
        }
    }

    #[test]
    fn a_block_is_turned_and_nothing_round_it_is_written() {
        turns_every_shape::<f32>();
        turns_every_shape::<f64>();
    }
}
