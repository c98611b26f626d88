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

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::accumulators::AdjointKey;
use super::gather::{Contribution, batches};
use super::reverser::{Recurrence, Reverser};
use super::term::AdjointTerm;
use crate::adjoint::analysis::dependence::FlowVariable;
use crate::adjoint::builder::draft::DraftVersion;
use crate::adjoint::tape::FieldValue;
use crate::program::{
    Beyond, Direction, Field, FieldId, Leaf, Node, NodeId, Offset, Offsets, Operation, Program,
    Statement, Version,
};
use crate::region::Region;

#[derive(Clone, Copy)]
struct BlockAssignment {
    statement: usize,
    field: FieldId,
    region: Region,
    value: NodeId,
}

/// An ordered block of the forward step.
struct ForwardBlock<'a> {
    opener: usize,
    end: usize,
    axes: &'a [Direction],
    assignments: Vec<BlockAssignment>,
}

impl<'a> ForwardBlock<'a> {
    fn new(program: &'a Program, statements: Range<usize>) -> ForwardBlock<'a> {
        let Statement::Along { axes } = &program.statements[statements.start] else {
            unreachable!("the block opens with `along`")
        };
        let mut assignments = Vec::new();
        for statement in statements.clone() {
            if let Statement::OnGrid(Operation::Assign {
                field,
                region,
                value,
                ..
            }) = program.statements[statement]
            {
                assignments.push(BlockAssignment {
                    statement,
                    field,
                    region,
                    value,
                });
            }
        }
        ForwardBlock {
            opener: statements.start,
            end: statements.end - 1,
            axes,
            assignments,
        }
    }

    /// The statements that assign a field, in order.
    fn writers_of(&self, field: FieldId) -> impl DoubleEndedIterator<Item = usize> {
        let assignments = self.assignments.iter();
        assignments
            .filter(move |assignment| assignment.field == field)
            .map(|assignment| assignment.statement)
    }

    /// What a field holds on each plane once the statements up to this one have run there.
    fn value_after(&self, field: FieldId, statement: usize) -> FieldValue {
        let ForwardBlock { opener, end, .. } = *self;
        match self.writers_of(field).rfind(|&writer| writer <= statement) {
            None => FieldValue::BeforeBlock { opener, field },
            Some(_) if self.writers_of(field).all(|writer| writer <= statement) => {
                FieldValue::AfterBlock { end, field }
            }
            Some(statement) => FieldValue::InBlock {
                statement,
                opener,
                end,
            },
        }
    }
}

/// A read of a version that the block makes, by an assignment on `region`.
#[derive(Clone, Copy)]
struct BlockRead {
    region: Region,
    version: Version,
    offsets: Offsets,
}

impl Reverser<'_> {
    /// `statements` go from the `Along` to its `End`.
    pub(super) fn reverse_ordered_block(&mut self, statements: Range<usize>) {
        let program = self.primal.program;
        let block = ForwardBlock::new(program, statements.clone());
        let mut equations = Vec::new();
        for assignment in &block.assignments {
            if self.is_active(FlowVariable::field(assignment.field)) {
                equations.push(BlockAssignment {
                    value: self.over_whole_fields(&block, assignment),
                    ..*assignment
                });
            }
        }

        let mut locals = Vec::new();
        for equation in &equations {
            locals.push(self.add_local_adjoint(&block, equation));
        }
        self.write_recurrence(&block, &equations, &locals);

        let mut seeds = Vec::new();
        for &field in &locals {
            seeds.push(self.out.emit_for_version(Statement::Observe { field }));
        }
        for (equation, &seed) in equations.iter().zip(&seeds) {
            if block.writers_of(equation.field).next() == Some(equation.statement) {
                let untouched = self.outside_region(equation, seed);
                self.adjoints
                    .add(&mut self.out, AdjointKey::Field(equation.field), untouched);
            }
        }
        for (equation, &seed) in equations.iter().zip(&seeds) {
            self.statement = equation.statement;
            let marks = self.steep_marks(equation.value);
            self.count_steep(marks, Some(equation.region));
            self.pull_back_equation(equation, seed);
            self.probe_statement(equation.statement);
        }
        for statement in statements {
            if matches!(program.statements[statement], Statement::Get { .. }) {
                self.reverse_statement(statement);
            }
        }
    }

