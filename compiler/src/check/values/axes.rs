//! Sets of axes: those of the grid, data axes and a point set.

use crate::program::{DataAxis, Dimension, PointSetId};
use crate::region::{AXES, Axis, by_axis};

/// An axis that a subscript or a region may name. They are ordered as the axes of a field are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum IndexAxis {
    Data(DataAxis),
    Grid(Axis),
}

impl IndexAxis {
    pub fn of(dimension: Dimension) -> Option<IndexAxis> {
        match dimension {
            Dimension::Axis(axis) => Some(IndexAxis::Grid(axis)),
            Dimension::Data(axis) => Some(IndexAxis::Data(axis)),
            Dimension::Time | Dimension::Points(_) => None,
        }
    }
}

impl From<IndexAxis> for Dimension {
    fn from(axis: IndexAxis) -> Dimension {
        match axis {
            IndexAxis::Grid(axis) => Dimension::Axis(axis),
            IndexAxis::Data(axis) => Dimension::Data(axis),
        }
    }
}

/// A bit for each data axis, by its number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DataAxes(u64);

impl DataAxes {
    pub const NONE: DataAxes = DataAxes(0);

    pub fn of(axis: DataAxis) -> DataAxes {
        DataAxes(1 << axis.number)
    }

    pub fn is_empty(self) -> bool {
        self == DataAxes::NONE
    }

    pub fn count(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn contains(self, axis: DataAxis) -> bool {
        self.0 & DataAxes::of(axis).0 != 0
    }

    pub fn union(self, other: DataAxes) -> DataAxes {
        DataAxes(self.0 | other.0)
    }

    pub fn without(self, other: DataAxes) -> DataAxes {
        DataAxes(self.0 & !other.0)
    }

    /// Each of its axes alone, in the order of their declarations.
    pub fn each(self) -> impl Iterator<Item = DataAxes> {
        let bits = (0..u64::BITS).map(move |number| self.0 & 1 << number);
        bits.filter(|&bit| bit != 0).map(DataAxes)
    }
}

impl FromIterator<DataAxis> for DataAxes {
    fn from_iter<I: IntoIterator<Item = DataAxis>>(axes: I) -> DataAxes {
        let single = axes.into_iter().map(DataAxes::of);
        single.fold(DataAxes::NONE, DataAxes::union)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisSet {
    pub grid: [bool; AXES],
    pub data: DataAxes,
    pub points: Option<PointSetId>,
}

impl AxisSet {
    /// It leaves `t` out.
    pub fn of(dimensions: &[Dimension]) -> AxisSet {
        let mut axes = AxisSet::default();
        for &dimension in dimensions {
            match dimension {
                Dimension::Axis(axis) => axes.grid[axis] = true,
                Dimension::Data(axis) => axes.data = axes.data.union(DataAxes::of(axis)),
                Dimension::Points(set) => axes.points = Some(set),
                Dimension::Time => {}
            }
        }
        axes
    }

    pub fn is_empty(self) -> bool {
        self == AxisSet::default()
    }

    /// Whether it has an axis of the grid.
    pub fn is_on_grid(self) -> bool {
        self.grid.contains(&true)
    }

    pub fn without(self, other: AxisSet) -> AxisSet {
        AxisSet {
            grid: by_axis(|axis| self.grid[axis] && !other.grid[axis]),
            data: self.data.without(other.data),
            points: self.points.filter(|&set| other.points != Some(set)),
        }
    }

    /// Of two point sets it takes the first.
    pub fn union(self, other: AxisSet) -> AxisSet {
        AxisSet {
            grid: by_axis(|axis| self.grid[axis] || other.grid[axis]),
            data: self.data.union(other.data),
            points: self.points.or(other.points),
        }
    }
}
