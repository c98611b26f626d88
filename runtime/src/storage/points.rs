//! The corners of a point set, sorted so that a tile finds those in it without looking at the others.
//!
//! The *corners* of a position are the grid points round it which have a weight. It has one if it lies on a grid point.
//! Each axis on which it lies between two multiplies their number by the width of its interpolation.

use stencilc_compiler::points::{Position, on_axis, stored};
use stencilc_compiler::program::{
    Denormals, Interpolation, Op, Operation, PointSetId, Program, Real, StartKind,
};
use stencilc_compiler::region::{AXES, Axis, Point, Region, X, Y, Z};

use crate::error::Error;
use crate::storage::memory::reserved;

/// Those of one position: for each of its axes, the weights from its first corner on.
type SincWeights = [[f64; Interpolation::Sinc.width() as usize]; AXES];

#[derive(Clone, Copy, Debug)]
pub struct Corner {
    /// Its grid point, in the order of storage.
    pub at: Point,
    pub weight: f64,
    /// Its position's index in the set.
    pub point: usize,
    /// Its place in a list that has [`PointSet::width`] places for each position, in the order of a receiver's sum.
    pub place: usize,
}

#[derive(Debug)]
pub struct PointSet {
    /// In the order of the declared axes.
    pub positions: Vec<Position>,
    /// The least box round all corners.
    pub hull: Region,
    interpolation: Interpolation,
    /// By position, since they are too slow to compute in each step. Empty for linear weights.
    sinc_weights: Vec<SincWeights>,
    /// For each axis of a position, its axis of storage.
    axes: [Axis; AXES],
    /// For each axis of a position, whether any lies between two grid points on it.
    is_fractional: [bool; AXES],
    packing: Packing,
    /// Each corner, packed. So they are by grid point, and then in the order of their positions.
    sorted: Vec<u64>,
}

/// Packs a grid point and the index of a position into one word, as the bits `z | y | x | index`.
#[derive(Debug)]
struct Packing {
    /// The grid point that is packed as zeros.
    origin: Point,
    /// The lowest bit of each axis. The index lies below them all.
    shifts: [u32; AXES],
}

impl Packing {
    /// `None` if a word is too short. Each axis has room for the end of the hull too, which a search may ask for.
    fn new(hull: &Region, count: usize) -> Option<Packing> {
        let bits = |largest: u64| u64::BITS - largest.leading_zeros();
        let [z, y, x] = hull.extent().map(|extent| bits(extent as u64));
        let index = bits(count as u64);
        if index + x + y + z > u64::BITS {
            return None;
        }
        Some(Packing {
            origin: hull.lo,
            shifts: [index + x + y, index + x, index],
        })
    }

    #[inline]
    fn pack(&self, at: Point, point: usize) -> u64 {
        let mut word = point as u64;
        for axis in Axis::all() {
            word |= ((at[axis] - self.origin[axis]) as u64) << self.shifts[axis];
        }
        word
    }

    #[inline]
    fn unpack(&self, mut word: u64) -> (Point, usize) {
        let mut at = self.origin;
        for axis in [Z, Y, X] {
            let index = word >> self.shifts[axis];
            word -= index << self.shifts[axis];
            at[axis] += index as i64;
        }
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
        snap_and_check(program, set, &mut positions)?;
        let grid = &program.grid;
        let interpolation = program.point_sets[set].interpolation;
        let hull = interpolation.hull(&positions, grid);
        let too_many = || Error::TooManyPoints {
            set: program.point_sets[program.root_set(set)].name.clone(),
            count: positions.len(),
        };
        let packing = Packing::new(&hull, positions.len()).ok_or_else(too_many)?;
        let count = positions
            .iter()
            .map(|&position| interpolation.cell(position, grid).volume() as usize)
            .sum();
        let mut sorted = reserved(count, "the sources and receivers")?;
        for (point, &position) in positions.iter().enumerate() {
            for corner in interpolation.corners(position) {
                sorted.push(packing.pack(stored(corner, grid), point));
            }
        }
        sorted.sort_unstable();
        let is_fractional = std::array::from_fn(|axis| {
            positions
                .iter()
                .any(|position| position[axis].fract() != 0.0)
        });
        let sinc_weights = match interpolation {
            Interpolation::Linear => Vec::new(),
            Interpolation::Sinc | Interpolation::UnsignedSinc => {
                sinc_weights(interpolation, &positions)?
            }
        };
        Ok(PointSet {
            positions,
            hull,
            interpolation,
            sinc_weights,
            axes: grid.declared_order(),
            is_fractional,
            packing,
            sorted,
        })
    }

    /// The most corners of a position.
    pub fn width(&self) -> usize {
        let fractional_axes = self.is_fractional.iter().filter(|&&is| is).count();
        (self.interpolation.width() as usize).pow(fractional_axes as u32)
    }

