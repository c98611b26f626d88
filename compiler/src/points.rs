//! The grid points round a position, and their weights.
//!
//! A position has the grid's axes in their declared order, after a 0 for each that is missing. So neither a weight nor
//! the order of the corners depends on how the grid is stored.

use std::f64::consts::PI;
use std::ops::Range;

use crate::program::{Grid, Interpolation};
use crate::region::{AXES, Point, Region};

pub type Position = [f64; AXES];

/// How far rounding may have taken a constant from a whole number, or a position from an edge.
pub const ROUNDING_SLACK: f64 = 1e-9;

/// The shape parameter of the Kaiser window, which Hicks chose for a sinc of 8 points.
const KAISER_SHAPE: f64 = 6.31;
/// For arguments up to `KAISER_SHAPE`, the terms of the Bessel series after these are below the last digit.
const BESSEL_TERMS: u32 = 24;

/// The coordinate of a position along an axis with these indices, or `None` if it lies outside.
pub fn on_axis(at: f64, indices: Range<i64>) -> Option<f64> {
    let first = indices.start as f64;
    let last = (indices.end - 1) as f64;
    for edge in [first, last] {
        if (at - edge).abs() <= ROUNDING_SLACK {
            return Some(edge);
        }
    }
    (first..=last).contains(&at).then_some(at)
}

impl Interpolation {
    /// The indices on one axis that have a weight. `at` is not negative.
    #[inline]
    pub fn indices(self, at: f64) -> Range<i64> {
        let below = at as i64;
        if at == below as f64 {
            return below..below + 1;
        }
        let radius = self.width() / 2;
        below + 1 - radius..below + 1 + radius
    }

    /// The weight of one of those.
    #[inline]
    pub fn weight_along(self, at: f64, index: i64) -> f64 {
        match self {
            Interpolation::Linear if index as f64 > at => at - (index - 1) as f64,
            Interpolation::Linear => 1.0 - (at - index as f64),
            Interpolation::Sinc => windowed_sinc(index as f64 - at),
            Interpolation::UnsignedSinc => windowed_sinc(index as f64 - at).abs(),
        }
    }

    /// The weight of a corner, given in the position's order of axes.
    #[inline]
    pub fn weight(self, position: Position, corner: Point) -> f64 {
        let mut weight = 1.0;
        for (at, index) in position.into_iter().zip(corner) {
            weight *= self.weight_along(at, index);
        }
        weight
    }

    /// The corners, in the position's order of axes, and in the one order in which a receiver sums them.
    pub fn corners(self, position: Position) -> impl Iterator<Item = Point> {
        self.declared_cell(position).points()
    }

    /// The box of storage that holds a position's corners.
    pub fn cell(self, position: Position, grid: &Grid) -> Region {
        let cell = self.declared_cell(position);
        let last = cell.hi.map(|end| end - 1);
        Region {
            lo: stored(cell.lo, grid),
            hi: stored(last, grid).map(|last| last + 1),
        }
    }

    /// The same in the position's order of axes.
    fn declared_cell(self, position: Position) -> Region {
        Region::of_ranges(position.map(|at| self.indices(at)))
    }

    /// The least box of storage that holds the corners of all positions.
    pub fn hull(self, positions: &[Position], grid: &Grid) -> Region {
        let mut hull = Region::EMPTY;
        for &position in positions {
            hull = hull.hull(&self.cell(position, grid));
        }
        hull
    }
}

/// Where a corner lies in storage.
pub fn stored(corner: Point, grid: &Grid) -> Point {
    grid.as_stored(corner.into_iter().skip(AXES - grid.axes.len()), 0)
}

/// For a distance within the window.
fn windowed_sinc(distance: f64) -> f64 {
    if distance == 0.0 {
        return 1.0;
    }
    let sinc = libm::sin(PI * distance) / (PI * distance);
    let relative = distance / (Interpolation::Sinc.width() / 2) as f64;
    let window = bessel_i0(KAISER_SHAPE * (1.0 - relative * relative).sqrt());
    sinc * window / bessel_i0(KAISER_SHAPE)
}

/// The modified Bessel function of order 0, which is the sum of `((x/2)^k / k!)^2`.
fn bessel_i0(x: f64) -> f64 {
    let mut term = 1.0;
    let mut sum = 1.0;
    for k in 1..BESSEL_TERMS {
        let factor = x / f64::from(2 * k);
        term *= factor * factor;
        sum += term;
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sinc_samples_a_wave_of_four_points_far_better_than_linear_weights() {
        let wave = |x: f64| (PI / 2.0 * x + 0.3).sin();
        let worst_error = |interpolation: Interpolation| {
            let mut worst: f64 = 0.0;
            for step in 0..80 {
                let at = 10.0 + f64::from(step) / 20.0;
                let mut sample = 0.0;
                for index in interpolation.indices(at) {
                    sample += interpolation.weight_along(at, index) * wave(index as f64);
                }
                worst = worst.max((sample - wave(at)).abs());
            }
            worst
        };
        assert!(worst_error(Interpolation::Linear) > 0.2);
        assert!(worst_error(Interpolation::Sinc) < 0.002);
    }

    #[test]
    fn a_whole_position_has_one_corner() {
        let position = [0.0, 7.0, 3.0];
        let corners: Vec<Point> = Interpolation::Sinc.corners(position).collect();
        assert_eq!(corners, [[0, 7, 3]]);
        assert_eq!(Interpolation::Sinc.weight(position, corners[0]), 1.0);
    }
}
