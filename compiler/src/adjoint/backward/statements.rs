//! Goes through the forward statements from last to first, and writes the adjoint of each.
//!
//! With `a'` for the adjoint of `a`, the assignment `u = f(u, v)` on a region becomes: `seed = u'`, then `u' = 0` on
//! the region, since the old values were overwritten there, and then `u' += seed * df/du` and `v' += seed * df/dv`.

use super::accumulators::AdjointKey;
use super::points::Corners;
use super::reverser::Reverser;
use super::term::AdjointTerm;
use crate::adjoint::analysis::dependence::FlowVariable;
use crate::adjoint::analysis::precision::{adjoint_precision, statement_precision};

use crate::adjoint::analysis::streams::streams_from_points;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::links::Reel;
use crate::adjoint::spec::Dependent;
use crate::program::{
    Declared, Dimension, FieldId, Formula, NodeId, Operation, Precision, ScalarId, Statement, Tape,
    Version,
};
use crate::region::Region;

impl Reverser<'_> {
    /// Takes the adjoints of the state from the end of a step to its start.
    pub fn reverse_step(&mut self) {
        let program = self.primal.program;
        for &dependent in &self.primal.spec.dependents {
            if let Dependent::State(declared) = dependent
                && self.is_active(FlowVariable::Declared(declared))
            {
                self.prepare_for_seed(declared);
            }
        }
        self.reverse_items(&self.primal.blocks.items, None);

        self.statement = program.statements.len();
        for field in program.field_ids() {
            self.adjoints
                .merge_stale(&mut self.out, Version::at_start(field));
        }
        for &declared in program.start_order.iter().rev() {
            if let Declared::Field(id) = declared
                && program.fields[id].has(Dimension::Time)
            {
                self.reverse_start_of_field(id);
            }
        }
    }

    /// The runtime puts the seed of a dependent into its adjoint, so that must be a part of the state.
    fn prepare_for_seed(&mut self, dependent: Declared) {
        let fields = &self.primal.program.fields;
        let passes_on = self.primal.partials.of_start.contains_key(&dependent);
        match dependent {
            // Its adjoint holds only one row.
            Declared::Field(table) if fields[table].has(Dimension::Time) => {
                if passes_on {
                    self.refusal = Some(format!(
                        "cannot differentiate an objective of `{}` through its start value, since it is over `t`; put it \
                 in a record",
                        fields[table].name
                    ));
                }
            }
            // The runtime adds its seed to its gradient.
            Declared::Field(table)
                if streams_from_points(self.primal.program, table) && !passes_on => {}
            Declared::Field(field) => self
                .adjoints
                .declare(&mut self.out, AdjointKey::Field(field)),
            Declared::Scalar(scalar) => self
                .adjoints
                .declare(&mut self.out, AdjointKey::Scalar(scalar)),
        }
    }

    /// For a statement that opens no block.
    pub(super) fn reverse_statement(&mut self, index: usize) {
        let program = self.primal.program;
        self.begin_statement(index);
        self.adjoints
            .merge_stale(&mut self.out, program.version_of(index));
        match program.statements[index] {
            Statement::OnGrid(operation) => self.reverse_operation(index, operation),
            Statement::Get { scalar } => {
                if let Some(adjoint) = self.take_adjoint_of_result(index) {
                    self.adjoints
                        .add_number(&mut self.out, AdjointKey::Scalar(scalar), adjoint);
                }
            }
            Statement::Set { scalar, ref value } => self.reverse_set(index, scalar, value),
            _ => {}
        }
        self.probe_statement(index);
    }

    /// What is written from now on is the adjoint of this statement.
    pub(super) fn begin_statement(&mut self, index: usize) {
        self.statement = index;
        self.out.precision = statement_precision(self.primal.program, index);
    }

    /// The adjoint of a statement's array, with the seeds from the records. It shifts nothing. `None` stands for 0.
    pub(super) fn take_adjoint_of_array(&mut self, statement: usize) -> Option<NodeId> {
        let mut terms = Vec::new();
        if let Some(seeds) = self.primal.partials.of_records.get(&statement) {
            terms.push(self.add_seed_table(statement, seeds));
        }
        // As one number, a sample is the sum of its array.
        for key in [AdjointKey::Array(statement), AdjointKey::Result(statement)] {
            terms.extend(self.adjoints.take_if_used(&mut self.out, key));
        }
        (!terms.is_empty()).then(|| self.out.graph().sum(&terms))
    }

    /// The same for a result that is one number.
    pub(super) fn take_adjoint_of_result(&mut self, statement: usize) -> Option<NodeId> {
        if !self.is_active(FlowVariable::Result(statement)) {
            return None;
        }
        let key = AdjointKey::Result(statement);
        if let Some(seeds) = self.primal.partials.of_records.get(&statement) {
            let reel = self.add_reel(Reel::Seed(seeds.clone()));
            let seed = self
                .out
                .emit_for_result(Statement::Tape(Tape::Recall { reel }));
            self.adjoints.add_number(&mut self.out, key, seed);
        }
        self.adjoints.take(&mut self.out, key)
    }

    /// The new value is used both through the scalar and as the statement's result.
    fn reverse_set(&mut self, index: usize, scalar: ScalarId, value: &Formula) {
        let mut terms = Vec::new();
        if self.is_active(FlowVariable::scalar(scalar)) {
            terms.extend(
                self.adjoints
                    .take(&mut self.out, AdjointKey::Scalar(scalar)),
            );
        }
        terms.extend(self.take_adjoint_of_result(index));
        if !terms.is_empty() {
            let value = value.expand(&mut self.graph);
            let mut seed = self.out.graph().sum(&terms);
            for variable in [FlowVariable::scalar(scalar), FlowVariable::Result(index)] {
                seed = self.seed_of_expression(variable, value, seed);
            }
            let marks = self.steep_marks(value);
            self.count_steep(marks, None);
            self.pull_back_uniform(value, seed);
        }
    }

    /// The adjoint of what a field holds now, on a box. `None` stands for 0.
    pub(super) fn seed_of_field(&mut self, field: FieldId, on: IndexBox) -> Option<NodeId> {
        if !self.is_active(FlowVariable::field(field)) {
            return None;
        }
        let adjoint = self
            .adjoints
            .value(&mut self.out, AdjointKey::Field(field))?;
        let program = self.primal.program;
        let precision = adjoint_precision(program, field);
        Some(self.in_present_precision(adjoint, precision, program.field(field).span, on))
    }

    /// Rounds the f64 adjoint of an f32 statement, since all that reads an f64 field is computed in f64. `read` is of a
    /// field with this precision and span.
    pub(super) fn in_present_precision(
        &mut self,
        read: NodeId,
        precision: Precision,
        span: Region,
        on: IndexBox,
    ) -> NodeId {
        if precision == Precision::F64 && self.out.precision == Precision::F32 {
            self.out.stage(span, on, read)
        } else {
            read
        }
    }

    fn reverse_operation(&mut self, index: usize, operation: Operation) {
        let value = operation.value();
        let variable = FlowVariable::written_by(&operation, index);
        let within = IndexBox::of_operation(&operation);
        match operation {
            Operation::Assign { field, fresh, .. } => {
                self.reverse_assignment(field, within, value, fresh)
            }
            Operation::Inject { field, set, .. } => {
                let corners = Corners { set, within };
                if self.primal.program.field(field).element.is_whole_number() {
                    self.clear_adjoint_at_corners(field, corners);
                    return;
                }
                self.mark_cancelling_sources(field, corners, value);
                if let Some(seed) = self.seed_of_field(field, within) {
                    let seed = self.seed_of_expression(variable, value, seed);
                    self.pull_back_at_points(value, seed, corners);
                }
            }
            Operation::Sample { set, .. } => {
                if let Some(seed) = self.take_adjoint_of_array(index) {
                    let seed = self.seed_of_sample(value, seed);
                    let seed = self.seed_of_expression(variable, value, seed);
                    self.pull_back_at_points(value, seed, Corners { set, within });
                }
            }
            Operation::Reduce { .. } | Operation::Project { .. } => {
                self.reverse_reduction(operation)
            }
            Operation::Scatter { .. } => unreachable!("only a derived program scatters"),
        }
    }

    fn reverse_assignment(&mut self, field: FieldId, on: IndexBox, value: NodeId, fresh: bool) {
        let Some(seed) = self.seed_of_field(field, on) else {
            return;
        };
        let key = AdjointKey::Field(field);
        let target = self.primal.program.field(field);
        if target.element.is_whole_number() {
            // The old values are overwritten, and rounding leaves the new ones no derivative.
            self.adjoints.zero_box(&mut self.out, key, on);
            return;
        }
        let marks = self.steep_marks(value);
        self.count_steep(marks, Some(on));
        let seed = self.seed_of_expression(FlowVariable::field(field), value, seed);
        if fresh {
            self.adjoints.take(&mut self.out, key);
        } else {
            self.adjoints.zero_box(&mut self.out, key, on);
        }
        self.pull_back(value, AdjointTerm::on(on, seed));
        // A pending contribution that reads the seed of an edge would keep a copy of the whole field alive.
        if 2.0 * on.volume() < IndexBox::of_field(target).volume() {
            self.adjoints.flush_fields(&mut self.out, key);
        }
    }
}
