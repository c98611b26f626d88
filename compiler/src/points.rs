//! The grid points round a position, and their multilinear weights.

use crate::region::{AXES, Point, Region};

/// The corners whose weight is not 0, in the one order in which a receiver sums them.
pub fn corners(position: [f64; AXES]) -> impl Iterator<Item = (Point, f64)> {
    let sides = position.map(|at| {
        let below = at.floor();
        [(below as i64, 1.0 - (at - below)), (below as i64 + 1, at - below)]
    });
    (0..1 << AXES).filter_map(move |corner: usize| {
        let chosen: [(i64, f64); AXES] = std::array::from_fn(|axis| sides[axis][corner >> (AXES - 1 - axis) & 1]);
        let touched = chosen.iter().all(|&(_, weight)| weight != 0.0);
        touched.then(|| (chosen.map(|(index, _)| index), chosen.iter().map(|&(_, weight)| weight).product()))
    })
}

pub fn hull(positions: &[[f64; AXES]]) -> Region {
    positions
        .iter()
        .flat_map(|&position| corners(position))
        .fold(Region::EMPTY, |hull, (point, _)| hull.hull(&Region::at(point)))
}
