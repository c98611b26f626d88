//! The cells round a buffer that stand for the points beyond the grid's edge.

use crate::program::{Boundary, ElementType, Layers, Precision};
use crate::region::{AXES, Point, Region, by_axis};

/// A class of buffers, which have one span and the same ghost cells. It indexes `Schedule::ghosts`.
pub type ClassId = usize;

/// What the buffers of one class have in common.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ghosts {
    /// Of the buffers that have these cells. On an axis that a table lacks, the grid's.
    pub span: Region,
    pub element: ElementType,
    /// All those of a buffer, in one step.
    pub layers: Layers,
    /// How far outside that any segment uses any buffer of the span.
    pub margin: Point,
    /// `Boundary::NONE` where nothing is read beyond the edge.
    pub rules: [Boundary; AXES],
    /// The ghost cells beyond each edge. 0 where nothing is read there.
    pub depth: Point,
}

impl Ghosts {
    /// The bytes of all layers at one point, over those of one value of this precision.
    pub fn weight(&self, precision: Precision) -> f64 {
        (self.layers.data_count() * self.element.bytes()) as f64 / precision.bytes() as f64
    }

    /// Whether it has no ghost cells.
    pub fn is_bare(&self) -> bool {
        self.depth == [0; AXES]
    }

    /// Whether a write must be followed by copies into ghost cells.
    pub fn has_images(&self) -> bool {
        self.rules.iter().any(|rule| rule.has_images())
    }
}

/// How far a region passes the grid, on the side of each axis where that is further.
pub fn overhang(region: &Region, grid: &Region) -> Point {
    by_axis(|axis| {
        (grid.lo[axis] - region.lo[axis])
            .max(region.hi[axis] - grid.hi[axis])
            .max(0)
    })
}
