//! Transposes a parallelogram in squares of a cache line, whose rows in the field are masked at its slanted ends.
//!
//! A register is seen as 16 *words* of 32 bits, of which an f64 takes two. So one code serves both precisions.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::matrix::{LaneGroup, Transfer};

const WORDS: usize = 16;
/// How far ahead each row is prefetched. A store that straddles two lines is slow unless L1 has both.
const AHEAD_LINES: usize = 3;

/// # Safety
/// The field has the points of the group's cells, and no other thread writes what is copied or reads where it goes.
/// The slab has every square that the cells meet. On the way in, all cells of those squares may be overwritten.
#[target_feature(enable = "avx512f")]
pub unsafe fn transpose_group<T: Copy>(transfer: Transfer, group: LaneGroup<T>) {
    let side = size_of::<__m512i>() / size_of::<T>();
    let lanes = group.cells.lanes();
    let diagonals = group.cells.diagonals();
    let common = group.cells.common_diagonals(&lanes);
    let row_masks = RowMasks::new(&group);
    let rows = (lanes.start - group.first_lane) as usize..(lanes.end - group.first_lane) as usize;
    let mut has_row = 0u32;
    for row in rows {
        has_row |= 1 << row;
    }

    for diagonal in diagonals.clone().step_by(side) {
        let is_whole = common.start <= diagonal && diagonal + side as i64 <= common.end;
        // SAFETY: the masks keep to the cells' points, and the caller vouches for the rest.
        unsafe {
            if is_whole {
                let mask_of = |row: usize| (has_row >> row & 1 == 1).then_some(__mmask16::MAX);
                copy_square(transfer, &group, diagonal, mask_of);
            } else {
                let masks = row_masks.of_square(in_words::<T>(diagonal - diagonals.start));
                copy_square(transfer, &group, diagonal, |row| Some(masks[row]));
            }
        }
    }
}

/// Copies the square that starts at a diagonal. `mask_of` gives the words of each row in the field, or `None` for none.
///
/// # Safety
/// The CPU has AVX-512, the field has those words, and the slab has the square.
#[inline(always)]
unsafe fn copy_square<T: Copy>(
    transfer: Transfer,
    group: &LaneGroup<T>,
    diagonal: i64,
    mask_of: impl Fn(usize) -> Option<__mmask16>,
) {
    let side = size_of::<__m512i>() / size_of::<T>();
    let interleavings = const { interleavings(size_of::<T>() / 4) };
    let in_field = group.in_field.starting_at(0, diagonal as isize);
    let in_slab = group.in_slab.starting_at(diagonal as isize, 0);
    // SAFETY: the caller's promise. Both interleavings are twice sixteen words. Nothing needs to be aligned, and a
    // prefetch may have any address.
    unsafe {
        let interleavings = transmute::<[[i32; WORDS]; 2], [__m512i; 2]>(interleavings);
        let mut square = [_mm512_setzero_si512(); WORDS];
        if transfer == Transfer::Out {
            for (row, line) in square[..side].iter_mut().enumerate() {
                *line = _mm512_loadu_si512(in_slab.at(row, 0).cast());
            }
            transpose_square(&mut square, side, interleavings);
            for (row, &line) in square[..side].iter().enumerate() {
                if let Some(mask) = mask_of(row) {
                    _mm_prefetch::<_MM_HINT_T0>(in_field.at(row, AHEAD_LINES * side).cast());
                    _mm512_mask_storeu_epi32(in_field.at(row, 0).cast(), mask, line);
                }
            }
        } else {
            for (row, line) in square[..side].iter_mut().enumerate() {
                if let Some(mask) = mask_of(row) {
                    _mm_prefetch::<_MM_HINT_T0>(in_field.at(row, AHEAD_LINES * side).cast());
                    *line = _mm512_maskz_loadu_epi32(mask, in_field.at(row, 0).cast());
                }
            }
            transpose_square(&mut square, side, interleavings);
            for (row, &line) in square[..side].iter().enumerate() {
                _mm512_storeu_si512(in_slab.at(row, 0).cast(), line);
            }
        }
    }
}

fn in_words<T>(elements: i64) -> i32 {
    elements as i32 * (size_of::<T>() / 4) as i32
}

/// Computes the masks of all rows of a square at once. Each register has an element for each lane of the group.
struct RowMasks {
    /// The words from the start of the first square to the lane's first point, and to the end of its points. The end
    /// is not after the start for a lane that has none.
    starts: __m512i,
    ends: __m512i,
}

impl RowMasks {
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn new<T>(group: &LaneGroup<T>) -> RowMasks {
        let first = group.cells.diagonals().start;
        let mut starts = [0; WORDS];
        let mut ends = [0; WORDS];
        for lane in group.cells.lanes() {
            let diagonals = group.cells.diagonals_of_lane(lane);
            let index = (lane - group.first_lane) as usize;
            starts[index] = in_words::<T>(diagonals.start - first);
            ends[index] = in_words::<T>(diagonals.end - first);
        }
        // SAFETY: both are sixteen words.
        let vector = |words| unsafe { transmute::<[i32; WORDS], __m512i>(words) };
        RowMasks {
            starts: vector(starts),
            ends: vector(ends),
        }
    }

    /// For each lane, a bit for each word of a square that is one of its points'. The square starts so many words after
    /// the first.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn of_square(&self, words: i32) -> [__mmask16; WORDS] {
        // The bits from some word upwards. A shift by 32 or more gives none.
        let bits_from = |first| {
            let in_square = _mm512_sub_epi32(first, _mm512_set1_epi32(words));
            let shift = _mm512_max_epi32(in_square, _mm512_setzero_si512());
            _mm512_sllv_epi32(_mm512_set1_epi32(-1), shift)
        };
        let between = _mm512_andnot_si512(bits_from(self.ends), bits_from(self.starts));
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
