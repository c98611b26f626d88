//! The unit of work that a traversal hands out.

use crate::region::{AXES, Axis, Point, Region};
use crate::schedule::{Sweep, SweepId};

/// A box of one sweep of one pass, within one copy of the grid.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// Counts from the start of the time block.
    pub pass: u32,
    pub sweep: SweepId,
    /// A part of [`Sweep::owners`].
    pub places: Region,
    /// How many periods away that copy of the grid lies. It is 0 except beyond the seam of an axis.
    pub wraps: Point,
    /// False in a halo, which another rank reduces and samples.
    pub is_owned: bool,
    /// Added to its places, gives those of the tiles that compute them.
    pub(super) skew: Point,
}

impl Piece {
    /// A piece of the first pass that is neither skewed nor in a halo.
    #[inline]
    pub fn plain(sweep: SweepId, places: Region) -> Piece {
        Piece {
            pass: 0,
            sweep,
            places,
            wraps: [0; AXES],
            is_owned: true,
            skew: [0; AXES],
        }
    }

    /// The points of its sweep that it computes in all tiles together.
    pub fn in_all_tiles(&self, sweep: &Sweep) -> Option<Region> {
        let everywhere = Region {
            lo: [i64::MIN / 2; AXES],
            hi: [i64::MAX / 2; AXES],
        };
        self.within(&everywhere, sweep)
    }

    /// The points of its sweep that it computes in a tile.
    #[inline]
    pub fn within(&self, tile: &Region, sweep: &Sweep) -> Option<Region> {
        let unskewed = tile.shifted(self.skew.map(|by| -by));
        let places = self.places.intersect(&unskewed);
        if places.is_empty() {
            return None;
        }
        let mut points = sweep.lattice.indices(&places);
        if points.is_empty() {
            return None;
        }
        // Keeps to the sweep's region. Where that passes the grid's edge, an edge point brings those beyond it.
        let region = &sweep.region;
        let span = &sweep.lattice.span;
        for axis in Axis::all() {
            if points.lo[axis] == span.lo[axis] || region.lo[axis] > points.lo[axis] {
                points.lo[axis] = region.lo[axis];
            }
            if points.hi[axis] == span.hi[axis] || region.hi[axis] < points.hi[axis] {
                points.hi[axis] = region.hi[axis];
            }
        }
        Some(points)
    }
}
