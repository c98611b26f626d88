//! Moves strided views to and from C order a piece at a time, at a cost that does not depend on how short rows are.

use std::cmp::Ordering;
use std::io;

use ndarray::{ArrayBase, ArrayViewD, ArrayViewMutD, Axis, Dimension, IxDyn, RawData, Slice};

/// The most elements of a piece that goes through a buffer.
pub(crate) const PIECE: usize = 1 << 13;
/// In a row with fewer elements, the fixed cost of a row outweighs theirs.
pub(crate) const SHORT_ROW: usize = 32;

/// Copies between views of one shape. If their rows are short, it goes along the longest axis instead.
pub fn copy<T: Copy>(mut to: ArrayViewMutD<T>, mut from: ArrayViewD<T>) {
    if let Some(axis) = better_inner_axis(to.shape()) {
        let last = to.ndim() - 1;
        to.swap_axes(axis, last);
        from.swap_axes(axis, last);
    }
    to.assign(&from);
}

fn better_inner_axis(shape: &[usize]) -> Option<usize> {
    if *shape.last()? >= SHORT_ROW {
        return None;
    }
    (0..shape.len()).max_by_key(|&axis| shape[axis])
}

/// A box of an array whose elements follow each other in C order, such as `a[3, 7, 10..20, :, :]`.
pub(crate) struct Piece {
    /// One index on each of the first axes.
    index: IxDyn,
    /// A range on the next. The axes after that are whole.
    range: Slice,
}

impl Piece {
    pub fn of<S: RawData>(&self, mut view: ArrayBase<S, IxDyn>) -> ArrayBase<S, IxDyn> {
        for &at in self.index.slice() {
            view.index_axis_inplace(Axis(0), at);
        }
        if view.ndim() > 0 {
            view.slice_axis_inplace(Axis(0), self.range);
        }
        view
    }

    /// The offset of its first element in an array of this `shape`, if it is a piece of the box at `origin`.
    pub fn offset(&self, origin: &[usize], shape: &[usize]) -> usize {
        let index = self.index.slice();
        let mut offset = 0;
        for axis in 0..shape.len() {
            let start = match axis.cmp(&index.len()) {
                Ordering::Less => index[axis],
                Ordering::Equal => self.range.start as usize,
                Ordering::Greater => 0,
            };
            offset = offset * shape[axis] + origin[axis] + start;
        }
        offset
    }
}

/// Visits an array of this shape in C order, in pieces of up to `most` elements. No piece spans two indices of the axes
/// before `first_spanned`.
pub(crate) fn for_each_piece(
    shape: &[usize],
    first_spanned: usize,
    most: usize,
    visit: &mut dyn FnMut(Piece) -> io::Result<()>,
) -> io::Result<()> {
    if shape.contains(&0) {
        return Ok(());
    }
    let stride = |axis: usize| shape.iter().skip(axis + 1).product::<usize>();
    // The outermost axis of which a piece can hold one index or more.
    let cut = (first_spanned..shape.len())
        .find(|&axis| stride(axis) <= most)
        .unwrap_or(0);
    let size = shape.get(cut).copied().unwrap_or(1);
    let thickness = most / stride(cut);
    for index in ndarray::indices(&shape[..cut]) {
        for start in (0..size).step_by(thickness) {
            visit(Piece {
                index: index.clone(),
                range: Slice::from(start..size.min(start + thickness)),
            })?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_go_past_32_bits() {
        let mut offsets = Vec::new();
        let mut note = |piece: Piece| {
            offsets.push(piece.offset(&[1998, 0, 1], &[2000; 3]));
            Ok(())
        };
        for_each_piece(&[2, 1, 4], 2, PIECE, &mut note).unwrap();
        assert_eq!(offsets, [7_992_000_001, 7_996_000_001]);
    }
}
