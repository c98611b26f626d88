//! One index space for fields of different spans.
//!
//! A *place* is a coordinate on the finest grid. Index `i` of an axis has the place `i * ratio`. The ratio follows from
//! the size of the *level* that the field lies on: 1 for the largest, 2 for one about half as large, and so on. Most
//! fields cover their level. A *strip* covers a part of it, and is known by the reads that join it to a wider field.
//!
//! ```text
//! place                  0 1 2 3 4 5 6 7 8
//! span 0..9, ratio 1     0 1 2 3 4 5 6 7 8
//! span 6..9, ratio 1                 6 7 8
//! span 0..5, ratio 2     0   1   2   3   4
//! span 0..3, ratio 4     0       1       2
//! ```
//!
//! Tiles, threads and ranks all cut places, so a point of a coarse grid lies beside the fine points that it reads. Any
//! ratios would give the right answer; these give short distances.

use std::cmp::Reverse;
use std::ops::Range;

use crate::region::{AXES, Axis, Point, Region, by_axis};

/// A span whose ends are this near to a field's is taken for it.
const SNAP: i64 = 8;
/// A span that starts at 0 is a strip if its reads put it on a level that is more than so many times as large.
const STRIP_FACTOR: f64 = 1.5;

/// The ratios of a program's spans.
#[derive(Clone, Debug, Default)]
pub struct Ratios {
    /// For each axis, each span of the grid or a field, the widest first. Of any two ratios, one divides the other.
    known: [Vec<SpanRatio>; AXES],
}

#[derive(Clone, Debug)]
struct SpanRatio {
    span: Range<i64>,
    ratio: i64,
}

/// Along one axis, an expression over one span reads a field of another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub reader: Range<i64>,
    pub read: Range<i64>,
    /// The index that is read is about `times / over` times that of the reader.
    pub times: i64,
    pub over: i64,
}

impl Ratios {
    /// `spans` has those of the grid and of all fields.
    pub fn new(spans: &[Region], links: &[Vec<Link>; AXES]) -> Ratios {
        let known = by_axis(|axis| {
            let mut ranges: Vec<_> = spans.iter().map(|span| span.along(axis)).collect();
            ranges.sort_unstable_by_key(|range| (Reverse(range.end - range.start), range.start));
            ranges.dedup();
            let levels = level_sizes(&ranges, &links[axis]);
            let ratios = ratios_of_levels(&levels);
            let pairs = ranges.into_iter().zip(ratios);
            pairs
                .map(|(span, ratio)| SpanRatio { span, ratio })
                .collect()
        });
        Ratios { known }
    }

    /// The same, once this axis has been moved to the end.
    pub fn with_last(&self, axis: Axis) -> Ratios {
        let mut known = self.known.clone();
        known[axis.index()..].rotate_left(1);
        Ratios { known }
    }

    fn nearest(&self, axis: Axis, span: &Range<i64>) -> &SpanRatio {
        let distance = |known: &&SpanRatio| {
            (known.span.start - span.start).abs() + (known.span.end - span.end).abs()
        };
        let nearest = self.known[axis].iter().min_by_key(distance);
        nearest.expect("the grid's span is known")
    }

    /// A span that no field has gets the ratio of the nearest.
    pub fn along(&self, axis: Axis, span: &Region) -> i64 {
        self.nearest(axis, &span.along(axis)).ratio
    }

    pub fn ratio(&self, span: &Region) -> Point {
        by_axis(|axis| self.along(axis, span))
    }

    /// The span of a field, on each axis where one is near.
    pub fn snapped(&self, span: &Region) -> Region {
        Region::of_ranges(by_axis(|axis| {
            let range = span.along(axis);
            let nearest = &self.nearest(axis, &range).span;
            let is_near = (nearest.start - range.start).abs() <= SNAP
                && (nearest.end - range.end).abs() <= SNAP;
            if is_near { nearest.clone() } else { range }
        }))
    }

    /// Whether every field has only the index 0 on this axis.
    pub fn is_flat(&self, axis: Axis) -> bool {
        self.known[axis].iter().all(|known| known.span.end == 1)
    }

    /// Whether every field has the grid's span.
    pub fn has_one_span(&self) -> bool {
        self.known.iter().all(|spans| spans.len() == 1)
    }
}

/// For each of these spans, which come widest first, the size of the level that it lies on.
fn level_sizes(spans: &[Range<i64>], links: &[Link]) -> Vec<i64> {
    let mut sizes: Vec<i64> = Vec::new();
    for span in spans {
        // The level of a wider span, in the indices of this one.
        let size_of = |other: &Range<i64>, times: i64, over: i64| {
            let position = spans[..sizes.len()]
                .iter()
                .position(|wider| wider == other)?;
            Some(sizes[position].saturating_mul(times) / over)
        };
        let mut linked = None;
        for link in links {
            if link.reader == *span {
                linked = linked.max(size_of(&link.read, link.over, link.times));
            } else if link.read == *span {
                linked = linked.max(size_of(&link.reader, link.times, link.over));
            }
        }
        // A level far beyond the widest span could only come of scales that contradict each other.
        let linked = linked.map(|size| size.min(sizes[0]));
        sizes.push(match linked {
            Some(size) if span.start > 0 || size as f64 > STRIP_FACTOR * span.end as f64 => {
                size.max(span.end)
            }
            _ => span.end,
        });
    }
    sizes
}

