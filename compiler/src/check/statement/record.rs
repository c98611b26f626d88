//! Records.

use stencilc_grammar::ast::{Expr, Name};

use crate::check::declaration::field::part_names;
use crate::check::draft::{EvalContext, ProgramDraft};
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::Evaluator;
use crate::check::names::Binding;
use crate::check::operations::coverage::first_varying_axis;
use crate::check::operations::parts::tied_parts;
use crate::check::operations::uniform::formula_of;
use crate::check::values::SpannedValue;
use crate::check::values::expect::expect_any_number;
use crate::diagnostic::Diagnostic;
use crate::program::Record;

pub fn declare_record(
    evaluator: &mut Evaluator<'_>,
    name: Name<'_>,
    expr: &Expr<'_>,
    every: Option<&Expr<'_>>,
) -> CheckResult<()> {
    // The resolver has refused one that stands in a block.
    let Binding::Record(index) = evaluator.names.binding(name) else {
        return Err(CheckFailure::REPORTED);
    };
    let every = match every {
        Some(every) => evaluator.evaluate_at_least(1, every, "the period of a record")? as u64,
        None => 1,
    };
    evaluator.draft.context = EvalContext::Record { every };
    let parts = evaluate_record(evaluator, name, expr, every);
    evaluator.draft.context = EvalContext::Step;
    evaluator.draft.step.add_record(index, parts?);
    Ok(())
}

/// One record, or one for each part of a complex value.
fn evaluate_record(
    evaluator: &mut Evaluator<'_>,
    name: Name<'_>,
    expr: &Expr<'_>,
    every: u64,
) -> CheckResult<Vec<Record>> {
    let operand = evaluator.operand(expr)?;
    let draft = &mut evaluator.draft;
    let number = expect_any_number(&draft.terms, operand)?;
    let parts = tied_parts(draft, number, expr.span)?;
    let mut records = Vec::new();
    for (name, part) in part_names(name.text, number.is_complex())
        .into_iter()
        .zip(parts)
    {
        records.push(record_of(draft, name, part.at(expr.span), every)?);
    }
    Ok(records)
}

fn record_of(
    draft: &mut ProgramDraft,
    name: String,
    SpannedValue { value, span }: SpannedValue,
    every: u64,
) -> CheckResult<Record> {
    let term = draft.terms.term(value);
    if let Some(axis) = first_varying_axis(draft, term) {
        let axis = draft.grid.name(axis);
        let message = "a record is one number a step, or one for each point of a set";
        let help = format!(
            "reduce it with `sum`, `min` or `max`, fix `[{axis} = 0]`, or sample it with `[@p]`"
        );
        return Diagnostic::error(span, message)
            .label(format!("this has a value at every `{axis}`"))
            .help(help)
            .into();
    }
    Ok(Record {
        name,
        every,
        set: term.point_set(),
        value: formula_of(draft, term, span)?,
    })
}
