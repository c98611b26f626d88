//! Which places of a buffer a sweep touches, in the terms that tiling needs: a ghost cell counts as the point that it
//! mirrors, and a stored value outside its grid as the edge point that owns it.

use std::ops::Range;

use super::handles::Slot;
use crate::places::{Lattice, divided_up};
use crate::program::{Beyond, Boundary, Offset, Offsets};
use crate::region::{AXES, Axis, Point, Region};

/// All the reads, or all the writes, of one slot by one sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub slot: Slot,
    pub writes: bool,
    /// The least and the greatest distance from the place of a computed point to that of a touched one.
    pub least: Point,
    pub greatest: Point,
    /// The hull of the touched places. It has all of an axis on which the access wraps.
    pub touched: Region,
    /// The axes on which those distances may go round a periodic seam.
    pub wraps: [bool; AXES],
}

/// A buffer as a sweep meets it.
pub(crate) struct Touched {
    pub slot: Slot,
    /// Those along which it varies.
    pub axes: [bool; AXES],
    pub lattice: Lattice,
    pub rules: [Boundary; AXES],
    /// The places after which a periodic axis starts again.
    pub period: Point,
}

impl Touched {
    /// The places that a read of `index` needs. Those across a periodic seam lie outside the period.
    fn places(&self, axis: Axis, index: i64) -> [i64; 2] {
        let span = self.lattice.span.along(axis);
        let nearest = self.lattice.place(axis, index);
        let rule = self.rules[axis];
        let source = match rule.at(index, span.clone()).and_then(Beyond::point) {
            Some(source) if source != index => source,
            _ => return [nearest; 2],
        };
        // So far out the pattern has turned round, and a range of indices may mirror more than its two ends do.
        let size = span.end - span.start;
        if !rule.is_periodic() && (index < span.start - size || index >= span.end + size) {
            return [span.start, span.end].map(|end| self.lattice.place(axis, end));
        }
        let mut mirrored = self.lattice.place(axis, source);
        if rule.is_periodic() {
            mirrored += (index - source).signum() * self.period[axis];
        }
        // A rank keeps ghost cells beside the edge point, so it needs that too.
        [nearest, mirrored]
    }
}

/// The indices of `lo..hi` at which the distance to what they read can be least or greatest.
///
/// They are those that read outside the buffer, and those within one period of `offset` of where reads enter or leave it
/// or of an edge of the computed span. Between these, the distance changes evenly from one period to the next. So for
/// `u[x-2]` on `0..100` it is enough to look at 0, 1, 2 and 99.
fn critical_indices(
    offset: Offset,
    [lo, hi]: [i64; 2],
    computed: Range<i64>,
    read: Range<i64>,
) -> impl Iterator<Item = i64> {
    let (first_inside, end_inside, period) = match offset.terms() {
        Some([times, plus, over]) => {
            let first_to_reach = |index: i64| divided_up(index * over - plus, times).clamp(lo, hi);
            (first_to_reach(read.start), first_to_reach(read.end), over)
        }
        None => (lo, hi, 1),
    };
    let outside = (lo..first_inside).chain(end_inside..hi);
    let bends = [first_inside, end_inside, computed.start, computed.end].into_iter();
    outside.chain(bends.flat_map(move |bend| (bend - period).max(lo)..(bend + period).min(hi)))
}

impl Access {
    /// Of one load or store, by a sweep over `region` of the `computed` lattice.
    pub(crate) fn of(
        buffer: &Touched,
        offsets: Offsets,
        writes: bool,
        region: &Region,
        computed: &Lattice,
    ) -> Access {
        let mut access = Access {
            slot: buffer.slot,
            writes,
            least: [0; AXES],
            greatest: [0; AXES],
            touched: computed.places(region),
            wraps: [false; AXES],
        };
        for axis in Axis::all().filter(|&axis| buffer.axes[axis]) {
            let offset = offsets.0[axis];
            let indices = critical_indices(
                offset,
                [region.lo[axis], region.hi[axis]],
                computed.span.along(axis),
                buffer.lattice.span.along(axis),
            );
            access.least[axis] = i64::MAX;
            access.greatest[axis] = i64::MIN;
            let mut first_place = i64::MAX;
            let mut last_place = i64::MIN;
            for index in indices {
                for place in buffer.places(axis, offset.of(index)) {
                    let distance = place - computed.place(axis, index);
                    access.least[axis] = access.least[axis].min(distance);
                    access.greatest[axis] = access.greatest[axis].max(distance);
                    first_place = first_place.min(place);
                    last_place = last_place.max(place);
                }
            }
            if first_place < 0 || last_place >= buffer.period[axis] {
                access.wraps[axis] = true;
                first_place = 0;
                last_place = buffer.period[axis] - 1;
            }
            access.touched.lo[axis] = first_place;
            access.touched.hi[axis] = last_place + 1;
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
pub(crate) fn merged(mut accesses: Vec<Access>) -> Vec<Access> {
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
