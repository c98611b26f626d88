//! What a plan means for an ordered segment: its tile is a column, and its block is what a slab holds.

use super::legs::Leg;
use super::slant::{Bands, Slant};
use crate::machine::line_points;
use crate::plan::Plan;
use crate::program::Precision;
use crate::region::{Axis, Point, X, by_axis};

/// The cache lines of a step in a slab, unless the plan has a block. They hide the latency of most recurrences.
const BAND_LINES: i64 = 4;
/// The cache lines of each of a slab's arrays, likewise.
const SLAB_LINES: i64 = 2048;
/// A wavefront hands on about so many points at a time.
const HANDED_POINTS: i64 = 4096;
/// Each line of a wavefront has so many pieces for each thread, if it can, so that the threads overlap.
const PIECES_FOR_A_THREAD: i64 = 4;

/// How the threads share a leg.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Each has columns of its own.
    Columns,
    /// They take planes or bands in turn, and each keeps behind the one before.
    Wavefront,
    /// Each takes a part of every plane, with a barrier after each sweep.
    Planes,
    /// The first does all.
    Alone,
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
        let has_columns = plan.workers == 1 || Axis::all().all(|axis| plan.split[axis] == 1 || coupling[axis] == 0);
        let split = by_axis(|axis| if has_columns && coupling[axis] > 0 { 1 } else { plan.split[axis] });
        let column = by_axis(|axis| match (extent[axis].max(1), plan.tile[axis]) {
            (whole, tile) if !has_columns || coupling[axis] > 0 || tile == 0 => whole,
            (whole, tile) => whole.min(if axis == X { ceiling(tile, line) * line } else { tile }),
        });
        Course { has_columns, column, split, workers: plan.workers as i64, block: plan.block, line }
    }

    pub fn sharing(&self, leg: &Leg) -> Sharing {
        let is_ordered = |axis| leg.axes.iter().any(|own| own.axis == axis);
        match leg.slant {
            _ if self.has_columns => Sharing::Columns,
            Some(_) => Sharing::Wavefront,
            None if is_ordered(X) => Sharing::Alone,
            None if leg.axes.len() == 2 => Sharing::Wavefront,
            None if Axis::all().any(|axis| is_ordered(axis) && self.split[axis] > 1) => Sharing::Alone,
            None => Sharing::Planes,
        }
    }

    /// The most lanes and steps that a leg's slab holds.
    pub fn band_and_chunk(&self, leg: &Leg, slant: Slant) -> (i64, i64) {
        let (lanes, extent) = (slant.lanes.axis, leg.hull.extent());
        let asked = |axis: Axis| Some(self.block[axis]).filter(|&extent| extent > 0);
        let band = match slant.bands {
            Bands::OfOneRow => 1,
            Bands::OfAllRows => i64::MAX,
            Bands::Any => asked(lanes).unwrap_or(BAND_LINES * self.line),
        };
        let band = band.min(self.column[lanes]).min(extent[lanes]);
        let all_steps = extent[X] + slant.lag * (band - 1);
        let is_flat_front = !self.has_columns && extent[slant.outer.axis] == 1;
        let most = if is_flat_front { extent[X] / (PIECES_FOR_A_THREAD * self.workers) } else { i64::MAX };
        let roomy = (SLAB_LINES / ceiling(band, self.line)).min(most).max(2 * self.line);
        let even = ceiling(ceiling(all_steps, ceiling(all_steps, roomy)), self.line) * self.line;
        (band, if leg.blocks.len() > 1 { all_steps } else { asked(X).unwrap_or(even).min(all_steps) })
    }

    /// The rows that a wavefront without a slab hands on at a time, of so many that are so wide.
    pub fn handed_rows(&self, rows: i64, width: i64) -> i64 {
        (HANDED_POINTS / width).min(rows / (PIECES_FOR_A_THREAD * self.workers)).max(1)
    }
}

pub(super) fn ceiling(count: i64, unit: i64) -> i64 {
    (count + unit - 1) / unit
}
