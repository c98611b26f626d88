//! The layer on which a start value is computed.

use stencilc_compiler::program::{DataIndex, Layers};

use crate::executor::site::Site;
use crate::storage::{Buffer, LayerIndex};

/// Its index on each axis that is not the grid's. What it lacks is 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct StartLayer {
    pub step: u64,
    pub data: DataIndex,
    /// In a point set.
    pub point: usize,
}

impl StartLayer {
    pub fn of(buffer: &Buffer, index: LayerIndex) -> StartLayer {
        let (data, point) = buffer.indices_of_layer(index.number);
        StartLayer {
            step: index.step,
            data,
            point,
        }
    }

    /// The layer of a buffer that a read takes.
    pub fn index_in(&self, buffer: &Buffer) -> LayerIndex {
        LayerIndex {
            step: self.step,
            number: buffer.layer_number(&self.data, self.point),
        }
    }

    /// Each of `layers` in one step.
    pub fn all(
        site: &Site,
        layers: Layers,
        step: u64,
    ) -> impl Iterator<Item = StartLayer> + Clone + use<> {
        let points = layers
            .points
            .map_or(1, |set| site.points[set].positions.len());
        (0..layers.data_count() * points).map(move |number| StartLayer {
            step,
            data: layers.nth(number / points),
            point: number % points,
        })
    }
}
