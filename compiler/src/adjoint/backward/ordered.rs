//! The adjoint of an ordered block: a block that goes the other way.
//!
//! A read in the block sees the last values of the planes before its own, the first values of those after it, and on
//! its own plane what the statements before it left. With a name for each of these over the whole field, the block is a
//! set of equations. Gauss-Seidel, `along x { u = a * u[x-1] + b * u[x+1] }`, is
//!
//! ```text
//! after = a * after[x-1] + b * before[x+1]
//! ```
//!
//! Its adjoint has two parts. The reads of what the block itself makes give a *recurrence*, which gathers from the
//! planes that the reversed block has already done. All other reads are then pulled back as in a plain statement:
//!
//! ```text
//! along -x { after.adjoint += (a * after.adjoint)[x+1] }
//! before.adjoint += (b * after.adjoint)[x-1]
//! ```
//!
//! A block can hold no sum along a data axis. So the adjoint of what is read by a field with more data axes has those
//! axes too. The recurrence is linear, and its layers are summed afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::accumulators::AdjointKey;
use super::equations::{BlockAssignment, ForwardBlock};
use super::gather::{Contribution, batches};
use super::reverser::{Recurrence, Reverser};
use super::term::AdjointTerm;
use crate::adjoint::analysis::dependence::FlowVariable;
use crate::adjoint::analysis::precision::{adjoint_precision, statement_precision};
use crate::adjoint::builder::draft::DraftVersion;
use crate::adjoint::builder::index_box::IndexBox;
use crate::program::{
    DataAxis, DataRange, FieldId, Leaf, MAX_DATA_AXES, NodeId, Precision, Statement,
};

/// An assignment whose target is active, with its value over whole fields.
struct Equation {
    assignment: BlockAssignment,
    /// Holds the adjoint of what it leaves.
    local: FieldId,
    /// All points and layers of that.
    whole: IndexBox,
    /// Those of them that it assigns.
    assigned: IndexBox,
}

/// Where something is added that has no such axis, and that the sum along it must hold once.
fn first_index(axis: DataAxis) -> DataRange {
    DataRange {
        axis,
        start: 0,
        end: 1,
    }
}

