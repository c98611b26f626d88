//! How far the reads of an expression lie from the point being computed, and where they and its ranges let it be read.

use std::ops::Range;

use num_integer::Integer;

use super::limits::MAX_TOTAL_SCALE;
use crate::program::{Offset, Offsets, Scale};
use crate::region::{AXES, Axis, by_axis};

/// One point, in the fixed-point numbers of a [`Reach`].
const POINT: i64 = 1 << 32;

/// Along one axis, how far reads lie from where their factors and divisors alone would put them, each in the points of
/// its own field. Where reads differ in scale, these are bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reach {
    least: i64,
    most: i64,
    /// The least and the greatest distance that a read moves from one point to the next.
    slopes: [i64; 2],
}

impl Reach {
    pub const HERE: Reach = Reach {
        least: 0,
        most: 0,
        slopes: [POINT; 2],
    };

    /// Of the reads of both.
    pub fn join(self, other: Reach) -> Reach {
        let slopes = [
            self.slopes[0].min(other.slopes[0]),
            self.slopes[1].max(other.slopes[1]),
        ];
        Reach {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            slopes,
        }
    }

    /// `None` at a fixed coordinate.
    pub fn shifted(self, offset: Offset) -> Option<Reach> {
        let [times, plus, over] = offset.terms()?;
        let [a, b] = self.slopes.map(|slope| slope.saturating_mul(plus) / over);
        Some(Reach {
            least: self.least.saturating_add(a.min(b)),
            most: self.most.saturating_add(a.max(b)),
            slopes: self.slopes.map(|slope| slope * times / over),
        })
    }

    pub fn farthest(self) -> i64 {
        self.least
            .unsigned_abs()
            .max(self.most.unsigned_abs())
            .div_ceil(POINT as u64) as i64
    }

    pub fn is_scaled_too_far(self) -> bool {
        self.slopes[0] < POINT / MAX_TOTAL_SCALE || self.slopes[1] > POINT * MAX_TOTAL_SCALE
    }
}

/// The indices `lo..hi` of one axis. An open end is the least or the greatest `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval {
    pub lo: i64,
    pub hi: i64,
}

impl Default for Interval {
    fn default() -> Interval {
        Interval::ALL
    }
}

impl Interval {
    pub const ALL: Interval = Interval {
        lo: i64::MIN,
        hi: i64::MAX,
    };

    /// `None` leaves that end open.
    pub fn new(lo: Option<i64>, hi: Option<i64>) -> Interval {
        Interval {
            lo: lo.unwrap_or(i64::MIN),
            hi: hi.unwrap_or(i64::MAX),
        }
    }

    pub fn intersect(self, other: Interval) -> Interval {
        Interval {
            lo: self.lo.max(other.lo),
            hi: self.hi.min(other.hi),
        }
    }

    pub fn hull(self, other: Interval) -> Interval {
        Interval {
            lo: self.lo.min(other.lo),
            hi: self.hi.max(other.hi),
        }
    }

    pub fn clip(self, range: Range<i64>) -> Range<i64> {
        self.lo.max(range.start)..self.hi.min(range.end)
    }

    /// The indices from which a read at `offset` lies in this. A fixed coordinate is checked where it is written.
    pub fn shifted(self, offset: Offset) -> Interval {
        let Some([times, plus, over]) = offset.terms() else {
            return Interval::ALL;
        };
        let first_to_reach = |end: i64| match end
            .checked_mul(over)
            .and_then(|scaled| scaled.checked_sub(plus))
        {
            Some(scaled) if end != i64::MIN && end != i64::MAX => {
                Integer::div_ceil(&scaled, &times)
            }
            _ if end < 0 => i64::MIN,
            _ => i64::MAX,
        };
        Interval {
            lo: first_to_reach(self.lo),
            hi: first_to_reach(self.hi),
        }
    }

    /// The first end of `coordinates` that lies outside.
    pub fn escape(self, coordinates: &Range<i64>) -> Option<i64> {
        [coordinates.start, coordinates.end - 1]
            .into_iter()
            .find(|end| !(self.lo..self.hi).contains(end))
    }
}

/// The size that an expression has along one axis, if anything in it gives one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Size(pub Option<i64>);

impl Size {
    pub fn least(self, other: Size) -> Size {
        Size(self.0.into_iter().chain(other.0).min())
    }

    /// The size that limits no more than either does.
    pub fn greatest(self, other: Size) -> Size {
        Size(self.0.zip(other.0).map(|(a, b)| a.max(b)))
    }

    pub fn shifted(self, offset: Offset) -> Size {
        match offset {
            Offset::By(_) => self,
            Offset::At(_) => Size(None),
            Offset::Scaled(Scale { times, over, .. }) => {
                Size(self.0.map(|size| {
                    Integer::div_ceil(&size.saturating_mul(over.into()), &times.into())
                }))
            }
        }
    }
}

/// What is known of an expression but leaves no trace in the graph.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// The coordinates at which the ranges in it, as in `e[x = a..b]`, let it be read.
    pub ranges: [Option<Range<i64>>; AXES],
    /// What the `zeros` in it give.
    pub sizes: [Size; AXES],
}

impl Window {
    pub const OPEN: Window = Window {
        ranges: [None, None, None],
        sizes: [Size(None); AXES],
    };

    pub fn intersect(&self, other: &Window) -> Window {
        let ranges = by_axis(|axis| match (&self.ranges[axis], &other.ranges[axis]) {
            (Some(a), Some(b)) => Some(a.start.max(b.start)..a.end.min(b.end)),
            (a, b) => a.clone().or(b.clone()),
        });
        Window {
            ranges,
            sizes: by_axis(|axis| self.sizes[axis].least(other.sizes[axis])),
        }
    }

    /// Of the expression taken at `offsets`, whose fixed coordinates lie in the window.
    pub fn shifted(&self, offsets: Offsets) -> Window {
        let ranges = by_axis(|axis| {
            let range = self.ranges[axis]
                .as_ref()
                .filter(|_| !matches!(offsets.0[axis], Offset::At(_)))?;
            let Interval { lo, hi } = Interval {
                lo: range.start,
                hi: range.end,
            }
            .shifted(offsets.0[axis]);
            Some(lo..hi)
        });
        Window {
            ranges,
            sizes: by_axis(|axis| self.sizes[axis].shifted(offsets.0[axis])),
        }
    }

    /// Whether it makes an expression depend on the axis.
    pub fn limits(&self, axis: Axis) -> bool {
        self.ranges[axis].is_some() || self.sizes[axis].0.is_some()
    }
}
