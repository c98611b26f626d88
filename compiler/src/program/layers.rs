//! The axes that are not the grid's: data axes and point sets.
//!
//! A field has one *layer* for each index of those, and a statement runs once for each of its layers. Layers are
//! numbered in C order, with the data axes in the order of their declarations and then the point set.

use std::ops::Range;

use super::handles::PointSetId;

/// The data axes of one field.
pub const MAX_FIELD_DATA_AXES: usize = 2;
/// The data axes along which one expression varies.
pub const MAX_DATA_AXES: usize = 4;
/// The layers of a field or a statement along its data axes. Their numbers are exact in f32.
pub const MAX_DATA_LAYERS: u64 = 1 << 24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DataAxis {
    /// An index into `Program::data_axis_names`, which are in the order of their declarations.
    pub number: u32,
    pub size: u32,
}

/// The indices `start..end` of a data axis. It is not empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DataRange {
    pub axis: DataAxis,
    pub start: u32,
    pub end: u32,
}

impl DataRange {
    pub fn whole(axis: DataAxis) -> DataRange {
        DataRange {
            axis,
            start: 0,
            end: axis.size,
        }
    }

    pub fn indices(self) -> Range<u32> {
        self.start..self.end
    }

    pub fn count(self) -> usize {
        (self.end - self.start) as usize
    }
}

/// A box of layers. The default is the one layer of what has only the grid's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layers {
    /// The first `count`, in the order of their axes. The others are the default.
    ranges: [DataRange; MAX_DATA_AXES],
    count: u8,
    /// The set whose points it has, all of them.
    pub points: Option<PointSetId>,
    /// Whether each layer is one value rather than a box of the grid.
    pub is_off_grid: bool,
}

impl Layers {
    /// On the grid. There are at most [`MAX_DATA_AXES`] ranges, of different axes and in any order.
    pub fn of(ranges: impl IntoIterator<Item = DataRange>) -> Layers {
        let mut layers = Layers::default();
        for range in ranges {
            layers.ranges[usize::from(layers.count)] = range;
            layers.count += 1;
        }
        layers.ranges[..usize::from(layers.count)].sort_by_key(|range| range.axis);
        layers
    }

    /// All indices of these axes.
    pub fn whole(axes: impl IntoIterator<Item = DataAxis>) -> Layers {
        Layers::of(axes.into_iter().map(DataRange::whole))
    }

    /// The same data ranges off the grid, perhaps at the points of a set.
    pub fn off_grid(self, points: Option<PointSetId>) -> Layers {
        Layers {
            points,
            is_off_grid: true,
            ..self
        }
    }

    pub fn ranges(&self) -> &[DataRange] {
        &self.ranges[..usize::from(self.count)]
    }

    pub fn axes(&self) -> impl Iterator<Item = DataAxis> {
        self.ranges().iter().map(|range| range.axis)
    }

    /// Where an axis is among [`Layers::ranges`].
    pub fn position(&self, axis: DataAxis) -> Option<usize> {
        self.axes().position(|other| other == axis)
    }

    pub fn range(&self, axis: DataAxis) -> Option<DataRange> {
        self.position(axis).map(|position| self.ranges[position])
    }

    /// With only the data axes that `keeps` accepts.
    pub fn filtered(&self, keeps: impl Fn(DataAxis) -> bool) -> Layers {
        let ranges = self.ranges().iter().copied();
        Layers {
            points: self.points,
            is_off_grid: self.is_off_grid,
            ..Layers::of(ranges.filter(|range| keeps(range.axis)))
        }
    }

    /// Those of [`Layers::indices`] that agree with `index`, on the axes that it has.
    pub fn indices_with(
        mut self,
        index: &DataIndex,
        points: usize,
    ) -> impl Iterator<Item = DataIndex> + use<> {
        for range in &mut self.ranges[..usize::from(self.count)] {
            if let Some(along) = index.along(range.axis) {
                range.start = along;
                range.end = along + 1;
            }
        }
        let point = index.point;
        if point.is_some() {
            self.points = None;
        }
        self.indices(points).map(move |data| DataIndex {
            point: point.or(data.point),
            ..data
        })
    }

