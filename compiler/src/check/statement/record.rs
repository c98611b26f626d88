//! Records.

use stencilc_grammar::ast::{Expr, Name};

use crate::check::draft::EvalContext;
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::Evaluator;
use crate::check::names::Binding;
use crate::check::operations::coverage::first_varying_axis;
use crate::check::operations::uniform::formula_of;
use crate::check::values::Type;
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
    let record = evaluate_record(evaluator, name, expr, every);
    evaluator.draft.context = EvalContext::Step;
    evaluator.draft.step.add_record(index as usize, record?);
    Ok(())
}

fn evaluate_record(
    evaluator: &mut Evaluator<'_>,
    name: Name<'_>,
    expr: &Expr<'_>,
    every: u64,
) -> CheckResult<Record> {
    let value = evaluator.operand_of_type(Type::Number, expr)?.value;
    let draft = &mut evaluator.draft;
    let term = draft.terms.term(value);
    if let Some(axis) = first_varying_axis(draft, term) {
        let axis = draft.grid.name(axis);
        let message = "a record is one number a step, or one for each point of a set";
        let help = format!(
            "reduce it with `sum`, `min` or `max`, fix `[{axis} = 0]`, or sample it with `[@p]`"
        );
        return Diagnostic::error(expr.span, message)
            .label(format!("this has a value at every `{axis}`"))
            .help(help)
            .into();
    }
    Ok(Record {
        name: name.text.into(),
        every,
        set: term.point_set(),
        value: formula_of(draft, term, expr.span)?,
    })
}
