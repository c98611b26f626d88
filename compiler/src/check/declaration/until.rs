//! The `until` below the step, which ends the run.

use num_integer::gcd;
use stencilc_grammar::ast::Expr;

use crate::check::errors::CheckResult;
use crate::check::expression::Evaluator;
use crate::check::operations::coverage::first_varying_axis;
use crate::check::values::Type;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Formula, Leaf, Until};

pub fn check_until(evaluator: &mut Evaluator<'_>, expr: &Expr<'_>) -> CheckResult<Until> {
    let value = evaluator.operand_of_type(Type::Condition, expr)?.value;
    let draft = &mut evaluator.draft;
    let term = draft.terms.term(value);
    let summary = draft.terms.summary(term.id);
    if summary.has_field
        || !summary.is_uniform()
        || summary.has_coordinates()
        || first_varying_axis(draft, term).is_some()
    {
        return unreadable(
            expr.span,
            "this depends on a field, a coordinate or a point set",
        );
    }

    let condition = Formula::extract(draft.terms.graph(), term.id);
    let mut records = Vec::new();
    for leaf in condition.leaves() {
        match leaf {
            Leaf::Result(_) => {
                let label =
                    "this depends on a `let` of the step that holds a scalar or a reduction";
                return unreadable(expr.span, label);
            }
            Leaf::Record(record) => records.push(record as usize),
            _ => {}
        }
    }
    records.sort_unstable();

    // It is tested when all its records are fresh, so its period is the least common multiple of theirs.
    let mut every: u64 = 1;
    for record in records.iter().map(|&record| draft.step.record(record)) {
        every = every.saturating_mul(record.every / gcd(every, record.every));
    }
    Ok(Until {
        condition,
        records,
        every,
    })
}

fn unreadable(span: Span, label: &str) -> CheckResult<Until> {
    Diagnostic::error(
        span,
        "`until` can read only records, scalars, constants and `t`",
    )
    .label(label)
    .help("take a record in the step, as in `record top = max(u)`, and test that")
    .into()
}
