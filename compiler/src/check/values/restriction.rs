//! What the ranges, the `zeros` and the `crop`s in an expression say of its points.
//!
//! `u[x = 1..5]` has the values of `u`, and `zeros(u)` those of 0, so they are the same nodes of the graph. They differ
//! only in the regions of the statements that use them. So a restriction goes with a value, and not with its node.

use std::collections::BTreeMap;
use std::ops::Range;

use super::axes::{DataAxes, IndexAxis};
use super::reach::{GivenSpan, IndexInterval};
use crate::program::{DataAxis, Offset, Offsets, PointSetId};
use crate::region::{AXES, Axis, by_axis};

/// Some coordinates on each axis, or `None` on an axis that is left open.
pub type AxisRanges = [Option<Range<i64>>; AXES];

pub const NO_RANGES: AxisRanges = [const { None }; AXES];

/// The same on the data axes. One that is left open has no entry.
pub type DataRanges = BTreeMap<DataAxis, Range<i64>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restriction {
    /// Where the ranges in the expression let it be read.
    pub ranges: AxisRanges,
    /// What the `zeros` and the `crop`s in it give.
    pub spans: [GivenSpan; AXES],
    pub data_ranges: DataRanges,
    /// The data axes and the point set that the `zeros` in it have.
    pub data: DataAxes,
    pub points: Option<PointSetId>,
}

static UNRESTRICTED: Restriction = Restriction::NONE;

fn common(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl Restriction {
    pub const NONE: Restriction = Restriction {
        ranges: NO_RANGES,
        spans: [GivenSpan::NONE; AXES],
        data_ranges: DataRanges::new(),
        data: DataAxes::NONE,
        points: None,
    };

    pub fn intersect(&self, other: &Restriction) -> Restriction {
        let mut data_ranges = self.data_ranges.clone();
        for (&axis, range) in &other.data_ranges {
            let known = data_ranges.entry(axis).or_insert(range.clone());
            *known = common(known, range);
        }
        Restriction {
            data_ranges,
            data: self.data.union(other.data),
            points: self.points.or(other.points),
            ranges: by_axis(|axis| match (&self.ranges[axis], &other.ranges[axis]) {
                (Some(a), Some(b)) => Some(common(a, b)),
                (a, b) => a.clone().or(b.clone()),
            }),
            spans: by_axis(|axis| self.spans[axis].common(other.spans[axis])),
        }
    }

    /// Of the expression taken at `offsets`, whose fixed coordinates lie in the ranges.
    pub fn shifted(&self, offsets: Offsets) -> Restriction {
        Restriction {
            ranges: by_axis(|axis| match (&self.ranges[axis], offsets.0[axis]) {
                (None, _) | (_, Offset::At(_)) => None,
                (Some(range), offset) => {
                    let shifted = IndexInterval::from(range).shifted(offset);
                    Some(shifted.lo..shifted.hi)
                }
            }),
            spans: by_axis(|axis| self.spans[axis].shifted(offsets.0[axis])),
            ..self.clone()
        }
    }

    pub fn range(&self, axis: IndexAxis) -> Option<&Range<i64>> {
        match axis {
            IndexAxis::Grid(axis) => self.ranges[axis].as_ref(),
            IndexAxis::Data(axis) => self.data_ranges.get(&axis),
        }
    }

    pub fn set_range(&mut self, axis: IndexAxis, range: Range<i64>) {
        match axis {
            IndexAxis::Grid(axis) => self.ranges[axis] = Some(range),
            IndexAxis::Data(axis) => {
                self.data_ranges.insert(axis, range);
            }
        }
    }

    /// Drops all that it says of an axis.
    pub fn forget(&mut self, axis: IndexAxis) {
        match axis {
            IndexAxis::Grid(axis) => {
                self.ranges[axis] = None;
                self.spans[axis] = GivenSpan::NONE;
            }
            IndexAxis::Data(axis) => {
                self.data_ranges.remove(&axis);
                self.data = self.data.without(DataAxes::of(axis));
            }
        }
    }

    /// Whether it makes an expression depend on the axis.
    pub fn limits(&self, axis: Axis) -> bool {
        self.ranges[axis].is_some() || self.spans[axis] != GivenSpan::NONE
    }
}

/// One of the [`Restrictions`], counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RestrictionId(u32);

impl RestrictionId {
    pub const NONE: RestrictionId = RestrictionId(0);
}

/// Keeps restrictions out of line, so that a value stays small.
#[derive(Default)]
pub struct Restrictions(Vec<Restriction>);

impl Restrictions {
    pub fn get(&self, id: RestrictionId) -> &Restriction {
        match id {
            RestrictionId::NONE => &UNRESTRICTED,
            RestrictionId(number) => &self.0[number as usize - 1],
        }
    }

    pub fn add(&mut self, restriction: Restriction) -> RestrictionId {
        if restriction == Restriction::NONE {
            return RestrictionId::NONE;
        }
        self.0.push(restriction);
        RestrictionId(self.0.len() as u32)
    }

    pub fn intersect(&mut self, a: RestrictionId, b: RestrictionId) -> RestrictionId {
        match (a, b) {
            (RestrictionId::NONE, other) | (other, RestrictionId::NONE) => other,
            _ if self.get(a) == self.get(b) => a,
            _ => self.add(self.get(a).intersect(self.get(b))),
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}
