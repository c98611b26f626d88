//! The grid points round a position, and their multilinear weights.
//!
//! A position has the grid's axes in their declared order, after a 0 for each that is missing. So neither a weight nor
//! the order of the corners depends on how the grid is stored.

use crate::program::Grid;
use crate::region::{AXES, Point, Region};

pub type Position = [f64; AXES];

/// How far rounding may have taken a constant from a whole number, or a position from an edge.
pub const ROUNDING_SLACK: f64 = 1e-9;

/// The coordinate of a position along an axis of `size` points, or `None` if it lies outside.
pub fn on_axis(at: f64, size: i64) -> Option<f64> {
    let last = (size - 1) as f64;
    for edge in [0.0, last] {
        if (at - edge).abs() <= ROUNDING_SLACK {
            return Some(edge);
        }
    }
    (0.0..=last).contains(&at).then_some(at)
}

/// The weight of a grid point that is less than 1 from the position on every axis, given in the position's order.
#[inline]
pub fn weight(position: Position, corner: Point) -> f64 {
    let mut weight = 1.0;
    for (at, index) in position.into_iter().zip(corner) {
        weight *= if index as f64 > at {
            at - (index - 1) as f64
        } else {
            1.0 - (at - index as f64)
        };
    }
    weight
}

/// The corners that count, in the position's order of axes, and in the one order in which a receiver sums them.
pub fn corners(position: Position) -> impl Iterator<Item = Point> {
    let below = position.map(|at| at as i64);
    let end = std::array::from_fn(|axis| {
        below[axis] + 1 + i64::from(position[axis] > below[axis] as f64)
    });
    let rows = Region { lo: below, hi: end }.rows();
    rows.flat_map(move |[z, y, first]| (first..end[AXES - 1]).map(move |x| [z, y, x]))
}

/// Where a corner lies in storage.
pub fn stored(corner: Point, grid: &Grid) -> Point {
    grid.as_stored(corner.into_iter().skip(AXES - grid.axes.len()), 0)
}

/// The box of storage that holds a position's corners.
pub fn cell(position: Position, grid: &Grid) -> Region {
    let lo = position.map(|at| at as i64);
    let last = position.map(|at| at.ceil() as i64);
    Region {
        lo: stored(lo, grid),
        hi: stored(last, grid).map(|last| last + 1),
    }
}

/// The least box of storage that holds the corners of all positions.
pub fn hull(positions: &[Position], grid: &Grid) -> Region {
    let mut hull = Region::EMPTY;
    for &position in positions {
        hull = hull.hull(&cell(position, grid));
    }
    hull
}
