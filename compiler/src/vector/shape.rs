//! What a plan decides about the code of a row.

use crate::program::{Direction, Offset, Offsets};
use crate::region::Point;

/// How a row is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub lanes: i64,
    /// Planes, rows and vectors that are computed together.
    pub unroll: Point,
    /// Whether planes, and whether rows, go from the last to the first. Then they go one at a time.
    pub descends: [bool; 2],
    /// Builds x-neighbours from loads at multiples of this many lanes.
    pub shuffle_lanes: Option<i64>,
    pub streaming: bool,
    pub prefetch: Option<Ahead>,
    /// The lines of the next tile that each turn may ask for.
    pub preloads: u8,
    pub row_ends: RowEnds,
}

impl Shape {
    /// The points of one turn of the inner loop.
    pub fn turn_points(&self) -> i64 {
        self.lanes * self.unroll.iter().product::<i64>()
    }
}

/// What happens to a vector that is only partly inside the box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RowEnds {
    /// There is none: scalar code takes what is left.
    Scalar,
    Masked,
    /// The other lanes are stored again as they were, which is quicker than a masked store on AVX2.
    /// Sound only if no other thread writes the row meanwhile.
    Blended,
}

/// Where a sweep goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ahead {
    InTheRow,
    /// A strip ends too soon to look along it.
    InTheNextRows,
    /// The same row of the planes that an `along` block comes to, on this axis.
    InTheNextPlanes(Direction),
}

/// Where `point` of a register block reads, seen from the block's first point.
pub(super) fn displaced(offsets: Offsets, point: Point) -> Offsets {
    Offsets(point.map(|by| Offset::By(by as i32))).then(offsets)
}