    /// The corners in a region, by grid point and then in the order of their positions. A binary search skips those
    /// between two rows of the region.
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
                let next = self.packing.pack(skip_towards(&region, at)?, 0);
                rest = &rest[rest.partition_point(|&word| word < next)..];
            }
        })
    }

    #[inline]
    fn corner(&self, at: Point, point: usize) -> Corner {
        let position = self.positions[point];
        let corner = self.axes.map(|axis| at[axis]);
        let width = self.interpolation.width() as usize;
        let mut place = point;
        let mut weight = 1.0;
        for axis in 0..AXES {
            // On the other axes every position is whole, and so has one corner of weight 1.
            if !self.is_fractional[axis] {
                continue;
            }
            let first = self.interpolation.indices(position[axis]).start;
            let from_first = (corner[axis] - first) as usize;
            place = width * place + from_first;
            weight *= match self.interpolation {
                Interpolation::Linear => {
                    Interpolation::Linear.weight_along(position[axis], corner[axis])
                }
                Interpolation::Sinc | Interpolation::UnsignedSinc => {
                    self.sinc_weights[point][axis][from_first]
                }
            };
        }
        Corner {
            at,
            weight,
            point,
            place,
        }
    }
}

fn sinc_weights(sinc: Interpolation, positions: &[Position]) -> Result<Vec<SincWeights>, Error> {
    let mut all = reserved(positions.len(), "the sources and receivers")?;
    for position in positions {
        let mut weights = SincWeights::default();
        for (along, &at) in weights.iter_mut().zip(position) {
            for (weight, index) in along.iter_mut().zip(sinc.indices(at)) {
                *weight = sinc.weight_along(at, index);
            }
        }
        all.push(weights);
    }
    Ok(all)
}

/// Where to search on from a grid point outside the region: a later one, with none of the region's in between.
/// `None` if the region has no later point.
fn skip_towards(region: &Region, [z, y, x]: Point) -> Option<Point> {
    let [first_z, first_y, first_x] = region.lo;
    if z >= region.hi[Z] {
        None
    } else if z < first_z {
        Some(region.lo)
    } else if y < first_y {
        Some([z, first_y, first_x])
    } else if y >= region.hi[Y] {
        Some([z + 1, first_y, first_x])
    } else if x < first_x {
        Some([z, y, first_x])
    } else {
        Some([z, y + 1, first_x])
    }
}

/// Where every statement that uses a set can be computed. `None` if none uses it.
fn usable_region(program: &Program, set: PointSetId) -> Option<Region> {
    let mut allowed: Option<Region> = None;
    for (_, operation) in program.operations() {
        if let Operation::Inject {
            set: used, within, ..
        }
        | Operation::Sample {
            set: used, within, ..
        } = *operation
            && used == set
        {
            allowed = Some(allowed.map_or(within, |allowed| allowed.intersect(&within)));
        }
    }
    for field in &program.fields {
        if let StartKind::Sampled { set: used, within } = field.start_kind
            && used == set
        {
            allowed = Some(allowed.map_or(within, |allowed| allowed.intersect(&within)));
        }
    }
    allowed
}

/// A set that no statement uses may lie on any field, even on a local that has been dropped.
fn anywhere(program: &Program, set: PointSetId) -> Region {
    let mut anywhere =
        Interpolation::Linear.hull(&program.point_sets[set].positions, &program.grid);
    for region in program.boxes() {
        anywhere = anywhere.hull(&region);
    }
    anywhere
}

/// Moves positions that miss an edge by a rounding error onto it, and checks them all.
fn snap_and_check(
    program: &Program,
    set: PointSetId,
    positions: &mut [Position],
) -> Result<(), Error> {
    let grid = &program.grid;
    let interpolation = program.point_sets[set].interpolation;
    let usable = usable_region(program, set);
    let allowed = usable.unwrap_or_else(|| anywhere(program, set));
    for (index, position) in positions.iter_mut().enumerate() {
        let coordinates = &mut position[AXES - grid.axes.len()..];
        for (declared, coordinate) in coordinates.iter_mut().enumerate() {
            let axis = grid.axes[declared];
            if let Some(snapped) = on_axis(*coordinate, allowed.along(axis)) {
                *coordinate = snapped;
            }
            let first = allowed.lo[axis];
            let last = allowed.hi[axis] - 1;
            if !(first as f64..=last as f64).contains(coordinate) {
                return Err(Error::PointOutside {
                    set: program.point_sets[program.root_set(set)].name.clone(),
                    index,
                    axis: grid.names[declared].clone(),
                    value: *coordinate,
                    first,
                    last,
                    is_narrowed: last - first + 1 < grid.size[axis],
                });
            }
            let covered = interpolation.indices(*coordinate);
            if usable.is_some() && (covered.start < first || covered.end - 1 > last) {
                return Err(Error::SincOutside {
                    set: program.point_sets[program.root_set(set)].name.clone(),
                    index,
                    axis: grid.names[declared].clone(),
                    value: *coordinate,
                    covered: covered.start..=covered.end - 1,
                    allowed: first..=last,
                });
            }
        }
    }
    Ok(())
}

/// What a source makes of the value at one of its corners.
pub fn injected<T: Real>(old: T, weight: f64, value: T, denormals: Denormals) -> T {
    let weighted = denormals.apply(Op::Mul, &[T::round_from(weight), value]);
    denormals.apply(Op::Add, &[old, weighted])
}