    fn pull_back_equation(&mut self, equation: &BlockAssignment, seed: NodeId) {
        let variable = FlowVariable::field(equation.field);
        let seed = self.seed_of_expression(variable, equation.value, seed);
        self.pull_back(equation.value, AdjointTerm::on(equation.region, seed));
    }

    /// An assignment keeps the old values outside its region, so there its adjoint goes to theirs.
    fn outside_region(&self, assignment: &BlockAssignment, adjoint: NodeId) -> Vec<Contribution> {
        let whole = self.primal.program.field(assignment.field).span;
        let mut contributions = Vec::new();
        for region in whole.without(&assignment.region) {
            contributions.push(Contribution {
                region,
                value: adjoint,
            });
        }
        contributions
    }

    /// A local for the adjoint of what an assignment leaves. That of a field's last assignment starts with the field's
    /// adjoint, and the others with 0.
    fn add_local_adjoint(&mut self, block: &ForwardBlock, assignment: &BlockAssignment) -> FieldId {
        let field = self.primal.program.field(assignment.field);
        let is_periodic = field.boundary.map(|boundary| boundary.is_periodic());
        let local = self.out.add_local(field.span, is_periodic);
        let is_last = block.writers_of(assignment.field).next_back() == Some(assignment.statement);
        if is_last
            && let Some(adjoint) = self
                .adjoints
                .take(&mut self.out, AdjointKey::Field(assignment.field))
        {
            self.out.assign(local, field.span, adjoint, true);
        } else {
            self.out.clear(local);
        }
        local
    }

