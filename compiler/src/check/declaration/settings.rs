//! The declarations that are constant: precision, steps, consts, the grid and the data axes.

use stencilc_grammar::ast::{DeclarationKind, Expr, Name};

use crate::check::defines::{Defines, Overrides};
use crate::check::draft::EvalContext;
use crate::check::errors::CheckResult;
use crate::check::errors::wording::counted;
use crate::check::expression::{Evaluator, PostponedConst};
use crate::check::names::Binding;
use crate::check::outline::ProgramOutline;
use crate::check::values::expect::{expect_axis_size, not_constant};
use crate::check::values::snapped;
use crate::diagnostic::Diagnostic;
use crate::program::{MAX_DATA_LAYERS, Precision};
use crate::region::{AXES, Axis};

/// Evaluates the consts, and what may use them or be used by them, in the order of the source.
pub fn declare_settings<'a>(
    evaluator: &mut Evaluator<'a>,
    outline: &ProgramOutline<'a>,
    defines: &'a Defines<'a>,
    overrides: &Overrides,
) {
    evaluator.draft.steps = overrides.steps;
    let mut state_above = 0;
    for declaration in outline.declarations {
        match &declaration.kind {
            DeclarationKind::Precision(name) => {
                let precision =
                    evaluator.attempt(EvalContext::Constant, |_| precision_named(*name));
                evaluator.draft.precision = precision.unwrap_or_default();
            }
            DeclarationKind::Steps(count) if overrides.steps.is_none() => {
                evaluator.draft.steps = evaluator.attempt(EvalContext::Constant, |evaluator| {
                    Ok(evaluator.evaluate_at_least(0, count, "the number of steps")? as u64)
                });
            }
            DeclarationKind::Const(name, value) => {
                let constant = PostponedConst {
                    name: *name,
                    value: defines.value(name.text).unwrap_or(value),
                    state_above,
                };
                evaluator.attempt(EvalContext::Constant, |evaluator| {
                    declare_or_postpone(evaluator, constant)
                });
            }
            DeclarationKind::Field(_) | DeclarationKind::Scalar(_) => state_above += 1,
            DeclarationKind::Grid(axes) => {
                let grid = &mut evaluator.draft.grid;
                grid.names = axes.iter().map(|(name, _)| name.text.into()).collect();
                grid.axes = Axis::innermost(axes.len()).to_vec();
                grid.size[AXES - axes.len()..].fill(0);
                evaluator.attempt(EvalContext::Constant, |evaluator| {
                    size_grid(evaluator, axes, overrides.size.as_deref())
                });
            }
            DeclarationKind::Axis(name, size) => {
                let size = defines.size_of(*name).unwrap_or(size);
                evaluator.attempt(EvalContext::Constant, |evaluator| {
                    size_data_axis(evaluator, *name, size)
                });
            }
            _ => {}
        }
    }
    if let Some(precision) = overrides.precision {
        evaluator.draft.precision = precision;
    }
}

fn declare_or_postpone<'a>(
    evaluator: &mut Evaluator<'a>,
    constant: PostponedConst<'a>,
) -> CheckResult<()> {
    // Only what this const needs counts.
    evaluator.globals.take_was_too_early();
    let outcome = declare_const(evaluator, constant.name, constant.value);
    if outcome.is_err()
        && evaluator.globals.take_was_too_early()
        && !evaluator.draft.has_given_up()
        && let Binding::Const(index) = evaluator.names.binding(constant.name)
    {
        evaluator.globals.postpone(index, constant);
        return Ok(());
    }
    outcome
}

/// Evaluates the consts that waited for no more than the state that is declared by now.
pub fn declare_postponed(evaluator: &mut Evaluator<'_>) {
    while let Some(PostponedConst { name, value, .. }) = evaluator.globals.take_ready_const() {
        evaluator.attempt(EvalContext::Constant, |evaluator| {
            declare_const(evaluator, name, value)
        });
    }
}

fn declare_const(
    evaluator: &mut Evaluator<'_>,
    name: Name<'_>,
    expr: &Expr<'_>,
) -> CheckResult<()> {
    let operand = evaluator.operand(expr)?;
    if !evaluator.draft.lists.is_constant(operand.value) {
        let what = format!("the value of `{name}`");
        let help =
            "use a `field`, a `scalar` or a `fn` for a value that varies, or a `let` in the step";
        return not_constant(&evaluator.draft.terms, operand, &what)
            .help(help)
            .into();
    }
    if let Binding::Const(index) = evaluator.names.binding(name) {
        evaluator.globals.set_value(index, operand.value);
    }
    Ok(())
}

/// The `given` sizes, one for each axis or one for all, take the place of the written ones.
fn size_grid(
    evaluator: &mut Evaluator<'_>,
    axes: &[(Name<'_>, Expr<'_>)],
    given: Option<&[u64]>,
) -> CheckResult<()> {
    if let Some(given) = given
        && given.len() != 1
        && given.len() != axes.len()
    {
        let numbers = counted(given.len(), "number", "numbers");
        let rank = counted(axes.len(), "axis", "axes");
        let names = evaluator.draft.grid.names.join("`, `");
        return Diagnostic::error(
            None,
            format!("the size given has {numbers}, but the grid has {rank}"),
        )
        .help(format!(
            "give one for each of `{names}`, or a single one for all"
        ))
        .into();
    }
    for (position, (name, expr)) in axes.iter().enumerate() {
        let size = match given {
            Some(given) => expect_axis_size(name.text, given[position % given.len()] as f64, None)?,
            None => evaluate_axis_size(evaluator, *name, expr)?,
        };
        evaluator.draft.grid.size[AXES - axes.len() + position] = size;
    }
    Ok(())
}

fn size_data_axis(
    evaluator: &mut Evaluator<'_>,
    name: Name<'_>,
    expr: &Expr<'_>,
) -> CheckResult<()> {
    let size = evaluate_axis_size(evaluator, name, expr)?;
    if size as u64 > MAX_DATA_LAYERS {
        return Diagnostic::error(
            expr.span,
            "a data axis has at most 2^24 (16,777,216) indices",
        )
        .label(format!("this is {size}"))
        .into();
    }
    if let Binding::DataAxis(number) = evaluator.names.binding(name) {
        evaluator.draft.data_axes.set_size(number, size as u32);
    }
    Ok(())
}

pub fn evaluate_axis_size(
    evaluator: &mut Evaluator<'_>,
    axis: Name<'_>,
    expr: &Expr<'_>,
) -> CheckResult<i64> {
    let size = evaluator.evaluate_constant(expr, &format!("the size of `{axis}`"))?;
    expect_axis_size(axis.text, snapped(size), Some(expr.span))
}

fn precision_named(name: Name<'_>) -> CheckResult<Precision> {
    match name.text {
        "f32" => Ok(Precision::F32),
        "f64" => Ok(Precision::F64),
        _ => Diagnostic::error(name.span, format!("unknown precision `{name}`"))
            .label("expected `f32` or `f64`")
            .into(),
    }
}
