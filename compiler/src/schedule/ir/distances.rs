//! Where a read may land, seen from the plane that an ordered block is at.

use std::cmp::Ordering;

use crate::program::{Boundary, Direction, Mode, Offset, Offsets};
use crate::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};

/// The least and the greatest distance from a computed point to a point whose value it reads. A ghost cell counts as
/// the point that it mirrors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReadDistances {
    least: Point,
    greatest: Point,
}

impl ReadDistances {
    /// Of a read from `region` of a field that has this span and these boundaries.
    pub fn of(
        offsets: Offsets,
        region: &Region,
        span: &Region,
        rules: &[Boundary; AXES],
    ) -> ReadDistances {
        let read = offsets.reach(region);
        let mirrors =
            |mode: Option<Mode>| mode.is_some_and(|mode| !matches!(mode, Mode::Constant(_)));
        let mut least = [0; AXES];
        let mut greatest = [0; AXES];
        for axis in Axis::all() {
            // Whether the read leaves the field, and the boundary sends it back inside.
            let is_folded = read.lo[axis] < span.lo[axis] && mirrors(rules[axis].low)
                || read.hi[axis] > span.hi[axis] && mirrors(rules[axis].high);
            let is_on_the_field =
                span.lo[axis] <= region.lo[axis] && region.hi[axis] <= span.hi[axis];
            // From any point of the region to any in `lo..hi`.
            let onto = |lo: i64, hi: i64| (lo - (region.hi[axis] - 1), hi - 1 - region.lo[axis]);
            (least[axis], greatest[axis]) = match offsets.0[axis] {
                Offset::By(by) if !is_folded => (by.into(), by.into()),
                // Folding a read back never takes it further from a point of the field.
                Offset::By(by) if !rules[axis].is_periodic() && is_on_the_field => {
                    (-i64::from(by.abs()), by.abs().into())
                }
                _ if is_folded => onto(span.lo[axis], span.hi[axis]),
                _ => onto(read.lo[axis], read.hi[axis]),
            };
        }
        ReadDistances { least, greatest }
    }

    fn moves_along(&self, axis: Axis) -> bool {
        self.least[axis] != 0 || self.greatest[axis] != 0
    }

    pub fn furthest(&self, axis: Axis) -> i64 {
        self.greatest[axis].max(-self.least[axis])
    }

    pub fn may_be_in_plane(&self, axes: &[Direction]) -> bool {
        axes.iter()
            .all(|way| self.least[way.axis] <= 0 && 0 <= self.greatest[way.axis])
    }

    pub fn may_leave_plane(&self, axes: &[Direction]) -> bool {
        axes.iter().any(|way| self.moves_along(way.axis))
    }

    /// Whether it may read another point of the same plane.
    pub fn is_sideways(&self, axes: &[Direction]) -> bool {
        let is_in_plane = |axis: Axis| axes.iter().all(|way| way.axis != axis);
        self.may_be_in_plane(axes)
            && Axis::all().any(|axis| is_in_plane(axis) && self.moves_along(axis))
    }

    /// The distances at which a linear function of them is least or greatest, among those with the same signs.
    ///
    /// The signs decide which of two points comes first. So `-3..=2` gives -3, -1, 0, 1 and 2.
    pub fn corners(&self) -> Vec<Point> {
        let values = by_axis(|axis| {
            let least = self.least[axis];
            let greatest = self.greatest[axis];
            let ends = [least, -1, 0, 1, greatest];
            let mut values = ends.map(|value| value.clamp(least, greatest)).to_vec();
            values.dedup();
            values
        });
        let mut corners = Vec::new();
        for &z in &values[Z] {
            for &y in &values[Y] {
                for &x in &values[X] {
                    corners.push([z, y, x]);
                }
            }
        }
        corners
    }
}

/// Whether the plane at this distance comes before the present one (`Less`) or after it.
pub fn plane_at(distance: Point, axes: &[Direction]) -> Ordering {
    axes.iter()
        .map(|way| (way.sign() * distance[way.axis]).cmp(&0))
        .fold(Ordering::Equal, Ordering::then)
}
