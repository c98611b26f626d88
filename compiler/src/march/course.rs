//! What a plan means for an ordered segment: its tile is a column, and its block is what a slab holds.

use super::legs::Leg;
use super::slant::{Bands, Slant};
use crate::machine::line_points;
use crate::plan::Plan;
use crate::program::{Direction, Precision};
use crate::region::{Axis, Point, Region, X, by_axis};

/// The cache lines of a step in a slab, unless the plan has a block. They hide the latency of most recurrences.
const BAND_LINES: i64 = 4;
/// The cache lines of each of a slab's arrays, likewise.
const SLAB_LINES: i64 = 2048;
/// A wavefront hands on about so many points at a time.
const HANDED_POINTS: i64 = 4096;
/// Each line of a wavefront has so many pieces for each thread, if it can, so that the threads overlap.
const PIECES_FOR_A_THREAD: i64 = 4;
/// Narrower bands hide less latency, so there are only as many as let threads overlap at all.
const LEAST_BANDS_FOR_A_THREAD: i64 = 2;

/// How the threads share a leg.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Each has columns of its own.
    Columns,
    /// Each has a part of every line of a [`Front`], and starts it when the one before has done its own.
    Wavefront,
    /// Each takes a part of every plane, with a barrier after each sweep.
    Planes,
    /// The first does all.
    Alone,
}

/// Lines of pieces, which are planes of bands, or bands of chunks. A piece comes after the one before it, and after the
/// line before has gone `lead` pieces past it.
#[derive(Clone, Copy, Debug)]
pub struct Front {
    pub lines: i64,
    pub pieces: i64,
    pub lead: i64,
    /// Whether the pieces go from the high end of their axis to the low one.
    pub descends: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Course {
    /// Whether each thread takes whole columns through all legs.
    pub has_columns: bool,
    pub column: Point,
    pub split: Point,
    workers: i64,
    block: Point,
    line: i64,
}

impl Course {
    /// `coupling` is the segment's, and `extent` that of what one rank computes.
    pub fn new(plan: &Plan, coupling: Point, extent: Point, precision: Precision) -> Course {
        let line = line_points(precision);
        let has_columns = plan.workers == 1
            || Axis::all().all(|axis| plan.split[axis] == 1 || coupling[axis] == 0);
        let split = by_axis(|axis| {
            if has_columns && coupling[axis] > 0 {
                1
            } else {
                plan.split[axis]
            }
        });
        let column = by_axis(|axis| match (extent[axis].max(1), plan.tile[axis]) {
            (whole, tile) if !has_columns || coupling[axis] > 0 || tile == 0 => whole,
            (whole, tile) => whole.min(if axis == X {
                ceiling(tile, line) * line
            } else {
                tile
            }),
        });
        Course {
            has_columns,
            column,
            split,
            workers: plan.workers as i64,
            block: plan.block,
            line,
        }
    }

    pub fn sharing(&self, leg: &Leg) -> Sharing {
        let is_ordered = |axis| leg.axes.iter().any(|own| own.axis == axis);
        match leg.slant {
            _ if self.has_columns => Sharing::Columns,
            Some(_) => Sharing::Wavefront,
            None if is_ordered(X) => Sharing::Alone,
            None if leg.axes.len() == 2 => Sharing::Wavefront,
            None if Axis::all().any(|axis| is_ordered(axis) && self.split[axis] > 1) => {
                Sharing::Alone
            }
            None => Sharing::Planes,
        }
    }

    /// The most lanes and steps that a leg's slab holds.
    pub fn band_and_chunk(&self, leg: &Leg, slant: Slant) -> (i64, i64) {
        let (lanes, extent) = (slant.lanes.axis, leg.hull.extent());
        let asked = |axis: Axis| Some(self.block[axis]).filter(|&extent| extent > 0);
        let is_flat = extent[slant.outer.axis] == 1;
        // Threads that share a line of a wavefront get equally many pieces.
        let even = |length: i64, most: i64, is_shared: bool| {
            let sharers = if is_shared && !self.has_columns {
                self.workers
            } else {
                1
            };
            ceiling(length, ceiling(ceiling(length, most), sharers) * sharers)
        };
        let filling = (BAND_LINES * self.line - 2 * leg.reach[lanes]).max(self.line);
        let band = match slant.bands {
            Bands::OfOneRow => 1,
            Bands::OfAllRows => i64::MAX,
            Bands::Any if self.has_columns || is_flat => asked(lanes).unwrap_or(filling),
            Bands::Any => {
                let most = filling
                    .min(extent[lanes] / (LEAST_BANDS_FOR_A_THREAD * self.workers))
                    .max(self.line / 2);
                asked(lanes).unwrap_or(even(extent[lanes], most, true))
            }
        };
        let band = band.min(self.column[lanes]).min(extent[lanes]);
        let all_steps = extent[X] + slant.lag * (band - 1);
        let most = if is_flat && !self.has_columns {
            extent[X] / (PIECES_FOR_A_THREAD * self.workers)
        } else {
            i64::MAX
        };
        let roomy = (SLAB_LINES / ceiling(band, self.line))
            .min(most)
            .max(2 * self.line);
        let chunk = ceiling(even(all_steps, roomy, is_flat), self.line) * self.line;
        (
            band,
            if leg.blocks.len() > 1 {
                all_steps
            } else {
                asked(X).unwrap_or(chunk).min(all_steps)
            },
        )
    }

    /// The rows that a wavefront without a slab hands on at a time, of a region that is swept along `inner`.
    pub fn handed_rows(&self, inner: Direction, region: &Region) -> i64 {
        let extent = region.extent();
        (HANDED_POINTS / extent[X])
            .min(extent[inner.axis] / (PIECES_FOR_A_THREAD * self.workers))
            .max(1)
    }

    /// For a region of a leg that has a slab, or else two axes.
    pub fn front(&self, leg: &Leg, region: &Region) -> Front {
        let Some(slant) = leg.slant else {
            let (outer, inner) = (leg.axes[0], leg.axes[1]);
            let rows = self.handed_rows(inner, region);
            let (pieces, lead) = (
                inner.count(region, rows),
                ceiling(leg.coupling[inner.axis], rows),
            );
            return Front {
                lines: outer.count(region, 1),
                pieces,
                lead,
                descends: inner.descends,
            };
        };
        let ((band, chunk), across) = (
            self.band_and_chunk(leg, slant),
            leg.coupling[slant.lanes.axis],
        );
        let (planes, bands) = (
            slant.outer.count(region, 1),
            slant.lanes.count(region, band),
        );
        if planes > 1 {
            return Front {
                lines: planes,
                pieces: bands,
                lead: ceiling(across, band),
                descends: slant.lanes.descends,
            };
        }
        // Each band counts its steps from its own first lane.
        let lead = ceiling(leg.coupling[X] + slant.lag * (across + band), chunk);
        let pieces = ceiling(region.extent()[X] + slant.lag * (band - 1), chunk);
        Front {
            lines: bands,
            pieces,
            lead,
            descends: slant.steps.descends,
        }
    }
}

pub(super) fn ceiling(count: i64, unit: i64) -> i64 {
    (count + unit - 1) / unit
}