impl Reverser<'_> {
    /// `statements` go from the `Along` to its `End`.
    pub(super) fn reverse_ordered_block(&mut self, statements: Range<usize>) {
        let program = self.primal.program;
        let block = ForwardBlock::new(program, statements.clone());
        let mut active = Vec::new();
        for assignment in &block.assignments {
            if self.is_active(FlowVariable::field(assignment.field)) {
                active.push(BlockAssignment {
                    value: self.over_whole_fields(&block, assignment),
                    ..*assignment
                });
            }
        }
        let axes = self.axes_of_adjoints(&active);
        if axes.values().any(|axes| axes.len() > MAX_DATA_AXES) {
            self.refusal = Some(format!(
                "cannot differentiate an `along` block in which one field is read along more than {MAX_DATA_AXES} data axes"
            ));
            return;
        }

        // The reversed block is one segment, and so has one precision.
        let is_wide = |assignment: &BlockAssignment| {
            statement_precision(program, assignment.statement) == Precision::F64
                || adjoint_precision(program, assignment.field) == Precision::F64
        };
        let precision = if active.iter().any(is_wide) {
            Precision::F64
        } else {
            program.precision
        };
        self.out.precision = precision;
        let mut equations = Vec::new();
        for assignment in active {
            equations.push(self.add_equation(&block, assignment, &axes[&assignment.field]));
        }
        self.write_recurrence(&block, &equations);

        let mut seeds = Vec::new();
        for equation in &equations {
            seeds.push(self.out.emit_for_version(Statement::Observe {
                field: equation.local,
            }));
        }
        for (equation, &seed) in equations.iter().zip(&seeds) {
            let BlockAssignment {
                field, statement, ..
            } = equation.assignment;
            if block.writers_of(field).next() == Some(statement) {
                let untouched = self.outside_region(equation, seed);
                let untouched = self.in_layers_of(field, untouched);
                self.adjoints
                    .add(&mut self.out, AdjointKey::Field(field), untouched);
            }
        }
        for (equation, &seed) in equations.iter().zip(&seeds) {
            let BlockAssignment {
                statement,
                indices,
                value,
                ..
            } = equation.assignment;
            self.begin_statement(statement);
            let seed = self.in_present_precision(
                seed,
                precision,
                equation.whole.region,
                equation.assigned,
            );
            let marks = self.steep_marks(value);
            self.count_steep(marks, Some(indices));
            self.pull_back_equation(equation, seed);
            self.probe_statement(statement);
        }
        for statement in statements {
            if matches!(program.statements[statement], Statement::Get { .. }) {
                self.reverse_statement(statement);
            }
        }
    }

    /// For the target of each assignment, the data axes of its adjoint within the block: its own, and those of the adjoints
    /// that the recurrence adds to it.
    fn axes_of_adjoints(
        &self,
        assignments: &[BlockAssignment],
    ) -> BTreeMap<FieldId, BTreeSet<DataAxis>> {
        let mut axes = BTreeMap::new();
        let mut reads = Vec::new();
        for assignment in assignments {
            axes.insert(
                assignment.field,
                BTreeSet::from_iter(assignment.indices.layers.axes()),
            );
            for leaf in self.graph.leaves_below(assignment.value) {
                if let Leaf::Read(version) = leaf
                    && self.is_made_in_block(version)
                {
                    reads.push((assignment.field, self.field_of(version)));
                }
            }
        }
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            for (reader, read) in &reads {
                let of_reader = axes[reader].clone();
                if let Some(of_read) = axes.get_mut(read) {
                    has_changed |= !of_read.is_superset(&of_reader);
                    of_read.extend(of_reader);
                }
            }
        }
        axes
    }

    fn pull_back_equation(&mut self, equation: &Equation, seed: NodeId) {
        let BlockAssignment { field, value, .. } = equation.assignment;
        // No derivative passes the rounding.
        if self.primal.program.field(field).element.is_whole_number() {
            return;
        }
        let seed = self.seed_of_expression(FlowVariable::field(field), value, seed);
        self.pull_back(value, AdjointTerm::on(equation.assigned, seed));
    }

    /// An assignment keeps the old values outside its region, so there its adjoint goes to theirs.
    fn outside_region(&self, equation: &Equation, adjoint: NodeId) -> Vec<Contribution> {
        let mut contributions = Vec::new();
        for indices in equation.whole.without(&equation.assigned) {
            contributions.push(self.out.contribution(indices, adjoint));
        }
        contributions
    }

    /// Adds a local with these data axes for the adjoint of what an assignment leaves. That of a field's last assignment
    /// starts with the field's adjoint, and the others with 0.
    fn add_equation(
        &mut self,
        block: &ForwardBlock,
        assignment: BlockAssignment,
        axes: &BTreeSet<DataAxis>,
    ) -> Equation {
        let field = self.primal.program.field(assignment.field);
        let widened = |indices: IndexBox, range_of| {
            IndexBox::new(
                indices.region,
                indices.layers.with_axes(axes.iter().copied(), range_of),
            )
        };
        let whole = widened(IndexBox::of_field(field), DataRange::whole);
        let is_periodic = field.boundary.map(|boundary| boundary.is_periodic());
        let local = self.out.add_local(whole, is_periodic);
        let is_last = block.writers_of(assignment.field).next_back() == Some(assignment.statement);
        if is_last
            && let Some(adjoint) = self
                .adjoints
                .take(&mut self.out, AdjointKey::Field(assignment.field))
        {
            self.out.assign(
                local,
                widened(IndexBox::of_field(field), first_index),
                adjoint,
                true,
            );
        } else {
            self.out.clear(local);
        }
        Equation {
            assignment,
            local,
            whole,
            assigned: widened(assignment.indices, DataRange::whole),
        }
    }

    /// Writes the reversed block, after which the locals of the equations hold their whole adjoints.
    fn write_recurrence(&mut self, block: &ForwardBlock, equations: &[Equation]) {
        self.recurrence = Some(Recurrence {
            axes: block.axes.to_vec(),
            contributions: BTreeMap::new(),
        });
        // For each equation, the statements that sum its adjoint for the reads that many points share.
        let mut sums = Vec::new();
        for equation in equations {
            self.statement = equation.assignment.statement;
            self.out.open_block();
            let seed = self.out.draft.read(DraftVersion::Latest(equation.local));
            self.pull_back_equation(equation, seed);
            sums.push(self.out.close_block());
        }
        let mut contributions = self
            .recurrence
            .take()
            .expect("it was just set")
            .contributions;
        for equation in equations {
            let BlockAssignment {
                field, statement, ..
            } = equation.assignment;
            let seed = self.out.draft.read(DraftVersion::Latest(equation.local));
            let old = self.version_of(block.value_after(field, statement - 1));
            contributions
                .entry(old)
                .or_default()
                .extend(self.outside_region(equation, seed));
        }

        self.out.open_block();
        for (equation, sums) in equations.iter().zip(sums).rev() {
            let BlockAssignment {
                field, statement, ..
            } = equation.assignment;
            let made = self.version_of(block.value_after(field, statement));
            let mut added = contributions.remove(&made).unwrap_or_default();
            for Contribution { indices, .. } in &mut added {
                indices.layers = indices
                    .layers
                    .with_axes(equation.whole.layers.axes(), first_index);
            }
            let so_far = self.out.draft.read(DraftVersion::Latest(equation.local));
            for batch in batches(None, added) {
                let value = batch.added_to(&mut self.out, Some(so_far));
                self.out.assign(equation.local, batch.indices, value, false);
            }
            self.out.place(sums);
        }
        let body = self.out.close_block();
        if body.is_empty() {
            return;
        }
        let mut axes = block.axes.to_vec();
        for direction in &mut axes {
            direction.descends = !direction.descends;
        }
        self.out.emit(Statement::Along { axes });
        self.place_with_latest_versions(body);
        self.out.emit(Statement::End);
    }

    /// Places assignments, and replaces each [`DraftVersion::Latest`] in them now that their order is known.
    fn place_with_latest_versions(&mut self, statements: Vec<usize>) {
        let unresolved_field = |leaf| match leaf {
            Leaf::Read(version)
                if let DraftVersion::Latest(field) = DraftVersion::decode(version) =>
            {
                Some(field)
            }
            _ => None,
        };
        // For each field, the statement that has made its latest version.
        let mut makers = FxHashMap::default();
        for id in statements {
            let operation = self.out.draft.program.statements[id].operation();
            let mut operation = *operation.expect("an ordered block only assigns");
            let leaves = self.out.graph().leaves_below(operation.value());
            for field in leaves.into_iter().filter_map(unresolved_field) {
                makers
                    .entry(field)
                    .or_insert_with(|| self.out.emit(Statement::Observe { field }));
            }
            let resolve = |leaf| match unresolved_field(leaf) {
                Some(field) => Leaf::Read(DraftVersion::MadeBy(makers[&field]).encode()),
                None => leaf,
            };
            *operation.value_mut() = self.out.graph().with_leaves(operation.value(), resolve);
            self.out.draft.program.statements[id] = Statement::OnGrid(operation);
            self.out.place([id]);
            if let Some(field) = operation.target() {
                makers.insert(field, id);
            }
        }
    }
}
