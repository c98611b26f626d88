//! Reads an array in blocks that stay in cache.

use std::io;
use std::ops::Range;

use ndarray::{ArrayBase, ArrayViewD, ArrayViewMutD, Axis, IxDyn, RawData, Slice};

use crate::destination::{Destination, for_each_box};
use crate::pieces::copy;

/// The copies of a larger block would make the allocator give pages back to the system, and fault them in again.
const BLOCK_ELEMENTS: usize = 1 << 13;

type Visit<'a, T> = dyn FnMut(&[Range<usize>], ArrayViewMutD<T>) -> io::Result<()> + 'a;
type VisitRanges<'a> = dyn FnMut(&[Range<usize>]) -> io::Result<()> + 'a;

/// The part of an array of this `shape` that `destination` holds.
pub fn held_box<T>(destination: &mut dyn Destination<T>, shape: &[usize]) -> Vec<Range<usize>> {
    let origin = destination.origin();
    let mut ranges = ranges_of(&origin, destination.item(0).shape());
    let is_list = origin.len() < shape.len();
    if is_list {
        ranges.insert(0, 0..shape[0]);
    }
    ranges
}

/// Visits the blocks of `destination`, each with its place in an array of this `shape`. The corners of a block lie close
/// together in that array's C order.
pub fn for_each_block<T>(
    destination: &mut dyn Destination<T>,
    shape: &[usize],
    visit: &mut Visit<'_, T>,
) -> io::Result<()> {
    let block = block_shape(shape);
    for_each_box(destination, shape, &mut |origin, mut view| {
        let held = ranges_of(origin, view.shape());
        for_each_block_of(&held, &block, &mut |ranges| {
            visit(ranges, part_of(view.view_mut(), origin, ranges))
        })
    })
}

/// Takes whole axes from the last, for as long as there is room.
fn block_shape(shape: &[usize]) -> Vec<usize> {
    let mut block = vec![1; shape.len()];
    for axis in (0..shape.len()).rev() {
        let room = BLOCK_ELEMENTS / block.iter().product::<usize>();
        block[axis] = room.min(shape[axis]).max(1);
    }
    block
}

/// Cuts the box `held` at the multiples of `block`.
fn for_each_block_of(
    held: &[Range<usize>],
    block: &[usize],
    visit: &mut VisitRanges,
) -> io::Result<()> {
    let mut counts = Vec::new();
    for (held, &size) in held.iter().zip(block) {
        counts.push(held.end.div_ceil(size) - held.start / size);
    }
    let mut ranges = held.to_vec();
    for index in ndarray::indices(counts) {
        for axis in 0..held.len() {
            let start = (held[axis].start / block[axis] + index[axis]) * block[axis];
            ranges[axis] = overlap(&held[axis], &(start..start + block[axis]));
        }
        visit(&ranges)?;
    }
    Ok(())
}

/// Gives `destination` what it holds of `values`, whose first element is at `start` in an array of this `shape`.
pub fn put_block<T: Copy>(
    destination: &mut dyn Destination<T>,
    shape: &[usize],
    start: &[usize],
    values: ArrayViewD<T>,
) -> io::Result<()> {
    let given = ranges_of(start, values.shape());
    for_each_box(destination, shape, &mut |origin, view| {
        let mut common = ranges_of(origin, view.shape());
        for (common, given) in common.iter_mut().zip(&given) {
            *common = overlap(common, given);
        }
        if !common.iter().any(Range::is_empty) {
            copy(
                part_of(view, origin, &common),
                part_of(values.view(), start, &common),
            );
        }
        Ok(())
    })
}

fn ranges_of(origin: &[usize], extent: &[usize]) -> Vec<Range<usize>> {
    origin
        .iter()
        .zip(extent)
        .map(|(&start, size)| start..start + size)
        .collect()
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// Cuts `view`, which starts at `origin` in an array, down to these `ranges` of that array.
fn part_of<S: RawData>(
    mut view: ArrayBase<S, IxDyn>,
    origin: &[usize],
    ranges: &[Range<usize>],
) -> ArrayBase<S, IxDyn> {
    for (axis, range) in ranges.iter().enumerate() {
        let within = range.start - origin[axis]..range.end - origin[axis];
        view.slice_axis_inplace(Axis(axis), Slice::from(within));
    }
    view
}
