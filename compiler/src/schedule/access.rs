//! Which places of a buffer a sweep touches, in the terms that tiling needs: a ghost cell counts as the point that it
//! mirrors, and a stored value outside its grid as the edge point that owns it.

use super::handles::Slot;
use crate::places::{Lattice, divided_up};
use crate::program::{Beyond, Boundary, Offset, Offsets};
use crate::region::{AXES, Axis, Point, Region};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub slot: Slot,
    pub writes: bool,
    /// The least and the greatest distance from the place of a computed point to that of a touched one.
    pub least: Point,
    pub greatest: Point,
    pub touched: Region,
    /// The axes on which those distances may go round a periodic seam.
    pub wraps: [bool; AXES],
}

/// A buffer as a sweep meets it.
pub(super) struct Touched {
    pub slot: Slot,
    pub axes: [bool; AXES],
    pub lattice: Lattice,
    pub rules: [Boundary; AXES],
    /// The places after which a periodic axis starts again.
    pub period: Point,
}

impl Touched {
    /// The places that a read of `index` needs. Those across a periodic seam lie outside the period.
    fn places(&self, axis: Axis, index: i64) -> [i64; 2] {
        let (rule, edge) = (self.rules[axis], self.lattice.place(axis, index));
        let source = rule
            .at(index, self.lattice.size[axis])
            .and_then(Beyond::point)
            .filter(|&source| source != index);
        let across = if rule.is_periodic() {
            index.signum() * self.period[axis]
        } else {
            0
        };
        // A rank keeps ghost cells beside the edge point, so it needs that too.
        [
            edge,
            source.map_or(edge, |source| self.lattice.place(axis, source) + across),
        ]
    }
}

/// The indices of `lo..hi` at which the distance to what they read can be least or greatest. Elsewhere neither the
/// computed point nor the read one is near an edge, and the distance changes evenly from one period of `offset` to the next.
fn critical(
    offset: Offset,
    [lo, hi]: [i64; 2],
    own_size: i64,
    read_size: i64,
) -> impl Iterator<Item = i64> {
    let (first_inside, end_inside, period) = match offset.terms() {
        Some([times, plus, over]) => {
            let first_to_reach = |index: i64| divided_up(index * over - plus, times).clamp(lo, hi);
            (first_to_reach(0), first_to_reach(read_size), over)
        }
        None => (lo, hi, 1),
    };
    let round = move |turn: i64| (turn - period).max(lo)..(turn + period).min(hi);
    (lo..first_inside).chain(end_inside..hi).chain(
        [first_inside, end_inside, 0, own_size]
            .into_iter()
            .flat_map(round),
    )
}

impl Access {
    /// Of a sweep over `region` of the points `own`.
    pub(super) fn of(
        buffer: &Touched,
        offsets: Offsets,
        writes: bool,
        region: &Region,
        own: &Lattice,
    ) -> Access {
        let (slot, touched) = (buffer.slot, own.places(region));
        let mut access = Access {
            slot,
            writes,
            least: [0; AXES],
            greatest: [0; AXES],
            touched,
            wraps: [false; AXES],
        };
        let widened = |(least, greatest): (i64, i64), new: i64| (least.min(new), greatest.max(new));
        for axis in Axis::all().filter(|&axis| buffer.axes[axis]) {
            let (offset, period) = (offsets.0[axis], buffer.period[axis]);
            let (mut distances, mut places) = ((i64::MAX, i64::MIN), (i64::MAX, i64::MIN));
            for index in critical(
                offset,
                [region.lo[axis], region.hi[axis]],
                own.size[axis],
                buffer.lattice.size[axis],
            ) {
                for place in buffer.places(axis, offset.of(index)) {
                    (distances, places) = (
                        widened(distances, place - own.place(axis, index)),
                        widened(places, place),
                    );
                }
            }
            (access.least[axis], access.greatest[axis]) = distances;
            access.wraps[axis] = places.0 < 0 || places.1 >= period;
            (access.touched.lo[axis], access.touched.hi[axis]) = if access.wraps[axis] {
                (0, period)
            } else {
                (places.0, places.1 + 1)
            };
        }
        access
    }

    /// Widens this access to cover another one too.
    pub fn absorb(&mut self, other: &Access) {
        self.touched = self.touched.hull(&other.touched);
        for axis in Axis::all() {
            self.least[axis] = self.least[axis].min(other.least[axis]);
            self.greatest[axis] = self.greatest[axis].max(other.greatest[axis]);
            self.wraps[axis] |= other.wraps[axis];
        }
    }
}

/// One read and one write for each slot.
pub(super) fn merged(mut accesses: Vec<Access>) -> Vec<Access> {
    accesses.sort_by_key(|access| (access.slot, access.writes));
    accesses.dedup_by(|later, kept| {
        let same = (later.slot, later.writes) == (kept.slot, kept.writes);
        if same {
            kept.absorb(later);
        }
        same
    });
    accesses
}
