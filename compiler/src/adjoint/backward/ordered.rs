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

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::accumulators::AdjointKey;
use super::gather::{Contribution, batches};
use super::reverser::{Recurrence, Reverser};
use super::term::AdjointTerm;
use crate::adjoint::analysis::dependence::FlowVariable;
use crate::adjoint::analysis::precision::{adjoint_precision, statement_precision};
use crate::adjoint::builder::draft::DraftVersion;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::tape::FieldValue;
use crate::program::{
    Beyond, DataAxis, DataRange, Direction, Field, FieldId, Leaf, Lookup, MAX_DATA_AXES, Node,
    NodeId, Offset, Offsets, Operation, Precision, Program, Statement, Version,
};
use crate::region::{Axis, Region};

#[derive(Clone, Copy)]
struct BlockAssignment {
    statement: usize,
    field: FieldId,
    indices: IndexBox,
    value: NodeId,
}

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
                layers,
                value,
                ..
            }) = program.statements[statement]
            {
                assignments.push(BlockAssignment {
                    statement,
                    field,
                    indices: IndexBox::new(region, layers),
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
                        region: assignment.indices.region,
                        version,
                        offsets,
                    };
                    self.resolve_read(block, read, block.axes)
                }
                (_, Some(inner)) => {
                    let is_missing = |operand: &&NodeId| !done.contains_key(&(**operand, inner));
                    if let Some(&operand) = node.computed_operands().iter().find(is_missing) {
                        pending.push((operand, inner));
                        continue;
                    }
                    match node {
                        Node::Shift(operand, _) => done[&(operand, inner)],
                        Node::Lookup(lookup, [read, ..]) => {
                            let steps = node.computed_operands().iter();
                            let steps: Vec<_> = steps.map(|&step| done[&(step, inner)]).collect();
                            self.resolve_lookup(block, lookup, read, &steps, offsets)
                        }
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

    /// A lookup that is taken at `offsets`, where its `steps` have been taken already.
    fn resolve_lookup(
        &mut self,
        block: &ForwardBlock,
        mut lookup: Lookup,
        mut read: NodeId,
        steps: &[NodeId],
        offsets: Offsets,
    ) -> NodeId {
        let version = self.graph.version_read(read);
        let field = self.field_of(version);
        let name = &self.primal.program.field(field).name;
        if self
            .primal
            .program
            .maker_of(version)
            .is_some_and(|maker| maker > block.opener)
        {
            if block.writers_of(field).next().is_some() {
                self.refusal = Some(format!(
                    "cannot differentiate an `along` block that assigns `{name}` and reads it in another layer"
                ));
                return self.graph.number(0.0);
            }
            read = self.read_value(block.value_after(field, block.opener), Offsets::NONE);
        }
        for axis in Axis::all() {
            if lookup.is_fixed[axis] || !self.primal.program.field(field).axes()[axis] {
                continue;
            }
            match offsets.0[axis] {
                Offset::By(by) => lookup.first[axis] += by,
                Offset::At(index) => {
                    lookup.first[axis] += index as i32;
                    lookup.is_fixed[axis] = true;
                }
                Offset::Scaled(_) => {
                    self.refusal = Some(format!(
                        "cannot differentiate an `along` block that reads `{name}` at a computed index, under a factor or a divisor"
                    ));
                }
            }
        }
        self.graph.add(Node::lookup(lookup, read, steps))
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
