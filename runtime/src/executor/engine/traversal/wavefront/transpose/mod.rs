//! Transposes blocks of numbers, in registers where the CPU allows.

#[cfg(target_arch = "x86_64")]
mod avx;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod matrix;

use std::ops::Range;

pub use matrix::{LaneGroup, Matrix, Transfer};
use stencilc_compiler::program::Real;

/// Copies a group's cells between the field and the slab.
///
/// # Safety
/// The field has the points of the cells, and no other thread writes what is copied or reads where it goes. The slab
/// is the caller's own, and has the whole group on the cells' diagonals and on as many more as a line has points.
pub unsafe fn transpose_group<T: Real>(transfer: Transfer, group: LaneGroup<T>) {
    let cells = group.cells;
    #[cfg(target_arch = "x86_64")]
    if transfer != Transfer::In && cells.lanes().count() > 1 && is_x86_feature_detected!("avx512f")
    {
        // SAFETY: the CPU has the instructions, and the caller vouches for the rest.
        return unsafe { avx512::transpose_group(transfer, group) };
    }
    let copy = |lanes: Range<i64>, diagonals: Range<i64>| {
        if diagonals.is_empty() {
            return;
        }
        let lane = (lanes.start - group.first_lane) as isize;
        let diagonal = diagonals.start as isize;
        let in_field = group.in_field.starting_at(lane, diagonal);
        let in_slab = group.in_slab.starting_at(diagonal, lane);
        // SAFETY: the rectangle is part of the group's cells.
        unsafe {
            if transfer == Transfer::Out {
                transpose(in_slab, in_field, diagonals.count(), lanes.count())
            } else {
                transpose(in_field, in_slab, lanes.count(), diagonals.count())
            }
        }
    };
    // A parallelogram is a rectangle, which goes at once, and two slanted ends, which go lane by lane.
    let common = cells.common_diagonals(&cells.lanes());
    copy(cells.lanes(), common.clone());
    for lane in cells.lanes() {
        let all = cells.diagonals_of_lane(lane);
        if common.is_empty() {
            copy(lane..lane + 1, all);
        } else {
            copy(lane..lane + 1, all.start..common.start);
            copy(lane..lane + 1, common.end..all.end);
        }
    }
}

/// Makes the columns of `from` the rows of `to`.
///
/// # Safety
/// `from` has `rows` rows of `columns` elements, and `to` the reverse. They are apart, and no other thread writes either
/// or reads `to`.
unsafe fn transpose<T: Real>(from: Matrix<T>, to: Matrix<T>, rows: usize, columns: usize) {
    #[cfg(target_arch = "x86_64")]
    if rows.min(columns) >= avx::SIDE && is_x86_feature_detected!("avx") {
        // SAFETY: the CPU has the instructions, the squares fit, and the caller vouches for the rest.
        return unsafe { avx::transpose(from, to, rows, columns) };
    }
    // The inner loop takes the longer side.
    for short in 0..rows.min(columns) {
        for long in 0..rows.max(columns) {
            let (row, column) = if rows < columns {
                (short, long)
            } else {
                (long, short)
            };
            // SAFETY: the caller's promise.
            unsafe { to.at(column, row).write(from.at(row, column).read()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIDE: usize = 20;

    fn transposes<T: Real + std::fmt::Debug>(rows: usize, columns: usize) {
        let numbers = (1..=SIDE * SIDE).map(|number| T::round_from(number as f64));
        let mut from: Vec<T> = numbers.collect();
        let mut to = vec![T::default(); SIDE * SIDE];
        let matrix = |elements: &mut Vec<T>| Matrix {
            first: elements.as_mut_ptr(),
            stride: SIDE as isize,
        };
        // SAFETY: both are squares that hold the block.
        unsafe { transpose(matrix(&mut from), matrix(&mut to), rows, columns) };
        for (index, &value) in to.iter().enumerate() {
            let column = index / SIDE;
            let row = index % SIDE;
            let expected = if row < rows && column < columns {
                from[SIDE * row + column]
            } else {
                T::default()
            };
            assert_eq!(value, expected);
        }
    }

    #[test]
    fn a_block_is_transposed_and_nothing_round_it_is_written() {
        for rows in 1..SIDE {
            for columns in 1..SIDE {
                transposes::<f32>(rows, columns);
                transposes::<f64>(rows, columns);
            }
        }
    }
}
