//! Transposes blocks of numbers, in registers where the CPU allows.

use std::ops::Range;

use stencilc_compiler::program::Real;
use stencilc_compiler::traversal::wavefront::Parallelogram;

/// Rows of elements, `stride` apart.
#[derive(Clone, Copy)]
pub struct Rows<T> {
    pub first: *mut T,
    pub stride: isize,
}

impl<T: Copy> Rows<T> {
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut T {
        self.first
            .wrapping_offset(row as isize * self.stride + column as isize)
    }

    #[inline(always)]
    fn from(self, row: isize, column: isize) -> Rows<T> {
        Rows {
            first: self.first.wrapping_offset(row * self.stride + column),
            ..self
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    In,
    /// The cells round the patch may be overwritten too.
    InOverAnything,
    Out,
}

/// The lanes of one cache line of a slab, from `first` on.
pub struct Group<T> {
    /// In a field, a row for each lane and a column for each step.
    pub rows: Rows<T>,
    /// In the slab, the other way round.
    pub turned: Rows<T>,
    pub patch: Parallelogram,
    pub first: i64,
    /// From a point of the field to the same one of the group that comes next.
    pub next: isize,
}

/// Copies the patch between the field and the slab.
///
/// # Safety
/// The field has the patch, and no other thread writes what is copied or reads where it goes. The slab is the caller's
/// own, and has the whole group for the patch's steps and for as many more as a line has points.
pub unsafe fn transpose_group<T: Real>(way: Way, group: Group<T>) {
    let Group {
        rows,
        turned,
        patch,
        first,
        ..
    } = group;
    #[cfg(target_arch = "x86_64")]
    if way != Way::In && patch.lanes().count() > 1 && is_x86_feature_detected!("avx512f") {
        // SAFETY: the CPU has the instructions, and the caller vouches for the rest.
        return unsafe { x86::in_lines(way, group) };
    }
    let block = |lanes: &Range<i64>, steps: Range<i64>| {
        let (lane, step, width, length) = (
            (lanes.start - first) as isize,
            steps.start as isize,
            lanes.clone().count(),
            steps.count(),
        );
        // SAFETY: the block is part of the patch.
        unsafe {
            match way {
                Way::Out => transpose(
                    turned.from(step, lane),
                    rows.from(lane, step),
                    length,
                    width,
                ),
                _ => transpose(
                    rows.from(lane, step),
                    turned.from(step, lane),
                    width,
                    length,
                ),
            }
        }
    };
    let shared = Some(patch.common_diagonals(&patch.lanes())).filter(|steps| !steps.is_empty());
    shared
        .iter()
        .for_each(|steps| block(&patch.lanes(), steps.clone()));
    for lane in patch.lanes().map(|lane| lane..lane + 1) {
        let own = patch.common_diagonals(&lane);
        let done = shared.clone().unwrap_or(own.end..own.end);
        [own.start..done.start, done.end..own.end]
            .into_iter()
            .filter(|steps| !steps.is_empty())
            .for_each(|steps| block(&lane, steps));
    }
}

/// Makes the columns of `from` the rows of `to`.
///
/// # Safety
/// `from` has `rows` rows of `columns` elements, and `to` the reverse. They are apart, and no other thread writes either
/// or reads `to`.
unsafe fn transpose<T: Real>(from: Rows<T>, to: Rows<T>, rows: usize, columns: usize) {
    #[cfg(target_arch = "x86_64")]
    if rows.min(columns) >= x86::SIDE && is_x86_feature_detected!("avx") {
        // SAFETY: the CPU has the instructions, the squares fit, and the caller vouches for the rest.
        return unsafe { x86::in_fours(from, to, rows, columns) };
    }
    let (across, along) = (rows.min(columns), rows.max(columns));
    for (short, long) in (0..across).flat_map(|short| (0..along).map(move |long| (short, long))) {
        let (row, column) = if rows < columns {
            (short, long)
        } else {
            (long, short)
        };
        // SAFETY: the caller's promise.
        unsafe { to.at(column, row).write(from.at(row, column).read()) };
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Group, Rows, Way};

    pub const SIDE: usize = 4;

    /// Goes along the longer side. The last square of a side that is no multiple of theirs overlaps the one before.
    #[inline(always)]
    fn for_each_square(rows: usize, columns: usize, mut turn: impl FnMut(isize, isize)) {
        let (across, along) = (rows.min(columns), rows.max(columns));
        for long in (0..along).step_by(SIDE) {
            for short in (0..across).step_by(SIDE) {
                let (short, long) = (short.min(across - SIDE), long.min(along - SIDE));
                let (row, column) = if rows < columns {
                    (short, long)
                } else {
                    (long, short)
                };
                turn(row as isize, column as isize);
            }
        }
    }

    /// The words that interleave the first halves of two lines, and the second halves, for elements of so many.
    const fn interleaving(words: usize) -> [[i32; 16]; 2] {
        let (mut halves, mut at) = ([[0; 16]; 2], 0);
        while at < 16 {
            halves[0][at] = (at / words % 2 * 16 + at / words / 2 * words + at % words) as i32;
            halves[1][at] = halves[0][at] + 8;
            at += 1;
        }
        halves
    }

    /// Each perfect shuffle moves one bit from the row's number to the column's.
    ///
    /// # Safety
    /// The CPU has AVX-512.
    #[inline(always)]
    unsafe fn turn_square(lines: &mut [__m512i; 16], side: usize, halves: [__m512i; 2]) {
        for _ in 0..side.ilog2() {
            let before = *lines;
            for (index, line) in lines[..side].iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                *line = unsafe {
                    _mm512_permutex2var_epi32(
                        before[index / 2],
                        halves[index % 2],
                        before[(index + side) / 2],
                    )
                };
            }
        }
    }

    /// Goes in squares of a cache line, whose rows in the field are masked.
    ///
    /// # Safety
    /// As for [`super::transpose_group`].
    #[target_feature(enable = "avx512f")]
    pub unsafe fn in_lines<T: Copy>(
        way: Way,
        Group {
            rows,
            turned,
            patch,
            first,
            next,
        }: Group<T>,
    ) {
        let (side, words) = (64 / size_of::<T>(), size_of::<T>() / 4);
        // SAFETY: both are twice sixteen words.
        let halves = unsafe {
            std::mem::transmute::<[[i32; 16]; 2], [__m512i; 2]>(
                const { interleaving(size_of::<T>() / 4) },
            )
        };
        // For each lane, the words from the first step to its own first, and to its end.
        let (all, mut ends) = (patch.diagonals(), [[0; 16]; 2]);
        for lane in patch.lanes() {
            let (own, index) = (
                patch.common_diagonals(&(lane..lane + 1)),
                (lane - first) as usize,
            );
            [ends[0][index], ends[1][index]] =
                [own.start, own.end].map(|end| (end - all.start) as i32 * words as i32);
        }
        // SAFETY: both are sixteen words.
        let mut ends = ends.map(|ends| unsafe { std::mem::transmute::<[i32; 16], __m512i>(ends) });
        let from = |end| {
            _mm512_sllv_epi32(
                _mm512_set1_epi32(-1),
                _mm512_max_epi32(end, _mm512_setzero_si512()),
            )
        };
        // Hardware prefetchers do not follow this many short rows. The next group's are asked for one after the other.
        let (squares, mut asked) = (all.clone().count().div_ceil(side), (0, 0));
        let ahead = Rows {
            first: rows.from(0, all.start as isize + next).first,
            stride: next.abs() / side as isize,
        };
        for step in all.step_by(side) {
            let masks = _mm512_cvtepi32_epi16(_mm512_andnot_si512(from(ends[1]), from(ends[0])));
            // SAFETY: both are sixteen half words.
            let masks = unsafe { std::mem::transmute::<__m256i, [__mmask16; 16]>(masks) };
            for end in &mut ends {
                *end = _mm512_sub_epi32(*end, _mm512_set1_epi32(16));
            }
            let (rows, turned) = (rows.from(0, step as isize), turned.from(step as isize, 0));
            let mut lines = [_mm512_setzero_si512(); 16];
            // SAFETY: the masks keep to the patch, and the slab has the square. Nothing needs to be aligned.
            unsafe {
                if way == Way::Out {
                    (0..side).for_each(|index| {
                        lines[index] = _mm512_loadu_si512(turned.at(index, 0).cast())
                    });
                    turn_square(&mut lines, side, halves);
                    (0..side).for_each(|index| {
                        _mm512_mask_storeu_epi32(
                            rows.at(index, 0).cast(),
                            masks[index],
                            lines[index],
                        )
                    });
                } else {
                    for index in 0..side {
                        _mm_prefetch::<_MM_HINT_T0>(ahead.at(asked.0, asked.1 * side).cast());
                        asked = if asked.1 + 1 < squares {
                            (asked.0, asked.1 + 1)
                        } else {
                            (asked.0 + 1, 0)
                        };
                        lines[index] =
                            _mm512_maskz_loadu_epi32(masks[index], rows.at(index, 0).cast());
                    }
                    turn_square(&mut lines, side, halves);
                    (0..side).for_each(|index| {
                        _mm512_storeu_si512(turned.at(index, 0).cast(), lines[index])
                    });
                }
            }
        }
    }

    /// # Safety
    /// As for [`super::transpose`], and both sides are at least `SIDE`.
    #[target_feature(enable = "avx")]
    pub unsafe fn in_fours<T: Copy>(from: Rows<T>, to: Rows<T>, rows: usize, columns: usize) {
        // SAFETY: each square is inside both blocks.
        for_each_square(rows, columns, |row, column| unsafe {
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
                    let pair = |row| {
                        _mm256_loadu2_m128d(
                            from.at(row + 2, column).cast(),
                            from.at(row, column).cast(),
                        )
                    };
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
        for (rows, columns) in (1..20).flat_map(|rows| (1..20).map(move |columns| (rows, columns)))
        {
            let mut from: Vec<T> = (0..400)
                .map(|index| T::round_from(f64::from(index + 1)))
                .collect();
            let mut to = vec![T::default(); 400];
            let [a, b] = [&mut from, &mut to].map(|own| Rows {
                first: own.as_mut_ptr(),
                stride: 20,
            });
            // SAFETY: both are 20 by 20.
            unsafe { transpose(a, b, rows, columns) };
            for (index, &value) in to.iter().enumerate() {
                let (column, row) = (index / 20, index % 20);
                assert_eq!(
                    value,
                    if row < rows && column < columns {
                        from[20 * row + column]
                    } else {
                        T::default()
                    }
                );
            }
        }
    }

    #[test]
    fn a_block_is_turned_and_nothing_round_it_is_written() {
        turns_every_shape::<f32>();
        turns_every_shape::<f64>();
    }
}
