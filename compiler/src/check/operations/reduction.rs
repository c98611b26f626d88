//! Reductions, along all the axes of their argument or along some.

use super::apply::{apply, warn_if_lost};
use super::coverage::covered_region;
use super::emit::forbid_in_ordered_block;
use super::gather::reduce_to_number;
use super::kept::{keep_axes, kept_summary, kept_value};
use super::layers::{Domain, anchor_of, layers_along};
use super::lowering::{count_points, prepare};
use super::parts::{from_parts, tied_parts};
use super::read::unknown_number;
use super::size::indices_of_value;
use crate::check::draft::{EvalContext, ProgramDraft};
use crate::check::errors::{CheckResult, depends_on_the_iteration};
use crate::check::values::expect::expect_type;
use crate::check::values::{
    AxisSet, GraphTerm, NO_RANGES, PartialReduction, SpannedValue, Type, Value,
};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Op, Reduction};
use crate::region::Axis;

/// `sum`, `mean`, `min` or `max`.
#[derive(Clone, Copy)]
pub struct Reducer<'s> {
    /// As it is written.
    pub name: &'s str,
    pub reduction: Reduction,
    pub is_mean: bool,
    /// `None` for all the axes along which the argument varies.
    pub along: Option<AxisSet>,
}

pub fn reduce(
    draft: &mut ProgramDraft,
    reducer: Reducer<'_>,
    operand: SpannedValue,
    span: Span,
) -> CheckResult<Value> {
    if reducer.reduction == Reduction::Sum && operand.value.is_complex() {
        let [real, imaginary] = tied_parts(draft, operand.value, span)?;
        let parts = [
            reduce(draft, reducer, real.at(operand.span), span)?,
            reduce(draft, reducer, imaginary.at(operand.span), span)?,
        ];
        return from_parts(draft, parts, span);
    }
    expect_reducible(draft, reducer, operand, span)?;
    if draft.context.is_shape() && reducer.along.is_none() {
        return Ok(unknown_number(draft));
    }
    expect_type(&draft.terms, Type::Number, operand)?;
    let term = draft.terms.term(operand.value);
    let varying = draft.terms.varying_axes(term, &draft.grid);
    let kept = reducer
        .along
        .map_or(AxisSet::default(), |along| varying.without(along));
    if kept == varying && !kept.is_empty() {
        return Ok(operand.value);
    }
    expect_grid_or_points(draft, kept, span)?;
    if draft.context.is_shape() {
        let summary = kept_summary(draft, term, kept, span)?;
        let id = draft.terms.stand_in(summary);
        return Ok(kept_value(draft, id, term, kept));
    }

    warn_if_lost(draft, operand);
    let domain = reduced_domain(draft, term, varying, span)?;
    let reduction = PartialReduction {
        reduction: reducer.reduction,
        is_mean: reducer.is_mean,
        value: term.id,
        region: domain.region,
        layers: domain.layers,
        kept,
    };
    if !kept.is_empty() {
        let id = keep_axes(draft, &reduction, term, span)?;
        return Ok(kept_value(draft, id, term, kept));
    }
    let ready = prepare(draft, term.id, domain, None, span)?;
    let total = reduce_to_number(draft, reducer.reduction, ready, span)?;
    if !reducer.is_mean {
        return Ok(total);
    }
    let mut count = Value::Number(reduction.terms_per_point());
    if let Some(set) = reduction.reduced_set() {
        let points = count_points(draft, set, span)?;
        count = apply(draft, Op::Mul, &[count, points], span)?;
    }
    apply(draft, Op::Div, &[total, count], span)
}

fn expect_reducible(
    draft: &ProgramDraft,
    reducer: Reducer<'_>,
    operand: SpannedValue,
    span: Span,
) -> CheckResult<()> {
    let name = reducer.name;
    if draft.terms.type_of(operand.value) == Type::List {
        let series = if reducer.reduction == Reduction::Sum {
            "sum"
        } else {
            name
        };
        let (message, help) = match reducer.along {
            None => (
                format!("`{name}` with one argument reduces over the grid, not over a list"),
                format!("combine its items with `{series}(f[q] for q in 0..len(f))`"),
            ),
            Some(_) => (
                format!("`{name}` cannot reduce a list"),
                format!("reduce each item: `[{name}(f[q] along ...) for q in 0..len(f)]`"),
            ),
        };
        return Diagnostic::error(operand.span, message)
            .label("this is a list")
            .help(help)
            .into();
    }
    forbid_in_ordered_block(draft, "a reduction", span)?;
    let (message, help) = match draft.context {
        EvalContext::Constant => (
            format!("`{name}` over the grid is not a constant"),
            "keep it in a `scalar`",
        ),
        EvalContext::Until => (
            format!("the `until` below the step cannot take `{name}` over the grid"),
            "take it in the step, with a `record` or into a `scalar`, and test that",
        ),
        _ => return Ok(()),
    };
    Diagnostic::error(span, message)
        .label("a reduction")
        .help(help)
        .into()
}

fn expect_grid_or_points(draft: &ProgramDraft, kept: AxisSet, span: Span) -> CheckResult<()> {
    let on_grid = draft.grid.axes.iter().find(|&&axis| kept.grid[axis]);
    let (Some(set), Some(&axis)) = (kept.points, on_grid) else {
        return Ok(());
    };
    let set = draft.point_sets.name(set);
    let axis = draft.grid.name(axis);
    Diagnostic::error(
        span,
        "a reduction can keep a point set or axes of the grid, not both",
    )
    .label(format!("this keeps `{set}` and `{axis}`"))
    .help(format!(
        "reduce along `{set}` too, or along all the grid's axes"
    ))
    .into()
}

/// The points and layers at which `term` can be read. An axis along which it does not vary counts once.
fn reduced_domain(
    draft: &mut ProgramDraft,
    term: GraphTerm,
    varying: AxisSet,
    span: Span,
) -> CheckResult<Domain> {
    let indices = indices_of_value(draft, Value::Varying(term).at(span))?;
    let summary = draft.terms.summary(term.id);
    let restriction = draft.terms.restriction(term);
    for &axis in &draft.grid.axes {
        let always_varies = summary.along[axis].always_varies || restriction.limits(axis);
        if summary.has_counter && varying.grid[axis] != always_varies {
            return depends_on_the_iteration(span);
        }
    }
    let mut layers = layers_along(draft, varying.data, &restriction.data_ranges, span)?;
    layers.points = varying.points;
    if !varying.is_on_grid() {
        return Ok(Domain::beside_the_grid(draft, term.id, layers));
    }
    let anchor = anchor_of(draft, term.id);
    let mut single_points = NO_RANGES;
    for axis in Axis::all().filter(|&axis| !varying.grid[axis]) {
        single_points[axis] = Some(anchor[axis]..anchor[axis] + 1);
    }
    let region = covered_region(draft, term, &single_points, indices, span)?;
    Ok(Domain::new(region, layers))
}
