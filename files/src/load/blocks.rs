//! Reads an array in blocks that stay in cache, from a library that gives out copies of boxes.

use std::io;
use std::ops::Range;

use ndarray::{ArrayViewMutD, Slice};

use crate::target::{Target, for_each_box};

const BLOCK_ELEMENTS: usize = 1 << 15;

type Visit<'a, T> = dyn FnMut(&[Range<usize>], ArrayViewMutD<T>) -> io::Result<()> + 'a;

/// Visits the blocks of `target`, each with its place in an array of this `shape`. No block cuts a `chunk`, so none of
/// those is unpacked twice.
pub fn for_each_block<T>(
    target: &mut dyn Target<T>,
    shape: &[usize],
    chunk: Option<Vec<usize>>,
    visit: &mut Visit<'_, T>,
) -> io::Result<()> {
    let mut block =
        chunk.filter(|chunk| chunk.len() == shape.len() && !chunk.contains(&0)).unwrap_or(vec![1; shape.len()]);
    for axis in (0..shape.len()).rev() {
        let room = BLOCK_ELEMENTS / block.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
        block[axis] *= room.min(shape[axis].div_ceil(block[axis])).max(1);
    }
    for_each_box(target, shape, |origin, mut view| {
        let ends: Vec<usize> = origin.iter().zip(view.shape()).map(|(start, size)| start + size).collect();
        let first = |axis: usize| origin[axis] / block[axis];
        let counts: Vec<usize> = (0..shape.len()).map(|axis| ends[axis].div_ceil(block[axis]) - first(axis)).collect();
        ndarray::indices(counts).into_iter().try_for_each(|index| {
            let range = |axis: usize| {
                let start = (first(axis) + index[axis]) * block[axis];
                start.max(origin[axis])..ends[axis].min(start + block[axis])
            };
            let ranges: Vec<_> = (0..shape.len()).map(range).collect();
            let own = |axis: usize| Slice::from(ranges[axis].start - origin[axis]..ranges[axis].end - origin[axis]);
            visit(&ranges, view.slice_each_axis_mut(|axis| own(axis.axis.0)))
        })
    })
}
