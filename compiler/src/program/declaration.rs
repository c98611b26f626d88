//! What a program declares outside its step.

use std::ops::Range;
use std::sync::Arc;

use super::boundary::{Beyond, Boundary};
use super::element::ElementType;
use super::formula::Formula;
use super::handles::{FieldId, IdRange, PointSetId, ScalarId};
use super::layers::{DataAxis, Layers};
use super::lookup::IndexSite;
use super::part::is_hidden;
use super::real::Real;
use super::reduction::Reduction;
use crate::region::{AXES, Axis, Point, Region, X, by_axis};

#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// In the order of the declaration.
    pub names: Vec<String>,
    /// Where each of those lies in storage. They are the innermost axes, in any order.
    pub axes: Vec<Axis>,
    /// 1 on the other axes.
    pub size: Point,
}

impl Grid {
    /// The outermost axis of storage that is in use.
    pub fn first_axis(&self) -> Axis {
        self.axes.iter().copied().min().unwrap_or(X)
    }

    pub fn has_axes(&self) -> [bool; AXES] {
        by_axis(|axis| self.axes.contains(&axis))
    }

    /// `axis` must be in use.
    pub fn name(&self, axis: Axis) -> &str {
        let position = self.axes.iter().position(|&declared| declared == axis);
        &self.names[position.expect("the grid has the axis")]
    }

    /// All three axes: those that are not in use, and then the declared ones in their order.
    pub fn declared_order(&self) -> [Axis; AXES] {
        let mut order = Axis::ALL;
        order[AXES - self.axes.len()..].copy_from_slice(&self.axes);
        order
    }

    /// The entries of the axes in use, in the order of the declaration.
    pub fn as_declared<T: Copy>(&self, values: [T; AXES]) -> Vec<T> {
        self.axes.iter().map(|&axis| values[axis]).collect()
    }

    /// The inverse of [`Grid::as_declared`].
    pub fn as_stored<T: Copy>(
        &self,
        declared: impl IntoIterator<Item = T>,
        absent: T,
    ) -> [T; AXES] {
        let mut values = [absent; AXES];
        for (&axis, value) in self.axes.iter().zip(declared) {
            values[axis] = value;
        }
        values
    }

    pub fn region(&self) -> Region {
        Region::of_size(self.size)
    }
}

/// An axis of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Axis(Axis),
    Time,
    Points(PointSetId),
    Data(DataAxis),
}

/// How the start value of a field comes of its formula. Only hidden fields have another than `Plain`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum StartKind {
    /// It is computed at each point.
    #[default]
    Plain,
    /// It is computed on a region and some layers, and reduced along the axes that the field lacks. The result is then
    /// divided. The field is 0 where no term goes. `region` means nothing if the layers are off the grid.
    Reduced {
        reduction: Reduction,
        region: Region,
        layers: Layers,
        divisor: u64,
    },
    /// It is interpolated at the points of this set, whose root is the field's. They must lie `within` a region.
    Sampled { set: PointSetId, within: Region },
    /// The formula is not used: these are the values along the field's one data axis.
    Listed(Arc<[f64]>),
}

#[derive(Clone, Debug)]
pub struct Field {
    /// `f[3]` for an item of a list.
    pub name: String,
    /// In the order of the declaration, which is that of its files. At most one is a point set.
    pub dimensions: Vec<Dimension>,
    /// The indices that it has, none of which is negative. On an axis that a table lacks, the grid's.
    pub span: Region,
    /// Read-only, and stored with no more than its own axes. It is declared with a list of axes, and never assigned.
    pub is_table: bool,
    /// The grid's axes that it lacks although it is assigned and has others of them. On each it has the span `0..1`, and
    /// every read of it has the fixed index 0.
    pub flat_axes: [bool; AXES],
    pub element: ElementType,
    /// In f64. Its leaves are constants, coordinates, `Time`, `PointIndex`, `Random`, earlier scalars, and reads of
    /// earlier fields over some of the same dimensions. A field over `t` reads, in place of a field or a scalar that
    /// the step assigns, a later one that keeps its start values. A local has no start value.
    pub start: Formula,
    pub start_kind: StartKind,
    /// For each result of `start` after the first, the computed index that it checks.
    pub start_checks: Vec<IndexSite>,
    /// Where the reads of `start` are possible, if not everywhere. The rest starts at 0.
    pub start_region: Option<Region>,
    /// For each axis of storage.
    pub boundary: [Boundary; AXES],
}

