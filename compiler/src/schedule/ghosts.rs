//! The cells round a buffer that stand for the points beyond the grid's edge.

use crate::program::Boundary;
use crate::region::{AXES, Point, Region, by_axis};

#[derive(Clone, Copy, Debug, Default)]
pub struct Ghosts {
    /// `Boundary::NONE` where nothing is read beyond the edge.
    pub rules: [Boundary; AXES],
    pub depth: Point,
}

impl Ghosts {
    /// Whether a write must be followed by copies into ghost cells.
    pub fn has_images(&self) -> bool {
        self.rules.iter().any(|rule| rule.has_images())
    }
}

pub fn overhang(region: &Region, grid: &Region) -> Point {
    by_axis(|axis| (-region.lo[axis]).max(region.hi[axis] - grid.hi[axis]).max(0))
}
