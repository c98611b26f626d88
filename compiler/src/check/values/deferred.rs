//! Values whose form in the program depends on where they are used.
//!
//! Whether a computed index needs a test, or can be served by ghost cells, is known only with the region of its
//! statement. Until then each of these is one leaf of the graph, whose summary says all that the language does of it.
//! `operations::lowering` writes it out.

use super::axes::{AxisSet, IndexAxis};
use super::reach::IndexInterval;
use crate::program::{Layers, NodeId, Offset, PointSetId, Reduction};
use crate::region::{AXES, Axis, Region};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Deferred {
    /// `value[x = i]`, with the indices in the order of their axes.
    Indexed {
        value: NodeId,
        indices: Vec<ComputedIndex>,
    },
    /// A shift that reaches too far for ghost cells.
    FarShift {
        value: NodeId,
        axis: Axis,
        offset: Offset,
    },
    /// A reduction that keeps an axis of the grid. It can be read wherever its argument can, even beyond an edge.
    Projected {
        reduction: Box<PartialReduction>,
        /// The read of a hidden field that holds it.
        stored: NodeId,
        /// Where that read gives its value. For any other index it is taken again.
        served: [IndexInterval; AXES],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ComputedIndex {
    pub axis: IndexAxis,
    pub index: NodeId,
    /// Where the value can be read along the axis. It is not empty.
    pub readable: IndexInterval,
    pub line: usize,
}

/// A reduction that keeps some axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PartialReduction {
    pub reduction: Reduction,
    pub is_mean: bool,
    pub value: NodeId,
    /// Where it takes its terms.
    pub region: Region,
    pub layers: Layers,
    pub kept: AxisSet,
}

impl PartialReduction {
    /// The point set along which it reduces.
    pub fn reduced_set(&self) -> Option<PointSetId> {
        self.layers.points.filter(|_| self.kept.points.is_none())
    }

    /// How many terms go into each result, for each point of that set.
    pub fn terms_per_point(&self) -> f64 {
        let mut count = 1.0;
        for axis in Axis::all().filter(|&axis| !self.kept.grid[axis] && !self.layers.is_off_grid) {
            count *= self.region.extent()[axis] as f64;
        }
        let reduced = self.layers.filtered(|axis| !self.kept.data.contains(axis));
        count * reduced.data_count() as f64
    }
}

impl Deferred {
    /// The nodes that decide how it depends on the index along an axis.
    pub fn parts_along(&self, along: IndexAxis) -> Vec<NodeId> {
        match self {
            Deferred::Indexed { value, indices } => {
                let mut parts: Vec<NodeId> = indices.iter().map(|index| index.index).collect();
                if indices.iter().all(|index| index.axis != along) {
                    parts.push(*value);
                }
                parts
            }
            Deferred::FarShift { value, .. } => vec![*value],
            Deferred::Projected { stored, .. } => vec![*stored],
        }
    }
}
