//! Writes a new program, block by block.

use super::draft::{Draft, DraftVersion, Lifetime, Renumbering};
use crate::program::{
    Boundary, Field, FieldId, Graph, Leaf, Mode, NodeId, Op, Operation, Program, Reduction,
    ScalarId, Statement,
};
use crate::region::{AXES, Axis, Region};

/// A block that is being written. It joins the one round it only when it is whole, so statements can still be put
/// before it.
#[derive(Default)]
struct OpenBlock {
    /// The statements that take its primals from the tape.
    prologue: Vec<usize>,
    body: Vec<usize>,
}

pub struct ProgramWriter {
    pub draft: Draft,
    /// The outermost first.
    open_blocks: Vec<OpenBlock>,
    /// The block that statements go to. It is the innermost, except within [`ProgramWriter::at_depth`].
    depth: usize,
}

/// The same field with 0 beyond each edge that has no boundary. A gather also computes terms that it then masks out, so
/// it must be able to read anywhere.
pub fn readable_anywhere(field: &Field) -> Field {
    let mut readable = field.clone();
    for axis in Axis::all() {
        let boundary = &mut readable.boundary[axis];
        if field.axes()[axis] {
            boundary.low.get_or_insert(Mode::Constant(0.0));
            boundary.high.get_or_insert(Mode::Constant(0.0));
        } else {
            *boundary = Boundary::NONE;
        }
    }
    readable
}

impl ProgramWriter {
    /// For a program on the same grid as `other`.
    pub fn new(other: &Program) -> ProgramWriter {
        ProgramWriter {
            draft: Draft::empty_like(other),
            open_blocks: vec![OpenBlock::default()],
            depth: 0,
        }
    }

    pub fn finish(mut self) -> (Program, Renumbering) {
        let order = self.close_block();
        self.draft.finish(&order)
    }

    pub fn graph(&mut self) -> &mut Graph {
        &mut self.draft.program.graph
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn open_block(&mut self) {
        self.open_blocks.push(OpenBlock::default());
        self.depth += 1;
    }

    /// Gives the statements of the innermost block, which the caller must [`place`](Self::place).
    pub fn close_block(&mut self) -> Vec<usize> {
        let block = self.open_blocks.pop().expect("a block is open");
        self.depth = self.depth.saturating_sub(1);
        [block.prologue, block.body].concat()
    }

    /// Writes to an outer block. Its statements will run before the blocks that are now open inside it.
    pub fn at_depth(&mut self, depth: usize, write: impl FnOnce(&mut Self)) {
        let inner = std::mem::replace(&mut self.depth, depth);
        write(self);
        self.depth = inner;
    }

    /// Appends statements of the draft to the present block.
    pub fn place(&mut self, statements: impl IntoIterator<Item = usize>) {
        self.open_blocks[self.depth].body.extend(statements);
    }

    pub fn emit(&mut self, statement: Statement) -> usize {
        let id = self.draft.add_statement(statement);
        self.place([id]);
        id
    }

    /// Puts a statement before the body of an open block.
    pub fn emit_in_prologue(&mut self, depth: usize, statement: Statement) -> usize {
        let id = self.draft.add_statement(statement);
        self.open_blocks[depth].prologue.push(id);
        id
    }

    /// Gives a read of the version that the statement makes.
    pub fn emit_for_version(&mut self, statement: Statement) -> NodeId {
        let id = self.emit(statement);
        self.draft.read(DraftVersion::MadeBy(id))
    }

    /// Gives the statement's result.
    pub fn emit_for_result(&mut self, statement: Statement) -> NodeId {
        let id = self.emit(statement);
        self.graph().result(id)
    }

    /// Gives a read of the new version. With `fresh`, that is 0 outside the region.
    pub fn assign(&mut self, field: FieldId, region: Region, value: NodeId, fresh: bool) -> NodeId {
        self.emit_for_version(Statement::OnGrid(Operation::Assign {
            layers: Default::default(),
            field,
            region,
            value,
            fresh,
        }))
    }

    pub fn clear(&mut self, field: FieldId) -> NodeId {
        let region = self.draft.program.fields[field].span;
        let zero = self.graph().number(0.0);
        self.assign(field, region, zero, true)
    }

    /// Gives the number of the statement.
    pub fn set(&mut self, scalar: ScalarId, value: NodeId) -> usize {
        let value = self.draft.formula(value);
        self.emit(Statement::Set { scalar, value })
    }

    pub fn reduce(&mut self, reduction: Reduction, region: Region, value: NodeId) -> NodeId {
        self.emit_for_result(Statement::OnGrid(Operation::Reduce {
            kept: Default::default(),
            layers: Default::default(),
            reduction,
            region,
            value,
            every: 1,
        }))
    }

    /// A field over all axes of the grid. Beyond its edges lies 0, except along the periodic axes.
    pub fn add_field(
        &mut self,
        name: String,
        span: Region,
        is_periodic: [bool; AXES],
        lifetime: Lifetime,
    ) -> FieldId {
        let mut field = self.draft.program.blank_field(span);
        field.name = name;
        for &axis in &self.draft.program.grid.axes {
            field.boundary[axis] = Boundary::both(if is_periodic[axis] {
                Mode::Periodic
            } else {
                Mode::Constant(0.0)
            });
        }
        self.draft.add_field(field, lifetime)
    }

    pub fn add_local(&mut self, span: Region, is_periodic: [bool; AXES]) -> FieldId {
        let name = format!("part.{}", self.draft.program.fields.len());
        self.add_field(name, span, is_periodic, Lifetime::Local)
    }

    /// The condition that a point of `outer` is in `inner`, or `None` if all are.
    pub fn mask(&mut self, inner: &Region, outer: &Region) -> Option<NodeId> {
        self.mask_of_sides(inner, |axis| {
            [
                outer.lo[axis] < inner.lo[axis],
                outer.hi[axis] > inner.hi[axis],
            ]
        })
    }

    /// The condition that a point is in `region`. `is_tested` tells, for an axis, whether to test its low and its high
    /// side. `None` if nothing is tested.
    pub fn mask_of_sides(
        &mut self,
        region: &Region,
        is_tested: impl Fn(Axis) -> [bool; 2],
    ) -> Option<NodeId> {
        let Program { grid, graph, .. } = &mut self.draft.program;
        let mut condition = None;
        for &axis in &grid.axes {
            let [tests_low, tests_high] = is_tested(axis);
            if tests_low {
                let first = graph.number(region.lo[axis] as f64);
                let coordinate = graph.leaf(Leaf::Coordinate(axis));
                let side = graph.apply(Op::LessEqual, &[first, coordinate]);
                condition = graph.both(condition, Some(side));
            }
            if tests_high {
                let side = graph.is_before(axis, region.hi[axis]);
                condition = graph.both(condition, Some(side));
            }
        }
        condition
    }
}
