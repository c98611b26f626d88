//! What a plan decides about the code of a row.

use crate::program::{Direction, Offset, Offsets};
use crate::region::{Point, X, Y, Z};
use crate::target::{RowEnds, Target};

/// Enough to cover a trip to L3 in all but the shortest turns.
pub const LEAST_LINES_AHEAD: u8 = 4;

/// How a row is computed. It uses only what its target has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowShape {
    pub target: Target,
    /// The points in a vector. 1 is scalar code.
    pub lanes: i64,
    /// The register block: the planes, rows and vectors that one turn of the inner loop computes.
    pub unroll: Point,
    /// Whether planes, and whether rows, go from the last to the first. Then they go one at a time.
    pub descends: [bool; 2],
    /// If set, x-neighbours are shuffled together from loads at multiples of this many lanes.
    pub shuffle_lanes: Option<i64>,
    /// Whether results go past the caches.
    pub streaming: bool,
    /// Which lines each turn prefetches, if any.
    pub prefetch: Option<Ahead>,
    /// How far along the row it looks, under [`Ahead::InTheRow`].
    pub lines_ahead: u8,
    /// The lines of the next tile that each turn may ask for.
    pub preloads: u8,
    pub row_ends: RowEnds,
}

impl RowShape {
    /// One vector a turn, with every option off.
    pub fn plain(target: Target, lanes: i64) -> RowShape {
        RowShape {
            target,
            lanes,
            unroll: [1; 3],
            descends: [false; 2],
            shuffle_lanes: None,
            streaming: false,
            prefetch: None,
            lines_ahead: LEAST_LINES_AHEAD,
            preloads: 0,
            row_ends: target.features().row_ends,
        }
    }

    /// The points that one turn computes.
    pub fn turn_points(&self) -> i64 {
        self.lanes * self.unroll.iter().product::<i64>()
    }

    /// The points of a row that one turn computes.
    pub fn turn_length(&self) -> i64 {
        self.lanes * self.unroll[X]
    }

    /// The register block at a row's end: all its planes and rows, but one vector of each.
    pub fn edge_block(&self) -> Point {
        [self.unroll[Z], self.unroll[Y], 1]
    }
}

/// Where a sweep goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ahead {
    InTheRow,
    /// A strip ends too soon to look along it.
    InTheNextRows,
    /// The same row of the planes that an ordered block comes to, on this axis.
    InTheNextPlanes(Direction),
}

/// Where `point` of a register block reads, seen from the block's first point.
pub(super) fn displaced(offsets: Offsets, point: Point) -> Offsets {
    Offsets(point.map(|by| Offset::By(by as i32))).then(offsets)
}
