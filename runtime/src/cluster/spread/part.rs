//! The box of an array that one rank holds.

use std::ops::Range;

use ndarray::{ArrayViewD, Axis, Slice};
use stencilc_compiler::region::AXES;

use crate::cluster::Cluster;

/// The grid's axes, `t` and a point set.
const MAX_DIMENSIONS: usize = AXES + 2;

pub(super) type Bounds = Vec<Range<usize>>;

/// One rank's box of an array. Two ranks' boxes are either apart or the same.
pub struct Part<'a, T> {
    /// Of the whole array.
    pub shape: Vec<usize>,
    pub origin: Vec<usize>,
    pub values: Option<ArrayViewD<'a, T>>,
}

impl<T> Part<'_, T> {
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
        let kept_before =
            |at: usize| (at.clamp(range.start, range.end) - range.start).div_ceil(step);
        let origin = self.origin[axis];
        (self.shape[axis], self.origin[axis]) = (kept_before(range.end), kept_before(origin));
        if let Some(values) = &mut self.values {
            let size = values.len_of(Axis(axis));
            let own = |at: usize| at.saturating_sub(origin).min(size) as isize;
            let (first, end) = (
                own(range.start + kept_before(origin) * step),
                own(range.end),
            );
            values.slice_axis_inplace(
                Axis(axis),
                Slice::new(first.min(end), Some(end), step as isize),
            );
        }
    }

    fn bounds(&self) -> Option<Bounds> {
        let values = self.values.as_ref().filter(|values| !values.is_empty())?;
        Some(
            self.origin
                .iter()
                .zip(ndarray::LayoutRef::shape(values))
                .map(|(&lo, &n)| lo..lo + n)
                .collect(),
        )
    }

    /// The box that each rank is to give. Of ranks that hold the same one, the first gives it.
    pub(super) fn givers(&self, cluster: &dyn Cluster) -> Vec<Option<Bounds>> {
        let all = cluster.gather(&encode(self.bounds().as_ref().map(|bounds| (0, bounds))));
        let mut seen = std::collections::HashSet::new();
        let bounds = all
            .chunks(WORDS)
            .map(|words| Some(decode(words, |_| self.shape.len())?.1));
        bounds
            .map(|bounds| bounds.filter(|bounds| seen.insert(bounds.clone())))
            .collect()
    }
}

const WORDS: usize = 1 + 2 * MAX_DIMENSIONS;

/// A box of the array with some index, or none, which is all zeros.
pub(super) fn encode(named: Option<(usize, &Bounds)>) -> [u64; WORDS] {
    let mut words = [0; WORDS];
    if let Some((index, bounds)) = named {
        let numbers = bounds.iter().flat_map(|range| [range.start, range.end]);
        [index + 1]
            .into_iter()
            .chain(numbers)
            .enumerate()
            .for_each(|(at, number)| words[at] = number as u64);
    }
    words
}

pub(super) fn decode(
    words: &[u64],
    dimensions: impl Fn(usize) -> usize,
) -> Option<(usize, Bounds)> {
    let index = (words[0] as usize).checked_sub(1)?;
    let ranges = words[1..]
        .chunks(2)
        .take(dimensions(index))
        .map(|ends| ends[0] as usize..ends[1] as usize);
    Some((index, ranges.collect()))
}

pub(super) fn extent(bounds: &Bounds) -> Vec<usize> {
    bounds.iter().map(Range::len).collect()
}
