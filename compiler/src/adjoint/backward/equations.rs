//! Turns the assignments of an ordered block into equations over whole fields. `ordered.rs` has an example.

use std::cmp::Ordering;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::reverser::Reverser;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::tape::FieldValue;
use crate::program::{
    Beyond, Direction, Field, FieldId, Leaf, Lookup, Node, NodeId, Offset, Offsets, Operation,
    Program, Statement, Version,
};
use crate::region::{Axis, Region};

#[derive(Clone, Copy)]
pub struct BlockAssignment {
    pub statement: usize,
    pub field: FieldId,
    pub indices: IndexBox,
    pub value: NodeId,
}

/// An ordered block of the forward step.
pub struct ForwardBlock<'a> {
    opener: usize,
    end: usize,
    pub axes: &'a [Direction],
    pub assignments: Vec<BlockAssignment>,
}

impl<'a> ForwardBlock<'a> {
    pub fn new(program: &'a Program, statements: Range<usize>) -> ForwardBlock<'a> {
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
    pub fn writers_of(&self, field: FieldId) -> impl DoubleEndedIterator<Item = usize> {
        let assignments = self.assignments.iter();
        assignments
            .filter(move |assignment| assignment.field == field)
            .map(|assignment| assignment.statement)
    }

    /// What a field holds on each plane once the statements up to this one have run there.
    pub fn value_after(&self, field: FieldId, statement: usize) -> FieldValue {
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
    /// The lookup that picks its layer, if that is not the present one. It has no other steps.
    layer: Option<NodeId>,
}

impl Reverser<'_> {
    /// The value of an assignment as an equation over whole fields. What a read of the block's own versions sees
    /// depends on its total offset, so the shifts above such reads are pushed down to them.
    pub(super) fn over_whole_fields(
        &mut self,
        block: &ForwardBlock,
        assignment: &BlockAssignment,
    ) -> NodeId {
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
                        layer: None,
                    };
                    self.resolve_read(block, read, block.axes)
                }
                (Node::Lookup(lookup, [read, ..]), _) if self.is_assigned_in(block, read) => {
                    let read = BlockRead {
                        region: assignment.indices.region,
                        version: self.graph.version_read(read),
                        offsets: offsets.then(lookup.least()),
                        layer: Some(id),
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

    /// Whether a node reads what the block has assigned, rather than an older version or another field.
    fn is_assigned_in(&self, block: &ForwardBlock, read: NodeId) -> bool {
        let version = self.graph.version_read(read);
        let maker = self.primal.program.maker_of(version);
        maker.is_some_and(|maker| maker > block.opener)
            && block.writers_of(self.field_of(version)).next().is_some()
    }

    /// A lookup in what the block does not assign. It is taken at `offsets`, where its `steps` have been taken already.
    fn resolve_lookup(
        &mut self,
        block: &ForwardBlock,
        lookup: Lookup,
        mut read: NodeId,
        steps: &[NodeId],
        offsets: Offsets,
    ) -> NodeId {
        let version = self.graph.version_read(read);
        let field = self.field_of(version);

        if self
            .primal
            .program
            .maker_of(version)
            .is_some_and(|maker| maker > block.opener)
        {
            let before = self.version_of(block.value_after(field, block.opener));
            read = self.graph.read(before);
        }
        self.shifted_lookup(lookup, read, steps, offsets)
    }

    /// Moves the first indices of a lookup by `offsets`.
    fn shifted_lookup(
        &mut self,
        mut lookup: Lookup,
        read: NodeId,
        steps: &[NodeId],
        offsets: Offsets,
    ) -> NodeId {
        let field = self
            .primal
            .program
            .field(self.field_of(self.graph.version_read(read)));
        for axis in Axis::all() {
            if lookup.is_fixed[axis] || !field.axes()[axis] {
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
                        "cannot differentiate an `along` block that reads `{}` at a computed index or in another \
                     layer, under a factor or a divisor",
                        field.name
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
            return self.read_value(block.value_after(field, maker), read);
        }
        let axis = axes[0].axis;
        let readers = read.region.lo[axis]..read.region.hi[axis];
        let mut value = None;
        for (first, order) in
            orders_of_reads(program.field(field), axes[0], read.offsets.0[axis], readers)
        {
            let seen = match order {
                Ordering::Less => self.read_value(block.value_after(field, block.end), read),
                Ordering::Equal => self.resolve_read(block, read, &axes[1..]),
                Ordering::Greater => self.read_value(block.value_after(field, block.opener), read),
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

    /// Makes the same read of `value`.
    fn read_value(&mut self, value: FieldValue, like: BlockRead) -> NodeId {
        let version = self.version_of(value);
        let read = self.graph.read(version);
        let Some(node @ Node::Lookup(lookup, _)) = like.layer.map(|id| self.graph[id]) else {
            return self.graph.shifted(read, like.offsets);
        };
        let unshifted = Lookup {
            counts: lookup.counts,
            ..Lookup::default()
        };
        self.shifted_lookup(unshifted, read, node.computed_operands(), like.offsets)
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
