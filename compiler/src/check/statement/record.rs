//! Records.
//!
//! An item that varies along the grid is sampled, at a hidden point set that holds the points of the row.

use stencilc_grammar::ast::{Expr, Name};

use crate::check::declaration::field::part_names;
use crate::check::draft::{EvalContext, ProgramDraft};
use crate::check::errors::budget::STATEMENT_WORK;
use crate::check::errors::limits::MAX_RECORDED_POINTS;
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::Evaluator;
use crate::check::names::Binding;
use crate::check::operations::coverage::{covered_region, first_varying_axis};
use crate::check::operations::gather::sample_to_array;
use crate::check::operations::layers::layers_along;
use crate::check::operations::parts::tied_parts;
use crate::check::operations::sample::{Corners, at_corners};
use crate::check::operations::size::indices_of_value;
use crate::check::operations::uniform::off_the_grid;
use crate::check::values::expect::expect_any_number;
use crate::check::values::{DataAxes, GraphTerm, NO_RANGES, Restriction, SpannedValue};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Formula, Layers, PointSetId, Record, RecordAxis};
use crate::region::{AXES, Region};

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
    let parts = evaluator
        .operand(expr)
        .and_then(|operand| records_of(&mut evaluator.draft, name, operand, every));
    evaluator.draft.context = EvalContext::Step;
    evaluator.draft.step.add_record(index, parts?);
    Ok(())
}

/// One record, or one for each part of a complex value.
fn records_of(
    draft: &mut ProgramDraft,
    name: Name<'_>,
    operand: SpannedValue,
    every: u64,
) -> CheckResult<Vec<Record>> {
    let span = operand.span;
    let mut parts = items_by_part(draft, operand)?;
    let terms = parts.concat();
    let mut set = common_set(draft, &terms, span)?;
    let data = common_layers(draft, &terms, span)?;
    let mut axes = Vec::new();
    if let Some(region) = recorded_box(draft, operand, &terms, set)? {
        for (position, &axis) in draft.grid.axes.iter().enumerate() {
            if terms
                .iter()
                .any(|&term| draft.terms.varies_along(term, axis))
            {
                let indices = region.along(axis);
                axes.push(RecordAxis { position, indices });
            }
        }
        draft.budget.work(region.volume() as usize, span)?;
        let points = draft.point_sets.add_box(name, region, &draft.grid);
        set = Some(points);
        for term in parts.iter_mut().flatten() {
            if first_varying_axis(draft, *term).is_some() {
                let own_axes = draft.terms.summary(term.id).data;
                let corners = Corners {
                    set: points,
                    indices: region,
                    has_axis: [true; AXES],
                    layers: data.filtered(|axis| own_axes.contains(axis)),
                };
                let ready = at_corners(draft, *term, corners, None, span)?;
                *term = GraphTerm::of(sample_to_array(draft, &ready, span)?);
            }
        }
    }

    let mut layers = data;
    layers.points = set.filter(|_| axes.is_empty());
    let mut records = Vec::new();
    for (name, items) in part_names(name.text, parts.len() == 2)
        .into_iter()
        .zip(parts)
    {
        let mut roots = Vec::new();
        for item in items {
            roots.push(off_the_grid(draft, item.id, layers, span)?);
        }
        records.push(Record {
            data,
            name,
            every,
            set,
            axes: axes.clone(),
            is_list: draft.lists.length(operand.value).is_some(),
            value: Formula::extract_all(draft.terms.graph(), &roots),
        });
    }
    Ok(records)
}

/// The real part of each item, and then their imaginary parts if any is complex. What is no list is one item.
fn items_by_part(
    draft: &mut ProgramDraft,
    SpannedValue { value, span }: SpannedValue,
) -> CheckResult<Vec<Vec<GraphTerm>>> {
    let count = draft.lists.length(value).unwrap_or(1);
    if count == 0 {
        return Diagnostic::error(span, "a record of a list needs an item")
            .label("this is empty")
            .into();
    }
    draft.budget.work(count * STATEMENT_WORK, span)?;
    let mut parts = vec![Vec::new(); 2];
    let mut is_complex = false;
    for position in 0..count {
        let item = draft.lists.item(&mut draft.terms, value, position);
        is_complex |= expect_any_number(&draft.terms, item.at(span))?.is_complex();
        for (items, part) in parts.iter_mut().zip(tied_parts(draft, item, span)?) {
            items.push(draft.terms.term(part));
        }
    }
    parts.truncate(if is_complex { 2 } else { 1 });
    Ok(parts)
}

