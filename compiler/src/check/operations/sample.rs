//! Values at the positions of a point set, for samples and sources.

use super::apply::common_set;
use super::coverage::{covered_region, expect_readable};
use super::emit::forbid_in_ordered_block;
use super::gather::Ready;
use super::hidden::{Filling, Hidden, fill};
use super::kept::{kept_boundary, kept_summary, kept_value};
use super::layers::{Domain, layers_along};
use super::lowering::prepare;
use super::parts::{from_parts, tied_parts};
use super::size::indices_of_value;
use crate::check::draft::{EvalContext, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::errors::limits::{MAX_AXIS_SIZE, MAX_OFFSET};
use crate::check::errors::wording::show;
use crate::check::values::expect::expect_type;
use crate::check::values::{AxisSet, GraphTerm, NO_RANGES, SpannedValue, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{FieldId, Interpolation, Layers, PointSetId};
use crate::region::{AXES, Axis, Region, by_axis};

/// `operand[@set]`
pub fn sample(
    draft: &mut ProgramDraft,
    operand: SpannedValue,
    set: PointSetId,
) -> CheckResult<Value> {
    let span = operand.span;
    if matches!(draft.context, EvalContext::Constant | EvalContext::Until) {
        return Diagnostic::error(
            span,
            "a sample may stand only in a start value or in the step",
        )
        .label("this has a value at each point of the set")
        .into();
    }
    if operand.value.is_complex() {
        let [real, imaginary] = tied_parts(draft, operand.value, span)?;
        let parts = [
            sample(draft, real.at(span), set)?,
            sample(draft, imaginary.at(span), set)?,
        ];
        return from_parts(draft, parts, span);
    }
    expect_type(&draft.terms, Type::Number, operand)?;
    let term = draft.terms.term(operand.value);
    common_set(draft, term.point_set(), Some(set), span)?;
    let varying = draft.terms.varying_axes(term, &draft.grid);
    let kept = AxisSet {
        data: varying.data,
        points: Some(set),
        ..AxisSet::default()
    };
    if draft.context.is_shape() {
        let summary = kept_summary(draft, term, kept, span)?;
        let id = draft.terms.stand_in(summary);
        return Ok(kept_value(draft, id, term, kept));
    }
    forbid_in_ordered_block(draft, "a sample", span)?;

    let indices = indices_of_value(draft, operand)?;
    let is_linear = draft.point_sets.interpolation(set) == Interpolation::Linear;
    let of_constant = |constant: f64| (is_linear || constant == 0.0).then_some(constant);
    let mut boundaries = Vec::new();
    for axis in draft.index_axes(kept) {
        boundaries.push((
            axis,
            kept_boundary(draft, term.id, axis, &indices, of_constant, span)?,
        ));
    }
    let hidden = Hidden {
        purpose: "sample",
        axes: kept,
        span: indices,
        element: draft.element_for(term.id),
        boundaries,
    };
    let has_noise = draft.terms.summary(term.id).has_random;
    let corners = Corners {
        set,
        indices,
        has_axis: varying.grid.map(|varies| varies || has_noise),
        layers: layers_along(
            draft,
            kept.data,
            &draft.terms.restriction(term).data_ranges,
            span,
        )?,
    };
    let ready = at_corners(draft, term, corners, None, span)?;
    let id = fill(draft, &hidden, Filling::Sampled, ready, span)?;
    Ok(kept_value(draft, id, term, kept))
}

/// The grid points round the positions of a set.
#[derive(Clone, Copy)]
pub struct Corners {
    pub set: PointSetId,
    /// The positions must lie within these.
    pub indices: Region,
    /// On the other axes of the grid, the coordinates of the positions are ignored.
    pub has_axis: [bool; AXES],
    pub layers: Layers,
}

/// Checks that `term` can be read at the corners, and prepares it.
pub fn at_corners(
    draft: &mut ProgramDraft,
    term: GraphTerm,
    Corners {
        set,
        indices,
        has_axis,
        layers,
    }: Corners,
    target: Option<FieldId>,
    span: Span,
) -> CheckResult<Ready> {
    let ignored = by_axis(|axis| draft.grid.has_axes()[axis] && !has_axis[axis]);
    let on_ignored = |mut region: Region, lo, hi| {
        for axis in Axis::all().filter(|&axis| ignored[axis]) {
            region.lo[axis] = lo;
            region.hi[axis] = hi;
        }
        region
    };
    let anywhere = |region| on_ignored(region, -MAX_OFFSET, MAX_AXIS_SIZE + MAX_OFFSET);
    draft.point_sets.fit(
        set,
        anywhere(indices),
        Some(span),
        &draft.grid,
        &mut draft.budget,
    )?;
    let within = covered_region(draft, term, &NO_RANGES, on_ignored(indices, 0, 1), span)?;
    if !draft.point_sets.is_within(set, &anywhere(within)) {
        draft
            .budget
            .work(draft.point_sets.positions(set).len(), span)?;
        expect_positions_within(draft, set, &anywhere(within), span)?;
    }
    let domain = Domain {
        region: within,
        layers,
        set: Some(draft.point_sets.shadow(set, ignored)),
    };
    let ready = prepare(draft, term.id, domain, target, span)?;
    // A stage may have taken the place of a read, and ends sooner than a constant boundary does.
    let summary = draft.terms.summary(term.id);
    if summary.has_scale && !summary.has_deferred {
        for &axis in &draft.grid.axes {
            expect_readable(
                draft,
                GraphTerm::of(ready.value),
                axis,
                within.along(axis),
                span,
            )?;
        }
    }
    Ok(ready)
}

fn expect_positions_within(
    draft: &ProgramDraft,
    set: PointSetId,
    region: &Region,
    span: Span,
) -> CheckResult<()> {
    let interpolation = draft.point_sets.interpolation(set);
    for (number, &position) in draft.point_sets.positions(set).iter().enumerate() {
        let cell = interpolation.cell(position, &draft.grid);
        let is_outside =
            |&axis: &Axis| cell.lo[axis] < region.lo[axis] || cell.hi[axis] > region.hi[axis];
        let Some(axis) = Axis::all().find(is_outside) else {
            continue;
        };
        let name = draft.grid.name(axis);
        let message = format!(
            "this cannot be read at point {number} of `{}`, where `{name} = {}`",
            draft.point_sets.name(set),
            show(position[axis])
        );
        let first = region.lo[axis];
        let last = region.hi[axis] - 1;
        let help = match interpolation {
            Interpolation::Linear => {
                "move the point inwards, or declare a `boundary` for the fields that it reads"
                    .into()
            }
            Interpolation::Sinc | Interpolation::UnsignedSinc => format!(
                "its sinc covers `{name}` from {} to {}: move the point inwards, or onto a grid point",
                cell.lo[axis],
                cell.hi[axis] - 1
            ),
        };
        return Diagnostic::error(span, message)
            .label(format!("its reads allow `{name}` from {first} to {last}"))
            .related(draft.point_sets.name_span(set), "the positions")
            .help(help)
            .into();
    }
    Ok(())
}