impl Field {
    pub fn has(&self, dimension: Dimension) -> bool {
        self.dimensions.contains(&dimension)
    }

    /// Where a read at this index of an axis gets its value, or `None` if it is not possible.
    pub fn source_of(&self, axis: Axis, index: i64) -> Option<Beyond> {
        self.boundary[axis].at(index, self.span.along(axis))
    }

    /// Those of the grid that its storage has.
    pub fn axes(&self) -> [bool; AXES] {
        by_axis(|axis| self.has(Dimension::Axis(axis)) || self.flat_axes[axis])
    }

    /// Whether it has none of the grid's axes. Every rank then holds all of it.
    pub fn is_off_grid(&self) -> bool {
        self.axes() == [false; AXES]
    }

    /// Where the terms of a projection from `region` go.
    pub fn flattened(&self, mut region: Region) -> Region {
        for axis in Axis::all().filter(|&axis| self.flat_axes[axis]) {
            region.lo[axis] = 0;
            region.hi[axis] = 1;
        }
        region
    }

    /// All its layers, in one step.
    pub fn layers(&self) -> Layers {
        let data_axes = self
            .dimensions
            .iter()
            .filter_map(|dimension| match *dimension {
                Dimension::Data(axis) => Some(axis),
                _ => None,
            });
        let mut layers = Layers::whole(data_axes);
        layers.points = self.point_set();
        layers.is_off_grid = self.is_off_grid();
        layers
    }

    /// What a possible read at any point gives, from the values on the grid. Beyond a corner it is as if the last axis
    /// were padded first. Each value beyond an edge is rounded to the field's type, as if it were stored.
    pub fn value_at<T: Real>(&self, at: Point, grid: &Grid, on_grid: impl FnOnce(Point) -> T) -> T {
        let mut sources = [Beyond::Point(0); AXES];
        for axis in Axis::all() {
            if self.has(Dimension::Axis(axis)) {
                sources[axis] = self
                    .source_of(axis, at[axis])
                    .expect("the read is possible");
            }
        }
        let mut value = match sources.map(Beyond::point) {
            [Some(z), Some(y), Some(x)] => on_grid([z, y, x]),
            // A constant replaces it below.
            _ => T::default(),
        };

        for &axis in grid.axes.iter().rev() {
            match sources[axis] {
                Beyond::Point(_) => {}
                Beyond::Opposite { twice, .. } => value = self.element.opposite(twice, value),
                Beyond::Constant(constant) => value = T::round_from(self.element.round(constant)),
            }
        }
        value
    }

    pub fn point_set(&self) -> Option<PointSetId> {
        self.dimensions
            .iter()
            .find_map(|dimension| match *dimension {
                Dimension::Points(set) => Some(set),
                _ => None,
            })
    }
}

/// Consecutive fields with the same dimensions, which users see as one array.
#[derive(Clone, Debug)]
pub struct FieldList {
    pub name: String,
    pub items: IdRange<FieldId>,
}

/// One f64 of the state.
#[derive(Clone, Debug)]
pub struct Scalar {
    /// One that the compiler made is hidden from users, but checkpoints hold it.
    pub name: String,
    /// As for a field. Without `reduced` its leaves are constants and earlier scalars.
    pub start: Formula,
    /// As for a field.
    pub start_checks: Vec<IndexSite>,
    /// Makes the start value the reduction of `start` over a region and some layers. A reduction or a fixed read inside another start
    /// value is a hidden scalar of this kind.
    pub reduced: Option<(Reduction, Region, Layers)>,
}

