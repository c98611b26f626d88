//! The corners of a point set, sorted so that a tile finds its own without looking at the others.

use stencilc_compiler::points::{corners, hull};
use stencilc_compiler::region::{AXES, Point, Region};

#[derive(Clone, Copy, Debug)]
pub struct Corner {
    pub at: Point,
    pub weight: f64,
    /// Its position's index in the set.
    pub point: usize,
    /// Its place when the corners are listed point by point.
    pub order: usize,
}

#[derive(Debug)]
pub struct PointSet {
    pub positions: Vec<[f64; AXES]>,
    pub hull: Region,
    /// The point of each corner, by `Corner::order`.
    pub owners: Vec<usize>,
    /// By grid point, and then in list order.
    sorted: Vec<Corner>,
}

impl PointSet {
    pub fn new(positions: Vec<[f64; AXES]>) -> PointSet {
        let listed = positions
            .iter()
            .enumerate()
            .flat_map(|(point, &position)| corners(position).map(move |corner| (point, corner)));
        let mut sorted: Vec<_> =
            listed.enumerate().map(|(order, (point, (at, weight)))| Corner { at, weight, point, order }).collect();
        let owners = sorted.iter().map(|corner| corner.point).collect();
        sorted.sort_by_key(|corner| corner.at);
        PointSet { hull: hull(&positions), positions, owners, sorted }
    }

    pub fn collect_within(&self, region: &Region, found: &mut Vec<Corner>) {
        found.clear();
        let region = region.intersect(&self.hull);
        let mut rest = if region.is_empty() { &[][..] } else { &self.sorted[..] };
        while let Some(corner) = rest.first() {
            let [z, y, x] = corner.at;
            if region.holds(corner.at) {
                found.push(*corner);
                rest = &rest[1..];
                continue;
            }
            // Skips to the next point of the region.
            let [z0, y0, x0] = region.lo;
            let next = match () {
                () if z >= region.hi[0] => return,
                () if z < z0 => region.lo,
                () if y < y0 => [z, y0, x0],
                () if y >= region.hi[1] => [z + 1, y0, x0],
                () if x < x0 => [z, y, x0],
                () => [z, y + 1, x0],
            };
            rest = &rest[rest.partition_point(|corner| corner.at < next)..];
        }
    }
}
