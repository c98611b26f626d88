//! Which points of a buffer a sweep touches, in the terms that tiling needs: a ghost cell counts as the point that it
//! mirrors, and a stored value outside the grid as the edge point that owns it.

use super::ghosts::{Ghosts, overhang};
use super::handles::Slot;
use crate::program::{Beyond, Offset, Offsets};
use crate::region::{AXES, Axis, Point, Region, by_axis};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub slot: Slot,
    pub writes: bool,
    /// The least and the greatest distance from a computed point to a touched one.
    pub least: Point,
    pub greatest: Point,
    pub touched: Region,
    /// The axes on which those distances may go round a periodic seam.
    pub wraps: [bool; AXES],
}

pub fn owners(region: &Region, grid: &Region) -> Region {
    Region {
        lo: by_axis(|axis| region.lo[axis].clamp(0, grid.hi[axis] - 1)),
        hi: by_axis(|axis| region.hi[axis].clamp(1, grid.hi[axis])),
    }
}

impl Access {
    pub(super) fn pointwise(slot: Slot, writes: bool, region: &Region, grid: &Region) -> Access {
        let touched = owners(region, grid);
        Access { slot, writes, least: [0; AXES], greatest: [0; AXES], touched, wraps: [false; AXES] }
    }

    pub(super) fn read(slot: Slot, offsets: Offsets, region: &Region, grid: &Region, ghosts: &Ghosts) -> Access {
        let mut access = Access::pointwise(slot, false, region, grid);
        let own = access.touched;
        let (sweep_beyond, read_beyond) = (overhang(region, grid), overhang(&offsets.reach(region), grid));
        for axis in Axis::all() {
            let size = grid.hi[axis];
            let (least, greatest) = match offsets.0[axis] {
                Offset::At(fixed) => {
                    let source = ghosts.rules[axis].at(fixed, size).and_then(Beyond::point);
                    let fixed = source.unwrap_or(fixed.clamp(0, size - 1));
                    (access.touched.lo[axis], access.touched.hi[axis]) = (fixed, fixed + 1);
                    (fixed - (own.hi[axis] - 1), fixed - own.lo[axis])
                }
                Offset::Scaled(_) => unreachable!("no subscript scales"),
                Offset::By(by) => {
                    let by = i64::from(by);
                    // Folding a read back into the grid never takes it further from the point being computed.
                    let radius = by.abs() + sweep_beyond[axis];
                    let inside = sweep_beyond[axis] == 0 && read_beyond[axis] == 0;
                    let (least, greatest) = if inside { (by, by) } else { (-radius, radius) };
                    access.wraps[axis] = read_beyond[axis] > 0 && ghosts.rules[axis].is_periodic();
                    (access.touched.lo[axis], access.touched.hi[axis]) = match access.wraps[axis] {
                        true => (0, size),
                        false => ((own.lo[axis] + least).max(0), (own.hi[axis] + greatest).min(size)),
                    };
                    (least, greatest)
                }
            };
            (access.least[axis], access.greatest[axis]) = (least, greatest);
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
