//! What the lists of one segment are made from.

use super::asked::Asked;
use crate::machine::line_points;
use crate::model::Model;
use crate::region::{Axis, Point};

#[derive(Clone, Copy)]
pub struct SegmentScope<'a> {
    pub asked: &'a Asked<'a>,
    pub model: &'a Model<'a>,
    pub rank_grid: Point,
    /// The extent of one rank's part of the segment's places.
    pub part: Point,
    /// Whether the native emitter makes the widest vectors that may be chosen.
    pub is_native: bool,
}

impl SegmentScope<'_> {
    /// The points of a cache line.
    pub fn line(&self) -> i64 {
        line_points(self.model.schedule.precision)
    }

    /// The outermost axis that the grid has.
    pub fn first_axis(&self) -> Axis {
        self.model.program.grid.first_axis()
    }
}
