//! The box of an array that one rank holds.

use std::ops::Range;

use ndarray::{ArrayViewD, Axis, Slice};
use stencilc_compiler::program::MAX_DATA_AXES;
use stencilc_compiler::region::AXES;

use crate::cluster::Cluster;

/// The grid's axes, the data axes, `t`, a point set and the items of a record.
const MAX_DIMENSIONS: usize = AXES + MAX_DATA_AXES + 3;

/// The words in which a box is sent: one to name its array, and two for each dimension.
const WORDS: usize = 1 + 2 * MAX_DIMENSIONS;

/// A box: its indices along each dimension of the whole array.
pub(super) type Bounds = Vec<Range<usize>>;

/// One rank's box of an array. Two ranks' boxes are either apart or the same.
pub struct ArrayPart<'a, T> {
    /// Of the whole array.
    pub shape: Vec<usize>,
    /// The index of the box's first element in the whole array.
    pub origin: Vec<usize>,
    /// `None` if this rank holds nothing.
    pub values: Option<ArrayViewD<'a, T>>,
}

impl<T> ArrayPart<'_, T> {
    /// Keeps the plane at this coordinate of an axis.
    pub fn cut(&mut self, axis: usize, coordinate: usize) {
        self.shape.remove(axis);
        let at = coordinate.wrapping_sub(self.origin.remove(axis));
        let crossed = self
            .values
            .take()
            .filter(|values| at < values.len_of(Axis(axis)));
        self.values = crossed.map(|values| values.index_axis_move(Axis(axis), at));
    }

    /// Keeps every `step`-th point of a range that lies inside an axis.
    pub fn window(&mut self, axis: usize, range: Range<usize>, step: usize) {
        // The new index of the first point that is kept from `at` on.
        let kept_before =
            |at: usize| (at.clamp(range.start, range.end) - range.start).div_ceil(step);
        let origin = self.origin[axis];
        self.shape[axis] = kept_before(range.end);
        self.origin[axis] = kept_before(origin);
        if let Some(values) = &mut self.values {
            let size = values.len_of(Axis(axis));
            let in_the_box = |at: usize| at.saturating_sub(origin).min(size) as isize;
            let end = in_the_box(range.end);
            let first = in_the_box(range.start + kept_before(origin) * step).min(end);
            values.slice_axis_inplace(Axis(axis), Slice::new(first, Some(end), step as isize));
        }
    }

    /// For each rank, the box that it is to give, if any. Of ranks that hold the same one, the first gives it.
    pub(super) fn givers(&self, cluster: &dyn Cluster) -> Vec<Option<Bounds>> {
        let extent = self
            .values
            .as_ref()
            .map(|values| ndarray::LayoutRef::shape(values));
        givers(cluster, &self.origin, extent)
    }
}

fn givers(
    cluster: &dyn Cluster,
    origin: &[usize],
    extent: Option<&[usize]>,
) -> Vec<Option<Bounds>> {
    let mut held = NO_BOX;
    if let Some(extent) = extent
        && !extent.contains(&0)
    {
        let ranges = origin.iter().zip(extent);
        held = encode(
            0,
            &ranges
                .map(|(&first, &count)| first..first + count)
                .collect(),
        );
    }
    let mut seen = std::collections::HashSet::new();
    let mut givers = Vec::new();
    for words in cluster.gather(&held).chunks(WORDS) {
        givers.push(match decode(words, |_| origin.len()) {
            Some((_, bounds)) if seen.insert(bounds.clone()) => Some(bounds),
            _ => None,
        });
    }
    givers
}

/// All zeros, so that it changes nothing in a bitwise or.
pub(super) const NO_BOX: [u64; WORDS] = [0; WORDS];

/// A box of the array with this index, as words.
pub(super) fn encode(array: usize, bounds: &Bounds) -> [u64; WORDS] {
    let mut words = NO_BOX;
    words[0] = array as u64 + 1;
    for (dimension, range) in bounds.iter().enumerate() {
        words[1 + 2 * dimension] = range.start as u64;
        words[2 + 2 * dimension] = range.end as u64;
    }
    words
}

/// Undoes [`encode`], and gives `None` for [`NO_BOX`]. `dimensions` counts those of the array with an index.
pub(super) fn decode(
    words: &[u64],
    dimensions: impl Fn(usize) -> usize,
) -> Option<(usize, Bounds)> {
    let array = (words[0] as usize).checked_sub(1)?;
    let mut bounds = Vec::new();
    for ends in words[1..].chunks(2).take(dimensions(array)) {
        bounds.push(ends[0] as usize..ends[1] as usize);
    }
    Some((array, bounds))
}

pub(super) fn extent(bounds: &Bounds) -> Vec<usize> {
    bounds.iter().map(Range::len).collect()
}