/// The layers along the data axes of any item at which all items can be read.
fn common_layers(draft: &ProgramDraft, terms: &[GraphTerm], span: Span) -> CheckResult<Layers> {
    let mut axes = DataAxes::NONE;
    let mut common = Restriction::NONE;
    for &term in terms {
        axes = axes.union(draft.terms.varying_axes(term, &draft.grid).data);
        common = common.intersect(draft.terms.restriction(term));
    }
    layers_along(draft, axes, &common.data_ranges, span)
}

fn common_set(
    draft: &ProgramDraft,
    terms: &[GraphTerm],
    span: Span,
) -> CheckResult<Option<PointSetId>> {
    let mut sets = terms
        .iter()
        .filter_map(|&term| draft.terms.varying_axes(term, &draft.grid).points);
    let Some(one) = sets.next() else {
        return Ok(None);
    };
    if let Some(other) = sets.find(|&other| other != one) {
        let [one, other] = [one, other].map(|set| draft.point_sets.name(set));
        return Diagnostic::error(
            span,
            format!("this mixes values at the points `{one}` and `{other}`"),
        )
        .label("two point sets")
        .help("give each set a record of its own")
        .into();
    }
    Ok(Some(one))
}

/// The points of the span at which all `terms` can be read, with one index on each axis along which none varies.
/// `None` if they vary along no axis.
fn recorded_box(
    draft: &mut ProgramDraft,
    operand: SpannedValue,
    terms: &[GraphTerm],
    set: Option<PointSetId>,
) -> CheckResult<Option<Region>> {
    let span = operand.span;
    let Some(axis) = terms
        .iter()
        .find_map(|&term| first_varying_axis(draft, term))
    else {
        return Ok(None);
    };
    if let Some(set) = set {
        let set = draft.point_sets.name(set);
        let axis = draft.grid.name(axis);
        return Diagnostic::error(
            span,
            "a record is over a point set or over axes of the grid, not both",
        )
        .label(format!("this varies along `{set}` and `{axis}`"))
        .help(format!(
            "sample all of it with `[@{set}]`, reduce it, or fix `[{axis} = 0]`"
        ))
        .into();
    }
    let mut region = indices_of_value(draft, operand)?;
    for &axis in &draft.grid.axes {
        if !terms
            .iter()
            .any(|&term| draft.terms.varies_along(term, axis))
        {
            // There its fixed reads are near.
            let anchor = draft.terms.summary(terms[0].id).anchor[axis];
            region.lo[axis] = anchor.clamp(0, draft.grid.size[axis] - 1);
            region.hi[axis] = region.lo[axis] + 1;
        }
    }
    for &term in terms {
        region = covered_region(draft, term, &NO_RANGES, region, span)?;
    }
    for &axis in &draft.grid.axes {
        let end = draft.fields.widest()[axis];
        if region.hi[axis] > end {
            let axis = draft.grid.name(axis);
            return Diagnostic::error(
                span,
                "a record covers only indices that the grid or a field has",
            )
            .label(format!("this goes beyond `{axis} = {}`", end - 1))
            .help(format!(
                "store it in a field first, or limit it with `[{axis} = 0..{end}]`"
            ))
            .into();
        }
    }
    if region.volume() > MAX_RECORDED_POINTS {
        return Diagnostic::error(span, "a row of a record has at most 1,048,576 points")
            .label(format!("this has {}", region.volume()))
            .help(
                "record a plane, a range or `e[2*x]`; or save the field as frames, with `--every`",
            )
            .into();
    }
    Ok(Some(region))
}
