//! Where a read may land, seen from the plane that an `along` block is at.

use std::cmp::Ordering;

use crate::program::{Boundary, Direction, Mode, Offset, Offsets};
use crate::region::{AXES, Axis, Point, Region, by_axis};

/// The least and the greatest distance from a computed point to a point whose value it reads. A ghost cell counts as
/// the point that it mirrors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reach {
    least: Point,
    greatest: Point,
}

impl Reach {
    /// Of a read from `region` of a field that has this size and these boundaries.
    pub fn of(offsets: Offsets, region: &Region, size: Point, rules: &[Boundary; AXES]) -> Reach {
        let read = offsets.reach(region);
        let spans = by_axis(|axis| {
            let mirrors =
                |mode: Option<Mode>| mode.is_some_and(|mode| !matches!(mode, Mode::Constant(_)));
            let is_folded = read.lo[axis] < 0 && mirrors(rules[axis].low)
                || read.hi[axis] > size[axis] && mirrors(rules[axis].high);
            let onto = |lo: i64, hi: i64| (lo - (region.hi[axis] - 1), hi - 1 - region.lo[axis]);
            match offsets.0[axis] {
                Offset::By(by) if !is_folded => (by.into(), by.into()),
                // Folding a read back never takes it further from a point of the field.
                Offset::By(by) if !rules[axis].is_periodic() && region.hi[axis] <= size[axis] => {
                    (-i64::from(by.abs()), by.abs().into())
                }
                _ if is_folded => onto(0, size[axis]),
                _ => onto(read.lo[axis], read.hi[axis]),
            }
        });
        Reach {
            least: spans.map(|span| span.0),
            greatest: spans.map(|span| span.1),
        }
    }

    pub fn moves_along(&self, axis: Axis) -> bool {
        (self.least[axis], self.greatest[axis]) != (0, 0)
    }

    pub fn furthest(&self, axis: Axis) -> i64 {
        self.greatest[axis].max(-self.least[axis])
    }

    pub fn may_be_in_plane(&self, axes: &[Direction]) -> bool {
        axes.iter()
            .all(|own| (self.least[own.axis]..=self.greatest[own.axis]).contains(&0))
    }

    pub fn may_leave_plane(&self, axes: &[Direction]) -> bool {
        axes.iter().any(|own| self.moves_along(own.axis))
    }

    /// Whether it may read another point of the same plane.
    pub fn is_sideways(&self, axes: &[Direction]) -> bool {
        let is_free = |&axis: &Axis| axes.iter().all(|own| own.axis != axis);
        self.may_be_in_plane(axes)
            && Axis::all()
                .filter(is_free)
                .any(|axis| self.moves_along(axis))
    }

    /// The distances at which a linear function of them is least or greatest, among those with the same signs.
    pub fn corners(&self) -> impl Iterator<Item = Point> + use<> {
        let [z, y, x] = by_axis(|axis| {
            let (least, greatest) = (self.least[axis], self.greatest[axis]);
            let mut values = [least, -1, 0, 1, greatest]
                .map(|value| value.clamp(least, greatest))
                .to_vec();
            values.dedup();
            values
        });
        let (y, x) = (&y, &x);
        let all = z.iter().flat_map(|&z| {
            y.iter()
                .flat_map(move |&y| x.iter().map(move |&x| [z, y, x]))
        });
        all.collect::<Vec<_>>().into_iter()
    }
}

/// Whether the plane at this distance comes before the present one (`Less`) or after it.
pub fn plane_at(distance: Point, axes: &[Direction]) -> Ordering {
    axes.iter()
        .map(|own| (own.sign() * distance[own.axis]).cmp(&0))
        .fold(Ordering::Equal, Ordering::then)
}
