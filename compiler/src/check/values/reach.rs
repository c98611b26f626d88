//! Along one axis: how far the reads of an expression go, at which indices it can be read, and what span it has.
//!
//! Each has a `shifted`, which follows the expression through a subscript. A subscript takes the index `i` to
//! `floor((times * i + plus) / over)`, or else to a fixed coordinate.

use std::ops::Range;

use num_integer::Integer;

use crate::check::errors::limits::MAX_TOTAL_SCALE;
use crate::program::Offset;

/// One point, in the fixed-point numbers of a [`ReadReach`].
const POINT: i64 = 1 << 32;

/// How far reads lie from where their factors and divisors alone would put them, each in the points of its field.
///
/// At the index `i`, a read is at `slope * i + distance`. So `u[2*x + 1]` has the slope 2 and the distance 1. Shifting
/// that by `[x + 3]` moves the read by 3 slopes, to the distance 7. Where reads differ in slope, the distances are
/// bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReadReach {
    least_distance: i64,
    greatest_distance: i64,
    least_slope: i64,
    greatest_slope: i64,
}

impl ReadReach {
    pub const HERE: ReadReach = ReadReach {
        least_distance: 0,
        greatest_distance: 0,
        least_slope: POINT,
        greatest_slope: POINT,
    };

    /// Of the reads of both.
    pub fn join(self, other: ReadReach) -> ReadReach {
        ReadReach {
            least_distance: self.least_distance.min(other.least_distance),
            greatest_distance: self.greatest_distance.max(other.greatest_distance),
            least_slope: self.least_slope.min(other.least_slope),
            greatest_slope: self.greatest_slope.max(other.greatest_slope),
        }
    }

    /// `None` at a fixed coordinate.
    pub fn shifted(self, offset: Offset) -> Option<ReadReach> {
        let [times, plus, over] = offset.terms()?;
        // Which of the two is less depends on the sign of `plus`.
        let short_move = self.least_slope.saturating_mul(plus) / over;
        let long_move = self.greatest_slope.saturating_mul(plus) / over;
        Some(ReadReach {
            least_distance: self
                .least_distance
                .saturating_add(short_move.min(long_move)),
            greatest_distance: self
                .greatest_distance
                .saturating_add(short_move.max(long_move)),
            least_slope: self.least_slope * times / over,
            greatest_slope: self.greatest_slope * times / over,
        })
    }

    /// In whole points, in either direction.
    pub fn farthest(self) -> i64 {
        let behind = self.least_distance.unsigned_abs();
        let ahead = self.greatest_distance.unsigned_abs();
        behind.max(ahead).div_ceil(POINT as u64) as i64
    }

    /// Whether every read is at the very index that is computed.
    pub fn stays(self) -> bool {
        self == ReadReach::HERE
    }

    pub fn is_scaled_too_far(self) -> bool {
        self.least_slope < POINT / MAX_TOTAL_SCALE || self.greatest_slope > POINT * MAX_TOTAL_SCALE
    }
}

/// The indices `lo..hi` of one axis. An open end is the least or the greatest `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IndexInterval {
    pub lo: i64,
    pub hi: i64,
}

impl Default for IndexInterval {
    fn default() -> IndexInterval {
        IndexInterval::ALL
    }
}

impl From<&Range<i64>> for IndexInterval {
    fn from(range: &Range<i64>) -> IndexInterval {
        IndexInterval {
            lo: range.start,
            hi: range.end,
        }
    }
}

impl IndexInterval {
    pub const ALL: IndexInterval = IndexInterval {
        lo: i64::MIN,
        hi: i64::MAX,
    };

    /// `None` leaves that end open.
    pub fn new(lo: Option<i64>, hi: Option<i64>) -> IndexInterval {
        IndexInterval {
            lo: lo.unwrap_or(i64::MIN),
            hi: hi.unwrap_or(i64::MAX),
        }
    }

    pub fn intersect(self, other: IndexInterval) -> IndexInterval {
        IndexInterval {
            lo: self.lo.max(other.lo),
            hi: self.hi.min(other.hi),
        }
    }

    pub fn hull(self, other: IndexInterval) -> IndexInterval {
        IndexInterval {
            lo: self.lo.min(other.lo),
            hi: self.hi.max(other.hi),
        }
    }

    pub fn is_empty(self) -> bool {
        self.lo >= self.hi
    }

    pub fn contains(self, other: IndexInterval) -> bool {
        self.lo <= other.lo && other.hi <= self.hi
    }

    /// With so many more indices at each end.
    pub fn widened(self, by: i64) -> IndexInterval {
        IndexInterval {
            lo: self.lo.saturating_sub(by),
            hi: self.hi.saturating_add(by),
        }
    }

    pub fn clip(self, range: Range<i64>) -> Range<i64> {
        self.lo.max(range.start)..self.hi.min(range.end)
    }

    /// The indices from which a read at `offset` lies in this. A fixed coordinate is checked where it is written.
    ///
    /// The read reaches an `end` from the index `ceil((end * over - plus) / times)` on. So `[2*x + 1]` stays in `0..10`
    /// for `x` in `0..5`.
    pub fn shifted(self, offset: Offset) -> IndexInterval {
        let Some([times, plus, over]) = offset.terms() else {
            return IndexInterval::ALL;
        };
        let first_to_reach = |end: i64| {
            let is_open = end == i64::MIN || end == i64::MAX;
            match end.checked_mul(over).and_then(|end| end.checked_sub(plus)) {
                Some(scaled) if !is_open => Integer::div_ceil(&scaled, &times),
                _ if end < 0 => i64::MIN,
                _ => i64::MAX,
            }
        };
        IndexInterval {
            lo: first_to_reach(self.lo),
            hi: first_to_reach(self.hi),
        }
    }

    /// The first or else the last of `coordinates`, if it lies outside this.
    pub fn end_outside(self, coordinates: &Range<i64>) -> Option<i64> {
        [coordinates.start, coordinates.end - 1]
            .into_iter()
            .find(|end| !(self.lo..self.hi).contains(end))
    }
}

/// The span that an expression has along one axis, if anything in it gives one. It may be empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct GivenSpan(Option<IndexInterval>);

impl GivenSpan {
    pub const NONE: GivenSpan = GivenSpan(None);

    pub fn of(indices: Range<i64>) -> GivenSpan {
        GivenSpan(Some(IndexInterval::from(&indices)))
    }

    pub fn indices(self) -> Option<Range<i64>> {
        self.0.map(|span| span.lo..span.hi)
    }

    /// The span that limits as much as both do.
    pub fn common(self, other: GivenSpan) -> GivenSpan {
        match (self.0, other.0) {
            (Some(a), Some(b)) => GivenSpan(Some(a.intersect(b))),
            (a, b) => GivenSpan(a.or(b)),
        }
    }

    /// The span that limits no more than either does.
    pub fn hull(self, other: GivenSpan) -> GivenSpan {
        match (self.0, other.0) {
            (Some(a), Some(b)) => GivenSpan(Some(a.hull(b))),
            _ => GivenSpan::NONE,
        }
    }

    /// Of `3..9`, `[2*x]` makes `2..5` and `[floor(x/2)]` makes `6..18`. What a subscript adds changes nothing.
    pub fn shifted(self, offset: Offset) -> GivenSpan {
        match offset {
            Offset::At(_) => GivenSpan::NONE,
            _ => GivenSpan(self.0.map(|span| span.shifted(offset.only_scale()))),
        }
    }
}