    /// Whether it has neither a data axis nor a point set.
    pub fn is_single(&self) -> bool {
        self.count == 0 && self.points.is_none()
    }

    /// Whether it has every index of each of its data axes.
    pub fn is_whole(&self) -> bool {
        let mut ranges = self.ranges().iter();
        ranges.all(|&range| range == DataRange::whole(range.axis))
    }

    /// The uniforms that tell a kernel its layer: an index for each data axis, and then any point's index and their count.
    pub fn uniform_count(&self) -> usize {
        self.ranges().len() + if self.points.is_some() { 2 } else { 0 }
    }

    /// Its layers along the data axes. Each has all the points of its set, if there is one.
    pub fn data_count(&self) -> usize {
        self.ranges().iter().map(|range| range.count()).product()
    }

    /// The layer with this number along the data axes.
    pub fn nth(&self, mut number: usize) -> DataIndex {
        let mut index = DataIndex::default();
        for (position, range) in self.ranges().iter().enumerate().rev() {
            index.axes[position] = Some(range.axis);
            index.indices[position] = range.start + (number % range.count()) as u32;
            number /= range.count();
        }
        index
    }

    /// The inverse of [`Layers::nth`]. An axis that `index` lacks counts as being at its first index.
    #[inline]
    pub fn number_of(&self, index: &DataIndex) -> usize {
        let mut number = 0;
        for range in self.ranges() {
            let along = index.along(range.axis).unwrap_or(range.start);
            number = number * range.count() + (along - range.start) as usize;
        }
        number
    }

    /// Every layer in C order, given the points of its set if it has one.
    pub fn indices(self, points: usize) -> impl Iterator<Item = DataIndex> {
        let count = if self.points.is_some() { points } else { 1 };
        (0..self.data_count() * count).map(move |number| {
            let index = number % count;
            DataIndex {
                point: self.points.map(|_| SetPoint { index, count }),
                ..self.nth(number / count)
            }
        })
    }

    /// The inverse of [`Layers::indices`].
    #[inline]
    pub fn number_with_point(&self, index: &DataIndex) -> usize {
        match self.points.and(index.point) {
            Some(point) => self.number_of(index) * point.count + point.index,
            None => self.number_of(index),
        }
    }

    /// In C order.
    pub fn data_indices(self) -> impl Iterator<Item = DataIndex> {
        (0..self.data_count()).map(move |number| self.nth(number))
    }
}

/// One point of a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SetPoint {
    pub index: usize,
    /// Of all its points in this run.
    pub count: usize,
}

/// An index on each of some data axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DataIndex {
    axes: [Option<DataAxis>; MAX_DATA_AXES],
    indices: [u32; MAX_DATA_AXES],
    /// Only [`Layers::indices`] gives one.
    pub point: Option<SetPoint>,
}

impl DataIndex {
    /// On no axis.
    pub const NONE: DataIndex = DataIndex {
        axes: [None; MAX_DATA_AXES],
        indices: [0; MAX_DATA_AXES],
        point: None,
    };

    /// Further along one of its axes.
    #[inline]
    pub fn moved(mut self, axis: DataAxis, by: u32) -> DataIndex {
        for (other, index) in self.axes.iter().zip(&mut self.indices) {
            if *other == Some(axis) {
                *index += by;
            }
        }
        self
    }

    #[inline]
    pub fn along(&self, axis: DataAxis) -> Option<u32> {
        let position = self.axes.iter().position(|&other| other == Some(axis))?;
        Some(self.indices[position])
    }

    /// In the order of the axes.
    pub fn entries(&self) -> impl Iterator<Item = (DataAxis, u32)> {
        self.axes.iter().flatten().copied().zip(self.indices)
    }
}
