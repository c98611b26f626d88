//! The adjoints of sources and receivers, which are receivers and sources.
//!
//! A receiver is `sum(weight * u[corner])` over the corners of a point's cell, so its adjoint adds `weight * seed` at
//! each corner. That is a source with the same weights. Likewise the adjoint of a source's amplitude is a receiver of
//! the field's adjoint.

use super::accumulators::AdjointKey;
use super::reverser::Reverser;
use super::term::AdjointTerm;

use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::writer::ProgramWriter;
use crate::adjoint::calculus::pointwise::InputPartial;
use crate::program::{
    FieldId, Layers, Leaf, Node, NodeId, Offset, Offsets, Operation, PointSetId, Statement, Version,
};
use crate::region::{AXES, Axis};

/// The grid points round each point of a set, in some layers.
#[derive(Clone, Copy)]
pub struct Corners {
    pub set: PointSetId,
    /// They all lie in this box.
    pub within: IndexBox,
}

impl Corners {
    /// Gives a read of the new version. The field has the data axes of the corners.
    pub(super) fn inject(self, out: &mut ProgramWriter, field: FieldId, value: NodeId) -> NodeId {
        // A source adds in every layer.
        let is_in_layers = out.mask_of_layers(&self.within.layers);
        let value = out.graph().only_where(is_in_layers, value);
        out.emit_for_version(Statement::OnGrid(Operation::Inject {
            field,
            set: self.set,
            within: self.within.region,
            layers: Layers::whole(self.within.layers.axes()),
            value,
        }))
    }

    /// Gives the number of the statement.
    pub(super) fn sample(self, out: &mut ProgramWriter, value: NodeId) -> usize {
        out.emit(Statement::OnGrid(Operation::Sample {
            set: self.set,
            within: self.within.region,
            layers: self.within.layers,
            value,
            every: 1,
            is_check: false,
        }))
    }
}

impl Reverser<'_> {
    /// `seed` times a corner's weight is the adjoint of `root` at that corner.
    pub(super) fn pull_back_at_points(&mut self, root: NodeId, seed: NodeId, corners: Corners) {
        let marks = self.steep_marks(root);
        self.count_steep_at_points(marks, corners);
        let seed = self.entering(seed);
        for InputPartial { input, value } in self.partials_by_wanted(root) {
            let partial = self.primal_value(value);
            let adjoint = self.out.graph().chained(seed, partial);
            let (leaf, _) = self.graph.split_shift(input);
            match self.graph[leaf] {
                Node::Leaf(Leaf::Read(version)) => {
                    self.add_to_read_at_points(input, version, adjoint, corners);
                }
                Node::Lookup(..) if self.variation_of(input).along_grid => {
                    self.pull_back_by_each_corner(input, adjoint, corners);
                }
                Node::Lookup(..) => self.pull_back_by_point(input, adjoint, corners),
                _ => {
                    let sample = corners.sample(&mut self.out, adjoint);
                    let total = self.out.graph().result(sample);
                    self.add_to_number(leaf, total);
                }
            }
        }
    }

    pub(super) fn count_steep_at_points(&mut self, marks: Option<NodeId>, corners: Corners) {
        if let Some(marks) = marks {
            let sample = corners.sample(&mut self.out, marks);
            let count = self.out.graph().result(sample);
            self.count_steep(Some(count), None);
        }
    }

    /// `input` is a read of `version`, which may be shifted.
    fn add_to_read_at_points(
        &mut self,
        input: NodeId,
        version: Version,
        adjoint: NodeId,
        corners: Corners,
    ) {
        let program = self.primal.program;
        let id = self.field_of(version);
        let field = program.field(id);
        let within = corners.within.region;
        let (read, offsets) = self.graph.split_shift(input);
        let moves = |axis: Axis| match offsets.0[axis] {
            Offset::At(index) => within.along(axis) != (index..index + 1),
            offset => offset != Offset::By(0),
        };
        let is_shifted = Axis::all().any(|axis| field.axes()[axis] && moves(axis));
        let has_same_axes = field.layers().axes().eq(corners.within.layers.axes());

        if self.can_stream(id, is_shifted, corners) {
            let offsets = if is_shifted { offsets } else { Offsets::NONE };
            self.add_to_table_at_points(id, offsets, adjoint, corners);
        } else if field.is_off_grid() {
            self.pull_back_by_point(read, adjoint, corners);
        } else if field.point_set().is_some() {
            self.pull_back_by_each_corner(input, adjoint, corners);
        } else if is_shifted || !field.span.contains(&within) || !has_same_axes {
            // A source can neither shift, nor fold ghost cells, nor sum along a data axis.
            self.pull_back_by_corner(input, adjoint, corners);
        } else {
            let key = self.key_of(version);
            self.adjoints
                .update_in_place(&mut self.out, key, |out, storage, _| {
                    corners.inject(out, storage, adjoint)
                });
        }
    }

    /// For an input that is the same at all corners of a point, whose adjoints can so be summed first.
    fn pull_back_by_point(&mut self, input: NodeId, adjoint: NodeId, corners: Corners) {
        let root = self.primal.program.root_set(corners.set);
        let layers = corners.within.layers.off_grid(Some(root));
        let sample = corners.sample(&mut self.out, adjoint);
        let sums = self.out.collect(sample, layers);
        self.pull_back(input, AdjointTerm::on(self.out.off_grid(layers), sums));
    }

    /// For an input that is the same for all points that share a corner, whose adjoints can so go to the grid first.
    fn pull_back_by_corner(&mut self, input: NodeId, adjoint: NodeId, corners: Corners) {
        let span = self.primal.program.span_covering(&corners.within.region);
        let local = self.out.add_local(corners.within.on(span), [false; AXES]);
        self.out.clear(local);
        let on_grid = corners.inject(&mut self.out, local, adjoint);
        self.pull_back(input, AdjointTerm::on(corners.within, on_grid));
    }

    /// A source rounds all that a field of whole numbers holds at its corners, the old values too.
    pub(super) fn clear_adjoint_at_corners(&mut self, field: FieldId, corners: Corners) {
        let whole = IndexBox::of_field(self.primal.program.field(field));
        let Some(adjoint) = self.seed_of_field(field, whole) else {
            return;
        };
        let local = self.out.add_local(whole, [false; AXES]);
        self.out.clear(local);
        let one = self.out.graph().number(1.0);
        let weights = corners.inject(&mut self.out, local, one);
        let is_untouched = self.out.graph().is_zero(weights);
        let kept = self.out.graph().only_where(Some(is_untouched), adjoint);
        let kept = self.out.contribution(whole, kept);
        self.adjoints.take(&mut self.out, AdjointKey::Field(field));
        self.adjoints
            .add(&mut self.out, AdjointKey::Field(field), [kept]);
    }
}
