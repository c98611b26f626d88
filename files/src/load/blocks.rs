//! Reads an array in blocks that stay in cache.

use std::io;
use std::ops::Range;

use ndarray::{ArrayViewD, ArrayViewMutD, Slice};

use crate::pieces::copy;
use crate::target::{Target, for_each_box};

/// The copies of a larger block would make the allocator give pages back to the system, and fault them in again.
const BLOCK_ELEMENTS: usize = 1 << 13;

type Visit<'a, T> = dyn FnMut(&[Range<usize>], ArrayViewMutD<T>) -> io::Result<()> + 'a;

/// The part of an array of this `shape` that `target` holds.
pub fn held_box<T>(target: &mut dyn Target<T>, shape: &[usize]) -> Vec<Range<usize>> {
    let origin = target.origin();
    let mut ranges = Vec::new();
    if origin.len() < shape.len() {
        ranges.push(0..shape[0]);
    }
    for (start, size) in origin.into_iter().zip(target.item(0).shape()) {
        ranges.push(start..start + size);
    }
    ranges
}

/// Visits the blocks of `target`, each with its place in an array of this `shape`. The corners of a block lie close
/// together in that array's C order.
pub fn for_each_block<T>(
    target: &mut dyn Target<T>,
    shape: &[usize],
    visit: &mut Visit<'_, T>,
) -> io::Result<()> {
    let mut block = vec![1; shape.len()];
    for axis in (0..shape.len()).rev() {
        let room = BLOCK_ELEMENTS / block.iter().product::<usize>();
        block[axis] = room.min(shape[axis]).max(1);
    }
    for_each_box(target, shape, |origin, mut view| {
        let ends: Vec<usize> = origin
            .iter()
            .zip(view.shape())
            .map(|(start, size)| start + size)
            .collect();
        let first = |axis: usize| origin[axis] / block[axis];
        let counts: Vec<usize> = (0..shape.len())
            .map(|axis| ends[axis].div_ceil(block[axis]) - first(axis))
            .collect();
        ndarray::indices(counts).into_iter().try_for_each(|index| {
            let range = |axis: usize| {
                let start = (first(axis) + index[axis]) * block[axis];
                start.max(origin[axis])..ends[axis].min(start + block[axis])
            };
            let ranges: Vec<_> = (0..shape.len()).map(range).collect();
            let own = |axis: usize| {
                Slice::from(ranges[axis].start - origin[axis]..ranges[axis].end - origin[axis])
            };
            visit(&ranges, view.slice_each_axis_mut(|axis| own(axis.axis.0)))
        })
    })
}

/// Gives `target` what it holds of `values`, whose first element is at `start` in an array of this `shape`.
pub fn put_block<T: Copy>(
    target: &mut dyn Target<T>,
    shape: &[usize],
    start: &[usize],
    values: ArrayViewD<T>,
) -> io::Result<()> {
    for_each_box(target, shape, |origin, mut view| {
        let common = |axis: usize| {
            let end = (start[axis] + values.shape()[axis]).min(origin[axis] + view.shape()[axis]);
            start[axis].max(origin[axis])..end
        };
        let common: Vec<_> = (0..shape.len()).map(common).collect();
        let from = |first: &[usize], axis: usize| {
            Slice::from(common[axis].start - first[axis]..common[axis].end - first[axis])
        };
        if !common.iter().any(Range::is_empty) {
            let out = view.slice_each_axis_mut(|axis| from(origin, axis.axis.0));
            copy(out, values.slice_each_axis(|axis| from(start, axis.axis.0)));
        }
        Ok(())
    })
}
