//! Gives a derived program the values of the forward run.
//!
//! An expression is computed again from its leaves. Constants are copied once, and what changes is taken from the tape.
//! So the tape holds just what some partial derivative uses: nothing, if the step is linear in what is active.

use super::reverser::Reverser;
use crate::adjoint::builder::draft::{DraftVersion, Lifetime, zero};
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::writer::readable_anywhere;
use crate::adjoint::links::Reel;
use crate::adjoint::tape::{FieldValue, TapedNumber};
use crate::program::{
    Declared, FieldId, Leaf, Node, NodeId, ScalarId, StartKind, Statement, Tape, Version,
};
use crate::region::AXES;

impl Reverser<'_> {
    /// A node of `out` with the value that `root`, a node of `graph`, had in the forward run.
    pub(super) fn primal_value(&mut self, root: NodeId) -> NodeId {
        self.requests.push((root, self.statement));
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            let node = self.graph[id];
            let is_missing = |operand: &&NodeId| !self.primal_values.contains_key(*operand);
            let copy = if let Some(&known) = self.primal_values.get(&id) {
                known
            } else if let Some(&statement) = self.primal.taped_expressions.get(&id) {
                self.read_from_tape(FieldValue::Expression {
                    statement,
                    node: id,
                })
            } else if let Node::Leaf(leaf) = node {
                self.primal_leaf(leaf)
            } else if let Some(&operand) = node.operands().iter().find(is_missing) {
                pending.push(operand);
                continue;
            } else {
                let copy = node.map_operands(|operand| self.primal_values[&operand]);
                self.out.graph().add(copy)
            };
            self.primal_values.insert(id, copy);
            pending.pop();
        }
        self.primal_values[&root]
    }

    fn primal_leaf(&mut self, leaf: Leaf) -> NodeId {
        match leaf {
            Leaf::Read(version) => {
                let field = self.field_of(version);
                if self.is_constant(Declared::Field(field)) {
                    let copy = self.copy_of_field(field);
                    self.out.draft.read(DraftVersion::Start(copy))
                } else {
                    self.read_from_tape(self.value_of(version))
                }
            }
            Leaf::Scalar(scalar) => self.get_constant(scalar),
            Leaf::Result(statement) => match self.primal.program.statements[statement as usize] {
                Statement::Get { scalar } if self.is_constant(Declared::Scalar(scalar)) => {
                    self.get_constant(scalar)
                }
                _ => self.recall_result(statement as usize),
            },
            Leaf::Collected(statement) => self.read_from_tape(FieldValue::Array {
                statement: statement as usize,
                precision: self.out.precision,
            }),
            _ => self.out.graph().leaf(leaf),
        }
    }

    fn get_constant(&mut self, scalar: ScalarId) -> NodeId {
        let scalar = self.copy_of_scalar(scalar);
        let get = self.out.emit_in_prologue(0, Statement::Get { scalar });
        self.out.graph().result(get)
    }

    /// The blocks of both programs correspond. A value is taken at the start of the block in which it was made, so it
    /// is read once for each time that it was written.
    fn recall_result(&mut self, statement: usize) -> NodeId {
        let reel = self.add_reel(Reel::Primal);
        self.taped_numbers
            .push(TapedNumber::Result { reel, statement });
        let depth = self.primal.blocks.depths[statement];
        let recall = self
            .out
            .emit_in_prologue(depth, Statement::Tape(Tape::Recall { reel }));
        self.out.graph().result(recall)
    }

    fn read_from_tape(&mut self, value: FieldValue) -> NodeId {
        let table = match self.tape_tables.iter().find(|(taped, _)| *taped == value) {
            Some(&(_, table)) => table,
            None => self.add_tape_table(value),
        };
        self.out.draft.read(DraftVersion::Start(table))
    }

    fn add_tape_table(&mut self, value: FieldValue) -> FieldId {
        let program = self.primal.program;
        let table = readable_anywhere(&value.tape_table(program));
        let table = self.out.draft.add_field(table, Lifetime::State);
        let depth = self.primal.blocks.depth_of(value.statement(program));
        self.out
            .emit_in_prologue(depth, Statement::Tape(Tape::Turn { table }));
        self.tape_tables.push((value, table));
        table
    }

    /// A constant field's copy in `out`.
    fn copy_of_field(&mut self, field: FieldId) -> FieldId {
        let constant = Declared::Field(field);
        if let Some(&Declared::Field(copy)) = self.copies.get(&constant) {
            return copy;
        }
        let copy = self.add_copy_of_field(field);
        self.copies.insert(constant, Declared::Field(copy));
        copy
    }

    /// A constant scalar's copy in `out`.
    fn copy_of_scalar(&mut self, scalar: ScalarId) -> ScalarId {
        let constant = Declared::Scalar(scalar);
        if let Some(&Declared::Scalar(copy)) = self.copies.get(&constant) {
            return copy;
        }
        let name = self.primal.program.scalars[scalar].name.clone();
        let copy = self.out.draft.add_state_scalar(name, zero());
        self.copies.insert(constant, Declared::Scalar(copy));
        copy
    }

    /// A computed table is computed again, from copies of its inputs. The runtime fills any other copy.
    fn add_copy_of_field(&mut self, field: FieldId) -> FieldId {
        let program = self.primal.program;
        let mut copy = program.fields[field].clone();
        if copy.flat_axes.contains(&true) {
            // A derived program reads it where it lies, with no shift.
            copy.dimensions = program.blank_field(IndexBox::of_field(&copy)).dimensions;
            copy.flat_axes = [false; AXES];
        }
        let mut copy = readable_anywhere(&copy);
        if self.is_computed_table(Declared::Field(field)) {
            copy.start
                .redirect_reads(|read| Version::at_start(self.copy_of_field(read.start_field())));
            copy.start.map_leaves(|leaf| match leaf.scalar() {
                Some(scalar) => Leaf::Scalar(self.copy_of_scalar(scalar)),
                None => leaf,
            });
        } else {
            copy.start = zero();
            copy.start_kind = StartKind::Plain;
            copy.start_checks.clear();
            copy.start_region = None;
        }
        self.out.draft.add_field(copy, Lifetime::State)
    }
}
