//! The corners of a point set, sorted so that a tile finds its own without looking at the others.

use stencilc_compiler::points::{Position, cell, corners, hull, on_axis, stored, weight};
use stencilc_compiler::program::{Denormals, Op, Real};
use stencilc_compiler::program::{Grid, Operation, PointSetId, Program};
use stencilc_compiler::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};

use crate::error::Error;
use crate::storage::memory::reserved;

#[derive(Clone, Copy, Debug)]
pub struct Corner {
    pub at: Point,
    pub weight: f64,
    /// Its position's index in the set.
    pub point: usize,
    /// Its place in a list that has [`PointSet::width`] places for each position, in the order of a receiver's sum.
    pub place: usize,
}

#[derive(Debug)]
pub struct PointSet {
    pub positions: Vec<Position>,
    pub hull: Region,
    /// For each axis of a position, its axis of storage.
    axes: [Axis; AXES],
    /// For each axis of a position, whether any lies between two grid points on it.
    is_fractional: [bool; AXES],
    packing: Packing,
    /// By grid point, and then in list order.
    sorted: Vec<u64>,
}

/// A grid point and the index of a position in one word, whose order is theirs.
#[derive(Debug)]
struct Packing {
    origin: Point,
    /// The lowest bit of each axis. The index lies below them all.
    shifts: [u32; AXES],
}

impl Packing {
    /// Each axis has room for the end of the hull too.
    fn new(hull: &Region, count: usize) -> Option<Packing> {
        let bits = |largest: u64| u64::BITS - largest.leading_zeros();
        let [z, y, x] = hull.extent().map(|extent| bits(extent as u64));
        let index = bits(count as u64);
        (index + x + y + z <= u64::BITS).then_some(Packing {
            origin: hull.lo,
            shifts: [index + x + y, index + x, index],
        })
    }

    #[inline]
    fn pack(&self, at: Point, point: usize) -> u64 {
        Axis::all().fold(point as u64, |word, axis| {
            word | ((at[axis] - self.origin[axis]) as u64) << self.shifts[axis]
        })
    }

    #[inline]
    fn unpack(&self, mut word: u64) -> (Point, usize) {
        let at = by_axis(|axis| {
            let index = word >> self.shifts[axis];
            word -= index << self.shifts[axis];
            self.origin[axis] + index as i64
        });
        (at, word as usize)
    }
}

impl PointSet {
    pub fn corner_count(&self) -> usize {
        self.sorted.len()
    }

    /// Fails unless every statement that uses the set can be computed at each position.
    pub fn new(
        program: &Program,
        set: PointSetId,
        mut positions: Vec<Position>,
    ) -> Result<PointSet, Error> {
        settle(program, set, &mut positions)?;
        let (grid, name) = (&program.grid, &program.point_sets[set].name);
        let hull = hull(&positions, grid);
        let too_many = || Error::TooManyPoints {
            set: name.clone(),
            count: positions.len(),
        };
        let packing = Packing::new(&hull, positions.len()).ok_or_else(too_many)?;
        let count = positions
            .iter()
            .map(|&position| cell(position, grid).volume() as usize)
            .sum();
        let mut sorted = reserved(count, "the sources and receivers")?;
        for (point, &position) in positions.iter().enumerate() {
            corners(position)
                .for_each(|corner| sorted.push(packing.pack(stored(corner, grid), point)));
        }
        sorted.sort_unstable();
        let is_fractional = std::array::from_fn(|axis| {
            positions
                .iter()
                .any(|position| position[axis].fract() != 0.0)
        });
        Ok(PointSet {
            positions,
            hull,
            axes: grid.declared_order(),
            is_fractional,
            packing,
            sorted,
        })
    }

    /// The most corners of a position.
    pub fn width(&self) -> usize {
        1 << self.is_fractional.iter().filter(|&&is| is).count()
    }

    /// The corners in a region, by grid point and then in list order.
    pub fn within(&self, region: &Region) -> impl Iterator<Item = Corner> {
        let region = region.intersect(&self.hull);
        let mut rest = if region.is_empty() {
            &[][..]
        } else {
            &self.sorted[..]
        };
        std::iter::from_fn(move || {
            loop {
                let (at, point) = self.packing.unpack(*rest.first()?);
                if region.holds(at) {
                    rest = &rest[1..];
                    return Some(self.corner(at, point));
                }
                let next = self.packing.pack(next_in(&region, at)?, 0);
                rest = &rest[rest.partition_point(|&word| word < next)..];
            }
        })
    }

    #[inline]
    fn corner(&self, at: Point, point: usize) -> Corner {
        let (position, corner) = (self.positions[point], self.axes.map(|axis| at[axis]));
        let fractional = (0..AXES).filter(|&axis| self.is_fractional[axis]);
        let place = fractional.fold(point, |place, axis| {
            2 * place + usize::from(corner[axis] as f64 > position[axis])
        });
        Corner {
            at,
            weight: weight(position, corner),
            point,
            place,
        }
    }
}

/// A point after `at`, which is outside the region, and not after the region's next one.
fn next_in(region: &Region, [z, y, x]: Point) -> Option<Point> {
    let [z0, y0, x0] = region.lo;
    Some(match () {
        () if z >= region.hi[Z] => return None,
        () if z < z0 => region.lo,
        () if y < y0 => [z, y0, x0],
        () if y >= region.hi[Y] => [z + 1, y0, x0],
        () if x < region.lo[X] => [z, y, x0],
        () => [z, y + 1, x0],
    })
}

/// Moves positions that miss an edge by a rounding error onto it, and checks them all.
fn settle(program: &Program, set: PointSetId, positions: &mut [Position]) -> Result<(), Error> {
    let readable = program
        .operations()
        .filter_map(|(_, operation)| match *operation {
            Operation::Inject {
                set: used, within, ..
            }
            | Operation::Sample {
                set: used, within, ..
            } => (used == set).then_some(within),
            _ => None,
        });
    let Grid { names, axes, .. } = &program.grid;
    // A set that no statement uses may lie on any field, even on a local that has been dropped.
    let anywhere = || {
        program.boxes().fold(
            hull(&program.point_sets[set].positions, &program.grid),
            |all, own| all.hull(&own),
        )
    };
    let allowed = readable
        .reduce(|allowed, within| allowed.intersect(&within))
        .unwrap_or_else(anywhere);
    for (index, position) in positions.iter_mut().enumerate() {
        for ((at, &axis), name) in position[AXES - axes.len()..]
            .iter_mut()
            .zip(axes)
            .zip(names)
        {
            *at = on_axis(*at, allowed.hi[axis]).unwrap_or(*at);
            let (value, first, last) = (*at, allowed.lo[axis], allowed.hi[axis] - 1);
            if !(first as f64..=last as f64).contains(&value) {
                let (set, is_narrowed) = (
                    program.point_sets[set].name.clone(),
                    last - first + 1 < program.grid.size[axis],
                );
                return Err(Error::PointOutside {
                    set,
                    index,
                    axis: name.clone(),
                    value,
                    first,
                    last,
                    is_narrowed,
                });
            }
        }
    }
    Ok(())
}

/// What a source makes of the value at one of its corners.
pub fn injected<T: Real>(old: T, weight: f64, value: T, denormals: Denormals) -> T {
    denormals.apply(
        Op::Add,
        &[
            old,
            denormals.apply(Op::Mul, &[T::round_from(weight), value]),
        ],
    )
}
