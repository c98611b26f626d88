//! How far the reads of an expression lie from the point being computed, and where its ranges let it be read.

use std::ops::Range;

use crate::program::{Offset, Offsets};
use crate::region::{AXES, Axis, by_axis};

/// Along one axis, the least offset of the reads that matter at the low end, and the greatest of those that matter at
/// the high end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub least: Option<i16>,
    pub most: Option<i16>,
}

impl Reach {
    pub const HERE: Reach = Reach { least: Some(0), most: Some(0) };

    pub fn is_empty(self) -> bool {
        self.least.or(self.most).is_none()
    }

    /// Of the reads of both.
    pub fn join(self, other: Reach) -> Reach {
        let least = self.least.into_iter().chain(other.least).min();
        Reach { least, most: self.most.max(other.most) }
    }

    /// As far as each of the two reaches.
    pub fn meet(self, other: Reach) -> Reach {
        Reach { least: self.least.zip(other.least).map(|(a, b)| a.max(b)), most: self.most.min(other.most) }
    }

    pub fn shifted(self, offset: Offset) -> Reach {
        let Offset::By(by) = offset else { return Reach::default() };
        let [least, most] = [self.least, self.most].map(|end| end.map(|end| end + by as i16));
        Reach { least, most }
    }

    pub fn farthest(self) -> i64 {
        self.least.into_iter().chain(self.most).map(i16::abs).max().unwrap_or(0).into()
    }

    /// How many points at each end of the axis would read beyond it.
    pub fn margins(self) -> [i64; 2] {
        [self.least.map(|least| -least), self.most].map(|margin| margin.unwrap_or(0).max(0).into())
    }

    /// The first end of `coordinates` from which a read leaves `allowed`, and where that read lies.
    pub fn escape(self, coordinates: &Range<i64>, allowed: Range<i64>) -> Option<(i64, i64)> {
        let read = |from: i64, by: Option<i16>| by.map(|by| (from, from + i64::from(by)));
        let low = read(coordinates.start, self.least).filter(|(_, read)| *read < allowed.start);
        low.or(read(coordinates.end - 1, self.most).filter(|(_, read)| *read >= allowed.end))
    }
}

/// The coordinates at which the ranges in an expression, as in `e[x = a..b]`, let it be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Window(pub [Option<Range<i64>>; AXES]);

impl Window {
    pub const OPEN: Window = Window([None, None, None]);

    pub fn intersect(&self, other: &Window) -> Window {
        Window(by_axis(|axis| match (&self.0[axis], &other.0[axis]) {
            (Some(a), Some(b)) => Some(a.start.max(b.start)..a.end.min(b.end)),
            (a, b) => a.clone().or(b.clone()),
        }))
    }

    /// Of the expression taken at `offsets`, whose fixed coordinates lie in the window.
    pub fn shifted(&self, offsets: Offsets) -> Window {
        Window(by_axis(|axis| match (&self.0[axis], offsets.0[axis]) {
            (Some(range), Offset::By(by)) => Some(range.start - i64::from(by)..range.end - i64::from(by)),
            _ => None,
        }))
    }

    pub fn limits(&self, axis: Axis) -> bool {
        self.0[axis].is_some()
    }
}
