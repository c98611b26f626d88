//! Writes a derived program, block by block.

use super::draft::{Draft, Life, Origin};
use crate::program::{
    Boundary, Field, FieldId, Formula, Graph, Leaf, Mode, NodeId, Op, Operation, Program,
    Reduction, Statement,
};
use crate::region::{AXES, Point, Region, by_axis};

/// A block that is being written. It joins the one round it only when it is whole, so statements can still be put
/// before it.
#[derive(Default)]
struct Open {
    /// What it takes from the tape.
    prologue: Vec<usize>,
    body: Vec<usize>,
}

pub struct Writer {
    pub draft: Draft,
    open: Vec<Open>,
    /// The block that statements go to. It is the innermost but for a moment.
    pub depth: usize,
}

/// The boundary of an adjoint: nothing lies beyond an edge, unless the axis is a ring.
pub fn zero_beyond(is_ring: [bool; AXES]) -> [Boundary; AXES] {
    is_ring.map(|is_ring| {
        Boundary::both(if is_ring {
            Mode::Periodic
        } else {
            Mode::Constant(0.0)
        })
    })
}

/// A gather also computes terms that it then masks out, so it must be able to read anywhere.
pub fn readable(field: &Field) -> Field {
    let anything = Some(Mode::Constant(0.0));
    let boundary = by_axis(|axis| {
        let Boundary { low, high } = field.boundary[axis];
        if field.axes()[axis] {
            Boundary {
                low: low.or(anything),
                high: high.or(anything),
            }
        } else {
            Boundary::NONE
        }
    });
    Field {
        boundary,
        ..field.clone()
    }
}

impl Writer {
    pub fn beside(forward: &Program) -> Writer {
        Writer {
            draft: Draft::beside(forward),
            open: vec![Open::default()],
            depth: 0,
        }
    }

    pub fn graph(&mut self) -> &mut Graph {
        &mut self.draft.program.graph
    }

    pub fn formula(&self, value: NodeId) -> Formula {
        Formula::extract(&self.draft.program.graph, value)
    }

    pub fn open(&mut self) {
        self.open.push(Open::default());
        self.depth += 1;
    }

    /// Gives the statements of the innermost block.
    pub fn close(&mut self) -> Vec<usize> {
        let Open { prologue, body } = self.open.pop().expect("a block is open");
        self.depth = self.depth.saturating_sub(1);
        [prologue, body].concat()
    }

    pub fn place(&mut self, statements: impl IntoIterator<Item = usize>) {
        self.open[self.depth].body.extend(statements);
    }

    pub fn emit(&mut self, statement: Statement) -> usize {
        let id = self.draft.statement(statement);
        self.place([id]);
        id
    }

    /// Puts a statement at the start of an open block.
    pub fn emit_first(&mut self, depth: usize, statement: Statement) -> usize {
        let id = self.draft.statement(statement);
        self.open[depth].prologue.push(id);
        id
    }

    /// Gives a read of the version that the statement makes.
    pub fn make(&mut self, statement: Statement) -> NodeId {
        let made = Origin::Made(self.emit(statement));
        self.graph().read(made.version())
    }

    pub fn assign(&mut self, field: FieldId, region: Region, value: NodeId, fresh: bool) -> NodeId {
        self.make(Statement::OnGrid(Operation::Assign {
            field,
            region,
            value,
            fresh,
        }))
    }

    pub fn clear(&mut self, field: FieldId) -> NodeId {
        let (region, zero) = (
            self.draft.program.fields[field].region(),
            self.graph().number(0.0),
        );
        self.assign(field, region, zero, true)
    }

    /// Gives the statement's result.
    pub fn compute(&mut self, statement: Statement) -> NodeId {
        let id = self.emit(statement);
        self.graph().result(id)
    }

    pub fn reduce(&mut self, reduction: Reduction, region: Region, value: NodeId) -> NodeId {
        self.compute(Statement::OnGrid(Operation::Reduce {
            reduction,
            region,
            value,
            every: 1,
        }))
    }

    /// A field over all axes for an adjoint.
    pub fn field(
        &mut self,
        name: String,
        size: Point,
        is_ring: [bool; AXES],
        life: Life,
    ) -> FieldId {
        let (blank, rules) = (self.draft.program.blank_field(size), zero_beyond(is_ring));
        let boundary = by_axis(|axis| {
            if blank.axes()[axis] {
                rules[axis]
            } else {
                Boundary::NONE
            }
        });
        self.draft.field(
            Field {
                name,
                boundary,
                ..blank
            },
            life,
        )
    }

    pub fn local(&mut self, size: Point, is_ring: [bool; AXES]) -> FieldId {
        self.field(
            format!("part.{}", self.draft.program.fields.len()),
            size,
            is_ring,
            Life::Local,
        )
    }

    /// The condition that a point of `outer`, or any point at all, is in `inner`. Some axes may need no test.
    pub fn within(
        &mut self,
        inner: &Region,
        outer: Option<&Region>,
        is_exempt: [bool; AXES],
    ) -> Option<NodeId> {
        let mut condition = None;
        for axis in self
            .draft
            .program
            .grid
            .axes
            .clone()
            .into_iter()
            .filter(|&axis| !is_exempt[axis])
        {
            let graph = self.graph();
            if outer.is_none_or(|outer| outer.lo[axis] < inner.lo[axis]) {
                let ends = [
                    graph.number(inner.lo[axis] as f64),
                    graph.leaf(Leaf::Coordinate(axis)),
                ];
                let side = graph.apply(Op::LessEqual, &ends);
                condition = graph.both(condition, Some(side));
            }
            if outer.is_none_or(|outer| outer.hi[axis] > inner.hi[axis]) {
                let side = graph.before(axis, inner.hi[axis]);
                condition = graph.both(condition, Some(side));
            }
        }
        condition
    }
}
