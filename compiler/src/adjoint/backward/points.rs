//! The adjoints of sources and receivers, which are receivers and sources.
//!
//! A receiver is `sum(weight * u[corner])` over the corners of a point's cell, so its adjoint adds `weight * seed` at
//! each corner. That is a source with the same weights. Likewise the adjoint of a source's amplitude is a receiver of
//! the field's adjoint.

use super::reverser::Reverser;
use super::term::AdjointTerm;
use crate::adjoint::builder::draft::{DraftVersion, Lifetime};
use crate::adjoint::builder::writer::ProgramWriter;
use crate::adjoint::calculus::pointwise::InputPartial;
use crate::adjoint::links::{RecordSeed, Reel, TableGradient};
use crate::program::{
    Declared, Dimension, Field, FieldId, Leaf, Node, NodeId, Offset, Offsets, Operation,
    PointSetId, Statement, Tape,
};
use crate::region::{AXES, Axis, Region};

/// The grid points round each point of a set.
#[derive(Clone, Copy)]
pub struct Corners {
    pub set: PointSetId,
    /// They all lie in this box.
    pub within: Region,
}

impl Corners {
    /// Gives a read of the new version.
    pub(super) fn inject(self, out: &mut ProgramWriter, field: FieldId, value: NodeId) -> NodeId {
        out.emit_for_version(Statement::OnGrid(Operation::Inject {
            layers: Default::default(),
            field,
            set: self.set,
            within: self.within,
            value,
        }))
    }

    /// Gives the number of the statement.
    pub(super) fn sample(self, out: &mut ProgramWriter, value: NodeId) -> usize {
        out.emit(Statement::OnGrid(Operation::Sample {
            is_check: false,
            layers: Default::default(),
            set: self.set,
            within: self.within,
            value,
            every: 1,
        }))
    }
}

impl Reverser<'_> {
    /// A read of a table that the runtime fills with the adjoint of a sample.
    pub(super) fn seed_at_points(&mut self, set: PointSetId, seeds: &[RecordSeed]) -> NodeId {
        let program = self.primal.program;
        let table = Field {
            name: format!("{}.adjoint", program.records[seeds[0].record].name),
            dimensions: vec![Dimension::Time, Dimension::Points(set)],
            is_table: true,
            ..program.blank_field(program.grid.region())
        };
        let table = self.out.draft.add_field(table, Lifetime::State);
        self.seed_tables.push((table, seeds.to_vec()));
        self.out.draft.read(DraftVersion::Start(table))
    }

    /// `seed` times a corner's weight is the adjoint of `root` at that corner.
    pub(super) fn pull_back_at_points(&mut self, root: NodeId, seed: NodeId, corners: Corners) {
        let program = self.primal.program;
        let marks = self.steep_marks(root);
        self.count_steep_at_points(marks, corners);
        let seed = self.entering(seed);
        for InputPartial { input, value } in self.partials_by_wanted(root) {
            let partial = self.primal_value(value);
            let adjoint = self.out.graph().chained(seed, partial);
            let (leaf, offsets) = self.graph.split_shift(input);
            let Node::Leaf(Leaf::Read(version)) = self.graph[leaf] else {
                let sample = corners.sample(&mut self.out, adjoint);
                let total = self.out.graph().result(sample);
                self.add_to_number(leaf, total);
                continue;
            };
            let id = self.field_of(version);
            let field = program.field(id);
            let is_shifted =
                Axis::all().any(|axis| field.axes()[axis] && offsets.0[axis] != Offset::By(0));
            if self.has_no_accumulator(id) {
                self.add_to_table_at_points(id, is_shifted.then_some(offsets), adjoint, corners);
            } else if is_shifted || !field.span.contains(&corners.within) {
                // A source can neither shift nor fold ghost cells, so the adjoint goes to the grid first.
                let span = program.span_covering(&corners.within);
                let local = self.out.add_local(span, [false; AXES]);
                self.out.clear(local);
                let on_grid = corners.inject(&mut self.out, local, adjoint);
                self.pull_back(input, AdjointTerm::on(corners.within, on_grid));
            } else {
                let key = self.key_of(version);
                self.adjoints
                    .update_in_place(&mut self.out, key, |out, storage| {
                        corners.inject(out, storage, adjoint)
                    });
            }
        }
    }

    fn count_steep_at_points(&mut self, marks: Option<NodeId>, corners: Corners) {
        if let Some(marks) = marks {
            let sample = corners.sample(&mut self.out, marks);
            let count = self.out.graph().result(sample);
            self.count_steep(Some(count), None);
        }
    }

    /// For a table with no accumulator. `offsets` is `None` if the read is not shifted along any axis of the table.
    fn add_to_table_at_points(
        &mut self,
        table: FieldId,
        offsets: Option<Offsets>,
        adjoint: NodeId,
        corners: Corners,
    ) {
        if self
            .primal
            .spec
            .independents
            .contains(&Declared::Field(table))
        {
            self.keep_table_gradient(table, offsets.unwrap_or(Offsets::NONE), adjoint, corners);
        }
        let Some(value) = self.linearised_start(Declared::Field(table)) else {
            return;
        };
        let field = &self.primal.program.fields[table];
        let is_partly_computed = field
            .start_region
            .is_some_and(|region| !region.contains(&corners.within));
        if offsets.is_some() || is_partly_computed {
            self.refusal = Some(format!(
                "cannot differentiate through the start value of `{}`, a table over both a point set and an axis \
                 that is read or computed at an offset; load it, or ask for its own derivative alone",
                field.name
            ));
        } else {
            let marks = self.steep_marks_of_start(Declared::Field(table));
            self.count_steep_at_points(marks, corners);
            self.pull_back_at_points(value, adjoint, corners);
        }
    }

    /// Hands the runtime the adjoint of each entry of the table that the points have read.
    ///
    /// A sample adds all corners of a point. But along an axis of the table they read different entries. Their indices
    /// differ modulo the width of the interpolation, so there is a sample for each combination of remainders.
    fn keep_table_gradient(
        &mut self,
        table: FieldId,
        offsets: Offsets,
        adjoint: NodeId,
        corners: Corners,
    ) {
        let order = self.primal.program.grid.declared_order();
        let has_axis = order.map(|axis| self.primal.program.fields[table].axes()[axis]);
        let width = self.primal.program.point_sets[corners.set]
            .interpolation
            .width();
        let counts = has_axis.map(|has| if has { width } else { 1 });
        for remainders in Region::of_size(counts).points() {
            let graph = self.out.graph();
            let mut is_corner = None;
            for position in (0..AXES).filter(|&position| has_axis[position]) {
                let is_congruent = graph.is_congruent(order[position], remainders[position], width);
                is_corner = graph.both(is_corner, Some(is_congruent));
            }
            let value = graph.only_where(is_corner, adjoint);
            let statement = corners.sample(&mut self.out, value);
            self.unprobed.push(self.out.graph().result(statement));
            let reel = self.add_reel(Reel::Gradient(TableGradient {
                table,
                set: Some(corners.set),
                remainders,
                offsets: Offsets(order.map(|axis| offsets.0[axis])),
            }));
            self.out
                .emit(Statement::Tape(Tape::Keep { reel, statement }));
        }
    }
}
