//! Along which axes the expressions of the forward program vary.

use rustc_hash::FxHashSet;

use super::reverser::Reverser;
use crate::program::{DataAxis, Layers, Leaf, Lookup, Node, NodeId, Version};
use crate::region::AXES;

/// The axes on which an expression may depend.
#[derive(Default)]
pub struct Variation {
    /// If not, work off the grid can compute it.
    pub along_grid: bool,
    pub along_points: bool,
    pub data_axes: FxHashSet<DataAxis>,
}

impl Variation {
    /// Those of `layers` along which it varies.
    pub fn within(&self, layers: &Layers) -> Layers {
        let mut used = layers.filtered(|axis| self.data_axes.contains(&axis));
        used.points = layers.points.filter(|_| self.along_points);
        used
    }
}

impl Reverser<'_> {
    pub(super) fn variation_of(&self, root: NodeId) -> Variation {
        let mut variation = Variation::default();
        let mut seen = FxHashSet::default();
        let mut unvisited = vec![root];
        while let Some(id) = unvisited.pop() {
            if seen.insert(id) {
                self.note_own_variation(self.graph[id], &mut variation);
                unvisited.extend(self.graph[id].computed_operands());
            }
        }
        variation
    }

    /// The nodes below `root` that have one value in each layer, and that differ between layers or look something up.
    pub(super) fn per_layer_nodes(&self, root: NodeId) -> FxHashSet<NodeId> {
        let mut along_grid = FxHashSet::default();
        let mut per_layer = FxHashSet::default();
        for id in self.graph.below(root) {
            let node = self.graph[id];
            let mut own = Variation::default();
            self.note_own_variation(node, &mut own);
            let operands = node.computed_operands();
            if own.along_grid || operands.iter().any(|operand| along_grid.contains(operand)) {
                along_grid.insert(id);
            } else if !own.data_axes.is_empty()
                || own.along_points
                || matches!(node, Node::Lookup(..))
                || operands.iter().any(|operand| per_layer.contains(operand))
            {
                per_layer.insert(id);
            }
        }
        per_layer
    }

    /// What a node adds to the variation of its operands.
    fn note_own_variation(&self, node: Node, variation: &mut Variation) {
        match node {
            // Work off the grid shifts nothing, not even what is the same everywhere.
            Node::Leaf(Leaf::Coordinate(_)) | Node::Shift(..) => variation.along_grid = true,
            Node::Leaf(Leaf::DataCoordinate(axis)) => {
                variation.data_axes.insert(axis);
            }
            Node::Leaf(Leaf::PointIndex) => variation.along_points = true,
            Node::Leaf(Leaf::Noise(_, _, members)) => {
                variation.along_grid |= !members.has_points && !members.is_off_grid;
                variation.along_points |= members.has_points;
                variation.data_axes.extend(members.data.iter().flatten());
            }
            Node::Leaf(Leaf::Read(version)) => {
                self.note_read(version, Lookup::default(), variation);
            }
            Node::Lookup(lookup, [read, ..]) => {
                self.note_read(self.graph.version_read(read), lookup, variation);
            }
            _ => {}
        }
    }

    fn note_read(&self, version: Version, lookup: Lookup, variation: &mut Variation) {
        let field = self.primal.program.field(self.field_of(version));

        variation.along_grid |= !lookup.is_fixed_within(field);
        variation.along_points |= field.point_set().is_some();
        for (position, axis) in field.layers().axes().enumerate() {
            if lookup
                .counts
                .get(AXES + position)
                .is_none_or(|&count| count == 0)
            {
                variation.data_axes.insert(axis);
            }
        }
    }
}
