//! What a checkpoint must hold. Steps are repeated only for their tape, so it need not be the whole state.

use super::dependence::{Dependence, FlowVariable, is_assigned, upstream};
use crate::program::{Declared, FieldId, Leaf, Node, Program, Statement, Tape, Version};

/// What must be restored for a run of steps to take the same branches again, and to write the same tape.
pub fn state_behind_tape(program: &Program) -> Vec<Declared> {
    let mut observed = Vec::new();
    for statement in &program.statements {
        match statement {
            Statement::Tape(Tape::Turn { table }) => observed.push(FlowVariable::field(*table)),
            Statement::Tape(Tape::Keep { statement, .. }) => {
                observed.push(FlowVariable::Result(*statement));
            }
            Statement::If { condition } | Statement::Leave { condition, .. } => {
                observed.extend(Dependence::Any.inputs_of(condition, program));
            }
            _ => {}
        }
    }
    // On values that were not restored, a check could find a bad index that the run never had.
    let checks = program.index_checks.keys();
    observed.extend(checks.map(|&statement| FlowVariable::Result(statement)));
    if let Some(until) = &program.until {
        observed.extend(Dependence::Any.inputs_of(&until.condition, program));
    }
    let needed = upstream(observed, &Dependence::Any.edges_of_step(program));

    let mut state = Vec::new();
    for &declared in &program.start_order {
        let is_live = match declared {
            Declared::Field(field) => {
                !program.fields[field].is_table && !is_scratch(program, field)
            }
            Declared::Scalar(_) => true,
        };
        if is_live
            && needed.contains(&FlowVariable::Declared(declared))
            && is_assigned(program, declared)
        {
            state.push(declared);
        }
    }
    state
}

/// Whether each step replaces all of the field before it reads any.
fn is_scratch(program: &Program, field: FieldId) -> bool {
    let first_write = program
        .statements
        .iter()
        .take_while(|statement| !statement.opens_a_block())
        .find(|statement| statement.versioned() == Some(field))
        .and_then(Statement::operation);
    let whole = program.fields[field].span;
    let reads_start = |node: &Node| matches!(node, Node::Leaf(Leaf::Read(version)) if *version == Version::at_start(field));
    first_write.is_some_and(|write| write.region() == Some(whole) && write.layers().is_whole())
        && !program.graph.nodes().iter().any(reads_start)
}
