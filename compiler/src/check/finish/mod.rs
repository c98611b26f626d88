//! Makes a [`Program`] of a draft that has no errors: drops what nothing uses, and numbers the rest.

mod kinds;
mod levels;
mod periods;
mod renumbering;
mod start_values;
mod statements;
mod untaken;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cranelift_entity::EntityRef;

use self::kinds::{fix_flat_axes, make_assignable};
use self::start_values::keep_start_values;
use self::statements::{DraftNumbers, add_step};
pub use self::untaken::warn_of_untaken_branches;
use super::draft::{ListTables, ProgramDraft};
use crate::program::{Declared, Dimension, FieldId, Formula, Graph, Origins, Program, Version};

pub fn into_program(draft: ProgramDraft) -> Program {
    // The old tables go before the new ones grow, which lowers the peak of memory.
    let nodes = draft.terms.into_nodes();
    let mut fields = draft.fields.finish();
    let step = draft.step.finish();
    let mut program = Program {
        precision: draft.precision,
        grid: draft.grid,
        data_axis_names: draft.data_axes.into_names(),
        ratios: Arc::default(),
        steps: draft.steps,
        fields: fields.state,
        locals: Vec::new(),
        lists: fields.lists,
        scalars: draft.scalars.into_state(),
        local_scalars: 0,
        start_order: draft.start_order,
        point_sets: draft.point_sets.finish(),
        graph: Graph::default(),
        timeline: Graph::default(),
        statements: Vec::new(),
        index_checks: BTreeMap::new(),
        wide_statements: BTreeSet::new(),
        origins: Origins::default(),
        records: Vec::new(),
        until: draft.until,
        flush_denormals: false,
        runs_backwards: false,
    };
    // What follows adds to the state, which moves the numbers of all locals and versions.
    let numbers = DraftNumbers {
        fields: program.fields.len(),
        scalars: program.scalars.len(),
    };
    add_list_tables(&mut program, draft.list_tables);
    keep_start_values(&mut program, &step.statements, numbers.fields);

    for statement in step.statements.iter().flatten() {
        if let Some(target) = statement
            .operation()
            .and_then(|operation| operation.target())
        {
            let field = match target.index().checked_sub(numbers.fields) {
                Some(local) => &mut fields.locals[local],
                None => &mut program.fields[target],
            };
            make_assignable(field, &program.grid);
        }
    }
    let flat_axes: Vec<_> = program.fields.iter().map(|field| field.flat_axes).collect();
    for formula in start_formulas(&mut program) {
        fix_flat_axes(formula, &flat_axes);
    }

    add_step(
        &mut program,
        &nodes,
        step,
        &draft.checks,
        &fields.locals,
        numbers,
    );
    program.ratios = Arc::new(levels::ratios_of(&program));
    program
}

fn start_formulas(program: &mut Program) -> impl Iterator<Item = &mut Formula> {
    let of_fields = program.fields.iter_mut().map(|field| &mut field.start);
    of_fields.chain(program.scalars.iter_mut().map(|scalar| &mut scalar.start))
}

/// They follow the fields of the draft's state, each over a data axis of its own, and are the first to get their values.
fn add_list_tables(program: &mut Program, tables: ListTables) {
    let first = program.fields.len();
    for formula in start_formulas(program) {
        formula.redirect_reads(|version| {
            ListTables::position_of(version)
                .map_or(version, |position| Version::new(first + position))
        });
    }
    for mut table in tables.into_fields() {
        if let [Dimension::Data(axis)] = &mut table.dimensions[..] {
            axis.number = program.data_axis_names.len() as u32;
        }
        program
            .data_axis_names
            .push(format!("{}.items", table.name));
        program.fields.push(table);
    }
    let added = FieldId::first(program.fields.len()).skip(first);
    program.start_order.splice(..0, added.map(Declared::Field));
}
