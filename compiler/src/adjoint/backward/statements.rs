//! Goes through the forward statements from last to first, and writes the adjoint of each.
//!
//! With `a'` for the adjoint of `a`, the assignment `u = f(u, v)` on a region becomes: `seed = u'`, then `u' = 0` on
//! the region, since the old values were overwritten there, and then `u' += seed * df/du` and `v' += seed * df/dv`.

use super::accumulators::AdjointKey;
use super::points::Corners;
use super::reverser::Reverser;
use super::term::AdjointTerm;
use crate::adjoint::analysis::dependence::{FlowVariable, is_streamed};
use crate::adjoint::links::{FaultLocation, Reel};
use crate::adjoint::spec::Dependent;
use crate::program::{
    Declared, FieldId, Formula, NodeId, Op, Operation, Reduction, ScalarId, Statement, Tape,
    Version,
};
use crate::region::{Axis, Region};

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
        for (id, field) in FieldId::enumerate(&program.fields).rev() {
            if is_streamed(field) && !self.has_no_accumulator(id) {
                self.reverse_start_of_field(id);
            }
        }
    }

    /// The runtime puts the seed of a dependent into its adjoint, so that must be a part of the state.
    fn prepare_for_seed(&mut self, dependent: Declared) {
        let fields = &self.primal.program.fields;
        match dependent {
            Declared::Field(table) if is_streamed(&fields[table]) => {
                if self.linearised_start(dependent).is_some() {
                    self.refusal = Some(format!(
                        "cannot differentiate an objective of `{}` through its start value, since it is over `t` or a \
                         point set; put it in a record",
                        fields[table].name
                    ));
                }
            }
            Declared::Field(field) => self
                .adjoints
                .declare(&mut self.out, AdjointKey::Field(field)),
            Declared::Scalar(scalar) => self
                .adjoints
                .declare(&mut self.out, AdjointKey::Scalar(scalar)),
        }
    }

    /// Takes the adjoints of the start values to those that they are computed from.
    pub fn reverse_start(&mut self) {
        let program = self.primal.program;
        for &declared in program.start_order.iter().rev() {
            match declared {
                // The backward step has done that.
                Declared::Field(field) if is_streamed(&program.fields[field]) => {}
                Declared::Field(field) => self.reverse_start_of_field(field),
                Declared::Scalar(scalar) => self.reverse_start_of_scalar(scalar),
            }
        }
    }

    fn reverse_start_of_scalar(&mut self, scalar: ScalarId) {
        if let Some(value) = self.linearised_start(Declared::Scalar(scalar))
            && let Some(seed) = self
                .adjoints
                .value(&mut self.out, AdjointKey::Scalar(scalar))
        {
            let reduced = self.primal.program.scalars[scalar].reduced;
            let marks = self.steep_marks_of_start(Declared::Scalar(scalar));
            self.count_steep(marks, reduced.map(|(_, region, _)| region));
            match reduced {
                Some((_, region, _)) => self.pull_back(value, AdjointTerm::on(region, seed)),
                None => self.pull_back_uniform(value, seed),
            }
            self.probe(FaultLocation::Start(Declared::Scalar(scalar)));
        }
    }

    fn reverse_start_of_field(&mut self, id: FieldId) {
        if let Some(value) = self.linearised_start(Declared::Field(id))
            && let Some(seed) = self.adjoints.value(&mut self.out, AdjointKey::Field(id))
        {
            let field = &self.primal.program.fields[id];
            let mut region = self.primal.program.span_of_adjoint(id);
            if let Some(computed) = field.start_region {
                for axis in Axis::all().filter(|&axis| field.axes()[axis]) {
                    region.lo[axis] = computed.lo[axis];
                    region.hi[axis] = computed.hi[axis];
                }
            }
            let marks = self.steep_marks_of_start(Declared::Field(id));
            self.count_steep(marks, Some(region));
            self.pull_back(value, AdjointTerm::on(region, seed));
            self.probe(FaultLocation::Start(Declared::Field(id)));
        }
    }

    /// For a statement that opens no block.
    pub(super) fn reverse_statement(&mut self, index: usize) {
        let program = self.primal.program;
        self.statement = index;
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

    /// The adjoint of a statement's result, with the seeds from the records. `None` stands for 0.
    fn take_adjoint_of_result(&mut self, statement: usize) -> Option<NodeId> {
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

    /// The adjoint of what a field holds now. `None` stands for 0.
    fn adjoint_of_field(&mut self, field: FieldId) -> Option<NodeId> {
        if !self.is_active(FlowVariable::field(field)) {
            return None;
        }
        self.adjoints.value(&mut self.out, AdjointKey::Field(field))
    }

    fn reverse_operation(&mut self, index: usize, operation: Operation) {
        let value = operation.value();
        let variable = FlowVariable::written_by(&operation, index);
        match operation {
            Operation::Project { .. } | Operation::Scatter { .. } => todo!("FIELDS"),
            Operation::Assign {
                field,
                region,
                fresh,
                ..
            } => self.reverse_assignment(field, region, value, fresh),
            Operation::Inject {
                field, set, within, ..
            } => {
                let corners = Corners { set, within };
                self.mark_cancelling_sources(field, corners, value);
                if let Some(seed) = self.adjoint_of_field(field) {
                    let seed = self.seed_of_expression(variable, value, seed);
                    self.pull_back_at_points(value, seed, corners);
                }
            }
            Operation::Sample { set, within, .. } => {
                if let Some(seeds) = self.primal.partials.of_records.get(&index) {
                    let corners = Corners { set, within };
                    let seed = self.seed_at_points(set, seeds);
                    let seed = self.seed_of_sample(corners, value, seed);
                    let seed = self.seed_of_expression(variable, value, seed);
                    self.pull_back_at_points(value, seed, corners);
                }
            }
            Operation::Reduce {
                reduction, region, ..
            } => {
                if let Some(seed) = self.take_adjoint_of_result(index) {
                    let marks = self.steep_marks(value);
                    self.count_steep(marks, Some(region));
                    let mut term = self.adjoint_of_reduced(reduction, region, value, seed);
                    if reduction == Reduction::Sum {
                        term.value = self.seed_of_sum(region, value, term.value);
                    }
                    term.value = self.seed_of_expression(variable, value, term.value);
                    self.pull_back(value, term);
                }
            }
        }
    }

    fn reverse_assignment(&mut self, field: FieldId, region: Region, value: NodeId, fresh: bool) {
        let Some(seed) = self.adjoint_of_field(field) else {
            return;
        };
        let marks = self.steep_marks(value);
        self.count_steep(marks, Some(region));
        let seed = self.seed_of_expression(FlowVariable::field(field), value, seed);
        let key = AdjointKey::Field(field);
        if fresh {
            self.adjoints.take(&mut self.out, key);
        } else {
            self.adjoints.zero_region(&mut self.out, key, region);
        }
        self.pull_back(value, AdjointTerm::on(region, seed));
        // A pending contribution that reads the seed of an edge would keep a copy of the whole field alive.
        if 2.0 * region.volume() < self.primal.program.field(field).span.volume() {
            self.adjoints.flush_fields(&mut self.out, key);
        }
    }

    /// The adjoint of `value`, given that of its reduction. Each term of a sum gets all of it, and the points that tie
    /// for an extreme share it equally. The extreme is found again, by the very operations that look for its ties.
    fn adjoint_of_reduced(
        &mut self,
        reduction: Reduction,
        region: Region,
        value: NodeId,
        seed: NodeId,
    ) -> AdjointTerm {
        if reduction == Reduction::Sum || region.volume() == 1.0 {
            return AdjointTerm::on(region, seed);
        }
        let value = self.primal_value(value);
        let extreme = self.out.reduce(reduction, region, value);
        let graph = self.out.graph();
        let is_tie = graph.apply(Op::Equal, &[value, extreme]);
        let one = graph.number(1.0);
        let tie = graph.only_where(Some(is_tie), one);
        let ties = self.out.reduce(Reduction::Sum, region, tie);
        let share = self.out.graph().apply(Op::Div, &[seed, ties]);
        AdjointTerm {
            condition: Some(is_tie),
            ..AdjointTerm::on(region, share)
        }
    }
}
