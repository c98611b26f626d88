//! Divides one axis of a rank's box into trapezoids and wedges.

use std::ops::Range;

use super::skew::Skew;
use crate::layout::Layout;
use crate::plan::Plan;
use crate::plan::ranks::Depth;
use crate::region::{Axis, Region, X};
use crate::schedule::{Schedule, SweepId};
use crate::traversal::boxes::aligned_down;

/// Rounding a thinner part to whole register blocks would cost more in balance than its last rows do alone.
const LEAST_ALIGNED_BLOCKS: i64 = 8;

/// What a tiling covers, and how.
#[derive(Clone, Copy)]
pub struct Domain<'a> {
    pub plan: &'a Plan,
    pub schedule: &'a Schedule,
    /// Any of the program's, since all align their rows alike.
    pub layout: &'a Layout,
    /// The rank's places.
    pub owned: Region,
}

/// One sweep in one pass of the time block.
#[derive(Clone, Copy)]
pub struct SweepInstance {
    pub pass: u32,
    pub sweep: SweepId,
    pub skew: Skew,
    /// How far beyond the rank's places it is computed, for the sweeps after it.
    pub halo: Depth,
}

/// One side of a trapezoid or wedge. It starts at a cut, and moves from sweep to sweep.
#[derive(Clone, Copy)]
enum Side {
    Fixed(i64),
    /// Where the trapezoid below the cut ends.
    Forward(i64),
    /// Where the trapezoid above the cut starts.
    Backward(i64),
    HaloBelow(i64),
    HaloAbove(i64),
}

impl Side {
    fn at(self, axis: Axis, instance: &SweepInstance) -> i64 {
        match self {
            Side::Fixed(cut) => cut,
            Side::Forward(cut) => cut - instance.skew.forward[axis],
            Side::Backward(cut) => cut + instance.skew.backward[axis],
            Side::HaloBelow(cut) => cut - instance.halo.below[axis],
            Side::HaloAbove(cut) => cut + instance.halo.above[axis],
        }
    }
}

/// A trapezoid or a wedge on one axis, between its low and its high side.
#[derive(Clone, Copy)]
pub struct Zone(Side, Side);

impl Zone {
    /// Its places in one sweep, which may pass the edges of the grid.
    pub fn at(self, axis: Axis, instance: &SweepInstance) -> Range<i64> {
        self.0.at(axis, instance)..self.1.at(axis, instance)
    }
}

pub struct Division {
    pub trapezoids: Vec<Zone>,
    pub wedges: Vec<Zone>,
    /// The widest wedge that keeps clear of the next.
    pub room: i64,
}

impl Division {
    /// `widths` has one number for each part of the plan's split of the axis.
    pub fn new(axis: Axis, widths: &[f64], domain: Domain) -> Division {
        let lo = domain.owned.lo[axis];
        let hi = domain.owned.hi[axis];
        if !domain.plan.has_wedges(axis, domain.schedule) {
            return Division {
                trapezoids: vec![Zone(Side::Fixed(lo), Side::Fixed(hi))],
                wedges: Vec::new(),
                room: i64::MAX,
            };
        }
        let mut trapezoids = Vec::new();
        let mut wedges = Vec::new();
        let mut room = i64::MAX;
        for pair in cuts(axis, widths, domain).windows(2) {
            let (start, end) = (pair[0], pair[1]);
            trapezoids.push(Zone(Side::Backward(start), Side::Forward(end)));
            wedges.push(Zone(Side::Forward(end), Side::Backward(end)));
            room = room.min(end - start);
        }
        if domain.plan.rank_grid[axis] > 1 {
            // The wedge at the seam falls into two, each of which goes on into a halo.
            wedges.pop();
            wedges.push(Zone(Side::Forward(hi), Side::HaloAbove(hi)));
            wedges.push(Zone(Side::HaloBelow(lo), Side::Backward(lo)));
        }
        Division {
            trapezoids,
            wedges,
            room,
        }
    }
}

/// Where the plan's split cuts the axis, with both its ends, in rising order.
fn cuts(axis: Axis, widths: &[f64], domain: Domain) -> Vec<i64> {
    let Domain { plan, layout, .. } = domain;
    let lo = domain.owned.lo[axis];
    let hi = domain.owned.hi[axis];
    let parts = plan.split[axis];
    let aligns = axis == X || (hi - lo) / parts >= LEAST_ALIGNED_BLOCKS * plan.unroll[axis];
    let mut cuts = vec![lo];
    let all: f64 = widths.iter().sum();
    let mut below = 0.0;
    for width in &widths[..widths.len() - 1] {
        below += width;
        let mut cut = (lo + ((hi - lo) as f64 * below / all) as i64).min(hi);
        if aligns {
            cut = aligned_down(cut, axis, plan, layout);
        }
        if cut > lo {
            cuts.push(cut);
        }
    }
    cuts.push(hi);
    cuts.dedup();
    cuts
}