    /// Writes the reversed block, after which `locals` hold the whole adjoints of the equations.
    fn write_recurrence(
        &mut self,
        block: &ForwardBlock,
        equations: &[BlockAssignment],
        locals: &[FieldId],
    ) {
        self.recurrence = Some(Recurrence {
            axes: block.axes.to_vec(),
            contributions: BTreeMap::new(),
        });
        // For each equation, the statements that sum its adjoint for the reads that many points share.
        let mut sums = Vec::new();
        for (equation, &local) in equations.iter().zip(locals) {
            self.statement = equation.statement;
            self.out.open_block();
            let seed = self.out.draft.read(DraftVersion::Latest(local));
            self.pull_back_equation(equation, seed);
            sums.push(self.out.close_block());
        }
        let mut contributions = self
            .recurrence
            .take()
            .expect("it was just set")
            .contributions;
        for (equation, &local) in equations.iter().zip(locals) {
            let seed = self.out.draft.read(DraftVersion::Latest(local));
            let old = self.version_of(block.value_after(equation.field, equation.statement - 1));
            contributions
                .entry(old)
                .or_default()
                .extend(self.outside_region(equation, seed));
        }

        self.out.open_block();
        for ((equation, &local), sums) in equations.iter().zip(locals).zip(sums).rev() {
            let made = self.version_of(block.value_after(equation.field, equation.statement));
            let so_far = self.out.draft.read(DraftVersion::Latest(local));
            for batch in batches(None, contributions.remove(&made).unwrap_or_default()) {
                let value = batch.added_to(&mut self.out, Some(so_far));
                self.out.assign(local, batch.region, value, false);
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

    /// The value of an assignment as an equation over whole fields. What a read of the block's own versions sees
    /// depends on its total offset, so the shifts above such reads are pushed down to them.
    fn over_whole_fields(&mut self, block: &ForwardBlock, assignment: &BlockAssignment) -> NodeId {
        let program = self.primal.program;
        let is_made_in_block = |leaf| match leaf {
            Leaf::Read(version) => program
                .maker_of(version)
                .is_some_and(|maker| maker > block.opener),
            _ => false,
        };
        let affected = self.graph.depending_on(assignment.value, is_made_in_block);

        // For a node under a total offset, its rewritten form.
        let mut done = FxHashMap::default();
        let mut pending = vec![(assignment.value, Offsets::NONE)];
        while let Some(&(id, offsets)) = pending.last() {
            let node = self.graph[id];
            let operand_offsets = match node {
                Node::Shift(_, by) => offsets.try_then(by),
                _ => Some(offsets),
            };
            let value = match (node, operand_offsets) {
                _ if !affected.contains(&id) => self.graph.shifted(id, offsets),
                (_, None) => {
                    self.refusal = Some(
                        "cannot differentiate an `along` block that nests a factor in a divisor"
                            .into(),
                    );
                    self.graph.number(0.0)
                }
                (Node::Leaf(Leaf::Read(version)), _) => {
                    let read = BlockRead {
                        region: assignment.region,
                        version,
                        offsets,
                    };
                    self.resolve_read(block, read, block.axes)
                }
                (_, Some(inner)) => {
                    let is_missing = |operand: &&NodeId| !done.contains_key(&(**operand, inner));
                    if let Some(&operand) = node.operands().iter().find(is_missing) {
                        pending.push((operand, inner));
                        continue;
                    }
                    match node {
                        Node::Shift(operand, _) => done[&(operand, inner)],
                        _ => self
                            .graph
                            .add(node.map_operands(|operand| done[&(operand, inner)])),
                    }
                }
            };
            done.insert((id, offsets), value);
            pending.pop();
        }
        done[&(assignment.value, Offsets::NONE)]
    }

    /// What a read sees, at the points that read their own plane on each axis of the block before `axes`.
    fn resolve_read(
        &mut self,
        block: &ForwardBlock,
        read: BlockRead,
        axes: &[Direction],
    ) -> NodeId {
        let program = self.primal.program;
        let field = self.field_of(read.version);
        let is_assigned = block.writers_of(field).next().is_some();
        if axes.is_empty() || !is_assigned {
            let maker = program.maker_of(read.version).expect("the block makes it");
            return self.read_value(block.value_after(field, maker), read.offsets);
        }
        let axis = axes[0].axis;
        let readers = read.region.lo[axis]..read.region.hi[axis];
        let mut value = None;
        for (first, order) in
            orders_of_reads(program.field(field), axes[0], read.offsets.0[axis], readers)
        {
            let seen = match order {
                Ordering::Less => {
                    self.read_value(block.value_after(field, block.end), read.offsets)
                }
                Ordering::Equal => self.resolve_read(block, read, &axes[1..]),
                Ordering::Greater => {
                    self.read_value(block.value_after(field, block.opener), read.offsets)
                }
            };
            value = Some(match value {
                None => seen,
                Some(earlier) => {
                    let is_earlier = self.graph.is_before(axis, first);
                    self.graph.select(is_earlier, earlier, seen)
                }
            });
        }
        value.expect("a region is not empty")
    }

    fn read_value(&mut self, value: FieldValue, offsets: Offsets) -> NodeId {
        let version = self.version_of(value);
        let read = self.graph.read(version);
        self.graph.shifted(read, offsets)
    }
}

/// Whether the block visits the plane that is read before (`Less`) or after the plane that reads it. Gives the first
/// reader of each run with one answer. For a periodic `u[x-1]` going up, that is `[(0, Greater), (1, Less)]`: plane 0
/// reads the last plane.
fn orders_of_reads(
    field: &Field,
    direction: Direction,
    offset: Offset,
    readers: Range<i64>,
) -> Vec<(i64, Ordering)> {
    let axis = direction.axis;
    let mut runs: Vec<(i64, Ordering)> = Vec::new();
    for reader in readers {
        let index = offset.of(reader);
        let source = field.source_of(axis, index);
        let plane = source.and_then(Beyond::point).unwrap_or(index);
        let order = (direction.sign() * (plane - reader)).cmp(&0);
        if runs.last().is_none_or(|&(_, last)| last != order) {
            runs.push((reader, order));
        }
    }
    runs
}
