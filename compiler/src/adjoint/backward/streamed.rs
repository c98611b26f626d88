//! What a backward step exchanges with the runtime: it takes the seeds of arrays, and hands on the adjoints of
//! [streamed tables](crate::adjoint::analysis::streams).

use super::points::Corners;
use super::reverser::Reverser;
use super::term::AdjointTerm;
use crate::adjoint::analysis::streams::streams_from_points;
use crate::adjoint::builder::draft::{DraftVersion, Lifetime};
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::links::{RecordSeed, Reel, TableGradient};
use crate::program::{
    Declared, Dimension, Field, FieldId, Layers, NodeId, Offsets, StartKind, Statement, Tape,
};
use crate::region::{AXES, Region};

impl Reverser<'_> {
    /// Gives a read of a table that the runtime fills with what the records add to the adjoint of a statement's array.
    pub(super) fn add_seed_table(&mut self, statement: usize, seeds: &[RecordSeed]) -> NodeId {
        let program = self.primal.program;
        let array = self.out.off_grid(program.result_layers(statement));
        let mut table = Field {
            name: format!("{}.adjoint", program.records[seeds[0].record].name),
            is_table: true,
            ..self.out.blank_local(array, [false; AXES])
        };
        table.dimensions.insert(0, Dimension::Time);
        let table = self.out.draft.add_field(table, Lifetime::State);
        self.seed_tables.push((table, seeds.to_vec()));
        self.out.draft.read(DraftVersion::Start(table))
    }

    fn is_independent(&self, table: FieldId) -> bool {
        let independents = &self.primal.spec.independents;
        independents.contains(&Declared::Field(table))
    }

    /// For a table that is over `t` alone.
    pub(super) fn add_to_time_series(&mut self, table: FieldId, term: AdjointTerm) {
        if self.is_independent(table) {
            let scalar = self.out.draft.add_local_scalar();
            let total = self.total(&term);
            let statement = self.out.set(scalar, total);
            self.unprobed.push(total);
            let reel = self.add_reel(Reel::Gradient(TableGradient {
                table,
                set: None,
                layers: Layers::default(),
                remainders: [0; AXES],
                offsets: Offsets::NONE,
            }));
            self.out
                .emit(Statement::Tape(Tape::Keep { reel, statement }));
        }
        if let Some(marks) = self.steep_marks_of_start(Declared::Field(table)) {
            let count = self.total(&AdjointTerm::on(
                IndexBox::new(term.hull(), term.layers),
                marks,
            ));
            self.count_steep(Some(count), None);
        }
        if let Some(value) = self.linearised_start(Declared::Field(table)) {
            self.pull_back(value, term);
        }
    }

    /// Whether a read of a field at these corners can hand its adjoint on at once.
    pub(super) fn can_stream(&self, id: FieldId, is_shifted: bool, corners: Corners) -> bool {
        // Only a backward step can hand the runtime anything.
        if self.is_of_start || !streams_from_points(self.primal.program, id) {
            return false;
        }
        // A start value can be differentiated only at the corners themselves.
        let field = &self.primal.program.fields[id];
        let starts_at_corners = !is_shifted
            && field.start_kind == StartKind::Plain
            && field
                .start_region
                .is_none_or(|region| region.contains(&corners.within.region));
        starts_at_corners
            || !self
                .primal
                .partials
                .of_start
                .contains_key(&Declared::Field(id))
    }

    /// For a read that [can stream](Reverser::can_stream).
    pub(super) fn add_to_table_at_points(
        &mut self,
        table: FieldId,
        offsets: Offsets,
        adjoint: NodeId,
        corners: Corners,
    ) {
        if self.is_independent(table) {
            self.keep_table_gradient(table, offsets, adjoint, corners);
        }
        if let Some(value) = self.linearised_start(Declared::Field(table)) {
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
                layers: corners.within.layers,
                remainders,
                offsets: Offsets(order.map(|axis| offsets.0[axis])),
            }));
            self.out
                .emit(Statement::Tape(Tape::Keep { reel, statement }));
        }
    }
}
