//! Boxes over all axes: those of the grid, data axes and a point set.

use crate::program::{DataAxis, DataRange, Field, Layers, Operation};
use crate::region::Region;

/// A region in each of some layers. Off the grid, the region is the grid's and means nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct IndexBox {
    pub region: Region,
    pub layers: Layers,
}

impl IndexBox {
    pub fn new(region: Region, layers: Layers) -> IndexBox {
        IndexBox { region, layers }
    }

    pub fn of_field(field: &Field) -> IndexBox {
        IndexBox::new(field.span, field.layers())
    }

    /// Where it computes its value, or where its points may lie.
    pub fn of_operation(operation: &Operation) -> IndexBox {
        IndexBox::new(operation.covered(), operation.layers())
    }

    /// The same layers of another region.
    pub fn on(self, region: Region) -> IndexBox {
        IndexBox { region, ..self }
    }

    /// Its number of values, for each point of its set if it has one.
    pub fn volume(&self) -> f64 {
        let layers = self.layers.data_count() as f64;
        if self.layers.is_off_grid {
            layers
        } else {
            layers * self.region.volume()
        }
    }

    /// Disjoint boxes that cover what `hole`, a box within this one, does not.
    pub fn without(&self, hole: &IndexBox) -> Vec<IndexBox> {
        let mut parts = Vec::new();
        // Each data axis cuts a part off both sides of what the axes before it have left.
        let mut rest = self.layers;
        for &inner in hole.layers.ranges() {
            let outer = rest.range(inner.axis).expect("both have the same axes");
            for (start, end) in [(outer.start, inner.start), (inner.end, outer.end)] {
                if start < end {
                    let side = rest.with_range(DataRange {
                        start,
                        end,
                        ..outer
                    });
                    parts.push(IndexBox::new(self.region, side));
                }
            }
            rest = rest.with_range(inner);
        }
        for region in self.region.without(&hole.region) {
            parts.push(IndexBox::new(region, rest));
        }
        parts
    }
}

impl Layers {
    /// With this range in place of the one of its axis, or as one more.
    pub(in crate::adjoint) fn with_range(&self, range: DataRange) -> Layers {
        let others = self.filtered(|axis| axis != range.axis);
        let mut layers = Layers::of(others.ranges().iter().copied().chain([range]));
        layers.points = self.points;
        layers.is_off_grid = self.is_off_grid;
        layers
    }

    /// With `range_of` each of these axes that it lacks.
    pub(in crate::adjoint) fn with_axes(
        &self,
        axes: impl IntoIterator<Item = DataAxis>,
        range_of: fn(DataAxis) -> DataRange,
    ) -> Layers {
        let mut layers = *self;
        for axis in axes {
            if self.position(axis).is_none() {
                layers = layers.with_range(range_of(axis));
            }
        }
        layers
    }

    /// With only the data axes and the point set that `other` has too.
    pub(in crate::adjoint) fn shared_with(&self, other: &Layers) -> Layers {
        let mut layers = self.filtered(|axis| other.position(axis).is_some());
        layers.points = self.points.and(other.points);
        layers
    }
}
