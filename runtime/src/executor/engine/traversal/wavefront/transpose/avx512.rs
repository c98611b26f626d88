//! Transposes a parallelogram in squares of a cache line, whose rows in the field are masked.
//!
//! A register is seen as 16 *words* of 32 bits, of which an f64 takes two. So one code serves both precisions.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::matrix::{LaneGroup, Matrix, Transfer};

const WORDS: usize = 16;

/// # Safety
/// The field has the points of the group's cells, and no other thread writes what is copied or reads where it goes.
/// The slab has every square that the cells meet. On the way in, all cells of those squares may be overwritten.
#[target_feature(enable = "avx512f")]
pub unsafe fn transpose_group<T: Copy>(transfer: Transfer, group: LaneGroup<T>) {
    let side = size_of::<__m512i>() / size_of::<T>();
    let interleavings = const { interleavings(size_of::<T>() / 4) };
    // SAFETY: both are twice sixteen words.
    let interleavings = unsafe { transmute::<[[i32; WORDS]; 2], [__m512i; 2]>(interleavings) };
    let diagonals = group.cells.diagonals();
    let mut row_masks = RowMasks::new(&group);

    // Hardware prefetchers do not follow this many short rows. So each load also asks for one line of the next group,
    // whose rows are gone through one after the other.
    let ahead = diagonals.start as isize + group.to_next_group;
    let next_group = Matrix {
        first: group.in_field.starting_at(0, ahead).first,
        stride: group.to_next_group.abs() / side as isize,
    };
    let lines_of_a_row = diagonals.clone().count().div_ceil(side);
    let mut asked_row = 0;
    let mut asked_line = 0;

    for diagonal in diagonals.step_by(side) {
        let masks = row_masks.next_square();
        let in_field = group.in_field.starting_at(0, diagonal as isize);
        let in_slab = group.in_slab.starting_at(diagonal as isize, 0);
        let mut square = [_mm512_setzero_si512(); WORDS];
        // SAFETY: the masks keep to the cells' points, and the slab has the square. Nothing needs to be aligned, and a
        // prefetch may have any address.
        unsafe {
            if transfer == Transfer::Out {
                for (row, line) in square[..side].iter_mut().enumerate() {
                    *line = _mm512_loadu_si512(in_slab.at(row, 0).cast());
                }
                transpose_square(&mut square, side, interleavings);
                for (row, &line) in square[..side].iter().enumerate() {
                    _mm512_mask_storeu_epi32(in_field.at(row, 0).cast(), masks[row], line);
                }
            } else {
                for (row, line) in square[..side].iter_mut().enumerate() {
                    _mm_prefetch::<_MM_HINT_T0>(next_group.at(asked_row, asked_line * side).cast());
                    asked_line += 1;
                    if asked_line >= lines_of_a_row {
                        asked_row += 1;
                        asked_line = 0;
                    }
                    *line = _mm512_maskz_loadu_epi32(masks[row], in_field.at(row, 0).cast());
                }
                transpose_square(&mut square, side, interleavings);
                for (row, &line) in square[..side].iter().enumerate() {
                    _mm512_storeu_si512(in_slab.at(row, 0).cast(), line);
                }
            }
        }
    }
}

/// Computes the masks of all rows of a square at once. Each register has an element for each lane of the group.
struct RowMasks {
    /// The words from the start of the next square to the lane's first point, and to the end of its points. Both are 0
    /// or less for a lane that has none.
    starts: __m512i,
    ends: __m512i,
}

impl RowMasks {
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn new<T>(group: &LaneGroup<T>) -> RowMasks {
        let first = group.cells.diagonals().start;
        let in_words = |diagonal: i64| (diagonal - first) as i32 * (size_of::<T>() / 4) as i32;
        let mut starts = [0; WORDS];
        let mut ends = [0; WORDS];
        for lane in group.cells.lanes() {
            let diagonals = group.cells.diagonals_of_lane(lane);
            let index = (lane - group.first_lane) as usize;
            starts[index] = in_words(diagonals.start);
            ends[index] = in_words(diagonals.end);
        }
        // SAFETY: both are sixteen words.
        let vector = |words| unsafe { transmute::<[i32; WORDS], __m512i>(words) };
        RowMasks {
            starts: vector(starts),
            ends: vector(ends),
        }
    }

    /// For each lane, a bit for each word of the square that is one of its points'.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn next_square(&mut self) -> [__mmask16; WORDS] {
        // The bits from some number upwards. A shift by 32 or more gives none.
        let bits_from = |first| {
            let shift = _mm512_max_epi32(first, _mm512_setzero_si512());
            _mm512_sllv_epi32(_mm512_set1_epi32(-1), shift)
        };
        let between = _mm512_andnot_si512(bits_from(self.ends), bits_from(self.starts));
        let square = _mm512_set1_epi32(WORDS as i32);
        self.starts = _mm512_sub_epi32(self.starts, square);
        self.ends = _mm512_sub_epi32(self.ends, square);
        // SAFETY: both are sixteen half words.
        unsafe { transmute::<__m256i, [__mmask16; WORDS]>(_mm512_cvtepi32_epi16(between)) }
    }
}

/// The two permutations that interleave the elements of two registers: those of their first halves, and those of their
/// second halves. An element has so many `words`, and the words of the second register count from 16.
const fn interleavings(words: usize) -> [[i32; WORDS]; 2] {
    let mut halves = [[0; WORDS]; 2];
    let mut word = 0;
    while word < WORDS {
        let element = word / words;
        let register = element % 2;
        halves[0][word] = (register * WORDS + element / 2 * words + word % words) as i32;
        halves[1][word] = halves[0][word] + WORDS as i32 / 2;
        word += 1;
    }
    halves
}

/// Transposes the first `side` registers by perfect shuffles. Each round interleaves row `i` with row `i + side / 2`,
/// which moves one bit from an element's row number to its column number:
///
/// ```text
/// a b c d      a i b j      a e i m
/// e f g h  ->  c k d l  ->  b f j n
/// i j k l      e m f n      c g k o
/// m n o p      g o h p      d h l p
/// ```
///
/// # Safety
/// The CPU has AVX-512.
#[inline(always)]
unsafe fn transpose_square(
    square: &mut [__m512i; WORDS],
    side: usize,
    interleavings: [__m512i; 2],
) {
    for _ in 0..side.ilog2() {
        let before = *square;
        for (row, line) in square[..side].iter_mut().enumerate() {
            let upper = before[row / 2];
            let lower = before[(row + side) / 2];
            // SAFETY: the caller's promise.
            *line = unsafe { _mm512_permutex2var_epi32(upper, interleavings[row % 2], lower) };
        }
    }
}
