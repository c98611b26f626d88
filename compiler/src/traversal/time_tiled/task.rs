//! Lists what one trapezoid or wedge has of each sweep.

use std::ops::Range;

use super::division::{Domain, SweepInstance, Zone};
use crate::region::{AXES, Axis, Region, by_axis};
use crate::traversal::boxes::aligned_down;
use crate::traversal::piece::Piece;

/// What one worker does between two barriers without waiting for another.
#[derive(Clone, Debug)]
pub struct Task {
    /// In the order of the passes and their sweeps.
    pub pieces: Vec<Piece>,
    /// Holds the pieces, each moved by its skew. It is this box that is cut into tiles.
    pub(super) bounds: Region,
}

/// A part of a zone that lies in one copy of the grid, and wholly inside or outside the rank's places.
#[derive(Clone, Copy)]
struct ZonePart {
    /// Within that copy.
    lo: i64,
    hi: i64,
    /// How many periods away the copy lies.
    wraps: i64,
    is_owned: bool,
}

impl Task {
    /// What lies in one zone on each axis of these sweeps. `None` if that is nothing.
    pub(super) fn new(
        zones: [Zone; AXES],
        instances: &[SweepInstance],
        domain: Domain,
    ) -> Option<Task> {
        let mut task = Task {
            pieces: Vec::new(),
            bounds: Region::EMPTY,
        };
        for instance in instances {
            let [planes, rows, columns] =
                by_axis(|axis| intervals(zones[axis].at(axis, instance), axis, domain));
            for &z in &planes {
                for &y in &rows {
                    for &x in &columns {
                        task.add_piece(instance, [z, y, x], domain);
                    }
                }
            }
        }
        if task.pieces.is_empty() {
            return None;
        }
        let first = task.bounds.lo;
        task.bounds.lo =
            by_axis(|axis| aligned_down(first[axis], axis, domain.plan, domain.layout));
        Some(task)
    }

    fn add_piece(&mut self, instance: &SweepInstance, intervals: [ZonePart; AXES], domain: Domain) {
        let sweep = &domain.schedule.sweeps[instance.sweep];
        let places = sweep.owners().intersect(&Region {
            lo: intervals.map(|interval| interval.lo),
            hi: intervals.map(|interval| interval.hi),
        });
        // A coarse grid may have no point among some places.
        if places.is_empty() || sweep.lattice.indices(&places).is_empty() {
            return;
        }
        let wraps = intervals.map(|interval| interval.wraps);
        let period = domain.schedule.grid.hi;
        let skew = by_axis(|axis| instance.skew.forward[axis] + wraps[axis] * period[axis]);
        self.bounds = self.bounds.hull(&places.shifted(skew));
        self.pieces.push(Piece {
            pass: instance.pass,
            sweep: instance.sweep,
            places,
            wraps,
            is_owned: intervals.iter().all(|interval| interval.is_owned),
            skew,
        });
    }
}

/// Breaks a zone's places at the edges of the grid and of the rank's box.
///
/// On an axis of 100 that one rank has, the wedge `98..102` gives `98..100`, and `0..2` one period on.
fn intervals(mut places: Range<i64>, axis: Axis, domain: Domain) -> Vec<ZonePart> {
    let size = domain.schedule.grid.hi[axis];
    let owned = domain.owned.lo[axis]..domain.owned.hi[axis];
    let is_uncut = domain.plan.rank_grid[axis] == 1;
    // Where one rank has the whole axis, the wedge at its seam has both ends even if nothing reads across.
    if !is_uncut && !domain.schedule.ring[axis] {
        places = places.start.max(0)..places.end.min(size);
    }
    let mut intervals = Vec::new();
    for pair in [-size, 0, owned.start, owned.end, size, 2 * size].windows(2) {
        let lo = places.start.max(pair[0]);
        let hi = places.end.min(pair[1]);
        if lo < hi {
            let wraps = pair[0].div_euclid(size);
            intervals.push(ZonePart {
                lo: lo - wraps * size,
                hi: hi - wraps * size,
                wraps,
                is_owned: is_uncut || owned.contains(&lo),
            });
        }
    }
    intervals
}
