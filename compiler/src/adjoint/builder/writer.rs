//! Writes a new program, block by block.

use super::draft::{Draft, DraftVersion, Lifetime, Renumbering};
use super::index_box::IndexBox;
use crate::program::{
    Boundary, Field, FieldId, Graph, Layers, Leaf, Mode, NodeId, Op, Operation, Precision, Program,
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
    /// That of the operations and the locals that are added from now on.
    pub precision: Precision,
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
            precision: other.precision,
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
        let is_wide =
            statement.operation().is_some() && self.precision != self.draft.program.precision;
        let id = self.draft.add_statement(statement);
        if is_wide {
            self.draft.program.wide_statements.insert(id);
        }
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

    /// The box of work off the grid.
    pub fn off_grid(&self, layers: Layers) -> IndexBox {
        IndexBox::new(
            self.draft.program.grid.region(),
            layers.off_grid(layers.points),
        )
    }

    /// `region` counts only if the layers are on the grid.
    pub fn box_of(&self, region: Region, layers: Layers) -> IndexBox {
        if layers.is_off_grid {
            self.off_grid(layers)
        } else {
            IndexBox::new(region, layers)
        }
    }

    /// Gives a read of the new version. With `fresh`, that is 0 outside the box.
    pub fn assign(&mut self, field: FieldId, on: IndexBox, value: NodeId, fresh: bool) -> NodeId {
        self.emit_for_version(Statement::OnGrid(Operation::Assign {
            field,
            region: on.region,
            layers: on.layers,
            value,
            fresh,
        }))
    }

    pub fn clear(&mut self, field: FieldId) -> NodeId {
        let whole = IndexBox::of_field(&self.draft.program.fields[field]);
        let zero = self.graph().number(0.0);
        self.assign(field, whole, zero, true)
    }

    /// Gives a read of a new local with this span, which holds `value` on a box and else 0.
    pub fn stage(&mut self, span: Region, on: IndexBox, value: NodeId) -> NodeId {
        let local = self.add_local(on.on(span), [false; AXES]);
        self.assign(local, on, value, true)
    }

    /// Gives the number of the statement.
    pub fn set(&mut self, scalar: ScalarId, value: NodeId) -> usize {
        let value = self.draft.formula(value);
        self.emit(Statement::Set { scalar, value })
    }

    /// A field with this span and these layers. Beyond its edges lies 0, except along the periodic axes.
    pub fn blank_local(&self, whole: IndexBox, is_periodic: [bool; AXES]) -> Field {
        let program = &self.draft.program;
        let mut field = program.blank_field(whole);
        field.name = format!("part.{}", program.fields.len());
        field.element = self.precision.into();
        for axis in Axis::all() {
            if field.axes()[axis] {
                field.boundary[axis] = Boundary::both(if is_periodic[axis] {
                    Mode::Periodic
                } else {
                    Mode::Constant(0.0)
                });
            }
        }
        field
    }

    pub fn add_local(&mut self, whole: IndexBox, is_periodic: [bool; AXES]) -> FieldId {
        let local = self.blank_local(whole, is_periodic);
        self.draft.add_field(local, Lifetime::Local)
    }

    /// The condition that a layer is one of these, among all of their axes. `None` if all are.
    pub fn mask_of_layers(&mut self, layers: &Layers) -> Option<NodeId> {
        let graph = self.graph();
        let mut condition = None;
        for range in layers.ranges() {
            let coordinate = graph.leaf(Leaf::DataCoordinate(range.axis));
            if range.start > 0 {
                let first = graph.number(range.start.into());
                let side = graph.apply(Op::LessEqual, &[first, coordinate]);
                condition = graph.both(condition, Some(side));
            }
            if range.end < range.axis.size {
                let side = graph.with_number(Op::Less, coordinate, range.end.into());
                condition = graph.both(condition, Some(side));
            }
        }
        condition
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
