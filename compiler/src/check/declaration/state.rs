//! The fields and scalars of the state, and their start values.

use rustc_hash::FxHashMap;
use stencilc_grammar::ast::{self, Expr, Name};

use super::boundary::{FieldRule, STAND_IN, evaluate_modes};
use super::field::{add_fields, declared_shape, start_value, values_by_field};
use super::settings::declare_postponed;
use crate::check::defines::Defines;
use crate::check::draft::{Assignable, EvalContext, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::expression::Evaluator;
use crate::check::names::Binding;
use crate::check::operations::coverage::covered_region;
use crate::check::operations::emit::pay_for_copy;
use crate::check::operations::reduction::expect_timeless;
use crate::check::operations::uniform::{HELP_FOR_SCALAR, uniform_formula};
use crate::check::outline::{ProgramOutline, StateDeclaration};
use crate::check::values::expect::expect_type;
use crate::check::values::{GraphTerm, NO_RANGES, Type};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Declared, Dimension, Field, FieldId, Formula, Scalar};

/// A field gets its boundaries straight after its declaration, wherever they stand: before anything reads it.
pub fn declare_state(
    evaluator: &mut Evaluator<'_>,
    outline: &ProgramOutline<'_>,
    defines: &Defines<'_>,
) {
    let mut rules = boundary_rules(evaluator, outline);
    for (index, declaration) in outline.state.iter().enumerate() {
        let declared = match declaration {
            StateDeclaration::Field(field) => evaluator.attempt(EvalContext::Start, |evaluator| {
                declare_field(evaluator, field)
            }),
            StateDeclaration::Scalar(scalar) => Some(declare_scalar(evaluator, scalar, defines)),
        };
        evaluator.globals.add_state(declared);
        declare_postponed(evaluator);
        let Some(declared) = declared else { continue };
        for rule in rules.remove(&index).unwrap_or_default() {
            evaluator.attempt(EvalContext::Constant, |evaluator| {
                rule.apply(evaluator, declared)
            });
        }
    }
    evaluator.draft.fields.end_state();
}

/// By the number of their field in the state.
fn boundary_rules<'a>(
    evaluator: &mut Evaluator<'_>,
    outline: &ProgramOutline<'a>,
) -> FxHashMap<usize, Vec<FieldRule<'a>>> {
    let mut rules: FxHashMap<usize, Vec<_>> = FxHashMap::default();
    for written in &outline.boundaries {
        let boundary = evaluator.attempt(EvalContext::Constant, |evaluator| {
            evaluate_modes(evaluator, written)
        });
        for rule in FieldRule::all_of(written, boundary.unwrap_or(STAND_IN)) {
            evaluator.attempt(EvalContext::Constant, |evaluator| {
                let Binding::Field(index) = evaluator.names.binding(rule.name) else {
                    return evaluator.names.unexpected(rule.name, "a field");
                };
                rules.entry(index as usize).or_default().push(rule);
                Ok(())
            });
        }
    }
    rules
}

fn declare_field(evaluator: &mut Evaluator<'_>, field: &ast::Field<'_>) -> CheckResult<Assignable> {
    let name = field.name;
    let shape = declared_shape(evaluator, field)?;
    let start = start_value(evaluator, name, field.start.as_ref())?;
    let draft = &mut evaluator.draft;
    let declared = add_fields(draft, name, shape, start)?;
    draft
        .start_order
        .extend(declared.fields().map(Declared::Field));
    if let Assignable::FieldList { .. } = declared {
        draft.fields.add_list(name.text, declared.fields());
    }
    // From here on the field can be used, whatever is wrong with its start value.
    evaluator.attempt(EvalContext::Start, |Evaluator { draft, .. }| {
        for (id, term) in values_by_field(draft, declared, start)? {
            set_start(draft, id, name, term, start.span)?;
        }
        Ok(())
    });
    Ok(declared)
}

fn set_start(
    draft: &mut ProgramDraft,
    id: FieldId,
    name: Name<'_>,
    term: GraphTerm,
    span: Span,
) -> CheckResult<()> {
    let field = &draft.fields[id];
    if let Some((dimension, axis)) = missing_dimension(draft, field, term) {
        let help = match dimension {
            _ if field.is_table => format!("add `{axis}` to the axes of `{name}`"),
            Dimension::Time => {
                format!("assign `{name}` in the step, or declare a read-only `field {name}[t]`")
            }
            _ => format!("a value for each point is declared as `field {name}[{axis}]`"),
        };
        let message = format!(
            "the start value of `{name}` depends on `{axis}`, which is not one of its axes"
        );
        return Diagnostic::error(span, message)
            .label(format!("this varies with `{axis}`"))
            .help(help)
            .into();
    }
    let region = covered_region(draft, term, &NO_RANGES, field.span, span)?;
    pay_for_copy(draft, term.id, span)?;
    let field = &mut draft.fields[id];
    field.start = Formula::extract(draft.terms.graph(), term.id);
    field.start_region = (region != field.span).then_some(region);
    Ok(())
}

/// The first dimension that `term` depends on and `field` lacks, with its name.
fn missing_dimension<'d>(
    draft: &'d ProgramDraft,
    field: &Field,
    term: GraphTerm,
) -> Option<(Dimension, &'d str)> {
    let summary = draft.terms.summary(term.id);
    let restriction = draft.terms.restriction(term);
    for &axis in &draft.grid.axes {
        let is_needed = summary.along[axis].varies() || restriction.limits(axis);
        if is_needed && !field.has(Dimension::Axis(axis)) {
            return Some((Dimension::Axis(axis), draft.grid.name(axis)));
        }
    }
    if summary.has_time && !field.has(Dimension::Time) {
        return Some((Dimension::Time, "t"));
    }
    if let Some(set) = term.point_set()
        && !field.has(Dimension::Points(set))
    {
        return Some((Dimension::Points(set), draft.point_sets.name(set)));
    }
    None
}

/// The scalar can be used whatever is wrong with its start value.
fn declare_scalar(
    evaluator: &mut Evaluator<'_>,
    scalar: &ast::Scalar<'_>,
    defines: &Defines<'_>,
) -> Assignable {
    let given = defines.value(scalar.name.text).or(scalar.start.as_ref());
    let start = evaluator.attempt(EvalContext::Start, |evaluator| {
        scalar_start(evaluator, scalar.name, given)
    });
    let id = evaluator.draft.add_state_scalar(Scalar {
        name: scalar.name.text.into(),
        start: start.unwrap_or_default(),
        reduced: None,
    });
    Assignable::Scalar(id)
}

fn scalar_start(
    evaluator: &mut Evaluator<'_>,
    name: Name<'_>,
    given: Option<&Expr<'_>>,
) -> CheckResult<Formula> {
    let what = "the start value of a scalar";
    let start = start_value(evaluator, name, given)?;
    let draft = &mut evaluator.draft;
    expect_type(&draft.terms, Type::Number, start)?;
    let term = draft.terms.term(start.value);
    expect_timeless(&draft.terms, term.id, start.span, what)?;
    uniform_formula(draft, start, what, HELP_FOR_SCALAR)
}
