//! Moves strided views to and from C order a piece at a time, at a cost that does not depend on how short rows are.

use std::io;

use ndarray::{ArrayBase, ArrayViewD, ArrayViewMutD, Axis, Dimension, IxDyn, RawData, Slice};

/// The most elements of a piece that goes through a buffer.
pub(crate) const PIECE: usize = 1 << 13;
/// Each row of the last axis has a fixed cost, which outweighs that of fewer elements.
pub(crate) const SHORT_ROW: usize = 32;

/// Copies between views of one shape.
pub fn copy<T: Copy>(mut to: ArrayViewMutD<T>, mut from: ArrayViewD<T>) {
    if let Some(last) = to
        .ndim()
        .checked_sub(1)
        .filter(|&last| to.len_of(Axis(last)) < SHORT_ROW)
    {
        let longest = (0..=last)
            .max_by_key(|&axis| to.len_of(Axis(axis)))
            .unwrap_or(last);
        to.swap_axes(longest, last);
        from.swap_axes(longest, last);
    }
    to.assign(&from);
}

/// A box of an array, whose elements follow each other in C order.
pub(crate) struct Piece {
    /// On the first axes.
    index: IxDyn,
    /// On the next.
    range: Slice,
}

impl Piece {
    pub fn of<S: RawData>(&self, mut view: ArrayBase<S, IxDyn>) -> ArrayBase<S, IxDyn> {
        self.index
            .slice()
            .iter()
            .for_each(|&at| view.index_axis_inplace(Axis(0), at));
        if view.ndim() > 0 {
            view.slice_axis_inplace(Axis(0), self.range);
        }
        view
    }

    /// The offset of its first element in an array of this `shape`, of which its own array is the box at `origin`.
    pub fn offset(&self, origin: &[usize], shape: &[usize]) -> usize {
        let own = self
            .index
            .slice()
            .iter()
            .copied()
            .chain([self.range.start as usize]);
        let at = own
            .chain(std::iter::repeat(0))
            .zip(origin)
            .map(|(at, start)| start + at);
        at.zip(shape)
            .fold(0, |offset, (at, size)| offset * size + at)
    }
}

/// Visits an array of this shape in C order, in pieces of up to `most` elements. No piece spans two indices of the axes
/// before `first_spanned`.
pub(crate) fn for_each_piece(
    shape: &[usize],
    first_spanned: usize,
    most: usize,
    mut visit: impl FnMut(Piece) -> io::Result<()>,
) -> io::Result<()> {
    if shape.contains(&0) {
        return Ok(());
    }
    let inner = |axis: usize| shape.iter().skip(axis + 1).product::<usize>();
    let cut = (first_spanned..shape.len())
        .find(|&axis| inner(axis) <= most)
        .unwrap_or(0);
    let (size, thickness) = (shape.get(cut).copied().unwrap_or(1), most / inner(cut));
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
        let note = |piece: Piece| {
            offsets.push(piece.offset(&[1998, 0, 1], &[2000; 3]));
            Ok(())
        };
        for_each_piece(&[2, 1, 4], 2, PIECE, note).unwrap();
        assert_eq!(offsets, [7_992_000_001, 7_996_000_001]);
    }
}
