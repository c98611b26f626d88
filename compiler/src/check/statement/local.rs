//! The declarations in a block: lets, fields and scalars.

use stencilc_grammar::ast::{self, Expr, Name};

use super::assign::set_scalar;
use super::store::store;
use crate::check::declaration::field::{
    add_fields, declared_shape, is_complex_scalar, start_value,
};
use crate::check::draft::Assignable;
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::{Evaluator, Local};
use crate::check::names::Binding;
use crate::check::operations::emit::forbid_in_ordered_block;
use crate::check::operations::read::why_read_only;
use crate::check::values::Restriction;
use crate::diagnostic::Diagnostic;

pub fn declare_let(
    evaluator: &mut Evaluator<'_>,
    name: Name<'_>,
    expr: &Expr<'_>,
) -> CheckResult<()> {
    let value = evaluator.evaluate_let(name, expr);
    if let Binding::Let(index) = evaluator.names.binding(name) {
        evaluator.globals.set_value(index, value?);
        return Ok(());
    }
    fill_slot(evaluator, value.map(|value| Local::Value(Ok(value))))
}

pub fn declare_local_field(
    evaluator: &mut Evaluator<'_>,
    field: &ast::Field<'_>,
) -> CheckResult<()> {
    let declared = add_local_field(evaluator, field);
    fill_slot(evaluator, declared.map(Local::Assignable))
}

pub fn declare_local_scalar(
    evaluator: &mut Evaluator<'_>,
    scalar: &ast::Scalar<'_>,
) -> CheckResult<()> {
    let declared = add_local_scalar(evaluator, scalar);
    fill_slot(evaluator, declared.map(Local::Assignable))
}

/// The resolver has numbered the slots of the frame, so a declaration with an error takes one too.
fn fill_slot(evaluator: &mut Evaluator<'_>, declared: CheckResult<Local>) -> CheckResult<()> {
    match declared {
        Ok(local) => {
            evaluator.stack.push_local(local);
            Ok(())
        }
        Err(failure) => {
            evaluator
                .stack
                .push_local(Local::Value(Err(CheckFailure::REPORTED)));
            Err(failure)
        }
    }
}

fn add_local_field(
    evaluator: &mut Evaluator<'_>,
    field: &ast::Field<'_>,
) -> CheckResult<Assignable> {
    forbid_in_ordered_block(&evaluator.draft, "a declaration", field.name.span)?;
    let shape = declared_shape(evaluator, field)?;
    if let Some(dimensions) = &shape.dimensions
        && let Some(reason) = why_read_only(&evaluator.draft, dimensions)
    {
        let (first_axis, _) = field.axes[0];
        return Diagnostic::error(
            first_axis.span,
            format!("`{}` cannot be a local, because {reason}", field.name),
        )
        .label("these axes make it read-only")
        .help("a read-only field is declared outside the step")
        .into();
    }
    let start = start_value(evaluator, field.name, field.start.as_ref())?;
    let declared = add_fields(&mut evaluator.draft, field, shape, start)?;
    store(
        &mut evaluator.draft,
        declared,
        start,
        &Restriction::NONE,
        true,
    )?;
    Ok(declared)
}

fn add_local_scalar(
    evaluator: &mut Evaluator<'_>,
    scalar: &ast::Scalar<'_>,
) -> CheckResult<Assignable> {
    forbid_in_ordered_block(&evaluator.draft, "a declaration", scalar.name.span)?;
    let start = start_value(evaluator, scalar.name, scalar.start.as_ref())?;
    let draft = &mut evaluator.draft;
    let id = draft.scalars.add_local();
    if is_complex_scalar(draft, scalar.type_name, start.value)? {
        let imaginary = draft.scalars.add_local();
        draft.scalars.join_parts(id, imaginary);
    }
    set_scalar(draft, id, start)?;
    Ok(Assignable::Scalar(id))
}
