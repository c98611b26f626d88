//! The hidden fields that hold parts of start values, such as `sum(u along y)` in `field v = u - sum(u along y)`.
//!
//! One is of no use once all that reads it has its values. It is then neither computed, nor kept in a checkpoint.

use std::collections::HashSet;

use stencilc_compiler::program::{Declared, Dimension, FieldId, Leaf, Node, Program, StartKind};

use super::continuation::sources;
use crate::program::names::{Fields, is_visible};
use crate::{Checked, Kind};

/// Those that nothing will read if all that is `given` has its values already.
pub(super) fn unread_fields(program: &Program, given: &[Declared]) -> Vec<Declared> {
    let mut read = HashSet::new();
    for node in program.graph.nodes() {
        if let Node::Leaf(Leaf::Read(version)) = *node {
            read.insert(Declared::Field(program.field_of(version)));
        }
    }
    let mut unread = Vec::new();
    // A hidden field is started before what reads it.
    for &declared in program.start_order.iter().rev() {
        if given.contains(&declared) {
            continue;
        }
        if is_hidden_table(program, declared) && !read.contains(&declared) {
            unread.push(declared);
        } else {
            read.extend(sources(program, declared));
        }
    }
    unread
}

/// A field over `t` does not count, since its rows are computed in any case.
fn is_hidden_table(program: &Program, declared: Declared) -> bool {
    let Declared::Field(field) = declared else {
        return false;
    };
    let field = &program.fields[field];
    !is_visible(Kind::Field, &field.name) && !field.has(Dimension::Time)
}

impl Checked {
    /// All that a checkpoint may hold. It leaves out the hidden fields that it can, whose names may change with the
    /// compiler.
    pub(super) fn checkpoint_fields(&self) -> Vec<Fields<'_>> {
        let program = self.program();
        let mut started: Vec<_> = program.scalar_ids().map(Declared::Scalar).collect();
        for (id, field) in FieldId::enumerate(&program.fields) {
            if is_visible(Kind::Field, &field.name) && !field.has(Dimension::Time) {
                started.push(Declared::Field(id));
            }
        }
        let unread = unread_fields(program, &started);
        let mut all = self.all_fields();
        all.retain(|fields| {
            let first = fields.ids.start;
            let is_constant = matches!(program.fields[first].start_kind, StartKind::Listed(_));
            !is_constant && !unread.contains(&Declared::Field(first))
        });
        all
    }
}
