//! Finds how an ordered block that runs along the rows can do several of them in the lanes of a vector.
//!
//! This is Lamport's hyperplane method. Let each row of a band lag `lag` points behind the one before, so that the
//! point `x` of lane `l` is computed on diagonal `x + lag * l`. That keeps a dependence over `dx` points and `dl` lanes
//! if it leads to a later diagonal: `dx + lag * dl > 0`. A Gauss-Seidel sweep of five points has `(dx, dl)` of
//! `(1, 0)` and `(0, 1)`, and so needs a lag of 1. One of nine points also has `(-1, 1)`, and needs 2.
//!
//! The same idea lets one band go through all planes before the next band starts. Let it move back by `tilt` rows from
//! each plane to the next. That keeps a dependence over `dp` planes if it leads to no earlier band: `dl + tilt * dp >= 0`.
//! A star has no negative `dl`, and needs no tilt. A box of 27 points has `(dl, dp)` of `(-1, 1)`, and needs 1.

use std::ops::Range;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use crate::places::divided_up;
use crate::program::{Direction, Offset};
use crate::region::{Axis, Point, X, Y, Z};
use crate::schedule::{Block, Dependence, Schedule, Slot, SweepId};

/// More would leave most lanes idle at the ends of the rows.
const MAX_LAG: i64 = 16;
/// More rows side by side gain nothing.
const AMPLE_LANES: i64 = 32;

/// An order of a block's points. The planes of `outer` go one after the other, and so do the bands within each plane.
/// With a tilt the loop over bands may be the outer one. The rows of a band go together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hyperplane {
    pub outer: Direction,
    /// The axis that numbers the rows of a band.
    pub lanes: Direction,
    /// Along x.
    pub along_row: Direction,
    /// The points by which each row is behind the one before.
    pub lag: i64,
    pub bands: Bands,
    /// The least with which a band can go through all planes. `None` if no value passes between them.
    pub tilt: Option<i64>,
}

/// How many rows a band may have, from the worst case to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bands {
    /// A row needs the whole of the one before.
    OfOneRow,
    /// A row depends on later ones too.
    OfAllRows,
    Any,
}

impl Hyperplane {
    /// `None` if the block can do whole rows at once, or if its points allow no such order. `coupling` is the segment's.
    pub(super) fn of(schedule: &Schedule, block: &Block, coupling: Point) -> Option<Hyperplane> {
        let direction = |axis| block.axes.iter().copied().find(|way| way.axis == axis);
        let along_row = direction(X)?;
        let sweeps = &block.sweeps;
        if schedule.coupling(sweeps.clone())[X] == 0 || !can_share_a_slab(schedule, sweeps) {
            return None;
        }
        let dependences = schedule.dependences(block);
        let with_axes = |lanes: Axis, outer: Axis| {
            let outer = direction(outer).unwrap_or(Direction::rising(outer));
            let lanes = direction(lanes).unwrap_or(Direction::rising(lanes));
            let unskewed = Hyperplane {
                outer,
                lanes,
                along_row,
                lag: 0,
                bands: Bands::Any,
                tilt: least_tilt(outer, lanes, &dependences),
            };
            unskewed.with_least_lag(&dependences)
        };
        let extent = schedule.hull_of(sweeps.clone()).extent();
        // Of two that are equal, the last is taken.
        [with_axes(Z, Y), with_axes(Y, Z)]
            .into_iter()
            .flatten()
            .max_by_key(|hyperplane| hyperplane.merit(extent, coupling))
    }

    /// The best order on these axes that keeps all dependences. `self` has no lag.
    fn with_least_lag(self, dependences: &FxHashSet<Dependence>) -> Option<Hyperplane> {
        let is_legal = |order: &Hyperplane| dependences.iter().all(|on| order.keeps(on));
        let looks_ahead =
            |on: &Dependence| distance(self.outer, on) == 0 && distance(self.lanes, on) < 0;
        let bands = if dependences.iter().any(looks_ahead) {
            Bands::OfAllRows
        } else {
            let mut lagging = (0..=MAX_LAG).map(|lag| Hyperplane { lag, ..self });
            if let Some(found) = lagging.find(is_legal) {
                return Some(found);
            }
            Bands::OfOneRow
        };
        Some(Hyperplane { bands, ..self }).filter(is_legal)
    }

    /// Wide bands come first, then free ones, then a short lag. Last, lanes are best on an axis that is coupled anyway,
    /// since that is whole in every column.
    fn merit(&self, extent: Point, coupling: Point) -> impl Ord + use<> {
        let width = match self.bands {
            Bands::OfOneRow => 1,
            Bands::OfAllRows | Bands::Any => extent[self.lanes.axis].min(AMPLE_LANES),
        };
        (width, self.bands, -self.lag, coupling[self.lanes.axis] > 0)
    }

    fn keeps(&self, dependence: &Dependence) -> bool {
        let planes = distance(self.outer, dependence);
        if planes != 0 {
            return planes > 0;
        }
        let lanes = distance(self.lanes, dependence);
        if self.bands == Bands::OfOneRow && lanes > 0 {
            return true;
        }
        let diagonals = distance(self.along_row, dependence) + self.lag * lanes;
        diagonals > 0 || diagonals == 0 && dependence.is_in_plane
    }

    /// A point is on the diagonal whose number is its `x`, plus this for each lane below its own. It is the lag, with
    /// the sign that the two directions give it.
    #[inline]
    pub fn signed_lag(&self) -> i64 {
        self.lag * self.along_row.sign() * self.lanes.sign()
    }
}

fn least_tilt(
    outer: Direction,
    lanes: Direction,
    dependences: &FxHashSet<Dependence>,
) -> Option<i64> {
    let mut tilt = None;
    for dependence in dependences {
        let planes = distance(outer, dependence);
        if planes > 0 {
            let rows_back = (-distance(lanes, dependence)).max(0);
            tilt = tilt.max(Some(divided_up(rows_back, planes)));
        }
    }
    tilt
}

/// How far a dependence leads in a direction.
fn distance(direction: Direction, dependence: &Dependence) -> i64 {
    direction.sign() * dependence.distance[direction.axis]
}

/// Whether any of these sweeps writes the slot.
pub(super) fn is_written(schedule: &Schedule, sweeps: &Range<usize>, slot: Slot) -> bool {
    let mut ids = sweeps.clone().map(SweepId::new);
    ids.any(|id| schedule.written_by(id).any(|written| written == slot))
}

/// A fixed or scaled read has an array of its own in a slab, which would miss what the sweeps write. And a slab holds
/// only one layer of the points round a band, in the precision of its kernels.
pub(super) fn can_share_a_slab(schedule: &Schedule, sweeps: &Range<usize>) -> bool {
    if schedule.independent_layers().is_none() {
        return false;
    }
    for id in sweeps.clone().map(SweepId::new) {
        let sweep = &schedule.sweeps[id];
        let kernels = schedule.kernels_of(sweep).into_iter();
        let mut looked_up =
            kernels.flat_map(|(kernel, _)| schedule.kernels[kernel].body.looked_up());
        let mut slots = sweep.accesses.iter().map(|access| access.slot);
        if looked_up.next().is_some() || !slots.all(|slot| schedule.has_own_precision(slot)) {
            return false;
        }
        let (loads, _) = schedule.loads_and_stores(sweep);
        for (slot, offsets) in loads {
            let is_a_shift = offsets.0.iter().all(|by| matches!(by, Offset::By(_)));
            if !is_a_shift && is_written(schedule, sweeps, slot) {
                return false;
            }
        }
    }
    true
}
