//! What a reduction or a sample is along the axes that it keeps. There it can be read wherever its argument can.

use super::edges::inherited_boundary;
use super::lowering::store_reduction;
use super::size::{given_spans, indices_of_value};
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::limits::MAX_OFFSET;
use crate::check::values::{
    AxisSet, AxisSummary, Deferred, GraphTerm, IndexAxis, IndexInterval, NodeSummary,
    PartialReduction, ReadReach, Restriction, RestrictionId, Value,
};
use crate::diagnostic::Span;
use crate::program::{Boundary, Mode, NodeId, Reduction};
use crate::region::{AXES, Axis, Region, by_axis};

/// The node `id`, with the point set and the ranges that `term` has on the `kept` axes.
pub fn kept_value(draft: &mut ProgramDraft, id: NodeId, term: GraphTerm, kept: AxisSet) -> Value {
    let mut restriction = Restriction::NONE;
    for axis in draft.index_axes(kept) {
        if let Some(range) = draft.terms.restriction(term).range(axis) {
            restriction.set_range(axis, range.clone());
        }
    }
    let result = GraphTerm::new(id, kept.points, RestrictionId::NONE);
    Value::Varying(draft.terms.with_restriction(result, restriction))
}

/// Of a field that has the span of `term` along the `kept` axes, and can be read there where `term` can.
pub fn kept_summary(
    draft: &mut ProgramDraft,
    term: GraphTerm,
    kept: AxisSet,
    span: Span,
) -> CheckResult<NodeSummary> {
    let of_term = *draft.terms.summary(term.id);
    let mut summary = NodeSummary {
        data: kept.data,
        is_per_point: kept.points.is_some(),
        is_wide: of_term.is_wide,
        has_wide_read: of_term.is_wide,
        has_field: true,
        ..NodeSummary::default()
    };
    for axis in Axis::all().filter(|&axis| kept.grid[axis]) {
        let given = given_spans(draft, Value::Varying(term).at(span), axis)?.span;
        summary.along[axis] = AxisSummary {
            reach: Some(ReadReach::HERE),
            span: given,
            always_span: given,
            always_varies: true,
            always_readable: of_term.along[axis].readable,
            exact_in_f32: IndexInterval::ALL,
            has_coordinate: false,
            ..of_term.along[axis]
        };
    }
    Ok(summary)
}

/// The boundary that a reduction of `value` has along an axis that it keeps whole, where it has one that a field can.
/// `of_constant` reduces a value that is the same at every term.
pub fn kept_boundary(
    draft: &mut ProgramDraft,
    value: NodeId,
    axis: IndexAxis,
    indices: &Region,
    of_constant: impl Fn(f64) -> Option<f64>,
    span: Span,
) -> CheckResult<Boundary> {
    let indices = match axis {
        IndexAxis::Grid(axis) => indices.along(axis),
        IndexAxis::Data(axis) => 0..axis.size.into(),
    };
    let Boundary { low, high } = inherited_boundary(draft, value, axis, indices, span)?;
    let reduced = |mode| match mode {
        Mode::Constant(constant) => of_constant(constant).map(Mode::Constant),
        _ => Some(mode),
    };
    Ok(Boundary {
        low: low.and_then(reduced),
        high: high.and_then(reduced),
    })
}

/// Stores a reduction of `term` that keeps some axes.
pub fn keep_axes(
    draft: &mut ProgramDraft,
    reduction: &PartialReduction,
    term: GraphTerm,
    span: Span,
) -> CheckResult<NodeId> {
    let kept = reduction.kept;
    let indices = indices_of_value(draft, Value::Varying(term).at(span))?;
    let of_constant = |constant: f64| match reduction.reduction {
        Reduction::Sum if !reduction.is_mean && constant != 0.0 => {
            let has_known_count = reduction.reduced_set().is_none();
            has_known_count.then(|| constant * reduction.terms_per_point())
        }
        _ => Some(constant),
    };
    let mut boundaries = Vec::new();
    for axis in draft.index_axes(kept) {
        if draft.terms.restriction(term).range(axis).is_none() {
            boundaries.push((
                axis,
                kept_boundary(draft, term.id, axis, &indices, of_constant, span)?,
            ));
        }
    }
    if !kept.is_on_grid() {
        return store_reduction(draft, reduction, indices, boundaries, span);
    }

    let mut summary = kept_summary(draft, term, kept, span)?;
    let mut served = served_indices(reduction, &boundaries);
    if Axis::all().any(|axis| !served[axis].contains(summary.along[axis].possible())) {
        // Beyond a corner, a constant would win over the values that are stored for the other axis.
        let is_constant = |mode| matches!(mode, Some(Mode::Constant(_)));
        boundaries.retain(|(axis, Boundary { low, high })| {
            let is_only_axis = kept.grid.iter().filter(|&&is_kept| is_kept).count() == 1;
            matches!(axis, IndexAxis::Data(_))
                || is_only_axis
                || !(is_constant(*low) || is_constant(*high))
        });
        served = served_indices(reduction, &boundaries);
    }
    for axis in Axis::all().filter(|&axis| kept.grid[axis]) {
        let along = &mut summary.along[axis];
        if draft.terms.summary(term.id).has_random {
            along.readable = served[axis];
            along.always_readable = served[axis];
        }
        // It can be taken again only on a finite box.
        let end = indices.hi[axis].max(draft.fields.widest()[axis]);
        let near = IndexInterval::from(&(0..end))
            .widened(MAX_OFFSET)
            .intersect(along.near_edge);
        if !served[axis].contains(along.possible()) {
            along.within_image = along.within_image.intersect(near);
        }
    }
    let stored = store_reduction(draft, reduction, indices, boundaries, span)?;
    let projected = Deferred::Projected {
        reduction: Box::new(reduction.clone()),
        stored,
        served,
    };
    Ok(draft.terms.defer(projected, summary))
}

/// Where the field that holds a reduction gives its values.
fn served_indices(
    reduction: &PartialReduction,
    boundaries: &[(IndexAxis, Boundary)],
) -> [IndexInterval; AXES] {
    by_axis(|axis| {
        if !reduction.kept.grid[axis] {
            return IndexInterval::ALL;
        }
        let found = boundaries
            .iter()
            .find(|(other, _)| *other == IndexAxis::Grid(axis));
        let boundary = found.map_or(Boundary::NONE, |&(_, boundary)| boundary);
        AxisSummary::of_read(boundary, reduction.region.along(axis)).possible()
    })
}
