//! The precision in which the forward program computes each statement.
//!
//! The adjoint of a statement is computed in the same one. It evaluates the statement's conditions and indices again,
//! and they must come out as they did.

use super::dependence::start_of;
use crate::adjoint::calculus::paths::is_uniform;
use crate::program::{Declared, ElementType, FieldId, Leaf, Operation, Precision, Program};

/// That of a field's adjoint, and of the derivative by it.
pub fn adjoint_precision(program: &Program, field: FieldId) -> Precision {
    match program.field(field).element {
        ElementType::F64 => Precision::F64,
        _ => program.precision,
    }
}

/// That in which a start value is differentiated: f64 if it is stored so, or reads a field that is.
pub fn start_precision(program: &Program, declared: Declared) -> Precision {
    let reads = start_of(program, declared).reads();
    let mut fields: Vec<_> = reads.map(|(read, _)| read.start_field()).collect();
    if let Declared::Field(field) = declared {
        fields.push(field);
    }
    let is_f64 = |&field: &FieldId| adjoint_precision(program, field) == Precision::F64;
    if fields.iter().any(is_f64) {
        Precision::F64
    } else {
        program.precision
    }
}

/// As `arithmetic` will settle it. An f32 statement that shares an ordered block with an f64 one keeps its roundings,
/// and so counts as f32.
pub fn statement_precision(program: &Program, statement: usize) -> Precision {
    let Some(operation) = program.statements[statement].operation() else {
        return program.precision;
    };
    if program.precision == Precision::F64 {
        return Precision::F64;
    }
    let is_f64 = |field| adjoint_precision(program, field) == Precision::F64;
    let mut is_f64_already = true;
    for leaf in program.graph.leaves_below(operation.value()) {
        if matches!(leaf, Leaf::Read(version) if is_f64(program.field_of(version))) {
            return Precision::F64;
        }
        is_f64_already &= is_uniform(leaf) || matches!(leaf, Leaf::Collected(_));
    }
    let adds = matches!(operation, Operation::Inject { .. });
    if operation.target().is_some_and(is_f64) && (is_f64_already || adds) {
        Precision::F64
    } else {
        Precision::F32
    }
}