/// Goes down the sizes. Each multiplies the ratio by how many times, to the nearest whole number, it fits into the
/// largest size that has the ratio before. So 17, 16, 9, 8 get 1, 1, 2, 2.
fn ratios_of_levels(sizes: &[i64]) -> Vec<i64> {
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    order.sort_by_key(|&index| Reverse(sizes[index]));
    let largest = sizes[order[0]];
    let mut ratio = 1;
    let mut largest_with_ratio = largest;
    let mut ratios = vec![1; sizes.len()];
    for index in order {
        let size = sizes[index];
        let rounded = (2 * largest_with_ratio + size - 1) / (2 * size);
        // Rounding up again and again must not spread the places far beyond the largest size.
        let factor = rounded.min(2 * largest / (ratio * (size - 1).max(1)));
        if factor > 1 {
            largest_with_ratio = size;
            ratio *= factor;
        }
        ratios[index] = ratio;
    }
    ratios
}

/// The least whole number that is not below `n / divisor`.
#[inline]
pub fn divided_up(n: i64, divisor: i64) -> i64 {
    if divisor == 1 {
        n
    } else {
        -(-n).div_euclid(divisor)
    }
}

/// The points of one span among some places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lattice {
    pub span: Region,
    /// The places from one point to the next.
    pub ratio: Point,
}

impl Lattice {
    /// An edge point stands for those beyond it.
    #[inline]
    pub fn place(&self, axis: Axis, index: i64) -> i64 {
        index.clamp(self.span.lo[axis], self.span.hi[axis] - 1) * self.ratio[axis]
    }

    /// The least box of places that holds a region.
    pub fn places(&self, region: &Region) -> Region {
        let lo = by_axis(|axis| self.place(axis, region.lo[axis]));
        Region {
            lo,
            hi: by_axis(|axis| self.place(axis, region.hi[axis] - 1) + 1),
        }
    }

    /// The first index whose place is not below this one, or else the end of the span.
    #[inline]
    pub fn first_index_from(&self, axis: Axis, place: i64) -> i64 {
        divided_up(place, self.ratio[axis]).clamp(self.span.lo[axis], self.span.hi[axis])
    }

    /// The points that lie in a box of places.
    #[inline]
    pub fn indices(&self, places: &Region) -> Region {
        Region {
            lo: by_axis(|axis| self.first_index_from(axis, places.lo[axis])),
            hi: by_axis(|axis| self.first_index_from(axis, places.hi[axis])),
        }
    }

    /// The same on an axis that repeats after `period` places, and so after as many indices as the span has.
    pub fn repeated_indices(&self, axis: Axis, places: Range<i64>, period: i64) -> Range<i64> {
        let count = self.span.extent()[axis];
        let first = |place: i64| {
            place.div_euclid(period) * count + self.first_index_from(axis, place.rem_euclid(period))
        };
        first(places.start)..first(places.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::region::X;

    fn ratios(spans: &[Range<i64>], links: Vec<Link>) -> Vec<i64> {
        let span = |range: &Range<i64>| Region::of_ranges([0..1, 0..1, range.clone()]);
        let spans: Vec<Region> = spans.iter().map(span).collect();
        let ratios = Ratios::new(&spans, &[Vec::new(), Vec::new(), links]);
        spans.iter().map(|span| ratios.along(X, span)).collect()
    }

    fn link(reader: Range<i64>, read: Range<i64>, times: i64) -> Link {
        Link {
            reader,
            read,
            times,
            over: 1,
        }
    }

    #[test]
    fn levels_halve_and_staggered_sizes_lie_together() {
        assert_eq!(ratios_of_levels(&[33, 17, 9, 5, 3]), [1, 2, 4, 8, 16]);
        assert_eq!(
            ratios_of_levels(&[17, 16, 9, 8, 5, 4, 3, 2]),
            [1, 1, 2, 2, 4, 4, 8, 8]
        );
        assert_eq!(ratios_of_levels(&[81, 27, 27, 9, 1]), [1, 3, 3, 9, 81]);
    }

    #[test]
    fn a_coarse_level_is_spread_over_the_places() {
        let links = vec![link(0..9, 0..17, 2), link(0..5, 0..9, 2)];
        assert_eq!(ratios(&[0..17, 0..16, 0..9, 0..5], links), [1, 1, 2, 4]);
    }

    #[test]
    fn a_strip_has_the_ratio_of_the_level_that_it_reads() {
        let spans = [0..300, 0..150, 0..20, 280..300, 0..10];
        let links = vec![link(0..300, 0..20, 1), link(0..10, 0..300, 2)];
        assert_eq!(ratios(&spans, links), [1, 2, 1, 1, 2]);
    }
}
