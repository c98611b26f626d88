//! Stores the reductions that keep some axes in hidden fields.

use super::place::moved;
use super::ready::make_ready;
use crate::check::draft::{EvalContext, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::operations::apply::apply;
use crate::check::operations::emit::before_ordered_block;
use crate::check::operations::gather::{Ready, reduce_to_number};
use crate::check::operations::hidden::{Filling, Hidden, fill};
use crate::check::operations::layers::Domain;
use crate::check::operations::push_down::push_shifts_down;
use crate::check::values::{GraphTerm, IndexAxis, IndexInterval, PartialReduction, Value};
use crate::diagnostic::Span;
use crate::program::{
    Boundary, ElementType, Layers, Leaf, Node, NodeId, Offset, Offsets, Op, PointSetId, Reduction,
};
use crate::region::{AXES, Axis, Region};

/// The number of points in a set. A run may replace them, so it is no constant.
pub fn count_points(draft: &mut ProgramDraft, set: PointSetId, span: Span) -> CheckResult<Value> {
    let one = draft.terms.term(Value::Number(1.0)).id;
    let domain = Domain::new(draft.grid.region(), Layers::default().off_grid(Some(set)));
    reduce_to_number(draft, Reduction::Sum, Ready::unchecked(one, domain), span)
}

/// Gives the read of a hidden field with this span and these boundaries.
pub fn store_reduction(
    draft: &mut ProgramDraft,
    reduction: &PartialReduction,
    indices: Region,
    boundaries: Vec<(IndexAxis, Boundary)>,
    span: Span,
) -> CheckResult<NodeId> {
    let &PartialReduction {
        value,
        region,
        layers,
        kept,
        is_mean,
        ..
    } = reduction;
    let hidden = Hidden {
        purpose: "reduction",
        axes: kept,
        span: indices,
        element: draft.element_for(value),
        boundaries,
    };
    let ready = make_ready(
        draft,
        value,
        Domain::new(region, layers),
        None,
        store_further,
        span,
    )?;
    let divisor = if is_mean {
        reduction.terms_per_point() as u64
    } else {
        1
    };
    let can_divide = kept.is_on_grid() || draft.context == EvalContext::Start;
    if !is_mean || (can_divide && reduction.reduced_set().is_none()) {
        return fill(
            draft,
            &hidden,
            Filling::Reduced(reduction.reduction, divisor),
            ready,
            span,
        );
    }

    // The sum stays in f64 until it is divided, so that the mean is rounded once.
    let in_f64 = Hidden {
        element: ElementType::F64,
        boundaries: Vec::new(),
        ..hidden
    };
    let sum = fill(
        draft,
        &in_f64,
        Filling::Reduced(Reduction::Sum, 1),
        ready,
        span,
    )?;
    let mut count = Value::Number(divisor as f64);
    if let Some(set) = reduction.reduced_set() {
        let points = count_points(draft, set, span)?;
        count = apply(draft, Op::Mul, &[count, points], span)?;
    }
    let quotient_of = |draft: &mut ProgramDraft, sum| -> CheckResult<NodeId> {
        let quotient = apply(
            draft,
            Op::Div,
            &[Value::Varying(GraphTerm::of(sum)), count],
            span,
        )?;
        Ok(draft.terms.term(quotient).id)
    };
    let mut kept_layers = layers.filtered(|axis| kept.data.contains(axis));
    kept_layers.points = kept.points;
    kept_layers.is_off_grid = !kept.is_on_grid();
    let quotients = Ready::unchecked(quotient_of(draft, sum)?, Domain::new(region, kept_layers));
    let mean = fill(draft, &hidden, Filling::AsTheyAre, quotients, span)?;
    if let Some(&sums) = draft.array_results.get(&sum) {
        let means = quotient_of(draft, sums)?;
        draft.array_results.insert(mean, means);
    }
    Ok(mean)
}

/// Takes a reduction again where it is read beyond what `stored` gives. No field has negative indices, so the new one
/// holds its values moved up.
pub fn store_further(
    draft: &mut ProgramDraft,
    reduction: &PartialReduction,
    stored: NodeId,
    unserved: [Option<IndexInterval>; AXES],
    span: Span,
) -> CheckResult<(NodeId, Offsets)> {
    let Node::Leaf(Leaf::Read(version)) = draft.terms.node(stored) else {
        unreachable!("a hidden field holds the reduction")
    };
    let mut indices = draft.field_of(version).span;
    let mut boundaries = Vec::new();
    for axis in draft.index_axes(reduction.kept) {
        if !matches!(axis, IndexAxis::Grid(axis) if unserved[axis].is_some()) {
            boundaries.push((axis, draft.boundary_of(version, axis)));
        }
    }

    let summary = *draft.terms.summary(reduction.value);
    let mut further = reduction.clone();
    let mut margins = [0; AXES];
    for axis in Axis::all() {
        let Some(reach) = unserved[axis] else {
            continue;
        };
        let known = IndexInterval::from(&reduction.region.along(axis));
        let mut needed = known.hull(reach);
        // The read on the other side can then share it. But an index must not be checked where nothing uses it.
        if !summary.has_deferred {
            let along = &summary.along[axis];
            let as_far = known.widened((known.lo - reach.lo).max(reach.hi - known.hi));
            needed = needed.hull(
                as_far
                    .intersect(along.possible())
                    .intersect(along.near_edge),
            );
        }
        margins[axis] = (-needed.lo).max(0);
        let IndexInterval { lo, hi } = moved(needed, margins[axis]);
        further.region.lo[axis] = lo;
        further.region.hi[axis] = hi;
        indices.lo[axis] = lo;
        indices.hi[axis] = hi;
    }
    let moved_by = |sign: i64| Offsets(margins.map(|margin| Offset::By((sign * margin) as i32)));
    further.value = draft.terms.shifted(reduction.value, moved_by(-1));
    if draft.context == EvalContext::Start && !summary.has_deferred {
        let pushed = push_shifts_down(draft, further.value, Offsets::NONE, span)?;
        further.value = draft.terms.term(pushed).id;
    }
    let read = before_ordered_block(draft, |draft| {
        store_reduction(draft, &further, indices, boundaries, span)
    })?;
    Ok((read, moved_by(1)))
}