impl Scalar {
    pub fn is_hidden(&self) -> bool {
        is_hidden(&self.name)
    }
}

/// A part of the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Declared {
    Field(FieldId),
    Scalar(ScalarId),
}

/// How a position between grid points is spread over them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Interpolation {
    #[default]
    Linear,
    /// A sinc under a Kaiser window.
    Sinc,
    /// Its weights without their signs. Only the influences of a gradient take these, since they must not cancel.
    UnsignedSinc,
}

impl Interpolation {
    /// The grid points that it takes along an axis on which the position is not whole.
    pub const fn width(self) -> i64 {
        match self {
            Interpolation::Linear => 2,
            Interpolation::Sinc | Interpolation::UnsignedSinc => 8,
        }
    }
}

#[derive(Clone, Debug)]
pub struct PointSet {
    /// One that the compiler made for a record is hidden from users.
    pub name: String,
    pub interpolation: Interpolation,
    /// Inside each field that uses them, with the axes in declared order after a 0 for each that is missing. A run
    /// may replace them.
    pub positions: Vec<[f64; AXES]>,
    /// `Some` for a hidden set whose positions always follow those of another.
    pub shadow_of: Option<Shadow>,
}

/// The positions of a set, with some coordinates made 0. It serves an expression or a target that lacks those axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shadow {
    /// The set that the program declares. Fields, records and layers name only such sets.
    pub root: PointSetId,
    /// For each coordinate of a position, whether it is made 0.
    pub ignored: [bool; AXES],
}

#[derive(Clone, Debug)]
pub struct Record {
    pub name: String,
    /// It takes a row in the steps where `t + 1` is a multiple of this.
    pub every: u64,
    /// With a point set each item has one value a point; without, one number.
    pub set: Option<PointSetId>,
    /// Empty unless the set is a hidden one, which holds a box of the grid in C order.
    pub axes: Vec<RecordAxis>,
    /// The data axes of each item, which come before its points.
    pub data: Layers,
    /// Whether a row has an axis for its items.
    pub is_list: bool,
    /// An expression for each item, in f64, taken when the step ends. Its leaves are constants, `Time`, `PointIndex`,
    /// `DataCoordinate`, and `Result`s of statements that stand in no block. A result that is an array has some of the
    /// record's axes, and at least its indices on those.
    pub value: Formula,
}

/// An axis of the grid along which a record varies.
#[derive(Clone, Debug)]
pub struct RecordAxis {
    /// In the declaration of the grid.
    pub position: usize,
    pub indices: Range<i64>,
}

impl Record {
    pub fn is_one_number(&self) -> bool {
        self.set.is_none() && self.data.is_single() && !self.is_list
    }

    /// `count_of` gives the points of a set in this run.
    pub fn row_shape(&self, count_of: impl FnOnce(PointSetId) -> usize) -> Vec<usize> {
        let mut shape = Vec::new();
        if self.is_list {
            shape.push(self.value.result_count());
        }
        shape.extend(self.data.ranges().iter().map(|range| range.count()));
        if self.axes.is_empty() {
            shape.extend(self.set.map(count_of));
        }
        for RecordAxis { indices, .. } in &self.axes {
            shape.push((indices.end - indices.start) as usize);
        }
        shape
    }

    /// The numbers in a row.
    pub fn row_length(&self, count_of: impl FnOnce(PointSetId) -> usize) -> usize {
        self.value.result_count() * self.data.data_count() * self.set.map_or(1, count_of)
    }
}

#[derive(Clone, Debug)]
pub struct Until {
    /// A condition. Its leaves are constants, `Time`, `Record` and `Scalar`.
    pub condition: Formula,
    /// The records that it names.
    pub records: Vec<usize>,
    /// The least common multiple of their periods, saturating.
    pub every: u64,
}
