//! The fields and scalars of the state, and their start values.

use rustc_hash::FxHashMap;
use stencilc_grammar::ast::{self, Name};

use super::boundary::{FieldRule, STAND_IN, evaluate_modes};
use super::field::{
    add_fields, declared_shape, is_complex_scalar, part_names, scalar_formulas, start_value,
    values_by_field,
};
use super::settings::declare_postponed;
use crate::check::defines::Defines;
use crate::check::draft::{Assignable, EvalContext, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::expression::Evaluator;
use crate::check::names::Binding;
use crate::check::operations::apply::apply;
use crate::check::operations::coverage::covered_region;
use crate::check::operations::gather::expect_timeless;
use crate::check::operations::layers::{Domain, assigned_layers, missing_axis};
use crate::check::operations::lowering::prepare;
use crate::check::outline::{ProgramOutline, StateDeclaration};
use crate::check::values::expect::expect_any_number;
use crate::check::values::{DataRanges, GraphTerm, NO_RANGES, NodeSummary, SpannedValue, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{
    DataRange, Declared, Dimension, FieldId, Formula, IdRange, Layers, Leaf, NodeId, Op, Scalar,
};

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
        let modes = evaluator.attempt(EvalContext::Constant, |evaluator| {
            evaluate_modes(evaluator, written)
        });
        for rule in FieldRule::all_of(written, modes.unwrap_or(STAND_IN)) {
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
    let declared = add_fields(&mut evaluator.draft, field, shape, start)?;
    // From here on the field can be used, whatever is wrong with its start value.
    evaluator.attempt(EvalContext::Start, |Evaluator { draft, .. }| {
        for (id, term) in values_by_field(draft, declared, start)? {
            set_start(draft, id, name, term, start.span)?;
        }
        Ok(())
    });

    // It comes after any hidden fields that its start value needs.
    let draft = &mut evaluator.draft;
    let items = declared.fields();
    let is_complex = draft.fields.imaginary_part(items.start).is_some();
    for (first, part_name) in draft
        .fields
        .parts(items.start)
        .zip(part_names(name.text, is_complex))
    {
        let part = IdRange::new(first, items.len());
        draft.start_order.extend(part.clone().map(Declared::Field));
        if let Assignable::FieldList { .. } = declared {
            draft.fields.add_list(&part_name, part);
        }
    }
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
    let lacks_time = draft.terms.summary(term.id).has_time && !field.has(Dimension::Time);
    if let Some(dimension) = missing_axis(draft, id, term).or(lacks_time.then_some(Dimension::Time))
    {
        let axis = draft.axis_name(dimension);
        let help = match dimension {
            _ if field.is_table => format!("add `{axis}` to the axes of `{name}`"),
            Dimension::Time => {
                format!("assign `{name}` in the step, or declare a read-only `field {name}[t]`")
            }
            _ => {
                format!("reduce it, as in `sum(e along {axis})`, or name all the axes of `{name}`")
            }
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
    let readable = assigned_layers(draft, id, term, &DataRanges::new(), span)?;
    let value = zero_outside(draft, term.id, readable, span)?;
    let domain = Domain::new(region, draft.fields[id].layers());
    let (start, start_checks) =
        prepare(draft, value, domain, Some(id), span)?.into_start(draft, span)?;
    let field = &mut draft.fields[id];
    field.start = start;
    field.start_checks = start_checks;
    field.start_region = (region != field.span).then_some(region);
    Ok(())
}

/// A start value is computed in all layers. This makes it 0 outside some.
fn zero_outside(
    draft: &mut ProgramDraft,
    id: NodeId,
    layers: Layers,
    span: Span,
) -> CheckResult<NodeId> {
    let mut value = Value::Varying(GraphTerm::of(id));
    for &range in layers.ranges() {
        if range == DataRange::whole(range.axis) {
            continue;
        }
        let summary = NodeSummary::of_data_coordinate(range.axis);
        let index = draft
            .terms
            .leaf(Leaf::DataCoordinate(range.axis), summary, None);
        let tests = [
            apply(
                draft,
                Op::LessEqual,
                &[Value::Number(range.start.into()), index],
                span,
            )?,
            apply(
                draft,
                Op::Less,
                &[index, Value::Number(range.end.into())],
                span,
            )?,
        ];
        let is_inside = apply(draft, Op::And, &tests, span)?;
        value = apply(
            draft,
            Op::Select,
            &[is_inside, value, Value::Number(0.0)],
            span,
        )?;
    }
    Ok(draft.terms.term(value).id)
}

/// The scalar can be used whatever is wrong with its start value.
fn declare_scalar(
    evaluator: &mut Evaluator<'_>,
    scalar: &ast::Scalar<'_>,
    defines: &Defines<'_>,
) -> Assignable {
    let given = defines.value(scalar.name.text).or(scalar.start.as_ref());
    let mut is_complex = scalar.type_name.is_some_and(|name| name.text == "complex");
    let starts = evaluator.attempt(EvalContext::Start, |evaluator| {
        let start = start_value(evaluator, scalar.name, given)?;
        is_complex = is_complex_scalar(&evaluator.draft, scalar.type_name, start.value)?;
        scalar_starts(&mut evaluator.draft, start, is_complex)
    });
    let mut starts = starts.unwrap_or_default().into_iter();
    let mut ids = Vec::new();
    for name in part_names(scalar.name.text, is_complex) {
        ids.push(evaluator.draft.add_state_scalar(Scalar {
            start_checks: Vec::new(),
            name,
            start: starts.next().unwrap_or_default(),
            reduced: None,
        }));
    }
    if let [real, imaginary] = ids[..] {
        evaluator.draft.scalars.join_parts(real, imaginary);
    }
    Assignable::Scalar(ids[0])
}

/// One for each part.
fn scalar_starts(
    draft: &mut ProgramDraft,
    start: SpannedValue,
    is_complex: bool,
) -> CheckResult<Vec<Formula>> {
    let what = "the start value of a scalar";
    let number = expect_any_number(&draft.terms, start)?;
    for part in draft.terms.parts(number) {
        let term = draft.terms.term(part);
        expect_timeless(&draft.terms, term.id, start.span, what)?;
    }
    scalar_formulas(draft, start, is_complex, what)
}
