//! A field over `t` is computed while the steps run, when the start values of what they assign are gone. So where it
//! reads such a field or scalar, it is made to read a hidden copy that nothing assigns.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::renumbering::Renumbering;
use crate::program::{
    Declared, Dimension, Field, FieldId, Formula, Graph, Leaf, Program, Scalar, ScalarId,
    Statement, Version,
};

/// The fields of `emitted` from `first_local` on are locals.
pub fn keep_start_values(program: &mut Program, emitted: &[Option<Statement>], first_local: usize) {
    let mut assigned_fields = FxHashSet::<FieldId>::default();
    let mut assigned_scalars = FxHashSet::<ScalarId>::default();
    for statement in emitted.iter().flatten() {
        match statement {
            Statement::OnGrid(operation) => assigned_fields.extend(
                operation
                    .target()
                    .filter(|field| field.index() < first_local),
            ),
            Statement::Set { scalar, .. } => {
                assigned_scalars.insert(*scalar);
            }
            _ => {}
        }
    }

    let mut field_copies = Renumbering::new(0, program.fields.len());
    let mut scalar_copies = Renumbering::new(0, program.scalars.len());
    for field in &mut program.fields {
        if !field.has(Dimension::Time) {
            continue;
        }
        field.start.redirect_reads(|read| {
            if assigned_fields.contains(&read.start_field()) {
                Version::at_start(field_copies.renumber(read.start_field()))
            } else {
                read
            }
        });
        field.start.map_leaves(|leaf| match leaf {
            Leaf::Scalar(read) if assigned_scalars.contains(&read) => {
                Leaf::Scalar(scalar_copies.renumber(read))
            }
            leaf => leaf,
        });
    }
    for &field in field_copies.renumbered() {
        add_field_copy(program, field);
    }
    for &scalar in scalar_copies.renumbered() {
        add_scalar_copy(program, scalar);
    }
}

fn add_field_copy(program: &mut Program, field: FieldId) {
    let original = program.fields[field].clone();
    program
        .start_order
        .push(Declared::Field(FieldId::new(program.fields.len())));
    program.fields.push(Field {
        name: format!("{}.start", original.name),
        is_table: true,
        start: formula_of_leaf(Leaf::Read(Version::at_start(field))),
        start_checks: Vec::new(),
        start_region: None,
        ..original
    });
}

fn add_scalar_copy(program: &mut Program, scalar: ScalarId) {
    program
        .start_order
        .push(Declared::Scalar(ScalarId::new(program.scalars.len())));
    program.scalars.push(Scalar {
        start_checks: Vec::new(),
        name: format!("{}.start", program.scalars[scalar].name),
        start: formula_of_leaf(Leaf::Scalar(scalar)),
        reduced: None,
    });
}

fn formula_of_leaf(leaf: Leaf) -> Formula {
    let mut graph = Graph::default();
    let value = graph.leaf(leaf);
    Formula::extract(&graph, value)
}
