//! Takes a value at computed indices, or at fixed ones of data axes. Each gives a deferred value.

use super::apply::{common_set, warn_if_lost};
use super::bounds::bounds_of;
use super::edges::possible_along;
use super::parts::from_parts;
use super::shift::expect_no_noise;
use crate::check::draft::{EvalContext, ListTables, ProgramDraft};
use crate::check::errors::budget::NODE_WORK;
use crate::check::errors::{CheckResult, depends_on_the_iteration};
use crate::check::values::expect::expect_type;
use crate::check::values::{
    ComputedIndex, Deferred, GraphTerm, IndexAxis, IndexInterval, NodeSummary, SpannedValue, Type,
    Value,
};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Dimension, ElementType, Layers, Leaf};

/// `value[x = i, ...]`, where `value` is a real number or a condition. A constant index is on its axis.
pub fn at_indices(
    draft: &mut ProgramDraft,
    value: Value,
    indices: &[(IndexAxis, SpannedValue)],
    span: Span,
) -> CheckResult<Value> {
    let is_constant = |value: Value| value.as_term().is_none();
    if indices.is_empty()
        || (is_constant(value) && indices.iter().all(|(_, index)| is_constant(index.value)))
    {
        return Ok(value);
    }
    let term = draft.terms.term(value);
    expect_no_noise(draft, term, span)?;
    draft.budget.work(NODE_WORK * indices.len(), span)?;

    let mut summary = *draft.terms.summary(term.id);
    let mut restriction = draft.terms.restriction(term).clone();
    let mut computed = Vec::new();
    for &(axis, index) in indices {
        let readable = readable_along(draft, term, axis, index)?;
        if summary.depends_on(axis) || !is_constant(index.value) {
            computed.push(ComputedIndex {
                axis,
                index: draft.terms.term(index.value).id,
                readable,
                line: draft.step.line_of(index.span),
            });
        }
        summary.forget(axis);
        restriction.forget(axis);
    }
    if computed.is_empty() {
        return Ok(Value::Varying(
            draft.terms.with_restriction(term, restriction),
        ));
    }

    let mut set = term.point_set();
    for &(_, index) in indices {
        let index_term = draft.terms.term(index.value);
        if summary.is_condition {
            expect_whole_index(draft, index_term, index.span)?;
        }
        summary.absorb(draft.terms.summary(index_term.id));
        restriction = restriction.intersect(draft.terms.restriction(index_term));
        set = common_set(draft, set, index_term.point_set(), span)?;
    }
    // It is computed where fields are, and in their precision.
    summary.has_field = true;
    summary.has_f64 = false;

    computed.sort_by_key(|index| index.axis);
    let indexed = Deferred::Indexed {
        value: term.id,
        indices: computed,
    };
    let id = draft.terms.defer(indexed, summary);
    let result = GraphTerm::new(id, set, term.restriction);
    Ok(Value::Varying(
        draft.terms.with_restriction(result, restriction),
    ))
}

/// The indices of an axis at which `term` can be read. A constant `index` must be one of them.
fn readable_along(
    draft: &mut ProgramDraft,
    term: GraphTerm,
    axis: IndexAxis,
    index: SpannedValue,
) -> CheckResult<IndexInterval> {
    let mut readable = match axis {
        IndexAxis::Data(axis) => possible_along(draft, term.id, axis, index.span)?,
        IndexAxis::Grid(axis) => {
            let along = &draft.terms.summary(term.id).along[axis];
            if along.readable != along.always_readable {
                return depends_on_the_iteration(index.span);
            }
            along.possible()
        }
    };
    if let Some(range) = draft.terms.restriction(term).range(axis) {
        readable = readable.intersect(range.into());
    }
    let name = draft.axis_name(axis);
    if readable.is_empty() {
        return Diagnostic::error(index.span, format!("no `{name}` is a possible index here"))
            .label("the value can be read nowhere along this axis")
            .into();
    }
    if let Value::Number(fixed) = index.value
        && !(readable.lo..readable.hi).contains(&(fixed as i64))
    {
        let IndexInterval { lo, hi } = readable;
        return Diagnostic::error(
            index.span,
            format!("this cannot be read at `{name} = {fixed}`"),
        )
        .label(format!("a range limits it to `{name} = {lo}..{hi}`"))
        .into();
    }
    Ok(readable)
}

fn expect_whole_index(draft: &ProgramDraft, index: GraphTerm, span: Span) -> CheckResult<()> {
    if bounds_of(
        draft,
        index.id,
        draft.grid.region(),
        Layers::default(),
        None,
    )
    .is_whole
    {
        return Ok(());
    }
    Diagnostic::error(span, "a condition cannot be interpolated")
        .label("this index may not be whole")
        .help("round it with `floor(...)`, or compare after the lookup")
        .into()
}

/// Whether `list` holds constant numbers and nothing else, so that its items can be looked up.
pub fn is_table_of_numbers(draft: &ProgramDraft, list: Value) -> bool {
    let is_number = |item: &Value| matches!(item, Value::Number(_) | Value::Complex { .. });
    let items = draft.lists.items(list).unwrap_or_default();
    draft.lists.is_constant(list) && !items.is_empty() && items.iter().all(is_number)
}

/// `list[index]`, for a table of numbers and an index that is not constant.
pub fn look_up_item(
    draft: &mut ProgramDraft,
    list: SpannedValue,
    index: SpannedValue,
) -> CheckResult<Value> {
    let span = list.span;
    expect_type(&draft.terms, Type::Number, index)?;
    let items = draft.lists.items(list.value).unwrap_or_default().to_vec();
    draft.budget.work(items.len(), span)?;
    let is_complex = items.iter().any(|item| item.is_complex());
    let mut parts = [Value::Number(0.0); 2];
    for (part, result) in parts
        .iter_mut()
        .enumerate()
        .take(1 + usize::from(is_complex))
    {
        let mut numbers = Vec::with_capacity(items.len());
        for &item in &items {
            let constant = draft.terms.parts(item)[part];
            if draft.context.is_in_step() {
                warn_if_lost(draft, constant.at(span));
            }
            if let Value::Number(number) = constant {
                numbers.push(number);
            }
        }
        let axis = IndexAxis::Data(ListTables::axis_for(numbers.len()));
        let table = read_of_table(draft, &numbers);
        *result = at_indices(draft, table, &[(axis, index)], span)?;
    }
    if is_complex {
        return from_parts(draft, parts, span);
    }
    Ok(parts[0])
}

fn read_of_table(draft: &mut ProgramDraft, numbers: &[f64]) -> Value {
    let element = if draft.computes_in_f32() {
        ElementType::F32
    } else {
        ElementType::F64
    };
    let dimensions = vec![Dimension::Data(ListTables::axis_for(numbers.len()))];
    let mut table = draft.blank_field(String::new(), dimensions, draft.grid.region(), element);
    table.is_table = true;
    let summary = NodeSummary::of_read(&table);
    if draft.context != EvalContext::Start && !draft.context.is_in_step() {
        return Value::Varying(GraphTerm::of(draft.terms.stand_in(summary)));
    }
    let version = draft.list_tables.add(table, numbers);
    draft.terms.leaf(Leaf::Read(version), summary, None)
}
