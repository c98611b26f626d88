//! Finds how a block that runs along the rows can do several of them in the lanes of a vector.

use std::ops::Range;

use cranelift_entity::EntityRef;

use crate::program::{Direction, Offset};
use crate::region::{Axis, Point, X, Y, Z};
use crate::schedule::{Block, Dependence, Schedule, SweepId};

/// More would leave most lanes idle at the ends of the rows.
const MAX_LAG: i64 = 16;
/// More rows side by side gain nothing.
const AMPLE_LANES: i64 = 32;

/// The planes of `outer` go one after the other, and so do the bands of `lanes` within each. The rows of a band go
/// together, each `lag` points behind the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slant {
    pub outer: Direction,
    pub lanes: Direction,
    pub steps: Direction,
    pub lag: i64,
    pub bands: Bands,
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

impl Slant {
    /// `None` if the block can do whole rows at once, or if its points allow no such order. `coupling` is the segment's.
    pub fn of(schedule: &Schedule, block: &Block, coupling: Point) -> Option<Slant> {
        let direction = |axis| block.axes.iter().copied().find(|own| own.axis == axis);
        let steps = direction(X).filter(|_| schedule.coupling(block.sweeps.clone())[X] > 0)?;
        if !Slant::suits(schedule, block.sweeps.clone()) {
            return None;
        }
        let dependences = schedule.dependences(block);
        let least_lag = |(lanes, outer): (Axis, Axis)| {
            let [lanes, outer] =
                [lanes, outer].map(|axis| direction(axis).unwrap_or(Direction::rising(axis)));
            let looks_ahead = dependences
                .iter()
                .any(|own| along(outer, own) == 0 && along(lanes, own) < 0);
            let kinds = match looks_ahead {
                true => vec![(0, Bands::OfAllRows)],
                false => (0..=MAX_LAG)
                    .map(|lag| (lag, Bands::Any))
                    .chain([(0, Bands::OfOneRow)])
                    .collect(),
            };
            let mut slants = kinds.into_iter().map(|(lag, bands)| Slant {
                outer,
                lanes,
                steps,
                lag,
                bands,
            });
            slants.find(|slant| dependences.iter().all(|own| slant.keeps(own)))
        };
        let extent = schedule.hull_of(block.sweeps.clone()).extent();
        let width = |slant: &Slant| {
            if slant.bands == Bands::OfOneRow {
                1
            } else {
                extent[slant.lanes.axis]
            }
        };
        // An axis that is coupled anyway is whole in every column.
        let merit = |own: &Slant| {
            (
                width(own).min(AMPLE_LANES),
                own.bands,
                -own.lag,
                coupling[own.lanes.axis] > 0,
            )
        };
        [(Z, Y), (Y, Z)]
            .into_iter()
            .filter_map(least_lag)
            .max_by_key(merit)
    }

    /// A fixed or scaled read has a place of its own in a slab, which would miss what the sweeps write.
    pub(super) fn suits(schedule: &Schedule, sweeps: Range<usize>) -> bool {
        let ids = || sweeps.clone().map(SweepId::new);
        let is_written = |slot| ids().any(|id| schedule.written_by(id).any(|own| own == slot));
        let mut loads = ids().flat_map(|id| schedule.loads_and_stores(&schedule.sweeps[id]).0);
        !loads.any(|(slot, offsets)| {
            offsets.0.iter().any(|by| !matches!(by, Offset::By(_))) && is_written(slot)
        })
    }

    fn keeps(&self, dependence: &Dependence) -> bool {
        let steps = along(self.steps, dependence) + self.lag * along(self.lanes, dependence);
        match along(self.outer, dependence) {
            0 if self.bands == Bands::OfOneRow && along(self.lanes, dependence) > 0 => true,
            0 => steps > 0 || steps == 0 && dependence.is_in_plane,
            planes => planes > 0,
        }
    }

    /// A point is in the step whose number is its `x`, plus this for each lane before its own.
    #[inline]
    pub fn skew(&self) -> i64 {
        self.lag * self.steps.sign() * self.lanes.sign()
    }
}

fn along(direction: Direction, dependence: &Dependence) -> i64 {
    direction.sign() * dependence.distance[direction.axis]
}
