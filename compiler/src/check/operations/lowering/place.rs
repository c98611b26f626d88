//! Where a part of an expression is taken, seen from the point and the layer being computed.

use std::collections::BTreeMap;

use super::writer::{Writer, whole};
use crate::check::errors::CheckResult;
use crate::check::operations::bounds::Interval;
use crate::check::values::{IndexAxis, IndexInterval, NodeSummary, Value};
use crate::program::{DataAxis, Leaf, NodeId, Offset, Offsets, Op, Scale};
use crate::region::{AXES, Axis, Region, by_axis};

/// Stands for an open end, and leaves room to add offsets and to multiply by a factor.
const FAR: i64 = 1 << 56;
const ANYWHERE: IndexInterval = IndexInterval { lo: -FAR, hi: FAR };

/// The whole index `base + by`. Neighbours differ only in `by`, so that their lookups can share what comes of `base`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WholeIndex {
    pub base: NodeId,
    pub by: i64,
    /// Holds `base` wherever the value is used and no check fails. It is not empty, and no end is open.
    pub range: IndexInterval,
    /// The same for `base` minus the coordinate of the point being computed.
    pub distance: IndexInterval,
}

/// The whole numbers in an interval whose ends are whole.
pub fn whole_numbers(Interval { least, most }: Interval) -> IndexInterval {
    IndexInterval {
        lo: (least as i64).clamp(-FAR, FAR),
        hi: (most as i64).clamp(-FAR, FAR) + 1,
    }
}

pub fn width(interval: IndexInterval) -> i64 {
    interval.hi - interval.lo
}

pub fn moved(interval: IndexInterval, by: i64) -> IndexInterval {
    IndexInterval {
        lo: interval.lo + by,
        hi: interval.hi + by,
    }
}

/// The indices that are read at `offset` from those of an interval.
fn reached(interval: IndexInterval, offset: Offset) -> IndexInterval {
    IndexInterval {
        lo: offset.of(interval.lo).clamp(-FAR, FAR),
        hi: offset.of(interval.hi - 1).clamp(-FAR, FAR) + 1,
    }
}

impl WholeIndex {
    pub fn constant(writer: &mut Writer<'_>, index: i64) -> WholeIndex {
        WholeIndex {
            base: writer.node(whole(index)),
            by: 0,
            range: IndexInterval::from(&(index..index + 1)),
            distance: ANYWHERE,
        }
    }

    fn coordinate(writer: &mut Writer<'_>, axis: Axis, region: &Region) -> WholeIndex {
        let summary = NodeSummary::of_coordinate(axis);
        WholeIndex {
            base: writer.draft.terms.add_leaf(Leaf::Coordinate(axis), summary),
            by: 0,
            range: IndexInterval::from(&region.along(axis)),
            distance: IndexInterval::from(&(0..1)),
        }
    }

    /// The indices that it may be.
    pub fn reach(self) -> IndexInterval {
        moved(self.range, self.by)
    }

    /// Its value minus `origin`.
    pub fn counted_from(self, writer: &mut Writer<'_>, origin: i64) -> CheckResult<Value> {
        let base = writer.value(self.base);
        writer.plus(base, self.by - origin)
    }

    /// The index that is read at `offset` from this one.
    pub fn then(self, writer: &mut Writer<'_>, offset: Offset) -> CheckResult<WholeIndex> {
        let Scale { times, plus, over } = match offset {
            Offset::By(by) => {
                return Ok(WholeIndex {
                    by: self.by + i64::from(by),
                    ..self
                });
            }
            Offset::At(fixed) => return Ok(WholeIndex::constant(writer, fixed)),
            Offset::Scaled(scale) => scale,
        };
        let index = self.counted_from(writer, 0)?;
        let scaled = if over == 1 {
            let product = writer.apply(Op::Mul, &[index, whole(times.into())])?;
            writer.plus(product, plus.into())?
        } else {
            let sum = writer.plus(index, plus.into())?;
            let quotient = writer.apply(Op::Div, &[sum, whole(over.into())])?;
            writer.apply(Op::Floor, &[quotient])?
        };
        Ok(WholeIndex {
            base: writer.node(scaled),
            by: 0,
            range: reached(self.reach(), offset),
            distance: ANYWHERE,
        })
    }
}

/// Along one axis of the grid.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Position {
    /// One that a shift can say.
    Offset(Offset),
    Computed(WholeIndex),
}

impl Position {
    const HERE: Position = Position::Offset(Offset::By(0));

    /// The indices that it may be while `region` is computed.
    pub fn reach(self, axis: Axis, region: &Region) -> IndexInterval {
        match self {
            Position::Offset(offset) => reached(IndexInterval::from(&region.along(axis)), offset),
            Position::Computed(index) => index.reach(),
        }
    }

    pub fn as_index(
        self,
        writer: &mut Writer<'_>,
        axis: Axis,
        region: &Region,
    ) -> CheckResult<WholeIndex> {
        match self {
            Position::Offset(offset) => {
                WholeIndex::coordinate(writer, axis, region).then(writer, offset)
            }
            Position::Computed(index) => Ok(index),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub grid: [Position; AXES],
    /// A data axis that has no entry is taken at the present layer.
    pub data: BTreeMap<DataAxis, WholeIndex>,
}

impl Place {
    pub const HERE: Place = Place {
        grid: [Position::HERE; AXES],
        data: BTreeMap::new(),
    };

    /// `None` if it has a computed index.
    pub fn as_offsets(&self) -> Option<Offsets> {
        let [z, y, x] = self.grid.map(|position| match position {
            Position::Offset(offset) => Some(offset),
            Position::Computed(_) => None,
        });
        self.data.is_empty().then_some(Offsets([z?, y?, x?]))
    }

    /// Without the axes along which a node does not vary.
    pub fn as_seen_by(&self, summary: &NodeSummary) -> Place {
        let mut data = self.data.clone();
        data.retain(|&axis, _| summary.data.contains(axis));
        let grid = by_axis(|axis| {
            if summary.along[axis].varies() {
                self.grid[axis]
            } else {
                Position::HERE
            }
        });
        Place { grid, data }
    }

    pub fn with(&self, axis: IndexAxis, index: WholeIndex) -> Place {
        let mut place = self.clone();
        match axis {
            IndexAxis::Grid(axis) => place.grid[axis] = Position::Computed(index),
            IndexAxis::Data(axis) => {
                place.data.insert(axis, index);
            }
        }
        place
    }

    /// Where the operand of a shift is taken, when the shift is taken here.
    pub fn then(
        &self,
        writer: &mut Writer<'_>,
        inner: Offsets,
        region: &Region,
    ) -> CheckResult<Place> {
        let mut place = self.clone();
        for axis in Axis::all() {
            let inner = inner.0[axis];
            let composed = match (self.grid[axis], inner) {
                (_, Offset::At(_)) => Some(inner),
                (Position::Offset(outer), _) => outer.try_then(inner),
                (Position::Computed(_), _) => None,
            };
            place.grid[axis] = match composed {
                Some(offset) => Position::Offset(offset),
                None => Position::Computed(
                    self.grid[axis]
                        .as_index(writer, axis, region)?
                        .then(writer, inner)?,
                ),
            };
        }
        Ok(place)
    }
}
